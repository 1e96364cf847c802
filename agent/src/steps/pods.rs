//! Creating, changing and deleting pods, and reading their runners' logs.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{
    api::{DeleteParams, LogParams, Patch, PatchParams, PostParams},
    core::PartialObjectMeta,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use startline_cluster::{
    Decoded, names,
    pod::{Blueprint, busy_patch, started_patch},
};
use startline_model::{
    CallError, ClaimId, RunnerName, SetKey,
    calls::ApiCall,
    runner_log::{self, RunnerLog},
};
use startline_planner::{Change, Done, Effect, Grace};

use super::claims;
use crate::context::Context;

/// In bytes, since a job decides how long its lines are.
const MAX_LOG: i64 = 1 << 20;
/// A set's first start waits for this answer, and can do without it.
const MAX_DRY_RUN: Duration = Duration::from_secs(5);

/// What we need of a pod that was just created.
#[derive(Deserialize)]
struct Created {
    metadata: CreatedMeta,
    spec: CreatedSpec,
}

#[derive(Deserialize)]
struct CreatedMeta {
    uid: String,
}

#[derive(Deserialize)]
struct CreatedSpec {
    #[serde(default, rename = "schedulingGates")]
    gates: Vec<IgnoredAny>,
}

pub async fn create(
    context: &Context,
    key: &SetKey,
    name: &RunnerName,
    claim_uid: &str,
    blueprint: &Blueprint,
) -> Done {
    let pod = blueprint.pod(name.as_str(), key, &claims::owner(key, claim_uid));
    let create = async {
        match request(context, "?fieldValidation=Strict", Some(&pod)).await {
            // No one else has this name, so an earlier try of ours got through.
            Err(kube::Error::Api(exists)) if exists.is_already_exists() => {
                let found = request(context, &format!("/{name}"), None).await;
                found.map_err(|_| kube::Error::Api(exists))
            }
            other => other,
        }
    };
    match context.call(ApiCall::CreatePod, create).await {
        Ok(Some(Created { metadata, spec })) if spec.gates.is_empty() => {
            Done::Created(Ok(metadata.uid))
        }
        Ok(Some(Created { metadata, .. })) => Done::CreatedBehindGate(metadata.uid),
        Ok(None) => Done::Created(Err(CallError::Retry("the pod was not created".into()))),
        Err(error) => Done::Created(Err(error)),
    }
}

/// Has the API server judge the template. Only a verdict that would hold for every pod counts.
pub async fn dry_run(context: &Context, key: &SetKey, blueprint: &Blueprint) -> Option<CallError> {
    let name = RunnerName::new("dry-run", &ClaimId::new(context.namespace(), key.as_str()), 0);
    let pod = blueprint.pod(name.as_str(), key, &claims::owner(key, "dry-run"));
    let verdict = request(context, "?fieldValidation=Strict&dryRun=All", Some(&pod));
    context.call_within(MAX_DRY_RUN, ApiCall::TryPod, verdict).await.err()
}

/// Creates a pod that is no runner's.
pub(super) async fn post(context: &Context, pod: &Value) -> kube::Result<()> {
    request(context, "?fieldValidation=Strict", Some(pod)).await.map(drop)
}

/// Creates a pod, or without one reads it. As plain JSON, so that fields newer than our types
/// survive.
async fn request(context: &Context, suffix: &str, pod: Option<&Value>) -> kube::Result<Created> {
    let request = http::Request::builder()
        .method(if pod.is_some() { http::Method::POST } else { http::Method::GET })
        .uri(format!("{}{suffix}", context.runners::<Pod>().resource_url()))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(pod.map(Value::to_string).unwrap_or_default().into_bytes());
    context.kube.request(request.map_err(kube::Error::HttpError)?).await
}

/// `config` is the pod's Secret, while that is still to be created.
pub async fn change(
    context: &Context,
    (key, name, scale_set): (&SetKey, &RunnerName, Option<u64>),
    change: Change,
    config: Option<Secret>,
) -> Done {
    let request = async {
        match &change {
            Change::StoreConfig => store(context, config).await,
            Change::RecordId(id) => {
                let mut annotations = json!({names::RUNNER_ID: id.to_string()});
                scale_set.inspect(|id| annotations[names::SCALE_SET_ID] = id.to_string().into());
                patch(context, name, json!({"metadata": {"annotations": annotations}})).await
            }
            Change::MarkBusy(job) => {
                let job = job.as_ref().map(|(job, details)| (job, &**details));
                patch(context, name, busy_patch(job)).await
            }
            Change::MarkStarted(job) => patch(context, name, started_patch(job)).await,
            Change::MarkRetiring => {
                let labels = json!({names::RETIRING: Timestamp::now().as_second().to_string()});
                patch(context, name, json!({"metadata": {"labels": labels}})).await
            }
            Change::RestoreLabels { is_busy } => {
                let mut labels = if *is_busy { busy_patch(None) } else { json!({}) };
                labels["metadata"]["labels"][names::KEY] = key.as_str().into();
                patch(context, name, labels).await
            }
            Change::Delete(grace) => delete(context, name, *grace).await,
        }
    };
    match context.call(change.call(), request).await {
        Ok(None) => Done::Changed(change, Effect::PodGone),
        Ok(Some(())) => {
            log_change(name, &change);
            Done::Changed(change, Effect::Applied)
        }
        Err(error) => Done::ChangeFailed(change, error),
    }
}

fn log_change(name: &RunnerName, change: &Change) {
    let what = match change {
        Change::StoreConfig => return,
        Change::RecordId(runner_id) => {
            return tracing::info!(runner = %name, runner_id, "registered a runner");
        }
        Change::MarkBusy(_) | Change::MarkStarted(_) => "mark busy",
        Change::MarkRetiring => "mark retiring",
        Change::RestoreLabels { .. } => "restore labels",
        Change::Delete(_) => "delete",
    };
    tracing::info!(runner = %name, change = what, "changed a pod");
}

async fn store(context: &Context, config: Option<Secret>) -> kube::Result<()> {
    let config = config.ok_or_else(|| kube::Error::Service("its config is lost".into()))?;
    match context.runners::<Secret>().create(&PostParams::default(), &config).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => other.map(drop),
    }
}

async fn patch(context: &Context, name: &RunnerName, patch: Value) -> kube::Result<()> {
    let pods = context.runners::<Decoded<PartialObjectMeta<Pod>>>();
    pods.patch(name.as_str(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}

async fn delete(context: &Context, name: &RunnerName, grace: Grace) -> kube::Result<()> {
    let params =
        DeleteParams { grace_period_seconds: Some(grace.seconds()), ..DeleteParams::background() };
    context.runners::<Decoded<Pod>>().delete(name.as_str(), &params).await.map(drop)
}

/// What the runner's log says about its exit. It says nothing if its node does not answer.
pub async fn read_log(context: &Context, name: &RunnerName) -> Done {
    let params = LogParams {
        container: Some(names::RUNNER_CONTAINER.into()),
        tail_lines: Some(runner_log::TAIL_LINES),
        limit_bytes: Some(MAX_LOG),
        ..LogParams::default()
    };
    let pods = context.runners::<Pod>();
    match context.call(ApiCall::ReadLog, pods.logs(name.as_str(), &params)).await {
        Ok(log) => Done::LogRead(log.map(|log| RunnerLog::read(&log)).unwrap_or_default()),
        Err(error) => Done::LogRefused(error),
    }
}
