//! Whether a set's credentials and template work, found out before a job needs them.

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Problem, Reason};

use crate::{
    Checked, Step,
    clock::Attempt,
    health::STRIKES,
    pool::{Pool, Turn},
};

/// A fix at GitHub, such as a new runner group, sends us no event.
const LONGEST_RECHECK: SignedDuration = SignedDuration::from_mins(2);
/// How long a credential that failed at its work stays out while others can do it.
const BENCH: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Default)]
pub struct Access {
    /// The last that worked. They stay after their Secret is gone, for cleaning up.
    pub credentials: Vec<String>,
    pub problem: Option<Problem>,
    /// What is wrong with one of several credentials.
    pub warning: Option<Problem>,
    pub rate_limited_until: Option<Timestamp>,
    pub call: Attempt,
    /// The last check passed, and nothing has changed since it began.
    verified: bool,
    answered: bool,
    /// Something changed while a check was under way.
    outdated: bool,
}

impl Access {
    pub fn is_verified(&self) -> bool {
        self.verified && !self.credentials.is_empty()
    }

    pub fn has_answered(&self) -> bool {
        self.answered
    }

    /// Whether GitHub is out of reach for want of a credential.
    pub fn is_lost(&self) -> bool {
        self.answered && self.credentials.is_empty() && self.rate_limited_until.is_none()
    }

    pub fn doubt_at_once(&mut self) {
        self.verified = false;
        self.outdated = self.call.under_way;
        self.call = Attempt { under_way: self.call.under_way, ..Attempt::default() };
    }

    /// GitHub refused a call for a lasting cause. Says whether another credential is left to try.
    pub fn refused(&mut self, credential: &str, problem: &Problem, now: Timestamp) -> bool {
        self.credentials.retain(|other| other != credential);
        let has_others = !self.credentials.is_empty();
        if has_others {
            self.warning = Some(problem.clone());
            self.call.not_before = now + BENCH;
        } else {
            self.verified = false;
            self.call.not_before = self.call.not_before.min(now + SignedDuration::from_secs(1));
        }
        has_others
    }

    pub fn checked(&mut self, checked: Checked, now: Timestamp) {
        if !checked.credentials.is_empty() {
            self.credentials = checked.credentials;
        }
        if std::mem::take(&mut self.outdated) {
            return self.call.succeeded();
        }
        self.warning = checked.warning.map(|setback| match setback {
            CallError::NeedsOperator(problem) => problem,
            CallError::Retry(cause) => unreachable(&cause),
            limit @ CallError::WaitUntil(_) => Problem::new(Reason::RateLimited, limit.to_string()),
        });
        self.verified = checked.setback.is_none();
        self.rate_limited_until = None;
        let Some(setback) = checked.setback else {
            (self.problem, self.answered) = (None, true);
            self.call.succeeded();
            return self.call.postpone(now + LONGEST_RECHECK);
        };
        self.call.failed_with(&setback, now, LONGEST_RECHECK);
        match setback {
            CallError::NeedsOperator(problem) => self.problem = Some(problem),
            CallError::WaitUntil(time) => self.rate_limited_until = Some(time),
            CallError::Retry(_) if self.call.failures < STRIKES => return,
            CallError::Retry(cause) => self.problem = Some(unreachable(&cause)),
        }
        self.answered = true;
    }
}

pub fn unreachable(cause: &str) -> Problem {
    let fix = "check the agent's way to GitHub (spec.githubApiUrl, spec.proxy, \
               spec.githubServerTLS) and GitHub's status";
    Problem::new(Reason::GitHubUnreachable, format!("{cause}; {fix}"))
}

impl Pool {
    pub fn plan_check(&mut self, turn: &mut Turn) {
        let is_wanted = !self.access.verified || self.access.warning.is_some();
        // While the spec is invalid, the claim's connection serves the runners that exist.
        let Some(connection) = self.connection().map(str::to_owned) else { return };
        if is_wanted && self.access.call.begin(&mut turn.clock) {
            let set = self.usable_set();
            turn.steps.push(Step::Check { key: self.key.clone(), connection, set });
        }
    }
}
