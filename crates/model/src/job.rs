//! A job's identity, and the few things about it that we keep.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Labels,
    text::{digest, is_dns_label},
};

/// A job's identity. It includes the GitHub host, since job ids are unique only per host.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobRef {
    pub host: String,
    pub id: u64,
}

impl JobRef {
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
    pub at: Option<Timestamp>,
    /// The runner that took the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// How the job ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conclusion: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_gives_a_valid_name_of_its_own() {
        let name = |host: &str| JobRef { host: host.into(), id: 7 }.target_name();
        assert_eq!(name("github.com"), "github.com-7");
        assert_ne!(name("git.test:8443"), name("git.test:9443"));
        for host in ["git.test:8443", "[::1]", "a_b.test", "../x", &"a.".repeat(200)] {
            assert!(is_dns_label(&name(host)), "{host}");
        }
    }
}
