//! A stateful stand-in for GitHub: the REST API, signed webhooks, the scale-set service, and the
//! job service for runners.
//!
//! ```no_run
//! # use startline_github_double::{Github, Hook};
//! # async fn example(webhook_url: &str, jit_config: &str) {
//! let github = Github::start().await; // has the organization `acme` and its repository `acme/api`
//! let token = github.admin_token();
//! github.add_hook(Hook::new("acme", webhook_url, "secret"));
//! let job = github.queue("acme/api", &["self-hosted", "linux"]);
//!
//! let runner = github.connect(jit_config).unwrap();
//! assert_eq!(runner.next_job().await, Some(job));
//! github.finish(job);
//! # }
//! ```
//!
//! | To | See |
//! |---|---|
//! | add accounts and runner groups | [`Github::add_repo`], [`Group`] |
//! | rename or transfer them | [`Github::move_repo`], [`Github::rename_org`] |
//! | make credentials | [`Github::admin_token`], [`Github::add_app`] |
//! | see the Apps that a browser created | [`Github::manifest_apps`] |
//! | play workflows | [`Github::queue`], [`JobSpec`] |
//! | be a runner | [`Session`] |
//! | give GitHub's real runner something to do | [`Step`], [`Job::output`] |
//! | lose, delay, repeat or reorder deliveries | [`Fate`] |
//! | fail calls, or see which were made | [`Fault`], [`Github::calls`] |
//! | change limits and undocumented behaviour | [`Limits`], [`Quirks`] |
//! | see scale sets, or spoil their sessions and messages | [`ScaleSet`], [`ServiceQuirks`] |
//! | be GitHub Enterprise Server | [`Options::ghes`], [`Proxy`] |
//! | check JSON against GitHub's schemas | [`Schemas`] |
//!
//! Methods that a test calls panic when given an id that the double never issued.

mod accounts;
mod api;
mod auth;
mod deliveries;
mod deprecations;
mod dispatch;
mod faults;
mod hooks;
mod jit_config;
mod job_service;
mod jobs;
mod limits;
mod manifest;
mod options;
mod proxy;
mod renames;
mod render;
mod runners;
mod scale_sets;
mod schemas;
mod server;
mod session;
mod triggers;
mod world;

pub use accounts::{Group, Scope};
pub use auth::{ALL_PERMISSIONS, App, Caller};
pub use deliveries::{Delivery, Fate, sign};
pub use faults::{Call, Fault};
pub use hooks::{Event, Format, Hook};
pub use job_service::Step;
pub use jobs::{Job, JobSpec, Status};
pub use limits::Limits;
pub use manifest::ManifestApp;
pub use options::{Options, Quirks};
pub use proxy::Proxy;
pub use runners::Runner;
pub use scale_sets::{MessageSession, ScaleSet, ServiceQuirks};
pub use schemas::{Schemas, shared_dir};
pub use session::{Refused, RunnerState, STAND_IN_VERSION, Session};
pub use triggers::Trigger;

use std::{net::SocketAddr, sync::Arc};

use jiff::SignedDuration;
use tokio::net::TcpListener;
use tokio_util::sync::DropGuard;

use world::{Shared, World};

/// A running double. Clones share it, and it stops when the last one is dropped.
#[derive(Clone)]
pub struct Github {
    shared: Arc<Shared>,
    address: SocketAddr,
    ca_pem: Option<String>,
    _stop: Arc<DropGuard>,
}

impl Github {
    /// Starts on a free loopback port, with github.com's limits.
    pub async fn start() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        // Now, so that no registration is slow for it.
        std::sync::LazyLock::force(&jit_config::RUNNER_KEY);
        let listener = TcpListener::bind(options.bind).await.expect("bind the GitHub double");
        let address = listener.local_addr().expect("a bound socket has an address");
        let (tls, ca_pem) = options.tls.then(|| server::tls(address.ip())).unzip();
        let scheme = if options.tls { "https" } else { "http" };
        let shared = Shared::new(World::new(options, format!("{scheme}://{address}")));
        shared.spawn(server::serve(shared.clone(), listener, tls));
        shared.spawn(shared.clone().keep_time());
        let stop = Arc::new(shared.stop.clone().drop_guard());
        let github = Self { shared, address, ca_pem, _stop: stop };
        github.add_repo("acme/api");
        github
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The value for `githubApiUrl`.
    pub fn api_url(&self) -> String {
        self.shared.read(World::api_url)
    }

    /// The CA that signed the server's certificate, if it serves TLS.
    pub fn ca_pem(&self) -> Option<String> {
        self.ca_pem.clone()
    }

    /// Moves GitHub's clock away from ours: to make things happen in the past, or to drift.
    pub fn set_clock_offset(&self, offset: SignedDuration) {
        self.shared.update(|world| world.clock_offset = offset);
    }

    pub fn set_quirks(&self, change: impl FnOnce(&mut Quirks)) {
        self.shared.update(|world| change(&mut world.options.quirks));
    }

    /// Waits until `condition` holds, looking again whenever the double's state changes.
    pub async fn until(&self, mut condition: impl FnMut(&Self) -> bool) {
        let mut changes = self.shared.changes.subscribe();
        while !condition(self) {
            changes.changed().await.expect("the sender lives as long as the double");
        }
    }
}
