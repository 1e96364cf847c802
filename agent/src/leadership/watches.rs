//! The leader's watches, and its other background tasks.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Pod as PodObject, Secret},
    policy::v1::PodDisruptionBudget,
};
use kube::{Api, ResourceExt, core::PartialObjectMeta};
use startline_cluster::{Decoded, ScaleSet, ScaleTarget, crds, names};
use startline_model::{JobRef, RunnerName, SetKey, Target, calls::ApiCall};
use startline_observe::{self as observe};
use startline_planner::{Claim, Pod};
use tokio::{sync::mpsc::UnboundedSender, task::JoinSet};

use crate::{
    context::Context,
    job_pods, left_behind,
    reporter::{News, Reporter},
    watch::{Watch, Watched},
};

/// How many watches must have listed before anything is reconciled. No start needs the budgets'.
pub const WATCHES: usize = 6;

pub enum WatchEvent {
    /// With the fields that could not be decoded.
    Set(Watched<String, (Box<ScaleSet>, Vec<String>)>),
    Target(Watched<JobRef, Box<StoredTarget>>),
    Claim(Watched<(SetKey, String), Claim>),
    /// A pod's id is its set's key, its name and its uid.
    Pod(Watched<(SetKey, RunnerName, String), Pod>),
    Secret(Watched<String, String>),
    ConfigMap(Watched<String, String>),
    /// With the uid of its Lease, if it is intact.
    Budget(Watched<SetKey, (SetKey, Option<String>)>),
}

pub struct StoredTarget {
    pub target: Target,
    pub version: String,
    pub recovered: bool,
}

type Faults = Vec<String>;

/// The tasks end when the returned set is dropped. Each watch begins with a fresh list, so a new
/// leader sees all that the last one did.
pub fn start(
    context: &Arc<Context>,
    events: &UnboundedSender<WatchEvent>,
    reporter: &Reporter,
) -> JoinSet<()> {
    fn to<S>(
        events: &UnboundedSender<WatchEvent>,
        wrap: fn(S) -> WatchEvent,
    ) -> impl Fn(S) + use<S> {
        let events = events.clone();
        move |seen| _ = events.send(wrap(seen))
    }
    fn of<K>(from: (&Arc<Context>, &Reporter), api: Api<Decoded<K>>, labels: &str) -> Watch<K> {
        let (context, reporter) = (from.0.clone(), from.1.clone());
        Watch { context, reporter, call: ApiCall::Watch, api, labels: labels.into() }
    }
    let (from, mut tasks) = ((context, reporter), JoinSet::new());
    tasks.spawn(of(from, context.own(), "").run(set, to(events, WatchEvent::Set)));
    tasks.spawn(of(from, context.own(), "").run(target, to(events, WatchEvent::Target)));
    tasks.spawn(of(from, context.runners(), names::KEY).run(claim, to(events, WatchEvent::Claim)));
    // Every pod, since a runner whose label was taken off is still ours.
    tasks.spawn(of(from, context.runners(), "").run(pod, to(events, WatchEvent::Pod)));
    // Only names and versions, and none of the runners' own Secrets.
    let secrets = of(from, context.own(), names::WITHOUT_KEY);
    tasks.spawn(secrets.run(name::<Secret>, to(events, WatchEvent::Secret)));
    let maps = of(from, context.own(), "");
    tasks.spawn(maps.run(name::<ConfigMap>, to(events, WatchEvent::ConfigMap)));
    let budgets = Watch { call: ApiCall::WatchBudgets, ..of(from, context.runners(), names::KEY) };
    tasks.spawn(budgets.run(budget, to(events, WatchEvent::Budget)));

    tasks.spawn(compare_crds(context.clone(), reporter.clone()));
    tasks.spawn(job_pods::adopt_all(context.clone(), reporter.clone()));
    tasks.spawn(left_behind::report(context.clone(), reporter.clone()));
    tasks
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

fn pod(object: PodObject, _: &mut Faults) -> Option<((SetKey, RunnerName, String), Pod)> {
    observe::pod(&object).map(|pod| ((pod.key.clone(), pod.name.clone(), pod.uid.clone()), pod))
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

async fn compare_crds(context: Arc<Context>, reporter: Reporter) {
    loop {
        // The API server publishes a CRD's schema a moment after it serves it.
        let missing = context.call(ApiCall::ReadSchemas, crds::missing_fields(&context.kube)).await;
        let missing = missing.ok().flatten();
        let is_current = missing.as_ref().is_some_and(Vec::is_empty);
        missing.into_iter().for_each(|fields| reporter.send(News::Crds(fields)));
        tokio::time::sleep(Duration::from_secs(if is_current { 300 } else { 10 })).await;
    }
}
