//! `startline explain`: the one thing that holds a job.

mod ended;
mod explanation;
mod listened;
mod lookup;
mod remembered;
mod subject;
mod verdict;

use anyhow::{Context, Result, bail};
use startline_github::Client;
use startline_model::{GithubUrl, Job, JobRef, Phase, Record, RunnerName, Stage, Stored, Target};
use startline_report::JobRow;
use url::Url;

pub use subject::Repository;
pub use verdict::Verdict;

use crate::{
    Outcome,
    cause::Cause,
    cluster::{self, Cluster},
    doctor, history, input,
    terminal::{self, Format},
    view::{Selection, Set, View, Views},
};
use ended::Ended;
use explanation::Explanation;
use lookup::Lookup;
use remembered::Histories;
use subject::{Id, Subject};
use verdict::sentence;

#[derive(clap::Args)]
pub struct Options {
    /// The job's URL or id. A run's URL stands for its job that has waited longest
    #[arg(required_unless_present = "labels", conflicts_with = "labels")]
    job: Option<Subject>,
    /// Ask where a job with this `runs-on` would go
    #[arg(long, value_name = "A,B", requires = "repo")]
    labels: Vec<String>,
    #[command(flatten)]
    origin: Origin,
    /// GitHub's API for your own token, where it is not at the usual place
    #[arg(long, value_name = "URL", env = "GITHUB_API_URL", value_parser = input::web_url)]
    api_url: Option<Url>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    history: history::Address,
}

/// Where a job comes from.
#[derive(clap::Args)]
pub struct Origin {
    /// The job's repository, where no URL names it
    #[arg(long, value_name = "OWNER/NAME")]
    pub repo: Option<Repository>,
    /// The repository's enterprise, which only a delivery would tell
    #[arg(long, value_name = "SLUG")]
    enterprise: Option<String>,
    /// The repository is public
    #[arg(long)]
    public: bool,
}

pub async fn run(options: &Options, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let cluster = options.selection.connect(cluster).await?;
    let Views { seen: views, unseen } = options.selection.read(&cluster).await?;
    let mut explanation = match &options.job {
        Some(subject) => {
            Explainer { options, cluster: &cluster, views: &views }.real(subject).await?
        }
        None => {
            let url = options.origin.named_repository(&views)?.context("--labels needs --repo")?;
            let job = options.origin.job(&url, &options.labels);
            let (view, verdict) = where_to(&views, &url.host, &job);
            Explanation::new(view, verdict, None, Some(job))
        }
    };
    explanation.unseen = unseen;
    terminal::answer(&explanation, format, |explanation| explanation.page(&views))?;
    Ok(Outcome::success_if(explanation.verdict.advice.is_none()))
}

/// What would become of a job that is queued now, and in which namespace.
pub fn where_to<'a>(views: &'a [View], host: &str, job: &Job) -> (&'a View, Verdict) {
    let view = nearest(views, host, job);
    (view, verdict::hypothetical(view, host, job))
}

/// The namespace that gets such a job, or else the one with the set that comes nearest.
fn nearest<'a>(views: &'a [View], host: &str, job: &Job) -> &'a View {
    let sets = views.iter().flat_map(|view| view.routes().map(move |route| (view, route)));
    let nearest = || sets.min_by_key(|(_, route)| verdict::remoteness(route, host, job));
    let listening = || views.iter().find(|view| !view.listeners_for(host, job).is_empty());
    View::owner(views, host, job)
        .or_else(listening)
        .or_else(|| Some(nearest()?.0))
        .unwrap_or(&views[0])
}

impl Origin {
    pub fn job(&self, repository: &GithubUrl, labels: &[String]) -> Job {
        Job {
            repository: repository.scope.to_string(),
            enterprise: self.enterprise.clone(),
            public: self.public,
            labels: input::labels(labels).into_iter().collect(),
            ..Job::default()
        }
    }

    /// `--repo`, on the host that the sets serve unless it names another.
    pub fn named_repository(&self, views: &[View]) -> Result<Option<GithubUrl>> {
        let Some(Repository { host, name }) = &self.repo else { return Ok(None) };
        let mut served = views.iter().flat_map(View::routes).map(|route| route.url.host.as_str());
        let usual = served.next().unwrap_or("github.com");
        if host.is_none() && served.any(|other| other != usual) {
            bail!("the sets serve several GitHub hosts; give --repo as a URL");
        }
        Ok(Some(format!("https://{}/{name}", host.as_deref().unwrap_or(usual)).parse()?))
    }
}

struct Explainer<'a> {
    options: &'a Options,
    cluster: &'a Cluster,
    views: &'a [View],
}

