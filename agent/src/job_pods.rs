//! The pods in which the kubernetes container modes run a job's steps.
//!
//! GitHub's hooks create them without an owner, and remove them only if the runner lives to do so.
//! So each is given to its runner's pod: Kubernetes then collects it, and a drain leaves it alone.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, channel::mpsc};
use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{Pod, Secret},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
    core::PartialObjectMeta,
};
use serde_json::json;
use startline_cluster::{client, names, pod::busy_patch};
use startline_model::{CallError, RunnerName};

use crate::{
    context::{Context, accept, call},
    steps::{controller, with_retries},
    watch::{Watched, watch},
};

/// The hooks' label on all that they create. Its value is the name of the runner's pod.
const RUNNER_POD: &str = "runner-pod";
/// Hooks 0.7 run a `docker://` step as the Job `<runner's pod>-step-<id>`. Its pod has only this
/// label, from Kubernetes.
const JOB_NAME: &str = "job-name";
const AT_ONCE: usize = 8;

struct JobPod {
    name: String,
    runner: RunnerName,
    owners: Vec<OwnerReference>,
}

/// Runs for as long as it is polled.
pub async fn adopt_all(context: Arc<Context>) {
    let read = |pod: PartialObjectMeta<Pod>| {
        let of_step = || Some(pod.labels().get(JOB_NAME)?.rsplit_once("-step-")?.0);
        let runner = pod.labels().get(RUNNER_POD).map(String::as_str).or_else(of_step);
        let runner = RunnerName::parse(runner?)?;
        let owners = pod.owner_references().to_vec();
        let job_pod = JobPod { name: pod.name_any(), runner: runner.clone(), owners };
        runner.belongs_to(context.namespace()).then_some((runner, job_pod))
    };
    let (sender, changes) = mpsc::unbounded();
    let steps = format!("{JOB_NAME},!{RUNNER_POD}");
    let watches = [RUNNER_POD, &steps].map(|labels| {
        watch(context.runners(), labels, read, |seen| _ = sender.unbounded_send(seen)).boxed()
    });
    let work = changes.for_each_concurrent(AT_ONCE, |seen| handle(&context, seen));
    futures::future::join(futures::future::join_all(watches), work.boxed()).await;
}

async fn handle(context: &Context, seen: Watched<RunnerName, JobPod>) {
    let attempt = || async {
        let result = match &seen {
            Watched::Applied(pod) => adopt(context, pod).await,
            Watched::Deleted(runner) => clean_up_after(context, runner).await,
            Watched::Listed => Ok(()),
        };
        result.map_err(|error| CallError::Retry(client::describe(&error)))
    };
    if let Err(error) = with_retries(attempt).await {
        tracing::warn!(error = %error, "cannot look after a job's pod");
    }
}

async fn adopt(context: &Context, job_pod: &JobPod) -> kube::Result<()> {
    let JobPod { name, runner, owners } = job_pod;
    if owners.iter().any(|owner| owner.name == runner.as_str()) {
        return Ok(());
    }
    let pods = context.runners::<Pod>();
    let Some(parent) = call(pods.get_metadata_opt(runner.as_str())).await? else {
        tracing::info!(pod = name, %runner, "deleting a job's pod whose runner is gone");
        return accept(404, call(pods.delete(name, &DeleteParams::background())).await).map(drop);
    };
    // Not as its controller, since a step's pod has one already.
    let owner = controller::<Pod>(runner.as_str(), &parent.uid().unwrap_or_default());
    let owner = OwnerReference { controller: None, ..owner };
    let mut patch = busy_patch(None);
    patch["metadata"]["labels"][names::KEY] = json!(parent.labels().get(names::KEY));
    patch["metadata"]["ownerReferences"] = json!([&owners[..], &[owner]].concat());
    let patched =
        call(pods.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch))).await;
    accept(404, patched).map(drop)
}

/// A runner that died leaves its job's Secrets and container steps behind too.
async fn clean_up_after(context: &Context, runner: &RunnerName) -> kube::Result<()> {
    if call(context.runners::<Pod>().get_metadata_opt(runner.as_str())).await?.is_some() {
        return Ok(());
    }
    let its_own = ListParams::default().labels(&format!("{RUNNER_POD}={runner}"));
    let params = DeleteParams::background();
    call(context.runners::<Secret>().delete_collection(&params, &its_own)).await?;
    call(context.runners::<Job>().delete_collection(&params, &its_own)).await.map(drop)
}
