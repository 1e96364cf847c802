//! The in-cluster agent: it watches, asks the planner, and carries out its steps.

mod context;
mod deprecated;
mod election;
mod health;
mod job_pods;
mod leadership;
mod metrics;
mod settings;
mod status;
mod steps;
mod watch;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use futures::FutureExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use startline_cluster::client;

use context::{Context, call};
pub use deprecated::*;
use election::Election;
use leadership::Leadership;
use settings::Settings;

/// Helm gives a hook five minutes.
const MAX_DRAIN: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Serve,
    /// Act as if every set were gone, until only busy runners are left.
    Drain,
}

pub async fn run(mode: Mode) -> anyhow::Result<()> {
    let stop = startline_process::stop_signal().context("cannot listen for signals")?;
    let context = Arc::new(Context::new(Settings::from_env()?).await?);
    match mode {
        Mode::Serve => {
            health::serve(context.clone()).await?;
            lead(&context, mode, stop).await;
        }
        Mode::Drain => {
            stop_deployment(&context).await?;
            let overdue = tokio::time::sleep(MAX_DRAIN).map(|()| {
                tracing::warn!(
                    "not all was cleaned up in time; GitHub drops offline runners by itself"
                );
            });
            let stop = futures::future::select(Box::pin(stop), Box::pin(overdue));
            lead(&context, mode, stop.map(drop)).await;
        }
    }
    Ok(())
}

/// Stands for election and acts while elected, again and again until told to stop.
async fn lead(context: &Arc<Context>, mode: Mode, stop: impl Future<Output = ()>) {
    let stop = stop.shared();
    let mut election = Election::new(context.clone());
    loop {
        tokio::select! {
            () = election.win() => tracing::info!(identity = context.identity, "leading"),
            () = stop.clone() => return,
        }
        // Dropping the leadership cancels its calls, so a former leader stops writing at once.
        tokio::select! {
            biased;
            () = election.hold() => tracing::warn!("lost the lead"),
            () = Leadership::new(context.clone(), mode).run(stop.clone()) => break,
        }
    }
    election.resign().await;
    tracing::info!("stopped");
}

/// Scales the agent to 0, or it would replace every idle runner that the drain retires.
async fn stop_deployment(context: &Context) -> anyhow::Result<()> {
    let Some(name) = &context.settings.deployment else { return Ok(()) };
    let (deployments, patch) = (context.own::<Deployment>(), json!({"spec": {"replicas": 0}}));
    match call(deployments.patch_scale(name, &PatchParams::default(), &Patch::Merge(patch))).await {
        Err(error) if client::status(&error) != Some(404) => {
            anyhow::bail!("cannot scale Deployment {name} to 0: {}", client::describe(&error))
        }
        _ => Ok(()),
    }
}
