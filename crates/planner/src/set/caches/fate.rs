//! What becomes of a volume once its pod is gone. It is kept only on evidence; in doubt it goes.

use startline_model::{Job, Origin};

use crate::{
    input::CachePolicy,
    jobs::{Course, JobEnd},
    spare::RunRef,
};

#[derive(Debug, PartialEq)]
pub enum Fate {
    /// Its job's end, or its pod's record, has yet to come.
    Unknown,
    Discard,
    /// It is kept if this run's origin is at least this.
    KeepIf(RunRef, Origin),
}

/// `job` is the one whose target names the volume's pod.
pub fn fate(cache: &CachePolicy, job: Option<(&Job, Course)>) -> Fate {
    let Some((job, Course { end: Some(end), has_pod_record, .. })) = job else {
        return Fate::Unknown;
    };
    let Some(id) = job.run_id else { return Fate::Discard };
    let run = RunRef { repository: job.repository.to_lowercase(), id };
    let origin = match (&cache.snapshots_from, end) {
        (None, JobEnd::Succeeded | JobEnd::Failed) => Origin::Repository,
        (Some(writers), JobEnd::Succeeded) if writers.contains(&run.repository) => {
            Origin::DefaultBranch
        }
        _ => return Fate::Discard,
    };
    if has_pod_record { Fate::KeepIf(run, origin) } else { Fate::Unknown }
}
