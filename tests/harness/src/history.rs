//! The real history, run as the chart would run it, but with a database on this machine.

use std::{ops::Deref, process::Command};

use serde_json::Value;

use crate::{Database, Install, Process, eventually, http_client};

pub struct History {
    process: Process,
    pub url: String,
}

impl Deref for History {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.process
    }
}

impl History {
    /// Returns once it watches. The install needs `history.enabled`.
    pub async fn start(install: &Install, database: &Database) -> Self {
        let history = Self::spawn(Self::command(install, database).await).await;
        history.logged("watching").await;
        history
    }

    pub async fn command(install: &Install, database: &Database) -> Command {
        let set = install.get("statefulsets", "startline-history").await.expect("history.enabled");
        let mut command =
            install.command_for("startline-history", &set["spec"]["template"]["spec"]).await;
        command
            .env("STARTLINE_HISTORY_URL", database.url())
            .env("SQLITE_TMPDIR", database.folder());
        command
    }

    pub async fn spawn(command: Command) -> Self {
        let process = Process::spawn("history", command);
        Self { url: format!("http://{}", process.listening().await), process }
    }

    /// The status and the body of a page.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let reply = http_client()
            .get(format!("{}{path}", self.url))
            .send()
            .await
            .expect("the history answers");
        (reply.status().as_u16(), reply.text().await.expect("a whole reply"))
    }

    pub async fn json(&self, path: &str) -> Value {
        let (status, body) = self.get(path).await;
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).expect("JSON")
    }

    /// Waits until it has exactly this many jobs, and returns the line with their total.
    pub async fn has_jobs(&self, count: usize) -> Value {
        eventually(&format!("{count} jobs in the history"), async || {
            let (_, body) = self.get("/api/usage?since=400d").await;
            let total = serde_json::from_str::<Value>(&body).unwrap_or_default()["total"].take();
            if total["jobs"] == count { Ok(total) } else { Err(body) }
        })
        .await
    }

    /// Waits until the job's row has its result and its pod.
    pub async fn row(&self, job: u64) -> Value {
        eventually(&format!("the row of job {job}"), async || {
            let row = self.json(&format!("/api/jobs?q=%23{job}")).await["jobs"][0].clone();
            let is_whole = row.is_object() && row["result"] != "unknown" && row["node"] != "";
            if is_whole { Ok(row) } else { Err(row) }
        })
        .await
    }
}
