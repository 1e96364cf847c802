//! The leader's watches on one team's namespaces, and its other background tasks there.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod as PodObject, Secret},
    policy::v1::PodDisruptionBudget,
};
use kube::{ResourceExt, core::PartialObjectMeta};
use startline_cluster::{ScaleSet, ScaleTarget, caches::VolumeSnapshot, names};
use startline_model::{JobRef, RunnerName, SetKey, Target, calls::ApiCall};
use startline_observe::{self as observe};
use startline_planner::{Claim, Placeholder, Pod, PodFacts, Snapshot, Volume};
use tokio::{
    sync::{mpsc::UnboundedSender, watch},
    task::JoinSet,
};

use super::spares::CacheWatches;
use crate::{
    context::Context,
    job_pods, left_behind,
    reporter::Reporter,
    watch::{Watch, Watched},
};

/// How many watches must have listed before anything is reconciled. No start needs the budgets'.
pub fn needed(context: &Context) -> usize {
    6 + usize::from(!context.is_release_namespace())
}

pub enum WatchEvent {
    /// With the fields that could not be decoded.
    Set(Watched<String, (Box<ScaleSet>, Vec<String>)>),
    Target(Watched<JobRef, Box<StoredTarget>>),
    Claim(Watched<(SetKey, String), Claim>),
    Pod(Watched<PodId, (OurPod, Box<PodFacts>)>),
    Volume(Watched<(SetKey, String), Volume>),
    Snapshot(Watched<(SetKey, String), Snapshot>),
    Secret(Watched<String, String>),
    ConfigMap(Watched<String, String>),
    /// With the uid of its Lease, if it is intact.
    Budget(Watched<SetKey, (SetKey, Option<String>)>),
    /// Whether an agent of another release leads in a team's namespace.
    Rival(Watched<(), bool>),
}

pub struct StoredTarget {
    pub target: Target,
    pub version: String,
    pub recovered: bool,
}

pub enum OurPod {
    Runner(Pod),
    Placeholder(Placeholder),
}

/// Its set's key and its name. A runner's name can be used twice, so it has its uid too.
#[derive(Clone, PartialEq)]
pub enum PodId {
    Runner(SetKey, RunnerName, String),
    Placeholder(SetKey, String),
}

type Faults = Vec<String>;

/// The tasks end when the returned set is dropped. Each watch begins with a fresh list, so a new
/// leader sees all that the last one did.
pub fn start(
    context: &Arc<Context>,
    events: &UnboundedSender<WatchEvent>,
    reporter: &Reporter,
    caches: &CacheWatches,
) -> JoinSet<()> {
    fn to<S>(
        events: &UnboundedSender<WatchEvent>,
        wrap: fn(S) -> WatchEvent,
    ) -> impl Fn(S) + use<S> {
        let events = events.clone();
        move |seen| _ = events.send(wrap(seen))
    }
    let (from, mut tasks, call) = ((context, reporter), JoinSet::new(), ApiCall::Watch);
    tasks.spawn(Watch::new(from, call, context.own()).run(set, to(events, WatchEvent::Set)));
    tasks.spawn(Watch::new(from, call, context.own()).run(target, to(events, WatchEvent::Target)));
    let claims = Watch::new(from, call, context.runners()).labelled(names::KEY);
    tasks.spawn(claims.run(claim, to(events, WatchEvent::Claim)));
    // Every pod, since a runner whose label was taken off is still ours.
    tasks.spawn(Watch::new(from, call, context.runners()).run(pod, to(events, WatchEvent::Pod)));
    // Only names and versions, and none of the runners' own Secrets.
    let secrets = Watch::new(from, call, context.own()).labelled(names::WITHOUT_KEY);
    tasks.spawn(secrets.run(name::<Secret>, to(events, WatchEvent::Secret)));
    let maps = Watch::new(from, call, context.own());
    tasks.spawn(maps.run(name::<ConfigMap>, to(events, WatchEvent::ConfigMap)));
    let budgets = Watch::new(from, ApiCall::WatchBudgets, context.runners()).labelled(names::KEY);
    tasks.spawn(budgets.run(budget, to(events, WatchEvent::Budget)));
    if !context.is_release_namespace() {
        let leader = Watch::new(from, call, context.own()).named(names::LEADER_LEASE);
        tasks.spawn(leader.run(rival, to(events, WatchEvent::Rival)));
    }
    let volumes = Watch::new(from, ApiCall::WatchVolumes, context.runners()).labelled(names::CACHE);
    let send = to(events, WatchEvent::Volume);
    tasks.spawn(once(caches.volumes.subscribe(), || volumes.run(volume, send)));
    let snapshots =
        Watch::new(from, ApiCall::WatchSnapshots, context.runners()).labelled(names::CACHE);
    let send = to(events, WatchEvent::Snapshot);
    tasks.spawn(once(caches.snapshots.subscribe(), || snapshots.run(snapshot, send)));

    tasks.spawn(job_pods::adopt_all(context.clone(), reporter.clone()));
    tasks.spawn(left_behind::report(context.clone(), reporter.clone()));
    tasks
}

