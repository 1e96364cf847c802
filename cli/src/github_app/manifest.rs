//! The App that we ask GitHub for.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use startline_model::{Scope, text::tidy};
use url::Url;

use super::Options;

/// GitHub's limit.
const LONGEST_NAME: usize = 34;

pub struct Permission {
    name: &'static str,
    pub level: &'static str,
    /// As GitHub's settings call it.
    pub title: &'static str,
    pub purpose: &'static str,
}

pub struct Manifest {
    pub name: String,
    pub permissions: Vec<Permission>,
    pub webhook_url: Option<Url>,
    /// GitHub's page that takes the manifest.
    pub form_url: Url,
    homepage: Url,
}

impl Manifest {
    pub fn new(options: &Options) -> Result<Self> {
        let (owner, runners, hooks) = match &options.url.scope {
            Scope::Enterprise(_) => bail!(
                "GitHub does not let Apps manage an enterprise's runners; use a classic token with \
                 the scope manage_runners:enterprise, or an App for each organization"
            ),
            Scope::Organization(_) if options.personal => {
                bail!(
                    "a personal account has runners only in its repositories; give the URL of one"
                )
            }
            Scope::Organization(owner) => (
                owner,
                ("organization_self_hosted_runners", "Self-hosted runners"),
                "organization_hooks",
            ),
            Scope::Repository { owner, .. } => {
                (owner, ("administration", "Administration"), "repository_hooks")
            }
        };
        let permission = |(name, title), level, purpose| Permission { name, level, title, purpose };
        let mut permissions = vec![
            permission(runners, "write", "Register and remove runners"),
            permission(("actions", "Actions"), "read", "Hear of jobs, and look them up"),
            permission(("metadata", "Metadata"), "read", "List repositories"),
        ];
        // An App can always read the deliveries of its own hook.
        if options.webhook_url.is_none() {
            permissions.push(permission((hooks, "Webhooks"), "read", "Recover failed deliveries"));
        }

        let name = match options.name.as_deref().map(tidy) {
            None => format!("Startline for {owner}").chars().take(LONGEST_NAME).collect(),
            Some(name) if (1..=LONGEST_NAME).contains(&name.chars().count()) => name.to_owned(),
            Some(_) => bail!("--name must have 1 to {LONGEST_NAME} characters"),
        };
        let homepage: Url = options.url.to_string().parse()?;
        let account =
            if options.personal { String::new() } else { format!("/organizations/{owner}") };
        let form_url = homepage.join(&format!("{account}/settings/apps/new"))?;
        Ok(Self { name, permissions, webhook_url: options.webhook_url.clone(), form_url, homepage })
    }

    pub fn json(&self, redirect_url: &str) -> Value {
        let permissions: Value = self.permissions.iter().map(|it| (it.name, it.level)).collect();
        let mut manifest = json!({
            "name": self.name,
            "description": "Gives each GitHub Actions job a fresh runner on Kubernetes.",
            "url": self.homepage.as_str(),
            "redirect_url": redirect_url,
            "public": false,
            "default_permissions": permissions,
        });
        if let Some(url) = &self.webhook_url {
            manifest["hook_attributes"] = json!({"url": url.as_str(), "active": true});
            manifest["default_events"] = json!(["workflow_job"]);
        }
        manifest
    }
}
