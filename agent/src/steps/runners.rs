//! Registering a runner and handing its config to its pod.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::PostParams;
use serde_json::json;
use startline_cluster::{client, names};
use startline_model::{CallError, RunnerName, SetKey};
use startline_observe::{Recipe, connection::naming};
use startline_planner::Registration;

use super::{Access, Account, controller, pods, with_retries};
use crate::context::{Context, accept, call};

pub struct NewRunner<'a> {
    pub key: &'a SetKey,
    pub name: &'a RunnerName,
    pub pod_uid: &'a str,
    pub recipe: &'a Recipe,
}

pub async fn register(
    context: &Context,
    access: &Access,
    account: &Account,
    NewRunner { key, name, pod_uid, recipe }: NewRunner<'_>,
) -> Result<Registration, CallError> {
    let group = access.runner_group;
    let group =
        group.ok_or_else(|| CallError::Retry("the runner group is not known yet".into()))?;
    let registered = account.client.register(name.as_str(), group, recipe.labels.as_slice()).await;
    let registered = registered.map_err(|error| naming(&account.secret, error))?;
    let runner_id = registered.runner_id;

    let owner = controller::<Pod>(name.as_str(), pod_uid);
    let config = &registered.jit_config;
    let secret = recipe.blueprint.secret(name.as_str(), key, &owner, config, &access.proxy);
    let (secrets, params) = (context.runners::<Secret>(), PostParams::default());
    let store = || async {
        match call(secrets.create(&params, &secret)).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            other => other.map(drop).map_err(|error| pods::refusal("pod's Secret", &error)),
        }
    };
    // The config exists only in our memory, so storing it is retried.
    if let Err(error) = with_retries(store).await {
        tracing::warn!(runner = %name, error = %error, "cannot store a runner's config");
        return Ok(Registration { runner_id, undelivered: Some(error) });
    }

    // Any change to the pod wakes the kubelet, which would look for the Secret only ten seconds on.
    let id = json!({"metadata": {"annotations": {names::RUNNER_ID: runner_id.to_string()}}});
    let record = || async {
        let result = accept(404, pods::patch(context, name, id.clone()).await);
        result.map(drop).map_err(|error| CallError::Retry(client::describe(&error)))
    };
    if let Err(error) = with_retries(record).await {
        tracing::warn!(runner = %name, error = %error, "cannot record a runner's id");
    }
    tracing::info!(runner = %name, runner_id, "registered a runner");
    Ok(Registration { runner_id, undelivered: None })
}
