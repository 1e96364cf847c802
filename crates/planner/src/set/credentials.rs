//! Whether a set's credentials and template work, checked before a job needs them.

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Problem, Reason};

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
    check: Retry,
    verdict: Verdict,
    /// Some check has had a clear answer.
    were_tried: bool,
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

    /// Asks for a new check at once.
    pub fn invalidate(&mut self) {
        self.verdict =
            if self.is_checking() { Verdict::CheckOutdated } else { Verdict::Unverified };
        self.check.reset_backoff();
    }

    /// Leaves the permit's credential out if GitHub refused it for good. Says whether that left
    /// none.
    pub fn call_failed(&mut self, permit: &Permit, error: &CallError, now: Timestamp) -> bool {
        let CallError::NeedsOperator(problem) = error else { return false };
        self.working.retain(|other| *other != permit.credential);
        if !self.working.is_empty() {
            self.warning = Some(problem.clone());
            self.check.reschedule(|_| now + REFUSED_FOR);
            return false;
        }
        if self.verdict == Verdict::Verified {
            self.verdict = Verdict::Unverified;
        }
        self.check.reschedule(|time| time.min(now + SignedDuration::from_secs(1)));
        true
    }

    pub fn checked(
        &mut self,
        Checked { credentials, warning, setback: error }: Checked,
        now: Timestamp,
    ) {
        if !credentials.is_empty() {
            self.working = credentials;
        }
        if std::mem::take(&mut self.verdict) == Verdict::CheckOutdated {
            return self.check.succeeded();
        }
        (self.warning, self.rate_limited_until) = (warning.map(problem_of), None);
        let Some(error) = error else {
            (self.verdict, self.problem, self.were_tried) = (Verdict::Verified, None, true);
            self.check.succeeded();
            return self.check.repeat_at(now + MAX_RECHECK);
        };
        self.check.failed_with(&error, now, MAX_RECHECK);
        match error {
            CallError::WaitUntil(time) => self.rate_limited_until = Some(time),
            CallError::Retry(_) if self.check.failures() < FAILURE_THRESHOLD => return,
            error => self.problem = Some(problem_of(error)),
        }
        self.were_tried = true;
    }
}

/// How a failed call to GitHub reads in a set's status.
pub fn problem_of(error: CallError) -> Problem {
    let fix = "check how the agent reaches GitHub (spec.githubApiUrl, spec.proxy, \
               spec.githubServerTLS) and GitHub's status";
    match error {
        CallError::NeedsOperator(problem) => problem,
        CallError::Retry(cause) => {
            Problem::new(Reason::GitHubUnreachable, format!("{cause}; {fix}"))
        }
        CallError::WaitUntil(_) => Problem::new(Reason::RateLimited, error.to_string()),
    }
}
