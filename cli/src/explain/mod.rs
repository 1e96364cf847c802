//! `startline explain`: the one thing that holds a job.

mod explanation;
mod lookup;
mod subject;
mod verdict;

use anyhow::{Context, Result, bail};
use startline_github::Client;
use startline_model::{GithubUrl, Job, JobRef, Phase, Record, Stage, Target};
use url::Url;

pub use subject::Repository;

use crate::{
    Outcome,
    cause::Cause,
    cluster::{self, Cluster},
    doctor, input,
    terminal::{self, Format},
    view::View,
};
use explanation::Explanation;
use lookup::Lookup;
use subject::{Id, Subject};
use verdict::{Verdict, sentence};

#[derive(clap::Args)]
pub struct Options {
    /// The job's URL or id. A run's URL stands for its job that has waited longest
    #[arg(required_unless_present = "labels", conflicts_with = "labels")]
    job: Option<Subject>,
    /// Ask where a job with this `runs-on` would go
    #[arg(long, value_name = "A,B", requires = "repo")]
    labels: Vec<String>,
    /// The job's repository, where no URL names it
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<Repository>,
    /// The repository's enterprise, which only a delivery would tell
    #[arg(long, value_name = "SLUG")]
    enterprise: Option<String>,
    /// GitHub's API for your own token, where it is not at the usual place
    #[arg(long, value_name = "URL", env = "GITHUB_API_URL", value_parser = input::web_url)]
    api_url: Option<Url>,
}

pub async fn run(options: &Options, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let cluster = cluster.find_install().await?;
    let view = View::read(&cluster).await?;
    let explainer = Explainer { options, cluster: &cluster, view: &view };
    let explanation = match &options.job {
        Some(subject) => explainer.real(subject).await?,
        None => explainer.hypothetical()?,
    };
    terminal::answer(&explanation, format, |explanation| explanation.page(&view))?;
    Ok(Outcome::success_if(explanation.verdict.advice.is_none()))
}

struct Explainer<'a> {
    options: &'a Options,
    cluster: &'a Cluster,
    view: &'a View,
}

