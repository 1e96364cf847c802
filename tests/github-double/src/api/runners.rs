//! `/actions/runners` and `/actions/runner-groups`.

use serde_json::{Value, json};

use super::{Answer, Reply, Request, id};
use crate::{Caller, Runner, Scope, accounts::Repo, auth::Need, render, world::World};

impl World {
    pub(super) fn runners_route(
        &mut self,
        request: &Request,
        caller: &Caller,
        scope: &Scope,
        rest: &[&str],
    ) -> Answer {
        self.authorize(caller, scope, Need::Runners { write: request.method != "GET" })?;
        match (request.method.as_str(), rest) {
            ("GET", []) => {
                let name = request.param("name");
                let wanted =
                    |runner: &&Runner| name.as_ref().is_none_or(|name| *name == runner.name);
                let runners: Vec<_> = self.runners_in(scope).filter(wanted).collect();
                Ok(self
                    .page(request, Some("runners"), &runners, |runner| self.render_runner(runner)))
            }
            ("GET", [runner]) => {
                Ok(Reply::ok(&self.render_runner(self.runner_in(scope, id(runner)?)?)))
            }
            ("GET", ["deprecations", version]) => Ok(self.deprecations.of(version)),
            ("POST", ["generate-jitconfig"]) if self.options.is_at_least([3, 10]) => {
                self.generate_jit_config(request, scope)
            }
            ("POST", ["registration-token"]) => Ok(self.registration_token(scope)),
            ("DELETE", [runner]) => self.delete_runner(scope, id(runner)?),
            _ => Err(Reply::not_found()),
        }
    }

    fn render_runner(&self, runner: &Runner) -> Value {
        render::runner(runner, self.shows_busy(runner))
    }

    pub fn runners_in(&self, scope: &Scope) -> impl Iterator<Item = &Runner> {
        self.runners.live.values().filter(move |runner| runner.scope == *scope)
    }

    pub fn runner_in(&self, scope: &Scope, id: u64) -> Result<&Runner, Reply> {
        self.runners
            .live
            .get(&id)
            .filter(|runner| runner.scope == *scope)
            .ok_or_else(Reply::not_found)
    }

    fn generate_jit_config(&mut self, request: &Request, scope: &Scope) -> Answer {
        let body = request.json()?;
        let invalid =
            |field| Reply::error(422, &format!("Invalid request.\n\nInvalid property /{field}."));
        let longest = self.options.quirks.max_runner_name.unwrap_or(usize::MAX);
        let name = body["name"]
            .as_str()
            .filter(|name| (1..=longest).contains(&name.len()))
            .ok_or_else(|| invalid("name"))?;
        let group = body["runner_group_id"].as_u64().ok_or_else(|| invalid("runner_group_id"))?;
        let labels = serde_json::from_value::<Vec<String>>(body["labels"].clone()).ok();
        let labels = labels
            .filter(|labels| (1..=100).contains(&labels.len()))
            .ok_or_else(|| invalid("labels"))?;
        if !self.accounts.groups[scope].contains_key(&group) {
            return Err(Reply::not_found());
        }
        if self.runners_in(scope).any(|runner| runner.name == name) {
            return Err(Reply::error(
                409,
                &format!("Already exists - A runner with the name {name} already exists."),
            ));
        }
        if labels.iter().any(|label| label.chars().count() >= 256) {
            return Err(Reply::error(422, "Labels must be less than 256 characters in length"));
        }
        let runner = self.register(scope.clone(), name, group, labels);
        Ok(Reply::json(
            201,
            &json!({"runner": self.render_runner(&runner), "encoded_jit_config": self.jit_config(&runner)}),
        ))
    }

    fn delete_runner(&mut self, scope: &Scope, id: u64) -> Answer {
        let quirks = &self.options.quirks;
        let runner = match self.runner_in(scope, id) {
            Err(_) if quirks.deleting_twice_succeeds => return Ok(Reply::empty(204)),
            found => found?,
        };
        if !self.shows_busy(runner) {
            self.deregister(id);
            return Ok(Reply::empty(204));
        }
        let refusal = match &runner.name {
            name if quirks.old_busy_wording => format!("Runner \"{name}\" is still running a job"),
            name => format!("Runner {name} is currently running a job and cannot be deleted."),
        };
        Err(Reply::error(422, &format!("Bad request - {refusal}")))
    }

    pub(super) fn group_route(
        &self,
        request: &Request,
        caller: &Caller,
        scope: &Scope,
        id: u64,
        rest: &[&str],
    ) -> Answer {
        self.authorize(caller, scope, Need::Runners { write: false })?;
        let group = self.accounts.groups[scope].get(&id).ok_or_else(Reply::not_found)?;
        let is_listed = |repo: &&Repo| {
            group.admits.iter().flatten().any(|it| self.accounts.covers(it, &repo.full_name))
        };
        match rest {
            [] => Ok(Reply::ok(&self.site().group(scope, id, group))),
            ["repositories"] => {
                let repos = Vec::from_iter(self.accounts.repos.values().filter(is_listed));
                Ok(self.page(request, Some("repositories"), &repos, |repo| self.site().repo(repo)))
            }
            _ => Err(Reply::not_found()),
        }
    }

    pub(super) fn list_groups(&self, request: &Request, caller: &Caller, scope: &Scope) -> Answer {
        self.authorize(caller, scope, Need::Runners { write: false })?;
        let mut groups: Vec<_> = self.accounts.groups[scope].iter().collect();
        if let (Some(name), Scope::Org(org)) = (request.param("visible_to_repository"), scope) {
            let repo = format!("{org}/{name}");
            groups.retain(|(_, group)| {
                self.accounts.exists(&repo.as_str().into()) && self.accounts.admits(group, &repo)
            });
        }
        Ok(self.page(request, Some("runner_groups"), &groups, |&(&id, group)| {
            self.site().group(scope, id, group)
        }))
    }
}
