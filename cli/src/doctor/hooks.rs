//! The hooks that could tell us of a scope's jobs, and how their latest deliveries went.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use startline_github::{Client, Request};
use startline_model::{CallError, Scope};
use url::Url;

use super::finding::{Check, Finding};
use crate::{
    cause::Cause,
    delivery::{Reply, origin},
};

#[derive(Default)]
pub struct Survey {
    pub findings: Vec<Finding>,
    /// Where the hooks that should be ours point.
    pub urls: Vec<Url>,
}

struct Hook {
    /// Its REST route.
    path: String,
    name: String,
    url: Url,
    is_active: bool,
    sends_jobs: bool,
}

#[derive(Deserialize)]
struct Delivery {
    id: u64,
    guid: String,
    event: String,
    status: String,
}

/// With `wanted`, only hooks to that URL count. Without, any that sends jobs may be ours.
pub async fn survey(client: &Client, wanted: Option<&Url>) -> Survey {
    let check = Check::new(format!("Hook of {}", client.url().scope));
    let surveyed = try_survey(&check, client, wanted).await;
    surveyed
        .unwrap_or_else(|error| Survey { findings: vec![check.failed_with(error)], urls: vec![] })
}

async fn try_survey(
    check: &Check,
    client: &Client,
    wanted: Option<&Url>,
) -> Result<Survey, CallError> {
    let (mut hooks, saw_all) = list(client).await?;
    let is_wanted = |url: &Url, wanted: &Url| {
        url.as_str().trim_end_matches('/') == wanted.as_str().trim_end_matches('/')
    };
    hooks.retain(|hook| wanted.map_or(hook.sends_jobs, |wanted| is_wanted(&hook.url, wanted)));
    if hooks.iter().any(|hook| hook.is_active && hook.sends_jobs) {
        hooks.retain(|hook| hook.is_active && hook.sends_jobs);
    }
    let mut survey = Survey::default();
    for hook in hooks {
        survey.findings.push(hook.check(check, client).await?);
        survey.urls.push(hook.url);
    }
    if survey.findings.is_empty() {
        let whither = wanted.map(|url| format!(" to {}", origin(url))).unwrap_or_default();
        survey.findings.push(if saw_all {
            let fix = "add one with the event \"Workflow jobs\", unless an enterprise's or another App's does";
            check.warning(Cause::HookMissing, format!("no hook sends jobs{whither}; {fix}"))
        } else {
            check.skipped("the credential may not read hooks, which takes \"Webhooks: read\"")
        });
    }
    Ok(survey)
}

/// The App's own hook and those of the accounts, and whether we could list them all.
async fn list(client: &Client) -> Result<(Vec<Hook>, bool), CallError> {
    let scope = &client.url().scope;
    let mut hooks = Vec::new();
    if client.is_app() {
        let app: Option<Value> = get(client, "/app").await?;
        let config: Option<Value> = get(client, "/app/hook/config").await?;
        hooks.extend(app.zip(config).and_then(|(app, config)| {
            Hook::new("/app/hook".into(), "the App's hook".into(), &app, &config)
        }));
    }
    let mut accounts = vec![scope.clone()];
    if let Scope::Repository { owner, .. } = scope {
        accounts.push(Scope::Organization(owner.clone()));
    }
    let mut saw_all = true;
    for account in accounts {
        let path = format!("{}/hooks", account.api_path());
        let listed: Option<Vec<Value>> = get(client, &format!("{path}?per_page=100")).await?;
        saw_all &= listed.is_some();
        hooks.extend(listed.iter().flatten().filter_map(|hook| {
            let id = hook["id"].as_u64()?;
            Hook::new(format!("{path}/{id}"), format!("hook {id}"), hook, &hook["config"])
        }));
    }
    Ok((hooks, saw_all))
}

/// `None` if the credential may not see it.
async fn get<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>, CallError> {
    let request = Request::get(path);
    let reply = if path.starts_with("/app") {
        client.call_as_app(&request).await?
    } else {
        client.call(&request).await?
    };
    (reply.status == 200).then(|| reply.json()).transpose()
}

impl Hook {
    fn new(path: String, name: String, owner: &Value, config: &Value) -> Option<Self> {
        let url = config["url"].as_str()?.parse().ok()?;
        let mut events = owner["events"].as_array()?.iter();
        let sends_jobs = events.any(|event| event == "workflow_job" || event == "*");
        let name = format!("{name} to {}", origin(&url));
        Some(Self { path, name, url, is_active: owner["active"] != false, sends_jobs })
    }

    async fn check(&self, check: &Check, client: &Client) -> Result<Finding, CallError> {
        let name = &self.name;
        if !self.is_active {
            let message = format!("{name} is switched off; tick \"Active\" in its settings");
            return Ok(check.failed(Cause::HookInactive, message));
        }
        if !self.sends_jobs {
            let message = format!("{name} sends no jobs; select the event \"Workflow jobs\"");
            return Ok(check.failed(Cause::HookLacksEvent, message));
        }
        let log = get(client, &format!("{}/deliveries?per_page=100", self.path)).await?;
        let Some(mut log): Option<Vec<Delivery>> = log else {
            return Ok(check.skipped(format!("{name} sends jobs, but GitHub hides its deliveries")));
        };
        // A hook's first ping often comes before its secret is in place.
        log.retain(|delivery| delivery.event != "ping");
        let arrived = |guid: &str| log.iter().any(|it| it.guid == guid && it.status == "OK");
        let failed: Vec<_> = log.iter().filter(|delivery| !arrived(&delivery.guid)).collect();
        let Some(latest) = failed.first() else {
            let recent = match log.len() {
                0 => "none lately".into(),
                count => format!("the latest {count} arrived"),
            };
            return Ok(check.ok(format!("{name} sends jobs; {recent}")));
        };

        let (failed, all, why) = (failed.len(), log.len(), self.why(client, latest).await?);
        let message = format!("{failed} of the latest {all} deliveries of {name} failed: {why}");
        Ok(if latest.id == log[0].id {
            check.failed(Cause::DeliveriesFailing, message)
        } else {
            check.warning(Cause::DeliveriesFailing, format!("{message}; later ones arrived"))
        })
    }

    /// Our function's reply names the cause and the fix. Otherwise GitHub's word has to do.
    async fn why(&self, client: &Client, delivery: &Delivery) -> Result<String, CallError> {
        let details = get(client, &format!("{}/deliveries/{}", self.path, delivery.id)).await?;
        let details: Value = details.unwrap_or_default();
        Ok(match Reply::read(0, details["response"]["payload"].as_str().unwrap_or_default()) {
            Reply { outcome: Some(_), message, .. } => message,
            _ => format!("{}; check that GitHub can reach that URL", delivery.status),
        })
    }
}
