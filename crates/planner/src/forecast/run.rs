//! A run that goes on, and what an earlier run of its workflow says will come next.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::Labels;

use super::memory::Stage;
use crate::{
    clock::Clock,
    jobs::{Course, JobEnd},
};

/// Jobs that GitHub announces together arrive within this time.
pub const TOGETHER: SignedDuration = SignedDuration::from_secs(10);
/// Runs differ, so a stage is expected earlier than before by one part in this many.
const EARLY: i32 = 7;
/// Most of a stage's jobs end before its last one, by up to one part in this many.
const SPREAD: i32 = 4;
/// A matrix has at most 256.
const MOST_JOBS: usize = 1000;
/// How much longer than before a stage may take, at least, before we stop expecting the next.
const LEAST_PATIENCE: SignedDuration = SignedDuration::from_mins(2);
/// How long a stage is expected to wait for its runners at most.
const MAX_UNSTARTED: SignedDuration = SignedDuration::from_mins(10);

/// The jobs that have been queued, by their ids.
#[derive(Debug, Default)]
pub struct Run(BTreeMap<u64, (Labels, Course)>);

/// Jobs that were announced together.
#[derive(Debug)]
pub struct Wave<'a> {
    jobs: BTreeMap<&'a Labels, u16>,
    /// Those of them that have not ended.
    open: BTreeMap<&'a Labels, u16>,
    queued: Timestamp,
    /// Each is `None` until all of its jobs have got there.
    started: Option<Timestamp>,
    ended: Option<Timestamp>,
    first_end: Option<Timestamp>,
}

impl Run {
    pub fn observe(&mut self, job: u64, labels: &Labels, course: Course) {
        if course.queued.is_some() && (self.0.len() < MOST_JOBS || self.0.contains_key(&job)) {
            self.0.insert(job, (labels.clone(), course));
        }
    }

    /// The target of a job that never ended is gone.
    pub fn give_up(&mut self, job: u64, now: Timestamp) {
        if let Some((_, course)) = self.0.get_mut(&job).filter(|(_, it)| it.ended.is_none()) {
            (course.ended, course.end) = (Some(now), Some(JobEnd::CutShort));
        }
    }

    /// When its last job ended, unless one is open.
    pub fn idle_since(&self) -> Option<Timestamp> {
        self.0.values().try_fold(Timestamp::UNIX_EPOCH, |last, (_, it)| Some(last.max(it.ended?)))
    }

    /// Then the jobs that need the failed one are skipped.
    pub fn has_failed(&self) -> bool {
        self.0.values().any(|(_, it)| it.end.is_some_and(|end| end != JobEnd::Succeeded))
    }

    /// Oldest first.
    pub fn waves(&self) -> Vec<Wave<'_>> {
        let mut jobs = Vec::from_iter(
            self.0.values().filter_map(|(it, course)| Some((course.queued?, it, course))),
        );
        jobs.sort_by_key(|(queued, ..)| *queued);
        let mut waves: Vec<Wave> = Vec::new();
        for (queued, labels, &Course { started, ended, .. }) in jobs {
            let started = started.or(ended);
            // A job that comes after another's end may have needed it.
            let joins = |wave: &&mut Wave| {
                queued <= wave.queued + TOGETHER
                    && wave.first_end.is_none_or(|end| queued < end || queued == wave.queued)
            };
            if waves.last_mut().filter(joins).is_none() {
                let (jobs, open) = Default::default();
                waves.push(Wave { jobs, open, queued, started, ended, first_end: ended });
            }
            let wave = waves.last_mut().expect("the wave that it joins");
            let later = |a: Option<Timestamp>, b: Option<Timestamp>| Some(a?.max(b?));
            *wave.jobs.entry(labels).or_default() += 1;
            *wave.open.entry(labels).or_default() += u16::from(ended.is_none());
            (wave.started, wave.ended) = (later(wave.started, started), later(wave.ended, ended));
            wave.first_end = wave.first_end.into_iter().chain(ended).min();
        }
        waves
    }
}

