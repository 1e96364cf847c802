//! What became of a job whose pod has ended, from its target or from the history. No I/O.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use startline_model::{Job, Record, Sighting, Stage, Target, Wait, memory};
use startline_report::JobRow;

use super::verdict::{Verdict, sentence};
use crate::{cause::Cause, terminal::age, view::View};

#[derive(Serialize)]
pub struct Ended {
    #[serde(flatten)]
    pub row: JobRow,
    wait: Option<Wait>,
    /// The same job's other attempts, oldest first.
    attempts: Vec<Attempt>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Attempt {
    id: u64,
    is_later: bool,
    state: String,
}

/// The row that the history would make of the job, if the agent has recorded its pod. A job that
/// only a listener knew has that record on a target of its own, which its runner's name finds.
pub fn recorded(views: &[View], record: &Record, now: Timestamp) -> Option<JobRow> {
    let has_pod = |it: &Target| {
        it.record.pod.as_ref().is_some_and(|pod| Some(pod.name.as_str()) == record.runner())
    };
    let all = views.iter().flat_map(|view| view.targets.iter().map(move |it| (view, it)));
    let (view, target) = all
        .filter(|(_, it)| has_pod(it))
        .max_by_key(|(_, it)| it.record.job_id == record.job_id)?;
    let completed = record.completed.clone().or(target.record.completed.clone());
    let record = Record { job_id: record.job_id, completed, ..target.record.clone() };
    let mut row = JobRow::new(
        &Target { record, stored: target.stored.clone() },
        &view.namespace,
        false,
        now,
    )?;
    if row.rerun.is_empty() && target.record.is_lost() {
        row.rerun = "the sweeper runs it again once its whole run has ended".into();
    }
    Some(row)
}

impl Ended {
    /// `earlier` are the history's jobs of its run.
    pub fn new(row: JobRow, views: &[View], earlier: &[JobRow]) -> Self {
        let stored = views.iter().flat_map(|view| view.targets.iter().map(move |it| (view, it)));
        let stored = stored.filter_map(|(view, target)| {
            let state = target
                .record
                .completed
                .is_none()
                .then(|| format!("{:?}", target.record.phase()).to_lowercase());
            Some((JobRow::new(target, &view.namespace, true, view.now)?, state))
        });
        let all = stored.chain(earlier.iter().map(|it| (it.clone(), None)));
        let others = all.filter(|(it, _)| it.is_attempt_of(&row) && it.job_id != row.job_id);
        let others = others.filter(|(it, _)| it.runner.is_empty() || it.runner != row.runner);
        let mut attempts = Vec::from_iter(others.map(|(it, open)| Attempt {
            id: it.job_ref().id,
            is_later: it.queued_at > row.queued_at
                || (it.queued_at == row.queued_at && it.job_id > row.job_id),
            state: Some(it.cause).filter(|cause| !cause.is_empty()).or(open).unwrap_or(it.result),
        }));
        attempts.sort_by_key(|it| (it.is_later, it.id));
        attempts.dedup_by_key(|it| it.id);
        Self { wait: row.wait(), row, attempts }
    }

    pub fn verdict(&self) -> Verdict {
        let (row, is_open) = (&self.row, self.row.result == "unknown");
        let verdict = match row.end_cause().zip(row.story()) {
            Some((cause, story)) => {
                let unknown = "GitHub has not reported its end. It gives a silent runner up after 10 minutes.";
                Verdict {
                    unknown: is_open.then(|| unknown.into()),
                    ..Verdict::held(Cause::Ended(cause), story, cause.fix())
                }
            }
            None if is_open => {
                Verdict::fine(Cause::Completed, "It has ended, and GitHub has not said how.")
            }
            None => Verdict::fine(Cause::Completed, format!("It has ended: {}.", row.result)),
        };
        Verdict { set: Some(row.scale_set.clone()).filter(|set| !set.is_empty()), ..verdict }
    }

    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let (row, shown) = (&self.row, |seconds| age(SignedDuration::from_secs(seconds)));
        let mut facts = Vec::new();
        if !row.node.is_empty() {
            let mut pod = format!("{} of set {}, on node {}", row.runner, row.scale_set, row.node);
            if row.cpu_millis + row.memory_mib > 0 {
                pod += &format!(
                    ", with {} CPU and {}",
                    row.cpu_millis as f64 / 1000.0,
                    memory(row.memory_mib)
                );
            }
            facts.push(("Pod", pod));
        }
        facts.extend((!row.detail.is_empty()).then(|| ("Kubernetes", row.detail.clone())));
        if let Some((peak, cpu)) = row.peak_memory_mib.zip(row.cpu_seconds) {
            facts.push(("Used", format!("up to {}, and {} of CPU time", memory(peak), shown(cpu))));
        }
        if let Some(wait) = self.wait {
            let parts =
                wait.parts().map(|(what, seconds)| format!("{} for {what}", shown(seconds)));
            facts.push(("Waited", format!("{}: {}", shown(wait.total()), parts.join(", "))));
        }
        facts.extend((!row.rerun.is_empty()).then(|| ("Re-run", sentence(&row.rerun))));
        facts.extend(self.attempts.iter().map(|Attempt { id, is_later, state }| {
            (if *is_later { "Then" } else { "Before" }, format!("job {id}: {state}"))
        }));
        facts
    }

    /// As much of its target as the row tells.
    pub fn record(&self) -> Record {
        let (row, text) =
            (&self.row, |text: &String| Some(text.clone()).filter(|it| !it.is_empty()));
        let job = Job {
            repository: row.repository.clone(),
            labels: row.labels.split(',').collect(),
            run_id: row.run_id.map(i64::cast_unsigned),
            name: text(&row.name),
            workflow: text(&row.workflow),
            ..Job::default()
        };
        let mut record = Record::new(&row.job_ref());
        for (stage, at) in [
            (Stage::Queued, row.queued_at),
            (Stage::Assigned, row.started_at),
            (Stage::Completed, Some(row.ended_at)),
        ] {
            let sighting = Sighting {
                job: job.clone(),
                at,
                runner: text(&row.runner),
                conclusion: text(&row.result),
            };
            at.inspect(|_| {
                record.add(&startline_model::Fact { job: row.job_ref(), stage, sighting })
            });
        }
        record
    }
}
