//! Searches repositories' open workflow runs for jobs whose events never arrived.

use std::collections::BTreeSet;

use jiff::Timestamp;
use startline_github::{
    models::Repository,
    routes::{self, Content},
};
use startline_model::{Job, Scope, Stage, payload::WorkflowJob, routing, text::digest};

use crate::{
    check::{self, Answer},
    client::BudgetedClient,
    error::Error,
    pass::Pass,
    report::Counter,
    scan::{RECENT_FOR, Step},
    state::ScanState,
    targets::NamespacedTarget,
};

/// The statuses of a run that can have a queued job.
const OPEN: [&str; 3] = ["queued", "in_progress", "waiting"];
const MOST_JOBS_ETAGS: usize = 200;

pub async fn run(github: &BudgetedClient<'_>) -> Result<(), Error> {
    let scanner = Scanner { github, pass: github.pass() };
    scanner.begin();
    github.check_budget()?;
    github.tolerate(scanner.read_pushes().await)?;
    while let Some(step) = scanner.state(|state| state.scan.next(Timestamp::now())) {
        github.check_budget()?;
        let result = match &step {
            Step::Repositories { page } => scanner.list_repositories(*page).await,
            Step::Runs { repository } => scanner.list_runs(repository).await,
            Step::Jobs { repository, run } => scanner.read_jobs(repository, *run).await,
        };
        if matches!(result, Err(Error::Forbidden(_) | Error::Failed(_))) {
            scanner.state(|state| state.scan.failed(&step, Timestamp::now()));
        }
        github.tolerate(result)?;
    }
    Ok(())
}

struct Scanner<'a> {
    github: &'a BudgetedClient<'a>,
    pass: &'a Pass<'a>,
}