impl Wave<'_> {
    pub fn queued(&self) -> Timestamp {
        self.queued
    }
}

/// What is worth remembering of a run that is over.
pub fn stages(waves: &[Wave]) -> Vec<Stage> {
    let mut stages = Vec::new();
    for wave in waves {
        let offset = |time: Option<Timestamp>| {
            let span = time.unwrap_or(wave.queued).duration_since(waves[0].queued);
            u32::try_from(span.as_secs()).unwrap_or_default()
        };
        let [queued, started, ended] = [Some(wave.queued), wave.started, wave.ended].map(offset);
        let stage = |(labels, jobs): (&&Labels, &u16)| Stage {
            labels: (*labels).clone(),
            jobs: *jobs,
            queued,
            started,
            ended,
        };
        stages.extend(wave.jobs.iter().map(stage));
    }
    stages
}

/// What an earlier run says is ahead of this one.
pub struct Ahead<'a> {
    pub labels: &'a Labels,
    pub jobs: usize,
    /// They are running, and will leave their places. Otherwise they have yet to be announced.
    pub are_leaving: bool,
    /// When they may begin to come, or to leave.
    pub at: Timestamp,
    /// From then on the guess is wrong.
    until: Timestamp,
}

impl Ahead<'_> {
    pub fn counts(&self, lead: SignedDuration, clock: &mut Clock) -> bool {
        !clock.reached(self.until) && (self.are_leaving || clock.reached(self.at - lead))
    }
}

/// Jobs are told apart by their number alone, since names can hold anything. Times count from the
/// latest that is known of the last wave, so that a wait for a node does not shift what follows.
pub fn ahead<'a>(waves: &[Wave<'a>], earlier: &'a [Stage], now: Timestamp) -> Vec<Ahead<'a>> {
    let (Some(last), Some(mut reached)) = (waves.last(), earlier.first()) else {
        return Vec::new();
    };
    let mut seen: usize =
        waves.iter().flat_map(|wave| wave.jobs.values()).map(|it| usize::from(*it)).sum();
    let between = |from: u32, to: u32| SignedDuration::from_secs(to.saturating_sub(from).into());
    let mut all = Vec::new();
    for stage in earlier {
        reached = if seen > 0 { stage } else { reached };
        let jobs = usize::from(stage.jobs).saturating_sub(seen);
        seen = seen.saturating_sub(stage.jobs.into());
        // Nothing comes before the first jobs, so there is no time to prepare for them.
        if jobs == 0 || stage.queued == 0 {
            continue;
        }
        let (running, pause) =
            (between(reached.started, stage.queued), between(reached.ended, stage.queued));
        let (soon, late) = (running - running / EARLY, running + running.max(LEAST_PATIENCE));
        let (at, until) = match (last.started, last.ended) {
            _ if stage.queued == reached.queued => (last.queued, last.queued + TOGETHER),
            (_, Some(ended)) => (ended + pause - pause / EARLY, ended + pause * 2 + TOGETHER * 2),
            (Some(started), None) => (started + soon, started + late),
            (None, None) => (now + soon, last.queued + MAX_UNSTARTED),
        };
        all.push(Ahead { labels: &stage.labels, jobs, are_leaving: false, at, until });
    }
    // A run with more jobs than the earlier one is at a stage whose length we do not know.
    if let Some(started) = last.started.filter(|_| seen == 0) {
        let running = between(reached.started, reached.ended);
        let (at, until) = (started + running - running / SPREAD, started + running + TOGETHER);
        let leaving = |(labels, jobs): (&&'a Labels, &u16)| Ahead {
            labels,
            jobs: (*jobs).into(),
            are_leaving: true,
            at,
            until,
        };
        all.extend(last.open.iter().map(leaving));
    }
    all
}
