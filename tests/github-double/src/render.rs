//! GitHub's JSON, with every field that its schemas require.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{
    Delivery, Format, Group, Job, Runner, Scope, Status,
    accounts::{Repo, owner_of},
    hooks::Owner,
    jobs::Run,
    world::World,
};

pub(crate) const SHA: &str = "f83a356604ae3c5d03e1b46ef4d1ca77d64a90b0";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const USER_LINKS: &str = "avatar events followers following gists organizations received_events repos starred subscriptions";
const ORG_LINKS: &str = "avatar events hooks issues members public_members repos";
const RUN_LINKS: &str = "artifacts cancel check_suite jobs logs rerun workflow";
const REPO_LINKS: &str = "archive assignees blobs branches clone collaborators comments commits compare contents \
    contributors deployments downloads events forks git git_commits git_refs git_tags hooks issue_comment \
    issue_events issues keys labels languages merges milestones notifications pulls releases ssh stargazers \
    statuses subscribers subscription svn tags teams trees";

pub(crate) fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

/// Adds `url`, and a `<name>_url` under it for each of `names`.
fn linked(mut object: Value, url: &str, names: &str) -> Value {
    for name in names.split_whitespace() {
        object[format!("{name}_url")] = format!("{url}/{name}").into();
    }
    object["url"] = url.into();
    object
}

pub(crate) fn runner(runner: &Runner, busy: bool) -> Value {
    json!({
        "id": runner.id, "name": runner.name, "runner_group_id": runner.group, "ephemeral": true,
        "os": if runner.connections == 0 { "unknown" } else { "Linux" },
        "status": if runner.online { "online" } else { "offline" },
        "busy": busy, "version": runner.version,
        "labels": runner.labels.iter().map(|name| json!({"name": name, "type": "custom"})).collect::<Value>(),
    })
}

pub(crate) fn delivery(delivery: &Delivery) -> Value {
    let event = &delivery.event;
    let status = match delivery.status {
        0 => delivery.reply.clone(),
        _ if delivery.succeeded() => "OK".into(),
        code => format!("Invalid HTTP Response: {code}"),
    };
    json!({
        "id": delivery.id, "guid": event.guid, "delivered_at": time(delivery.at),
        "redelivery": delivery.redelivery, "duration": delivery.took.as_secs_f64(),
        "status": status, "status_code": delivery.status,
        "event": event.name, "action": Some(event.action).filter(|action| !action.is_empty()),
        "installation_id": event.installation, "repository_id": event.repository_id,
    })
}

/// Renders whatever links to the site or its API.
pub(crate) struct Site<'a> {
    world: &'a World,
    web: &'a str,
    api: String,
}

impl World {
    pub fn site(&self) -> Site<'_> {
        let web = &self.options.web_url;
        let api = match self.options.ghes_version {
            Some(_) => format!("{web}/api/v3"),
            None => web.replacen("://", "://api.", 1),
        };
        Site { world: self, web, api }
    }
}

