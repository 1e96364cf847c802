//! The claim: taking it, reserving serials on it, and letting it go once nothing is left.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Problem, Reason, RunnerName, SetKey};

use crate::{
    Claim, ClaimRecord, ClaimWrite, Step,
    clock::Attempt,
    pool::{LONGEST_RETRY, Pool, Turn},
};

/// Serials are reserved in blocks, ahead of need, so that a start never waits for a write.
const BLOCK: u64 = 256;
/// GitHub can refuse to deregister a dead runner for hours, and drops it by itself after a day.
const LONGEST_CLEAN_UP: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub struct Claiming {
    own: Option<Claim>,
    foreign: Option<Claim>,
    serials: Range<u64>,
    call: Attempt,
    refusal: Option<Problem>,
    empty_since: Option<Timestamp>,
}

impl Claiming {
    pub fn own(&self) -> Option<&Claim> {
        self.own.as_ref()
    }

    pub fn is_idle(&self) -> bool {
        self.own.is_none() && self.foreign.is_none() && !self.call.under_way
    }

    /// The watch lags behind our own writes, so it only counts while we hold nothing.
    pub fn seen(&mut self, claim: Claim, install: &str) {
        if self.own.is_none() {
            self.replace(Some(claim), install);
        }
    }

    pub fn gone(&mut self, uid: &str) {
        self.foreign.take_if(|claim| claim.uid == uid);
        if self.own.take_if(|claim| claim.uid == uid).is_some() {
            self.serials = 0..0;
        }
    }

    pub fn written(
        &mut self,
        result: Result<ClaimWrite, CallError>,
        install: &str,
        now: Timestamp,
    ) {
        self.refusal = None;
        match result {
            Ok(ClaimWrite::Written(claim)) => {
                let end = claim.record.reserved;
                let same = self.own.as_ref().is_some_and(|own| own.uid == claim.uid);
                let adjoins = same && self.serials.end + BLOCK == end;
                self.serials = if adjoins { self.serials.start } else { end - BLOCK }..end;
                (self.own, self.foreign) = (Some(claim), None);
                self.call.succeeded();
            }
            Ok(ClaimWrite::Lost(claim)) => {
                self.replace(claim, install);
                self.call.succeeded();
            }
            Err(setback) => {
                self.call.failed(now, LONGEST_RETRY);
                if let CallError::NeedsOperator(problem) = setback {
                    self.refusal = Some(problem);
                }
            }
        }
    }

    pub fn released(&mut self, done: bool, now: Timestamp) {
        if done {
            self.own = None;
            self.call.succeeded();
        } else {
            self.call.failed(now, LONGEST_RETRY);
        }
    }

    pub fn has_serial(&self) -> bool {
        self.own.is_some() && !self.serials.is_empty()
    }

    /// A name that was never used and never will be again.
    pub fn next_name(&mut self) -> Option<RunnerName> {
        let claim = self.own.as_ref()?;
        Some(RunnerName::new(&claim.record.set, &claim.id(), self.serials.next()?))
    }

    pub fn problem(&self, key: &SetKey) -> Option<Problem> {
        let Some(ClaimRecord { install, set, .. }) = self.foreign.as_ref().map(|c| &c.record)
        else {
            return self.refusal.clone();
        };
        let message = format!(
            "ScaleSet {install}/{set} of another install has the same URL, runner group and \
             labels; change one of them, or if that install is gone, delete the Lease \
             startline-{key} in the runner namespace once its jobs have ended"
        );
        Some(Problem::new(Reason::Duplicate, message))
    }

    fn replace(&mut self, claim: Option<Claim>, install: &str) {
        let is_own = claim.as_ref().is_some_and(|claim| claim.record.install == install);
        (self.own, self.foreign) = if is_own { (claim, None) } else { (None, claim) };
        self.serials = 0..0;
    }
}

impl Pool {
    pub fn plan_claim(&mut self, turn: &mut Turn) {
        if self.set.is_some() || !self.runners.is_empty() {
            self.claiming.empty_since = None;
            self.write_claim(turn);
        } else {
            self.release_claim(turn);
        }
    }

    fn write_claim(&mut self, turn: &mut Turn) {
        let (Some(set), Some(_)) = (&self.set, self.policy()) else { return };
        let claiming = &mut self.claiming;
        let before = claiming.own.as_ref().map(|claim| &claim.record);
        let is_current = before.is_some_and(|record| {
            record.set == set.route.name && record.connection == set.connection
        });
        let has_enough = claiming.serials.end - claiming.serials.start >= BLOCK / 2;
        if claiming.foreign.is_some() || (is_current && has_enough) {
            return;
        }
        if claiming.call.begin(&mut turn.clock) {
            let record = ClaimRecord {
                install: turn.install.namespace.clone(),
                set: set.route.name.clone(),
                connection: set.connection.clone(),
                reserved: before.map_or(1, |record| record.reserved) + BLOCK,
            };
            let (key, over) = (self.key.clone(), claiming.own.clone());
            turn.steps.push(Step::WriteClaim { key, over, record });
        }
    }

    fn release_claim(&mut self, turn: &mut Turn) {
        let Some(claim) = self.claiming.own.clone() else { return };
        let empty_since = *self.claiming.empty_since.get_or_insert(turn.clock.now);
        let is_clean = self.leftovers.is_empty() && self.audit.is_clean();
        let done =
            is_clean || self.access.is_lost() || turn.clock.reached(empty_since + LONGEST_CLEAN_UP);
        if done && self.claiming.call.begin(&mut turn.clock) {
            // A set that comes back meanwhile must not start a pod under a claim that is going.
            self.claiming.serials = 0..0;
            turn.steps.push(Step::ReleaseClaim(claim));
        }
    }
}
