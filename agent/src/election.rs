//! Leader election on a Lease.
//!
//! Every write is a compare-and-swap, and no two clocks are compared: a candidate waits until the
//! Lease has stood still for its whole duration, and a leader that cannot renew steps down sooner.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{ResourceExt, api::PostParams};
use startline_cluster::{client, names::LEADER_LEASE};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::context::{Context, accept, call};

pub struct Election {
    context: Arc<Context>,
    /// When our last successful write to the Lease left.
    held: Option<Instant>,
    /// What that write returned, while no later one may have changed it.
    written: Option<Lease>,
    /// The version that another holder last wrote, and when we first saw it.
    watched: Option<(Option<String>, Instant)>,
}

impl Election {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, held: None, written: None, watched: None }
    }

    pub async fn win(&mut self) {
        (self.held, self.written) = (None, None);
        self.context.metrics.set_leading(false);
        loop {
            let result = self.stand().await;
            self.context.ready.store(matches!(result, Ok(false)), Ordering::Relaxed);
            match result {
                Ok(true) => return self.context.metrics.set_leading(true),
                Ok(false) => {}
                Err(error) => tracing::warn!(
                    error = client::describe(&error),
                    "cannot read or take the Lease {LEADER_LEASE}"
                ),
            }
            sleep(self.pause().min(Duration::from_secs(1))).await;
        }
    }

    /// Renews the Lease, and returns when the lead is lost or no longer certain.
    pub async fn hold(&mut self) {
        let duration = self.context.settings.lease_duration;
        while let Some(renewed) = self.held {
            let deadline = renewed + duration * 4 / 5;
            let renew = async {
                sleep_until(renewed + self.pause()).await;
                // A slow API server gets two fifths of the duration, and a dead connection no more.
                while !matches!(timeout(duration * 2 / 5, self.stand()).await, Ok(Ok(_))) {
                    sleep(self.pause() / 10).await;
                }
            };
            if timeout_at(deadline, renew).await.is_err() {
                return;
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn resign(&mut self) {
        let leases = self.context.own::<Lease>();
        let release = async {
            // Read it again: a renewal may have been in flight when the leadership ended.
            let mut lease = leases.get(LEADER_LEASE).await?;
            if self.is_ours(&lease) {
                lease.spec.get_or_insert_default().holder_identity = None;
                leases.replace(LEADER_LEASE, &PostParams::default(), &lease).await?;
            }
            Ok(())
        };
        if let Err(error) = client::within(Duration::from_secs(5), release).await {
            tracing::warn!(error = client::describe(&error), "cannot hand the Lease over");
        }
    }

    fn pause(&self) -> Duration {
        self.context.settings.lease_duration / 6
    }

    /// Takes or renews the Lease if it may, and says whether we hold it.
    async fn stand(&mut self) -> kube::Result<bool> {
        let (leases, params) = (self.context.own::<Lease>(), PostParams::default());
        let current = match self.written.take() {
            Some(lease) => Some(lease),
            None => call(leases.get_opt(LEADER_LEASE)).await?,
        };
        let began = Instant::now();
        self.written = match current {
            None => {
                accept(409, call(leases.create(&params, &self.signed(Lease::default()))).await)?
            }
            // A conflict here is an error, so that the next try reads who holds it.
            Some(lease) if self.is_ours(&lease) => {
                Some(call(leases.replace(LEADER_LEASE, &params, &self.signed(lease))).await?)
            }
            Some(lease) if self.is_free(&lease) => {
                accept(409, call(leases.replace(LEADER_LEASE, &params, &self.signed(lease))).await)?
            }
            Some(_) => None,
        };
        self.held = self.written.as_ref().map(|_| began);
        Ok(self.held.is_some())
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.context.identity)
    }

    fn is_free(&mut self, lease: &Lease) -> bool {
        let version = lease.resource_version();
        self.watched.take_if(|(seen, _)| *seen != version);
        let (_, since) = self.watched.get_or_insert((version, Instant::now()));
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        let duration = Duration::from_secs(seconds.unwrap_or_default().unsigned_abs().into());
        holder(lease).is_none() || since.elapsed() >= duration
    }

    fn signed(&self, mut lease: Lease) -> Lease {
        let (is_renewal, now) = (self.is_ours(&lease), Some(MicroTime(Timestamp::now())));
        lease.metadata.name = Some(LEADER_LEASE.into());
        let spec = lease.spec.get_or_insert_default();
        if !is_renewal {
            spec.holder_identity = Some(self.context.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
        }
        let seconds = self.context.settings.lease_duration.as_secs_f64().ceil();
        (spec.lease_duration_seconds, spec.renew_time) = (Some(seconds as i32), now);
        lease
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
