//! A job's identity, and the few things about it that we keep.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Labels, RunnerName,
    text::{digest, is_dns_label, printable},
};

/// The length to which names are cut. They are only for display, and a matrix job's can be very
/// long.
const LONGEST_NAME: usize = 256;
/// One more than a runner can have, so that a job with too many still matches no set.
const MOST_LABELS: usize = 101;
/// 9999-12-29, from which on a time with an offset may lie beyond the last [`Timestamp`].
const END_OF_TIME: Timestamp = Timestamp::constant(253_402_041_600, 0);

/// Far above GitHub's ids, and still exact in the JSON numbers of any program.
const FIRST_OWN_ID: u64 = 1 << 52;

/// Narrows a time's schema to what a [`Timestamp`] can hold. The format `date-time` admits more.
pub(crate) fn readable_time(schema: &mut schemars::Schema) {
    let shape = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$";
    schema.insert("pattern".into(), shape.into());
    schema.insert("not".into(), serde_json::json!({"pattern": "^9999-12-(29|3)"}));
}

/// A job's identity. It includes the GitHub host, since job ids are unique only per host.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobRef {
    pub host: String,
    pub id: u64,
}

impl JobRef {
    /// Stands for the job that a runner ran, where only a listener told of it and so no id is known.
    pub fn of_runner(host: &str, runner: &RunnerName) -> Self {
        let hash = u64::from_str_radix(&digest([runner.as_str()], 13), 16).unwrap_or_default();
        Self { host: host.into(), id: FIRST_OWN_ID | hash }
    }

    /// Whether the id is GitHub's, and not from [`JobRef::of_runner`].
    pub fn has_github_id(&self) -> bool {
        self.id >> 52 != 1
    }

    /// The name of this job's ScaleTarget, such as `github.com-289782451`.
    pub fn target_name(&self) -> String {
        if self.host.len() <= 200 && self.host.split('.').all(is_dns_label) {
            format!("{}-{}", self.host, self.id)
        } else {
            format!("host-{}-{}", digest([self.host.as_str()], 12), self.id)
        }
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.target_name())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// As `owner/name`.
    pub repository: String,
    /// The enterprise's slug, when the delivery named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enterprise: Option<String>,
    /// The repository is public. Recorded only where a set refuses such jobs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
    /// The labels that the job asks for.
    #[serde(default)]
    pub labels: Labels,
    /// The workflow run that the job belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<u64>,
    /// The job's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The workflow's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflow: Option<String>,
}

/// A job as it was at one moment, in GitHub's own words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Sighting {
    #[serde(flatten)]
    pub job: Job,
    /// When GitHub says that it happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = readable_time)]
    pub at: Option<Timestamp>,
    /// The runner that took the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// How the job ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conclusion: Option<String>,
}

impl Sighting {
    /// Cut and cleaned, so that the API server takes it whatever it held.
    pub fn storable(&self) -> Self {
        let short = |text: &String| printable(text, LONGEST_NAME);
        let Self { job, at, runner, conclusion } = self;
        let job = Job {
            repository: short(&job.repository),
            enterprise: job.enterprise.as_ref().map(short),
            public: job.public,
            labels: job.labels.as_slice().iter().take(MOST_LABELS).map(short).collect(),
            run_id: job.run_id.filter(|id| i64::try_from(*id).is_ok()),
            name: job.name.as_ref().map(short),
            workflow: job.workflow.as_ref().map(short),
        };
        Self {
            job,
            at: at.filter(|at| (Timestamp::UNIX_EPOCH..END_OF_TIME).contains(at)),
            runner: runner.as_ref().map(short),
            conclusion: conclusion.as_ref().map(short),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_gives_a_valid_name_of_its_own() {
        let name = |host: &str| JobRef { host: host.into(), id: 7 }.to_string();
        assert_eq!(name("github.com"), "github.com-7");
        assert_ne!(name("git.test:8443"), name("git.test:9443"));
        for host in ["git.test:8443", "[::1]", "a_b.test", "../x", &"a.".repeat(200)] {
            assert!(is_dns_label(&name(host)), "{host}");
        }
    }
}
