//! Faults that last: one kind of call fails every time, for one set or one credential.

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, ClaimId, Problem, Reason, RunnerName, SetKey, calls::ApiCall};
use startline_planner::{Action, Step};

use crate::{agent::account, world::World};

/// The calls that the planner makes for one set.
pub const CALLS: [ApiCall; 14] = [
    ApiCall::WriteLease,
    ApiCall::WriteBudget,
    ApiCall::CreatePod,
    ApiCall::CreateSecret,
    ApiCall::RecordRunnerId,
    ApiCall::LabelBusy,
    ApiCall::LabelPod,
    ApiCall::DeletePod,
    ApiCall::ReadLog,
    ApiCall::FindGroup,
    ApiCall::Register,
    ApiCall::LookUp,
    ApiCall::Deregister,
    ApiCall::ListRunners,
];
const SPARE_CALLS: [ApiCall; 5] = [
    ApiCall::CreatePlaceholder,
    ApiCall::DeletePlaceholder,
    ApiCall::WriteVolume,
    ApiCall::WriteSnapshot,
    ApiCall::ReadOrigin,
];
/// In every error of such a fault, so that a report can be seen to quote it.
pub const CAUSE: &str = "a lasting fault";
/// The longest time from one failing check of a credential to the next, with its timeout.
const BETWEEN_CHECKS: SignedDuration = SignedDuration::from_secs(140);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    Refused,
    ServerError,
    Timeout,
    /// The call has its effect, and then times out.
    NoReply,
}

impl Failure {
    pub const ALL: [Self; 4] = [Self::Refused, Self::ServerError, Self::Timeout, Self::NoReply];

    pub fn error(self) -> CallError {
        match self {
            Self::Refused => Problem::new(Reason::PermissionDenied, CAUSE).into(),
            _ => CallError::Retry(CAUSE.into()),
        }
    }

    pub fn takes(self) -> SignedDuration {
        let is_slow = matches!(self, Self::Timeout | Self::NoReply);
        SignedDuration::from_secs(if is_slow { 20 } else { 0 })
    }
}

#[derive(Clone, Debug)]
pub enum Victim {
    Set(SetKey),
    Credential(usize),
}

#[derive(Clone, Debug)]
pub struct LastingFault {
    pub call: ApiCall,
    pub victim: Victim,
    pub failure: Failure,
    pub until: Timestamp,
    /// When each call that it spoiled began.
    pub struck: Vec<Timestamp>,
}

impl World {
    /// Begins a fault of any kind, which ends within 20 minutes and before the calm.
    pub fn begin_lasting_fault(&mut self, key: SetKey) {
        let calls = if self.is_equipped && self.rng.bool() { &SPARE_CALLS[..] } else { &CALLS };
        let call = calls[self.rng.usize(..calls.len())];
        let is_of_credential = call.is_to_github() && self.rng.bool();
        let victim = if is_of_credential { Victim::Credential(0) } else { Victim::Set(key) };
        // Pods that are made and never answered for are beyond any cap while the watch lags.
        let failure =
            Failure::ALL[self.rng.usize(..if call == ApiCall::CreatePod { 3 } else { 4 })];
        let until = (self.now + self.span(60.0..=1200.0)).min(self.calm_from);
        self.note("lasting faults", format_args!("{call:?} {victim:?} {failure:?} until {until}"));
        self.lasting = Some(LastingFault { call, victim, failure, until, struck: Vec::new() });
    }

    /// How the step fails, if the fault strikes it.
    pub fn lasting_failure(&mut self, step: &Step) -> Option<Failure> {
        let permit = match step {
            Step::Audit { ticket, .. }
            | Step::Runner {
                action:
                    Action::Register { ticket, .. }
                    | Action::LookUp { ticket, .. }
                    | Action::Deregister { ticket, .. },
                ..
            } => Some(account(ticket)),
            _ => None,
        };
        self.strike(step.call(), |victim| match victim {
            Victim::Set(key) => step.key() == Some(key),
            Victim::Credential(index) => permit == Some(*index),
        })
    }

    pub fn strike(
        &mut self,
        call: ApiCall,
        is_victim: impl Fn(&Victim) -> bool,
    ) -> Option<Failure> {
        let fault = self.lasting.as_mut()?;
        if fault.call != call || fault.until <= self.now || !is_victim(&fault.victim) {
            return None;
        }
        fault.struck.push(self.now);
        if call.is_to_github() {
            self.github.last_spoiled_call = self.now;
        }
        self.tally.count("calls spoiled by a lasting fault");
        Some(fault.failure)
    }

    /// A removed set does not wait for a GitHub that refuses its calls. Only then may it leave
    /// the registrations of ended runners behind, which GitHub drops after a day.
    pub fn excuse_registrations(&mut self, claim: &ClaimId) {
        if self.now < self.github.last_spoiled_call + BETWEEN_CHECKS {
            let (runners, pods) = (&mut self.github.runners, &self.cluster.pods);
            let is_left = |name: &RunnerName| name.claim() == claim && !pods.contains_key(name);
            for _ in runners.extract_if(.., |name, _| is_left(name)) {
                self.tally.count("registrations left for GitHub to drop");
            }
        }
    }
}
