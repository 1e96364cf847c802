//! The agent's shell around the real planner: lagging watches, and calls that take time, fail,
//! lose their replies, or are cut short by a crash.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Problem, Removal, RunnerName, SetKey, calls::ApiCall};
use startline_planner::{
    Action, Checked, Done, Event, Install, Outcome, Permit, Planner, PodState, Registration,
    Report, Step, Timing,
};

use crate::{
    lasting::{Failure, Victim},
    limits::Endpoint,
    listener::Listener,
    spares::{Making, origin},
    world::{NAMESPACE, World},
};

#[derive(Clone, Copy)]
pub enum Watch {
    Sets,
    Claims,
    Targets,
    Pods,
    Budgets,
    Volumes,
    Snapshots,
}

#[derive(Default)]
pub struct Agent {
    pub credentials: usize,
    /// The sets that have only one of them.
    pub own_credentials: BTreeMap<SetKey, usize>,
    /// When each set asked GitHub to register a runner.
    pub registrations: BTreeMap<SetKey, Vec<Timestamp>>,
    pub max_runners: Option<usize>,
    /// How many seconds the watches are behind, at most.
    pub lag: f64,
    pub listeners: BTreeMap<SetKey, Listener>,
    planner: Option<Planner>,
    /// Counts crashes. What an earlier life began has no effect on a later one.
    life: u64,
    /// Each watch keeps its own order, but not that among watches.
    shown_until: [Timestamp; 7],
    alarms: BTreeSet<Timestamp>,
    names_given: BTreeSet<RunnerName>,
    /// The registration whose config it holds for each runner.
    configs: BTreeMap<RunnerName, u64>,
    /// How far its wall clock is ahead of the true time.
    wall_ahead: SignedDuration,
    /// The same for its steady clock, which began at the wall clock's time.
    steady_ahead: SignedDuration,
}

impl World {
    pub fn start_agent(&mut self) {
        let (max_runners, timing) = (self.agent.max_runners, Timing::default());
        let mut planner =
            Planner::new(Install { namespace: NAMESPACE.into(), max_runners, timing });
        self.agent.steady_ahead = self.agent.wall_ahead;
        let (cluster, now) = (&self.cluster, self.agents_time());
        let mut handle = |event: Event| planner.handle(event, now);
        cluster.pods.values().for_each(|machine| handle(Event::PodApplied(machine.pod.clone())));
        cluster.sets.values().for_each(|set| handle(Event::SetApplied(set.clone())));
        cluster.targets.values().for_each(|(target, version)| {
            handle(Event::TargetApplied { target, version: version.clone() })
        });
        cluster.claims.values().for_each(|claim| handle(Event::ClaimApplied(claim.clone())));
        let spares = &self.spares;
        spares.placeholders.values().for_each(|it| handle(Event::PlaceholderApplied(it.clone())));
        spares.volumes.values().for_each(|(it, _)| handle(Event::VolumeApplied(it.clone())));
        spares.snapshots.values().for_each(|(it, _)| handle(Event::SnapshotApplied(it.clone())));
        self.agent.planner = Some(planner);
        self.reconcile();
    }

    pub fn crash_agent(&mut self) {
        if self.agent.planner.take().is_some() {
            self.note("agent crashes", format_args!(""));
            self.agent.life += 1;
            self.agent.alarms.clear();
            self.agent.names_given.clear();
            self.agent.configs.clear();
            self.abandon_sessions();
            // A standby waits out the Lease.
            self.after(15.0..=180.0, Self::start_agent);
        }
    }

    pub fn set_wall_clock(&mut self, ahead: SignedDuration) {
        self.agent.wall_ahead = ahead;
        let ahead = ahead - self.agent.steady_ahead;
        self.tell(|planner, now| planner.handle(Event::WallClockSet { ahead }, now));
    }

    fn agents_time(&self) -> Timestamp {
        self.now + self.agent.steady_ahead
    }

    /// All that the set's conditions and its warning say.
    pub fn problems(&self, set: &str) -> Vec<Problem> {
        let report = self.agent.planner.as_ref().and_then(|planner| planner.report(set));
        let all = |it: Report| [it.problem, it.hold, it.warning, it.unguarded, it.neglect];
        report.into_iter().flat_map(all).flatten().collect()
    }

