//! The leader's watches.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Pod as PodObject, Secret},
};
use kube::{ResourceExt, core::PartialObjectMeta};
use startline_cluster::{ScaleSet, ScaleTarget, crds, names};
use startline_model::{JobRef, RunnerName, SetKey, Target};
use startline_observe::{self as observe};
use startline_planner::{Claim, Pod};
use tokio::{sync::mpsc::UnboundedSender, task::JoinSet};

use crate::{
    context::{Context, call},
    watch::{Watched, watch},
};

/// How many watches must have listed before anything is reconciled.
pub const WATCHES: usize = 6;

pub enum WatchEvent {
    Set(Watched<String, Box<ScaleSet>>),
    Target(Watched<JobRef, Box<StoredTarget>>),
    Claim(Watched<(SetKey, String), Claim>),
    /// A pod's id is its set's key, its name and its uid.
    Pod(Watched<(SetKey, RunnerName, String), Pod>),
    Secret(Watched<String, String>),
    ConfigMap(Watched<String, String>),
    /// The fields that the cluster's CRDs lack.
    Crds(Vec<String>),
}

pub struct StoredTarget {
    pub target: Target,
    pub version: String,
    pub recovered: bool,
}

/// The watches end when the returned set is dropped. Each begins with a fresh list, so a new leader
/// sees all that the last one did.
pub fn start(context: &Arc<Context>, events: &UnboundedSender<WatchEvent>) -> JoinSet<()> {
    fn sender<S>(
        events: &UnboundedSender<WatchEvent>,
        wrap: fn(S) -> WatchEvent,
    ) -> impl Fn(S) + use<S> {
        let events = events.clone();
        move |seen| _ = events.send(wrap(seen))
    }
    fn name<K: ResourceExt>(object: K) -> Option<(String, String)> {
        Some((object.name_any(), object.name_any()))
    }
    let set = |set: ScaleSet| Some((set.name_any(), Box::new(set)));
    let claim = |lease: Lease| observe::claim(&lease).map(|c| ((c.key.clone(), c.uid.clone()), c));
    let pod = |pod: PodObject| {
        observe::pod(&pod).map(|p| ((p.key.clone(), p.name.clone(), p.uid.clone()), p))
    };
    let (secrets, maps) =
        (context.own::<PartialObjectMeta<Secret>>(), context.own::<PartialObjectMeta<ConfigMap>>());

    let mut watches = JoinSet::new();
    watches.spawn(watch(context.own(), "", set, sender(events, WatchEvent::Set)));
    watches.spawn(watch(context.own(), "", target, sender(events, WatchEvent::Target)));
    watches.spawn(watch(context.runners(), names::KEY, claim, sender(events, WatchEvent::Claim)));
    watches.spawn(watch(context.runners(), names::KEY, pod, sender(events, WatchEvent::Pod)));
    // Only names and versions, and none of the runners' own Secrets.
    watches.spawn(watch(secrets, names::WITHOUT_KEY, name, sender(events, WatchEvent::Secret)));
    watches.spawn(watch(maps, "", name, sender(events, WatchEvent::ConfigMap)));
    watches.spawn(compare_crds(context.clone(), sender(events, WatchEvent::Crds)));
    watches
}

fn target(object: ScaleTarget) -> Option<(JobRef, Box<StoredTarget>)> {
    let job = object.spec.0.job_ref();
    // Under any other name it could be a second target for one job.
    (object.name_any() == job.target_name()).then_some(())?;
    let version = object.resource_version()?;
    let recovered = object.annotations().contains_key(names::RECOVERED);
    Some((job, Box::new(StoredTarget { target: object.into(), version, recovered })))
}

async fn compare_crds(context: Arc<Context>, send: impl Fn(Vec<String>)) {
    loop {
        // The API server publishes a CRD's schema a moment after it serves it.
        let missing = call(crds::missing_fields(&context.kube)).await;
        let is_current = missing.as_ref().is_ok_and(Vec::is_empty);
        missing.into_iter().for_each(&send);
        tokio::time::sleep(Duration::from_secs(if is_current { 300 } else { 10 })).await;
    }
}
