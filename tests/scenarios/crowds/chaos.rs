//! `make chaos`: many jobs while deliveries are dropped and every process is killed at random.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use startline_github_double::{Fate, Fault, Job, JobSpec, Status, Trigger};
use startline_harness::{
    Agent, Cluster, Database, History, Process, SNAPSHOTS, Storage, VOLUMES, Webhook, World, again,
    binary, command, merged, reserve_port, run, scratch_dir, within,
};
use tokio::time::sleep;

const JOBS: usize = 2000;
const JOBS_A_RUN: usize = 20;
/// Of a first job and a sized matrix. Their jobs count among the `JOBS`.
const STAGED_RUNS: usize = 20;
const MATRIX: [&str; 4] = ["linux/large", "linux/large", "linux/cpu=2", "both/cpu=4/memory=8GB"];
const FORK: &str = "of a fork";
const RUN_EVERY: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(10);
const LONGEST_RECOVERY: Duration = Duration::from_mins(20);
/// The first three overlap, so runners take jobs that they were not started for. The others listen
/// too, and no delivery tells of the last one's jobs.
const SETS: [(&str, &[&str]); 5] = [
    ("plain", &["linux"]),
    ("gpu", &["linux", "gpu"]),
    ("arm", &["linux", "arm64"]),
    (BOTH, &[BOTH]),
    (LISTENER, &[LISTENER]),
];
const BOTH: &str = "both";
const LISTENER: &str = "listener";
/// An organization without a hook or a sweeper.
const FIREWALLED: &str = "inside";

/// The processes that can be killed, each replaced when it has ended, as Kubernetes or Lambda would.
struct Stack {
    world: World,
    agents: RefCell<Vec<Arc<Agent>>>,
    webhook: RefCell<Process>,
    webhook_address: SocketAddr,
    database: Database,
    _storage: Storage,
    history: RefCell<Process>,
    /// Of agents, webhooks, API servers and histories.
    kills: [Cell<u32>; 4],
}

impl Stack {
    async fn start() -> Self {
        let setup = World::setup().on(&Cluster::private(&[]).await).unlimited().with_history();
        let setup = setup.timing("auditInterval", "10s").timing("configWait", "10s");
        let chart = json!({"createPriorityClass": true});
        let world = setup
            .value("headroom", chart)
            .value("caches", json!({"snapshots": true}))
            .start()
            .await;
        let storage = Storage::start(&world).await;
        world.github.set_quirks(|quirks| quirks.busy_lags = Duration::from_secs(25));
        world.github.add_repo(&format!("{FIREWALLED}/api"));
        for (name, labels) in SETS {
            let url = format!("https://github.com/{}", organization(name));
            let spec = json!({"githubConfigUrl": url, "labels": labels, "maxRunners": 40, "scaleDownDelay": "5s"});
            let spec = merged(spec, equipment(name));
            match name {
                BOTH | LISTENER => _ = world.add_listening_set(name, spec).await,
                _ => world.add_set(name, spec).await,
            }
        }
        let webhook_address = reserve_port();
        world.github.edit_hook(world.hook, |hook| hook.url = format!("http://{webhook_address}/"));
        let database = Database::sqlite();
        let history = History::command(&world.install, &database).await;
        Self {
            history: RefCell::new(Process::spawn("history", history)),
            database,
            _storage: storage,
            agents: RefCell::new(vec![world.agent(), world.start_agent().await]),
            webhook: RefCell::new(start_webhook(&world, webhook_address)),
            kills: Default::default(),
            webhook_address,
            world,
        }
    }

    /// Kills each kind of process equally often, in a random order and at random times.
    async fn sabotage(&self, mut random: Rng) {
        loop {
            let mut victims = [0, 1, 2, 3];
            random.shuffle(&mut victims);
            for victim in victims {
                sleep(Duration::from_millis(random.u64(2_000..15_000))).await;
                self.kills[victim].update(|kills| kills + 1);
                match victim {
                    0 => self.agents.borrow().iter().for_each(|agent| agent.kill()),
                    1 => self.webhook.borrow().kill(),
                    2 => self.world.cluster.restart_api_server().await,
                    _ => self.history.borrow().kill(),
                }
            }
        }
    }

