//! A runner's session, from its JIT config to the end of its one job. [`Session`] is a stand-in for
//! the real runner that needs no process.

use std::{sync::Arc, time::Duration};

use crate::{
    Github, Runner,
    jit_config::server_url,
    job_service::ROUTE_PREFIX,
    world::{Shared, World},
};

/// The version of the real runner that the stand-in is held against.
pub const STAND_IN_VERSION: &str = "2.324.0";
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
    /// GitHub refuses its version.
    Outdated,
}

/// A connected runner. Dropping it is the runner dying: it goes offline, and a job that it runs is killed.
pub struct Session {
    shared: Arc<Shared>,
    id: u64,
}

impl Session {
    pub fn runner(&self) -> Runner {
        self.shared.read(|world| world.runners.known(self.id).clone())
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

    /// What SIGTERM does to a real runner: it reports a running job as failed, which counts as killed.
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
        let id = self.shared.read(|world| world.identify(credential.trim_end_matches('/')))?;
        self.shared.update(|world| world.connect(id, STAND_IN_VERSION))?;
        Ok(Session { shared: self.shared.clone(), id })
    }
}

impl World {
    pub fn identify(&self, credential: &str) -> Result<u64, Refused> {
        let (id, secret) = credential.split_once('-').ok_or(Refused::Malformed)?;
        let runner = id.parse().ok().and_then(|id| self.runners.ever(id));
        runner
            .filter(|runner| runner.secret == secret)
            .map(|runner| runner.id)
            .ok_or(Refused::Malformed)
    }

    pub fn connect(&mut self, id: u64, version: &str) -> Result<(), Refused> {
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
        (runner.online, runner.version) = (true, Some(version.into()));
        if self.options.quirks.drops_new_runners {
            self.deregister(id);
        }
        Ok(())
    }

    fn runner_state(&self, id: u64) -> RunnerState {
        match self.runners.ever(id).and_then(|runner| runner.job) {
            Some(job) if self.jobs.running.contains(&job) => RunnerState::Busy(job),
            Some(_) => RunnerState::Done,
            None if !self.runners.live.contains_key(&id) => RunnerState::Removed,
            None if self.version_refusal(id).is_some() => RunnerState::Outdated,
            None => RunnerState::Idle,
        }
    }

    pub fn disconnect(&mut self, id: u64) {
        if let RunnerState::Busy(job) = self.runner_state(id) {
            self.jobs.get_mut(job).killed = true;
        }
        if let Some(runner) = self.runners.live.get_mut(&id) {
            runner.online = false;
        }
    }

    fn interrupt(&mut self, id: u64) {
        self.disconnect(id);
        if let RunnerState::Busy(job) = self.runner_state(id) {
            self.complete(job, "failure");
        }
    }

    pub fn silent_runners(&self) -> Vec<u64> {
        let silent = |runner: &&Runner| {
            runner.online && runner.last_poll.is_some_and(|at| at + OFFLINE_AFTER < self.now())
        };
        self.runners.live.values().filter(silent).map(|runner| runner.id).collect()
    }
}
