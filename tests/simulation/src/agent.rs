//! The agent's shell around the real planner: lagging watches, and calls that take time, fail,
//! lose their replies, or are cut short by a crash.

use std::collections::BTreeSet;

use jiff::Timestamp;
use startline_model::{CallError, Removal, RunnerName, SetKey};
use startline_planner::{
    Action, Checked, Done, Effect, Event, Install, Outcome, Permit, Planner, Registration, Step,
    Timing,
};

use crate::{
    limits::Endpoint,
    world::{NAMESPACE, World},
};

#[derive(Clone, Copy)]
pub enum Watch {
    Sets,
    Claims,
    Targets,
    Pods,
}

#[derive(Default)]
pub struct Agent {
    pub credentials: usize,
    pub max_runners: Option<usize>,
    /// How many seconds the watches are behind, at most.
    pub lag: f64,
    planner: Option<Planner>,
    /// Counts crashes. What an earlier life began has no effect on a later one.
    life: u64,
    /// Each watch keeps its own order, but not that among watches.
    shown_until: [Timestamp; 4],
    alarms: BTreeSet<Timestamp>,
    names_given: BTreeSet<RunnerName>,
}

impl World {
    pub fn start_agent(&mut self) {
        let (max_runners, timing) = (self.agent.max_runners, Timing::default());
        let mut planner =
            Planner::new(Install { namespace: NAMESPACE.into(), max_runners, timing });
        let Self { cluster, now, .. } = self;
        let mut handle = |event: Event| planner.handle(event, *now);
        cluster.pods.values().for_each(|machine| handle(Event::PodApplied(machine.pod.clone())));
        cluster.sets.values().for_each(|set| handle(Event::SetApplied(set.clone())));
        cluster.targets.values().for_each(|(target, version)| {
            handle(Event::TargetApplied { target, version: version.clone() })
        });
        cluster.claims.values().for_each(|claim| handle(Event::ClaimApplied(claim.clone())));
        self.agent.planner = Some(planner);
        self.reconcile();
    }

    pub fn crash_agent(&mut self) {
        if self.agent.planner.take().is_some() {
            self.note("agent crashes", format_args!(""));
            self.agent.life += 1;
            self.agent.alarms.clear();
            self.agent.names_given.clear();
            // A standby waits out the Lease.
            self.after(15.0..=180.0, Self::start_agent);
        }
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

    fn tell(&mut self, news: impl FnOnce(&mut Planner, Timestamp)) {
        let Some(planner) = &mut self.agent.planner else { return };
        news(planner, self.now);
        self.reconcile();
    }

    fn reconcile(&mut self) {
        let Some(planner) = &mut self.agent.planner else { return };
        let (steps, wake) = (planner.reconcile(self.now), planner.next_wake());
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
        effect: impl FnOnce(&mut Self) -> Result<T, CallError> + 'static,
        then: impl FnOnce(&mut Self, Result<T, CallError>) + 'static,
    ) {
        let life = self.agent.life;
        self.after(0.005..=0.4, move |world| {
            let failure = || Err(CallError::Retry("the connection broke".into()));
            let result = if world.fault("calls failed", 1.0) { failure() } else { effect(world) };
            let result = if world.fault("replies lost", 1.0) { failure() } else { result };
            if world.fault("crashes within a step", 0.1) {
                world.crash_agent();
            }
            world.after(0.005..=0.4, move |world| {
                if world.agent.life == life {
                    then(world, result);
                }
            });
        });
    }

    fn step<T: 'static>(
        &mut self,
        effect: impl FnOnce(&mut Self) -> Result<T, CallError> + 'static,
        outcome: impl FnOnce(Result<T, CallError>) -> Outcome + 'static,
    ) {
        self.call(effect, |world, result| world.finish(outcome(result)));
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
        match step {
            Step::Tell(_) => {}
            Step::WriteClaim { key, over, record } => {
                let claimed = key.clone();
                let write = sure(|world| world.write_claim(claimed, over, record));
                self.step(write, |result| Outcome::ClaimWritten { key, result });
            }
            Step::ReleaseClaim(claim) => {
                let key = claim.key.clone();
                let release = sure(|world| world.release_claim(claim));
                self.step(release, |result| Outcome::ClaimReleased { key, done: result.is_ok() });
            }
            Step::Check { key, set, .. } => self.check(key, set.is_some()),
            Step::Audit { key, ticket: permit } => {
                self.tally.count("audits");
                self.note_stalls();
                let account = account(&permit);
                let list = move |world: &mut Self| {
                    world.charge(account, Endpoint::Read).map(|()| world.github.list(world.now))
                };
                self.step(list, |result| Outcome::Audited { key, ticket: permit, result });
            }
            Step::DeleteTarget { job, version } => {
                let deleted = job.clone();
                let delete = sure(move |world| world.delete_target(deleted, &version));
                self.step(delete, |_| Outcome::TargetDeleted(job));
            }
            Step::Runner { key, name, action } => self.act(key, name, action),
        }
    }

