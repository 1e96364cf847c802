//! Writing statuses and Events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    api::{Patch, PatchParams},
    runtime::events::{Event, EventType, Recorder, Reporter},
};
use serde_json::{Value, json};
use startline_cluster::{ScaleSet, ScaleSetStatus, client};

use crate::context::{Context, accept, call};

/// The API server's limit for an Event's note, in bytes.
const MAX_NOTE: usize = 1024;

/// Writes a status. Returns false if it must be written again; a set that is gone counts as
/// written.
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
    set: &ObjectReference,
    type_: EventType,
    reason: &str,
    note: &str,
) {
    let note = Some(note[..note.floor_char_boundary(MAX_NOTE)].into());
    let event =
        Event { type_, reason: reason.into(), note, action: "Scale".into(), secondary: None };
    let reporter = Reporter {
        controller: "startline.dev/agent".into(),
        instance: Some(context.identity.clone()),
    };
    // A recorder that is kept folds Events with one reason into the first, and drops their notes.
    // Each of ours names its own runner and job.
    if let Err(error) =
        call(Recorder::new(context.kube.clone(), reporter).publish(&event, set)).await
    {
        tracing::warn!(reason, error = client::describe(&error), "cannot record an Event");
    }
}
