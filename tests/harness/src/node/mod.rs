//! A simulated node: it plays the scheduler and the kubelet for one namespace's pods. The runner in
//! them is a stand-in, or GitHub's real one.
//!
//! It knows nothing of the agent. Like the real ones it goes by the pod alone: the config comes from
//! the Secret that the pod names, and a job outlasts a deletion only if the pod has the guard.

mod journal;
mod log_server;
mod pod;
mod real_runner;
mod stand_in;
mod status;

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use startline_github_double::Github;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use journal::{Entry, Happening, Journal, cache_volumes};

use crate::Namespace;
use pod::{Accident, Life, Orders};

/// How things go for a pod. A pod that is stuck goes on as soon as its conduct changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    Healthy,
    /// Healthy, with GitHub's real runner in place of the stand-in.
    RealRunner,
    /// It gets a node that never answers, not even to its deletion.
    NodeSilent,
    /// No node has room for it.
    Unschedulable,
    /// Its image cannot be pulled.
    PullFails,
    /// It has a node, but its container is still being created.
    Creating,
    /// The runner exits with this code before it connects. 7 means that its version is refused.
    Exits(i32),
    /// The container runs, but its runner does not reach GitHub.
    Offline,
    /// The container keeps running after its runner is done or deregistered.
    Lingers,
}

type Rule = Box<dyn Fn(&Pod) -> Conduct + Send>;

/// Dropping it stops the node.
pub struct Node {
    shared: Arc<Shared>,
    _running: DropGuard,
}

struct Shared {
    /// Of its Node object.
    name: String,
    namespace: Namespace,
    github: Github,
    rule: Mutex<Rule>,
    /// By UID, for the pods that exist.
    pods: Mutex<HashMap<String, watch::Sender<Orders>>>,
    journal: Mutex<Journal>,
    /// The runner's output, by the name of its pod.
    logs: Mutex<HashMap<String, String>>,
    serves_logs: Mutex<bool>,
    /// A kubelet limits its own requests too.
    requests: Semaphore,
    stop: CancellationToken,
}

impl Node {
    pub fn start(namespace: &Namespace, github: &Github) -> Self {
        let stop = CancellationToken::new();
        let shared = Arc::new(Shared {
            name: format!("node-{:08x}", fastrand::u32(..)),
            namespace: namespace.clone(),
            github: github.clone(),
            rule: Mutex::new(Box::new(|_| Conduct::Healthy)),
            pods: Mutex::default(),
            journal: Mutex::default(),
            logs: Mutex::default(),
            serves_logs: Mutex::new(true),
            requests: Semaphore::new(16),
            stop: stop.clone(),
        });
        tokio::spawn(stop.clone().run_until_cancelled_owned(shared.clone().follow_pods()));
        tokio::spawn(stop.clone().run_until_cancelled_owned(log_server::serve(shared.clone())));
        Self { shared, _running: stop.drop_guard() }
    }

    /// The same conduct for every pod.
    pub fn set(&self, conduct: Conduct) {
        self.set_by_pod(move |_| conduct);
    }

    pub fn set_by_pod(&self, rule: impl Fn(&Pod) -> Conduct + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// This conduct for the pods that use an image; the others are healthy.
    pub fn set_for_image(&self, image: &'static str, conduct: Conduct) {
        self.set_by_pod(move |pod| {
            let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            let uses_it = containers.any(|container| container.image.as_deref() == Some(image));
            if uses_it { conduct } else { Conduct::Healthy }
        });
    }

    /// The kernel kills the runner's container. Other containers live on.
    pub fn oom_kill(&self, pod: &str) {
        self.shared.befall(pod, Accident::OutOfMemory);
    }

    /// The kubelet evicts the pod for its use of the disk.
    pub fn fill_disk_of(&self, pod: &str) {
        self.shared.befall(pod, Accident::DiskFull);
    }

    /// The pod's node is lost: its runner falls silent, and its object is removed by force.
    pub fn vanish(&self, pod: &str) {
        self.shared.befall(pod, Accident::NodeLost);
    }

    /// The pod's node shuts down: its kubelet ends the runner, and leaves the pod as failed.
    pub fn shut_down_under(&self, pod: &str) {
        self.shared.befall(pod, Accident::Shutdown);
    }

    /// The pod's node dies. Its object stays, marked as Kubernetes does when it misses a node.
    pub fn fall_silent_under(&self, pod: &str) {
        self.shared.befall(pod, Accident::Silence);
    }

    /// From now on the API server gets no pod's log.
    pub fn withhold_logs(&self) {
        *self.shared.serves_logs.lock() = false;
    }

    /// What the pod's runner has printed.
    pub fn log(&self, pod: &str) -> String {
        self.shared.logs.lock().get(pod).cloned().unwrap_or_default()
    }

    /// All that has happened on the node so far.
    pub fn journal(&self) -> Journal {
        self.shared.journal.lock().clone()
    }
}

impl Shared {
    async fn follow_pods(self: Arc<Self>) {
        let mut events = watcher::watcher(self.namespace.api(), Default::default()).boxed();
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(pod)) => self.saw(pod),
                Ok(Event::Delete(pod)) => self.keep_only(|uid| Some(uid) != pod.uid().as_deref()),
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(pod)) => listed.push(pod),
                Ok(Event::InitDone) => {
                    let uids: Vec<_> = listed.iter().filter_map(Pod::uid).collect();
                    self.keep_only(|uid| uids.iter().any(|listed| listed == uid));
                    listed.drain(..).for_each(|pod| self.saw(pod));
                }
                Err(_) => tokio::time::sleep(pod::TICK).await,
            }
        }
    }

    fn saw(self: &Arc<Self>, pod: Pod) {
        self.journal.lock().saw(&pod);
        let (uid, pod) = (pod.uid().unwrap_or_default(), Arc::new(pod));
        let mut pods = self.pods.lock();
        if let Some(orders) = pods.get(&uid) {
            orders.send_modify(|orders| orders.pod = pod);
            return;
        }
        let (sender, orders) = watch::channel(Orders { pod, gone: false, accident: None });
        pods.insert(uid, sender);
        let life = Life::new(self.clone(), orders).live();
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(life));
    }

    fn keep_only(&self, exists: impl Fn(&str) -> bool) {
        for (_, orders) in self.pods.lock().extract_if(|uid, _| !exists(uid)) {
            orders.send_modify(|orders| orders.gone = true);
            self.journal.lock().removed(&orders.borrow().pod);
        }
    }

    fn befall(&self, pod: &str, accident: Accident) {
        let pods = self.pods.lock();
        let orders = pods.values().find(|orders| orders.borrow().pod.name_any() == pod);
        orders.expect("the pod is on this node").send_modify(|it| it.accident = Some(accident));
    }
}
