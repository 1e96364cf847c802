//! The same stream of events into a small and a large installation, and a restart of the large one.
//!
//! The benchmark plays the kubelet only for the pods that the events are about.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use startline_github_double::Github;
use startline_harness::{Agent, Cluster, Install, scale_set};

use crate::{
    Size,
    delivery::Delivery,
    pods::Pods,
    report,
    site::{Door, install, unlimited_github},
    stats::{Runs, in_turn},
    usage,
};

const JOBS_PER_POD: usize = 5;
/// Three deliveries, and two changes of a pod's status.
const EVENTS_PER_JOB: u32 = 5;

/// Sets at their caps, with more jobs in line.
struct Fleet {
    install: Install,
    github: Github,
    door: Door,
    agent: Agent,
    pods: Pods,
    sets: Vec<Set>,
}

struct Set {
    name: String,
    jobs: VecDeque<u64>,
    pods: VecDeque<String>,
}

pub async fn measure(size: Size) {
    let cluster = Cluster::private(&[]).await;
    let (few, many) = (size.of(20), size.of(200));
    let mut fleets = [
        Fleet::new(&cluster, few, 10).await,
        Fleet::new(&cluster, many, 10).await,
        Fleet::new(&cluster, 1, 10 * many).await,
    ];
    let mut costs = <[Runs; 3]>::default();
    for run in 0..5 {
        for who in in_turn(3, run) {
            costs[who].add(run, [fleets[who].cpu_per_event(size.of(100), few).await]);
        }
    }
    let [small, large, single] = costs.map(|runs| runs.each(50));
    report::line("CPU per event, agent and function", report::time(&large));
    report::ratio("  at a tenth of the size", &large, &small, Some(1.5));
    report::line("the same with all pods and jobs in one set", report::time(&single));
    report::ratio("  at a tenth of the size, in 20 sets", &single, &small, Some(1.2));

    let [_, mut fleet, _] = fleets;
    let (mut peak, mut restarts) = (usage::peak(fleet.agent.id()), Runs::default());
    for run in 0..3 {
        restarts.add(run, [fleet.restart().await]);
        peak = peak.max(usage::peak(fleet.agent.id()));
    }
    report::at_most("the agent's peak memory", peak, 100.0, "MiB");
    let slowest = restarts.each(50).into_iter().fold(0.0, f64::max) / 1000.0;
    report::at_most("restart to ready and a new runner, worst of 3", slowest, 10.0, "s");
}

impl Fleet {
    async fn new(cluster: &Cluster, count: usize, pods_each: usize) -> Self {
        let github = unlimited_github().await;
        let install = install(cluster, &github).await;
        let names: Vec<_> = (0..count).map(|number| format!("set-{number}")).collect();
        for name in &names {
            install.apply(&scale_set(&github, name, json!({"maxRunners": pods_each}))).await;
        }
        let (door, mut sets) = (Door::ours(&install).await, Vec::new());
        for name in names {
            let deliveries = Delivery::many(pods_each * JOBS_PER_POD, &name);
            door.send_all(&deliveries).await;
            let jobs = deliveries.iter().map(|delivery| delivery.job).collect();
            sets.push(Set { name, jobs, pods: VecDeque::new() });
        }
        let (pods, agent) = (Pods::watch(&install), Agent::start(&install).await);
        let mut fleet = Self { install, github, door, agent, pods, sets };
        for _ in 0..count * pods_each {
            fleet.await_runner().await;
        }
        fleet
    }

    /// Plays jobs in turn on the first `sets`, so that every fleet writes as many statuses.
    async fn cpu_per_event(&mut self, jobs: usize, sets: usize) -> Duration {
        let processes = [self.agent.id(), self.door.process().id()];
        let cpu = || processes.map(usage::cpu).into_iter().sum::<Duration>();
        let before = cpu();
        for turn in 0..jobs {
            self.play_job(turn % sets.min(self.sets.len())).await;
            self.await_runner().await;
        }
        (cpu() - before) / (jobs as u32 * EVENTS_PER_JOB)
    }

    /// The oldest job runs to its end on the oldest pod, and a new job joins the line.
    async fn play_job(&mut self, set: usize) {
        let Set { name, jobs, pods } = &mut self.sets[set];
        let (job, pod) = jobs.pop_front().zip(pods.pop_front()).expect("a job and a pod");
        let next = Delivery::queued(name);
        jobs.push_back(next.job);
        let status = format!("{pod}/status");

        self.door.send(&next).await;
        self.install.patch("pods", &status, &runner_is(&json!({"running": {}}))).await;
        self.door.send(&Delivery::in_progress(job, name, &pod)).await;
        self.github.remove_runner(&pod);
        self.door.send(&Delivery::completed(job, name, &pod)).await;
        let ended = runner_is(&json!({"terminated": {"exitCode": 0}}));
        self.install.patch("pods", &status, &ended).await;
    }

    async fn await_runner(&mut self) {
        let pod = self.pods.next_registered().await.pod;
        let owner = self.sets.iter_mut().find(|set| pod.starts_with(&format!("{}-", set.name)));
        owner.expect("a pod is named after its set").pods.push_back(pod);
    }

    /// A standby is ready too, so the new agent must also fill a place that came free meanwhile.
    async fn restart(&mut self) -> Duration {
        let command = Agent::command(&self.install, None).await;
        self.agent.terminate().await;
        self.play_job(0).await;
        let began = Instant::now();
        self.agent = Agent::spawn(command);
        self.await_runner().await;
        self.agent.ready().await;
        began.elapsed()
    }
}

fn runner_is(state: &Value) -> Value {
    let runner = json!({"name": "runner", "image": "runner", "imageID": "", "state": state});
    json!({"status": {"phase": "Running", "containerStatuses": [runner]}})
}
