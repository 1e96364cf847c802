//! A user's installation: the packaged charts on the node, and the packaged function before it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use startline_github_double::{Github, Hook, Options, Status};
use startline_harness::{
    Cluster, FunctionUrl, Namespace, WEBHOOK_SECRET, command, eventually, merged, name_of, run,
    scratch_dir, scratch_file,
};

use crate::node::GITHUB_ADDRESS;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LABEL: &str = "linux";

/// The folder that `make package` filled.
pub struct Dist(pub PathBuf);

impl Dist {
    pub fn image(&self) -> PathBuf {
        self.0.join(format!("startline-image-{}.tar", architecture()))
    }

    fn chart(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}-{VERSION}.tgz"))
    }

    async fn webhook_bootstrap(&self) -> PathBuf {
        let (folder, mut unzip) = (scratch_dir("webhook"), command("python3"));
        let zip = self.0.join(format!("startline-webhook-{}.zip", architecture()));
        unzip.args(["-m", "zipfile", "--extract"]).args([&zip, &folder]);
        run(unzip).await.success();
        let bootstrap = folder.join("bootstrap");
        fs::set_permissions(&bootstrap, fs::Permissions::from_mode(0o755)).expect("a bootstrap");
        bootstrap
    }
}

fn architecture() -> &'static str {
    if cfg!(target_arch = "aarch64") { "arm64" } else { "x86_64" }
}

pub struct Site {
    pub github: Github,
    pub hook: u64,
    pub home: Namespace,
    pub runners: Namespace,
    dist: Dist,
    _function: FunctionUrl,
}

impl Site {
    pub async fn new(cluster: &Cluster, dist: Dist) -> Self {
        let options = Options { bind: (GITHUB_ADDRESS, 0).into(), ..Options::default() };
        let github = Github::with(options).await;
        let home = Namespace::named(cluster, "startline").await;
        let restricted = "pod-security.kubernetes.io/enforce=restricted";
        home.kubectl(&["label", "namespace", &home.name, restricted]).await.success();
        let (token, api) = (github.admin_token(), github.api_url());
        home.put_secret("github", &[("github_token", &token), ("github_api_url", &api)]).await;

        let mut function = command(dist.webhook_bootstrap().await);
        function.env("KUBECONFIG", cluster.kubeconfig(&cluster.function_token()));
        function.env("STARTLINE_NAMESPACES", &home.name);
        function.env("STARTLINE_WEBHOOK_SECRET", WEBHOOK_SECRET);
        let function = FunctionUrl::start("startline-webhook", &function).await;
        let hook = github.add_hook(Hook::new(
            "acme",
            &format!("http://{}", function.address),
            WEBHOOK_SECRET,
        ));

        let runners = Namespace { name: "runners".into(), ..home.clone() };
        Self { github, hook, home, runners, dist, _function: function }
    }

    /// Installs or upgrades the startline chart, with these values added.
    pub async fn deploy(&self, values: Value) {
        let base = json!({
            "image": {"repository": "localhost/startline", "pullPolicy": "Never"},
            "runnerNamespace": self.runners.name,
            "createRunnerNamespace": true,
        });
        self.helm_upgrade("startline", &self.dist.chart("startline"), merged(base, values)).await;
    }

    /// Installs or upgrades the one set.
    pub async fn deploy_set(&self, min_runners: u32) {
        let runner =
            json!({"name": "runner", "image": "localhost/runner:1", "imagePullPolicy": "Never"});
        let values = json!({
            "githubConfigUrl": "https://github.com/acme",
            "githubApiUrl": self.github.api_url(),
            "githubConfigSecret": "github",
            "runnerNamespace": self.runners.name,
            "minRunners": min_runners,
            "scaleDownDelay": "2s",
            "template": {"spec": {"containers": [runner]}},
        });
        self.helm_upgrade(LABEL, &self.dist.chart("startline-scale-set"), values).await;
        let ready = ["wait", "--for=condition=Ready", "scalesets", "--all", "--timeout=90s"];
        self.home.kubectl(&ready).await.success();
    }

    async fn helm_upgrade(&self, release: &str, chart: &Path, values: Value) {
        let values =
            format!("--values={}", scratch_file("values.json", values.to_string()).display());
        let chart = chart.to_str().expect("UTF-8");
        let upgrade = ["upgrade", "--install", "--wait", "--timeout=100s", release, chart, &values];
        self.home.helm(&upgrade).await.success();
    }

    pub fn queue(&self) -> u64 {
        self.github.queue("acme/api", &[LABEL])
    }

    /// Waits until a pod's worker process has the job, and returns the pod's name.
    pub async fn running(&self, job: u64) -> String {
        let pod =
            eventually("a runner to take the job", async || self.github.job(job).runner_name).await;
        eventually("the runner to start the job", async || {
            let log = self.runners.kubectl(&["logs", &pod]).await.stdout;
            log.contains(&format!("Running job: {job}")).then_some(()).ok_or(log)
        })
        .await;
        pod
    }

    pub async fn idle_runner(&self) -> String {
        let idle = async || self.github.runners().into_iter().find(|runner| runner.is_idle());
        eventually("an idle runner", idle).await.name
    }

    pub fn is_undisturbed(&self, job: u64) -> bool {
        let job = self.github.job(job);
        job.status == Status::InProgress && !job.killed
    }

    /// Lets the job's last step end, which it must have lived to see.
    pub fn finish(&self, job: u64) {
        assert!(self.is_undisturbed(job), "the job was killed: {:?}", self.github.job(job));
        self.github.finish(job);
    }

    pub async fn pod_gone(&self, pod: &str) {
        eventually("the pod to go", async || self.runners.get("pods", pod).await.is_none()).await;
    }

    pub async fn nothing_is_left(&self) {
        eventually("no pod, Secret or registration", async || {
            let objects = [self.runners.list("pods").await, self.runners.list("secrets").await];
            let mut left: Vec<_> = objects.iter().flatten().map(name_of).collect();
            left.extend(self.github.runners().into_iter().map(|runner| runner.name));
            if left.is_empty() { Ok(()) } else { Err(left) }
        })
        .await;
    }
}
