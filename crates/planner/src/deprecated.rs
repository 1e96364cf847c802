//! Old names of exported items.

use jiff::Timestamp;
use startline_model::{CallError, JobRef, Rate, RunnerName, SetKey, Target};

use crate::{
    event::Event,
    input::{Claim, Pod, Set},
    permits::Permit,
    planner::Planner,
    step::{Outcome, Step, Warning},
};

#[deprecated = "renamed to `Permit`"]
pub type Ticket = Permit;
#[deprecated = "renamed to `Warning`"]
pub type Notice = Warning;

/// Passed with the events that do not read the time.
const ANY_TIME: Timestamp = Timestamp::UNIX_EPOCH;

impl Outcome {
    #[deprecated = "renamed to `error`"]
    pub fn setback(&self) -> Option<&CallError> {
        self.error()
    }
}

impl Planner {
    #[deprecated = "renamed to `reconcile`"]
    pub fn plan(&mut self, now: Timestamp) -> Vec<Step> {
        self.reconcile(now)
    }
    #[deprecated = "use `handle`"]
    pub fn put_set(&mut self, set: Set) {
        self.handle(Event::SetApplied(set), ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn forget_set(&mut self, name: &str) {
        self.handle(Event::SetDeleted { name }, ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn inputs_changed(&mut self, key: &SetKey) {
        self.handle(Event::ReferenceChanged(key), ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn put_claim(&mut self, claim: Claim) {
        self.handle(Event::ClaimApplied(claim), ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn forget_claim(&mut self, key: &SetKey, uid: &str) {
        self.handle(Event::ClaimDeleted { key, uid }, ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn put_target(&mut self, target: &Target, version: String, now: Timestamp) {
        self.handle(Event::TargetApplied { target, version }, now);
    }
    #[deprecated = "use `handle`"]
    pub fn forget_target(&mut self, job: &JobRef) {
        self.handle(Event::TargetDeleted(job), ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn put_pod(&mut self, pod: Pod, now: Timestamp) {
        self.handle(Event::PodApplied(pod), now);
    }
    #[deprecated = "use `handle`"]
    pub fn forget_pod(&mut self, key: &SetKey, name: &RunnerName) {
        let uid = self.pod_uid(key, name).unwrap_or_default().to_owned();
        self.handle(Event::PodDeleted { key, name, uid: &uid }, ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn put_rate(&mut self, credential: &str, rate: Rate) {
        self.handle(Event::RateObserved { credential, rate }, ANY_TIME);
    }
    #[deprecated = "use `handle`"]
    pub fn finish(&mut self, outcome: Outcome, now: Timestamp) {
        self.handle(Event::StepFinished(outcome), now);
    }
}
