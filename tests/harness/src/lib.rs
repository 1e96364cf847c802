//! What Startline's tests stand on: a real control plane on loopback, the chart installed by
//! Helm, and the product's own binaries running under the chart's Roles.
//!
//! ```no_run
//! # use startline_harness::{Cluster, Install, Process, binary, command, eventually};
//! # async fn example() {
//! let install = Install::new(&Cluster::shared().await).await;
//! let mut webhook = command(binary("startline-webhook"));
//! webhook.env("KUBECONFIG", install.cluster.kubeconfig(&install.cluster.function_token()));
//! let address = Process::spawn("webhook", webhook).listening().await;
//! eventually("a target", async || install.list("scaletargets").await.len() == 1).await;
//! # }
//! ```
//!
//! A [`World`] adds the agent, a simulated [`Node`] and GitHub's double, for whole scenarios.
//!
//! Everything here panics on failure, with the cause, as an assertion does.

mod agent;
mod audit;
mod browser;
mod cluster;
mod control_plane;
mod database;
mod emulator;
mod function_url;
mod github_app;
mod history;
mod install;
mod json;
mod link;
mod loopback;
mod manual;
mod namespace;
mod node;
mod paths;
mod pki;
mod process;
mod reaper;
pub mod schema;
mod storage;
mod world;

pub use agent::Agent;
pub use audit::Call;
pub use browser::Browser;
pub use cluster::Cluster;
pub use database::Database;
pub use emulator::Emulator;
pub use function_url::FunctionUrl;
pub use github_app::{begin_app, confirm_app};
pub use history::History;
pub use install::Install;
pub use json::merged;
pub use link::{Link, Verdict};
pub use loopback::{http_client, reserve_port};
pub use manual::{manual_commands, shell_with};
pub use namespace::Namespace;
pub use node::{Conduct, Entry, Happening, Journal, Node, cache_volumes};
pub use paths::{binary, repository, tool};
pub use pki::Pki;
pub use process::{Output, Process, again, command, run};
pub use reaper::{scratch_dir, scratch_file};
pub use startline_wait::{Outcome, PATIENCE, eventually, next_second, throughout, within};
pub use storage::{SNAPSHOTS, Storage, VOLUMES};
pub use world::{Setup, Team, WEBHOOK_SECRET, Webhook, World, is_busy, name_of, probe, scale_set};
