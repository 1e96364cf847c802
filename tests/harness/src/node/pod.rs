//! One pod's life on the node, from scheduling to removal.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod, Secret};
use kube::ResourceExt;
use serde_json::{Value, json};
use startline_github_double::{RunnerState, Session};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::status::{self, Stage, runner_container};
use super::{Conduct, Happening, Shared};

pub(super) const TICK: Duration = Duration::from_millis(100);
/// Stands for the sandbox and the container runtime.
const START_UP: Duration = Duration::from_millis(300);
/// A kubelet that found no Secret looks again after this long, or when the pod changes.
const RESYNC: Duration = Duration::from_secs(12);
const SIGTERM_EXIT: i32 = 143;

#[derive(Clone, Copy)]
pub(super) enum Accident {
    OutOfMemory,
    NodeLost,
}

/// The latest word on a pod, from the API server and from the test.
#[derive(Clone)]
pub(super) struct Orders {
    pub pod: Arc<Pod>,
    pub gone: bool,
    pub accident: Option<Accident>,
}

impl Orders {
    fn must_stop(&self) -> bool {
        self.gone || self.pod.metadata.deletion_timestamp.is_some()
    }

    fn grace_is_over(&self) -> bool {
        let deadline = self.pod.metadata.deletion_timestamp.as_ref();
        self.gone || deadline.is_some_and(|deadline| deadline.0 <= Timestamp::now())
    }
}

/// The pod has to go before its runner could end.
struct Cut;

pub(super) struct Life {
    node: Arc<Shared>,
    orders: watch::Receiver<Orders>,
    reported: Option<Stage>,
    bound_at: Timestamp,
    started_at: Timestamp,
}

impl Life {
    pub fn new(node: Arc<Shared>, orders: watch::Receiver<Orders>) -> Self {
        let now = Timestamp::now();
        Self { node, orders, reported: None, bound_at: now, started_at: now }
    }