impl Explainer<'_> {
    fn hypothetical(&self) -> Result<Explanation> {
        let url = self.named_repository()?.context("--labels needs --repo")?;
        let job = Job {
            repository: url.scope.to_string(),
            enterprise: self.options.enterprise.clone(),
            labels: input::labels(&self.options.labels).into_iter().collect(),
            ..Job::default()
        };
        let verdict = verdict::hypothetical(self.view, &url.host, &job);
        Ok(Explanation::new(self.view, verdict, None, Some(job)))
    }

    async fn real(&self, subject: &Subject) -> Result<Explanation> {
        let target = self.stored(subject)?;
        let id = match (target, subject.id) {
            (Some(target), _) => target.record.job_id,
            (None, Id::Job(id)) => id,
            (None, Id::Run(id)) => {
                bail!("no job of run {id} is waiting here; open the job, and pass that page's URL")
            }
        };
        let unreadable = self.view.unreadable.iter().find(|object| object.is_job(id));
        if let (None, Some(object)) = (target, unreadable) {
            let answer = format!("Its ScaleTarget {} cannot be read.", object.name);
            let verdict = Verdict::held(Cause::ObjectUnreadable, answer, sentence(&object.message));
            return Ok(Explanation::new(self.view, verdict, Some(id), None));
        }
        let stored = target.map(|target| &target.record);
        // A delivery may have been lost, so ask GitHub about a job that seems to wait.
        let seems_to_wait =
            stored.is_none_or(|it| matches!(it.phase(), Phase::Waiting | Phase::Gated));
        let asked = match self.lookup(subject, stored)? {
            Some(lookup) if seems_to_wait => lookup.job(id).await,
            _ => Err(anyhow::anyhow!("pass its URL or --repo to have GitHub asked")),
        };

        let (record, verdict) = match (stored, asked) {
            (None, Err(why)) => return Ok(self.unknown(id, &why)),
            (Some(record), Err(_)) => (record.clone(), self.judge(record, record.phase())),
            (_, Ok((fact, client))) => {
                let mut record = stored.cloned().unwrap_or(Record::new(&fact.job));
                if record.sighting(fact.stage).is_none() {
                    record.add(&fact);
                }
                let is_counted = stored.is_some_and(|record| record.phase() == Phase::Waiting);
                let verdict = match fact.stage {
                    Stage::Queued if !is_counted => {
                        self.undelivered(&fact.job, &fact.sighting.job, &client).await
                    }
                    _ => self.judge(&record, fact.to_record().phase()),
                };
                (record, verdict)
            }
        };
        let mut explanation = Explanation::new(self.view, verdict, Some(id), record.job().cloned());
        explanation.timeline = explanation::timeline(&record, target.map(|target| &target.stored));
        Ok(explanation)
    }

    fn judge(&self, record: &Record, phase: Phase) -> Verdict {
        match (phase, record.job()) {
            (Phase::Completed, _) => verdict::completed(record),
            (Phase::Running, _) => verdict::running(self.view, record),
            (Phase::Waiting, Some(job)) => verdict::waiting(self.view, record, job),
            _ => verdict::awaiting_approval(),
        }
    }

    /// The verdict on a queued job that is not stored. Its delivery is missing only if a set would
    /// take it.
    async fn undelivered(&self, id: &JobRef, job: &Job, client: &Client) -> Verdict {
        let Some(set) = self.view.route(&id.host, job) else {
            return verdict::unmatched(self.view, &id.host, job);
        };
        let evidence = doctor::hook_problem(client).await;
        verdict::no_delivery(set, evidence.as_deref().map(sentence))
    }

    fn unknown(&self, id: u64, why: &anyhow::Error) -> Explanation {
        let answer = format!(
            "Job {id} is not in namespace {}: no set takes it, its delivery was lost, or it is long over.",
            self.view.namespace
        );
        let verdict = Verdict::held(Cause::UnknownJob, answer, sentence(&why.to_string()));
        Explanation::new(self.view, verdict, Some(id), None)
    }

    fn stored(&self, subject: &Subject) -> Result<Option<&Target>> {
        let view = self.view;
        let is_meant = |target: &&Target| subject.is(&target.record);
        if let Id::Run(_) = subject.id {
            return Ok(view
                .waiting()
                .into_iter()
                .chain(view.in_phase(Phase::Gated))
                .find(is_meant));
        }
        match view.targets.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => bail!("several GitHub hosts have a job with that id; pass its URL"),
        }
    }

    fn lookup(&self, subject: &Subject, stored: Option<&Record>) -> Result<Option<Lookup<'_>>> {
        let job = stored.and_then(Record::job);
        let from_record = || format!("https://{}/{}", stored?.host, job?.repository).parse().ok();
        let repository = match subject.repository.clone().or_else(from_record) {
            None => self.named_repository()?,
            known => known,
        };
        let enterprise = job.and_then(|job| job.enterprise.clone());
        Ok(repository.map(|repository| Lookup {
            cluster: self.cluster,
            view: self.view,
            repository,
            enterprise: enterprise.or(self.options.enterprise.clone()),
            api_url: self.options.api_url.as_ref(),
        }))
    }

    /// `--repo`, on the host that the sets serve unless it names another.
    fn named_repository(&self) -> Result<Option<GithubUrl>> {
        let Some(Repository { host, name }) = &self.options.repo else { return Ok(None) };
        let mut served = self.view.routes().map(|route| route.url.host.as_str());
        let usual = served.next().unwrap_or("github.com");
        if host.is_none() && served.any(|other| other != usual) {
            bail!("the sets serve several GitHub hosts; give --repo as a URL");
        }
        Ok(Some(format!("https://{}/{name}", host.as_deref().unwrap_or(usual)).parse()?))
    }
}
