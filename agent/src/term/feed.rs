//! The watches that feed a term.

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
    watch::{Seen, follow},
};

/// How many watches must have listed before anything is planned.
pub const WATCHES: usize = 6;

pub enum News {
    Set(Seen<String, Box<ScaleSet>>),
    Target(Seen<JobRef, Box<StoredTarget>>),
    Claim(Seen<(SetKey, String), Claim>),
    Pod(Seen<(SetKey, RunnerName), Pod>),
    Secret(Seen<String, String>),
    ConfigMap(Seen<String, String>),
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
pub fn start(context: &Arc<Context>, news: &UnboundedSender<News>) -> JoinSet<()> {
    fn teller<S>(news: &UnboundedSender<News>, wrap: fn(S) -> News) -> impl Fn(S) + use<S> {
        let news = news.clone();
        move |seen| _ = news.send(wrap(seen))
    }
    fn name<K: ResourceExt>(object: K) -> Option<(String, String)> {
        Some((object.name_any(), object.name_any()))
    }
    let set = |set: ScaleSet| Some((set.name_any(), Box::new(set)));
    let claim = |lease: Lease| observe::claim(&lease).map(|c| ((c.key.clone(), c.uid.clone()), c));
    let pod = |pod: PodObject| observe::pod(&pod).map(|p| ((p.key.clone(), p.name.clone()), p));
    let (secrets, maps) =
        (context.own::<PartialObjectMeta<Secret>>(), context.own::<PartialObjectMeta<ConfigMap>>());

    let mut watches = JoinSet::new();
    watches.spawn(follow(context.own(), "", set, teller(news, News::Set)));
    watches.spawn(follow(context.own(), "", target, teller(news, News::Target)));
    watches.spawn(follow(context.runners(), names::KEY, claim, teller(news, News::Claim)));
    watches.spawn(follow(context.runners(), names::KEY, pod, teller(news, News::Pod)));
    // Only names and versions, and none of the runners' own Secrets.
    watches.spawn(follow(secrets, names::WITHOUT_KEY, name, teller(news, News::Secret)));
    watches.spawn(follow(maps, "", name, teller(news, News::ConfigMap)));
    watches.spawn(compare_crds(context.clone(), teller(news, News::Crds)));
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

async fn compare_crds(context: Arc<Context>, tell: impl Fn(Vec<String>)) {
    loop {
        // The API server publishes a CRD's schema a moment after it serves it.
        let missing = call(crds::missing_fields(&context.kube)).await;
        let is_current = missing.as_ref().is_ok_and(Vec::is_empty);
        missing.into_iter().for_each(&tell);
        tokio::time::sleep(Duration::from_secs(if is_current { 300 } else { 10 })).await;
    }
}
