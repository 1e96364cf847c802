//! Two installs with sets for one label, behind one webhook and one sweeper.

use serde_json::json;
use startline_github_double::{Fate, Group, JobSpec};
use startline_harness::{Process, Webhook, World};

use crate::rig::{LINUX, Rig};

struct Pair {
    first: Rig,
    second: World,
    _webhook: Process,
}

impl Pair {
    /// The first install's set has the higher priority.
    async fn new() -> Self {
        let setup = World::setup().auditing().timing("stallAfter", "2s");
        let first = Rig::on(setup, json!({"priority": 1})).await.impatient();
        let second = World::setup().github(&first.github).start().await;
        tokio::join!(first.ready("linux"), second.add_set("linux", json!({})));
        let mut webhook = Webhook::command(&first.install);
        webhook.env("STARTLINE_NAMESPACES", format!("{},{}", first.name, second.name));
        let webhook = Process::spawn("webhook", webhook);
        let url = format!("http://{}/", webhook.listening().await);
        first.github.edit_hook(first.hook, |hook| hook.url = url);
        first.github.edit_hook(second.hook, |hook| hook.active = false);
        Self { first, second, _webhook: webhook }
    }

    async fn sweep(&self) {
        let mut sweeper = self.first.command();
        sweeper.env("STARTLINE_NAMESPACES", format!("{},{}", self.first.name, self.second.name));
        self.first.sweep_with(sweeper).await;
    }

    async fn runs_in_the_second(&self, job: u64) {
        let pod = self.second.running(job).await;
        assert_eq!(self.second.pods().await, [pod]);
        self.first.status_shows("linux", json!({"waiting": 0})).await;
    }
}

#[tokio::test]
async fn a_job_runs_in_the_other_install_once_its_own_set_breaks() {
    let pair = Pair::new().await;
    let first = &pair.first;
    first.apply_set("linux", json!({"priority": 1, "maxRunners": 0})).await;
    let job = first.deliver_job().await;
    first.problem("linux", "Scaling", "AtMaxRunners").await;
    pair.sweep().await;
    assert!(pair.second.list("scaletargets").await.is_empty(), "it waits its turn");

    first.delete("secrets", "github").await;
    first.problem("linux", "Ready", "SecretMissing").await;
    pair.sweep().await;
    pair.runs_in_the_second(job).await;
}

#[tokio::test]
async fn a_job_runs_in_the_other_install_if_only_that_has_its_runner_group() {
    let pair = Pair::new().await;
    pair.first.github.add_group("acme", Group::new("gpu"));
    pair.second.add_set("linux", json!({"runnerGroup": "gpu"})).await;
    let spec = JobSpec::new(LINUX).in_group("gpu");
    let job = pair.first.meeting(Fate::Send, |github| github.queue_job("acme/api", spec)).await;
    pair.first.problem("linux", "Scaling", "JobsStalled").await;
    pair.sweep().await;
    pair.runs_in_the_second(job).await;
}
