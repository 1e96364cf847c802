//! Sharing rate budgets and the install's cap among the sets that want to start runners.

use std::{cmp::Reverse, collections::BinaryHeap};

use jiff::Timestamp;
use startline_model::{
    SetKey,
    budget::{Call, Wait},
};

use crate::{
    Planner, Step,
    clock::Clock,
    pool::{Denial, Pool, Turn},
};

/// Highest first: a job before an idle runner, then the set's priority, then the job's age.
type Urgency = (bool, i32, Reverse<Timestamp>);

impl Planner {
    /// Starts runners one at a time, each for the most urgent set.
    pub(crate) fn share_starts(&mut self, now: Timestamp, steps: &mut Vec<Step>) {
        let live = || self.pools.values().map(|pool| pool.demand.live).sum::<usize>();
        let mut room =
            self.install.max_runners.map_or(usize::MAX, |cap| cap.saturating_sub(live()));
        let mut line: BinaryHeap<_> =
            self.wanting.keys().filter_map(|key| self.place_in_line(key, now)).collect();
        let mut clock = Clock::new(now);
        let mut starved = false;

        while let Some((_, Reverse(key))) = line.pop() {
            let Some(pool) = self.pools.get_mut(&key) else { continue };
            let (install, jobs, budgets) = (&self.install, &self.jobs, &mut self.budgets);
            let mut turn = Turn { install, jobs, budgets, steps, clock, awaits_ticket: false };
            let denied = start_one(pool, room, &mut turn).err();
            clock = turn.clock;
            if pool.denied != denied.flatten() {
                pool.denied = denied.flatten();
                self.changed.insert(key.clone());
            }
            if let Some(denial) = denied {
                starved |=
                    denial == Some(Denial::InstallCap) && pool.demand.has_jobs_without_runner();
                continue;
            }
            room -= 1;
            self.changed.insert(key.clone());
            match self.wanting.get_mut(&key).filter(|left| **left > 1 && pool.claiming.has_serial())
            {
                Some(left) => *left -= 1,
                None => _ = self.wanting.remove(&key),
            }
            line.extend(self.place_in_line(&key, now));
        }

        self.starts_wake = clock.wake;
        if std::mem::replace(&mut self.starved, starved) != starved {
            self.dirty.extend(self.pools.keys().cloned());
        }
    }

    fn place_in_line(&self, key: &SetKey, now: Timestamp) -> Option<(Urgency, Reverse<SetKey>)> {
        self.wanting.get(key)?;
        let pool = self.pools.get(key)?;
        // The oldest jobs have the available runners; the start is for the next.
        let next = self.jobs.queue(key).waiting.iter().nth(pool.demand.available);
        let since = next.map_or(now, |(since, _)| *since);
        let priority = pool.set.as_ref()?.route.priority;
        let urgency = (pool.demand.has_jobs_without_runner(), priority, Reverse(since));
        Some((urgency, Reverse(key.clone())))
    }
}

/// Fails without a denial if the start only waits for a call under way.
fn start_one(pool: &mut Pool, room: usize, turn: &mut Turn) -> Result<(), Option<Denial>> {
    if room == 0 {
        return Err(Some(Denial::InstallCap));
    }
    match turn.ticket(Call::Register, pool) {
        Ok(ticket) => {
            pool.start(ticket, turn);
            Ok(())
        }
        Err(Wait::CallsInFlight) => Err(None),
        Err(Wait::Until(time)) => Err(Some(Denial::RateLimit(time))),
    }
}
