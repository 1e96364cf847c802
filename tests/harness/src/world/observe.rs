//! Waiting for what a user would see: jobs that run, pods that come and go.

use std::time::Duration;

use serde_json::Value;
use startline_github_double::Status;

use crate::{World, eventually, throughout};

/// How long something must stay as it is before a test believes that the agent will leave it so.
const A_WHILE: Duration = Duration::from_secs(3);

pub fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().expect("a name").into()
}

pub fn is_busy(pod: &Value) -> bool {
    pod["metadata"]["labels"]["startline.dev/busy"] == "true"
}

impl World {
    /// The names of the runner pods.
    pub async fn pods(&self) -> Vec<String> {
        self.runners.list("pods").await.iter().map(name_of).collect()
    }

    pub async fn pod(&self, name: &str) -> Value {
        self.runners.get("pods", name).await.unwrap_or_else(|| panic!("the pod {name} is gone"))
    }

    /// Waits until there are exactly this many pods.
    pub async fn has_pods(&self, count: usize) -> Vec<String> {
        eventually(&format!("{count} pods"), async || {
            let pods = self.pods().await;
            if pods.len() == count { Ok(pods) } else { Err(pods) }
        })
        .await
    }

    /// Waits until there are exactly this many pods, and sees that for a while no other is made.
    pub async fn settles_at(&self, count: usize) -> Vec<String> {
        let pods = self.has_pods(count).await;
        throughout(A_WHILE, &format!("the pods {pods:?}"), async || {
            let now = self.pods().await;
            if now == pods { Ok(()) } else { Err(now) }
        })
        .await;
        pods
    }

    /// Sees that for this long nobody asks for the pod's deletion.
    pub async fn leaves_alone(&self, pod: &str, period: Duration) {
        throughout(period, &format!("{pod} to be left alone"), async || {
            self.pod(pod).await["metadata"]["deletionTimestamp"].is_null()
        })
        .await;
    }

    pub async fn pod_gone(&self, pod: &str) {
        let gone = async || self.runners.get("pods", pod).await.is_none();
        eventually(&format!("{pod} to go"), gone).await;
    }

    /// Waits until the agent has labelled the pod busy.
    pub async fn known_busy(&self, pod: &str) {
        eventually(&format!("{pod} to be busy"), async || is_busy(&self.pod(pod).await)).await;
    }

    /// Does this to the job's pod, has GitHub fail the job, and waits until its target tells of both.
    pub async fn cut_short(&self, job: u64, accident: impl AsyncFnOnce(&str)) -> String {
        let pod = self.running(job).await;
        self.known_busy(&pod).await;
        accident(&pod).await;
        self.github.conclude(job, "failure");
        eventually("the pod's record", async || {
            let spec = self.target(job).await;
            spec["pod"].is_object() && spec["completed"].is_object()
        })
        .await;
        pod
    }

    /// The spec of the job's ScaleTarget, or null.
    pub async fn target(&self, job: u64) -> Value {
        self.get("scaletargets", &format!("github.com-{job}")).await.unwrap_or_default()["spec"]
            .take()
    }

    /// Waits until GitHub sees exactly this many idle runners, and returns their names.
    pub async fn idle_runners(&self, count: usize) -> Vec<String> {
        eventually(&format!("{count} idle runners"), async || {
            let idle = self.github.runners().into_iter().filter(|runner| runner.is_idle());
            let names: Vec<_> = idle.map(|runner| runner.name).collect();
            if names.len() == count { Ok(names) } else { Err(names) }
        })
        .await
    }

    /// Waits until a runner has taken the job, and returns that runner's name, which is its pod's.
    pub async fn running(&self, job: u64) -> String {
        eventually(&format!("job {job} to start"), async || self.github.job(job).runner_name).await
    }

    pub async fn all_running(&self, jobs: &[u64]) -> Vec<String> {
        let mut pods = Vec::new();
        for job in jobs {
            pods.push(self.running(*job).await);
        }
        pods
    }

    /// Waits until every one of the jobs has ended, and checks that each succeeded.
    pub async fn succeeded(&self, jobs: &[u64]) {
        for job in jobs {
            let ended = async || self.github.job(*job).status == Status::Completed;
            eventually(&format!("job {job} to end"), ended).await;
            assert_eq!(self.github.job(*job).conclusion, Some("success"), "job {job}");
        }
    }

    /// Waits until no pod, no runner's Secret and no registration is left.
    pub async fn at_rest(&self) {
        eventually("nothing to be left", async || {
            let mut left = self.pods().await;
            let secrets = self.runners.list("secrets").await;
            let configs = secrets.iter().filter(|secret| secret["data"]["jitconfig"].is_string());
            left.extend(configs.map(|secret| format!("Secret {}", name_of(secret))));
            left.extend(self.github.runners().iter().map(|it| format!("registration {}", it.name)));
            if left.is_empty() { Ok(()) } else { Err(left) }
        })
        .await;
    }

    /// The names of the sets' claims.
    pub async fn claims(&self) -> Vec<String> {
        let leases = self.runners.list("leases").await;
        let is_claim = |it: &&Value| it["metadata"]["labels"]["startline.dev/key"].is_string();
        leases.iter().filter(is_claim).map(name_of).collect()
    }
}
