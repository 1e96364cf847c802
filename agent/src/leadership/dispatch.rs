//! Runs each of the planner's steps as a task, and gives its outcome back to the planner.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::Secret;
use startline_model::{
    CallError, Reason, RunnerName, SetKey,
    calls::{ApiCall, Harm},
    runner_log::Ending,
};
use startline_observe::Recipe;
use startline_planner::{
    Action, Change, Claim, ClaimRecord, Done, Event, Outcome, Permit, RecordWrite, Registration,
    Step, Warning,
};
use tokio::{sync::Semaphore, task::JoinError};

use super::Leadership;
use crate::{
    status::{Note, Written, publish},
    steps::{
        self, Access,
        check::{self, Destination},
        claims, pods,
        runners::{self, Caller},
        spares,
    },
    upkeep,
};

const CHECKS_AT_ONCE: usize = 8;

/// What a task returns.
pub enum Finished {
    Step(ApiCall, Outcome),
    /// A check, with the clients that work.
    Check(Outcome, Access),
    /// A registration, with the Secret that its pod needs.
    Registration(Outcome, Box<Secret>),
    Status(Box<Written>),
    /// With whether it succeeded.
    Record(Box<RecordWrite>, bool),
    /// A call whose reporter has told how it went.
    Reported,
}

impl Leadership {
    pub(super) fn dispatch(&mut self, step: Step) {
        let (context, reporter, call) = (self.context.clone(), self.reporter.clone(), step.call());
        let outcome = match step {
            Step::Tell(warning) => return self.record_warning(&warning),
            Step::Check { key, connection, set } => return self.check(key, connection, set),
            Step::WriteClaim { key, over, record } => self.write_claim(key, over, record),
            Step::ReleaseClaim(claim) => async move {
                let done = reporter.watching(call, claims::release(&context, &claim)).await.is_ok();
                Outcome::ClaimReleased { key: claim.key, done }
            }
            .boxed(),
            Step::WriteBudget { key, claim_uid } => async move {
                let result = claims::write_budget(&context, &key, &claim_uid).await;
                Outcome::BudgetWritten { key, result }
            }
            .boxed(),
            Step::DeleteTarget { job, version } => async move {
                _ = reporter.watching(call, steps::delete_target(&context, &job, version)).await;
                Outcome::TargetDeleted(job)
            }
            .boxed(),
            Step::Spare { key, name, write } => self.write_spare(key, name, write),
            Step::ReadOrigin { key, run, asks_branch, ticket } => {
                self.read_origin(key, run, asks_branch, ticket)
            }
            Step::ReadForecast => async move {
                Outcome::ForecastRead(
                    reporter.watching(call, spares::read_forecast(&context)).await.ok(),
                )
            }
            .boxed(),
            Step::WriteForecast { text, owners } => async move {
                let write = spares::write_forecast(&context, text, &owners);
                Outcome::ForecastWritten { done: reporter.watching(call, write).await.is_ok() }
            }
            .boxed(),
            Step::Audit { key, ticket: permit } => {
                // The configs of runners that went before they were stored.
                self.configs.retain(|(key, name), _| self.planner.awaits_config(key, name));
                let account = self.account(&key, &permit);
                let list = async move { runners::list(&account?.1).await };
                list.map(|result| Outcome::Audited { key, ticket: permit, result }).boxed()
            }
            Step::Runner { key, name, action } => {
                let done = self.act(key.clone(), name.clone(), action);
                self.calls.spawn(done.map(move |(result, config)| {
                    let outcome = Outcome::Runner { key, name, result };
                    match config {
                        Some(config) => Finished::Registration(outcome, config.into()),
                        None => Finished::Step(call, outcome),
                    }
                }));
                return;
            }
        };
        self.calls.spawn(outcome.map(move |outcome| Finished::Step(call, outcome)));
    }

