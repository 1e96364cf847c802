//! Registering a runner, and making the Secret for its config.

use k8s_openapi::api::core::v1::{Pod, Secret};
use startline_model::{CallError, RunnerName, SetKey};
use startline_observe::{Recipe, connection::naming};

use super::{Access, Account, controller};

pub struct NewRunner<'a> {
    pub key: &'a SetKey,
    pub name: &'a RunnerName,
    pub pod_uid: &'a str,
    pub recipe: &'a Recipe,
}

/// Returns the runner's id and its pod's Secret. GitHub gives a config out only once.
pub async fn register(
    access: &Access,
    account: &Account,
    NewRunner { key, name, pod_uid, recipe }: NewRunner<'_>,
) -> Result<(u64, Secret), CallError> {
    let group = access.runner_group;
    let group =
        group.ok_or_else(|| CallError::Retry("the runner group is not known yet".into()))?;
    let registered = account.client.register(name.as_str(), group, recipe.labels.as_slice()).await;
    let registered = registered.map_err(|error| naming(&account.secret, error))?;
    let owner = controller::<Pod>(name.as_str(), pod_uid);
    let config = &registered.jit_config;
    let secret = recipe.blueprint.secret(name.as_str(), key, &owner, config, &access.proxy);
    Ok((registered.runner_id, secret))
}
