//! The hooks that could tell us of a scope's jobs, and how their latest deliveries went.

use startline_github::{
    Client,
    models::{Delivery, Events, HookConfig},
    routes::{self, HookRef},
};
use startline_model::{CallError, Scope};
use url::Url;

use super::finding::{Check, Finding};
use crate::{
    cause::Cause,
    delivery::{Reply, origin},
};

#[derive(Default)]
pub struct HookReport {
    pub findings: Vec<Finding>,
    /// Where the hooks that should be ours point.
    pub urls: Vec<Url>,
}

struct Hook {
    id: HookRef,
    name: String,
    url: Url,
    is_active: bool,
    sends_jobs: bool,
}

/// Checks the scope's hooks: those that point at `wanted`, or else all that send jobs.
pub async fn check(client: &Client, wanted: Option<&Url>) -> HookReport {
    let check = Check::new(format!("Hook of {}", client.url().scope));
    let result = try_check(&check, client, wanted).await;
    result.unwrap_or_else(|error| HookReport {
        findings: vec![check.failed_with(error)],
        urls: vec![],
    })
}

async fn try_check(
    check: &Check,
    client: &Client,
    wanted: Option<&Url>,
) -> Result<HookReport, CallError> {
    let (mut hooks, saw_all) = list(client).await?;
    let is_wanted = |url: &Url, wanted: &Url| {
        url.as_str().trim_end_matches('/') == wanted.as_str().trim_end_matches('/')
    };
    hooks.retain(|hook| wanted.map_or(hook.sends_jobs, |wanted| is_wanted(&hook.url, wanted)));
    if hooks.iter().any(|hook| hook.is_active && hook.sends_jobs) {
        hooks.retain(|hook| hook.is_active && hook.sends_jobs);
    }
    let mut report = HookReport::default();
    for hook in hooks {
        report.findings.push(hook.check(check, client).await?);
        report.urls.push(hook.url);
    }
    if report.findings.is_empty() {
        let to = wanted.map(|url| format!(" to {}", origin(url))).unwrap_or_default();
        report.findings.push(if saw_all {
            let fix = "add one with the event \"Workflow jobs\", unless an enterprise's or another App's does";
            check.warning(Cause::HookMissing, format!("no hook sends jobs{to}; {fix}"))
        } else {
            check.skipped("the credential may not read hooks, which takes \"Webhooks: read\"")
        });
    }
    Ok(report)
}

/// The App's own hook and those of the accounts, and whether we could list them all.
async fn list(client: &Client) -> Result<(Vec<Hook>, bool), CallError> {
    let scope = &client.url().scope;
    let mut hooks = Vec::new();
    if client.is_app() {
        let app = client.get(&routes::app()).await?.ok()?;
        let config = client.get(&routes::app_hook_config()).await?.ok()?;
        hooks.extend(app.and_then(|app| Hook::new(HookRef::App, true, &app.events, config)));
    }
    let mut accounts = vec![scope.clone()];
    if let Scope::Repository { owner, .. } = scope {
        accounts.push(Scope::Organization(owner.clone()));
    }
    let mut saw_all = true;
    for account in accounts {
        let listed = client.get(&routes::hooks(&account)).await?.ok()?;
        saw_all &= listed.is_some();
        hooks.extend(listed.into_iter().flatten().filter_map(|hook| {
            let id = HookRef::Account(account.clone(), hook.id);
            Hook::new(id, hook.active, &hook.events, hook.config)
        }));
    }
    Ok((hooks, saw_all))
}

impl Hook {
    /// `None` for a hook without a valid URL.
    fn new(
        id: HookRef,
        is_active: bool,
        events: &Events,
        config: Option<HookConfig>,
    ) -> Option<Self> {
        let url = config?.url?.parse().ok()?;
        let name = match &id {
            HookRef::App => format!("the App's hook to {}", origin(&url)),
            HookRef::Account(_, id) => format!("hook {id} to {}", origin(&url)),
        };
        Some(Self { id, name, url, is_active, sends_jobs: events.has_workflow_job() })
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
        let Some(mut log) = client.get(&routes::deliveries(&self.id, None)).await?.ok()? else {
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

    /// Why a delivery failed: our function's reply if it answered, or else GitHub's status.
    async fn why(&self, client: &Client, delivery: &Delivery) -> Result<String, CallError> {
        let detail = client.get(&routes::delivery(&self.id, delivery.id)).await?.ok()?;
        Ok(match Reply::read(0, &detail.and_then(|it| it.response.payload).unwrap_or_default()) {
            Reply { outcome: Some(_), message, .. } => message,
            _ => format!("{}; check that GitHub can reach that URL", delivery.status),
        })
    }
}