    pub async fn live(mut self) {
        if let Ok(end) = self.until_the_runner_ends().await {
            if let Stage::Ended { code, .. } = end {
                self.note(Happening::Exited(code));
            }
            self.report(end).await;
            let _ = self.orders.wait_for(Orders::must_stop).await;
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod().uid()}});
        self.call("DELETE", "", &options).await;
    }

    async fn until_the_runner_ends(&mut self) -> Result<Stage, Cut> {
        self.stuck_while(Conduct::Unschedulable, Stage::Unschedulable).await?;
        self.bind().await;
        sleep(START_UP).await;
        let image = self.container().image.unwrap_or_default();
        let message = format!("Back-off pulling image {image:?}: manifest unknown");
        let waiting = |reason, message| Stage::Waiting { reason, message };
        self.stuck_while(Conduct::Creating, waiting("ContainerCreating", String::new())).await?;
        self.stuck_while(Conduct::PullFails, waiting("ImagePullBackOff", message)).await?;
        let config = self.wait_for_config().await?;

        self.started_at = Timestamp::now();
        self.note(Happening::Started);
        self.report(Stage::Running).await;
        self.run(&config).await
    }

    async fn stuck_while(&mut self, conduct: Conduct, stage: Stage) -> Result<(), Cut> {
        while self.conduct() == conduct {
            self.report(stage.clone()).await;
            self.tick().await?;
        }
        Ok(())
    }

    async fn bind(&mut self) {
        let binding =
            json!({"metadata": {"name": self.pod().name_any()}, "target": {"name": "node"}});
        self.call("POST", "/binding", &binding).await;
        self.bound_at = Timestamp::now();
    }

    /// The value that the runner gets as its JIT config: empty if the pod does not ask for one.
    async fn wait_for_config(&mut self) -> Result<String, Cut> {
        let mut variables = self.container().env.into_iter().flatten();
        let variable = variables.find(|it| it.name == "ACTIONS_RUNNER_INPUT_JITCONFIG");
        let Some(source) = variable.and_then(|it| it.value_from?.secret_key_ref) else {
            return Ok(String::new());
        };
        let wakers = |pod: Arc<Pod>| (pod.labels().clone(), pod.annotations().clone());
        loop {
            let (before, resync) = (wakers(self.pod()), Instant::now() + RESYNC);
            let secret = self.node.namespace.api::<Secret>().get(&source.name).await.ok();
            if let Some(config) = secret.and_then(|secret| secret.data?.remove(&source.key)) {
                self.tick().await?;
                return Ok(String::from_utf8_lossy(&config.0).into());
            }
            let message = format!("secret {:?} not found", source.name);
            self.report(Stage::Waiting { reason: "CreateContainerConfigError", message }).await;
            while wakers(self.pod()) == before && Instant::now() < resync {
                self.tick().await?;
            }
        }
    }

    async fn run(&mut self, config: &str) -> Result<Stage, Cut> {
        let mut session: Option<Session> = None;
        loop {
            let (orders, conduct) = (self.orders.borrow().clone(), self.conduct());
            let state = session.as_ref().map(Session::state);
            match orders.accident {
                Some(Accident::NodeLost) => return Err(Cut),
                Some(Accident::OutOfMemory) => {
                    return Ok(Stage::Ended { code: 137, reason: "OOMKilled" });
                }
                None => {}
            }
            match (state, conduct) {
                (Some(RunnerState::Busy(_)), _) if self.guards_its_job(&orders) => {}
                _ if orders.must_stop() => return Ok(self.terminate(session)),
                (None, Conduct::Exits(code)) => return Ok(self.exit_through_run_sh(code)),
                (None, Conduct::Offline) | (Some(_), Conduct::Lingers) => {}
                (None, _) => match self.node.github.connect(config) {
                    Ok(connected) => session = Some(connected),
                    Err(_) => return Ok(self.exit_through_run_sh(1)),
                },
                (Some(RunnerState::Done | RunnerState::Removed), _) => return Ok(Stage::exited(0)),
                (Some(RunnerState::Idle | RunnerState::Busy(_)), _) => {}
            }
            sleep(TICK).await;
        }
    }

    /// Whether a preStop hook that waits for the job's process still holds SIGTERM back.
    fn guards_its_job(&self, orders: &Orders) -> bool {
        let hook = || self.container().lifecycle?.pre_stop?.exec?.command;
        orders.must_stop()
            && !orders.grace_is_over()
            && hook().is_some_and(|words| words.concat().contains("Runner.Worker"))
    }

    fn terminate(&self, session: Option<Session>) -> Stage {
        if let Some(session) = session {
            if let RunnerState::Busy(job) = session.state() {
                self.note(Happening::KilledJob(job));
            }
            session.interrupt();
        }
        Stage::exited(SIGTERM_EXIT)
    }

    /// The image's `run.sh` turns the runner's failures into 0, and lets 7 through only if asked.
    fn exit_through_run_sh(&self, code: i32) -> Stage {
        let asked = self.container().env.into_iter().flatten().any(|variable| {
            variable.name == "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE"
                && variable.value.as_deref() == Some("1")
        });
        Stage::exited(if code == 1 || (code == 7 && !asked) { 0 } else { code })
    }

    async fn tick(&self) -> Result<(), Cut> {
        sleep(TICK).await;
        let orders = self.orders.borrow();
        if orders.must_stop() || orders.accident.is_some() { Err(Cut) } else { Ok(()) }
    }

    async fn report(&mut self, stage: Stage) {
        if self.reported.as_ref() != Some(&stage) {
            let status = status::render(&self.pod(), &stage, self.bound_at, self.started_at);
            let patch = json!({"metadata": {"uid": self.pod().uid()}, "status": status});
            self.call("PATCH", "/status", &patch).await;
            self.reported = Some(stage);
        }
    }

    /// Keeps trying while the API server is away. A pod that has gone needs nothing more.
    async fn call(&self, method: &str, subresource: &str, body: &Value) {
        let namespace = &self.node.namespace;
        let path = format!("{}/{}{subresource}", namespace.path("pods"), self.pod().name_any());
        let _turn = self.node.requests.acquire().await;
        while !self.orders.borrow().gone {
            match namespace.request(method, &path, body).await {
                Ok(_) => return,
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => return,
                Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => {
                    return eprintln!("the node's {method} {path} was refused: {}", status.message);
                }
                Err(_) => sleep(TICK * 4).await,
            }
        }
    }

    fn pod(&self) -> Arc<Pod> {
        self.orders.borrow().pod.clone()
    }

    fn container(&self) -> Container {
        runner_container(&self.pod()).cloned().unwrap_or_default()
    }

    fn conduct(&self) -> Conduct {
        let pod = self.pod();
        (self.node.rule.lock())(&pod)
    }

    fn note(&self, what: Happening) {
        let pod = self.pod();
        self.node.journal.lock().note(&pod, what);
    }
}
