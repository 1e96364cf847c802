//! Runners in an earlier runner namespace. The agent has no rights over their pods any more, so it
//! names them, with the commands that remove them.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{ResourceExt, api::ListParams};
use startline_cluster::{
    Decoded,
    names::{BUSY, KEY, LEADER_LEASE, RUNNER_NAMESPACES},
};
use startline_model::{Problem, Reason, calls::ApiCall, text::is_dns_label};

use crate::{
    context::Context,
    reporter::{News, Reporter},
};

const INTERVAL: Duration = Duration::from_secs(10);

/// Runs for as long as it is polled. Only a new agent can have a new runner namespace, so it stops
/// looking once nothing is left.
pub async fn report(context: Arc<Context>, reporter: Reporter) {
    loop {
        if let Ok(Some(found)) = context.call(ApiCall::FindOldLeases, find(&context)).await {
            reporter.send(News::LeftBehind(found.clone()));
            if found.is_none() {
                return std::future::pending().await;
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn find(context: &Context) -> kube::Result<Option<Problem>> {
    let (own, current) = (context.namespace(), context.settings.runner_namespace.as_str());
    let leases = context.own::<Decoded<Lease>>();
    if own != current {
        let claims = leases.list(&ListParams::default().labels(KEY)).await?;
        let is_ours = |lease: &Lease| {
            startline_observe::claim(lease).is_some_and(|claim| claim.record.install == own)
        };
        let ours = claims.into_iter().filter_map(|lease| lease.object.ok()).filter(is_ours);
        let names = Vec::from_iter(ours.take(16).map(|lease| lease.name_any()));
        if !names.is_empty() {
            return Ok(Some(problem(own, &names.join(" "), "")));
        }
    }
    // The agent cannot look into any other namespace, so the operator must say when it is done.
    let leader = leases.get(LEADER_LEASE).await?;
    let mut earlier = runner_namespaces(&leader).filter(|it| ![own, current].contains(it));
    Ok(earlier.next().map(|namespace| {
        let then = format!(
            " (or by name, if another install shares it), and then this warning with `kubectl \
             annotate lease -n {own} {LEADER_LEASE} {RUNNER_NAMESPACES}-`"
        );
        problem(namespace, &format!("-l {KEY}"), &then)
    }))
}

/// The runner namespaces that the install has had, as the leader's Lease records them.
pub fn runner_namespaces(lease: &impl ResourceExt) -> impl Iterator<Item = &str> {
    let list = lease.annotations().get(RUNNER_NAMESPACES).map_or("", String::as_str);
    list.split(',').filter(|name| is_dns_label(name))
}

fn problem(namespace: &str, leases: &str, then: &str) -> Problem {
    let message = format!(
        "runners from before runnerNamespace changed may still be in namespace {namespace}, where \
         nothing retires them or counts them against maxRunners; once `kubectl get pods -n \
         {namespace} -l {BUSY}` shows none running, remove them with `kubectl delete leases -n \
         {namespace} {leases}`{then}"
    );
    Problem::new(Reason::RunnersLeftBehind, message)
}
