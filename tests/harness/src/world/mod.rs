//! All of Startline with all that surrounds it, so that a scenario reads like its description.
//!
//! ```no_run
//! # use {serde_json::json, startline_harness::World};
//! # async fn example() {
//! let world = World::new().await;
//! world.add_set("linux", json!({"maxRunners": 2})).await;
//! let job = world.queue(&["linux"]);
//! let pod = world.running(job).await;
//! world.github.finish(job);
//! world.at_rest().await;
//! # }
//! ```

mod observe;
mod promises;
mod sets;
mod teams;

use std::net::SocketAddr;
use std::ops::Deref;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use startline_github_double::{ALL_PERMISSIONS, Github, Hook, JobSpec, Limits, Options, sign};

pub use observe::{is_busy, name_of};
pub use sets::scale_set;
pub use teams::Team;

use crate::{
    Agent, Cluster, FunctionUrl, Install, Link, Namespace, Node, Process, binary, command,
    eventually, http_client,
};

pub const WEBHOOK_SECRET: &str = "open-sesame-startline";

/// How a [`World`] differs from the usual one.
#[derive(Default)]
pub struct Setup {
    cluster: Option<Cluster>,
    namespace: Option<&'static str>,
    github: Option<Github>,
    values: Value,
    under_lambda: bool,
    runners_apart: bool,
    without_agent: bool,
    without_hook: bool,
    unlimited: bool,
}

impl Setup {
    pub fn on(self, cluster: &Cluster) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    pub fn in_namespace(self, name: &'static str) -> Self {
        Self { namespace: Some(name), ..self }
    }

    pub fn github(self, github: &Github) -> Self {
        Self { github: Some(github.clone()), ..self }
    }

    /// Turns GitHub's rate limits off, for a burst that would take minutes under them.
    pub fn unlimited(self) -> Self {
        Self { unlimited: true, ..self }
    }

    /// Sets one of the chart's values.
    pub fn value(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.values[name] = value.into();
        self
    }

    /// Shortens one of the agent's waits, by its name under the chart's `agent.timing`.
    pub fn timing(mut self, name: &str, duration: &str) -> Self {
        self.values["agent"]["timing"][name] = duration.into();
        self
    }

    /// An audit every second. Under GitHub's rate limits the agent would space them further.
    pub fn auditing(self) -> Self {
        self.unlimited().timing("auditInterval", "1s")
    }

    /// Runs the webhook under the Lambda emulator instead of as a server.
    pub fn under_lambda(self) -> Self {
        Self { under_lambda: true, ..self }
    }

    /// Puts the runners in a namespace of their own.
    pub fn runners_apart(self) -> Self {
        Self { runners_apart: true, ..self }
    }

    /// The chart gets the history, which the test starts with [`crate::History::start`].
    pub fn with_history(self) -> Self {
        self.value("history", json!({"enabled": true}))
    }

    pub fn without_agent(self) -> Self {
        Self { without_agent: true, ..self }
    }

    /// GitHub sends no events.
    pub fn without_hook(self) -> Self {
        Self { without_hook: true, ..self }
    }

    pub async fn start(mut self) -> World {
        let cluster = match self.cluster.take() {
            Some(cluster) => cluster,
            None => Cluster::shared().await,
        };
        let github = match self.github.take() {
            Some(github) => github,
            None if self.unlimited => {
                Github::with(Options { limits: Limits::off(), ..Options::default() }).await
            }
            None => Github::start().await,
        };
        let (install, runners) = self.install(&cluster).await;
        let token = github.admin_token();
        install.put_secret("github", &[("github_token", &token)]).await;
        let webhook = Webhook::start(&install, self.under_lambda).await;
        let hook = Hook::new("acme", &webhook.url(), WEBHOOK_SECRET);
        let hook = if self.without_hook { 0 } else { github.add_hook(hook) };
        let node = Node::start(&runners, &github);
        let agents = Mutex::default();
        let world = World { install, runners, github, node, token, hook, webhook, agents };
        if !self.without_agent {
            world.start_agent().await;
        }
        world
    }

    /// The release, and the namespace of its runners.
    async fn install(&mut self, cluster: &Cluster) -> (Install, Namespace) {
        let namespace = match self.namespace {
            Some(name) => Namespace::named(cluster, name).await,
            None => Namespace::new(cluster).await,
        };
        let mut runners = namespace.clone();
        if self.runners_apart {
            runners = Namespace::new(cluster).await;
            self.values["runnerNamespace"] = json!(runners.name);
        }
        (Install::with_values(namespace, &self.values).await, runners)
    }
}

