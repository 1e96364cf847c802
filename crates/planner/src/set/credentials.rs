//! Whether a set's credentials and template work, checked before a job needs them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Problem, calls::ApiCall};

use crate::{
    clock::Clock,
    permits::Permit,
    retry::{FAILURE_THRESHOLD, Retry},
    step::Checked,
};

/// The longest pause between failing checks. A fix at GitHub, such as a new runner group, sends no
/// event.
const MAX_RECHECK: SignedDuration = SignedDuration::from_mins(2);
/// How long a refused credential is left out while others work.
const REFUSED_FOR: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Default)]
pub struct Credentials {
    /// The last that worked. They stay after their Secret is gone, for cleaning up.
    working: Vec<String>,
    problem: Option<Problem>,
    /// What is wrong with one of several credentials.
    warning: Option<Problem>,
    rate_limited_until: Option<Timestamp>,
    /// How many calls of one kind have failed in a row, by credential.
    failures: BTreeMap<(String, ApiCall), u32>,
    check: Retry,
    verdict: Verdict,
    /// Some check has had a clear answer.
    were_tried: bool,
    /// The last such answer was about an earlier spec.
    predate_spec: bool,
}

#[derive(Debug, Default, PartialEq)]
enum Verdict {
    #[default]
    Unverified,
    /// Something changed while a check was in flight, so its answer will not count.
    CheckOutdated,
    /// The last check passed, and nothing has changed since it began.
    Verified,
}

impl Credentials {
    pub fn working(&self) -> &[String] {
        &self.working
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    pub fn warning(&self) -> Option<&Problem> {
        self.warning.as_ref()
    }

    pub fn rate_limited_until(&self) -> Option<Timestamp> {
        self.rate_limited_until
    }

    pub fn are_verified(&self) -> bool {
        self.verdict == Verdict::Verified && !self.working.is_empty()
    }

    pub fn were_tried(&self) -> bool {
        self.were_tried
    }

    /// Whether GitHub is out of reach because no credential works.
    pub fn are_lost(&self) -> bool {
        self.were_tried && self.working.is_empty() && self.rate_limited_until.is_none()
    }

    pub fn is_checking(&self) -> bool {
        self.check.is_in_flight()
    }

    pub fn try_begin_check(&mut self, clock: &mut Clock) -> bool {
        (self.verdict != Verdict::Verified || self.warning.is_some()) && self.check.try_begin(clock)
    }

    pub fn predate_spec(&self) -> bool {
        self.predate_spec
    }

    pub fn spec_changed(&mut self) {
        self.predate_spec = self.were_tried;
    }

    /// Asks for a new check at once.
    pub fn invalidate(&mut self) {
        self.verdict =
            if self.is_checking() { Verdict::CheckOutdated } else { Verdict::Unverified };
        self.check.reset_backoff();
    }

    /// Takes in the end of a call. Says whether its failure is left to the other credentials.
    pub fn call_finished(
        &mut self,
        (call, permit): (ApiCall, &Permit),
        error: Option<&CallError>,
        now: Timestamp,
    ) -> bool {
        let id = (permit.credential.clone(), call);
        let failures = self.failures.remove(&id).unwrap_or_default() + 1;
        let has_spare = self.working.iter().any(|other| *other != permit.credential);
        match error {
            Some(CallError::NeedsOperator(problem)) => self.leave_out(permit, problem, now),
            Some(error @ CallError::Retry(_)) if has_spare => {
                self.failures.insert(id, failures);
                failures >= FAILURE_THRESHOLD && self.leave_out(permit, &call.problem(error), now)
            }
            _ => false,
        }
    }

    /// Says whether another credential is left.
    fn leave_out(&mut self, permit: &Permit, problem: &Problem, now: Timestamp) -> bool {
        self.working.retain(|other| *other != permit.credential);
        if !self.working.is_empty() {
            self.warning = Some(problem.clone());
            self.check.reschedule(|_| now + REFUSED_FOR);
            return true;
        }
        if self.verdict == Verdict::Verified {
            self.verdict = Verdict::Unverified;
        }
        self.check.reschedule(|time| time.min(now + SignedDuration::from_secs(1)));
        false
    }

    /// `lasting` is the check's error, if such errors have lasted.
    pub fn checked(
        &mut self,
        Checked { credentials, warning, setback: error }: Checked,
        lasting: Option<Problem>,
        now: Timestamp,
    ) {
        if !credentials.is_empty() {
            self.working = credentials;
        }
        if std::mem::take(&mut self.verdict) == Verdict::CheckOutdated {
            return self.check.succeeded();
        }
        self.warning = warning.map(|error| ApiCall::FindGroup.problem(&error));
        self.rate_limited_until = None;
        let Some(error) = error else {
            (self.verdict, self.problem, self.were_tried) = (Verdict::Verified, None, true);
            self.predate_spec = false;
            self.check.succeeded();
            return self.check.repeat_at(now + MAX_RECHECK);
        };
        self.check.failed_with(&error, now, MAX_RECHECK);
        match error {
            CallError::WaitUntil(time) => self.rate_limited_until = Some(time),
            _ if lasting.is_none() => return,
            _ => self.problem = lasting,
        }
        (self.were_tried, self.predate_spec) = (true, false);
    }
}
