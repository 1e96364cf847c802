//! One message of a session: the scale set's statistics, and what has happened to its jobs.

use serde_json::Value;
use startline_model::{Job, JobChange, JobMessage, Statistics, json::mend};

use super::fields::Fields;

const JOB_MESSAGES: &str = "RunnerScaleSetJobMessages";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub id: i64,
    pub statistics: Option<Statistics>,
    /// Without those of unknown types.
    pub jobs: Vec<JobMessage>,
    /// What could not be read. The message must be acknowledged all the same, or it would block
    /// the queue.
    pub fault: Option<String>,
}

impl Message {
    pub(super) fn read(message: Fields) -> Option<Self> {
        let (jobs, fault) = match items(message) {
            Ok(items) => {
                let odd = items.iter().any(|it| Fields(it).get("messageType").raw().is_none());
                let jobs = items.iter().map(Fields).filter_map(job_message).collect();
                (jobs, odd.then(|| "an item of its body has no messageType".into()))
            }
            Err(fault) => (Vec::new(), Some(fault)),
        };
        let id = message.get("messageId").0.as_i64()?;
        Some(Self { id, statistics: statistics(message), jobs, fault })
    }

    /// The jobs that stay where they are until they are acquired.
    pub fn available(&self) -> Vec<i64> {
        let request = |job: &JobMessage| match job.change {
            JobChange::Available(request) => Some(request),
            _ => None,
        };
        self.jobs.iter().filter_map(request).collect()
    }
}

pub(super) fn statistics(parent: Fields) -> Option<Statistics> {
    let all = parent.get("statistics");
    let count = |name| all.get(name).id().map_or(0, |count| count.min(i32::MAX as u64) as usize);
    all.0.is_object().then(|| Statistics {
        available: count("totalAvailableJobs"),
        assigned: count("totalAssignedJobs"),
        running: count("totalRunningJobs"),
    })
}

fn items(message: Fields) -> Result<Vec<Value>, String> {
    let kind = message.get("messageType").text().unwrap_or(JOB_MESSAGES.into());
    if !kind.eq_ignore_ascii_case(JOB_MESSAGES) {
        return Err(format!("its type is {kind:?}"));
    }
    let items = match message.get("body").0 {
        Value::Null => Some(None),
        Value::String(body) if body.is_empty() => Some(None),
        Value::String(body) => serde_json::from_str(&mend(body)).ok(),
        _ => None,
    };
    items.map(Option::unwrap_or_default).ok_or_else(|| "its body is not a JSON list".into())
}

fn job_message(item: Fields) -> Option<JobMessage> {
    let request = item.get("runnerRequestId").0.as_i64().unwrap_or_default();
    let change = match item.get("messageType").raw()?.to_lowercase().as_str() {
        "jobavailable" => JobChange::Available(request),
        "jobassigned" => JobChange::Assigned,
        "jobstarted" => JobChange::Started,
        "jobcompleted" => JobChange::Completed,
        _ => return None,
    };
    let names = ["ownerName", "repositoryName"].map(|field| item.get(field).text());
    // It reads `acme/api/.github/workflows/ci.yml@refs/heads/main`.
    let workflow = item.get("jobWorkflowRef").text();
    let workflow = workflow.and_then(|it| Some(it.split('@').next()?.rsplit('/').next()?.into()));
    let job = Job {
        repository: Vec::from_iter(names.into_iter().flatten()).join("/"),
        run_id: item.get("workflowRunId").id(),
        name: item.get("jobDisplayName").text(),
        labels: item.get("requestLabels").items().filter_map(Fields::text).collect(),
        workflow,
        ..Job::default()
    };
    Some(JobMessage {
        change,
        id: item.get("jobId").text().filter(|_| request == 0).unwrap_or(request.to_string()),
        job,
        runner: item.get("runnerName").text(),
        queued_at: item.get("queueTime").time(),
        started_at: item.get("runnerAssignTime").time(),
        conclusion: item.get("result").text().map(conclusion),
    })
}

fn conclusion(result: String) -> String {
    match result.to_lowercase().as_str() {
        "succeeded" | "succeededwithissues" => "success".into(),
        "failed" | "abandoned" => "failure".into(),
        "canceled" => "cancelled".into(),
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_body(body: Value) -> Message {
        let message = json!({"MessageId": 7, "body": body, "statistics": {"TotalAssignedJobs": 2}});
        Message::read(Fields(&message)).unwrap()
    }

    #[test]
    fn a_job_message_is_read_in_any_case_and_with_any_field_missing() {
        let started = json!({
            "MessageType": "JobStarted", "jobId": "a", "runnerRequestId": 0, "OwnerName": "acme",
            "repositoryName": "api", "jobDisplayName": "te\u{1b}st", "workflowRunId": 1_u64 << 40,
            "jobWorkflowRef": "acme/api/.github/workflows/ci.yml@refs/heads/a/b", "runnerName": "r",
            "queueTime": "0001-01-01T00:00:00Z", "runnerAssignTime": "2026-01-01T00:00:00.1234567Z",
        });
        let others = [json!({"messageType": "JobMoved"}), json!({"messageType": "JobAssigned"})];
        let message = with_body(json!([started, others[0], others[1]]).to_string().into());
        let [started, assigned] = &message.jobs[..] else { panic!("{message:?}") };
        let job = Job {
            repository: "acme/api".into(),
            run_id: Some(1 << 40),
            name: Some("te st".into()),
            workflow: Some("ci.yml".into()),
            ..Job::default()
        };
        assert_eq!((&started.job, started.id.as_str(), started.queued_at), (&job, "a", None));
        assert!(started.started_at.is_some());
        assert_eq!((assigned.change, &assigned.job), (JobChange::Assigned, &Job::default()));
        assert_eq!(message.fault, None);
    }

    #[test]
    fn a_body_that_cannot_be_read_is_named_and_its_statistics_still_count() {
        for body in [json!("{"), json!("{}"), json!(5), json!("[5]"), json!("[".repeat(9999))] {
            let message = with_body(body.clone());
            assert!(message.fault.is_some(), "{body}");
            assert_eq!((message.id, message.statistics.unwrap().assigned), (7, 2));
        }
        for body in [json!(""), json!(null), json!("[]"), json!("null")] {
            assert_eq!(with_body(body.clone()).fault, None, "{body}");
        }
    }
}
