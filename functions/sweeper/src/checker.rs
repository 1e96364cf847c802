//! Asks GitHub about the open ScaleTargets that have had no event for a while, and corrects them.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use startline_github::routes;
use startline_model::{Phase, payload::WorkflowJob};

use crate::{
    check::{self, Answer},
    client::BudgetedClient,
    error::Error,
    report::Counter,
    targets::NamespacedTarget,
};

/// From this many jobs of one run on, listing the run's jobs is cheaper than getting each.
const WORTH_A_LIST: usize = 3;

/// The targets of one workflow run that are due for a check.
struct Batch {
    repository: String,
    run: Option<u64>,
    targets: Vec<NamespacedTarget>,
}

pub async fn run(github: &BudgetedClient<'_>) -> Result<(), Error> {
    for batch in due(github) {
        github.check_budget()?;
        github.tolerate(batch.check(github).await)?;
    }
    Ok(())
}

/// The batches to check: first those with a job that may hold an idle pod, then the longest
/// overdue.
fn due(github: &BudgetedClient<'_>) -> Vec<Batch> {
    let (pass, mut runs) = (github.pass(), BTreeMap::new());
    for stored in pass.targets().all() {
        let record = &stored.target.record;
        if let Some(due) = check::due_at(&stored.target, pass.settings().quiet_after)
            && let Some(job) = record.job()
            && due <= Timestamp::now()
            && github.is_responsible_for(&record.host, &job.repository)
        {
            let urgency = (record.phase() == Phase::Running, due);
            let run = (job.repository.clone(), job.run_id);
            let (most_urgent, targets) = runs.entry(run).or_insert((urgency, Vec::new()));
            *most_urgent = urgency.min(*most_urgent);
            targets.push(stored);
        }
    }
    let mut runs = Vec::from_iter(runs);
    runs.sort_by_key(|(_, (urgency, _))| *urgency);
    let batch = |((repository, run), (_, targets))| Batch { repository, run, targets };
    runs.into_iter().map(batch).collect()
}

impl Batch {
    async fn check(&self, github: &BudgetedClient<'_>) -> Result<(), Error> {
        let (pass, asked) = (github.pass(), Timestamp::now());
        let (jobs, quiet_after) = (self.jobs(github).await?, pass.settings().quiet_after);
        let job_of = |stored: &NamespacedTarget| jobs.get(&stored.target.record.job_id);
        let in_doubt = |stored: &NamespacedTarget| {
            job_of(stored)
                .is_some_and(|job| check::may_be_abandoned(&stored.target, job, quiet_after, asked))
        };
        let run_ended = self.targets.iter().any(in_doubt) && self.run_has_ended(github).await?;
        let any_missing = self.targets.iter().any(|stored| job_of(stored).is_none());
        let deleted = any_missing && self.runs_are_readable(github).await?;
        for stored in &self.targets {
            // GitHub's API can lag behind its events, so a new job that is missing is not deleted.
            let is_old = asked.duration_since(stored.target.stored.created) >= quiet_after;
            let answer = match job_of(stored) {
                Some(_) if run_ended && in_doubt(stored) => Answer::RunEnded,
                Some(job) => Answer::Job(job),
                None if deleted && is_old => Answer::Deleted,
                None => Answer::Unreadable,
            };
            pass.correct(stored, &check::settle(&stored.target.record, answer, asked)).await?;
            pass.report().count(Counter::Checked);
        }
        Ok(())
    }

    /// The targets' jobs, by id. One is missing only if GitHub hides the job or its run.
    async fn jobs(&self, github: &BudgetedClient<'_>) -> Result<HashMap<u64, WorkflowJob>, Error> {
        let mut jobs = HashMap::new();
        if let Some(run) = self.run.filter(|_| self.targets.len() >= WORTH_A_LIST) {
            let response = github.get(routes::all_jobs(&self.repository, run)).await?;
            let Some(first) = response.visible()? else { return Ok(jobs) };
            let listed = github.all_pages(first, response.next()).await?;
            jobs.extend(listed.into_iter().map(|job| (job.id, job)));
        }
        for id in self.targets.iter().map(|stored| stored.target.record.job_id) {
            if !jobs.contains_key(&id) {
                let job = github.get(routes::job(&self.repository, id)).await?.visible()?;
                jobs.extend(job.map(|job| (id, job)));
            }
        }
        Ok(jobs)
    }

    async fn run_has_ended(&self, github: &BudgetedClient<'_>) -> Result<bool, Error> {
        let Some(run) = self.run else { return Ok(false) };
        let run = github.get(routes::run(&self.repository, run)).await?.ok()?;
        Ok(run.is_some_and(|run| run.status.as_deref() == Some("completed")))
    }

    async fn runs_are_readable(&self, github: &BudgetedClient<'_>) -> Result<bool, Error> {
        let response = github.get(routes::any_run(&self.repository)).await?;
        if response.status != 200 {
            github.report(github.actions_forbidden(&self.repository, &response));
        }
        Ok(response.status == 200)
    }
}