    /// Lets the agent see a change, late.
    pub fn show(&mut self, watch: Watch, see: impl FnOnce(&mut Planner, Timestamp) + 'static) {
        if self.agent.planner.is_some() {
            let time = (self.now + self.span(0.0..=self.agent.lag))
                .max(self.agent.shown_until[watch as usize]);
            self.agent.shown_until[watch as usize] = time;
            self.if_alive(time, |world| world.tell(see));
        }
    }

    fn if_alive(&mut self, time: Timestamp, event: impl FnOnce(&mut Self) + 'static) {
        let life = self.agent.life;
        self.at(time, move |world| {
            if world.agent.life == life {
                event(world);
            }
        });
    }

    pub fn tell(&mut self, news: impl FnOnce(&mut Planner, Timestamp)) {
        let now = self.agents_time();
        let Some(planner) = &mut self.agent.planner else { return };
        news(planner, now);
        self.reconcile();
    }

    fn reconcile(&mut self) {
        let now = self.agents_time();
        let Some(planner) = &mut self.agent.planner else { return };
        let steps = planner.reconcile(now);
        let wake = planner.next_wake().map(|wake| wake - self.agent.steady_ahead);
        let listen = |key: &SetKey| Some((key.clone(), planner.listen(key)?.capacity));
        let wanted = self.cluster.kinds.keys().filter_map(listen).collect();
        self.keep_listeners(wanted);
        steps.into_iter().for_each(|step| self.take(step));
        if wake.is_some_and(|wake| wake <= self.now) {
            self.break_promise("the planner would spin".into());
        }
        if let Some(wake) =
            wake.filter(|wake| self.agent.alarms.first().is_none_or(|first| wake < first))
        {
            self.agent.alarms.insert(wake);
            self.if_alive(wake, move |world| {
                world.agent.alarms.remove(&wake);
                world.reconcile();
            });
        }
    }

