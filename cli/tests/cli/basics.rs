//! kubectl's habits, and what needs no install.

use std::process::Stdio;

use startline_harness::{Cluster, Install, Namespace, repository, reserve_port, run, scratch_file};

use crate::{assert_has, ended, finding, json_of, startline, startline_in};

#[tokio::test]
async fn on_a_new_cluster_it_leads_from_no_crds_to_the_only_install() {
    let cluster = Cluster::private(&[]).await;
    let empty = Namespace::named(&cluster, "empty").await;
    let doctor = async || json_of(startline_in(&empty, &["doctor"])).await;
    assert_has(&finding(&doctor().await, "CRDs", "failed", "CrdsMissing"), &["startline crds"]);
    assert_has(&ended(run(startline_in(&empty, &["status"])).await, 2), &["CRDs are not in"]);

    let apply = async |yaml: String, check: (&str, Option<&str>)| {
        let file = scratch_file("crds.yaml", yaml);
        let apply = ["apply", "--server-side", "--force-conflicts", "-f", file.to_str().unwrap()];
        cluster.kubectl(&apply).await.success();
        startline_harness::eventually("the CRDs to be published", async || {
            let crds = doctor().await["findings"][0].take();
            let message = crds["message"].as_str().unwrap_or_default();
            (crds["cause"].as_str() == check.1 && message.contains(check.0))
                .then_some(())
                .ok_or(crds)
        })
        .await;
    };
    let crds = run(startline(&["crds"])).await.success();
    let older = crds.replacen("  runnerGroup:", "  formerName:", 1);
    apply(older, ("drop ScaleSet.spec.runnerGroup;", Some("CrdOutdated"))).await;
    apply(crds, ("every field", None)).await;
    assert_has(&finding(&doctor().await, "Agent", "failed", "AgentNotRunning"), &["has no agent"]);

    let without_namespace = || {
        let mut status = startline(&["status", "--context", "local", "--kubeconfig"]);
        status.arg(cluster.admin_kubeconfig());
        status
    };
    cluster.install_crds().await;
    Install::with_values(Namespace::named(&cluster, "ci").await, &serde_json::Value::Null).await;
    assert_eq!(json_of(without_namespace()).await["namespace"], "ci");
    Install::with_values(empty, &serde_json::Value::Null).await;
    assert_has(&ended(run(without_namespace()).await, 2), &["in ci and empty; choose one with -n"]);
}

#[tokio::test]
async fn a_cluster_that_cannot_be_read_is_named_with_the_fix() {
    assert_has(&ended(run(startline(&["status"])).await, 2), &["kubeconfig", "KUBECONFIG"]);

    let cluster = Cluster::shared().await;
    let status = async |kubeconfig, more: &[&str]| {
        let mut status = startline(&["status"]);
        status.env("KUBECONFIG", kubeconfig).args(more);
        ended(run(status).await, 2)
    };
    let admin = cluster.admin_kubeconfig().to_owned();
    assert_has(&status(admin.clone(), &["--context", "prod"]).await, &["prod", "--context"]);
    assert_has(&status(cluster.kubeconfig("expired"), &[]).await, &["sign in"]);
    let powerless = cluster.kubeconfig(&cluster.function_token());
    assert_has(&status(powerless, &[]).await, &["forbidden", "ask for that right"]);

    let closed = format!("127.0.0.1:{}", reserve_port().port());
    let moved =
        std::fs::read_to_string(admin).unwrap().replace(&cluster.address().to_string(), &closed);
    assert_has(&status(scratch_file("kubeconfig", moved), &[]).await, &["cannot reach", &closed]);
}

#[tokio::test]
async fn the_crds_are_the_charts() {
    let printed = json_of(startline(&["crds"])).await;
    let in_chart = ["scalesets", "scaletargets"].map(|name| {
        let file = repository().join(format!("charts/startline/crds/{name}.yaml"));
        serde_saphyr::from_str::<serde_json::Value>(&std::fs::read_to_string(file).unwrap())
            .unwrap()
    });
    assert_eq!(printed["items"], serde_json::json!(in_chart));
}

#[tokio::test]
async fn bash_completes_commands_and_options() {
    let script =
        scratch_file("startline.bash", run(startline(&["completions", "bash"])).await.success());
    let mut bash = startline_harness::command("bash");
    let complete = r#"source "$0"
        COMP_WORDS=(startline ex) COMP_CWORD=1; _startline startline ex startline; echo "${COMPREPLY[@]}"
        COMP_WORDS=(startline status --w) COMP_CWORD=2; _startline startline --w status; echo "${COMPREPLY[@]}""#;
    bash.args(["-c", complete]).arg(script);
    assert_eq!(run(bash).await.success(), "explain\n--watch\n");
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = startline(&["crds"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
