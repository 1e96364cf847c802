//! A stand-in for GitHub's runner and the guard, with no process: crowds of them cost nothing.
//! tests/harness/conformance.rs holds it against the real one.

use k8s_openapi::api::core::v1::Container;
use startline_github_double::{Github, Refused, RunnerState, STAND_IN_VERSION, Session};

use super::Conduct;

const SIGTERM_EXIT: i32 = 143;
const RUNNING: &str = "Running job: build";
const EXITING: &str = "Exiting runner...\n";
const TERMINATED: &str = "Runner listener exit with terminated error, stop the service.";

pub(super) struct StandIn {
    github: Github,
    container: Container,
    config: String,
    session: Option<Session>,
    pub log: String,
}

impl StandIn {
    pub fn new(github: &Github, container: Container, config: String) -> Self {
        Self { github: github.clone(), container, config, session: None, log: String::new() }
    }

    /// Does what is next, and gives the container's exit code once it has ended.
    pub fn advance(&mut self, conduct: Conduct) -> Option<i32> {
        self.step(conduct).inspect(|_| self.log += EXITING)
    }

    fn step(&mut self, conduct: Conduct) -> Option<i32> {
        let state = self.session.as_ref().map(Session::state);
        if matches!(state, Some(RunnerState::Busy(_) | RunnerState::Done))
            && !self.log.contains(RUNNING)
        {
            self.say(RUNNING);
        }
        match (state, conduct) {
            (None, Conduct::Exits(code)) => Some(self.through_run_sh(code)),
            (None, Conduct::Offline) | (Some(_), Conduct::Lingers) => None,
            (None, _) => match self.github.connect(&self.config) {
                Ok(session) => {
                    self.session = Some(session);
                    self.say("Listening for Jobs");
                    None
                }
                Err(Refused::Malformed) => self.fail("An error occurred: Not configured."),
                Err(_) => self.fail("The runner registration has been deleted from the server."),
            },
            (Some(RunnerState::Idle | RunnerState::Busy(_)), _) => None,
            (Some(RunnerState::Done), _) => Some(0),
            (Some(RunnerState::Removed), _) => self.fail("RunnerNotFoundException"),
            (Some(RunnerState::Outdated), _) => self.fail(&format!(
                "An error occurred: Runner version v{STAND_IN_VERSION} is deprecated and cannot \
                 receive messages."
            )),
        }
    }

    /// Whether a preStop hook that waits for the job's process still runs.
    pub fn is_guarded(&self) -> bool {
        let hook = || self.container.lifecycle.clone()?.pre_stop?.exec?.command;
        let has_job = |session: &Session| matches!(session.state(), RunnerState::Busy(_));
        self.session.as_ref().is_some_and(has_job)
            && hook().is_some_and(|words| words.concat().contains("Runner.Worker"))
    }

    /// SIGTERM, which ends it at once.
    pub fn terminate(&mut self) -> i32 {
        self.session.take().inspect(Session::interrupt);
        self.log += EXITING;
        SIGTERM_EXIT
    }

    /// `run.sh` turns the runner's failures into 0. From 2.333 on it lets 7 through if asked.
    fn through_run_sh(&self, code: i32) -> i32 {
        let asked = self.container.env.iter().flatten().any(|variable| {
            variable.name == "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE"
                && variable.value.as_deref() == Some("1")
        });
        if code == 1 || (code == 7 && !asked) { 0 } else { code }
    }

    fn fail(&mut self, error: &str) -> Option<i32> {
        self.log += &format!("{error}\n{TERMINATED}\n");
        Some(0)
    }

    fn say(&mut self, line: &str) {
        self.log += &format!("{}: {line}\n", jiff::Timestamp::now().strftime("%F %TZ"));
    }
}
