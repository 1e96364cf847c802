//! What the earlier runs of a workflow agree on, and how many places that takes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use startline_model::size::Size;

use crate::spare::ExpectedJobs;

/// Jobs of one run and one size that will come, or leave.
#[derive(Clone, Debug)]
pub struct Change {
    pub jobs: ExpectedJobs,
    pub are_leaving: bool,
    pub at: Timestamp,
}

/// For each earlier run that has any: how many jobs, and the time of the first.
#[derive(Default)]
pub struct Votes(BTreeMap<usize, (usize, Timestamp)>);

impl Votes {
    pub fn add(&mut self, voter: usize, jobs: usize, at: Timestamp) {
        let vote = self.0.entry(voter).or_insert((0, at));
        *vote = (vote.0 + jobs, vote.1.min(at));
    }

    /// The number that over half of the voters reach, and the middle one of their times.
    pub fn median(self, voters: usize) -> Option<(usize, Timestamp)> {
        let (mut jobs, mut times): (Vec<_>, Vec<_>) = self.0.into_values().unzip();
        jobs.sort_unstable_by(|a, b| b.cmp(a));
        times.sort_unstable();
        Some((*jobs.get(voters / 2).filter(|jobs| **jobs > 0)?, times[times.len() / 2]))
    }
}

/// The coming jobs that need a new place, soonest first. The others get those of jobs that leave
/// before them, which is most of them in a busy set, or one of the set's `idle` runners.
pub fn without_a_place<'a>(
    changes: impl Iterator<Item = &'a Change>,
    idle: usize,
) -> Vec<ExpectedJobs> {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|change| change.at);
    let plain = Size::default();
    let (mut freed, mut needy) = (BTreeMap::from([(&plain, idle)]), Vec::new());
    for Change { jobs: expected, are_leaving, .. } in changes {
        let free = freed.entry(&expected.size).or_default();
        if *are_leaving {
            *free += expected.jobs;
        } else {
            let jobs = expected.jobs.saturating_sub(*free);
            *free = free.saturating_sub(expected.jobs);
            needy.extend((jobs > 0).then(|| ExpectedJobs { jobs, ..expected.clone() }));
        }
    }
    needy
}
