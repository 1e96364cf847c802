//! Starting a run's next attempt.

use serde_json::json;

use crate::{Client, Error, Request, routes::actions_path};

/// What to run again. The jobs that depend on it always run too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Again {
    Job(u64),
    FailedJobsOf(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RerunAnswer {
    Started,
    /// The run has not ended, or its next attempt has begun.
    NotNow,
    /// The credential may not write to the repository's Actions. With GitHub's words.
    Denied(String),
    /// GitHub will not, as for a run that is too old. With its words.
    Never(String),
}

impl Client {
    /// Safe to repeat while the run goes on, and for [`Again::Job`] at any time: GitHub refuses then.
    pub async fn rerun(&self, repository: &str, what: Again) -> Result<RerunAnswer, Error> {
        let path = match what {
            Again::Job(id) => format!("jobs/{id}/rerun"),
            Again::FailedJobsOf(run) => format!("runs/{run}/rerun-failed-jobs"),
        };
        let reply = self.call(&Request::post(actions_path(repository, &path), json!({}))).await?;
        let said = reply.summary();
        let says = |words: &[&str]| words.iter().any(|it| said.to_lowercase().contains(it));
        // All of these share one status, so only GitHub's words tell them apart.
        Ok(match reply.status {
            201 => RerunAnswer::Started,
            403 if says(&["already running"]) => RerunAnswer::NotNow,
            403 if says(&["not accessible", "must have", "permission"]) => {
                RerunAnswer::Denied(said)
            }
            404 => RerunAnswer::Denied(said),
            403 | 409 | 410 | 422 => RerunAnswer::Never(said),
            _ => return Err(reply.unexpected()),
        })
    }
}
