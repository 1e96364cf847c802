//! Writing statuses and Events.

use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use startline_cluster::{ScaleSet, ScaleSetStatus, client};

use crate::context::{Context, accept, call};

/// The API server's limit for an Event's note, in bytes.
const LONGEST_NOTE: usize = 1024;

/// Says whether the write is done with, which it also is if the set has gone.
pub async fn status(
    context: &Context,
    set: &ObjectReference,
    before: &ScaleSetStatus,
    after: &ScaleSetStatus,
) -> bool {
    // A merge patch, since an apply would fail as a whole on a CRD that lacks one field. What is no
    // longer there must then be removed by name.
    let mut status = json!(after);
    status["key"] = json!(after.key);
    if after.busy_for.is_empty() {
        status["busyFor"] = Value::Null;
    } else {
        let gone = before.busy_for.keys().filter(|set| !after.busy_for.contains_key(*set));
        gone.for_each(|set| status["busyFor"][set] = Value::Null);
    }
    let patch = Patch::Merge(json!({"metadata": {"uid": set.uid}, "status": status}));
    let (sets, name) = (context.own::<ScaleSet>(), set.name.as_deref().unwrap_or_default());
    let result = accept(404, call(sets.patch_status(name, &PatchParams::default(), &patch)).await);
    if let Err(error) = &result {
        tracing::warn!(set = name, error = client::describe(error), "cannot write a status");
    }
    result.is_ok()
}

pub async fn event(
    context: &Context,
    set: ObjectReference,
    is_warning: bool,
    reason: &str,
    note: &str,
) {
    let name = set.name.as_deref().unwrap_or_default();
    let event = Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{:.50}-", name.replace('.', "-"))),
            ..ObjectMeta::default()
        },
        regarding: Some(set),
        type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
        action: Some("Scale".into()),
        reason: Some(reason.into()),
        note: Some(note[..note.floor_char_boundary(LONGEST_NOTE)].into()),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some("startline.dev/agent".into()),
        reporting_instance: Some(context.identity.clone()),
        ..Event::default()
    };
    if let Err(error) = call(context.own::<Event>().create(&PostParams::default(), &event)).await {
        tracing::warn!(reason, error = client::describe(&error), "cannot record an Event");
    }
}
