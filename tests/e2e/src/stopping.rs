//! What the kubelet, the guard and the real runner make of a pod's deletion.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use startline_github_double::{Fate, Step};
use startline_harness::{eventually, scratch_dir};

use crate::site::{Site, job, runner};

/// The agent has not even heard that the job started.
pub async fn busy_pod(site: &Site) {
    site.github.on_event(|event| if event.action == "queued" { Fate::Send } else { Fate::Hold });
    let job = site.queue(job());
    let pod = site.running(job).await;
    site.runners.delete("pods", &pod).await;
    site.goes_on(job).await;
    site.finish(job).await;
    site.pod_gone(&pod).await;
    site.github.set_fate(Fate::Send);
    site.github.release_held();
    site.nothing_is_left().await;
}

pub async fn idle_pod(site: &Site) {
    let folder = scratch_dir("hook");
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).expect("a folder");
    let runner = runner(json!({
        "lifecycle": {"preStop": {"exec": {"command": ["touch", "/trace/ran"]}}},
        "volumeMounts": [{"name": "trace", "mountPath": "/trace"}],
    }));
    let spec = json!({"containers": [runner], "volumes": [{"name": "trace", "hostPath": {"path": folder}}]});
    site.deploy_set(json!({"minRunners": 1, "template": {"spec": spec}})).await;
    let (pod, began) = (site.idle_runner(|_| false).await, Instant::now());

    site.runners.delete("pods", &pod).await;

    site.pod_gone(&pod).await;
    println!("    the idle pod was gone after {:.1?}", began.elapsed());
    assert!(folder.join("ran").exists());
    eventually("its registration to go", async || site.github.runner(&pod).is_none()).await;
    site.reset().await;
}

/// Neither GitHub's `busy` nor an event shows the job, which needs its native sidecar to the end.
pub async fn scale_down(site: &Site) {
    let serve = |name: &str, port: u16| {
        let script = format!("trap exit TERM; httpd -p {port} -h /etc; sleep 1d & wait");
        json!({"name": name, "image": "localhost/busybox:1", "command": ["sh", "-c", script]})
    };
    let mut native = serve("native", 8001);
    native["restartPolicy"] = "Always".into();
    let template = json!({"spec": {
        "terminationGracePeriodSeconds": 1,
        "initContainers": [native],
        "containers": [runner(json!({})), serve("ordinary", 8002)],
    }});
    site.deploy_set(json!({"minRunners": 1, "template": template})).await;
    site.idle_runner(|_| false).await;
    site.github.set_quirks(|quirks| quirks.busy_lags = Duration::from_hours(1));
    site.github.set_fate(Fate::Lose);
    let ask = "for port in 8001 8002; do if wget -qO /dev/null 127.0.0.1:$port/passwd; \
               then echo $port up; else echo $port down; fi; done";
    let job = site.queue(job().step(Step::UntilFinished).running(ask));
    let pod = site.running(job).await;

    site.deploy_set(json!({"template": template})).await;
    eventually("its deletion", async || {
        metadata(site, &pod).await["deletionTimestamp"].is_string()
    })
    .await;
    let finish = async {
        site.goes_on(job).await;
        site.finish(job).await;
    };
    tokio::join!(drain(site, "100s"), finish).0.expect("the drain ends with the job");

    let job = site.github.job(job);
    assert!(job.has_printed("8001 up") && job.has_printed("8002 down"), "{job:?}");
    site.github.set_quirks(|quirks| quirks.busy_lags = Duration::ZERO);
    site.github.set_fate(Fate::Send);
    site.reset().await;
}

/// The kubelet waits out a deletion's whole grace for such a sidecar, and reports nothing meanwhile.
/// So a deletion by someone else ends by force, and the agent's own stops the runner first.
pub async fn deaf_sidecar(site: &Site) {
    let sidecar = json!({"name": "deaf", "image": "localhost/busybox:1"});
    let template = json!({"spec": {"containers": [runner(json!({})), sidecar]}});
    site.deploy_set(json!({"minRunners": 1, "template": template})).await;
    let pod = site.idle_runner(|_| false).await;
    site.runners.delete("pods", &pod).await;
    site.home.event("linux", &["RunnerHung", &pod, "ignores SIGTERM"]).await;
    site.pod_gone(&pod).await;
    assert!(site.github.runner(&pod).is_none());

    let (pod, began) = (site.idle_runner(|_| false).await, Instant::now());
    site.deploy_set(json!({"template": template})).await;
    site.nothing_is_left().await;
    println!("    a scale-down took {:.1?}", began.elapsed());
    let events = site.home.events_of("linux").await;
    assert!(!events.iter().any(|event| event.contains(&pod)), "it needed force: {events:?}");
    site.reset().await;
}

/// What a node's manager does when it knows that the node is going.
pub async fn deadline(site: &Site) {
    let job = site.queue(job());
    let (pod, began) = (site.running(job).await, Instant::now());
    let delete = ["delete", "pod", &pod, "--grace-period=5", "--wait=false"];
    site.runners.kubectl(&delete).await.success();

    let conclusion = eventually("the job to end", async || site.github.job(job).conclusion).await;

    println!("    with a grace of 5 s, GitHub had the result after {:.1?}", began.elapsed());
    assert_eq!(conclusion, "failure");
    site.nothing_is_left().await;
}

/// `kubectl drain` for our pods alone. An error holds its output.
pub async fn drain(site: &Site, timeout: &str) -> Result<(), String> {
    let timeout = format!("--timeout={timeout}");
    let drain = ["drain", "node", "--pod-selector=startline.dev/key", "--force", &timeout];
    let output = site.runners.kubectl(&drain).await;
    site.runners.kubectl(&["uncordon", "node"]).await.success();
    if output.status.success() { Ok(()) } else { Err(output.stderr) }
}

pub async fn metadata(site: &Site, pod: &str) -> Value {
    site.runners.get("pods", pod).await.expect("the pod")["metadata"].take()
}
