//! The ScaleTarget, and the one way in which it is written.

use kube::{
    Api, Client, CustomResource, Resource,
    api::{Patch, PatchParams},
    core::Request,
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;
use startline_model::{Fact, JobRef, Reading, Record, Rerun, Stage, Stored, Target};

use crate::names;

/// One job's demand for a runner. The functions write it, and the agent deletes it in the end.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "startline.dev", version = "v1alpha1", kind = "ScaleTarget", namespaced)]
#[kube(category = "startline", doc = "One GitHub Actions job's demand for a runner.")]
#[kube(printcolumn(name = "Repository", type_ = "string", json_path = ".spec.*.repository"))]
#[kube(printcolumn(name = "Job", type_ = "string", json_path = ".spec.*.name"))]
#[kube(printcolumn(
    name = "Labels",
    type_ = "string",
    json_path = ".spec['queued','gated','assigned','started'].labels"
))]
#[kube(printcolumn(name = "Queued", type_ = "date", json_path = ".spec.queued.at"))]
#[kube(printcolumn(name = "Runner", type_ = "string", json_path = ".spec.*.runner"))]
#[kube(printcolumn(
    name = "Conclusion",
    type_ = "string",
    json_path = ".spec.completed.conclusion"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Workflow",
    type_ = "string",
    json_path = ".spec.*.workflow",
    priority = 1
))]
#[kube(printcolumn(name = "Gated", type_ = "date", json_path = ".spec.gated.at", priority = 1))]
#[serde(transparent)]
pub struct ScaleTargetSpec(pub Record);

impl From<ScaleTarget> for Target {
    fn from(object: ScaleTarget) -> Self {
        // The API server stamps each manager's entry when it last changed something, so the times
        // cost no field, and a repeat leaves them alone.
        let entries = object.metadata.managed_fields.unwrap_or_default();
        let stamp = |stage: Stage| {
            let manager = Some(manager(stage.as_str()));
            let entry = entries.iter().find(|entry| entry.manager == manager)?;
            Some((stage, entry.time.as_ref()?.0))
        };
        let stored = Stored {
            created: object.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            stages: Stage::ALL.into_iter().filter_map(stamp).collect(),
        };
        Self::new(object.spec.0, stored)
    }
}

fn manager(field: &str) -> String {
    format!("startline-{field}")
}

/// Stores a fact with one server-side apply, creating the target if need be. Safe to repeat.
pub async fn apply(client: &Client, namespace: &str, fact: &Fact) -> kube::Result<ScaleTarget> {
    write(client, namespace, params(fact.stage.as_str()), record_of(fact)).await
}

/// [`apply`] without reading the result, so it succeeds even if the rest of the target is odd.
pub async fn store(client: &Client, namespace: &str, fact: &Fact) -> kube::Result<()> {
    let params = params(fact.stage.as_str());
    write::<IgnoredAny>(client, namespace, params, record_of(fact)).await.map(drop)
}

/// A fact may come from the spool or an edited target, and not from our own parser.
fn record_of(fact: &Fact) -> Record {
    Fact { job: fact.job.clone(), stage: fact.stage, sighting: fact.sighting.storable() }
        .to_record()
}

/// What is stored of a job. An error for a target that cannot be read, too.
pub async fn get(client: &Client, namespace: &str, job: &JobRef) -> kube::Result<Option<Record>> {
    let targets = Api::<ScaleTarget>::namespaced(client.clone(), namespace);
    Ok(targets.get_opt(&job.target_name()).await?.map(|target| target.spec.0))
}

/// Stores the sweeper's reading of a job.
pub async fn apply_reading(
    client: &Client,
    namespace: &str,
    job: &JobRef,
    reading: Reading,
) -> kube::Result<ScaleTarget> {
    let record = Record { reading: Some(reading), ..Record::new(job) };
    write(client, namespace, params("reading"), record).await
}

/// Stores what became of running the job again. A target that is gone stays gone.
pub async fn set_rerun(
    client: &Client,
    namespace: &str,
    job: &JobRef,
    rerun: &Rerun,
) -> kube::Result<ScaleTarget> {
    let (name, patch) = (job.target_name(), Patch::Merge(json!({"spec": {"rerun": rerun}})));
    let targets = Api::<ScaleTarget>::namespaced(client.clone(), namespace);
    targets.patch(&name, &PatchParams::default(), &patch).await
}

/// Annotates a target as written by the sweeper, not by a delivery. The agent counts these.
pub async fn mark_recovered(client: &Client, namespace: &str, job: &JobRef) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {names::RECOVERED: "true"}}}));
    let request = targets(namespace).patch(&job.target_name(), &PatchParams::default(), &patch);
    client.request_text(request.map_err(kube::Error::BuildRequest)?).await.map(drop)
}

/// Proves that a fact could be stored, without storing one.
pub async fn probe(client: &Client, namespace: &str) -> kube::Result<()> {
    let record = Record::new(&JobRef { host: "probe.invalid".into(), id: 0 });
    write::<IgnoredAny>(client, namespace, params("probe").dry_run(), record).await.map(drop)
}

fn params(field: &str) -> PatchParams {
    PatchParams::apply(&manager(field)).force()
}

fn targets(namespace: &str) -> Request {
    Request::new(ScaleTarget::url_path(&(), Some(namespace)))
}

async fn write<T: DeserializeOwned>(
    client: &Client,
    namespace: &str,
    params: PatchParams,
    record: Record,
) -> kube::Result<T> {
    let name = record.job_ref().target_name();
    let target = ScaleTarget::new(&name, ScaleTargetSpec(record));
    let request = targets(namespace).patch(&name, &params, &Patch::Apply(&target));
    client.request(request.map_err(kube::Error::BuildRequest)?).await
}
