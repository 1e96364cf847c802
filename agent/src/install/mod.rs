//! What the leader does for the whole install: it serves each namespace in a task of its own, so that
//! one team's fault or load stays with that team.

pub mod crds;
mod key_leases;
mod seal;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use futures::{FutureExt, future::select};
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use startline_cluster::{Decoded, names, teams};
use startline_model::{Team, calls::ApiCall};
use startline_planner::Shared;
use tokio::{
    sync::watch,
    task::{JoinSet, LocalSet},
};

use crate::{
    Mode,
    context::Context,
    leadership::Leadership,
    reporter::Reporter,
    watch::{Watch, Watched},
};
pub use key_leases::KeyLeases;
use seal::Seal;

/// How often to look whether a team's own agent has gone.
const RIVAL_POLL: Duration = Duration::from_secs(1);

/// What the teams share for as long as this agent leads.
pub struct Install {
    pub mode: Mode,
    pub seal: Seal,
    pub planning: Shared,
    /// A team has changed what the others may start.
    pub room_changed: watch::Sender<()>,
    /// The fields that the cluster's CRDs lack.
    pub missing_fields: watch::Sender<Vec<String>>,
    /// Some set has had headroom. Teams may share nodes.
    pub has_placeholders: AtomicBool,
    /// Only an install with teams needs them.
    pub key_leases: Option<KeyLeases>,
}

/// Returns after `stop`, or when a drain is complete.
pub async fn lead(context: &Arc<Context>, mode: Mode, stop: impl Future + Clone + 'static) {
    let settings = &context.settings;
    let install = Arc::new(Install {
        mode,
        seal: Seal::load(context).await,
        planning: Shared::new(settings.install.max_runners),
        room_changed: watch::Sender::new(()),
        missing_fields: watch::Sender::default(),
        has_placeholders: AtomicBool::new(false),
        key_leases: (!settings.teams.is_empty()).then(KeyLeases::default),
    });
    let (mut background, mut names) = (JoinSet::new(), settings.teams.clone());
    background.spawn(crds::compare(context.clone(), install.clone()));
    if let Some(key_leases) = &install.key_leases {
        background.spawn(key_leases.clone().follow(context.clone()));
        background.spawn(follow_teams(context.clone()));
    } else {
        names.push(context.namespace().into());
    }
    // On this thread, so that no amount of planning delays the calls or the election.
    let (thread, mut teams) = (LocalSet::new(), JoinSet::new());
    for name in names {
        install.planning.admit(&name, None);
        teams.spawn_local_on(serve(context.clone(), install.clone(), name, stop.clone()), &thread);
    }
    tokio::select! {
        _ = thread.run_until(teams.join_all()) => {}
        Some(ended) = background.join_next() => panic!("a watch ended: {ended:?}"),
    }
}

/// Serves one namespace. It starts anew when its limits change, as a new leader would.
async fn serve(root: Arc<Context>, install: Arc<Install>, name: String, stop: impl Future + Clone) {
    let entry = |teams: &Vec<Team>| teams.iter().find(|team| team.name == name).cloned();
    let (mut teams, mut stop_here) = (root.teams.subscribe(), Box::pin(stop.clone()));
    loop {
        let all = teams.borrow_and_update().clone();
        let team = entry(&all);
        if team.is_none() && !all.is_empty() && install.planning.pass_over(&name) {
            install.room_changed.send_replace(());
        }
        let has_changed = |new: &Vec<Team>| entry(new) != team || (team.is_none() && *new != all);
        let mut changed = Box::pin(teams.wait_for(has_changed).map(drop));
        let context = root.for_team(team.clone().unwrap_or_else(|| Team::named(&name)));
        context.metrics.set_served(false);
        let is_free = async {
            team.as_ref()?;
            install.planning.admit(&name, context.team.max_runners);
            wait_for_rival(&context).await;
            Some(())
        };
        tokio::select! {
            biased;
            _ = &mut stop_here => return,
            () = &mut changed => continue,
            Some(()) = is_free => {}
        }
        let interruption = select(Box::pin(stop.clone()), changed).map(drop);
        let is_drained = Leadership::new(context, install.clone()).run(interruption).await;
        install.room_changed.send_replace(());
        if is_drained {
            return;
        }
    }
}

/// A release that is being folded into this one still has an agent of its own there.
async fn wait_for_rival(context: &Context) {
    let mut has_said_so = false;
    while !context.is_release_namespace() {
        let leases = context.own::<Decoded<Lease>>();
        let lease = context.call(ApiCall::FindOldLeases, leases.get(names::LEADER_LEASE)).await;
        let spec = lease.ok().flatten().and_then(|lease| lease.object.ok()?.spec);
        let Some(leader) = spec.and_then(|it| startline_observe::leader(&it, Timestamp::now()))
        else {
            return;
        };
        if !std::mem::replace(&mut has_said_so, true) {
            let namespace = context.namespace();
            tracing::warn!(namespace, leader, "another agent serves this namespace; uninstall it");
        }
        tokio::time::sleep(RIVAL_POLL).await;
    }
}

/// A ConfigMap that is deleted or spoilt lifts no limit: the last good one stands.
async fn follow_teams(context: Arc<Context>) {
    let watch =
        Watch::new((&context, &Reporter::to_no_one()), ApiCall::WatchInstall, context.own());
    let read = |map: ConfigMap, _: &mut Vec<String>| Some(((), teams::listed(&map)));
    let take = |seen: Watched<(), Result<Vec<Team>, String>>| {
        let cause = match seen {
            Watched::Applied(Ok(teams)) => return drop(context.teams.send_replace(teams)),
            Watched::Applied(Err(cause)) => cause,
            Watched::Listed if !context.teams.borrow().is_empty() => return,
            _ => "it is missing; `helm upgrade` of the startline chart restores it".into(),
        };
        tracing::error!("cannot read the ConfigMap {}: {cause}", names::NAMESPACES);
    };
    watch.named(names::NAMESPACES).run(read, take).await;
}
