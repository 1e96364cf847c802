//! Asks GitHub about the open ScaleTargets that have had no event for a while, and corrects them.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use startline_github::routes;
use startline_model::{Phase, payload::WorkflowJob, text::printable};

use crate::{
    check::{self, Answer},
    client::{BudgetedClient, MOST_FAILURES_A_REPOSITORY},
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

/// What GitHub shows of a batch's jobs.
#[derive(Default)]
struct Jobs {
    found: HashMap<u64, WorkflowJob>,
    /// Those that neither their own route nor their run's list has, though runs can be read.
    deleted: HashSet<u64>,
}

pub async fn run(github: &BudgetedClient<'_>) -> Result<(), Error> {
    let (pass, url, mut batches) = (github.pass(), github.url().to_string(), due(github));
    // A batch that fails stays the longest overdue, and would stand in the others' way for good.
    let mut failed = pass.state().scan(&url).failed_checks.clone();
    let names: HashSet<_> = batches.iter().map(Batch::name).collect();
    failed.retain(|name, _| names.contains(name));
    batches.sort_by_cached_key(|batch| failed.get(&batch.name()).copied());
    pass.state().scan(&url).failed_checks = failed;

    let mut failures = HashMap::new();
    for batch in &batches {
        let failures = failures.entry(&batch.repository).or_insert(0);
        if *failures >= MOST_FAILURES_A_REPOSITORY {
            continue;
        }
        github.check_budget()?;
        let result = batch.check(github).await;
        if matches!(result, Err(Error::Failed(_))) {
            *failures += 1;
            pass.state().scan(&url).failed_checks.insert(batch.name(), Timestamp::now());
        }
        github.tolerate(result)?;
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
    fn name(&self) -> String {
        format!("{} {}", printable(&self.repository, 140), self.run.unwrap_or_default())
    }

    async fn check(&self, github: &BudgetedClient<'_>) -> Result<(), Error> {
        let (pass, asked) = (github.pass(), Timestamp::now());
        let (jobs, quiet_after) = (self.jobs(github).await?, pass.settings().quiet_after);
        let job_of = |stored: &NamespacedTarget| jobs.found.get(&stored.target.record.job_id);
        let in_doubt = |stored: &NamespacedTarget| {
            job_of(stored)
                .is_some_and(|job| check::may_be_abandoned(&stored.target, job, quiet_after, asked))
        };
        let run_ended = self.targets.iter().any(in_doubt) && self.run_has_ended(github).await?;
        let mut outcome = Ok(());
        for stored in &self.targets {
            let record = &stored.target.record;
            // GitHub's API can lag behind its events, so a new job that is missing is not deleted.
            let is_old = asked.duration_since(stored.target.stored.created) >= quiet_after;
            let answer = match job_of(stored) {
                Some(_) if run_ended && in_doubt(stored) => Answer::RunEnded,
                Some(job) => Answer::Job(job),
                None if is_old && jobs.deleted.contains(&record.job_id) => Answer::Deleted,
                None => Answer::Unreadable,
            };
            let update = check::settle_after(record, answer, asked, quiet_after);
            match pass.correct(stored, &update).await {
                Ok(()) => pass.report().count(Counter::Checked),
                // One target that cannot be written holds up no other. A second means that none can.
                Err(error) if outcome.is_ok() => outcome = Err(error.into()),
                Err(_) => break,
            }
        }
        outcome
    }

    async fn jobs(&self, github: &BudgetedClient<'_>) -> Result<Jobs, Error> {
        let (mut jobs, lists_first) = (Jobs::default(), self.targets.len() >= WORTH_A_LIST);
        if lists_first
            && !self.list_jobs(github, &mut jobs).await?
            && !self.runs_are_readable(github).await?
        {
            return Ok(jobs);
        }
        let mut any_missing = false;
        for id in self.targets.iter().map(|stored| stored.target.record.job_id) {
            if !jobs.found.contains_key(&id) {
                let response = github.get(routes::job(&self.repository, id)).await?;
                jobs.found.extend(response.visible()?.map(|job| (id, job)));
                jobs.deleted.extend(response.is_gone().then_some(id));
                any_missing |= response.status != 200;
            }
        }
        if any_missing && !self.runs_are_readable(github).await? {
            jobs.deleted.clear();
        }
        if !jobs.deleted.is_empty() && !lists_first {
            self.list_jobs(github, &mut jobs).await?;
        }
        Ok(jobs)
    }

    /// Adds the jobs in the run's list. False if GitHub shows none.
    async fn list_jobs(&self, github: &BudgetedClient<'_>, jobs: &mut Jobs) -> Result<bool, Error> {
        let Some(run) = self.run else { return Ok(false) };
        let response = github.get(routes::all_jobs(&self.repository, run)).await?;
        let Some(first) = response.visible()? else { return Ok(false) };
        let listed = github.all_pages(first, response.next()).await?;
        jobs.found.extend(listed.into_iter().map(|job| (job.id, job)));
        Ok(true)
    }

    async fn run_has_ended(&self, github: &BudgetedClient<'_>) -> Result<bool, Error> {
        let Some(run) = self.run else { return Ok(false) };
        let run = github.get(routes::run(&self.repository, run)).await?.ok()?;
        Ok(run.is_some_and(|run| run.status.as_deref() == Some("completed")))
    }

    async fn runs_are_readable(&self, github: &BudgetedClient<'_>) -> Result<bool, Error> {
        let response = github.get(routes::any_run(&self.repository)).await?;
        if response.status != 200 {
            github.report(github.actions_forbidden(&self.repository, &response.summary()));
        }
        Ok(response.status == 200)
    }
}
