//! Looks through repositories' open runs for jobs of which we never heard.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use startline_model::{Fact, Job, Scope, Stage, payload::WorkflowJob, routing, text::digest};
use startline_sweeper::{
    check::{self, Answer},
    scan::{RECENT_FOR, Step},
};

use crate::{
    asker::{Asker, Stop, actions, is_shown},
    memory::AreaScan,
};

/// A run with any of these statuses can hold a queued job.
const OPEN: [&str; 3] = ["queued", "in_progress", "waiting"];
const MOST_JOBS_ETAGS: usize = 200;

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    pushed_at: Option<Timestamp>,
    #[serde(default)]
    archived: bool,
    #[serde(default)]
    disabled: bool,
}

#[derive(Deserialize)]
struct Run {
    id: u64,
}

pub async fn run(asker: &Asker<'_>) -> Result<(), Stop> {
    let scanner = Scanner { asker };
    scanner.begin();
    asker.pace()?;
    asker.tolerate(scanner.note_pushes().await)?;
    while let Some(step) = scanner.state(|state| state.scan.next(Timestamp::now())) {
        asker.pace()?;
        let outcome = match &step {
            Step::Repositories { page } => scanner.list_repositories(*page).await,
            Step::Runs { repository } => scanner.list_runs(repository).await,
            Step::Jobs { repository, run } => scanner.read_jobs(repository, *run).await,
        };
        if matches!(outcome, Err(Stop::Denied(_) | Stop::Failed(_))) {
            scanner.state(|state| state.scan.failed(&step, Timestamp::now()));
        }
        asker.tolerate(outcome)?;
    }
    Ok(())
}

struct Scanner<'a> {
    asker: &'a Asker<'a>,
}