    fn check(&mut self, key: SetKey, asks_github: bool) {
        let check = move |world: &mut Self| {
            let mut checked = Checked::default();
            for account in 0..world.agent.credentials {
                match if asks_github { world.charge(account, Endpoint::Read) } else { Ok(()) } {
                    Ok(()) => checked.credentials.push(account.to_string()),
                    Err(error) => checked.warning = Some(error),
                }
            }
            checked.setback = checked.warning.take_if(|_| checked.credentials.is_empty());
            Ok(checked)
        };
        let failed = |error| Checked { setback: Some(error), ..Checked::default() };
        self.step(check, move |result| Outcome::Checked {
            key,
            result: result.unwrap_or_else(failed),
        });
    }

    fn act(&mut self, key: SetKey, name: RunnerName, action: Action) {
        let (runner, of) = (name.clone(), key.clone());
        let done = move |result| Outcome::Runner { key: of, name: runner, result };
        match action {
            Action::Create { set, .. } => {
                if self.agent.names_given.insert(name.clone())
                    && self.cluster.names_used.contains(&name)
                {
                    self.break_promise(format!("the name {name} was given twice"));
                }
                let policy = self.cluster.sets.get(&set).and_then(|set| set.policy.as_ref().ok());
                let template = policy.map(|policy| policy.template.clone()).unwrap_or_default();
                let create = sure(|world| world.create_pod(key, name, template));
                self.step(create, |result| done(Done::Created(result)));
            }
            Action::Register { ticket: permit, .. } => {
                let (account, registered) = (account(&permit), name.clone());
                let register = move |world: &mut Self| {
                    world.charge(account, Endpoint::Register)?;
                    Ok(world.github.register(&registered, &key))
                };
                self.call(register, |world, result| match result {
                    Ok(id) => world
                        .hand_over(name, id, |result| done(Done::Registered(permit, Ok(result)))),
                    Err(error) => world.finish(done(Done::Registered(permit, Err(error)))),
                });
            }
            Action::LookUp { ticket: permit, .. } => {
                let account = account(&permit);
                let look_up = move |world: &mut Self| {
                    world.charge(account, Endpoint::Read)?;
                    let row = world.github.look_up(&name, world.now);
                    if row.as_ref().is_some_and(|row| row.busy) {
                        world.note("runners found busy by a look-up", format_args!("{name}"));
                    }
                    Ok(row)
                };
                self.step(look_up, |result| done(Done::LookedUp(permit, result)));
            }
            Action::ReadLog => {
                let read = sure(move |world| {
                    let log = world.cluster.pods.get(&name).map(|machine| machine.log.clone());
                    log.filter(|_| !world.fault("logs that cannot be read", 30.0))
                });
                self.step(read, |log| done(Done::LogRead(log.ok().flatten().unwrap_or_default())));
            }
            Action::Deregister { ticket: permit, .. } => {
                let account = account(&permit);
                let deregister = move |world: &mut Self| world.deregister(account, name);
                self.step(deregister, |result| done(Done::Deregistered(permit, result)));
            }
            Action::Change(change) => {
                let made = change.clone();
                let apply = sure(move |world| world.change_pod(&name, made));
                self.step(apply, |effect| {
                    done(Done::Changed(change, effect.unwrap_or(Effect::Failed)))
                });
            }
        }
    }

    /// The Secret and then the patch, with room for a crash before each.
    fn hand_over(
        &mut self,
        name: RunnerName,
        id: u64,
        done: impl FnOnce(Registration) -> Outcome + 'static,
    ) {
        let owner = name.clone();
        self.call(sure(move |world| world.store_config(owner, id)), move |world, stored| {
            let registration = Registration { runner_id: id, undelivered: stored.err() };
            if registration.undelivered.is_some() {
                return world.finish(done(registration));
            }
            let patch = sure(move |world| world.edit_pod(&name, |m| m.pod.runner_id = Some(id)));
            world.step(patch, |_| done(registration));
        });
    }

    fn deregister(&mut self, account: usize, name: RunnerName) -> Result<Removal, CallError> {
        self.charge(account, Endpoint::Deregister)?;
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

fn account(permit: &Permit) -> usize {
    permit.credential.parse().expect("credentials are named by their index")
}

/// An effect that only the network can make fail.
fn sure<T>(
    effect: impl FnOnce(&mut World) -> T,
) -> impl FnOnce(&mut World) -> Result<T, CallError> {
    |world| Ok(effect(world))
}
