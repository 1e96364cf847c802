//! The `startline` command.
//!
//! [`view`] reads an install and has the agent's own planner make sense of it; `status`, `explain`
//! and `doctor` put that into words. All output goes through [`terminal`], which strips control
//! characters.

mod cache;
mod cause;
mod cluster;
mod delivery;
mod doctor;
mod explain;
mod github;
mod github_app;
mod history;
mod import;
mod input;
mod objects;
mod scale_sets;
mod send;
mod status;
mod terminal;
mod validate;
mod view;
mod webhook;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use terminal::Format;

const EXIT_CODES: &str = "\
Exit codes:
  0  all is well
  1  the answer is bad news: a job is held, a check failed, a delivery was refused
  2  there is no answer: wrong usage, or the cluster cannot be read";

/// Set up Startline, and see why a GitHub Actions job waits.
#[derive(Parser)]
#[command(name = "startline", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Options,
    /// How to print the answer
    #[arg(short, long, global = true, value_enum, ignore_case = true, default_value_t)]
    #[arg(help_heading = "Global options", value_name = "FORMAT")]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Show the sets, their runners and the jobs that wait
    Status(status::Options),
    /// Say what holds a job, why it died, or where a job would go
    Explain(explain::Options),
    /// List the jobs that have ended, from the history
    Jobs(history::jobs::Options),
    /// Show who used how much, and what it cost
    Usage(history::usage::Options),
    /// Open the history's page
    Ui(history::ui::Options),
    /// Check the whole path from GitHub to a runner
    Doctor(doctor::Options),
    /// Check ScaleSets and the charts' values, with no cluster
    Validate(validate::Options),
    /// Set up a GitHub App
    #[command(subcommand)]
    GithubApp(github_app::Command),
    /// Set up a webhook on GitHub
    #[command(subcommand)]
    Webhook(webhook::Command),
    /// List the scale sets at GitHub, or remove one that nothing uses
    #[command(subcommand, alias = "scale-sets", alias = "scaleset")]
    ScaleSet(scale_sets::Command),
    /// List or clear the volumes and snapshots of the sets' caches
    #[command(subcommand, alias = "caches")]
    Cache(cache::Command),
    /// Turn actions-runner-controller's resources into ScaleSets
    Import(import::Options),
    /// Sign a sample or a saved delivery, and post it to the webhook
    Send(send::Options),
    /// Print the CRDs, for `kubectl apply --server-side --force-conflicts -f -`
    Crds,
    /// Print the completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// The result of a command that ran to its end: exit code 0 or 1.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Success,
    Failure,
}

impl Outcome {
    fn success_if(is_success: bool) -> Self {
        if is_success { Self::Success } else { Self::Failure }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Cli::parse()).await {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Failure) => ExitCode::from(1),
        Err(error) => {
            terminal::print_error(&error);
            ExitCode::from(2)
        }
    }
}

async fn run(Cli { command, cluster, output }: Cli) -> Result<Outcome> {
    anyhow::ensure!(
        output != Format::Csv || matches!(command, Command::Jobs(_) | Command::Usage(_)),
        "only `jobs` and `usage` print CSV; use -o json"
    );
    match command {
        Command::Jobs(options) => history::jobs::run(&options, &cluster, output).await,
        Command::Usage(options) => history::usage::run(&options, &cluster, output).await,
        Command::Ui(options) => history::ui::run(&options, &cluster).await,
        Command::Status(options) => status::run(&options, &cluster, output).await,
        Command::Explain(options) => explain::run(&options, &cluster, output).await,
        Command::Doctor(options) => doctor::run(&options, &cluster, output).await,
        Command::GithubApp(command) => github_app::run(&command, &cluster, output).await,
        Command::Validate(options) => validate::run(&options, cluster.namespace.as_deref(), output),
        Command::Webhook(command) => webhook::run(&command).await,
        Command::ScaleSet(command) => scale_sets::run(&command, &cluster, output).await,
        Command::Cache(command) => cache::run(&command, &cluster, output).await,
        Command::Import(options) => import::run(&options, &cluster, output).await,
        Command::Send(options) => send::run(&options, output).await,
        Command::Crds => crds(output),
        Command::Completions { shell } => completions(shell),
    }
}

fn crds(format: Format) -> Result<Outcome> {
    let manifests = startline_cluster::crds::manifests();
    let parsed = manifests.iter().map(|(_, yaml)| serde_saphyr::from_str(yaml));
    terminal::manifests(&parsed.collect::<Result<Vec<serde_json::Value>, _>>()?, format)?;
    Ok(Outcome::Success)
}

fn completions(shell: clap_complete::Shell) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "startline", &mut script);
    terminal::write(&String::from_utf8(script)?)?;
    Ok(Outcome::Success)
}
