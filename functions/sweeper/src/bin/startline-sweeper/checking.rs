//! Asks GitHub about the open targets that have gone quiet.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Deserialize;
use startline_model::{Phase, payload::WorkflowJob};
use startline_sweeper::check::{self, Answer};

use crate::{
    asker::{Asker, Stop, actions, is_shown},
    targets::Placed,
};

/// From this many of a run's jobs on, the run's list is cheaper than asking for each.
const WORTH_A_LIST: usize = 3;

/// The targets of one run that are due.
struct Batch {
    repository: String,
    run: Option<u64>,
    targets: Vec<Placed>,
}

pub async fn run(asker: &Asker<'_>) -> Result<(), Stop> {
    for batch in due(asker) {
        asker.pace()?;
        asker.tolerate(batch.check(asker).await)?;
    }
    Ok(())
}

/// Jobs that may hold an idle pod first, then the longest overdue.
fn due(asker: &Asker<'_>) -> Vec<Batch> {
    let pass = asker.pass;
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for placed in pass.targets.all() {
        let record = &placed.target.record;
        let due = check::due_at(&placed.target, pass.settings.quiet_after)
            .filter(|due| *due <= Timestamp::now());
        let job = record.job().filter(|job| asker.looks_after(&record.host, &job.repository));
        if let (Some(due), Some(job)) = (due, job) {
            let urgency = (record.phase() == Phase::Running, due);
            runs.entry((job.repository.clone(), job.run_id)).or_default().push((urgency, placed));
        }
    }
    let mut runs: Vec<_> = runs.into_iter().collect();
    runs.sort_by_cached_key(|(_, targets)| targets.iter().map(|(urgency, _)| *urgency).min());
    let batch = |((repository, run), targets): (_, Vec<(_, Placed)>)| Batch {
        repository,
        run,
        targets: targets.into_iter().map(|(_, placed)| placed).collect(),
    };
    runs.into_iter().map(batch).collect()
}

impl Batch {
    async fn check(&self, asker: &Asker<'_>) -> Result<(), Stop> {
        let (pass, asked) = (asker.pass, Timestamp::now());
        let jobs = self.jobs(asker).await?;
        let job_of = |placed: &Placed| jobs.get(&placed.target.record.job_id);
        let in_doubt = |placed: &Placed| {
            job_of(placed).is_some_and(|job| {
                check::may_be_abandoned(&placed.target, job, pass.settings.quiet_after, asked)
            })
        };
        // GitHub's API can lag behind its events, so a job that was just announced is not taken for deleted.
        let is_old = |placed: &Placed| {
            asked.duration_since(placed.target.stored.created) >= pass.settings.quiet_after
        };
        let run_ended = self.targets.iter().any(in_doubt) && self.run_has_ended(asker).await?;
        let any_missing = self.targets.iter().any(|placed| job_of(placed).is_none());
        let deleted = any_missing && self.runs_are_readable(asker).await?;
        for placed in &self.targets {
            let answer = match job_of(placed) {
                Some(_) if run_ended && in_doubt(placed) => Answer::RunEnded,
                Some(job) => Answer::Job(job),
                None if deleted && is_old(placed) => Answer::Deleted,
                None => Answer::Unreadable,
            };
            pass.correct(placed, &check::settle(&placed.target.record, answer, asked)).await?;
            pass.report.lock().checked += 1;
        }
        Ok(())
    }

    /// A job is missing here only if GitHub was asked for it, or for its run, and showed none.
    async fn jobs(&self, asker: &Asker<'_>) -> Result<HashMap<u64, WorkflowJob>, Stop> {
        let mut jobs = HashMap::new();
        if let Some(run) = self.run.filter(|_| self.targets.len() >= WORTH_A_LIST) {
            let runs = format!("{}/runs", actions(&self.repository));
            let path = format!("{runs}/{run}/jobs?filter=all&per_page=100");
            let reply = asker.get(&path, None).await?;
            if !is_shown(&reply)? {
                return Ok(jobs);
            }
            let listed = asker.all_pages::<WorkflowJob>(&reply).await?;
            jobs.extend(listed.into_iter().map(|job| (job.id, job)));
        }
        for id in self.targets.iter().map(|placed| placed.target.record.job_id) {
            if !jobs.contains_key(&id) {
                jobs.extend(asker.job(&self.repository, id).await?.map(|job| (id, job)));
            }
        }
        Ok(jobs)
    }

    async fn run_has_ended(&self, asker: &Asker<'_>) -> Result<bool, Stop> {
        #[derive(Deserialize)]
        struct Run {
            status: Option<String>,
        }
        let Some(run) = self.run else { return Ok(false) };
        let reply = asker.get(&format!("{}/runs/{run}", actions(&self.repository)), None).await?;
        Ok(reply.status == 200 && reply.json::<Run>()?.status.as_deref() == Some("completed"))
    }

    async fn runs_are_readable(&self, asker: &Asker<'_>) -> Result<bool, Stop> {
        let reply =
            asker.get(&format!("{}/runs?per_page=1", actions(&self.repository)), None).await?;
        if reply.status != 200 {
            asker.pass.note(asker.area, Err(asker.actions_denied(&self.repository, &reply)));
        }
        Ok(reply.status == 200)
    }
}
