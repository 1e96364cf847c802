//! What any number of jobs add up to. A job that was added can be taken out again.

use serde::{Deserialize, Serialize};
use startline_model::{EndCause, Held};

use crate::JobRow;

/// Cores, and thousandths of a dollar a minute, of GitHub's hosted Linux x64 runners from January 2026.
const HOSTED: [(i64, i64); 7] =
    [(2, 6), (4, 12), (8, 22), (16, 42), (32, 82), (64, 162), (96, 252)];
/// A wait keeps this many of its bits, so it is exact below 128 s and within 1% above.
const WAIT_BITS: u32 = 7;

/// The history stores it field by field in this order, so a change needs a migration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub jobs: i64,
    /// Those that failed by themselves.
    pub failed: i64,
    pub samples: i64,
    pub held: Held,
    /// On GitHub's hosted runners, in thousandths of a dollar.
    pub hosted_mills: i64,
    /// How many jobs each cause cut short, by its place in [`EndCause::ALL`].
    causes: Counts,
    /// How many jobs waited for so many seconds.
    waits: Counts,
}

/// Sorted, and without zeros.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Counts(Vec<(u32, i32)>);

impl Counts {
    fn add(&mut self, key: u32, count: i32) {
        match self.0.binary_search_by_key(&key, |(key, _)| *key) {
            Ok(place) if self.0[place].1 == -count => _ = self.0.remove(place),
            Ok(place) => self.0[place].1 += count,
            Err(place) => self.0.insert(place, (key, count)),
        }
    }
}

impl Tally {
    /// Adds the job (`sign` 1), or takes it out (`sign` -1).
    pub fn count(&mut self, job: &JobRow, sign: i32) {
        let (times, cause) = (i64::from(sign), job.end_cause());
        let has_failed = cause.is_none() && matches!(job.result.as_str(), "failure" | "timed_out");
        self.jobs += times;
        self.failed += times * i64::from(has_failed);
        self.samples += times * i64::from(job.is_sample);
        self.held += job.held().map(|sum| sum * times);
        self.hosted_mills += times * hosted_mills(job);
        cause.into_iter().for_each(|cause| self.causes.add(place(cause), sign));
        job.wait_seconds.into_iter().for_each(|wait| self.waits.add(rounded(wait), sign));
    }

    pub fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.failed += other.failed;
        self.samples += other.samples;
        self.held += other.held;
        self.hosted_mills += other.hosted_mills;
        other.causes.0.iter().for_each(|&(key, count)| self.causes.add(key, count));
        other.waits.0.iter().for_each(|&(key, count)| self.waits.add(key, count));
    }

    pub fn cut_short_by(&self, cause: EndCause) -> i64 {
        self.causes.0.iter().find(|(key, _)| *key == place(cause)).map_or(0, |it| it.1.into())
    }

    pub fn cut_short(&self) -> i64 {
        self.causes.0.iter().map(|(_, count)| i64::from(*count)).sum()
    }

    /// By nearest rank, in seconds.
    pub fn wait_percentile(&self, percent: i64) -> Option<i64> {
        let total: i64 = self.waits.0.iter().map(|(_, count)| i64::from(*count)).sum();
        let mut left = (total * percent + 99) / 100;
        let reached = self.waits.0.iter().find(|(_, count)| {
            left -= i64::from(*count);
            left <= 0
        });
        reached.map(|(seconds, _)| (*seconds).into())
    }
}

fn place(cause: EndCause) -> u32 {
    EndCause::ALL.iter().take_while(|it| **it != cause).count() as u32
}

fn rounded(seconds: i64) -> u32 {
    let seconds = seconds.clamp(0, i32::MAX.into()) as u32;
    let step = 1 << (u32::BITS - seconds.leading_zeros()).saturating_sub(WAIT_BITS);
    (seconds + step / 2) / step * step
}

/// On the smallest runner with the cores that its pod requested. GitHub rounds each job up.
fn hosted_mills(job: &JobRow) -> i64 {
    let fitting = HOSTED.iter().find(|(cores, _)| cores * 1000 >= job.cpu_millis);
    let minutes = (job.seconds + 59) / 60;
    fitting.unwrap_or(&HOSTED[HOSTED.len() - 1]).1 * minutes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact_for_short_waits_and_within_a_hundredth_for_long_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        for longest in [1, 128, 100_000] {
            let mut waits = Vec::from_iter((0..999).map(|_| random.i64(0..longest)));
            let mut tally = Tally::default();
            waits.iter().for_each(|wait| {
                tally.count(&JobRow { wait_seconds: Some(*wait), ..JobRow::default() }, 1)
            });
            waits.sort_unstable();
            for (percent, exact) in [(50, waits[499]), (95, waits[949])] {
                let error = (tally.wait_percentile(percent).unwrap() - exact).abs();
                assert!(error <= exact / 128, "p{percent} is {exact}, but off by {error}");
            }
        }
        assert_eq!(Tally::default().wait_percentile(50), None);
    }

    #[test]
    fn a_job_that_is_taken_out_leaves_no_trace() {
        let job = JobRow {
            cause: "NodeLost".into(),
            wait_seconds: Some(9),
            seconds: 61,
            cpu_millis: 2500,
            ..JobRow::default()
        };
        let mut tally = Tally::default();
        tally.count(&job, 1);
        assert_eq!((tally.cut_short_by(EndCause::NodeLost), tally.hosted_mills), (1, 2 * 12));
        tally.count(&job, -1);
        assert_eq!(tally, Tally::default());
    }
}
