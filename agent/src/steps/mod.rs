//! The planner's steps as calls to the API server and GitHub. They report, and decide nothing.

pub mod check;
pub mod claims;
pub mod pods;
pub mod runners;
pub mod spares;

use k8s_openapi::{Resource, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;
use startline_cluster::{Decoded, ScaleTarget, ScaleTargetSpec, pod::ProxySettings};
use startline_github::Client;
use startline_model::{CallError, JobRef, Record, calls::ApiCall};

use crate::context::{Context, accept};

/// A key's working credentials, as of its last check that found any.
#[derive(Default)]
pub struct Access {
    pub accounts: Vec<Account>,
    pub runner_group: Option<u64>,
    pub proxy: ProxySettings,
}

#[derive(Clone)]
pub struct Account {
    /// The planner's name for its rate budget.
    pub budget: String,
    pub secret: String,
    pub client: Client,
}

impl Access {
    /// The account for a permit. A credential that was rotated since gives way to its successor.
    pub fn account(&self, budget: &str) -> Option<&Account> {
        self.accounts.iter().find(|account| account.budget == budget).or(self.accounts.first())
    }
}

/// A controller reference without `blockOwnerDeletion`, so that nothing can hold up a namespace's
/// deletion.
pub fn controller<K: Resource>(name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: K::API_VERSION.into(),
        kind: K::KIND.into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

/// Deletes an expired target, unless an event has changed it since `version`.
pub async fn delete_target(
    context: &Context,
    job: &JobRef,
    version: String,
) -> Result<(), CallError> {
    let preconditions = Preconditions { resource_version: Some(version), uid: None };
    let params = DeleteParams::default().preconditions(preconditions);
    let (targets, name) = (context.own::<Decoded<ScaleTarget>>(), job.target_name());
    let delete = async { accept(409, targets.delete(&name, &params).await) };
    context.call(ApiCall::DeleteTarget, delete).await.map(drop)
}

/// A merge patch, which brings no deleted target back. Only a listener's job needs one created.
pub async fn record_pod(context: &Context, record: &Record) -> Result<(), CallError> {
    let (targets, job) = (context.own::<Decoded<ScaleTarget>>(), record.job_ref());
    let (name, patch) = (job.target_name(), Patch::Merge(json!({"spec": record})));
    let write = async {
        if !job.has_github_id() {
            let target = ScaleTarget::new(&name, ScaleTargetSpec(record.clone())).into();
            if accept(409, targets.create(&PostParams::default(), &target).await)?.is_some() {
                return Ok(());
            }
        }
        targets.patch(&name, &PatchParams::default(), &patch).await.map(drop)
    };
    context.call(ApiCall::RecordPod, write).await.map(drop)
}