impl Site<'_> {
    fn account(&self, login: &str, kind: &str) -> Value {
        let account = json!({
            "id": 1, "node_id": "U_1", "login": login, "type": kind, "site_admin": false, "gravatar_id": "",
            "html_url": format!("{}/{login}", self.web),
        });
        linked(account, &format!("{}/users/{login}", self.api), USER_LINKS)
    }

    fn enterprise(&self, slug: &str) -> Value {
        json!({
            "id": 1, "node_id": "E_1", "name": slug, "slug": slug, "created_at": LONG_AGO, "updated_at": LONG_AGO,
            "html_url": format!("{}/enterprises/{slug}", self.web), "avatar_url": format!("{}/avatar", self.web),
        })
    }

    pub fn repo(&self, repo: &Repo) -> Value {
        let name = &repo.full_name;
        let mut object = json!({
            "id": repo.id, "node_id": format!("R_{}", repo.id), "full_name": name, "name": name.rsplit('/').next(),
            "owner": self.account(repo.owner(), "Organization"), "private": !repo.public,
            "html_url": format!("{}/{name}", self.web), "default_branch": "main",
            "created_at": LONG_AGO, "updated_at": LONG_AGO, "pushed_at": time(repo.pushed_at),
        });
        let blanks = [
            ("description homepage language license mirror_url", Value::Null),
            (
                "archived disabled fork has_downloads has_issues has_pages has_projects has_wiki",
                false.into(),
            ),
            (
                "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count",
                0.into(),
            ),
        ];
        for (fields, blank) in blanks {
            fields.split(' ').for_each(|field| object[field] = blank.clone());
        }
        linked(object, &format!("{}/repos/{name}", self.api), REPO_LINKS)
    }

    pub fn job(&self, job: &Job) -> Value {
        let (id, api) = (job.id, format!("{}/repos/{}", self.api, job.repo));
        // A job that was cancelled before pickup names runner 0 and "", not null.
        let unclaimed = job.conclusion == Some("cancelled") && job.runner_id.is_none();
        json!({
            "id": id, "node_id": format!("CR_{id}"), "run_id": job.run, "run_attempt": job.attempt,
            "name": job.spec.name, "workflow_name": "CI", "head_branch": "main", "head_sha": SHA,
            "url": format!("{api}/actions/jobs/{id}"), "run_url": format!("{api}/actions/runs/{}", job.run),
            "check_run_url": format!("{api}/check-runs/{id}"),
            "html_url": format!("{}/{}/actions/runs/{}/job/{id}", self.web, job.repo, job.run),
            "status": job.status.as_str(), "conclusion": job.conclusion, "steps": [], "labels": job.spec.labels,
            "created_at": time(job.created_at), "started_at": time(job.started_at.unwrap_or(job.created_at)),
            "completed_at": job.completed_at.map(time),
            "runner_id": job.runner_id.or(unclaimed.then_some(0)),
            "runner_name": job.runner_name.as_deref().or(unclaimed.then_some("")),
            "runner_group_id": job.runner_group.as_ref().map(|(id, _)| id),
            "runner_group_name": job.runner_group.as_ref().map(|(_, name)| name),
        })
    }

    pub fn run(&self, run: &Run) -> Value {
        let jobs = &self.world.jobs;
        let status = jobs.shown_status(run);
        let passed = |job: &Job| matches!(job.conclusion, Some("success" | "skipped"));
        let conclusion = || match jobs.of_attempt(run, run.attempt).all(passed) {
            _ if run.is_cancelled => "cancelled",
            true => "success",
            false => "failure",
        };
        let mut repo = self.repo(self.world.accounts.repo(&run.repo));
        // A run carries the short form of a repository, which has no licence.
        repo.as_object_mut().map(|fields| fields.remove("license"));
        let mut head = repo.clone();
        match run.trigger {
            crate::Trigger::ForkPullRequest => head["id"] = run.id.into(),
            crate::Trigger::LostPullRequest => head = Value::Null,
            _ => {}
        }
        let object = json!({
            "id": run.id, "node_id": format!("WFR_{}", run.id), "run_number": 1, "run_attempt": run.attempt,
            "name": "CI", "display_title": "CI", "event": run.event(), "workflow_id": 1, "path": ".github/workflows/ci.yml",
            "status": status, "conclusion": (status == Status::Completed.as_str()).then(conclusion),
            "head_branch": run.branch, "head_sha": run.sha(), "head_commit": null, "pull_requests": [],
            "html_url": format!("{}/{}/actions/runs/{}", self.web, run.repo, run.id),
            "created_at": time(run.created_at), "updated_at": time(run.updated_at),
            "repository": repo, "head_repository": head,
        });
        linked(
            object,
            &format!("{}/repos/{}/actions/runs/{}", self.api, run.repo, run.id),
            RUN_LINKS,
        )
    }

    pub fn job_event(
        &self,
        job: &Job,
        action: &str,
        installation: Option<u64>,
        deploys: bool,
    ) -> Value {
        let org = owner_of(&job.repo);
        let organization = json!({"id": 1, "node_id": "O_1", "login": org, "description": null});
        let mut event = json!({
            "action": action, "workflow_job": self.job(job), "sender": self.account("octocat", "User"),
            "repository": self.repo(self.world.accounts.repo(&job.repo)),
            "organization": linked(organization, &format!("{}/orgs/{org}", self.api), ORG_LINKS),
        });
        if let Some(slug) = self.world.accounts.enterprise_of(&job.repo) {
            event["enterprise"] = self.enterprise(slug);
        }
        if let Some(id) = installation {
            event["installation"] = json!({"id": id, "node_id": format!("I_{id}")});
        }
        if deploys {
            let deployment = json!({
                "id": 1, "node_id": "DE_1", "sha": SHA, "ref": "main", "task": "deploy", "environment": "production",
                "creator": null, "payload": {}, "description": null, "created_at": LONG_AGO, "updated_at": LONG_AGO,
            });
            let url = format!("{}/repos/{}/deployments/1", self.api, job.repo);
            event["deployment"] = linked(deployment, &url, "statuses repository");
        }
        event
    }

    pub fn group(&self, scope: &Scope, id: u64, group: &Group) -> Value {
        json!({
            "id": id, "name": group.name, "default": id == 1, "inherited": false,
            "visibility": if group.admits.is_some() { "selected" } else { "all" },
            "allows_public_repositories": group.allows_public,
            "runners_url": format!("{}{}/actions/runner-groups/{id}/runners", self.api, scope.path()),
        })
    }

    pub fn hook(&self, id: u64) -> Value {
        let hook = &self.world.hooks.all[&id];
        let (kind, path) = match &hook.owner {
            Owner::Account(scope @ Scope::Repo(_)) => ("Repository", scope.path()),
            Owner::Account(scope) => ("Organization", scope.path()),
            Owner::App(_) => ("App", "/app".into()),
        };
        let content_type = if hook.format == Format::Json { "json" } else { "form" };
        let object = json!({
            "id": id, "type": kind, "name": "web", "active": hook.active, "events": hook.events,
            "config": {"url": hook.url, "content_type": content_type, "insecure_ssl": "0", "secret": "********"},
            "last_response": {"code": null, "status": "unused", "message": null},
            "created_at": LONG_AGO, "updated_at": LONG_AGO,
        });
        linked(object, &format!("{}{path}/hooks/{id}", self.api), "ping test deliveries")
    }

    fn permissions(&self, app: u64) -> Map<String, Value> {
        let granted = self.world.credentials.apps[&app]
            .permissions
            .iter()
            .filter_map(|text| text.split_once(':'));
        granted
            .chain([("metadata", "read")])
            .map(|(name, level)| (name.into(), level.into()))
            .collect()
    }

    pub fn app(&self, id: u64) -> Value {
        let hooks = self.world.hooks.all.values().filter(|hook| hook.owner == Owner::App(id));
        let events: Vec<_> = hooks.flat_map(|hook| &hook.events).collect();
        json!({
            "id": id, "node_id": format!("A_{id}"), "client_id": self.world.credentials.apps[&id].client_id,
            "slug": "runners", "name": "Runners", "description": null, "owner": self.account("acme", "Organization"),
            "external_url": self.web, "html_url": format!("{}/apps/runners", self.web),
            "permissions": self.permissions(id), "events": events,
            "created_at": LONG_AGO, "updated_at": LONG_AGO,
        })
    }

    pub fn installation(&self, id: u64) -> Value {
        let installation = &self.world.credentials.installations[&id];
        let (login, kind, selection) = match &installation.on {
            Scope::Repo(repo) => (owner_of(repo), "Organization", "selected"),
            Scope::Org(org) => (org.as_str(), "Organization", "all"),
            Scope::Enterprise(slug) => (slug.as_str(), "Enterprise", "selected"),
        };
        // The schema asks for the fields of a user and of an enterprise at once.
        let mut account = self.enterprise(login);
        if let (Some(fields), Value::Object(user)) =
            (account.as_object_mut(), self.account(login, kind))
        {
            fields.extend(user);
        }
        let object = json!({
            "id": id, "app_id": installation.app, "app_slug": "runners", "target_id": 1, "target_type": kind,
            "account": account, "repository_selection": selection, "single_file_name": null,
            "permissions": self.permissions(installation.app), "events": ["workflow_job"],
            "created_at": LONG_AGO, "updated_at": LONG_AGO, "suspended_by": null, "suspended_at": null,
        });
        linked(
            object,
            &format!("{}/app/installations/{id}", self.api),
            "access_tokens html repositories",
        )
    }
}
