//! An install with one set, and a sweeper to run against it.

use std::{ops::Deref, path::PathBuf, process::Command};

use serde_json::{Value, json};
use startline_cluster::ScaleTarget;
use startline_github_double::{Fate, Github};
use startline_harness::{Output, Setup, World, command, run, scratch_dir};
use startline_model::{Phase, Record, Target};

pub const LINUX: &[&str] = &["linux"];

pub struct Rig {
    pub world: World,
    /// The sweeper's mounted Secrets.
    pub secrets: Vec<PathBuf>,
    pub quiet_after: &'static str,
}

impl Deref for Rig {
    type Target = World;
    fn deref(&self) -> &World {
        &self.world
    }
}

impl Rig {
    pub async fn new() -> Self {
        Self::on(World::setup().without_agent(), json!({})).await
    }

    pub async fn on(setup: Setup, set: Value) -> Self {
        let world = setup.start().await;
        world.apply_set("linux", set).await;
        let mut rig = Self { world, secrets: Vec::new(), quiet_after: "2m" };
        rig.use_token(&rig.github.admin_token());
        rig
    }

    /// Every open target counts as quiet.
    pub fn impatient(self) -> Self {
        Self { quiet_after: "0s", ..self }
    }

    pub fn use_token(&mut self, token: &str) {
        self.secrets = vec![secret(&self.github, &[("github_token", token)])];
    }

    pub fn command(&self) -> Command {
        let folders: Vec<_> =
            self.secrets.iter().map(|folder| folder.display().to_string()).collect();
        let mut sweeper = command(env!("CARGO_BIN_EXE_startline-sweeper"));
        sweeper
            .env("KUBECONFIG", self.install.function_kubeconfig())
            .env("STARTLINE_NAMESPACES", &self.name)
            .env("STARTLINE_GITHUB_SECRET_DIRS", folders.join(","))
            .env("STARTLINE_SWEEP_QUIET_AFTER", self.quiet_after);
        sweeper
    }

    /// A pass that must succeed. Returns its report.
    pub async fn sweep(&self) -> Value {
        self.sweep_with(self.command()).await
    }

    pub async fn sweep_with(&self, sweeper: Command) -> Value {
        let output = checked(run(sweeper).await);
        assert!(output.status.success(), "{output:?}");
        self.report().await
    }

    /// A pass that must fail. Returns the errors in its report.
    pub async fn failing_sweep(&self) -> String {
        let output = checked(run(self.command()).await);
        assert!(!output.status.success(), "{output:?}");
        self.report().await["errors"].to_string()
    }

    pub async fn report(&self) -> Value {
        let state = self.get("configmaps", "startline-sweeper").await.unwrap();
        serde_json::from_str(state["data"]["report.json"].as_str().unwrap()).unwrap()
    }

    pub async fn records(&self) -> Vec<Record> {
        let record = |object| serde_json::from_value::<ScaleTarget>(object).unwrap().spec.0;
        self.list("scaletargets").await.into_iter().map(record).collect()
    }

    /// The jobs whose targets are in this phase, in order.
    pub async fn jobs_in(&self, phase: Phase) -> Vec<u64> {
        let target = |object| Target::from(serde_json::from_value::<ScaleTarget>(object).unwrap());
        let records = self.list("scaletargets").await.into_iter().map(|it| target(it).record);
        records.filter(|record| record.phase() == phase).map(|record| record.job_id).collect()
    }

    /// Queues a job of which GitHub sends no event.
    pub async fn lose_job(&self, repository: &str) -> u64 {
        self.meeting(Fate::Lose, |github| github.queue(repository, LINUX)).await
    }

    /// Queues a job in `acme/api`, and waits until the webhook has stored it.
    pub async fn deliver_job(&self) -> u64 {
        self.meeting(Fate::Send, |github| github.queue("acme/api", LINUX)).await
    }

    /// Does something at GitHub while every event meets this fate, and waits for what is sent.
    pub async fn meeting<T>(&self, fate: Fate, act: impl FnOnce(&Github) -> T) -> T {
        self.github.set_fate(fate);
        let result = act(&self.github);
        self.github.delivered().await;
        self.github.set_fate(Fate::Send);
        result
    }
}

/// A mounted Secret that points at the double.
pub fn secret(github: &Github, keys: &[(&str, &str)]) -> PathBuf {
    let (folder, api_url) = (scratch_dir("github"), github.api_url());
    for (key, value) in [("github_api_url", api_url.as_str())].iter().chain(keys) {
        std::fs::write(folder.join(key), value).unwrap();
    }
    folder
}

fn checked(output: Output) -> Output {
    for unwanted in ["panicked", "ghp_", "ghs_", "MII", "hunter2"] {
        assert!(
            !output.stdout.contains(unwanted) && !output.stderr.contains(unwanted),
            "{output:?}"
        );
    }
    output
}
