//! A running control plane, and the ways to reach it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::control_plane::ControlPlane;
use crate::{Call, Output, Pki, Process, audit, command, eventually, run, scratch_file, tool};

/// Real etcd, kube-apiserver and controller manager. Clones are handles to the same cluster,
/// which stops when the last one is dropped.
#[derive(Clone)]
pub struct Cluster(Arc<Running>);

struct Running {
    plane: ControlPlane,
    admin_kubeconfig: PathBuf,
    crds: OnceCell<()>,
    _controller_manager: Process,
    api_server: Mutex<Process>,
    _etcd: Process,
}

impl Cluster {
    /// The cluster that all tests of this process share. Each takes a namespace of its own.
    pub async fn shared() -> Self {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        SHARED.get_or_init(|| Self::private(&[])).await.clone()
    }

    /// A cluster for one test, which may break it. The flags are added to the API server's.
    pub async fn private(api_server_flags: &[&str]) -> Self {
        let plane = ControlPlane::prepare(api_server_flags);
        let admin_kubeconfig = kubeconfig(plane.address, &plane.pki, &plane.admin_token);
        let etcd = plane.start_etcd();
        let api_server = start_api_server(&plane).await;
        Self(Arc::new(Running {
            _controller_manager: plane.start_controller_manager(&admin_kubeconfig),
            api_server: Mutex::new(api_server),
            _etcd: etcd,
            crds: OnceCell::new(),
            admin_kubeconfig,
            plane,
        }))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.plane.address
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    /// The API server's certificate, key and authority.
    pub fn pki(&self) -> &Pki {
        &self.0.plane.pki
    }

    pub fn admin_token(&self) -> String {
        self.0.plane.admin_token.clone()
    }

    /// The token of a user whose only rights are those of the group `startline-functions`.
    pub fn function_token(&self) -> String {
        self.0.plane.function_token.clone()
    }

    pub fn admin_kubeconfig(&self) -> &Path {
        &self.0.admin_kubeconfig
    }

    /// A file for `KUBECONFIG` that signs in with this token.
    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        kubeconfig(self.address(), self.pki(), token)
    }

    /// An administrator's client, for the calling test's runtime.
    pub async fn client(&self) -> kube::Client {
        self.client_with(&self.admin_token()).await
    }

    pub async fn client_with(&self, token: &str) -> kube::Client {
        let file = Kubeconfig::read_from(self.kubeconfig(token)).expect("a kubeconfig");
        let config =
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        config.expect("a usable kubeconfig").try_into().expect("a client")
    }

    /// Runs kubectl as the administrator, from the repository's root.
    pub async fn kubectl(&self, arguments: &[&str]) -> Output {
        self.run_tool("kubectl", arguments).await
    }

    /// Runs Helm as the administrator, from the repository's root.
    pub async fn helm(&self, arguments: &[&str]) -> Output {
        self.run_tool("helm", arguments).await
    }

    async fn run_tool(&self, name: &str, arguments: &[&str]) -> Output {
        let mut program = command(tool(name));
        program.env("KUBECONFIG", self.admin_kubeconfig()).args(arguments);
        run(program).await
    }

    /// Applies the chart's CRDs, once.
    pub async fn install_crds(&self) {
        self.bring_crds(async {
            self.kubectl(&["apply", "-f", "charts/startline/crds"]).await.success();
        })
        .await;
    }

    /// Lets only the first caller install the CRDs, and holds all until they are served.
    pub(crate) async fn bring_crds(&self, install: impl Future<Output = ()>) {
        let established = async || {
            install.await;
            let wait = ["wait", "--for=condition=Established", "-f", "charts/startline/crds"];
            eventually("the CRDs", async || self.kubectl(&wait).await.status.success()).await;
        };
        self.0.crds.get_or_init(established).await;
    }

    /// Every finished request by anyone but an administrator, oldest first.
    pub fn audit(&self) -> Vec<Call> {
        audit::read(&self.0.plane.audit_log(), "")
    }

    /// The part of [`Self::audit`] that concerns one namespace.
    pub fn audit_in(&self, namespace: &str) -> Vec<Call> {
        audit::read(&self.0.plane.audit_log(), &format!(r#""namespace":"{namespace}""#))
    }

    /// Kills the API server of a [private](Self::private) cluster. Its data stays in etcd.
    pub fn kill_api_server(&self) {
        self.0.api_server.lock().kill();
    }

    /// Replaces the API server with a new one on the same port, and waits until that is ready.
    pub async fn restart_api_server(&self) {
        self.kill_api_server();
        let server = start_api_server(&self.0.plane).await;
        *self.0.api_server.lock() = server;
    }
}

async fn start_api_server(plane: &ControlPlane) -> Process {
    let server = plane.start_api_server();
    let (http, url) = (plane.pki.client(), format!("https://{}/readyz", plane.address));
    eventually("the API server to be ready", async || {
        server.assert_running();
        http.get(&url).bearer_auth(&plane.admin_token).send().await?.error_for_status()
    })
    .await;
    server
}

pub(crate) fn kubeconfig(server: SocketAddr, pki: &Pki, token: &str) -> PathBuf {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        "users": [{"name": "local", "user": {"token": token}}],
        "clusters": [{"name": "local", "cluster": {
            "server": format!("https://{server}"),
            "certificate-authority-data": BASE64_STANDARD.encode(&pki.ca),
        }}],
    });
    scratch_file("kubeconfig", config.to_string())
}
