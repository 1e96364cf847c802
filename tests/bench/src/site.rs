//! Where deliveries go: our function, the floor's, or straight to the API server.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::json;
use startline_github_double::{Github, Limits, Options};
use startline_harness::{
    Agent, Cluster, Install, Process, Webhook, binary, command, http_client, scale_set,
};

use crate::{bare::Bare, delivery::Delivery};

/// The set that the sample job asks for.
pub const SET: &str = "linux";
pub const CONNECTIONS: usize = 64;

pub async fn unlimited_github() -> Github {
    Github::with(Options { limits: Limits::off(), ..Options::default() }).await
}

/// The chart and a credential, in a new namespace.
pub async fn install(cluster: &Cluster, github: &Github) -> Install {
    let install = Install::new(cluster).await;
    install.put_secret("github", &[("github_token", &github.admin_token())]).await;
    install
}

pub async fn install_with_set(cluster: &Cluster, github: &Github) -> Install {
    let install = install(cluster, github).await;
    install.apply(&scale_set(github, SET, json!({}))).await;
    install
}

pub async fn our_agent(install: &Install) -> Agent {
    let agent = Agent::start(install).await;
    install.ready(SET).await;
    agent
}

pub async fn floor_agent(install: &Install, starts_at_once: usize) -> Agent {
    let mut floor = install.command_for("startline-floor", &install.agent_pod().await).await;
    floor.args(["agent", &install.name, &starts_at_once.to_string()]);
    let agent = Agent::spawn(floor);
    agent.logged("ready").await;
    agent
}

pub enum Door {
    Function { process: Process, url: String, http: reqwest::Client },
    Direct(Box<Bare>),
}

impl Door {
    pub async fn ours(install: &Install) -> Self {
        Self::function(Process::spawn("webhook", Webhook::command(install))).await
    }

    /// The HTTP hop and one apply.
    pub async fn floor(install: &Install) -> Self {
        let mut floor = command(binary("startline-floor"));
        floor.args(["function", &install.name]).env("KUBECONFIG", install.function_kubeconfig());
        Self::function(Process::spawn("floor", floor)).await
    }

    /// One apply, with the functions' rights.
    pub async fn direct(install: &Install) -> Self {
        let client = install.cluster.client_with(&install.cluster.function_token()).await;
        Self::Direct(Bare::new(client, &install.name).into())
    }

    async fn function(process: Process) -> Self {
        let url = format!("http://{}/", process.listening().await);
        Self::Function { process, url, http: http_client() }
    }

    pub fn process(&self) -> &Process {
        match self {
            Self::Function { process, .. } => process,
            Self::Direct(_) => panic!("a direct apply has no process"),
        }
    }

    /// Returns how long the reply took.
    pub async fn send(&self, delivery: &Delivery) -> Duration {
        let began = Instant::now();
        match self {
            Self::Direct(bare) => bare.apply(delivery.job).await,
            Self::Function { url, http, .. } => {
                let request = http.post(url).body(delivery.body.clone());
                let headers = delivery.headers().into_iter();
                let request = headers.fold(request, |it, (name, value)| it.header(name, value));
                let reply = request.send().await.expect("the function answers");
                let (status, text) = (reply.status(), reply.text().await.expect("a whole reply"));
                // An ignored delivery would be quick for the wrong reason.
                assert!(status == 200 && !text.contains("ignored"), "{status}: {text}");
            }
        }
        began.elapsed()
    }

    /// Sends them over [`CONNECTIONS`] connections, and returns how long each reply took.
    pub async fn send_all(&self, deliveries: &[Delivery]) -> Vec<Duration> {
        let replies = stream::iter(deliveries).map(|delivery| self.send(delivery));
        replies.buffer_unordered(CONNECTIONS).collect().await
    }
}