impl Explainer<'_> {
    async fn real(&self, subject: &Subject) -> Result<Explanation> {
        let found = self.stored(subject)?;
        let target = found.map(|(_, target)| target);
        let id = match (target, subject.id) {
            (Some(target), _) => target.record.job_id,
            (None, Id::Job(id)) => id,
            (None, Id::Run(id)) => {
                let Some((view, answer)) = self.on_our_pods(subject) else {
                    bail!(
                        "no job of run {id} is known to wait here; open the job, and pass that page's URL"
                    )
                };
                let unknown = Some("For a job of it that waits, pass that job's URL.".into());
                let verdict = Verdict { unknown, ..Verdict::fine(Cause::Running, answer) };
                return Ok(Explanation::new(view, verdict, None, None));
            }
        };
        let unreadable = (self.views.iter())
            .find_map(|view| Some((view, view.unreadable.iter().find(|it| it.is_job(id))?)));
        if let (None, Some((view, object))) = (target, unreadable) {
            let answer = format!("Its ScaleTarget {} cannot be read.", object.name);
            let verdict = Verdict::held(Cause::ObjectUnreadable, answer, sentence(&object.message));
            return Ok(Explanation::new(view, verdict, Some(id), None));
        }
        let stored = target.map(|target| &target.record);
        let is_over = stored.is_none_or(|it| it.completed.is_some() || it.pod.is_some());
        let mut histories = match is_over {
            true => Histories::open(&self.options.history, self.cluster, self.views).await,
            false => Histories::default(),
        };
        if stored.is_none() {
            let is_it = |it: &JobRow| subject.is(&Record::new(&it.job_ref()));
            if let Some(row) = histories.jobs(id, is_it).await.pop() {
                return Ok(self.ended(row, None, &mut histories).await);
            }
        }
        // A delivery may have been lost, so ask GitHub about a job that seems to wait.
        let seems_to_wait =
            stored.is_none_or(|it| matches!(it.phase(), Phase::Waiting | Phase::Gated));
        let asked = match self.lookup(subject, stored)? {
            Some(lookup) if seems_to_wait => lookup.job(id).await,
            _ => Err(anyhow::anyhow!("pass its URL or --repo to have GitHub asked")),
        };

        let view = match (found, &asked) {
            (Some((view, _)), _) => view,
            (None, Ok((fact, _))) => {
                let runner = fact.sighting.runner.as_deref().and_then(RunnerName::parse);
                let has_it =
                    |view: &&View| runner.as_ref().is_some_and(|it| it.belongs_to(&view.namespace));
                (self.views.iter().find(has_it))
                    .unwrap_or_else(|| nearest(self.views, &fact.job.host, &fact.sighting.job))
            }
            (None, Err(_)) => &self.views[0],
        };
        let (record, verdict) = match (stored, asked) {
            (None, Err(why)) => return Ok(self.unknown(subject, id, &why, &histories)),
            (Some(record), Err(_)) => (record.clone(), judge(view, record, record.phase())),
            (_, Ok((fact, client))) => {
                let mut record = stored.cloned().unwrap_or(Record::new(&fact.job));
                if record.sighting(fact.stage).is_none() {
                    record.add(&fact);
                }
                let is_counted = stored.is_some_and(|record| record.phase() == Phase::Waiting);
                let verdict = match fact.stage {
                    Stage::Queued if !is_counted => {
                        undelivered(view, &fact.job, &fact.sighting.job, &client).await
                    }
                    _ => judge(view, &record, fact.to_record().phase()),
                };
                (record, verdict)
            }
        };
        let stamps = target.map(|target| &target.stored);
        if let Some(row) = self.row_of(&record, &mut histories).await {
            return Ok(self.ended(row, Some((&record, stamps)), &mut histories).await);
        }
        let mut explanation = Explanation::new(view, verdict, Some(id), record.job().cloned());
        explanation.timeline = explanation::timeline(&record, stamps);
        Ok(explanation)
    }

    /// The history has a job that only a listener knew under another id, but with the same runner.
    async fn row_of(&self, record: &Record, histories: &mut Histories) -> Option<JobRow> {
        let recorded = ended::recorded(self.views, record, self.cluster.now());
        if recorded.is_some() || record.completed.is_none() {
            return recorded;
        }
        let (run, runner) = (record.job()?.run_id?, record.runner()?);
        let row =
            histories.jobs(run, |it| it.runner == runner && !it.node.is_empty()).await.pop()?;
        Some(JobRow { job_id: record.job_id.cast_signed(), ..row })
    }

    async fn ended(
        &self,
        row: JobRow,
        known: Option<(&Record, Option<&Stored>)>,
        histories: &mut Histories,
    ) -> Explanation {
        let earlier = match row.run_id {
            Some(run) => histories.jobs(run.cast_unsigned(), |it| it.is_attempt_of(&row)).await,
            None => Vec::new(),
        };
        let view = self
            .views
            .iter()
            .find(|view| view.namespace == row.namespace)
            .unwrap_or(&self.views[0]);
        let ended = Ended::new(row, self.views, &earlier);
        let remembered = ended.record();
        let (record, stamps) = known.unwrap_or((&remembered, None));
        let mut explanation =
            Explanation::new(view, ended.verdict(), Some(record.job_id), record.job().cloned());
        explanation.timeline = explanation::timeline(record, stamps);
        explanation.namespace.clone_from(&ended.row.namespace);
        explanation.ended = Some(ended.into());
        explanation
    }

    fn unknown(
        &self,
        subject: &Subject,
        id: u64,
        why: &anyhow::Error,
        histories: &Histories,
    ) -> Explanation {
        let place = match self.views {
            [only] => format!("namespace {}", only.namespace),
            all => format!("any of {} namespaces", all.len()),
        };
        let listens = self.views.iter().flat_map(|view| &view.sets).any(Set::listens);
        let or_listened = if listens { "only a listener knows it, " } else { "" };
        let answer = format!(
            "Job {id} is not in {place}: no set takes it, {or_listened}its delivery was lost, or it is long over."
        );
        let on_pods =
            self.on_our_pods(subject).map(|(_, jobs)| format!(" {jobs}")).unwrap_or_default();
        let history = match &histories.trouble {
            Some(trouble) => format!(" The history may know it, but: {trouble}."),
            None if histories.is_missing => {
                " With history.enabled in the chart, ended jobs are kept.".into()
            }
            None => String::new(),
        };
        let verdict =
            Verdict::held(Cause::UnknownJob, answer, sentence(&why.to_string()) + &history);
        let unknown = listens.then(|| format!("{}{on_pods}", listened::NO_IDS));
        Explanation::new(&self.views[0], Verdict { unknown, ..verdict }, Some(id), None)
    }

    fn on_our_pods(&self, subject: &Subject) -> Option<(&View, String)> {
        listened::of_run(self.views, &subject.repository.as_ref()?.scope.to_string(), subject.run?)
    }

    fn stored(&self, subject: &Subject) -> Result<Option<(&View, &Target)>> {
        let all = self.views.iter().flat_map(|view| view.targets.iter().map(move |it| (view, it)));
        let meant = Vec::from_iter(all.filter(|(_, target)| subject.is(&target.record)));
        let queued = |target: &Target| target.stored.at(Stage::Queued);
        if let Id::Run(_) = subject.id {
            let is_open = |it: &Target| matches!(it.record.phase(), Phase::Waiting | Phase::Gated);
            let open = meant.into_iter().filter(|(_, target)| is_open(target));
            return Ok(open.min_by_key(|(_, it)| {
                (it.record.phase() == Phase::Gated, queued(it), it.record.job_id)
            }));
        }
        if meant.iter().any(|(_, target)| target.record.host != meant[0].1.record.host) {
            bail!("several GitHub hosts have a job with that id; pass its URL");
        }
        // A job can be in several namespaces: its runner's, and each that it was handed to.
        Ok(meant.into_iter().max_by_key(|(view, target)| {
            let runner = target.record.runner().and_then(RunnerName::parse);
            (runner.is_some_and(|it| it.belongs_to(&view.namespace)), queued(target))
        }))
    }

    fn lookup(&self, subject: &Subject, stored: Option<&Record>) -> Result<Option<Lookup<'_>>> {
        let job = stored.and_then(Record::job);
        let from_record = || format!("https://{}/{}", stored?.host, job?.repository).parse().ok();
        let repository = match subject.repository.clone().or_else(from_record) {
            None => self.options.origin.named_repository(self.views)?,
            known => known,
        };
        let enterprise = job.and_then(|job| job.enterprise.clone());
        Ok(repository.map(|repository| Lookup {
            cluster: self.cluster,
            views: self.views,
            repository,
            enterprise: enterprise.or(self.options.origin.enterprise.clone()),
            api_url: self.options.api_url.as_ref(),
        }))
    }
}

fn judge(view: &View, record: &Record, phase: Phase) -> Verdict {
    match (phase, record.job()) {
        (Phase::Completed, _) => verdict::completed(record),
        (Phase::Running, _) => verdict::running(view, record),
        (Phase::Waiting, Some(job)) => verdict::waiting(view, record, job),
        _ => verdict::awaiting_approval(),
    }
}

/// The verdict on a queued job that is not stored. Its delivery is missing only if a set would take
/// it, and none listens for it.
async fn undelivered(view: &View, id: &JobRef, job: &Job, client: &Client) -> Verdict {
    if let Some(verdict) = listened::waiting(view, &id.host, job) {
        return verdict;
    }
    let Some(set) = view.would_route(&id.host, job) else {
        return verdict::unmatched(view, &id.host, job);
    };
    let evidence = doctor::hook_problem(client).await;
    verdict::no_delivery(view, set, evidence.as_deref().map(sentence))
}
