//! What the tests share: an install with a set, and a function to send deliveries to.

mod delivery;
mod webhook;

use std::process::Command;

use serde_json::{Value, json};
use startline_aws_double::{AwsDouble, FrontDoor, Upstream};
use startline_harness::{Call, Cluster, Install, Link, Namespace, binary, command, eventually};

pub use delivery::{Delivery, SECRET, sample};
pub use webhook::{Answer, Webhook};

/// The chart, and a set named `linux` that takes the sample job.
pub async fn install() -> Install {
    let install = Install::new(&Cluster::shared().await).await;
    install.apply(&set("linux", "acme", &["self-hosted", "linux"])).await;
    install
}

pub fn set(name: &str, scope: &str, labels: &[&str]) -> Value {
    json!({
        "apiVersion": "startline.dev/v1alpha1",
        "kind": "ScaleSet",
        "metadata": {"name": name},
        "spec": {
            "githubConfigUrl": format!("https://github.com/{scope}"),
            "githubConfigSecret": "github",
            "labels": labels,
        },
    })
}

/// The webhook function for these namespaces, before it is started.
pub fn function(namespaces: &[&Namespace]) -> Command {
    let mut webhook = configured(command(env!("CARGO_BIN_EXE_startline-webhook")), namespaces);
    webhook.env("STARTLINE_WEBHOOK_SECRET", SECRET).env("STARTLINE_LISTEN", "127.0.0.1:0");
    webhook
}

pub fn redrive_function(namespaces: &[&Namespace]) -> Command {
    configured(command(binary("startline-redrive")), namespaces)
}

fn configured(mut function: Command, namespaces: &[&Namespace]) -> Command {
    let cluster = &namespaces[0].cluster;
    let names: Vec<_> = namespaces.iter().map(|namespace| namespace.name.as_str()).collect();
    function.env("KUBECONFIG", cluster.kubeconfig(&cluster.function_token()));
    function.env("STARTLINE_NAMESPACES", names.join(","));
    function
}

/// Makes `function` reach the cluster over a link that the test can break.
pub fn through(link: &Link, install: &Install, mut function: Command) -> Command {
    function.env("KUBECONFIG", link.kubeconfig(&install.cluster.function_token()));
    function
}

/// An AWS account in which the test's cluster is the EKS cluster `ci`.
pub struct Account {
    pub aws: AwsDouble,
    pub eks: FrontDoor,
}

impl Account {
    pub async fn with(cluster: &Cluster) -> Self {
        let aws = AwsDouble::start().await;
        let (url, token) = (cluster.url(), cluster.function_token());
        let eks =
            aws.add_cluster("ci", Upstream { url, token, ca_pem: cluster.pki().ca.clone() }).await;
        Self { aws, eks }
    }

    /// Makes `function` reach the cluster through EKS alone.
    pub fn host(&self, mut function: Command) -> Command {
        function.envs(self.aws.env()).env("STARTLINE_EKS_CLUSTER", "ci").env_remove("KUBECONFIG");
        function
    }
}

pub async fn target(namespace: &Namespace, job: u64) -> Option<Value> {
    namespace.get("scaletargets", &format!("github.com-{job}")).await
}

/// The functions' calls in the API server's audit log, once it has the write for job `last`.
pub async fn calls_until(namespace: &Namespace, last: u64) -> Vec<Call> {
    eventually("the audit log to catch up", async || {
        let calls: Vec<_> = namespace.audit().into_iter().filter(Call::is_by_function).collect();
        calls.iter().any(|call| call.name == format!("github.com-{last}")).then_some(calls)
    })
    .await
}
