//! What a job waited for, from being runnable to its start.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Stage, Target};

/// In whole seconds. The parts add up to the wait, and one that was over before the job came is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// For GitHub's event to be stored.
    pub delivery: i64,
    /// For its pod to be created: a cap, a quota, a rate limit or a broken set.
    pub cap: i64,
    pub node: i64,
    /// For the image, the volumes and the init containers.
    pub image: i64,
    /// For the runner to connect and be given the job.
    pub runner: i64,
}

impl Wait {
    /// `None` until the job has started and its pod is recorded.
    pub fn of(target: &Target) -> Option<Self> {
        let pod = target.record.pod.as_ref()?;
        let start = target.record.started_at().or(pod.busy)?.as_second();
        let mut reached = target.runnable_at()?.as_second().min(start);
        // Four clocks wrote these times, so each is kept between the one before and the start.
        let mut until = |time: Option<Timestamp>| {
            let before = reached;
            reached = time.map_or(before, |time| time.as_second().clamp(before, start));
            reached - before
        };
        let delivery = until(target.stored.stages.get(&Stage::Queued).copied());
        let (cap, node, image) = (until(pod.created), until(pod.scheduled), until(pod.started));
        Some(Self { delivery, cap, node, image, runner: start - reached })
    }

    /// Each part, with what it was for.
    pub fn parts(&self) -> [(&'static str, i64); 5] {
        [
            ("the delivery", self.delivery),
            ("room under the cap", self.cap),
            ("a node", self.node),
            ("the image", self.image),
            ("the runner's start", self.runner),
        ]
    }

    pub fn total(&self) -> i64 {
        self.parts().iter().map(|(_, seconds)| seconds).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{PodRecord, Record, Sighting, Stored};

    /// Queued at second 100, stored at 102, and started at 200.
    fn wait([created, scheduled, started]: [i64; 3], is_gated: bool) -> [i64; 5] {
        let at = |second| Timestamp::from_second(second).ok();
        let seen = |second| Some(Sighting { at: at(second), ..Sighting::default() });
        let (created, scheduled, started) = (at(created), at(scheduled), at(started));
        let record = Record {
            gated: seen(100).filter(|_| is_gated),
            queued: seen(100),
            assigned: seen(200),
            pod: Some(PodRecord { created, scheduled, started, ..PodRecord::default() }.into()),
            ..Record::default()
        };
        let stages = [(Stage::Queued, at(102).unwrap())].into();
        let target = Target::new(record, Stored { stages, ..Stored::default() });
        Wait::of(&target).unwrap().parts().map(|(_, seconds)| seconds)
    }

    #[test]
    fn each_part_counts_only_while_the_job_waited() {
        assert_eq!(wait([110, 170, 195], false), [2, 8, 60, 25, 5]);
        assert_eq!(wait([10, 20, 30], false), [2, 0, 0, 0, 98], "an idle runner");
        assert_eq!(wait([90, 150, 140], false), [2, 0, 48, 0, 50], "a node whose clock is behind");
        assert_eq!(wait([110, 170, 900], false), [2, 8, 60, 30, 0], "one whose clock is ahead");
    }

    #[test]
    fn the_wait_for_an_approval_is_not_ours() {
        assert_eq!(wait([110, 170, 195], true), [0, 8, 60, 25, 5]);
    }
}
