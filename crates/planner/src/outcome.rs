//! Taking in what became of a step.

use std::collections::BTreeMap;

use jiff::Timestamp;
use startline_model::{CallError, ListedRunner, RunnerName, SetKey};

use crate::{Done, Outcome, Planner, Ticket, audit};

impl Planner {
    pub fn finish(&mut self, outcome: Outcome, now: Timestamp) {
        let install = self.install.namespace.clone();
        match outcome {
            Outcome::ClaimWritten { key, result } => {
                self.pool(&key).claiming.written(result, &install, now);
                self.choose_holder(&key);
            }
            Outcome::ClaimReleased { key, done } => self.pool(&key).claiming.released(done, now),
            Outcome::Checked { key, result } => self.pool(&key).access.checked(result, now),
            Outcome::Audited { key, ticket, result } => self.audited(&key, &ticket, &result, now),
            Outcome::Runner { key, name, result } => self.runner_done(&key, &name, result, now),
            Outcome::TargetDeleted(_) => self.jobs.deletion_ended(),
        }
    }

    fn runner_done(&mut self, key: &SetKey, name: &RunnerName, done: Done, now: Timestamp) {
        if let Done::Registered(ticket, _)
        | Done::LookedUp(ticket, _)
        | Done::Deregistered(ticket, _) = &done
        {
            self.redeem(ticket, now);
        }
        self.dirty.insert(key.clone());
        let Some(pool) = self.pools.get_mut(key) else { return };
        if let Done::LookedUp(ticket, Err(CallError::NeedsOperator(problem)))
        | Done::Deregistered(ticket, Err(CallError::NeedsOperator(problem))) = &done
        {
            pool.access.refused(&ticket.credential, problem, now);
        }
        match done {
            Done::Created(result) => {
                pool.created(name, result, &mut self.budgets, now);
                self.dirty.append(&mut self.awaiting_ticket);
            }
            Done::Registered(ticket, result) => pool.registered(name, &ticket, result, now),
            Done::LookedUp(_, result) => pool.looked_up(name, result, now),
            Done::LogRead(log) => pool.log_read(name, log, now),
            Done::Deregistered(_, result) => pool.deregistered(name, &result, now),
            Done::Changed(change, effect) => pool.changed(name, change, effect, now),
        }
    }

    fn redeem(&mut self, ticket: &Ticket, now: Timestamp) {
        self.budgets.redeem(ticket, true, now);
        self.dirty.append(&mut self.awaiting_ticket);
    }

    /// One list serves every set with the same connection, which matters with hundreds of sets.
    pub(crate) fn share_audit(&mut self, key: &SetKey, now: Timestamp) {
        let connection = self.pools[key].connection().map(str::to_owned);
        let sharing = self.pools.values_mut().filter(|pool| {
            !pool.audit.call.under_way && pool.connection() == connection.as_deref()
        });
        let sharing = sharing.map(|pool| {
            (pool.audit.call.under_way, pool.audit.asked) = (true, now);
            pool.key.clone()
        });
        self.audits.insert(key.clone(), sharing.collect());
    }

    fn audited(
        &mut self,
        key: &SetKey,
        ticket: &Ticket,
        result: &Result<Vec<ListedRunner>, CallError>,
        now: Timestamp,
    ) {
        self.redeem(ticket, now);
        let timing = self.install.timing;
        let rows = result.as_deref().unwrap_or_default();
        let listed: BTreeMap<_, _> =
            rows.iter().filter_map(|row| Some((RunnerName::parse(&row.name)?, row))).collect();
        let limit = self.budgets.hourly_limit(&ticket.credential);
        let next = now + audit::interval(rows.len(), limit, &timing);
        for key in self.audits.remove(key).unwrap_or_default() {
            self.dirty.insert(key.clone());
            let Some(pool) = self.pools.get_mut(&key) else { continue };
            pool.audit.call.postpone(next);
            match result {
                Ok(_) => {
                    if let Some(cutoff) = pool.audited(&listed, &self.jobs, &timing, now) {
                        self.jobs.stall(&key, cutoff);
                    }
                }
                Err(CallError::NeedsOperator(problem)) => {
                    pool.access.refused(&ticket.credential, problem, now);
                }
                Err(_) => {}
            }
        }
    }
}
