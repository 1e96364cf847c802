//! The bodies of GitHub's replies, with only the fields that Startline reads.
//!
//! A type is our own where octocrab's rejects replies that GitHub's schema allows, lacks a field,
//! cannot be constructed outside octocrab, or keeps a secret in a plain `String`.
//!
//! A list leaves out the items that cannot be read, so an item requires as few fields as it can.

use jiff::Timestamp;
pub use octocrab::models::{InstallationPermissions, hooks::DeliveryDetail};
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use startline_model::{
    json::{or_default, readable_items},
    payload::WorkflowJob,
};

/// One page of a list that GitHub wraps in an object.
#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub struct List<T> {
    #[serde(rename = "runners", alias = "runner_groups", alias = "jobs", alias = "workflow_runs")]
    #[serde(alias = "repositories", deserialize_with = "readable_items")]
    pub items: Vec<T>,
}

#[derive(Deserialize)]
pub struct Repository {
    pub full_name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub pushed_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "or_default")]
    pub archived: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub disabled: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub private: Option<bool>,
}

#[derive(Deserialize)]
pub struct RunnerGroup {
    /// `selected` if it admits only the repositories that it lists.
    pub visibility: String,
}

#[derive(Deserialize)]
pub struct WorkflowRun {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub status: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub updated_at: Option<Timestamp>,
}

/// A workflow run, with all that decides whether a job of it is run again.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Run {
    pub id: u64,
    pub workflow_id: u64,
    pub event: String,
    #[serde(default, deserialize_with = "or_default")]
    pub run_attempt: u32,
    #[serde(default, deserialize_with = "or_default")]
    pub status: String,
    #[serde(default, deserialize_with = "or_default")]
    pub conclusion: String,
    /// Of the workflow's file.
    #[serde(default, deserialize_with = "or_default")]
    pub path: String,
    #[serde(default, deserialize_with = "or_default")]
    pub head_branch: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub head_repository: Option<RepositoryId>,
}

/// A workflow run, with all that tells whose code it ran.
#[derive(Deserialize)]
pub struct RunOrigin {
    pub event: String,
    pub head_sha: String,
    #[serde(default, deserialize_with = "or_default")]
    pub head_branch: Option<String>,
    pub repository: RepositoryId,
    /// GitHub leaves it out once a fork is deleted.
    #[serde(default, deserialize_with = "or_default")]
    pub head_repository: Option<RepositoryId>,
}

#[derive(Deserialize)]
pub struct DefaultBranch {
    pub default_branch: String,
}

#[derive(Deserialize)]
pub struct GitRef {
    pub object: GitObject,
}

#[derive(Deserialize)]
pub struct GitObject {
    pub sha: String,
}

#[derive(Deserialize)]
pub struct Comparison {
    /// How the head stands to the base: `behind`, `identical`, `ahead` or `diverged`.
    pub status: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct RepositoryId {
    pub id: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct AttemptJob {
    pub run_attempt: u32,
    pub job: WorkflowJob,
}

/// Read twice, since the lenient fields of a job cannot be flattened.
impl TryFrom<Box<RawValue>> for AttemptJob {
    type Error = serde_json::Error;

    fn try_from(json: Box<RawValue>) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Attempt {
            #[serde(default, deserialize_with = "or_default")]
            run_attempt: u32,
        }
        let Attempt { run_attempt } = serde_json::from_str(json.get())?;
        Ok(Self { run_attempt, job: serde_json::from_str(json.get())? })
    }
}

#[derive(Deserialize)]
pub struct RunnerDeprecation {
    #[serde(default, deserialize_with = "or_default")]
    pub registration_deprecates_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "or_default")]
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
    #[serde(default, deserialize_with = "or_default")]
    pub permissions: Option<InstallationPermissions>,
}

#[derive(Deserialize)]
pub struct Hook {
    pub id: u64,
    pub active: bool,
    pub events: Events,
    #[serde(default, deserialize_with = "or_default")]
    pub config: Option<HookConfig>,
}

#[derive(Deserialize)]
pub struct HookConfig {
    pub url: Option<String>,
}

/// The events that a webhook or an App subscribes to.
#[derive(Deserialize)]
pub struct Events(#[serde(deserialize_with = "readable_items")] Vec<String>);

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
    #[serde(default, deserialize_with = "or_default")]
    pub delivered_at: Timestamp,
    #[serde(default, deserialize_with = "or_default")]
    pub redelivery: bool,
    /// `OK`, or why it failed.
    #[serde(default, deserialize_with = "or_default")]
    pub status: String,
    pub event: String,
    #[serde(default, deserialize_with = "or_default")]
    pub action: Option<String>,
}