    fn write_claim(
        &self,
        key: SetKey,
        over: Option<Claim>,
        record: ClaimRecord,
    ) -> BoxFuture<'static, Outcome> {
        let (context, key_leases) = (self.context.clone(), self.install.key_leases.clone());
        async move {
            let write = async {
                if let Some(key_leases) = key_leases {
                    key_leases.acquire(&context, &key).await?;
                }
                claims::write(&context, &key, over, record).await
            };
            Outcome::ClaimWritten { result: write.await, key }
        }
        .boxed()
    }

    /// A registration also yields its pod's Secret.
    fn act(
        &self,
        key: SetKey,
        name: RunnerName,
        action: Action,
    ) -> BoxFuture<'static, (Done, Option<Secret>)> {
        let context = self.context.clone();
        let done = match action {
            Action::Create { set, claim_uid } => {
                let recipe = self.recipe_of(&set, &key, &name);
                async move {
                    match recipe {
                        Ok(it) => {
                            pods::create(&context, &key, &name, &claim_uid, &it.blueprint).await
                        }
                        Err(error) => Done::Created(Err(error)),
                    }
                }
                .boxed()
            }
            Action::Register { set, pod_uid, ticket: permit } => {
                let (recipe, account) =
                    (self.recipe_of(&set, &key, &name), self.account(&key, &permit));
                let register = async move {
                    let (recipe, (access, account)) = (recipe?, account?);
                    let runner = runners::NewRunner {
                        key: &key,
                        name: &name,
                        pod_uid: &pod_uid,
                        recipe: &recipe,
                    };
                    let registered = runners::register(&access, &account, runner).await;
                    registered.inspect(|_| context.metrics.runner_started(&set))
                };
                let done = register.map(|result| match result {
                    Ok((id, config)) => {
                        (Done::Registered(permit, Ok(Registration::new(id))), Some(config))
                    }
                    Err(error) => (Done::Registered(permit, Err(error)), None),
                });
                return done.boxed();
            }
            Action::LookUp { id, ticket: permit } => {
                let account = self.account(&key, &permit);
                let look_up = async move { runners::look_up(&account?.1, &name, id).await };
                look_up.map(|result| Done::LookedUp(permit, result)).boxed()
            }
            Action::ReadLog => async move { pods::read_log(&context, &name).await }.boxed(),
            Action::Deregister { id, ticket: permit } => {
                let account = self.account(&key, &permit);
                let deregister = async move { runners::deregister(&account?.1, &name, id).await };
                deregister.map(|result| Done::Deregistered(permit, result)).boxed()
            }
            Action::Change(change) => {
                let config = self.configs.get(&(key.clone(), name.clone())).cloned();
                let is_record = matches!(change, Change::RecordId(_));
                let scale_set = is_record.then(|| self.planner.scale_set_of(&name)).flatten();
                async move { pods::change(&context, (&key, &name, scale_set), change, config).await }
                    .boxed()
            }
        };
        done.map(|done| (done, None)).boxed()
    }

    fn check(&mut self, key: SetKey, connection: String, set: Option<String>) {
        let (context, recipe) = (self.context.clone(), set.and_then(|set| self.recipe(&set).ok()));
        let destination = self.destination(&connection);
        self.check_slots.retain(|_, slots| Arc::strong_count(slots) > 1);
        let slots = self.check_slots.entry(connection);
        let share = upkeep::share(self.context.settings.teams.len());
        let at_once = share.map_or(CHECKS_AT_ONCE, |share| share.min(CHECKS_AT_ONCE));
        let slots = slots.or_insert_with(|| Arc::new(Semaphore::new(at_once))).clone();
        self.calls.spawn(async move {
            let _slot = slots.acquire().await;
            let (result, access) =
                check::check(&context, &key, destination, recipe.as_deref()).boxed().await;
            Finished::Check(Outcome::Checked { key, result }, access)
        });
    }

    /// The planner's record comes from a set, or from a claim that a job may have written.
    fn destination(&self, record: &str) -> Option<Destination> {
        let team = &self.context.team;
        let (connection, is_sealed) = self.install.seal.read(&team.name, record)?;
        let mut of_sets = self.sets.values().flatten().filter_map(|it| it.connection.as_ref());
        let is_trusted = (is_sealed && !(team.require_tls && connection.is_plain_http()))
            || of_sets.any(|own| own.vouches_for(&connection));
        Some(Destination { connection, is_trusted })
    }

    fn record_warning(&mut self, Warning { set, reason, message }: &Warning) {
        tracing::warn!(namespace = self.context.namespace(), set, reason, "{message}");
        if self.sets.contains_key(set) {
            self.context.metrics.failure(set, reason);
        }
        let note = self.statuses.warn(set, reason, message, self.clock.now());
        self.record_events(note);
    }

    pub(super) fn record_events(&mut self, notes: impl IntoIterator<Item = Note>) {
        for note in notes {
            let (context, reporter) = (self.context.clone(), self.reporter.clone());
            self.calls.spawn(async move {
                _ = reporter.watching(ApiCall::RecordEvent, publish::event(&context, note)).await;
                Finished::Reported
            });
        }
    }

    pub(super) fn finish(&mut self, finished: Result<Finished, JoinError>) {
        // The planner would wait for a lost outcome for ever. A new process starts from the
        // cluster.
        let outcome = match finished.expect("a call panicked") {
            Finished::Reported => return,
            Finished::Record(write, is_done) => {
                return self.records.written(&write, is_done, self.now());
            }
            Finished::Status(written) => {
                let notes = self.statuses.written(*written, self.clock.now());
                return self.record_events(notes);
            }
            Finished::Step(call, outcome) => {
                self.count_failure(call, &outcome);
                if let Outcome::Runner { name, result: Done::LogRead(log), .. } = &outcome
                    && log.ending == Some(Ending::RanJob)
                {
                    self.records.job_logged(name);
                }
                if let Outcome::Runner {
                    key,
                    name,
                    result: Done::Changed(Change::StoreConfig, _),
                } = &outcome
                {
                    self.configs.remove(&(key.clone(), name.clone()));
                }
                outcome
            }
            Finished::Registration(outcome, config) => {
                if let Outcome::Runner { key, name, .. } = &outcome {
                    self.configs.insert((key.clone(), name.clone()), *config);
                }
                outcome
            }
            Finished::Check(outcome, access) => {
                if let Some(key) = outcome.key().filter(|_| !access.accounts.is_empty()) {
                    if let Some(id) = access.runner_group {
                        let group = (access.accounts[0].client.clone(), id);
                        self.groups.send_modify(|all| _ = all.insert(key.clone(), group));
                    }
                    self.access.insert(key.clone(), Arc::new(access));
                }
                outcome
            }
        };
        let access = outcome.key().and_then(|key| self.access.get(key).cloned());
        for account in access.iter().flat_map(|access| &access.accounts) {
            let rate = account.client.rate();
            self.context.metrics.rate(&account.secret, &rate);
            self.handle(Event::RateObserved { credential: &account.budget, rate });
        }
        if let Some((access, set)) =
            access.zip(outcome.key().and_then(|key| self.planner.holder(key)))
        {
            let moved_to = access.accounts.iter().find_map(|account| account.client.moved_to());
            self.statuses.scope_moved(set, moved_to.map(|url| url.to_string()));
        }
        self.handle(Event::StepFinished(outcome));
    }

    fn count_failure(&self, call: ApiCall, outcome: &Outcome) {
        let Some((key, error)) = outcome.key().zip(outcome.error()) else { return };
        let set = self.planner.holder(key);
        // A call to the API server was logged when it was made.
        if call.is_to_github() {
            tracing::info_span!("set", %key, set)
                .in_scope(|| self.context.call_failed(call, error));
        }
        let reason = match error {
            // No runner has failed for it.
            _ if call.harm() == Harm::Spare => return,
            CallError::NeedsOperator(problem) => problem.reason,
            CallError::WaitUntil(_) => Reason::RateLimited,
            CallError::Retry(_) => return,
        };
        set.inspect(|set| self.context.metrics.failure(set, reason.as_str()));
    }

    pub(super) fn recipe(&self, set: &str) -> Result<Arc<Recipe>, CallError> {
        let recipe = self.sets.get(set).and_then(|view| view.as_ref().ok()?.recipe.clone());
        recipe.ok_or_else(|| CallError::Retry(format!("ScaleSet {set} has changed")))
    }

    pub(super) fn account(
        &self,
        key: &SetKey,
        permit: &Permit,
    ) -> Result<(Arc<Access>, Caller), CallError> {
        let found = self.access.get(key).and_then(|access| {
            let account = access.account(&permit.credential)?.clone();
            Some((access.clone(), Caller { account, scale_set: permit.scale_set() }))
        });
        found.ok_or_else(|| CallError::Retry("no credential has been read yet".into()))
    }
}
