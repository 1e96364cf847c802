//! The runner's side: from a JIT config to the end of its one job.

use std::{fmt, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    Github, Runner, Status,
    world::{Shared, World, random_text},
};

pub(crate) const ROUTE_PREFIX: &str = "/_runner/";
const OFFLINE_AFTER: Duration = Duration::from_secs(20);

/// Why a JIT config does not work. A real runner exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    Malformed,
    Deregistered,
    AlreadyUsed,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunnerState {
    Idle,
    Busy(u64),
    /// Its job has ended.
    Done,
    /// Deregistered without a job.
    Removed,
}

impl fmt::Display for RunnerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idle => write!(f, "idle"),
            Self::Busy(job) => write!(f, "job {job}"),
            Self::Done => write!(f, "done"),
            Self::Removed => write!(f, "removed"),
        }
    }
}

/// A connected runner. Dropping it is the runner dying: it goes offline, and a job that it runs is killed.
///
/// A runner in another process does the same over HTTP. `ServerUrl` in the JIT config's `.runner`
/// file is the base of four GET routes, each of which answers with one line of text:
///
/// | Route | Effect |
/// |---|---|
/// | `/connect` | Goes online; 410 if the config is [`Refused`] |
/// | `/poll` | `idle`, `job <id>`, `done` or `removed`. After 20 s without one, the runner counts as dead |
/// | `/interrupt` | As [`Session::interrupt`] |
/// | `/disconnect` | As dropping the session |
pub struct Session {
    shared: Arc<Shared>,
    id: u64,
}

impl Session {
    pub fn runner(&self) -> Runner {
        self.shared.read(|world| {
            world.runners.ever(self.id).cloned().expect("runners are never forgotten")
        })
    }

    pub fn state(&self) -> RunnerState {
        self.shared.read(|world| world.runner_state(self.id))
    }

    /// Waits for a job. `None` if the runner is deregistered first.
    pub async fn next_job(&self) -> Option<u64> {
        self.wait_while(|state| state == RunnerState::Idle).await;
        self.runner().job
    }

    /// Waits until a real runner would exit by itself: its job has ended, or it was deregistered.
    pub async fn ended(&self) -> RunnerState {
        self.wait_while(|state| matches!(state, RunnerState::Idle | RunnerState::Busy(_))).await
    }

    /// What SIGTERM does to a real runner: a running job is cancelled, and counts as killed.
    pub fn interrupt(&self) {
        self.shared.update(|world| world.interrupt(self.id));
    }

    async fn wait_while(&self, waiting: impl Fn(RunnerState) -> bool) -> RunnerState {
        // Polls, since waking hundreds of sessions for every call would slow large tests down.
        loop {
            match self.state() {
                state if waiting(state) => tokio::time::sleep(Duration::from_millis(50)).await,
                state => return state,
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.update(|world| world.disconnect(self.id));
    }
}

impl Github {
    /// Brings the runner with this JIT config online.
    pub fn connect(&self, jit_config: &str) -> Result<Session, Refused> {
        let url = server_url(jit_config).ok_or(Refused::Malformed)?;
        let (_, credential) = url.split_once(ROUTE_PREFIX).ok_or(Refused::Malformed)?;
        let id = self.shared.update(|world| world.connect(world.identify(credential)?))?;
        Ok(Session { shared: self.shared.clone(), id })
    }
}

fn server_url(jit_config: &str) -> Option<String> {
    let decode =
        |text: &str| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text).ok()?).ok();
    let settings = decode(decode(jit_config)?[".runner"].as_str()?)?;
    settings["ServerUrl"].as_str().map(String::from)
}

impl World {
    pub fn jit_config(&self, runner: &Runner) -> String {
        let encode = |file: Value| BASE64_STANDARD.encode(file.to_string());
        encode(json!({
            ".runner": encode(json!({
                "AgentId": runner.id.to_string(),
                "AgentName": runner.name,
                "DisableUpdate": if self.options.quirks.jit_disables_update { "True" } else { "False" },
                "Ephemeral": "True",
                "PoolId": runner.group.to_string(),
                "ServerUrl": format!("{}{ROUTE_PREFIX}{}-{}", self.origin, runner.id, runner.secret),
                "WorkFolder": "_work",
            })),
            ".credentials": encode(json!({"scheme": "OAuth", "data": {"clientId": runner.secret}})),
            // As long as a real key, which takes the whole config past 4 KB.
            ".credentials_rsaparams": encode(json!({"d": random_text(2_200)})),
        }))
    }

    /// Answers `<id>-<secret>/<action>`, as described on [`Session`].
    pub fn runner_route(&mut self, route: &str) -> Result<RunnerState, Refused> {
        let (credential, action) = route.split_once('/').ok_or(Refused::Malformed)?;
        let id = self.identify(credential)?;
        match action {
            "connect" => _ = self.connect(id)?,
            "poll" => {}
            "interrupt" => self.interrupt(id),
            "disconnect" => self.disconnect(id),
            _ => return Err(Refused::Malformed),
        }
        let now = self.now();
        if let Some(runner) = self.runners.live.get_mut(&id).filter(|runner| runner.online) {
            runner.last_poll = Some(now);
        }
        Ok(self.runner_state(id))
    }

    fn identify(&self, credential: &str) -> Result<u64, Refused> {
        let (id, secret) = credential.split_once('-').ok_or(Refused::Malformed)?;
        let runner = id.parse().ok().and_then(|id| self.runners.ever(id));
        runner
            .filter(|runner| runner.secret == secret)
            .map(|runner| runner.id)
            .ok_or(Refused::Malformed)
    }

    fn connect(&mut self, id: u64) -> Result<u64, Refused> {
        let (now, lifetime) = (self.now(), self.options.quirks.jit_lifetime);
        if let Some(removed) = self.runners.removed.get_mut(&id) {
            removed.connections += 1;
        }
        let runner = self.runners.live.get_mut(&id).ok_or(Refused::Deregistered)?;
        runner.connections += 1;
        if runner.connections > 1 {
            return Err(Refused::AlreadyUsed);
        }
        if lifetime.is_some_and(|lifetime| runner.registered_at + lifetime < now) {
            return Err(Refused::Expired);
        }
        runner.online = true;
        Ok(id)
    }

    fn runner_state(&self, id: u64) -> RunnerState {
        match self.runners.ever(id).and_then(|runner| runner.job) {
            Some(job) if self.jobs.running.contains(&job) => RunnerState::Busy(job),
            Some(_) => RunnerState::Done,
            None if self.runners.live.contains_key(&id) => RunnerState::Idle,
            None => RunnerState::Removed,
        }
    }

    pub fn disconnect(&mut self, id: u64) {
        if let RunnerState::Busy(job) = self.runner_state(id) {
            self.jobs.get_mut(job).killed = true;
        }
        if let Some(runner) = self.runners.live.get_mut(&id) {
            (runner.online, runner.last_poll) = (false, None);
        }
    }

    fn interrupt(&mut self, id: u64) {
        self.disconnect(id);
        let job = self.runners.ever(id).and_then(|runner| self.jobs.all.get(&runner.job?));
        if let Some(job) = job.filter(|job| job.status == Status::InProgress) {
            self.complete(job.id, "cancelled");
        }
    }

    pub fn silent_runners(&self) -> Vec<u64> {
        let silent =
            |runner: &&Runner| runner.last_poll.is_some_and(|at| at + OFFLINE_AFTER < self.now());
        self.runners.live.values().filter(silent).map(|runner| runner.id).collect()
    }
}
