//! Writing and deleting a set's Lease (its claim).

use k8s_openapi::{
    api::{coordination::v1::Lease, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::api::{DeleteParams, PostParams, Preconditions};
use startline_cluster::{client, names, pod::disruption_budget};
use startline_model::{CallError, Problem, Reason, SetKey};
use startline_observe::{self as observe};
use startline_planner::{Claim, ClaimRecord, ClaimWrite};

use super::controller;
use crate::context::{Context, accept, call};

pub fn owner(key: &SetKey, claim_uid: &str) -> OwnerReference {
    controller::<Lease>(&names::claim(key), claim_uid)
}

pub async fn write(
    context: &Context,
    key: &SetKey,
    over: Option<Claim>,
    record: ClaimRecord,
) -> Result<ClaimWrite, CallError> {
    try_write(context, key, over, record).await.map_err(|error| {
        let cause = client::describe(&error);
        tracing::warn!(%key, error = cause, "cannot write a claim");
        if !matches!(client::status(&error), Some(400..=404 | 422)) {
            return CallError::Retry(cause);
        }
        let message = format!(
            "cannot create the set's Lease or disruption budget: {cause}; check that namespace {} \
             exists and that the agent has the startline chart's Roles there",
            context.settings.runner_namespace
        );
        Problem::new(Reason::ClusterRefused, message).into()
    })
}

async fn try_write(
    context: &Context,
    key: &SetKey,
    over: Option<Claim>,
    record: ClaimRecord,
) -> kube::Result<ClaimWrite> {
    let (leases, params) = (context.runners::<Lease>(), PostParams::default());
    let (name, lease) = (names::claim(key), observe::lease(key, &record, over.as_ref()));
    let result = match over {
        None => call(leases.create(&params, &lease)).await.map(Some),
        Some(_) => accept(404, call(leases.replace(&name, &params, &lease)).await),
    };
    let Some(claim) = accept(409, result)?.flatten().as_ref().and_then(observe::claim) else {
        let winner = call(leases.get_opt(&name)).await?;
        return Ok(ClaimWrite::Lost(winner.as_ref().and_then(observe::claim)));
    };
    // The claim owns the budget, so running jobs keep it through an uninstall.
    let budget = disruption_budget(key, &owner(key, &claim.uid));
    accept(409, call(context.runners::<PodDisruptionBudget>().create(&params, &budget)).await)?;
    Ok(ClaimWrite::Written(claim))
}

/// Says whether the claim is gone.
pub async fn release(context: &Context, claim: &Claim) -> bool {
    let preconditions = Preconditions { uid: Some(claim.uid.clone()), resource_version: None };
    let params = DeleteParams::background().preconditions(preconditions);
    let result = call(context.runners::<Lease>().delete(&names::claim(&claim.key), &params)).await;
    let result = accept(409, accept(404, result));
    match &result {
        Ok(_) => tracing::info!(key = %claim.key, set = claim.record.set, "released a claim"),
        Err(error) => tracing::warn!(error = client::describe(error), "cannot release a claim"),
    }
    result.is_ok()
}
