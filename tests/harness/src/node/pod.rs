//! One pod's life on the node, from scheduling to removal.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod, Secret};
use kube::ResourceExt;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::real_runner::{self, RealRunner};
use super::stand_in::StandIn;
use super::status::{self, Stage, runner_container};
use super::{Conduct, Happening, Shared};

pub(super) const TICK: Duration = Duration::from_millis(100);
/// Stands for the sandbox and the container runtime.
const START_UP: Duration = Duration::from_millis(300);
/// A kubelet that found no Secret looks again after this long, or when the pod changes.
const RESYNC: Duration = Duration::from_secs(12);
/// Between SIGTERM and SIGKILL, once the grace period is over.
const LAST_SECONDS: Duration = Duration::from_secs(2);
const SIGKILL_EXIT: i32 = 137;
const JIT_CONFIG: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Accident {
    OutOfMemory,
    NodeLost,
    Shutdown,
    DiskFull,
    Silence,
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

/// What runs in the container `runner`. Dropping it kills it.
enum Runner {
    StandIn(Box<StandIn>),
    Real(Box<RealRunner>),
}

impl Runner {
    /// The exit code, once it has ended.
    fn advance(&mut self, conduct: Conduct) -> Option<i32> {
        match self {
            Self::StandIn(runner) => runner.advance(conduct),
            Self::Real(runner) => runner.exit_code(),
        }
    }

    /// Whether its preStop hook still holds SIGTERM back.
    fn is_guarded(&mut self) -> bool {
        match self {
            Self::StandIn(runner) => runner.is_guarded(),
            Self::Real(runner) => runner.is_guarded(),
        }
    }

    /// Sends SIGTERM, and gives the exit code if that ends it at once.
    fn terminate(&mut self) -> Option<i32> {
        match self {
            Self::StandIn(runner) => return Some(runner.terminate()),
            Self::Real(runner) => runner.first_process.signal(Signal::SIGTERM),
        }
        None
    }

    fn log(&self) -> String {
        match self {
            Self::StandIn(runner) => runner.log.clone(),
            Self::Real(runner) => runner.first_process.log(),
        }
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
        if self.orders.borrow().accident == Some(Accident::Silence) {
            return self.report(Stage::Unreachable).await;
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod().uid()}});
        self.call("DELETE", "", &options).await;
    }

    async fn until_the_runner_ends(&mut self) -> Result<Stage, Cut> {
        let is_admitted = |orders: &Orders| {
            orders.pod.spec.iter().flat_map(|spec| &spec.scheduling_gates).flatten().count() == 0
        };
        _ = self.orders.wait_for(|orders| is_admitted(orders) || orders.must_stop()).await;
        self.stuck_while(Conduct::Unschedulable, Stage::Unschedulable).await?;
        self.bind().await;
        if self.conduct() == Conduct::NodeSilent {
            return std::future::pending().await;
        }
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
        if self.container().command.iter().any(|command| command[0] == "sleep") {
            _ = self.orders.wait_for(Orders::must_stop).await;
            return Err(Cut);
        }
        let runner = match self.conduct() {
            Conduct::RealRunner => Runner::Real(self.start_real_runner().await.into()),
            _ => Runner::StandIn(StandIn::new(&self.node.github, self.container(), config).into()),
        };
        self.run(runner).await
    }

    async fn stuck_while(&mut self, conduct: Conduct, stage: Stage) -> Result<(), Cut> {
        while self.conduct() == conduct {
            self.report(stage.clone()).await;
            self.tick().await?;
        }
        Ok(())
    }

    async fn bind(&mut self) {
        let binding = json!({"metadata": {"name": self.pod().name_any()}, "target": {"name": self.node.name}});
        self.call("POST", "/binding", &binding).await;
        self.bound_at = Timestamp::now();
    }

    /// The value that the runner gets as its JIT config: empty if the pod does not ask for one.
    async fn wait_for_config(&mut self) -> Result<String, Cut> {
        let mut variables = self.container().env.into_iter().flatten();
        let variable = variables.find(|it| it.name == JIT_CONFIG);
        let Some(source) = variable.and_then(|it| it.value_from?.secret_key_ref) else {
            return Ok(String::new());
        };
        let wakers = |pod: Arc<Pod>| (pod.labels().clone(), pod.annotations().clone());
        loop {
            let (before, resync) = (wakers(self.pod()), Instant::now() + RESYNC);
            if let Some(config) = self.secret(&source.name, &source.key).await {
                self.tick().await?;
                return Ok(config);
            }
            let message = format!("secret {:?} not found", source.name);
            self.report(Stage::Waiting { reason: "CreateContainerConfigError", message }).await;
            while wakers(self.pod()) == before && Instant::now() < resync {
                self.tick().await?;
            }
        }
    }

    async fn secret(&self, name: &str, key: &str) -> Option<String> {
        let secret = self.node.namespace.api::<Secret>().get(name).await.ok()?;
        Some(String::from_utf8_lossy(&secret.data?.remove(key)?.0).into())
    }

    /// Of the kubelet's sources for variables and files, only the pod's Secrets are played.
    async fn start_real_runner(&self) -> RealRunner {
        let (pod, container) = (self.pod(), self.container());
        let mut variables = Vec::new();
        for variable in container.env.iter().flatten() {
            let value = match variable.value_from.as_ref().and_then(|it| it.secret_key_ref.as_ref())
            {
                Some(source) => self.secret(&source.name, &source.key).await,
                None => variable.value.clone(),
            };
            variables.push((variable.name.clone(), value.unwrap_or_default()));
        }
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        for (name, source) in volumes.filter_map(|it| Some((&it.name, it.secret.as_ref()?))) {
            let (secret, key) = (source.secret_name.as_ref(), source.items.iter().flatten().next());
            let (secret, item) = secret.zip(key).expect("a Secret and one of its keys");
            let content = self.secret(secret, &item.key).await.unwrap_or_default();
            for mount in container.volume_mounts.iter().flatten().filter(|it| it.name == *name) {
                if mount.sub_path.is_some() {
                    real_runner::mount(&mount.mount_path, content.as_bytes());
                } else {
                    real_runner::mount_folder(
                        &mount.mount_path,
                        &item.path,
                        &content,
                        &mut variables,
                    );
                }
            }
        }
        RealRunner::start(container, variables)
    }

    async fn run(&mut self, mut runner: Runner) -> Result<Stage, Cut> {
        let mut signalled: Option<Instant> = None;
        loop {
            let orders = self.orders.borrow().clone();
            match orders.accident {
                Some(Accident::NodeLost | Accident::Silence) => return Err(Cut),
                Some(Accident::OutOfMemory) => {
                    return Ok(Stage::Ended { code: SIGKILL_EXIT, reason: "OOMKilled" });
                }
                Some(Accident::Shutdown) => return Ok(Stage::ShutDown),
                Some(Accident::DiskFull) => return Ok(Stage::Evicted),
                None => {}
            }
            let mut code = runner.advance(self.conduct());
            let is_due = code.is_none() && orders.must_stop() && signalled.is_none();
            if is_due && (orders.grace_is_over() || !runner.is_guarded()) {
                self.note_killed_job();
                (code, signalled) = (runner.terminate(), Some(Instant::now()));
            }
            let is_overdue = signalled.is_some_and(|at| at.elapsed() > LAST_SECONDS);
            let code = code.or((is_overdue && orders.grace_is_over()).then_some(SIGKILL_EXIT));
            self.node.logs.lock().insert(orders.pod.name_any(), runner.log());
            match code {
                Some(code) => return Ok(Stage::exited(code)),
                None => sleep(TICK).await,
            }
        }
    }

    fn note_killed_job(&self) {
        let job = self.node.github.runner(&self.pod().name_any()).and_then(|runner| runner.job);
        if let Some(job) = job.filter(|job| self.node.github.job(*job).completed_at.is_none()) {
            self.note(Happening::KilledJob(job));
        }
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