    async fn replace_what_ends(&self, agent: &Command, history: &Command) {
        loop {
            sleep(Duration::from_secs(1)).await;
            for slot in self.agents.borrow_mut().iter_mut().filter(|it| it.exit_status().is_some())
            {
                *slot = self.world.adopt(Agent::spawn(again(agent)));
            }
            if self.history.borrow().exit_status().is_some() {
                self.history.replace(Process::spawn("history", again(history)));
            }
            if self.webhook.borrow().exit_status().is_some() {
                self.webhook.replace(start_webhook(&self.world, self.webhook_address));
            }
        }
    }

    async fn keep_sweeping(&self) {
        let (world, secret) = (&self.world, scratch_dir("github-secret"));
        for (key, value) in [
            ("github_token", world.github.admin_token()),
            ("github_config_url", "https://github.com/acme".into()),
            ("github_api_url", world.github.api_url()),
        ] {
            std::fs::write(secret.join(key), value).unwrap();
        }
        loop {
            let mut sweeper = command(binary("startline-sweeper"));
            sweeper
                .env("KUBECONFIG", world.install.function_kubeconfig())
                .env("STARTLINE_NAMESPACES", &world.name)
                .env("STARTLINE_GITHUB_SECRET_DIRS", &secret);
            // A pass may fail while the API server is away; the next one makes up for it.
            run(sweeper).await;
            sleep(SWEEP_EVERY).await;
        }
    }
}

fn equipment(set: &str) -> Value {
    let cache = json!({"name": "tools", "path": "/tools", "size": "1Gi", "mode": "reuse"});
    let writers = Vec::from_iter((0..10).map(|number| format!("acme/repo-{number}")));
    let cache = match set {
        "plain" => cache,
        BOTH => merged(cache, json!({"mode": "snapshot", "repositories": writers})),
        _ => return json!({}),
    };
    let sizes = json!({"named": {"large": {"cpu": 8}}, "max": {"cpu": 4, "memory": "8Gi"}});
    json!({"headroom": {"min": 1, "max": 10}, "sizes": sizes, "caches": [cache]})
}

/// The history has a volume too.
async fn cache_volumes(world: &World) -> Vec<Value> {
    let mut volumes = world.list(VOLUMES).await;
    volumes.retain(|volume| volume["metadata"]["labels"]["startline.dev/cache"].is_string());
    volumes
}

fn is_placeholder(pod: &str) -> bool {
    pod.contains("-headroom-")
}

fn organization(set: &str) -> &'static str {
    if set == LISTENER { FIREWALLED } else { "acme" }
}

fn fail_one_service_call_in_fifty(world: &World, mut random: Rng) {
    world.github.on_call(move |call| match random.u8(0..100) {
        _ if !call.path.starts_with("/_service/") => None,
        0 => Some(Fault::Status(500)),
        1 => Some(Fault::DropReply),
        _ => None,
    });
}

/// Pods for each job: with the webhook alone, the listener alone, and both.
fn pods_a_job(world: &World) -> [f64; 3] {
    let kind = |set: &str| {
        [LISTENER, BOTH].iter().position(|it| set.starts_with(it)).map_or(0, |it| it + 1)
    };
    let (mut pods, mut jobs) = ([0.0; 3], [0.0; 3]);
    world
        .node
        .journal()
        .created()
        .iter()
        .filter(|pod| !is_placeholder(pod))
        .for_each(|pod| pods[kind(pod)] += 1.0);
    world.github.jobs().iter().for_each(|job| jobs[kind(&job.spec.labels[0])] += 1.0);
    [0, 1, 2].map(|kind| pods[kind] / jobs[kind])
}

fn start_webhook(world: &World, address: SocketAddr) -> Process {
    let mut webhook = Webhook::command(&world.install);
    webhook.env("STARTLINE_LISTEN", address.to_string());
    Process::spawn("webhook", webhook)
}

/// Half of the dropped deliveries show as failed in GitHub's log; the others leave no trace.
fn drop_one_delivery_in_ten(world: &World, mut random: Rng) {
    world.github.on_event(move |_| match random.u8(0..20) {
        0 => Fate::Lose,
        1 => Fate::Fail(502),
        _ => Fate::Send,
    });
}

