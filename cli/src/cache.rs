//! `startline cache`: the volumes and snapshots of the sets' caches.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use k8s_openapi::{NamespaceResourceScope, api::core::v1::PersistentVolumeClaim};
use kube::{
    Resource,
    api::{DeleteParams, Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use startline_cluster::{Decoded, caches::VolumeSnapshot, client, names};
use startline_model::text::{counted, tidy};
use startline_observe as observe;
use startline_planner::CacheObject;

use crate::{
    Outcome,
    cluster::{self, Cluster},
    terminal::{self, Format, Page, age, headed, or_dash, plain},
    view::View,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each volume and snapshot, and the pod that has it
    #[command(alias = "ls")]
    List {
        /// Only this set's
        set: Option<String>,
        /// Only this cache's
        cache: Option<String>,
    },
    /// Delete what a set's caches hold. A volume that a pod has goes when its job ends
    Clear {
        set: String,
        /// Only this cache
        cache: Option<String>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    set: String,
    cache: String,
    kind: Kind,
    name: String,
    state: &'static str,
    pod: Option<String>,
    created: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Kind {
    Volume,
    Snapshot,
}

pub async fn run(command: &Command, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let cluster = cluster.find_install().await?;
    let view = View::read(&cluster).await?;
    let runners = cluster.in_namespace(view.agent.team.runner_namespace());
    match command {
        Command::List { set, cache } => {
            let lines = lines(&runners, &view, set.as_deref(), cache.as_deref()).await?;
            terminal::answer(&lines, format, |lines| listing(lines, cluster.now()))?;
        }
        Command::Clear { set, cache } => {
            let mut lines = lines(&runners, &view, Some(set), cache.as_deref()).await?;
            // Volumes first, so that no snapshot is taken of one afterwards.
            lines.sort_by_key(|line| line.kind == Kind::Snapshot);
            for line in &mut lines {
                let cleared = cluster::call(clear(&runners, line)).await;
                line.state = cleared
                    .map_err(|error| cluster::failure(&format!("clear {}", line.name), &error))?;
            }
            terminal::answer(&lines, format, |lines| summary(lines))?;
        }
    }
    Ok(Outcome::Success)
}

async fn lines(
    runners: &Cluster,
    view: &View,
    set: Option<&str>,
    cache: Option<&str>,
) -> Result<Vec<Line>> {
    let [set, cache] =
        [set, cache].map(|name| name.map(|name| tidy(name).trim_end_matches('/').to_lowercase()));
    let is_meant = |name: &str, typed: &Option<String>| typed.iter().all(|typed| typed == name);
    let sets = Vec::from_iter(view.sets.iter().filter(|it| is_meant(&it.name, &set)));
    if let Some(set) = &set {
        ensure!(
            !sets.is_empty(),
            "namespace {} has no set {set:?}; `startline status` lists them",
            view.namespace
        );
    }
    let line = |object: CacheObject, kind, state, pod| {
        let claim =
            view.planner.claim(&object.key).filter(|claim| claim.uid == object.claim_uid)?;
        let set = view.planner.holder(&object.key).unwrap_or(&claim.record.set).to_owned();
        Some(Line {
            set,
            cache: object.cache,
            kind,
            name: object.name,
            state,
            pod,
            created: object.created,
        })
    };
    let mut lines = Vec::new();
    for volume in list::<PersistentVolumeClaim>(runners).await?.iter().filter_map(observe::volume) {
        let state = if volume.pod.is_some() { "in use" } else { "free" };
        lines.extend(line(
            volume.object,
            Kind::Volume,
            state,
            volume.pod.map(|pod| pod.to_string()),
        ));
    }
    // A cluster may lack that resource, so it is read only where a set can have any.
    let takes_snapshots = |set: &&crate::view::Set| {
        set.recipe()
            .iter()
            .flat_map(|it| it.blueprint.caches())
            .any(|it| it.snapshots_from.is_some())
            || set.object.status.iter().flat_map(|it| &it.caches).any(|it| it.snapshots > 0)
    };
    if sets.iter().any(takes_snapshots) {
        for snapshot in list::<VolumeSnapshot>(runners).await?.iter().filter_map(observe::snapshot)
        {
            let state = if snapshot.is_ready { "ready" } else { "pending" };
            lines.extend(line(snapshot.object, Kind::Snapshot, state, None));
        }
    }
    lines.retain(|line| is_meant(&line.set, &set) && is_meant(&line.cache, &cache));
    if let Some(cache) = cache.filter(|_| lines.is_empty()) {
        let mut named = sets.iter().flat_map(|set| &set.object.spec.caches);
        ensure!(
            named.any(|it| tidy(&it.name).eq_ignore_ascii_case(&cache)),
            "that set has no cache {cache:?}; see its spec.caches"
        );
    }
    lines.sort_by(|a, b| (&a.set, &a.cache, a.created).cmp(&(&b.set, &b.cache, b.created)));
    Ok(lines)
}

async fn list<K>(runners: &Cluster) -> Result<Vec<K>>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + DeserializeOwned
        + std::fmt::Debug,
{
    Ok(runners.list::<K>(&runners.namespace, names::CACHE).await?.set_aside(&mut Vec::new()))
}

/// Returns its new state.
async fn clear(runners: &Cluster, Line { kind, name, .. }: &Line) -> kube::Result<&'static str> {
    let (volumes, params) = (runners.api::<PersistentVolumeClaim>(), DeleteParams::background());
    let delete = async {
        if *kind == Kind::Snapshot {
            return runners
                .api::<Decoded<VolumeSnapshot>>()
                .delete(name, &params)
                .await
                .map(|_| true);
        }
        // With other settings the agent gives it to no further pod, and deletes it after its own.
        let spoilt =
            Patch::Merge(json!({"metadata": {"annotations": {names::CACHE_SETTINGS: "cleared"}}}));
        let volume = volumes.patch(name, &PatchParams::default(), &spoilt).await?;
        if observe::volume(&volume).is_some_and(|volume| volume.pod.is_some()) {
            return Ok(false);
        }
        volumes.delete(name, &params).await.map(|_| true)
    };
    match delete.await {
        Ok(false) => Ok("in use"),
        Err(error) if client::status(&error) != Some(404) => Err(error),
        _ => Ok("deleted"),
    }
}

fn listing(lines: &[Line], now: Timestamp) -> Page {
    let mut page = Page::default();
    let row = |line: &Line| {
        let (kind, age) = (format!("{:?}", line.kind), age(now.duration_since(line.created)));
        let texts = [&line.set, &line.cache, &kind, line.state, &age, &line.name];
        texts.into_iter().map(plain).chain([or_dash(line.pod.as_ref())]).collect()
    };
    match lines {
        [] => page.line([plain("No cache has a volume or a snapshot.")]),
        _ => page.table(
            "",
            &headed(
                &["SET", "CACHE", "KIND", "STATE", "AGE", "NAME", "POD"],
                lines.iter().map(row),
            ),
        ),
    }
    page
}

fn summary(lines: &[Line]) -> Page {
    let count =
        |kind, state| lines.iter().filter(|it| it.kind == kind && it.state == state).count();
    let [volumes, snapshots] = [(Kind::Volume, "volume"), (Kind::Snapshot, "snapshot")]
        .map(|(kind, word)| counted(count(kind, "deleted"), word));
    let mut page = Page::default();
    page.line([plain(format!("Deleted {volumes} and {snapshots}."))]);
    if let in_use @ 1.. = count(Kind::Volume, "in use") {
        page.line([plain(format!(
            "The agent deletes {} in use after the jobs.",
            counted(in_use, "volume")
        ))]);
    }
    page
}