impl Scanner<'_> {
    fn state<T>(&self, act: impl FnOnce(&mut ScanState) -> T) -> T {
        act(self.pass.state().scan(&self.github.url().to_string()))
    }

    /// Marks the repositories that have targets as active, and drops outdated ETags.
    fn begin(&self) {
        let (started, targets) = (self.pass.started(), self.pass.targets().all());
        let routes =
            self.pass.routes().map(|route| format!("{} {:?}", route.key, route.repositories));
        let routes = digest(Vec::from_iter(routes).iter().map(String::as_str), 12);
        self.state(|state| {
            for NamespacedTarget { target, .. } in &targets {
                if let Some(job) = target.record.job()
                    && self.github.is_responsible_for(&target.record.host, &job.repository)
                {
                    // An open job counts as activity now: it can be approved at any time.
                    let is_open = target.record.completed.is_none();
                    let at = if is_open { started } else { target.stored.latest() };
                    state.scan.saw_activity(&job.repository, at);
                }
            }
            state.scan.begin(started);
            let same_routes = state.routes == routes;
            let is_current = |used| same_routes && started.duration_since(used) < RECENT_FOR;
            state.jobs_etags.retain(|_, (used, _)| is_current(*used));
            state.routes = routes;
        });
    }

    /// Marks the repositories with a recent push as active.
    async fn read_pushes(&self) -> Result<(), Error> {
        let Scope::Organization(name) = &self.github.url().scope else { return Ok(()) };
        let etag = self.state(|state| state.pushes_etag.clone());
        let route = routes::pushed_repositories(name).if_none_match(etag.as_deref());
        let response = self.github.get(route).await?;
        let Some(pushed) = response.ok()? else { return Ok(()) };
        let is_recent = |at: &Timestamp| self.pass.started().duration_since(*at) < RECENT_FOR;
        for repository in pushed.iter().filter(|it| self.is_wanted(it)) {
            if let Some(at) = repository.pushed_at.filter(is_recent) {
                self.state(|state| state.scan.saw_activity(&repository.full_name, at));
            }
        }
        self.state(|state| state.pushes_etag = response.etag().map(Into::into));
        Ok(())
    }

    async fn list_repositories(&self, page: u32) -> Result<(), Error> {
        let url = self.github.url();
        let Scope::Organization(name) = &url.scope else {
            self.state(|state| state.scan.listed_repositories([url.scope.to_string()], false));
            return Ok(());
        };
        let response = self.github.get(routes::repositories(name, page)).await?;
        let Some(mut listed) = response.visible()? else {
            return Err(Error::Forbidden(format!(
                "the scan of idle repositories is off for {url}, as GitHub does not list them ({}): give the \
                 credential access to the organization's repositories (a classic token: the scope repo)",
                response.summary()
            )));
        };
        listed.retain(|repository| self.is_wanted(repository));
        let names = listed.into_iter().map(|repository| repository.full_name);
        self.state(|state| state.scan.listed_repositories(names, response.next().is_some()));
        Ok(())
    }

    /// Whether the repository can run jobs, and some set would take them.
    fn is_wanted(&self, Repository { full_name, archived, disabled, .. }: &Repository) -> bool {
        let host = &self.github.url().host;
        let enterprise = self.pass.state().enterprise(host, full_name);
        let job = Job { repository: full_name.clone(), enterprise, ..Job::default() };
        let has_set = (self.pass.routes())
            .any(|route| route.url.covers(host, &job) && route.repositories.admit(full_name));
        !archived && !disabled && has_set && self.github.is_responsible_for(host, full_name)
    }

    async fn list_runs(&self, repository: &str) -> Result<(), Error> {
        let mut runs = BTreeSet::new();
        for status in OPEN {
            let etag = self.state(|state| state.no_runs_etag.clone());
            let route = routes::runs(repository, status).if_none_match(etag.as_deref());
            let response = self.github.get(route).await?;
            let listed = match response.content()? {
                Content::Hidden => {
                    return Err(self.github.actions_forbidden(repository, &response));
                }
                Content::NotModified => continue,
                Content::Modified(first) => self.github.all_pages(first, response.next()).await?,
            };
            if listed.is_empty() {
                self.state(|state| state.no_runs_etag = response.etag().map(Into::into));
            }
            runs.extend(listed.iter().map(|run| run.id));
        }
        self.state(|state| state.scan.listed_runs(repository, runs, Timestamp::now()));
        Ok(())
    }

    async fn read_jobs(&self, repository: &str, run: u64) -> Result<(), Error> {
        let asked = Timestamp::now();
        let mut etag = self.state(|state| state.jobs_etags.remove(&run)).map(|(_, etag)| etag);
        let route = routes::latest_jobs(repository, run).if_none_match(etag.as_deref());
        let response = self.github.get(route).await?;
        // A hidden run was deleted since it was listed.
        if let Content::Modified(first) = response.content()? {
            let mut any_waits = false;
            for job in self.github.all_pages(first, response.next()).await? {
                any_waits |= self.store_job(repository, &job, asked).await?;
            }
            let can_skip = !any_waits && response.next().is_none();
            etag = response.etag().filter(|_| can_skip).map(Into::into);
        }
        self.state(|state| {
            let etag = etag.filter(|_| state.jobs_etags.len() < MOST_JOBS_ETAGS);
            state.jobs_etags.extend(etag.map(|etag| (run, (asked, etag))));
            state.scan.read_jobs();
        });
        Ok(())
    }

    /// Stores what is new about the job. True if it waits for one of our runners.
    async fn store_job(
        &self,
        repository: &str,
        job: &WorkflowJob,
        asked: Timestamp,
    ) -> Result<bool, Error> {
        let (pass, targets, host) = (self.pass, self.pass.targets(), &self.github.url().host);
        let enterprise = pass.state().enterprise(host, repository);
        let fact = job.as_read(host, repository, enterprise.as_deref());
        let known = targets.of(&fact.job);
        for stored in &known {
            let update = check::settle(&stored.target.record, Answer::Job(job), asked);
            if update.is_news(&stored.target.record) {
                pass.correct(stored, &update).await?;
            }
        }
        let is_ours = !routing::destinations(&fact, pass.routes(), targets.namespaces()).is_empty();
        if known.is_empty() && is_ours && check::is_worth_storing(&fact, targets.namespaces()) {
            // A job created during this pass is not counted as lost: its delivery may be under way.
            if job.created_at.is_some_and(|created| created >= pass.started()) {
                targets.put(&fact).await?;
            } else if targets.recover(&fact).await? {
                pass.report().count(Counter::Found);
                tracing::info!(job = job.id, repository, "found a job of which we had not heard");
            }
        }
        Ok(is_ours && fact.stage == Stage::Queued)
    }
}