async fn queue_the_jobs(world: &World, mut random: Rng) {
    for _ in 0..(JOBS - STAGED_RUNS * (1 + MATRIX.len())) / JOBS_A_RUN {
        let (repository, mut runs) = (random.u8(0..10), HashMap::new());
        let (trigger, name) = if random.u8(..8) == 0 {
            (Trigger::ForkPullRequest, FORK)
        } else {
            (Trigger::Push, "build")
        };
        for _ in 0..JOBS_A_RUN {
            let (set, labels) = random.choice(SETS).unwrap();
            let start_run = |owner: &&str| {
                world.github.start_run_by(&format!("{owner}/repo-{repository}"), trigger)
            };
            let run = *runs.entry(organization(set)).or_insert_with_key(start_run);
            let duration = Duration::from_millis(random.u64(500..5_000));
            world.github.add_job(run, JobSpec::new(labels).named(name).lasting(duration));
        }
        sleep(RUN_EVERY).await;
    }
}

async fn queue_the_staged_runs(world: &World) {
    let job = |label| JobSpec::new(&[label]).lasting(Duration::from_secs(3));
    let play = async |number: u32| {
        sleep(RUN_EVERY * 5 * number).await;
        let run = world.github.start_run("acme/staged");
        let first = world.github.add_job(run, job("linux"));
        within(LONGEST_RECOVERY, "a first job", async || world.github.job(first).conclusion).await;
        MATRIX.into_iter().for_each(|label| _ = world.github.add_job(run, job(label)));
    };
    futures::future::join_all((0..STAGED_RUNS as u32).map(play)).await;
}

/// Then it takes the headroom and the caches away, and sees the agent delete the rest.
async fn nothing_is_left_over(world: &World) {
    within(LONGEST_RECOVERY, "only `min` placeholders and free volumes", async || {
        let (pods, volumes) = (world.pods().await, cache_volumes(world).await);
        let in_use = volumes
            .iter()
            .filter(|it| it["metadata"]["annotations"]["startline.dev/pod"].is_string());
        let left = (pods.len(), in_use.count(), volumes.len(), world.list(SNAPSHOTS).await.len());
        let is_tidy =
            matches!(left, (2, 0, ..=20, 1..=2)) && pods.iter().all(|pod| is_placeholder(pod));
        if is_tidy { Ok(()) } else { Err(left) }
    })
    .await;
    for set in ["plain", BOTH] {
        world.patch("scalesets", set, &json!({"spec": {"headroom": null, "caches": null}})).await;
    }
    within(LONGEST_RECOVERY, "the rest to go", async || {
        world.pods().await.len()
            + cache_volumes(world).await.len()
            + world.list(SNAPSHOTS).await.len()
            == 0
    })
    .await;
}

fn no_volume_followed_a_fork(world: &World) {
    let (journal, jobs) = (world.node.journal(), world.github.jobs());
    let forks = Vec::from_iter(
        jobs.iter().filter(|job| job.spec.name == FORK).filter_map(|job| job.runner_name.as_ref()),
    );
    let handed_on =
        Vec::from_iter(journal.caches.values().flat_map(|pods| pods.iter().rev().skip(1)));
    assert!(!handed_on.is_empty() && handed_on.iter().all(|(pod, _)| !forks.contains(&pod)));
    let placeholders = journal.created().iter().filter(|pod| is_placeholder(pod)).count();
    println!(
        "{} volumes went on to another pod {} times, and never after a fork's job. There were {placeholders} placeholders.",
        journal.caches.len(),
        handed_on.len()
    );
}

async fn all_jobs_end(world: &World) {
    within(LONGEST_RECOVERY, "every job to end", async || {
        let jobs = world.github.jobs();
        let open = jobs.iter().filter(|job| job.status != Status::Completed).count();
        if open == 0 { Ok(()) } else { Err(format!("{open} open jobs")) }
    })
    .await;
}