/// Begins the work once it is needed. Until then it takes no memory.
async fn once<F: Future<Output = ()>>(
    mut is_needed: watch::Receiver<bool>,
    work: impl FnOnce() -> F,
) {
    if is_needed.wait_for(|it| *it).await.is_ok() {
        Box::pin(work()).await;
    }
}

fn set(set: ScaleSet, faults: &mut Faults) -> Option<(String, (Box<ScaleSet>, Faults))> {
    Some((set.name_any(), (Box::new(set), faults.clone())))
}

fn target(object: ScaleTarget, faults: &mut Faults) -> Option<(JobRef, Box<StoredTarget>)> {
    let job = object.spec.0.job_ref();
    // Under any other name it could be a second target for one job.
    if object.name_any() != job.target_name() {
        faults.insert(0, format!("metadata.name: the target of this job is named {job}"));
        return None;
    }
    let version = object.resource_version()?;
    let recovered = object.annotations().contains_key(names::RECOVERED);
    Some((job, Box::new(StoredTarget { target: object.into(), version, recovered })))
}

fn claim(lease: Lease, _: &mut Faults) -> Option<((SetKey, String), Claim)> {
    observe::claim(&lease).map(|claim| ((claim.key.clone(), claim.uid.clone()), claim))
}

fn pod(object: PodObject, _: &mut Faults) -> Option<(PodId, (OurPod, Box<PodFacts>))> {
    let (id, pod) = if let Some(pod) = observe::pod(&object) {
        (PodId::Runner(pod.key.clone(), pod.name.clone(), pod.uid.clone()), OurPod::Runner(pod))
    } else {
        let pod = observe::placeholder(&object)?;
        (PodId::Placeholder(pod.key.clone(), pod.name.clone()), OurPod::Placeholder(pod))
    };
    Some((id, (pod, observe::pod_facts(&object).into())))
}

fn volume(claim: PersistentVolumeClaim, _: &mut Faults) -> Option<((SetKey, String), Volume)> {
    observe::volume(&claim).map(|it| ((it.object.key.clone(), it.object.name.clone()), it))
}

fn snapshot(object: VolumeSnapshot, _: &mut Faults) -> Option<((SetKey, String), Snapshot)> {
    observe::snapshot(&object).map(|it| ((it.object.key.clone(), it.object.name.clone()), it))
}

fn budget(
    object: PodDisruptionBudget,
    _: &mut Faults,
) -> Option<(SetKey, (SetKey, Option<String>))> {
    observe::budget(&object).map(|(key, owner)| (key.clone(), (key, owner)))
}

fn name<K>(object: PartialObjectMeta<K>, _: &mut Faults) -> Option<(String, String)> {
    object.metadata.name.map(|name| (name.clone(), name))
}

fn rival(lease: Lease, _: &mut Faults) -> Option<((), bool)> {
    Some(((), observe::leader(&lease.spec?, Timestamp::now()).is_some()))
}
