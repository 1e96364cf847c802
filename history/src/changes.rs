//! What a batch of jobs changes, given what is stored. A repeat changes nothing.

use std::collections::{BTreeMap, HashMap};

use startline_model::{EndCause, JobRef, text::digest};
use startline_report::{JobRow, Tally};

use crate::spans::{Grain, LONGEST, floor};

#[derive(Default)]
pub struct Changes<'a> {
    pub removed: Vec<&'a JobRow>,
    pub added: Vec<&'a JobRow>,
}

/// Its grain, its span and its start.
pub type Bucket = (Grain, i64, i64);

#[derive(Default)]
pub struct PeakChange {
    pub measured_runs: i64,
    pub seconds: i64,
    pub out_of_memory: i64,
    pub peak_mib: i64,
    pub last_ended: i64,
}

/// A number for a text that is too long for an index.
pub fn id_of<'a>(parts: impl IntoIterator<Item = &'a str>) -> i64 {
    i64::from_str_radix(&digest(parts, 15), 16).unwrap_or_default()
}

/// What the jobs of one row of `kinds` have in common.
pub fn kind_of(job: &JobRow) -> [&str; 7] {
    [
        &job.namespace,
        &job.scale_set,
        &job.repository,
        &job.workflow,
        &job.name,
        &job.result,
        &job.cause,
    ]
}

impl<'a> Changes<'a> {
    /// `stored` must have the rows with the same ids as those `seen`, and those of the same runners.
    pub fn new(stored: &'a [JobRow], seen: &'a [JobRow]) -> Self {
        let before = BTreeMap::from_iter(stored.iter().map(|job| (job.job_ref(), job)));
        // A job that a listener told of can turn up later under GitHub's id. Its runner gives it away.
        let side = |job: &'a JobRow, has_id: bool| (job.runner.as_str(), has_id);
        let mut by_runner: HashMap<_, JobRef> =
            before.iter().map(|(id, job)| (side(job, id.has_github_id()), id.clone())).collect();
        let mut after = before.clone();
        for job in seen {
            let id = job.job_ref();
            let twin =
                by_runner.get(&side(job, !id.has_github_id())).filter(|_| !job.runner.is_empty());
            let knows_most = [Some(&id), twin]
                .into_iter()
                .flatten()
                .filter_map(|id| after.get(id))
                .all(|rival| rival.knowledge() <= job.knowledge());
            if knows_most {
                twin.and_then(|twin| after.remove(twin));
                by_runner.insert(side(job, id.has_github_id()), id.clone());
                after.insert(id, job);
            }
        }
        let only_in = |these: &BTreeMap<JobRef, &'a JobRow>,
                       those: &BTreeMap<JobRef, &'a JobRow>| {
            these
                .iter()
                .filter(|(id, job)| those.get(id) != Some(job))
                .map(|(_, job)| *job)
                .collect()
        };
        Self { removed: only_in(&before, &after), added: only_in(&after, &before) }
    }

    /// What to add to each bucket's tallies, by their names.
    pub fn tallies(&self) -> BTreeMap<Bucket, HashMap<String, Tally>> {
        let mut all = BTreeMap::<Bucket, HashMap<String, Tally>>::new();
        for (job, sign) in self.signed() {
            for grain in Grain::ALL {
                let names = grain.names(job);
                for &span in grain.spans() {
                    let bucket = all.entry((grain, span, floor(job.ended_at.as_second(), span)));
                    bucket.or_default().entry(names.clone()).or_default().count(job, sign);
                }
            }
        }
        all
    }

    /// By the start of the span, the job's names, and what its pod requested.
    pub fn peaks(&self) -> BTreeMap<(i64, String, i64), PeakChange> {
        let mut all = BTreeMap::<_, PeakChange>::new();
        for (job, sign) in self.signed() {
            let is_starved = job.end_cause() == Some(EndCause::OutOfMemory);
            // A job that failed early can raise the peak, but is no sign that the pod is too big.
            let peak = job.peak_memory_mib.filter(|_| job.result == "success");
            if !is_starved && job.peak_memory_mib.is_none() {
                continue;
            }
            let (ended, sign) = (job.ended_at.as_second(), i64::from(sign));
            let names =
                [&*job.namespace, &job.scale_set, &job.repository, &job.workflow, &job.name]
                    .join("\n");
            let change = all.entry((floor(ended, LONGEST), names, job.memory_mib)).or_default();
            change.measured_runs += sign * i64::from(peak.is_some());
            change.seconds += sign * peak.map_or(0, |_| job.seconds);
            change.out_of_memory += sign * i64::from(is_starved);
            change.peak_mib = change.peak_mib.max(whole_pod_peak(job));
            change.last_ended = change.last_ended.max(ended);
        }
        all
    }

    fn signed(&self) -> impl Iterator<Item = (&'a JobRow, i32)> {
        self.removed.iter().map(|job| (*job, -1)).chain(self.added.iter().map(|job| (*job, 1)))
    }
}

/// A sidecar is not measured, so it counts with all that it requested.
fn whole_pod_peak(job: &JobRow) -> i64 {
    let sidecars = job.memory_mib - job.runner_memory_mib.unwrap_or(job.memory_mib);
    job.peak_memory_mib.map_or(0, |peak| peak + sidecars.max(0))
}

#[cfg(test)]
mod tests {
    use startline_model::{ClaimId, RunnerName};

    use super::*;

    fn job(has_github_id: bool, node: &str) -> JobRow {
        let runner = RunnerName::new("linux", &ClaimId::new("ci", "uid"), 1);
        let job_id =
            if has_github_id { 7 } else { JobRef::of_runner("", &runner).id.cast_signed() };
        JobRow {
            job_id,
            namespace: "ci".into(),
            runner: runner.to_string(),
            node: node.into(),
            ..JobRow::default()
        }
    }

    #[test]
    fn whatever_the_order_and_the_batches_one_job_has_the_one_row_that_knows_most() {
        let elsewhere = JobRow { namespace: "other".into(), ..job(true, "") };
        let mut versions =
            [job(true, ""), job(false, "node"), job(true, "node"), elsewhere, job(false, "node")];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            random.shuffle(&mut versions);
            let (mut stored, mut total) = (Vec::new(), Tally::default());
            for seen in versions.chunks(random.usize(1..=versions.len())) {
                let before = stored.clone();
                let changes = Changes::new(&before, seen);
                changes.signed().for_each(|(job, sign)| total.count(job, sign));
                stored.retain(|job| !changes.removed.contains(&job));
                stored.extend(changes.added.into_iter().cloned());
            }
            assert_eq!((&stored[..], total.jobs), (&[job(true, "node")][..], 1));
            assert_eq!(Changes::new(&stored, &versions).signed().count(), 0);
        }
    }
}
