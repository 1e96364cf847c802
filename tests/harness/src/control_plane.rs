//! The three processes of a control plane, and the files that they need.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::pki::new_key;
use crate::{Pki, Process, command, reserve_port, scratch_dir, tool};

/// The group that the chart binds the functions' Role to.
const FUNCTION_GROUP: &str = "startline-functions";
pub(crate) const FUNCTION_USER: &str = "startline-function";

/// No workload controllers and no scheduler: tests run the agent and play the node themselves.
const CONTROLLERS: &str = "garbage-collector-controller,namespace-controller,\
    serviceaccount-controller,resourcequota-controller,disruption-controller,\
    persistentvolumeclaim-protection-controller";

pub(crate) struct ControlPlane {
    pub address: SocketAddr,
    pub pki: Pki,
    pub admin_token: String,
    pub function_token: String,
    etcd: SocketAddr,
    folder: PathBuf,
    extra_flags: Vec<String>,
}

impl ControlPlane {
    pub fn prepare(extra_flags: &[&str]) -> Self {
        let token = || std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        let plane = Self {
            address: reserve_port(),
            pki: Pki::new(&["127.0.0.1", "localhost"]),
            admin_token: token(),
            function_token: token(),
            etcd: reserve_port(),
            folder: scratch_dir("control-plane"),
            extra_flags: extra_flags.iter().map(ToString::to_string).collect(),
        };
        plane.write_files();
        plane
    }

    fn write_files(&self) {
        let tokens = format!(
            "{},admin,1,system:masters\n{},{FUNCTION_USER},2,{FUNCTION_GROUP}\n",
            self.admin_token, self.function_token
        );
        let audit_policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "None", "userGroups": ["system:masters"]}, {"level": "Metadata"}],
        });
        let account_key = new_key();
        for (name, content) in [
            ("server.crt", self.pki.certificate.clone()),
            ("server.key", self.pki.key.clone()),
            ("accounts.key", account_key.serialize_pem()),
            ("accounts.pub", account_key.public_key_pem()),
            ("tokens.csv", tokens),
            ("audit-policy.json", audit_policy.to_string()),
        ] {
            std::fs::write(self.folder.join(name), content).expect("a writable scratch folder");
        }
    }

    pub fn audit_log(&self) -> PathBuf {
        self.folder.join("audit.log")
    }

    pub fn start_etcd(&self) -> Process {
        let (clients, peers) = (self.etcd, reserve_port());
        let mut etcd = self.command("etcd");
        etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64").args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--logger=zap",
            &format!("--listen-client-urls=http://{clients}"),
            &format!("--advertise-client-urls=http://{clients}"),
            &format!("--listen-peer-urls=http://{peers}"),
            &format!("--initial-advertise-peer-urls=http://{peers}"),
            &format!("--initial-cluster=default=http://{peers}"),
        ]);
        Process::spawn("etcd", etcd)
    }

    pub fn start_api_server(&self) -> Process {
        let mut server = self.command("kube-apiserver");
        server.args([
            &format!("--etcd-servers=http://{}", self.etcd),
            &format!("--secure-port={}", self.address.port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=10000",
            "--allow-privileged",
            "--profiling=false",
        ]);
        server.args(&self.extra_flags);
        Process::spawn("kube-apiserver", server)
    }

    pub fn start_controller_manager(&self, kubeconfig: &Path) -> Process {
        let mut manager = self.command("kube-controller-manager");
        manager.arg("--kubeconfig").arg(kubeconfig).args([
            &format!("--controllers={CONTROLLERS}"),
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]);
        Process::spawn("kube-controller-manager", manager)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = command(tool(program));
        // Memory is cheaper than the cores that the tests share with the collector.
        command.current_dir(&self.folder).env("GOGC", "400");
        command
    }
}
