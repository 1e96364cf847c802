//! Reading one runner at GitHub, before its pod is deleted or its pod's grace is cut short.

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    CallError, ListedRunner, RunnerName,
    budget::{Call, Wait},
};

use crate::{
    Action,
    pool::{Pool, Turn},
};

/// A deleted pod can stay for days, and every look at its runner costs budget.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

/// A question to GitHub about one runner.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub since: Timestamp,
    pub answer: Option<Presence>,
}

/// What GitHub says of a runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Offline,
    Online,
    Busy,
}

impl Pool {
    /// Asks GitHub about the runner, unless an earlier try calls for a pause.
    pub fn look_up(&mut self, name: &RunnerName, turn: &mut Turn) -> Result<(), Wait> {
        let call = &self.runners[name].github_call;
        if !call.is_due(&mut turn.clock) {
            return Err(Wait::CallsInFlight);
        }
        let ticket = turn.ticket(Call::Read, self)?;
        let runner = self.runner(name);
        runner.lookup(turn.clock.now);
        runner.github_call.under_way = true;
        let action = Action::LookUp { id: runner.id, ticket };
        turn.act(&self.key, name, action);
        Ok(())
    }

    pub fn looked_up(
        &mut self,
        name: &RunnerName,
        result: Result<Option<ListedRunner>, CallError>,
        now: Timestamp,
    ) {
        let Some(runner) = self.runners.get_mut(name).filter(|r| r.github_call.under_way) else {
            return self.leftover_looked_up(name, &result, now);
        };
        let presence = match result {
            Err(setback) => return runner.github_call.failed_with(&setback, now, LONGEST_PAUSE),
            Ok(Some(row)) if row.busy && runner.hung => Presence::Busy,
            Ok(Some(row)) if row.busy => {
                (runner.busy, runner.doubted_since, runner.lookup) = (true, None, None);
                return runner.github_call.failed(now, LONGEST_PAUSE);
            }
            Ok(Some(row)) if row.online => Presence::Online,
            Ok(Some(_)) => Presence::Offline,
            Ok(None) => Presence::Absent,
        };
        // A deleted pod that is still there is looked up again and again, ever more rarely.
        if runner.deleted.is_some() {
            runner.github_call.failed(now, LONGEST_PAUSE);
        } else {
            runner.github_call.succeeded();
        }
        runner.lookup.iter_mut().for_each(|lookup| lookup.answer = Some(presence));
    }
}