/// One install with its agent and webhook, a node for its runners, and a GitHub whose organization
/// `acme` sends it events. It derefs to the install's namespace.
///
/// When it is dropped it checks the promises that hold in every scenario: see `promises.rs`.
pub struct World {
    pub install: Install,
    /// Where the pods are.
    pub runners: Namespace,
    pub github: Github,
    pub node: Node,
    /// The token in the Secret `github`.
    pub token: String,
    /// The id of the organization's hook.
    pub hook: u64,
    pub webhook: Webhook,
    /// Every agent that was ever started, so that all their logs are shown on failure.
    agents: Mutex<Vec<Arc<Agent>>>,
}

impl Deref for World {
    type Target = Namespace;
    fn deref(&self) -> &Namespace {
        &self.install
    }
}

impl World {
    pub async fn new() -> Self {
        Self::setup().start().await
    }

    pub fn setup() -> Setup {
        Setup::default()
    }

    /// Queues a job in `acme/api`. It runs until [`Github::finish`].
    pub fn queue(&self, labels: &[&str]) -> u64 {
        self.github.queue("acme/api", labels)
    }

    pub fn queue_many(&self, count: usize, spec: JobSpec) -> Vec<u64> {
        (0..count).map(|_| self.github.queue_job("acme/api", spec.clone())).collect()
    }

    pub fn finish(&self, jobs: &[u64]) {
        jobs.iter().for_each(|job| self.github.finish(*job));
    }

    /// Fills a Secret with the keys of a new GitHub App that is installed on `scope`.
    pub async fn use_app(&self, secret: &str, scope: &str) {
        let app = self.github.add_app(ALL_PERMISSIONS);
        self.github.install(&app, scope);
        let id = app.id.to_string();
        let keys = [("github_app_id", id.as_str()), ("github_app_private_key", &app.pem)];
        self.put_secret(secret, &keys).await;
    }

    /// The agent that was started last.
    pub fn agent(&self) -> Arc<Agent> {
        self.agents.lock().last().expect("an agent").clone()
    }

    /// Starts one more agent, and waits until it is ready.
    pub async fn start_agent(&self) -> Arc<Agent> {
        let agent = self.adopt(Agent::start(&self.install).await);
        agent.ready().await;
        agent
    }

    pub async fn start_agent_behind(&self, link: &Link) -> Arc<Agent> {
        self.adopt(Agent::start_behind(&self.install, link).await)
    }

    /// Counts an agent that the test started as one of this world's.
    pub fn adopt(&self, agent: Agent) -> Arc<Agent> {
        let agent = Arc::new(agent);
        self.agents.lock().push(agent.clone());
        agent
    }
}

/// The real webhook function, under the functions' Role.
pub enum Webhook {
    Server(Process, SocketAddr),
    Lambda(FunctionUrl),
}

impl Webhook {
    pub fn command(install: &Install) -> Command {
        let mut webhook = command(binary("startline-webhook"));
        webhook
            .env("KUBECONFIG", install.function_kubeconfig())
            .env("STARTLINE_NAMESPACES", &install.name)
            .env("STARTLINE_WEBHOOK_SECRET", WEBHOOK_SECRET)
            .env("STARTLINE_LISTEN", "127.0.0.1:0");
        webhook
    }

    async fn start(install: &Install, under_lambda: bool) -> Self {
        let command = Self::command(install);
        if under_lambda {
            return Self::Lambda(FunctionUrl::start("webhook", &command).await);
        }
        let process = Process::spawn("webhook", command);
        let address = process.listening().await;
        Self::Server(process, address)
    }

    pub async fn refresh_sets(&self) {
        probe(&self.url()).await;
    }

    pub fn url(&self) -> String {
        let (Self::Server(_, address) | Self::Lambda(FunctionUrl { address, .. })) = self;
        format!("http://{address}/")
    }

    pub fn process(&self) -> &Process {
        match self {
            Self::Server(process, _) => process,
            Self::Lambda(function) => &function.emulator.process,
        }
    }
}

/// Makes a webhook list the sets again, by sending the probe of `startline doctor`.
pub async fn probe(url: &str) {
    let probe = json!({"startline": {"probe": true}}).to_string();
    eventually("the webhook to answer a probe", async || {
        let request = http_client().post(url).body(probe.clone());
        let request = request.header("x-github-event", "ping");
        let signature = sign(WEBHOOK_SECRET, probe.as_bytes());
        request.header("x-hub-signature-256", signature).send().await?.error_for_status()
    })
    .await;
}
