//! The bodies of GitHub's replies, with only the fields that Startline reads.
//!
//! A type is our own where octocrab's rejects replies that GitHub's schema allows, lacks a field,
//! cannot be constructed outside octocrab, or keeps a secret in a plain `String`.

use jiff::Timestamp;
pub use octocrab::models::{InstallationPermissions, hooks::DeliveryDetail};
use secrecy::SecretString;
use serde::Deserialize;

/// One page of a list that GitHub wraps in an object.
#[derive(Deserialize)]
pub struct List<T> {
    #[serde(rename = "runners", alias = "runner_groups", alias = "jobs", alias = "workflow_runs")]
    pub items: Vec<T>,
}

#[derive(Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub pushed_at: Option<Timestamp>,
    #[serde(default)]
    pub archived: bool,
    #[serde(default)]
    pub disabled: bool,
}

#[derive(Deserialize)]
pub struct WorkflowRun {
    pub id: u64,
    pub status: Option<String>,
}

#[derive(Deserialize)]
pub struct RunnerDeprecation {
    pub registration_deprecates_at: Option<Timestamp>,
    pub runtime_deprecates_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct App {
    pub events: Events,
}

/// An App that was just created from a manifest. GitHub shows its secrets only this once.
#[derive(Deserialize)]
pub struct NewApp {
    pub id: u64,
    pub name: String,
    pub html_url: String,
    pub pem: SecretString,
    pub webhook_secret: Option<SecretString>,
}

#[derive(Deserialize)]
pub struct Installation {
    pub id: u64,
    pub permissions: Option<InstallationPermissions>,
}

#[derive(Deserialize)]
pub struct Hook {
    pub id: u64,
    pub active: bool,
    pub events: Events,
    pub config: Option<HookConfig>,
}

#[derive(Deserialize)]
pub struct HookConfig {
    pub url: Option<String>,
}

/// The events that a webhook or an App subscribes to.
#[derive(Deserialize)]
pub struct Events(Vec<String>);

impl Events {
    pub fn has_workflow_job(&self) -> bool {
        self.0.iter().any(|event| event == "workflow_job" || event == "*")
    }
}

/// One entry of a webhook's delivery log.
#[derive(Clone, Debug, Deserialize)]
pub struct Delivery {
    pub id: u64,
    /// The same for an event's first delivery and its redeliveries.
    pub guid: String,
    pub delivered_at: Timestamp,
    pub redelivery: bool,
    /// `OK`, or why it failed.
    pub status: String,
    pub event: String,
    pub action: Option<String>,
}
