//! Creating, labelling and deleting pods, and reading their runners' logs.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{DeleteParams, LogParams, Patch, PatchParams},
    core::PartialObjectMeta,
};
use serde_json::{Value, json};
use startline_cluster::{
    client, names,
    pod::{Blueprint, busy_patch},
};
use startline_model::{
    CallError, ClaimId, Problem, Reason, RunnerName, SetKey,
    runner_log::{self, RunnerLog},
};
use startline_planner::{Change, Effect, Grace};

use super::claims;
use crate::context::{Context, accept, call};

/// In bytes, since a job decides how long its lines are.
const MAX_LOG: i64 = 1 << 20;

/// Returns the pod's uid.
pub async fn create(
    context: &Context,
    key: &SetKey,
    name: &RunnerName,
    claim_uid: &str,
    blueprint: &Blueprint,
) -> Result<String, CallError> {
    let pod = blueprint.pod(name.as_str(), key, &claims::owner(key, claim_uid));
    let created = match post(context, &pod, "").await {
        // No one else has this name, so an earlier try of ours got through.
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            call(context.runners::<Pod>().get_metadata(name.as_str())).await
        }
        other => other,
    };
    created.map(|pod| pod.uid().unwrap_or_default()).map_err(|error| refusal("pod", &error))
}

/// Has the API server judge the template. Only a verdict that would hold for every pod counts.
pub async fn dry_run(
    context: &Context,
    key: &SetKey,
    blueprint: &Blueprint,
) -> Result<(), Problem> {
    let name = RunnerName::new("dry-run", &ClaimId::new(context.namespace(), key.as_str()), 0);
    let pod = blueprint.pod(name.as_str(), key, &claims::owner(key, "dry-run"));
    match post(context, &pod, "&dryRun=All").await.map_err(|error| refusal("pod", &error)) {
        Err(CallError::NeedsOperator(problem)) if problem.reason != Reason::QuotaExceeded => {
            Err(problem)
        }
        _ => Ok(()),
    }
}

/// Creates the pod as plain JSON and strictly: fields newer than our types survive, and typos are
/// refused.
async fn post(context: &Context, pod: &Value, query: &str) -> kube::Result<PartialObjectMeta<Pod>> {
    let url = format!("{}?fieldValidation=Strict{query}", context.runners::<Pod>().resource_url());
    let request = http::Request::post(url)
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(pod.to_string().into_bytes());
    call(context.kube.request(request.map_err(kube::Error::HttpError)?)).await
}

/// Sorts the API server's refusal of a pod or its Secret by remedy.
pub fn refusal(kind: &str, error: &kube::Error) -> CallError {
    let cause = client::describe(error);
    let by_policy = cause.contains("admission webhook") || cause.contains("AdmissionPolicy");
    let (reason, fix) = match client::status(error) {
        Some(403)
            if cause.contains("exceeded quota") || cause.contains("status unknown for quota") =>
        {
            (
                Reason::QuotaExceeded,
                "jobs wait for room; raise the ResourceQuota to run more at once",
            )
        }
        Some(403) if cause.contains("cannot create resource") => {
            (Reason::ClusterRefused, "give the agent the startline chart's Roles in that namespace")
        }
        Some(400 | 422) if !by_policy => (Reason::InvalidTemplate, "correct spec.template"),
        Some(400 | 403 | 422) => (Reason::PodRefused, "change spec.template or the rule"),
        _ => return CallError::Retry(cause),
    };
    Problem::new(reason, format!("the API server refuses the {kind}: {cause}; {fix}")).into()
}

pub async fn change(context: &Context, name: &RunnerName, change: &Change) -> Effect {
    let (what, result) = match change {
        Change::MarkBusy(job) => {
            let job = job.as_ref().map(|(job, details)| (job, &**details));
            ("mark busy", patch(context, name, busy_patch(job)).await)
        }
        Change::MarkRetiring => {
            let labels = json!({names::RETIRING: Timestamp::now().as_second().to_string()});
            ("mark retiring", patch(context, name, json!({"metadata": {"labels": labels}})).await)
        }
        Change::Delete(grace) => ("delete", delete(context, name, *grace).await),
    };
    match accept(404, result) {
        Ok(found) => {
            tracing::info!(runner = %name, change = what, "changed a pod");
            found.map_or(Effect::PodGone, |()| Effect::Applied)
        }
        Err(error) => {
            tracing::warn!(runner = %name, error = client::describe(&error), "cannot {what} a pod");
            Effect::Failed
        }
    }
}

pub async fn patch(context: &Context, name: &RunnerName, patch: Value) -> kube::Result<()> {
    let (pods, params) = (context.runners::<Pod>(), PatchParams::default());
    call(pods.patch_metadata(name.as_str(), &params, &Patch::Merge(patch))).await.map(drop)
}

async fn delete(context: &Context, name: &RunnerName, grace: Grace) -> kube::Result<()> {
    let params =
        DeleteParams { grace_period_seconds: Some(grace.seconds()), ..DeleteParams::background() };
    call(context.runners::<Pod>().delete(name.as_str(), &params)).await.map(drop)
}

/// What the runner's log says about its exit. It says nothing if the log cannot be read.
pub async fn read_log(context: &Context, name: &RunnerName) -> RunnerLog {
    let params = LogParams {
        container: Some(names::RUNNER_CONTAINER.into()),
        tail_lines: Some(runner_log::TAIL_LINES),
        limit_bytes: Some(MAX_LOG),
        ..LogParams::default()
    };
    match call(context.runners::<Pod>().logs(name.as_str(), &params)).await {
        Ok(log) => RunnerLog::read(&log),
        Err(error) => {
            tracing::warn!(runner = %name, error = client::describe(&error), "cannot read a log");
            RunnerLog::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_sorted_by_who_can_fix_it() {
        for (code, message, reason) in [
            (403, "exceeded quota: pods, requested: pods=1", Some(Reason::QuotaExceeded)),
            (403, r#"User "a" cannot create resource "pods""#, Some(Reason::ClusterRefused)),
            (403, r#"violates PodSecurity "restricted:latest""#, Some(Reason::PodRefused)),
            (400, r#"admission webhook "a" denied the request"#, Some(Reason::PodRefused)),
            (400, r#"unknown field "spec.nodeSelecter""#, Some(Reason::InvalidTemplate)),
            (409, "Operation cannot be fulfilled on resourcequotas", None),
            (500, "failed calling webhook", None),
        ] {
            let status = json!({"code": code, "message": message});
            let error = kube::Error::Api(serde_json::from_value(status).unwrap());
            let sorted = match refusal("pod", &error) {
                CallError::NeedsOperator(problem) => Some(problem.reason),
                _ => None,
            };
            assert_eq!(sorted, reason, "{message}");
        }
    }
}