/// How many jobs there were, and how many of them failed, for each repository with a webhook. The
/// others count together, since an agent that dies can take a job's names with it.
async fn history_agrees_with_github(stack: &Stack) {
    let sums = |lines: Vec<(String, [i64; 2])>| {
        let mut sums = BTreeMap::<_, [i64; 2]>::new();
        for (repository, [jobs, failed]) in lines {
            let has_webhook = repository.starts_with("acme/");
            let sum = sums.entry(has_webhook.then_some(repository)).or_default();
            *sum = [sum[0] + jobs, sum[1] + failed];
        }
        sums
    };
    let counted = |job: Job| (job.repo, [1, i64::from(job.conclusion != Some("success"))]);
    let expected = sums(stack.world.github.jobs().into_iter().map(counted).collect());
    // A second one, to read with, since the first may just be starting.
    let reader = History::start(&stack.world.install, &stack.database).await;
    let usage = within(LONGEST_RECOVERY, "the history to agree with GitHub", async || {
        let usage = reader.json("/api/usage").await;
        let line = |it: &Value| {
            (
                it["name"].as_str().unwrap().into(),
                ["jobs", "failed"].map(|field| it[field].as_i64().unwrap()),
            )
        };
        let found = sums(usage["lines"].as_array().unwrap().iter().map(line).collect());
        if found == expected {
            Ok(usage)
        } else {
            Err(format!("{found:?}, where GitHub has {expected:?}"))
        }
    })
    .await;
    let unnamed = usage["lines"].as_array().unwrap().iter().find(|it| it["name"] == "(unknown)");
    let unnamed = unnamed.and_then(|line| line["jobs"].as_i64()).unwrap_or(0);
    let seconds =
        |job: &Job| job.completed_at.unwrap().as_second() - job.started_at.unwrap().as_second();
    let ran = stack.world.github.jobs().iter().map(seconds).sum::<i64>() as f64 / 60.0;
    let held =
        usage["total"]["minutes"].as_f64().unwrap() - usage["idle"]["minutes"].as_f64().unwrap();
    println!(
        "The history has all {} jobs, {unnamed} of them without their repository. They held their pods for {held:.1} minutes, and ran for {ran:.1}.",
        usage["total"]["jobs"]
    );
}

#[tokio::test]
#[ignore = "takes several minutes: run `make chaos`"]
async fn no_job_is_lost_and_none_is_killed() {
    let seed = std::env::var("SEED").map_or(fastrand::u64(..), |it| it.parse().expect("a number"));
    println!("SEED={seed}");
    let (mut random, stack, began) = (Rng::with_seed(seed), Stack::start().await, Instant::now());
    let world = &stack.world;
    let agent = Agent::command(&world.install, None).await;
    let history = History::command(&world.install, &stack.database).await;
    drop_one_delivery_in_ten(world, random.fork());
    fail_one_service_call_in_fifty(world, random.fork());

    let trial = async {
        let queueing = futures::future::join(
            queue_the_jobs(world, random.fork()),
            queue_the_staged_runs(world),
        );
        tokio::select! {
            () = async { queueing.await; all_jobs_end(world).await } => {}
            () = stack.sabotage(random.fork()) => {}
        }
        println!("Every job had ended after {:.0?}.", began.elapsed());
        // The sabotage may have been cut short between a kill and the restart.
        world.cluster.restart_api_server().await;
        nothing_is_left_over(world).await;
        world.at_rest().await;
        history_agrees_with_github(&stack).await;
    };
    tokio::select! {
        () = trial => {}
        () = stack.keep_sweeping() => {}
        () = stack.replace_what_ends(&agent, &history) => {}
    }

    let jobs = world.github.jobs();
    let succeeded = jobs.iter().filter(|job| job.conclusion == Some("success") && !job.killed);
    let (succeeded, pods) = (
        succeeded.count(),
        world.node.journal().created().iter().filter(|it| !is_placeholder(it)).count(),
    );
    let [agents, webhooks, api_servers, histories] = stack.kills.each_ref().map(Cell::get);
    println!(
        "{succeeded} of {JOBS} jobs succeeded on {pods} pods, and the last pod had gone after {:.0?}. \
         Killed: the agents {agents} times, the function {webhooks}, the API server {api_servers}, \
         the history {histories}.",
        began.elapsed()
    );
    let [webhook, listener, both] = pods_a_job(world);
    println!(
        "Pods a job: {webhook:.3} with the webhook, {listener:.3} with the listener, {both:.3} with both."
    );
    no_volume_followed_a_fork(world);
    assert_eq!(succeeded, JOBS);
}
