//! From GitHub's JSON to a [`Fact`]. Only the fields that we use are read.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use crate::{
    Fact, GithubUrl, Job, JobRef, Sighting, Stage,
    text::{decode, printable, tidy},
};

/// The length to which names are cut. They are only for display, and a matrix job's can be very
/// long.
const LONGEST_NAME: usize = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadPayload(String);

/// A job as both a delivery and the REST API describe it.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct WorkflowJob {
    pub id: u64,
    #[serde(default, deserialize_with = "lenient")]
    pub run_id: Option<u64>,
    #[serde(default, deserialize_with = "lenient")]
    pub status: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub conclusion: Option<String>,
    #[serde(default)]
    pub labels: Option<Vec<String>>,
    #[serde(default, deserialize_with = "lenient")]
    pub name: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub workflow_name: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub runner_name: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub html_url: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub created_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "lenient")]
    pub started_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "lenient")]
    pub completed_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Action {
    #[serde(default, deserialize_with = "lenient")]
    action: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    workflow_job: WorkflowJob,
    repository: Repository,
    #[serde(default, deserialize_with = "lenient")]
    enterprise: Option<Enterprise>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    #[serde(default, deserialize_with = "lenient")]
    html_url: Option<String>,
}

#[derive(Deserialize)]
struct Enterprise {
    slug: String,
}

/// Reads an optional field as `None` if it has an unexpected type, so that the job is not lost.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(serde_json::Value::deserialize(from)?).ok())
}

