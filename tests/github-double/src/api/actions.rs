//! Repositories, and their runs and jobs.

use std::cmp::Reverse;

use serde_json::json;

use super::{Answer, Reply, Request, id};
use crate::{Caller, Scope, accounts::Repo, auth::Need, jobs::Run, world::World};

const MOST_FILTERED_RUNS: usize = 1_000;

impl World {
    pub(super) fn rerun_route(&mut self, caller: &Caller, repo: &str, rest: &[&str]) -> Answer {
        self.authorize(caller, &repo.into(), Need::Actions { write: true })?;
        let (run, job) = match rest {
            ["jobs", job, "rerun"] => {
                let job = self.jobs.all.get(&id(job)?).ok_or_else(Reply::not_found)?;
                (job.run, Some((job.id, job.attempt)))
            }
            ["runs", run, "rerun-failed-jobs"] => (id(run)?, None),
            _ => return Err(Reply::not_found()),
        };
        let found = self.jobs.runs.get(&run).filter(|run| run.repo.eq_ignore_ascii_case(repo));
        let found = found.ok_or_else(Reply::not_found)?;
        if self.jobs.shown_status(found) != "completed" {
            return Err(Reply::error(
                403,
                "The workflow run containing this job is already running",
            ));
        }
        match job {
            Some((_, attempt)) if attempt != found.attempt => {
                return Err(Reply::error(403, "Only jobs from the current attempt can be re-run"));
            }
            Some((id, _)) => self.rerun(run, |job| job.id == id),
            None => self.rerun(run, |job| job.conclusion != Some("success")),
        };
        Ok(Reply::json(201, &json!({})))
    }

    pub(super) fn actions_route(
        &self,
        request: &Request,
        caller: &Caller,
        repo: &str,
        rest: &[&str],
    ) -> Answer {
        self.authorize(caller, &repo.into(), Need::Actions { write: false })?;
        let run = |run| {
            let found = self.jobs.runs.get(&id(run)?);
            found.filter(|run| run.repo.eq_ignore_ascii_case(repo)).ok_or_else(Reply::not_found)
        };
        match (request.method.as_str(), rest) {
            ("GET", ["jobs", job]) => {
                let job =
                    self.jobs.all.get(&id(job)?).filter(|job| job.repo.eq_ignore_ascii_case(repo));
                Ok(Reply::ok(&self.site().job(job.ok_or_else(Reply::not_found)?)))
            }
            ("GET", ["runs"] | ["workflows", "1", "runs"]) => Ok(self.list_runs(request, repo)),
            ("GET", ["runs", number]) => Ok(Reply::ok(&self.site().run(run(number)?))),
            ("GET", ["runs", number, "jobs"]) => {
                let run = run(number)?;
                let all = request.param("filter").as_deref() == Some("all");
                Ok(self.list_jobs(request, run, (!all).then_some(run.attempt.into())))
            }
            ("GET", ["runs", number, "attempts", attempt, "jobs"]) => {
                Ok(self.list_jobs(request, run(number)?, Some(id(attempt)?)))
            }
            _ => Err(Reply::not_found()),
        }
    }

    fn list_runs(&self, request: &Request, repo: &str) -> Reply {
        let mut runs: Vec<_> = self
            .jobs
            .runs
            .values()
            .rev()
            .filter(|run| run.repo.eq_ignore_ascii_case(repo))
            .collect();
        if let Some(branch) = request.param("branch") {
            runs.retain(|run| run.branch == branch);
        }
        if let Some(status) = request.param("status") {
            runs.retain(|run| self.jobs.shown_status(run) == status);
            runs.truncate(MOST_FILTERED_RUNS);
        }
        self.page(request, Some("workflow_runs"), &runs, |run| self.site().run(run))
    }

    fn list_jobs(&self, request: &Request, run: &Run, attempt: Option<u64>) -> Reply {
        let jobs = run.jobs.iter().map(|id| &self.jobs.all[id]);
        let jobs: Vec<_> = jobs
            .filter(|job| attempt.is_none_or(|attempt| attempt == u64::from(job.attempt)))
            .collect();
        self.page(request, Some("jobs"), &jobs, |job| self.site().job(job))
    }

    pub(super) fn get_repo(&self, caller: &Caller, repo: &str) -> Answer {
        self.authorize(caller, &repo.into(), Need::Metadata)?;
        Ok(Reply::ok(&self.site().repo(self.accounts.repo(repo))))
    }

    pub(super) fn org_repos(&self, request: &Request, caller: &Caller, org: &Scope) -> Answer {
        self.authorize(caller, org, Need::Metadata)?;
        let mut repos = self.visible_repos(caller);
        repos.retain(|repo| self.accounts.covers(org, &repo.full_name));
        match request.param("sort").as_deref() {
            Some("pushed") => repos.sort_by_key(|repo| Reverse(repo.pushed_at)),
            Some("full_name") => {}
            _ => repos.sort_by_key(|repo| Reverse(repo.id)),
        }
        Ok(self.page(request, None, &repos, |repo| self.site().repo(repo)))
    }

    pub(super) fn installation_repos(&self, request: &Request, caller: &Caller) -> Answer {
        if !matches!(caller, Caller::Installation(_)) {
            return Err(Reply::error(
                403,
                "You must authenticate with an installation access token",
            ));
        }
        Ok(self.page(request, Some("repositories"), &self.visible_repos(caller), |repo| {
            self.site().repo(repo)
        }))
    }

    fn visible_repos(&self, caller: &Caller) -> Vec<&Repo> {
        let visible = |repo: &&Repo| {
            self.authorize(caller, &repo.full_name.as_str().into(), Need::Metadata).is_ok()
        };
        self.accounts.repos.values().filter(visible).collect()
    }
}
