//! What the planner reads, asks for and reports about headroom and caches.

use jiff::Timestamp;
use startline_model::{RunnerName, SetKey, calls::ApiCall, size::Size};

use crate::input::PodState;

/// A placeholder pod that is not being deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Placeholder {
    pub key: SetKey,
    pub name: String,
    pub size: Size,
    pub template: String,
    pub state: PodState,
}

/// What a cache's volumes and snapshots have in common. None of them is being deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct CacheObject {
    pub key: SetKey,
    pub claim_uid: String,
    pub name: String,
    pub cache: String,
    /// See [`crate::CachePolicy::settings`].
    pub settings: String,
    pub created: Timestamp,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub object: CacheObject,
    /// The `resourceVersion`, for compare-and-swap.
    pub version: String,
    /// The pod that it was given to. Without one it is free.
    pub pod: Option<RunnerName>,
    /// When it last came back from a job.
    pub returned: Option<Timestamp>,
    pub is_bound: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub object: CacheObject,
    pub is_ready: bool,
    /// The snapshotter's words, while it fails. It keeps trying.
    pub error: Option<String>,
}

/// A write to a placeholder, a volume or a snapshot. Deleting one that is gone counts as done.
#[derive(Clone, Debug, PartialEq)]
pub enum SpareWrite {
    CreatePlaceholder(Size),
    DeletePlaceholder,
    CreateVolume {
        cache: String,
        pod: RunnerName,
        snapshot: Option<String>,
    },
    /// Give a free volume to the pod. It fails unless the volume is still at this version.
    TakeVolume {
        version: String,
        pod: RunnerName,
    },
    /// This and the next do nothing unless the volume is still at this version.
    ReturnVolume {
        version: String,
    },
    DeleteVolume {
        version: String,
    },
    /// Of the volume that has its name.
    CreateSnapshot {
        cache: String,
    },
    DeleteSnapshot,
}

impl SpareWrite {
    pub fn call(&self) -> ApiCall {
        match self {
            Self::CreatePlaceholder(_) => ApiCall::CreatePlaceholder,
            Self::DeletePlaceholder => ApiCall::DeletePlaceholder,
            Self::CreateSnapshot { .. } | Self::DeleteSnapshot => ApiCall::WriteSnapshot,
            _ => ApiCall::WriteVolume,
        }
    }
}

/// A workflow run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunRef {
    pub repository: String,
    pub id: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpareReport {
    pub headroom: Option<HeadroomReport>,
    pub caches: Vec<CacheReport>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeadroomReport {
    pub wanted: usize,
    pub held: usize,
    pub pending: usize,
    /// Most jobs first.
    pub expected: Vec<ExpectedJobs>,
}

/// Jobs that a run has yet to announce.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedJobs {
    pub run: RunRef,
    pub workflow: String,
    pub size: Size,
    pub jobs: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CacheReport {
    pub name: String,
    pub free: usize,
    pub in_use: usize,
    pub snapshots: usize,
}