impl Scanner<'_> {
    fn state<T>(&self, act: impl FnOnce(&mut AreaScan) -> T) -> T {
        act(self.asker.pass.memory.lock().scans.get(&self.asker.area.url.to_string()))
    }

    fn begin(&self) {
        let pass = self.asker.pass;
        let routes: Vec<_> = pass
            .sets
            .iter()
            .map(|set| format!("{} {:?}", set.route.key, set.route.repositories))
            .collect();
        let routes = digest(routes.iter().map(String::as_str), 12);
        let targets = pass.targets.all();
        let jobs =
            targets.iter().filter_map(|placed| Some((&placed.target, placed.target.record.job()?)));
        let jobs = jobs
            .filter(|(target, job)| self.asker.looks_after(&target.record.host, &job.repository));
        self.state(|state| {
            for (target, job) in jobs {
                // A job at a gate can be approved at any time, however long it has been quiet.
                let at = if target.record.completed.is_some() {
                    target.stored.latest()
                } else {
                    pass.started
                };
                state.scan.saw_activity(&job.repository, at);
            }
            state.scan.begin(pass.started);
            let same_routes = state.routes == routes;
            state.jobs_etags.retain(|_, (used, _)| {
                same_routes && pass.started.duration_since(*used) < RECENT_FOR
            });
            state.routes = routes;
        });
    }

    async fn note_pushes(&self) -> Result<(), Stop> {
        let Scope::Organization(name) = &self.asker.area.url.scope else { return Ok(()) };
        let etag = self.state(|state| state.pushes_etag.clone());
        let reply = self
            .asker
            .get(&format!("/orgs/{name}/repos?sort=pushed&per_page=30"), etag.as_deref())
            .await?;
        if reply.status == 200 {
            let pushed = self.wanted(reply.json()?);
            let is_recent =
                |at: &Timestamp| self.asker.pass.started.duration_since(*at) < RECENT_FOR;
            let pushed = pushed
                .iter()
                .filter_map(|it| Some((&it.full_name, it.pushed_at.filter(is_recent)?)));
            self.state(|state| {
                pushed.for_each(|(repository, at)| state.scan.saw_activity(repository, at));
                state.pushes_etag = reply.etag().map(Into::into);
            });
        }
        Ok(())
    }

    async fn list_repositories(&self, page: u32) -> Result<(), Stop> {
        let url = &self.asker.area.url;
        let Scope::Organization(name) = &url.scope else {
            self.state(|state| state.scan.listed_repositories([url.scope.to_string()], false));
            return Ok(());
        };
        let reply = self
            .asker
            .get(&format!("/orgs/{name}/repos?sort=full_name&per_page=100&page={page}"), None)
            .await?;
        if !is_shown(&reply)? {
            return Err(Stop::Denied(format!(
                "the scan of idle repositories is off for {url}, as GitHub does not list them ({}): give the \
                 credential access to the organization's repositories (a classic token: the scope repo)",
                reply.summary()
            )));
        }
        let names = self.wanted(reply.json()?).into_iter().map(|repository| repository.full_name);
        self.state(|state| state.scan.listed_repositories(names, reply.next_page().is_some()));
        Ok(())
    }

    /// Those that can run jobs, and whose jobs some set would take.
    fn wanted(&self, mut repositories: Vec<Repository>) -> Vec<Repository> {
        let (pass, host) = (self.asker.pass, self.asker.host());
        repositories.retain(|Repository { full_name, archived, disabled, .. }| {
            let job = Job {
                repository: full_name.clone(),
                enterprise: pass.enterprise_of(host, full_name),
                ..Job::default()
            };
            let mut routes = pass.sets.iter().map(|set| &set.route);
            let has_set = routes
                .any(|route| route.url.covers(host, &job) && route.repositories.admit(full_name));
            !archived && !disabled && has_set && self.asker.looks_after(host, full_name)
        });
        repositories
    }

    async fn list_runs(&self, repository: &str) -> Result<(), Stop> {
        let mut runs = BTreeSet::new();
        for status in OPEN {
            let path = format!(
                "{}/runs?status={status}&exclude_pull_requests=true&per_page=100",
                actions(repository)
            );
            let reply = self
                .asker
                .get(&path, self.state(|state| state.no_runs_etag.clone()).as_deref())
                .await?;
            if !is_shown(&reply)? {
                return Err(self.asker.actions_denied(repository, &reply));
            }
            if reply.status == 200 {
                let listed = self.asker.all_pages::<Run>(&reply).await?;
                if listed.is_empty() {
                    self.state(|state| state.no_runs_etag = reply.etag().map(Into::into));
                }
                runs.extend(listed.iter().map(|run| run.id));
            }
        }
        self.state(|state| state.scan.listed_runs(repository, runs, Timestamp::now()));
        Ok(())
    }

    async fn read_jobs(&self, repository: &str, run: u64) -> Result<(), Stop> {
        let asked = Timestamp::now();
        let mut etag = self.state(|state| state.jobs_etags.remove(&run)).map(|(_, etag)| etag);
        let reply = self
            .asker
            .get(&format!("{}/runs/{run}/jobs?per_page=100", actions(repository)), etag.as_deref())
            .await?;
        // A run that is no longer shown was deleted since it was listed.
        if is_shown(&reply)? && reply.status != 304 {
            let mut any_waits = false;
            for job in self.asker.all_pages::<WorkflowJob>(&reply).await? {
                any_waits |= self.take_in(repository, &job, asked).await?;
            }
            etag =
                reply.etag().filter(|_| !any_waits && reply.next_page().is_none()).map(Into::into);
        }
        self.state(|state| {
            let etag = etag.filter(|_| state.jobs_etags.len() < MOST_JOBS_ETAGS);
            state.jobs_etags.extend(etag.map(|etag| (run, (asked, etag))));
            state.scan.read_jobs();
        });
        Ok(())
    }

    /// Stores what is new about the job. True if it waits for one of our runners.
    async fn take_in(
        &self,
        repository: &str,
        job: &WorkflowJob,
        asked: Timestamp,
    ) -> Result<bool, Stop> {
        let (pass, host) = (self.asker.pass, self.asker.host());
        let fact = job.as_read(host, repository, pass.enterprise_of(host, repository).as_deref());
        let known = pass.targets.of(&fact.job);
        for placed in &known {
            let update = check::settle(&placed.target.record, Answer::Job(job), asked);
            if update.is_news(&placed.target.record) {
                pass.correct(placed, &update).await?;
            }
        }
        let is_ours = self.is_ours(&fact);
        if known.is_empty() && is_ours && check::is_worth_storing(&fact, pass.namespaces) {
            // A job from after the pass began has had no time to be lost.
            if job.created_at.is_some_and(|created| created >= pass.started) {
                pass.targets.put(&fact).await?;
            } else if pass.targets.recover(&fact).await? {
                pass.report.lock().found += 1;
                tracing::info!(job = job.id, repository, "found a job of which we had not heard");
            }
        }
        Ok(is_ours && fact.stage == Stage::Queued)
    }

    fn is_ours(&self, fact: &Fact) -> bool {
        let pass = self.asker.pass;
        !routing::destinations(fact, pass.sets.iter().map(|set| &set.route), pass.namespaces)
            .is_empty()
    }
}