    /// A call. It may fail before or after it has had its effect, and the agent may die meanwhile.
    fn call<T: 'static>(
        &mut self,
        lasting: Option<Failure>,
        effect: impl FnOnce(&mut Self) -> Result<T, CallError> + 'static,
        outcome: impl FnOnce(Result<T, CallError>) -> Outcome + 'static,
    ) {
        let life = self.agent.life;
        self.after(0.005..=0.4, move |world| {
            let failure = || Err(CallError::Retry("the connection broke".into()));
            let arrives = lasting.is_none_or(|it| it == Failure::NoReply);
            let result = if !arrives || world.fault("calls failed", 1.0) {
                failure()
            } else {
                effect(world)
            };
            let result = if world.fault("replies lost", 1.0) { failure() } else { result };
            let result = lasting.map_or(result, |it| Err(it.error()));
            if world.fault("crashes within a step", 0.1) {
                world.crash_agent();
            }
            let takes = world.span(0.005..=0.4) + lasting.map(Failure::takes).unwrap_or_default();
            world.at(world.now + takes, move |world| {
                if world.agent.life == life {
                    world.finish(outcome(result));
                }
            });
        });
    }

    fn finish(&mut self, outcome: Outcome) {
        let rates: Vec<_> = (0..self.agent.credentials).map(|account| self.rate(account)).collect();
        self.tell(|planner, now| {
            rates.into_iter().enumerate().for_each(|(account, rate)| {
                planner.handle(Event::RateObserved { credential: &account.to_string(), rate }, now)
            });
            planner.handle(Event::StepFinished(outcome), now);
        });
    }

    fn take(&mut self, step: Step) {
        self.say(format_args!("{step:?}"));
        let lasting = self.lasting_failure(&step);
        match step {
            Step::Tell(_) => {}
            Step::WriteClaim { key, over, record } => {
                let claimed = key.clone();
                let write = sure(|world| world.write_claim(claimed, over, record));
                self.call(lasting, write, |result| Outcome::ClaimWritten { key, result });
            }
            Step::ReleaseClaim(claim) => {
                let key = claim.key.clone();
                let release = sure(|world| world.release_claim(claim));
                self.call(lasting, release, |it| Outcome::ClaimReleased { key, done: it.is_ok() });
            }
            Step::WriteBudget { key, claim_uid } => {
                let guarded = key.clone();
                let write = sure(|world| world.put_budget(guarded, Some(claim_uid)));
                self.call(lasting, write, |result| Outcome::BudgetWritten { key, result });
            }
            Step::Check { key, set, .. } => self.check(key, set.is_some(), lasting),
            Step::Audit { key, ticket: permit } => {
                self.tally.count("audits");
                self.note_stalls();
                let via = permit.clone();
                let list = move |world: &mut Self| {
                    world.admit(&via, Endpoint::Read).map(|()| world.github.list(world.now))
                };
                self.call(lasting, list, |result| Outcome::Audited { key, ticket: permit, result });
            }
            Step::DeleteTarget { job, version } => {
                let deleted = job.clone();
                let delete = sure(move |world| world.delete_target(deleted, &version));
                self.call(lasting, delete, |_| Outcome::TargetDeleted(job));
            }
            Step::Runner { key, name, action } => self.act(key, name, action, lasting),
            Step::Spare { key, name, write } => {
                let (id, made, making) =
                    ((key.clone(), name.clone()), write.clone(), self.making(&key));
                let apply = move |world: &mut Self| world.write_spare(id, made, making);
                self.call(lasting, apply, |result| Outcome::SpareWritten {
                    key,
                    name,
                    write,
                    result,
                });
            }
            Step::ReadOrigin { key, run, ticket, .. } => {
                let (via, id) = (ticket.clone(), run.id);
                let read =
                    move |world: &mut Self| world.admit(&via, Endpoint::Read).map(|()| origin(id));
                self.call(lasting, read, |result| Outcome::OriginRead { key, run, ticket, result });
            }
            Step::ReadForecast => {
                let read = sure(|world| world.spares.forecast.clone());
                self.call(lasting, read, |text| Outcome::ForecastRead(text.ok()));
            }
            Step::WriteForecast { text, .. } => {
                let write = sure(|world| world.spares.forecast = text);
                self.call(lasting, write, |it| Outcome::ForecastWritten { done: it.is_ok() });
            }
        }
    }

    fn making(&self, key: &SetKey) -> Option<Making> {
        let planner = self.agent.planner.as_ref()?;
        let policy = self.cluster.sets.get(planner.holder(key)?)?.policy.as_ref().ok()?;
        let (template, caches) = (policy.template.clone(), policy.caches.clone());
        Some(Making { claim_uid: planner.claim(key)?.uid.clone(), template, caches })
    }

    fn check(&mut self, key: SetKey, asks_github: bool, lasting: Option<Failure>) {
        let own = self.agent.own_credentials.get(&key).copied();
        let check = move |world: &mut Self| {
            let mut checked = Checked::default();
            for account in own.map_or(0..world.agent.credentials, |own| own..own + 1) {
                let is_it = |it: &Victim| matches!(it, Victim::Credential(it) if *it == account);
                let result = match world.strike(ApiCall::FindGroup, is_it) {
                    Some(failure) => Err(failure.error()),
                    None if asks_github => world.charge(account, Endpoint::Read),
                    None => Ok(()),
                };
                match result {
                    Ok(()) => checked.credentials.push(account.to_string()),
                    Err(error) => checked.warning = Some(error),
                }
            }
            checked.setback = checked.warning.take_if(|_| checked.credentials.is_empty());
            Ok(checked)
        };
        let failed = |error| Checked { setback: Some(error), ..Checked::default() };
        self.call(lasting, check, move |result| Outcome::Checked {
            key,
            result: result.unwrap_or_else(failed),
        });
    }

    fn act(&mut self, key: SetKey, name: RunnerName, action: Action, lasting: Option<Failure>) {
        let (runner, of) = (name.clone(), key.clone());
        let done = move |result| Outcome::Runner { key: of, name: runner, result };
        let planner = self.agent.planner.as_ref();
        let runs_on = planner.and_then(|planner| planner.runs_on(&key, &name)).cloned();
        match action {
            Action::Create { set, .. } => {
                let volumes = planner.iter().flat_map(|planner| planner.volumes_of(&key, &name));
                let volumes = Vec::from_iter(volumes.map(|(_, volume)| volume));
                if self.agent.names_given.insert(name.clone())
                    && self.cluster.names_used.contains(&name)
                {
                    self.break_promise(format!("the name {name} was given twice"));
                }
                let policy = self.cluster.sets.get(&set).and_then(|set| set.policy.as_ref().ok());
                let template = policy.map(|policy| policy.template.clone()).unwrap_or_default();
                let shape = (template, runs_on, volumes);
                let create = sure(|world| world.create_pod(key, name, shape));
                self.call(lasting, create, |result| match result {
                    Ok(pod) if is_gated(&pod.state) => done(Done::CreatedBehindGate(pod.uid)),
                    result => done(Done::Created(result.map(|pod| pod.uid))),
                });
            }
            Action::Register { ticket: permit, .. } => {
                if self.cluster.pods.get(&name).is_some_and(|it| is_gated(&it.pod.state)) {
                    self.break_promise(format!("{name} was registered behind its gate"));
                }
                self.agent.registrations.entry(key.clone()).or_default().push(self.now);
                let (via, life) = (permit.clone(), self.agent.life);
                let register = move |world: &mut Self| {
                    world.admit(&via, Endpoint::Register)?;
                    let id = world.github.register(&name, &key, (via.scale_set(), runs_on));
                    world.agent.configs.extend((world.agent.life == life).then_some((name, id)));
                    Ok(Registration::new(id))
                };
                self.call(lasting, register, |result| done(Done::Registered(permit, result)));
            }
            Action::LookUp { ticket: permit, .. } => {
                let via = permit.clone();
                let look_up = move |world: &mut Self| {
                    world.admit(&via, Endpoint::Read)?;
                    let row = world.github.look_up(&name, world.now);
                    if row.as_ref().is_some_and(|row| row.busy) {
                        world.note("runners found busy by a look-up", format_args!("{name}"));
                    }
                    Ok(row)
                };
                self.call(lasting, look_up, |result| done(Done::LookedUp(permit, result)));
            }
            Action::ReadLog => {
                let read = sure(move |world| {
                    let log = world.cluster.pods.get(&name).map(|machine| machine.log.clone());
                    log.filter(|_| !world.fault("logs that cannot be read", 30.0))
                });
                self.call(lasting, read, |log| match log {
                    Err(error @ CallError::NeedsOperator(_)) => done(Done::LogRefused(error)),
                    log => done(Done::LogRead(log.ok().flatten().unwrap_or_default())),
                });
            }
            Action::Deregister { ticket: permit, .. } => {
                let via = permit.clone();
                let deregister = move |world: &mut Self| world.deregister(&via, name);
                self.call(lasting, deregister, |result| done(Done::Deregistered(permit, result)));
            }
            Action::Change(change) => {
                let (made, config) = (change.clone(), self.agent.configs.get(&name).copied());
                let scale_set = self.agent.planner.as_ref().and_then(|it| it.scale_set_of(&name));
                let apply = sure(move |world| world.change_pod(&name, made, (config, scale_set)));
                self.call(lasting, apply, |effect| match effect {
                    Ok(effect) => done(Done::Changed(change, effect)),
                    Err(error) => done(Done::ChangeFailed(change, error)),
                });
            }
        }
    }

    fn deregister(&mut self, via: &Permit, name: RunnerName) -> Result<Removal, CallError> {
        self.admit(via, Endpoint::Deregister)?;
        let removal = self.github.deregister(&name, self.now);
        if removal == Removal::Busy {
            self.note("deregistrations refused as busy", format_args!("{name}"));
        }
        self.check_deregistration(&name, removal == Removal::Removed);
        Ok(removal)
    }

    fn note_stalls(&mut self) {
        let Some(planner) = &self.agent.planner else { return };
        let mut reports = self.cluster.sets.keys().filter_map(|set| planner.report(set));
        if reports.any(|report| report.counts.stalled > 0) {
            self.tally.count("audits while jobs were stalled");
        }
    }
}

fn is_gated(state: &PodState) -> bool {
    matches!(state, PodState::Gated(_))
}

pub fn account(permit: &Permit) -> usize {
    permit.credential.parse().expect("credentials are named by their index")
}

/// An effect that only the network can make fail.
fn sure<T>(
    effect: impl FnOnce(&mut World) -> T,
) -> impl FnOnce(&mut World) -> Result<T, CallError> {
    |world| Ok(effect(world))
}
