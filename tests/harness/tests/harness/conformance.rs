//! GitHub's real runner and our stand-in go through the same cases, and must end the same way.

use std::time::Duration;

use serde_json::json;
use startline_github_double::{Github, JobSpec, STAND_IN_VERSION, Step};
use startline_harness::{Cluster, Conduct, Happening, Namespace, Node, eventually, scratch_dir};
use startline_model::runner_log::{Ending, RunnerLog};

const POD: &str = "runner";

#[derive(Clone, Copy, Debug)]
enum Case {
    Job,
    DeletedBeforeItsStart,
    DeletedWhenIdle,
    DeletedWhenBusy,
    SignalWhenIdle,
    SignalWhenBusy,
    BadConfig,
    OutdatedVersion,
}

/// All that the agent and GitHub can see of a runner's end.
#[derive(Debug, PartialEq)]
struct End {
    exit_code: i32,
    log_says: Option<Ending>,
    conclusion: Option<&'static str>,
    /// `None` once it is deregistered.
    online: Option<bool>,
}

async fn start_pod(namespace: &Namespace, config: &str) {
    namespace.put_secret("config", &[("jit", config)]).await;
    let source = json!({"secretKeyRef": {"name": "config", "key": "jit"}});
    let container = json!({
        "name": "runner",
        "image": "localhost/runner",
        "command": ["/home/runner/run.sh"],
        "env": [{"name": "ACTIONS_RUNNER_INPUT_JITCONFIG", "valueFrom": source}],
    });
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 600});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": POD}, "spec": spec});
    namespace.apply(&pod).await;
}

/// Queues a job that does not end, and waits until its step runs.
async fn start_job(github: &Github, conduct: Conduct) -> u64 {
    let started = scratch_dir("job").join("started");
    let script = format!("touch {}; exec sleep 600", started.display());
    let job = github.queue_job("acme/api", JobSpec::new(&["linux"]).step(Step::Run(script)));
    let runs = || conduct != Conduct::RealRunner || started.exists();
    eventually("the job to run", async || github.job(job).runner_name.is_some() && runs()).await;
    job
}

async fn play(case: Case, conduct: Conduct) -> End {
    let (namespace, github) =
        (Namespace::new(&Cluster::shared().await).await, Github::start().await);
    let node = Node::start(&namespace, &github);
    node.set(conduct);
    let mut config = github.add_runner("acme", POD, &["linux"]);
    match case {
        // Base64 of `{}`: a config without its files.
        Case::BadConfig => config = "e30=".into(),
        Case::DeletedBeforeItsStart => github.remove_runner(POD),
        Case::OutdatedVersion => github.deprecate_runner(STAND_IN_VERSION, Default::default()),
        _ => {}
    }
    start_pod(&namespace, &config).await;
    let job = match case {
        Case::Job => {
            let short = JobSpec::new(&["linux"]).lasting(Duration::from_millis(100));
            Some(github.queue_job("acme/api", short))
        }
        Case::DeletedWhenBusy | Case::SignalWhenBusy => Some(start_job(&github, conduct).await),
        Case::DeletedWhenIdle | Case::SignalWhenIdle => {
            eventually("it to listen", async || node.log(POD).contains("Listening for Jobs")).await;
            None
        }
        _ => None,
    };
    match case {
        Case::DeletedWhenIdle | Case::DeletedWhenBusy => github.remove_runner(POD),
        Case::SignalWhenIdle | Case::SignalWhenBusy => namespace.delete("pods", POD).await,
        _ => {}
    }
    let exit_code = eventually("the container to end", async || {
        node.journal().entries.iter().find_map(|entry| match entry.what {
            Happening::Exited(code) => Some(code),
            _ => None,
        })
    })
    .await;
    let log = RunnerLog::read(&node.log(POD));
    assert!(log.has_exited, "{case:?} with {conduct:?}");
    // The words of an error are the listener's own.
    let log_says = log.ending.map(|ending| match ending {
        Ending::Failed(_) => Ending::Failed(String::new()),
        other => other,
    });
    let conclusion = job.and_then(|job| github.job(job).conclusion);
    End { exit_code, log_says, conclusion, online: github.runner(POD).map(|it| it.online) }
}

async fn both_end(case: Case, expected: End) {
    for conduct in [Conduct::RealRunner, Conduct::Healthy] {
        assert_eq!(play(case, conduct).await, expected, "{case:?} with {conduct:?}");
    }
}

fn clean(log_says: Ending) -> End {
    End { exit_code: 0, log_says: Some(log_says), conclusion: None, online: None }
}

#[tokio::test]
async fn after_a_job_the_runner_exits_and_is_deregistered() {
    both_end(Case::Job, End { conclusion: Some("success"), ..clean(Ending::RanJob) }).await;
}

#[tokio::test]
async fn a_runner_without_a_registration_exits_with_0() {
    both_end(Case::DeletedBeforeItsStart, clean(Ending::Deregistered)).await;
    both_end(Case::DeletedWhenIdle, clean(Ending::Deregistered)).await;
}

#[tokio::test]
async fn a_busy_runner_that_is_deregistered_cancels_its_job() {
    let cancelled = End { conclusion: Some("cancelled"), ..clean(Ending::RanJob) };
    both_end(Case::DeletedWhenBusy, cancelled).await;
}

#[tokio::test]
async fn a_signal_takes_an_idle_runner_offline_and_leaves_its_registration() {
    let stopped = End { exit_code: 143, log_says: None, conclusion: None, online: Some(false) };
    both_end(Case::SignalWhenIdle, stopped).await;
}

#[tokio::test]
async fn a_signal_fails_a_running_job() {
    let failed = End { exit_code: 143, conclusion: Some("failure"), ..clean(Ending::RanJob) };
    both_end(Case::SignalWhenBusy, failed).await;
}

#[tokio::test]
async fn a_bad_config_exits_with_0() {
    let failed = End { online: Some(false), ..clean(Ending::Failed(String::new())) };
    both_end(Case::BadConfig, failed).await;
}

#[tokio::test]
async fn an_outdated_runner_exits_with_0() {
    both_end(Case::OutdatedVersion, End { online: Some(false), ..clean(Ending::Outdated) }).await;
}
