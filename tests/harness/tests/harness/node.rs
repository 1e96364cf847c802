//! The simulated node, with pods written by hand and no agent.

use serde_json::{Value, json};
use startline_github_double::Github;
use startline_harness::{Cluster, Happening, Namespace, Node, eventually};

struct Running {
    namespace: Namespace,
    github: Github,
    node: Node,
    job: u64,
}

/// A pod named `runner` that is in the middle of a job.
async fn running_a_job(lifecycle: Value, grace_seconds: u32) -> Running {
    let namespace = Namespace::new(&Cluster::shared().await).await;
    let github = Github::start().await;
    let node = Node::start(&namespace, &github);
    let config = github.add_runner("acme", "runner", &["linux"]);
    namespace.put_secret("config", &[("jit", &config)]).await;
    let source = json!({"secretKeyRef": {"name": "config", "key": "jit"}});
    let container = json!({
        "name": "runner",
        "image": "localhost/runner",
        "env": [{"name": "ACTIONS_RUNNER_INPUT_JITCONFIG", "valueFrom": source}],
        "lifecycle": lifecycle,
    });
    let spec = json!({
        "containers": [container],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": grace_seconds,
    });
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "runner"}, "spec": spec});
    namespace.apply(&pod).await;
    let job = github.queue("acme/api", &["linux"]);
    eventually("the job to start", async || github.job(job).runner_name).await;
    Running { namespace, github, node, job }
}

fn guard() -> Value {
    json!({"preStop": {"exec": {"command": ["sh", "-c", "while pgrep Runner.Worker; do :; done"]}}})
}

async fn was_killed(it: &Running) -> bool {
    eventually("the pod to go", async || it.node.journal().has("runner", Happening::Removed)).await;
    it.node.journal().has("runner", Happening::KilledJob(it.job))
}

#[tokio::test]
async fn deleting_a_pod_without_the_guard_kills_its_job() {
    let it = running_a_job(Value::Null, 3600).await;
    it.namespace.delete("pods", "runner").await;
    assert!(was_killed(&it).await);
}

#[tokio::test]
async fn the_guard_does_not_outlast_the_grace_period() {
    let it = running_a_job(guard(), 2).await;
    it.namespace.delete("pods", "runner").await;
    assert!(was_killed(&it).await);
}

#[tokio::test]
async fn the_guard_lets_the_job_finish() {
    let it = running_a_job(guard(), 3600).await;
    it.namespace.delete("pods", "runner").await;
    let still_there = async || it.namespace.get("pods", "runner").await;
    startline_harness::throughout(std::time::Duration::from_secs(1), "the pod", still_there).await;

    it.github.finish(it.job);

    assert!(!was_killed(&it).await);
}
