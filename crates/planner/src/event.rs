//! What the planner is told.

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    CallError, JobMessage, JobRef, Labels, Rate, RunnerName, SetKey, Statistics, Target,
    calls::ApiCall,
};

use crate::{
    input::{Claim, Pod, Set},
    spare::{Placeholder, Snapshot, Volume},
    step::Outcome,
};

/// A change that a watch showed, or the end of a call. "Applied" means created or updated.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "an event is handled at once, and never stored")]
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
    /// A set's disruption budget was written or deleted. If it is as it should be, `intact_owner`
    /// is the uid of the Lease that owns it.
    BudgetChanged {
        key: &'a SetKey,
        intact_owner: Option<&'a str>,
    },
    TargetApplied {
        target: &'a Target,
        version: String,
    },
    TargetDeleted(&'a JobRef),
    /// It was the webhook, and not the sweeper, that last wrote this target. Sent after
    /// `TargetApplied`.
    Delivered(&'a Target),
    /// From the listener that [`crate::Planner::listen`] asks for.
    Listener {
        key: &'a SetKey,
        news: ListenerNews,
    },
    PodApplied(Pod),
    PodDeleted {
        key: &'a SetKey,
        name: &'a RunnerName,
        uid: &'a str,
    },
    PlaceholderApplied(Placeholder),
    PlaceholderDeleted {
        key: &'a SetKey,
        name: &'a str,
    },
    VolumeApplied(Volume),
    VolumeDeleted {
        key: &'a SetKey,
        name: &'a str,
    },
    SnapshotApplied(Snapshot),
    SnapshotDeleted {
        key: &'a SetKey,
        name: &'a str,
    },
    /// What GitHub's headers last said about a credential's rate limits.
    RateObserved {
        credential: &'a str,
        rate: Rate,
    },
    StepFinished(Outcome),
    /// The end of a call that concerns every set, such as a watch or the deletion of a target.
    CallFinished {
        call: ApiCall,
        began: Timestamp,
        error: Option<&'a CallError>,
    },
    /// The wall clock was set. The planner's own time never jumps, so the two now differ by this.
    WallClockSet {
        ahead: SignedDuration,
    },
}

/// What a set's listener has learnt from GitHub's scale-set service.
#[derive(Clone, Debug, PartialEq)]
pub enum ListenerNews {
    /// The scale set was adopted or created.
    Found {
        id: u64,
        labels: Labels,
    },
    /// Another session is open on it. With GitHub's words.
    Conflict(String),
    Opened {
        session: String,
        statistics: Statistics,
    },
    /// A poll was answered, with or without a message.
    Polled {
        statistics: Option<Statistics>,
        jobs: Vec<JobMessage>,
    },
    /// The scale set itself showed these, while polls failed or brought nothing.
    Read(Statistics),
    Failed(ApiCall, CallError),
}
