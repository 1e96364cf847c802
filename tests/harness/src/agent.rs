//! The real agent, run as the chart would run it.

use std::ops::Deref;
use std::process::Command;

use crate::{Install, Link, Process, eventually};

pub struct Agent {
    process: Process,
}

impl Deref for Agent {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Agent {
    /// Starts an agent with the Deployment's settings and account, without waiting for it.
    pub async fn start(install: &Install) -> Self {
        Self::spawn(Self::command(install, None).await)
    }

    /// An agent that reaches the API server only through `link`.
    pub async fn start_behind(install: &Install, link: &Link) -> Self {
        Self::spawn(Self::command(install, Some(link)).await)
    }

    pub async fn command(install: &Install, link: Option<&Link>) -> Command {
        let pod = install.agent_pod().await;
        let mut command = install.command_for("startline-agent", &pod).await;
        if let Some(link) = link {
            command.env("KUBECONFIG", link.kubeconfig(&install.token_for(&pod).await));
        }
        command
    }

    pub fn spawn(command: Command) -> Self {
        Self { process: Process::spawn("agent", command) }
    }

    /// The status and the body of one of its routes, such as `/metrics`.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let url = format!("http://{}{path}", self.listening().await);
        let reply = crate::http_client().get(url).send().await.expect("the agent answers");
        (reply.status().as_u16(), reply.text().await.expect("a whole reply"))
    }

    pub async fn ready(&self) {
        eventually("the agent to be ready", async || self.get("/readyz").await.0 == 200).await;
    }
}
