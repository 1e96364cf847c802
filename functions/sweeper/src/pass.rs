//! What the parts of one pass share: the sets, the targets, the stored state and the report.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use startline_cluster::Retry;
use startline_function::ServiceError;
use startline_github::{Client, Clients};
use startline_model::{CallError, Scope, routing::Route, text::digest};
use tokio::sync::OnceCell;

use crate::{
    check::Update,
    handover,
    report::{Counter, Report},
    scopes::{self, Set, SweptScope},
    secrets::GithubSecret,
    settings::Settings,
    state::State,
    targets::{NamespacedTarget, Targets},
};

/// The state is consistent at every await, so a pass can be cancelled anywhere.
pub struct Pass<'a> {
    settings: &'a Settings,
    clients: &'a Clients,
    targets: Targets<'a>,
    state: &'a Mutex<State>,
    report: &'a Mutex<Report>,
    sets: Vec<Set>,
    /// Narrowest first.
    scopes: Vec<SweptScope<'a>>,
    log_outcomes: Mutex<BTreeMap<String, Arc<OnceCell<bool>>>>,
}

impl<'a> Pass<'a> {
    /// Learns organizations' enterprises from the targets, and picks a secret for each scope.
    pub fn new(
        settings: &'a Settings,
        clients: &'a Clients,
        targets: Targets<'a>,
        state: &'a Mutex<State>,
        report: &'a Mutex<Report>,
        sets: Vec<Set>,
        secrets: &'a [GithubSecret],
    ) -> Self {
        let has_set = |slug: &&str| {
            sets.iter().any(|set| set.route.url.scope == Scope::Enterprise(slug.to_lowercase()))
        };
        for NamespacedTarget { target, .. } in targets.all() {
            if let Some(job) = target.record.job()
                && let Some(slug) = job.enterprise.as_deref().filter(has_set)
            {
                state.lock().set_enterprise(&target.record.host, &job.repository, slug);
            }
        }
        let (scopes, unserved) = scopes::assign(&sets, secrets, state.lock().enterprises());
        for url in unserved {
            report.lock().add_off(&format!(
                "nothing is swept for {url}, as no credential serves it: give the sweeper a secret with that \
                 github_config_url, and with github_api_url if the set has a githubApiUrl"
            ));
        }
        Self {
            settings,
            clients,
            targets,
            state,
            report,
            sets,
            scopes,
            log_outcomes: <_>::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        self.settings
    }

    pub fn targets(&self) -> &Targets<'a> {
        &self.targets
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock()
    }

    pub fn started(&self) -> Timestamp {
        self.report().started()
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.sets.iter().map(|set| &set.route)
    }

    /// The `spec.retry` of a set, as it is now.
    pub fn retry_of(&self, namespace: &str, name: &str) -> Option<&Retry> {
        let is_it = |set: &&Set| set.route.namespace == namespace && set.route.name == name;
        self.sets.iter().find(is_it)?.retry.as_ref()
    }

    /// In a new order on every pass, since scopes that share a rate limit use it first come, first
    /// served.
    pub fn shuffled_scopes(&self) -> Vec<&SweptScope<'a>> {
        let (mut scopes, started) = (Vec::from_iter(&self.scopes), self.started());
        scopes.sort_by_cached_key(|scope| digest([format!("{started} {}", scope.url).as_str()], 8));
        scopes
    }

    /// The narrowest scope that contains the repository.
    pub fn scope_of(&self, host: &str, repository: &str) -> Option<&SweptScope<'a>> {
        self.scopes.iter().find(|scope| scope.contains(host, repository))
    }

    pub async fn connect(&self, scope: &SweptScope<'_>) -> Result<Client, CallError> {
        scope.secret.connect(self.clients, &scope.url).await
    }

    /// Whether a webhook has a log of jobs. Several scopes can share one, which is read once.
    pub fn log_outcome(&self, key: &str) -> Arc<OnceCell<bool>> {
        self.log_outcomes.lock().entry(key.into()).or_default().clone()
    }

    /// Stores each waiting job that its namespace cannot run in one that can.
    pub async fn hand_over(&self) {
        let mut refusing = Vec::new();
        for held in self.targets.by_job() {
            let (now, patience) = (self.started(), self.settings.quiet_after);
            let next = if self.targets.has_teams() { handover::next_team } else { handover::next };
            let Some((namespace, fact)) = next(&held, &self.sets, now, patience) else {
                continue;
            };
            if refusing.contains(&namespace) {
                continue;
            }
            match self.targets.put_in(namespace, &fact).await {
                Ok(()) => {
                    self.report().count(Counter::Corrected);
                    tracing::info!(job = fact.job.id, namespace, "gave a job to another namespace");
                }
                Err(error) => {
                    self.report().add_error(&error.to_string());
                    refusing.push(namespace);
                }
            }
        }
    }

    /// Writes an update to a target, and counts it if the target was out of date.
    pub async fn correct(
        &self,
        stored: &NamespacedTarget,
        update: &Update,
    ) -> Result<(), ServiceError> {
        self.targets.update(stored, update).await?;
        if update.is_news(&stored.target.record) {
            let mut record = stored.target.record.clone();
            update.apply_to(&mut record);
            self.report().count(Counter::Corrected);
            tracing::info!(job = record.job_id, namespace = stored.namespace, phase = ?record.phase(), "corrected a target");
        }
        Ok(())
    }
}
