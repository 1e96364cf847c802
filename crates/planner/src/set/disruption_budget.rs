//! A set's PodDisruptionBudget, which keeps drains away from its running jobs. It is written again
//! whenever it is deleted or edited, and no start waits for it.

use jiff::{SignedDuration, Timestamp};

use crate::{
    context::Context,
    input::Claim,
    retry::{MAX_BACKOFF, Retry},
    step::Step,
};

/// The least time between two writes, in case another controller undoes each of them.
const BETWEEN_WRITES: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Default)]
pub struct DisruptionBudget {
    /// The uid of the Lease that owns it, if it is as it should be. A write counts from its start,
    /// so that a deletion which the watch shows before the write's answer is not forgotten.
    owner: Option<String>,
    write: Retry,
}

impl DisruptionBudget {
    pub fn observe(&mut self, intact_owner: Option<&str>) {
        self.owner = intact_owner.map(Into::into);
    }

    pub fn keep(&mut self, claim: &Claim, cx: &mut Context) {
        if self.owner.as_ref() != Some(&claim.uid) && self.write.try_begin(cx.clock()) {
            self.owner = Some(claim.uid.clone());
            cx.push(Step::WriteBudget { key: claim.key.clone(), claim_uid: claim.uid.clone() });
        }
    }

    pub fn written(&mut self, has_failed: bool, now: Timestamp) {
        if has_failed {
            self.owner = None;
            return self.write.failed(now, MAX_BACKOFF);
        }
        self.write.succeeded();
        self.write.repeat_at(now + BETWEEN_WRITES);
    }
}
