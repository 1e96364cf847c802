//! Starting a runner: pod, registration, Secret, patch. The pod comes first, so that a refused pod
//! costs no registration, a crash leaks none, and scheduling overlaps the call to GitHub.

use jiff::Timestamp;
use startline_model::{
    CallError, Problem, Reason, RunnerName,
    budget::{Call, Wait},
};

use crate::{
    Action, PodState, Registration, Ticket,
    access::unreachable,
    budgets::Budgets,
    clock::Clock,
    health::{Milestone, STRIKES},
    pool::{LONGEST_RETRY, Pool, Turn, WIDEST_WINDOW},
    runner::{Runner, Start},
};

impl Pool {
    /// How many runners the set would start now, if budgets and the install's cap allow.
    pub fn wanted_starts(&self, clock: &mut Clock) -> usize {
        let wanted = self.demand.shortfall();
        if wanted == 0
            || self.blocker().is_some()
            || !self.access.is_verified()
            || !self.claiming.has_serial()
        {
            return 0;
        }
        let Some(failing) = self.health.failing() else {
            let is_creating = |runner: &&Runner| matches!(runner.start, Start::Creating(_));
            let creating = self.runners.values().filter(is_creating).count();
            return wanted.min(self.creation_window.saturating_sub(creating));
        };
        let is_probe = |runner: &Runner| {
            runner.is_available()
                && !matches!(runner.state(), PodState::Stuck(_))
                && (runner.born >= failing.last
                    || matches!(runner.start, Start::Registering { .. }))
        };
        let is_probing = self.demand.unexplained > 0 || self.runners.values().any(is_probe);
        usize::from(!is_probing && clock.reached(failing.retry_at))
    }

    pub fn start(&mut self, ticket: Ticket, turn: &mut Turn) {
        let (Some(name), Some(policy)) = (self.claiming.next_name(), self.policy()) else {
            return turn.budgets.redeem(&ticket, false, turn.clock.now);
        };
        let runner = Runner::new(Start::Creating(ticket), policy.template.clone(), turn.clock.now);
        self.runners.insert(name.clone(), runner);
        self.demand.live += 1;
        self.demand.available += 1;
        self.audit.runners_changed(turn.clock.now);
        self.continue_start(&name, turn);
    }

    /// Takes a start of ours one call further.
    pub fn continue_start(&mut self, name: &RunnerName, turn: &mut Turn) {
        let runner = &self.runners[name];
        if runner.has_call_under_way() {
            return;
        }
        match runner.start {
            Start::Creating(_) => self.create(name, turn),
            Start::Registering { .. } => self.register(name, turn),
            Start::Failed | Start::Done | Start::Inherited => {}
        }
    }

    fn create(&mut self, name: &RunnerName, turn: &mut Turn) {
        let set = self.usable_set();
        let claim = self.claiming.own().filter(|claim| claim.id() == *name.claim());
        let (Some(set), Some(claim_uid)) = (set, claim.map(|claim| claim.uid.clone())) else {
            return self.abandon(name, turn.budgets, turn.clock.now);
        };
        if self.runner(name).cluster_call.begin(&mut turn.clock) {
            turn.act(&self.key, name, Action::Create { set, claim_uid });
        }
    }

    fn register(&mut self, name: &RunnerName, turn: &mut Turn) {
        let set = self.usable_set().filter(|_| !self.is_draining());
        let runner = self.runner(name);
        let Start::Registering { pod_uid, ticket } = &mut runner.start else { return };
        let (pod_uid, reserved) = (pod_uid.clone(), ticket.take());
        let is_due = runner.is_available() && runner.github_call.is_due(&mut turn.clock);
        let Some(set) = set.filter(|_| is_due) else {
            reserved.inspect(|ticket| turn.budgets.redeem(ticket, false, turn.clock.now));
            return;
        };
        let ticket = match reserved {
            Some(ticket) => Ok(ticket),
            None if self.access.is_verified() => turn.ticket(Call::Register, self),
            None => return,
        };
        let runner = self.runner(name);
        match ticket {
            Ok(ticket) => {
                (runner.github_call.under_way, runner.rate_limited_until) = (true, None);
                turn.act(&self.key, name, Action::Register { set, pod_uid, ticket });
            }
            Err(Wait::Until(time)) => runner.rate_limited_until = Some(time),
            Err(Wait::CallsInFlight) => {}
        }
    }

    pub fn created(
        &mut self,
        name: &RunnerName,
        result: Result<String, CallError>,
        budgets: &mut Budgets,
        now: Timestamp,
    ) {
        let runner = self.runner(name);
        match result {
            Ok(pod_uid) => {
                runner.cluster_call.succeeded();
                if let Start::Creating(ticket) = &runner.start {
                    runner.start = Start::Registering { pod_uid, ticket: Some(ticket.clone()) };
                }
                self.creation_window = WIDEST_WINDOW.min(self.creation_window + 1);
                self.health.reach(Milestone::Created);
            }
            Err(CallError::NeedsOperator(problem)) => {
                runner.cluster_call.succeeded();
                self.abandon(name, budgets, now);
                self.creation_window = 1;
                self.health.fail(problem, Milestone::Created, now);
            }
            // The pod may exist, so the retry must use the same name.
            Err(cause) => {
                runner.unclear_creations += 1;
                runner.cluster_call.failed(now, LONGEST_RETRY);
                if runner.cluster_call.failures >= STRIKES {
                    let message = format!(
                        "pods cannot be created: {cause}; check the API server and its admission \
                         webhooks"
                    );
                    let problem = Problem::new(Reason::ClusterRefused, message);
                    self.health.fail(problem, Milestone::Created, now);
                }
            }
        }
    }

    pub fn registered(
        &mut self,
        name: &RunnerName,
        ticket: &Ticket,
        result: Result<Registration, CallError>,
        now: Timestamp,
    ) {
        let runner = self.runner(name);
        let setback = match result {
            Ok(Registration { runner_id, undelivered }) => {
                runner.github_call.succeeded();
                runner.id = Some(runner_id);
                runner.start = if undelivered.is_some() { Start::Failed } else { Start::Done };
                return match undelivered {
                    None => self.health.reach(Milestone::Registered),
                    Some(CallError::NeedsOperator(problem)) => {
                        self.health.fail(problem, Milestone::Registered, now);
                    }
                    Some(_) => {}
                };
            }
            Err(setback) => setback,
        };
        runner.github_call.failed_with(&setback, now, LONGEST_RETRY);
        match setback {
            CallError::WaitUntil(time) => runner.rate_limited_until = Some(time),
            CallError::Retry(cause) => {
                self.health.fail(unreachable(&cause), Milestone::Registered, now)
            }
            CallError::NeedsOperator(problem) => {
                if !self.access.refused(&ticket.credential, &problem, now) {
                    self.runner(name).start = Start::Failed;
                    self.health.fail(problem, Milestone::Registered, now);
                }
            }
        }
    }

    /// Gives up a start. If its pod exists after all, it is cleaned up like another process's.
    fn abandon(&mut self, name: &RunnerName, budgets: &mut Budgets, now: Timestamp) {
        let runner = self.runner(name);
        if let Start::Creating(ticket) = std::mem::replace(&mut runner.start, Start::Inherited) {
            budgets.redeem(&ticket, false, now);
        }
        if runner.pod.is_none() {
            self.runners.remove(name);
        }
    }

    /// A runner that a step or the plan has just named.
    pub fn runner(&mut self, name: &RunnerName) -> &mut Runner {
        self.runners.get_mut(name).expect("a runner is kept while a call about it is under way")
    }
}
