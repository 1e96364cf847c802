//! What every part of the agent shares.

use std::{sync::atomic::AtomicBool, time::Duration};

use anyhow::Context as _;
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Config, Resource};
use startline_cluster::client;
pub use startline_cluster::client::call;
use startline_github::Clients;

use crate::{metrics::Metrics, settings::Settings};

/// The API server ends each watch after this long, so a longer silence is a dead connection.
pub const WATCH_SECONDS: u32 = 120;

pub struct Context {
    pub settings: Settings,
    /// This process, and no earlier or later one in the same pod.
    pub identity: String,
    pub kube: Client,
    pub github: Clients,
    pub metrics: Metrics,
    /// Standing by with the API server in reach, or leading with everything listed.
    pub ready: AtomicBool,
}

impl Context {
    pub async fn new(settings: Settings) -> anyhow::Result<Self> {
        let mut config = Config::infer()
            .await
            .context("found no cluster; run the agent in a pod, or set KUBECONFIG")?;
        config.read_timeout =
            Some(Duration::from_secs(WATCH_SECONDS.into()) + client::CALL_TIMEOUT);
        let host = startline_process::settings::text("HOSTNAME");
        Ok(Self {
            settings,
            identity: format!("{}_{:016x}", host.as_deref().unwrap_or("agent"), fastrand::u64(..)),
            kube: client::new(config).context("cannot set up the Kubernetes client")?,
            github: Clients::default(),
            metrics: Metrics::default(),
            ready: AtomicBool::new(false),
        })
    }

    pub fn namespace(&self) -> &str {
        &self.settings.install.namespace
    }

    /// Objects in the agent's namespace.
    pub fn own<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.kube.clone(), self.namespace())
    }

    /// Objects in the runners' namespace.
    pub fn runners<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.kube.clone(), &self.settings.runner_namespace)
    }
}

pub trait Namespaced: Resource<Scope = NamespaceResourceScope, DynamicType = ()> {}
impl<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>> Namespaced for K {}

/// Takes one HTTP status for success: a 404 for a delete, or a 409 for a create.
pub fn accept<T>(status: u16, result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if client::status(&error) == Some(status) => Ok(None),
        other => other.map(Some),
    }
}
