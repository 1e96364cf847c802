//! Registrations that outlive their pods. They are removed apart, so no pod waits for GitHub.

use jiff::{SignedDuration, Timestamp};
use startline_model::{Removal, RunnerName, Setback, budget::Call};

use crate::{
    Action, Exit, Notice,
    clock::Attempt,
    pool::{Pool, Turn},
};

/// GitHub holds on to a dead runner's job for a long time, and every try costs budget.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(10);
/// By then GitHub has dropped the runner by itself.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug)]
pub struct Leftover {
    id: Option<u64>,
    since: Timestamp,
    /// It exited cleanly with no job that we know of. If it is still registered, it ran none.
    unexplained: Option<Exit>,
    call: Attempt,
}

impl Leftover {
    pub fn new(id: Option<u64>, now: Timestamp) -> Self {
        Self { id, since: now, unexplained: None, call: Attempt::default() }
    }

    pub fn is_under_way(&self) -> bool {
        self.call.under_way
    }
}

impl Pool {
    /// Forgets a runner whose pod is gone, keeping what GitHub may still have of it.
    pub fn bury(&mut self, name: &RunnerName, now: Timestamp) {
        let Some(runner) = self.runners.remove(name) else { return };
        self.health.pod_went(now);
        self.audit.runners_changed(now);
        let clean_exit = runner.exit().filter(|exit| exit.is_clean());
        let finished = runner.busy && (clean_exit.is_some() || runner.completed().is_some());
        if runner.busy && !finished && runner.exit().is_none() {
            self.tell(
                Notice::RUNNER_LOST,
                format!("the pod of runner {name} vanished during its job"),
            );
        }
        // GitHub drops an ephemeral runner after its job, so one that went well costs no call.
        if runner.may_be_registered() && !finished {
            let is_current = self.policy().is_some_and(|policy| policy.template == runner.template);
            let unexplained = clean_exit.filter(|_| is_current && !runner.sent_away).cloned();
            let leftover = Leftover { unexplained, ..Leftover::new(runner.id, now) };
            self.leftovers.entry(name.clone()).or_insert(leftover);
        }
    }

    pub fn plan_leftovers(&mut self, turn: &mut Turn) {
        let now = turn.clock.now;
        self.leftovers.retain(|_, left| left.call.under_way || now < left.since + GIVE_UP_AFTER);
        if self.access.credentials.is_empty() {
            return;
        }
        let is_due = |(name, left): &(&RunnerName, &Leftover)| {
            !self.runners.contains_key(name) && left.call.is_due(&mut turn.clock)
        };
        let due: Vec<_> =
            self.leftovers.iter().filter(is_due).map(|(name, _)| name.clone()).collect();
        for name in due {
            let Ok(ticket) = turn.ticket(Call::Deregister, self) else { return };
            let leftover = self.leftovers.get_mut(&name).expect("it was just listed");
            leftover.call.under_way = true;
            turn.act(&self.key, &name, Action::Deregister { id: leftover.id, ticket });
        }
    }

    pub fn leftover_answered(
        &mut self,
        name: &RunnerName,
        result: &Result<Removal, Setback>,
        now: Timestamp,
    ) {
        let Some(leftover) = self.leftovers.get_mut(name) else { return };
        match result {
            Ok(Removal::Busy) => {
                leftover.unexplained = None;
                leftover.call.failed(now, LONGEST_RETRY);
            }
            Err(setback) => leftover.call.set_back(setback, now, LONGEST_RETRY),
            Ok(removal) => {
                let exit = self.leftovers.remove(name).and_then(|leftover| leftover.unexplained);
                if let (Removal::Removed, Some(exit)) = (removal, exit) {
                    self.crashed(name, &exit, now);
                }
            }
        }
    }
}
