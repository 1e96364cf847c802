//! Has GitHub run the jobs again whose node was lost, and notes on their targets what came of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use startline_github::{
    models::{AttemptJob, Run},
    reruns::{Again, RerunAnswer},
    routes,
};
use startline_model::{PodRecord, Record, Rerun, RerunState, RunnerName};

use crate::{
    client::BudgetedClient,
    error::Error,
    report::Counter,
    rerun::{self, Loss, Verdict},
    targets::NamespacedTarget,
};

/// The lost jobs of one run, settled ones too.
struct LostRun<'a> {
    github: &'a BudgetedClient<'a>,
    repository: String,
    id: u64,
    lost: Vec<NamespacedTarget>,
}

pub async fn run(github: &BudgetedClient<'_>) -> Result<(), Error> {
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for stored in github.pass().targets().all() {
        let record = &stored.target.record;
        let runner = pod(&stored).and_then(|pod| RunnerName::parse(&pod.name));
        if let Some((repository, id)) =
            record.job().and_then(|job| Some((&job.repository, job.run_id?)))
            && record.completed.is_some()
            && record.is_lost()
            && runner.is_some_and(|runner| runner.belongs_to(&stored.namespace))
            && github.is_responsible_for(&record.host, repository)
        {
            runs.entry((repository.to_lowercase(), id)).or_default().push(stored);
        }
    }
    for ((repository, id), lost) in runs {
        if lost.iter().any(is_open) {
            github.check_budget()?;
            github.tolerate(LostRun { github, repository, id, lost }.settle().await)?;
        }
    }
    Ok(())
}

fn pod(stored: &NamespacedTarget) -> Option<&PodRecord> {
    stored.target.record.pod.as_deref()
}

fn is_open(stored: &NamespacedTarget) -> bool {
    !stored.target.record.rerun.as_deref().is_some_and(Rerun::is_settled)
}

impl LostRun<'_> {
    async fn settle(&self) -> Result<(), Error> {
        let open = || self.lost.iter().filter(|stored| is_open(stored));
        let (run, jobs) = match self.read().await? {
            Ok(read) => read,
            Err(said) => return self.refused(open(), &said).await,
        };
        let mut due = Vec::new();
        for stored in open() {
            match self.loss(stored).judge(&run, &jobs) {
                Verdict::Due(id) => due.push((id, stored)),
                verdict => self.note(stored, verdict).await?,
            }
        }
        let ids = BTreeSet::from_iter(due.iter().map(|(id, _)| *id));
        let Some(again) = rerun::choose(&run, &jobs, &Vec::from_iter(ids)) else { return Ok(()) };
        let like_it = self.github.get(routes::runs_like(&self.repository, &run)).await?;
        if rerun::is_superseded(&run, &like_it.ok()?.ok_or_else(|| like_it.unexpected())?.items) {
            for (_, stored) in due {
                self.note(stored, Verdict::Skip("a later run has superseded its run".into()))
                    .await?;
            }
            return Ok(());
        }
        let verdict = match self.github.rerun(&self.repository, again).await? {
            RerunAnswer::Started => {
                self.github.pass().report().count(Counter::Reruns);
                tracing::info!(repository = self.repository, run = self.id, "ran a lost job again");
                Verdict::RanAgain(run.run_attempt + 1)
            }
            RerunAnswer::NotNow => Verdict::Wait,
            RerunAnswer::Never(said) => Verdict::Skip(format!("GitHub refuses ({said})")),
            RerunAnswer::Denied(said) => {
                return self.refused(due.iter().map(|it| it.1), &said).await;
            }
        };
        for (id, stored) in due {
            let is_meant = again == Again::Job(id) || again == Again::FailedJobsOf(self.id);
            self.note(stored, if is_meant { verdict.clone() } else { Verdict::Wait }).await?;
        }
        Ok(())
    }

    /// The inner error is GitHub's words, if it does not show the run.
    async fn read(&self) -> Result<Result<(Run, Vec<AttemptJob>), String>, Error> {
        let response = self.github.get(routes::run_detail(&self.repository, self.id)).await?;
        let Some(run) = response.visible()? else { return Ok(Err(response.summary())) };
        if run.status != "completed" && run.run_attempt <= 1 {
            return Ok(Ok((run, Vec::new())));
        }
        let response = self.github.get(routes::attempts(&self.repository, self.id)).await?;
        let first = response.ok()?.ok_or_else(|| response.unexpected())?;
        Ok(Ok((run, self.github.all_pages(first, response.next()).await?)))
    }

    fn loss<'a>(&'a self, stored: &'a NamespacedTarget) -> Loss<'a> {
        let (record, own) = (&stored.target.record, pod(stored));
        let name = |record: &'a Record| record.job().map(|job| &job.name);
        let same = self.lost.iter().filter(|it| name(&it.target.record) == name(record));
        // Jobs of one attempt can share a name, but a later attempt's pod outlives the earlier one's.
        let is_earlier =
            |it: &&PodRecord| own.is_some_and(|own| it.name != own.name && it.ended <= own.busy);
        let earlier =
            BTreeSet::from_iter(same.filter_map(pod).filter(is_earlier).map(|it| &it.name));
        let retry = own.and_then(|pod| self.github.pass().retry_of(&stored.namespace, &pod.set));
        Loss { record, retry, earlier: earlier.len() }
    }

    async fn refused(
        &self,
        lost: impl Iterator<Item = &NamespacedTarget>,
        said: &str,
    ) -> Result<(), Error> {
        let message = format!(
            "GitHub does not let the sweeper run jobs of {} again ({said}): give its credential \
             \"Actions: read and write\" there (a classic token: the scope repo)",
            self.repository
        );
        for stored in lost {
            self.store(stored, RerunState::Refused, message.clone(), None).await?;
        }
        Err(Error::Forbidden(message))
    }

    async fn note(&self, stored: &NamespacedTarget, verdict: Verdict) -> Result<(), Error> {
        let (state, message, attempt) = match verdict {
            Verdict::Wait | Verdict::Due(_) => {
                (RerunState::Waiting, "it runs again once its whole run has ended".into(), None)
            }
            Verdict::RanAgain(attempt) => (
                RerunState::Started,
                format!("it was run again, in attempt {attempt}"),
                Some(attempt),
            ),
            Verdict::Skip(reason) => {
                (RerunState::Skipped, format!("it is not run again: {reason}"), None)
            }
        };
        self.store(stored, state, message, attempt).await
    }

    async fn store(
        &self,
        stored: &NamespacedTarget,
        state: RerunState,
        message: String,
        attempt: Option<u32>,
    ) -> Result<(), Error> {
        if stored.target.record.rerun.as_ref().is_some_and(|it| it.message == message) {
            return Ok(());
        }
        let rerun = Rerun { state, message, attempt, at: Timestamp::now() };
        Ok(self.github.pass().targets().set_rerun(stored, &rerun).await?)
    }
}
