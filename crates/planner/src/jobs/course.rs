//! When a job was queued, started and ended, and how. The forecast and the caches go by this.

use jiff::Timestamp;
use startline_model::{Phase, Stage, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobEnd {
    Succeeded,
    /// A step failed, and the job ran to its end.
    Failed,
    /// It was cancelled, timed out, or lost its pod.
    CutShort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Course {
    /// `None` for a job that never needed a runner, or does not yet.
    pub queued: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// By GitHub's word and the pod's record, as far as they are there.
    pub end: Option<JobEnd>,
    pub has_pod_record: bool,
}

impl Course {
    pub fn of(target: &Target) -> Self {
        let record = &target.record;
        let at = |stage| record.sighting(stage).map(|_| target.stored.at(stage));
        let started = at(Stage::Assigned).or(at(Stage::Started));
        let end = match record.conclusion() {
            _ if record.pod.iter().any(|pod| pod.cause.is_some()) => Some(JobEnd::CutShort),
            Some("success") => Some(JobEnd::Succeeded),
            Some("failure") => Some(JobEnd::Failed),
            Some(_) => Some(JobEnd::CutShort),
            None => None,
        };
        Self {
            queued: at(Stage::Queued).or(started).filter(|_| record.phase() != Phase::Gated),
            started,
            ended: at(Stage::Completed),
            end,
            has_pod_record: record.pod.is_some(),
        }
    }
}
