//! The shell scripts in a runner's pod, run for real, as the pod's spec has them.

use std::{
    net::SocketAddr,
    os::unix::fs::symlink,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use serde_json::{Value, json};
use startline_chart_tests::{claim, manifest, pod_of};
use startline_harness::{Process, command, eventually, reserve_port, scratch_dir, throughout};

fn runner_of(spec: Value) -> Value {
    pod_of(&manifest("linux", spec), "runner-1", &claim())["spec"]["containers"][0].take()
}

fn start(name: &str, words: &Value, edit: impl Fn(&str) -> String) -> Process {
    let mut words = words.as_array().unwrap().iter().map(|word| edit(word.as_str().unwrap()));
    let mut program = command(words.next().unwrap());
    program.args(words);
    Process::spawn(name, program)
}

/// Stands in for a container's /proc: it shows real processes, but only this test's.
struct Container(PathBuf);

impl Container {
    fn new() -> Self {
        let folder = scratch_dir("proc");
        symlink("/proc/self", folder.join("self")).unwrap();
        // A process that ends while the guard looks.
        symlink("/proc/0", folder.join("0")).unwrap();
        Self(folder)
    }

    /// A process with this name, which runs until it is signalled.
    fn process(&self, name: &str) -> Process {
        let path = scratch_dir("bin").join(name);
        symlink("/bin/sh", &path).unwrap();
        let mut program = command(path);
        program.args(["-c", "while :; do sleep 1; done"]);
        let process = Process::spawn(name, program);
        symlink(format!("/proc/{}", process.id()), self.0.join(process.id().to_string())).unwrap();
        process
    }

    fn has_a_guard(&self) -> bool {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mut lines = processes.flat_map(|it| std::fs::read_to_string(it.path().join("cmdline")));
        lines.any(|line| line.contains(&format!("{}/", self.0.display())))
    }

    fn stop(&self, own_hook: Value) -> Process {
        let runner = json!({"name": "runner", "lifecycle": {"preStop": own_hook}});
        let runner = runner_of(json!({"template": {"spec": {"containers": [runner]}}}));
        let here = format!("{}/", self.0.display());
        start("guard", &runner["lifecycle"]["preStop"]["exec"]["command"], |word| {
            word.replace("/proc/", &here)
        })
    }
}

#[tokio::test]
async fn the_guard_waits_for_the_job_and_then_runs_the_users_hook() {
    let container = Container::new();
    let (listener, worker) =
        (container.process("Runner.Listener"), container.process("Runner.Worker"));
    let guard =
        container.stop(json!({"exec": {"command": ["printf", "%s|", "two words", "$HOME;"]}}));
    throughout(Duration::from_secs(7), "the job to be left alone", async || {
        [&guard, &listener, &worker].iter().all(|process| process.exit_status().is_none())
            && guard.log().is_empty()
    })
    .await;

    worker.terminate().await;
    assert!(guard.exited().await.success());
    assert_eq!(guard.log(), "two words|$HOME;|");
}

#[tokio::test]
async fn an_idle_runner_stops_even_where_process_1_ignores_the_kubelet() {
    let container = Container::new();
    let (listener, other) =
        (container.process("Runner.Listener"), container.process("Runner.Workers"));
    let guard = container.stop(Value::Null);
    assert!(guard.exited().await.success());
    assert_eq!(guard.log(), "");
    listener.exited().await;
    assert_eq!(other.exit_status(), None);
    // Or a run.sh that is signalled as it exits would wait for it.
    eventually("all of the guard to end", async || !container.has_a_guard()).await;
}

#[tokio::test]
async fn a_failure_of_the_users_hook_is_reported() {
    let guard = Container::new().stop(json!({"exec": {"command": ["sh", "-c", "exit 3"]}}));
    assert_eq!(guard.exited().await.code(), Some(3));
}

/// Starts a runner that says so and exits like an outdated one.
fn runner_waiting_for(address: SocketAddr, timeout: &str) -> Process {
    let runner =
        json!({"name": "runner", "command": ["sh", "-c", "echo \"$0\"; exit 7", "runner started"]});
    let runner = runner_of(json!({
        "githubApiUrl": format!("http://{address}/api/v3/"),
        "waitForNetwork": {"timeout": timeout},
        "template": {"spec": {"containers": [runner]}},
    }));
    // As the kubelet does.
    start("runner", &runner["command"], |word| word.replace("$$", "$"))
}

async fn tries_again(runner: &Process) {
    let tries = || runner.log().matches("waiting for the network").count();
    let before = tries();
    eventually("two more tries", async || tries() >= before + 2).await;
    assert!(!runner.log().contains("runner started"));
}

#[tokio::test]
async fn the_runner_waits_for_the_network_and_the_pod_ends_with_it() {
    let address = reserve_port();
    let runner = runner_waiting_for(address, "10m");
    tries_again(&runner).await;

    // A mesh's proxy listens before it has routes.
    let status = Arc::new(AtomicU16::new(503));
    let current = status.clone();
    let reply =
        move || std::future::ready(StatusCode::from_u16(current.load(Ordering::Relaxed)).unwrap());
    let routes = Router::new().route("/api/v3/rate_limit", get(reply));
    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    tries_again(&runner).await;

    status.store(401, Ordering::Relaxed);
    assert_eq!(runner.exited().await.code(), Some(7));
    assert!(
        runner.log().ends_with("waiting for the network\nrunner started\n"),
        "{}",
        runner.log()
    );
}

#[tokio::test]
async fn the_wait_ends_at_its_timeout_or_with_the_pod() {
    let impatient = runner_waiting_for(reserve_port(), "1s");
    assert_eq!(impatient.exited().await.code(), Some(7));
    assert!(impatient.log().contains("still not up"));

    let deleted = runner_waiting_for(reserve_port(), "10m");
    tries_again(&deleted).await;
    assert_eq!(deleted.terminate().await.code(), Some(143));
}