/// Reads the JSON of a `workflow_job` delivery. `None` is an action that we do not know.
pub fn parse(json: &[u8]) -> Result<Option<Fact>, BadPayload> {
    let (Ok(json) | Err(json)) = &decode(json);
    // An unknown action may come with another schema, so the action is read first.
    let action = read::<Action>(json)?.action.ok_or_else(|| bad("it has no `action`"))?;
    let Some(claimed) = stage_of_action(&action) else { return Ok(None) };

    let Event { workflow_job: job, repository, enterprise } = read(json)?;
    if i64::try_from(job.id).is_err() {
        return Err(bad("`workflow_job.id` does not fit in 63 bits"));
    }
    if !repository.full_name.contains('/') {
        return Err(bad("`repository.full_name` is not of the form owner/name"));
    }
    let host = [&repository.html_url, &job.html_url]
        .into_iter()
        .find_map(|url| GithubUrl::host_of(url.as_deref()?))
        .ok_or_else(|| bad("`repository.html_url` does not name the GitHub host"))?;
    let enterprise = enterprise.map(|enterprise| enterprise.slug);
    Ok(Some(job.fact(job.stage(claimed), &host, &repository.full_name, enterprise.as_deref())))
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T, BadPayload> {
    serde_json::from_str(json).map_err(|error| bad(&printable(&error.to_string(), 200)))
}

fn bad(cause: &str) -> BadPayload {
    BadPayload(format!("the body is not a workflow_job event: {cause}"))
}

fn stage_of_action(action: &str) -> Option<Stage> {
    match action {
        "waiting" => Some(Stage::Gated),
        "queued" => Some(Stage::Queued),
        "in_progress" => Some(Stage::Started),
        "completed" => Some(Stage::Completed),
        _ => None,
    }
}

impl WorkflowJob {
    /// The fact for a job that was read from the REST API, where the status alone gives the stage.
    /// The API does not name the enterprise: pass the stored one, or the fact would erase it.
    pub fn as_read(&self, host: &str, repository: &str, enterprise: Option<&str>) -> Fact {
        let claimed = self.status.as_deref().and_then(stage_of_action).unwrap_or(Stage::Gated);
        self.fact(self.stage(claimed), host, repository, enterprise)
    }

    /// The job's stage, from both the event's action and the job's status, which can disagree.
    fn stage(&self, action: Stage) -> Stage {
        match (action, self.status.as_deref()) {
            (Stage::Queued, Some("queued") | None) => Stage::Queued,
            // The runner named in a `queued` event is not to be trusted, so this is not an
            // assignment.
            (Stage::Queued, Some("in_progress" | "completed")) => Stage::Started,
            (Stage::Queued, Some(_)) => Stage::Gated,
            (Stage::Started, _) if self.runner().is_some() => Stage::Assigned,
            (stage, _) => stage,
        }
    }

    fn runner(&self) -> Option<&str> {
        self.runner_name.as_deref().map(tidy).filter(|name| !name.is_empty())
    }

    fn fact(&self, stage: Stage, host: &str, repository: &str, enterprise: Option<&str>) -> Fact {
        let short = |text: &str| printable(text, LONGEST_NAME);
        let job = Job {
            repository: short(repository),
            enterprise: enterprise.map(short),
            labels: self.labels.iter().flatten().map(|label| short(tidy(label))).collect(),
            run_id: self.run_id.filter(|id| i64::try_from(*id).is_ok()),
            name: self.name.as_deref().map(short),
            workflow: self.workflow_name.as_deref().map(short),
        };
        // Only values that every event of a stage agrees on, or the last one to arrive would win.
        let (at, runner, conclusion) = match stage {
            Stage::Gated | Stage::Queued => (self.created_at, None, None),
            Stage::Started => (None, None, None),
            Stage::Assigned => (self.started_at, self.runner(), None),
            Stage::Completed => (self.completed_at, self.runner(), self.conclusion.as_deref()),
        };
        // A negative year is a valid timestamp here, but not to the API server.
        let at = at.filter(|at| *at >= Timestamp::UNIX_EPOCH);
        Fact {
            job: JobRef { host: host.to_owned(), id: self.id },
            stage,
            sighting: Sighting {
                job,
                at,
                runner: runner.map(short),
                conclusion: conclusion.map(short),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fact(action: &str, mut job: Value) -> Result<Option<Fact>, BadPayload> {
        job["id"] = json!(7);
        let repository =
            json!({"full_name": "acme/web", "html_url": "https://github.com/acme/web"});
        let body = json!({"action": action, "workflow_job": job, "repository": repository});
        parse(body.to_string().as_bytes())
    }

    #[test]
    fn neither_action_nor_status_decides_alone() {
        for (action, status, runner, stage, busy) in [
            ("queued", "queued", json!("r"), Stage::Queued, None),
            ("queued", "waiting", json!(null), Stage::Gated, None),
            ("queued", "in_progress", json!("r"), Stage::Started, None),
            ("waiting", "queued", json!(null), Stage::Gated, None),
            ("in_progress", "queued", json!("r"), Stage::Assigned, Some("r")),
            ("in_progress", "queued", json!(null), Stage::Started, None),
            ("in_progress", "in_progress", json!(""), Stage::Started, None),
            ("in_progress", "in_progress", json!(0), Stage::Started, None),
            ("completed", "completed", json!(""), Stage::Completed, None),
            ("completed", "completed", json!("r"), Stage::Completed, Some("r")),
        ] {
            let job = json!({"status": status, "runner_name": runner});
            let fact = fact(action, job).unwrap().unwrap();
            assert_eq!((fact.stage, fact.sighting.runner.as_deref()), (stage, busy), "{action}");
        }
    }

    #[test]
    fn odd_optional_fields_do_not_fail_a_delivery() {
        let job = json!({"name": 5, "created_at": "yesterday", "labels": ["X"], "new": {}});
        let fact = fact("queued", job).unwrap().unwrap();
        assert_eq!(
            (fact.stage, fact.sighting.job.labels.to_string()),
            (Stage::Queued, "[x]".into())
        );
    }

    #[test]
    fn an_unknown_action_may_have_any_shape() {
        assert_eq!(parse(br#"{"action": "paused", "workflow_job": 1}"#), Ok(None));
    }

    #[test]
    fn a_missing_field_is_named() {
        let error = parse(br#"{"action": "queued", "workflow_job": {"id": 1}}"#).unwrap_err();
        assert!(error.to_string().contains("missing field `repository`"), "{error}");
    }
}
