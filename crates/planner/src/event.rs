//! What the planner is told.

use startline_model::{JobRef, Rate, RunnerName, SetKey, Target};

use crate::{
    input::{Claim, Pod, Set},
    step::Outcome,
};

/// A change that a watch showed, or the end of a call. "Applied" means created or updated.
#[derive(Debug)]
pub enum Event<'a> {
    SetApplied(Set),
    SetDeleted {
        name: &'a str,
    },
    /// A Secret or ConfigMap that the set with this key names was written or deleted.
    ReferenceChanged(&'a SetKey),
    ClaimApplied(Claim),
    ClaimDeleted {
        key: &'a SetKey,
        uid: &'a str,
    },
    TargetApplied {
        target: &'a Target,
        version: String,
    },
    TargetDeleted(&'a JobRef),
    PodApplied(Pod),
    PodDeleted {
        key: &'a SetKey,
        name: &'a RunnerName,
        uid: &'a str,
    },
    /// What GitHub's headers last said about a credential's rate limits.
    RateObserved {
        credential: &'a str,
        rate: Rate,
    },
    StepFinished(Outcome),
}
