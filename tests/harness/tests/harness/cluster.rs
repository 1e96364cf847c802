//! The control plane, the link to it, and the clean-up of both.

use std::path::Path;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::WatchParams;
use kube::config::Kubeconfig;
use serde_json::json;
use startline_harness::{
    Cluster, Link, Namespace, Process, Verdict, command, eventually, scratch_dir,
};

async fn through(link: &Link, namespace: &Namespace) -> kube::Api<ConfigMap> {
    let file = Kubeconfig::read_from(link.kubeconfig(&namespace.cluster.admin_token())).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    config.default_retry = false;
    kube::Api::namespaced(config.try_into().unwrap(), &namespace.name)
}

fn config_map(name: &str) -> ConfigMap {
    serde_json::from_value(json!({"metadata": {"name": name}})).unwrap()
}

#[tokio::test]
async fn a_function_without_a_role_is_denied_and_audited() {
    let cluster = Cluster::shared().await;
    let namespace = Namespace::new(&cluster).await;
    let client = cluster.client_with(&cluster.function_token()).await;

    let denied = kube::Api::<ConfigMap>::namespaced(client, &namespace.name).get("any").await;

    assert!(matches!(denied, Err(kube::Error::Api(status)) if status.code == 403));
    let call = eventually("the audit entry", async || namespace.audit().pop()).await;
    assert!(call.is_by_function() && call.denied && call.resource == "configmaps", "{call:?}");
}

#[tokio::test]
async fn a_link_can_be_cut_and_can_lose_replies() {
    let namespace = Namespace::new(&Cluster::shared().await).await;
    let link = Link::to(&namespace.cluster).await;
    let api = through(&link, &namespace).await;

    link.cut();
    assert!(api.create(&Default::default(), &config_map("cut")).await.is_err());
    link.judge(|_, _| Verdict::LoseReply);
    assert!(api.create(&Default::default(), &config_map("lost")).await.is_err());
    link.restore();

    assert!(api.get_opt("cut").await.unwrap().is_none());
    assert!(api.get_opt("lost").await.unwrap().is_some());
}

#[tokio::test]
async fn a_link_can_hold_watch_events_back() {
    let namespace = Namespace::new(&Cluster::shared().await).await;
    let link = Link::to(&namespace.cluster).await;
    let api = through(&link, &namespace).await;
    link.delay_watches(Duration::from_secs(1));
    // The namespace gets a ConfigMap of its own, whose event may already be under way.
    let only_ours = WatchParams::default().fields("metadata.name=late").disable_bookmarks();
    let mut events = api.watch(&only_ours, "0").await.unwrap().boxed();

    let before = Instant::now();
    api.create(&Default::default(), &config_map("late")).await.unwrap();

    assert!(events.try_next().await.unwrap().is_some());
    assert!(before.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_restarted_api_server_keeps_its_objects() {
    let cluster = Cluster::private(&[]).await;
    let namespace = Namespace::new(&cluster).await;
    namespace.put_secret("kept", &[("key", "value")]).await;

    cluster.kill_api_server();
    assert!(namespace.api::<ConfigMap>().list(&Default::default()).await.is_err());
    cluster.restart_api_server().await;

    assert!(namespace.get("secrets", "kept").await.is_some());
}

/// Runs twice: as the test, and as the parent that the test kills.
#[tokio::test]
async fn nothing_outlives_a_killed_parent() {
    if std::env::var_os("BE_THE_PARENT").is_some() {
        let mut sleep = command("sleep");
        sleep.arg("600");
        let child = Process::spawn("sleep", sleep);
        let line = json!({"message": "started", "id": child.id(), "folder": scratch_dir("any")});
        println!("\n{line}");
        child.exited().await;
        return;
    }
    let mut parent = command(std::env::current_exe().unwrap());
    parent.env("BE_THE_PARENT", "1").args(["--nocapture", "nothing_outlives_a_killed_parent"]);
    let parent = Process::spawn("parent", parent);
    let started = parent.logged("started").await;
    // A process that has ended has no program, even before it has been waited for.
    let child_runs = || Path::new(&format!("/proc/{}/exe", started["id"])).exists();
    let folder = Path::new(started["folder"].as_str().unwrap());
    assert!(child_runs() && folder.exists());

    parent.kill();

    eventually("the child and the folder to go", async || !child_runs() && !folder.exists()).await;
}
