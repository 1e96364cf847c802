//! The results service, to which a real runner uploads the output of each step.

use jiff::Timestamp;
use serde_json::json;

use crate::{
    Job,
    api::{Reply, Request},
    world::World,
};

impl Job {
    /// The lines that its own steps printed, each with its time.
    pub fn output(&self) -> Vec<(Timestamp, String)> {
        // Each such log begins with a group that shows the step's script.
        let own = self.step_logs.iter().filter(|log| log.contains("##[group]Run "));
        let lines =
            own.filter_map(|log| log.split_once("##[endgroup]\n")).flat_map(|it| it.1.lines());
        let timed = lines.filter_map(|line| line.split_once(' '));
        timed.filter_map(|(time, text)| Some((time.parse().ok()?, text.to_owned()))).collect()
    }

    pub fn has_printed(&self, line: &str) -> bool {
        self.output().iter().any(|(_, printed)| printed == line)
    }
}

impl World {
    pub(super) fn serve_logs(
        &mut self,
        id: u64,
        call: &str,
        request: &Request,
    ) -> Result<Reply, Reply> {
        let runner = self.runners.known(id);
        let (service, job) = (self.job_service_url(runner), runner.job);
        let upload_to = |blob| {
            let url = format!("{service}{blob}");
            Reply::ok(
                &json!({"logs_url": url, "blob_storage_type": "BLOB_STORAGE_TYPE_UNSPECIFIED"}),
            )
        };
        Ok(match (request.method.as_str(), call) {
            ("POST", _) if call.ends_with("/GetStepLogsSignedBlobURL") => upload_to("step-log"),
            ("POST", _) if call.ends_with("/GetJobLogsSignedBlobURL") => upload_to("job-log"),
            ("POST", _) if call.starts_with("twirp/") => Reply::ok(&json!({"ok": true})),
            ("PUT", "step-log") => {
                let job = self.jobs.get_mut(job.ok_or_else(Reply::not_found)?);
                job.step_logs.push(String::from_utf8_lossy(&request.body).into());
                Reply::empty(201)
            }
            // It repeats the steps' logs.
            ("PUT", "job-log") => Reply::empty(201),
            _ => return Err(Reply::not_found()),
        })
    }
}
