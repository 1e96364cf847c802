//! Values that ARC's charts take, and ours cannot take as they are.

use serde_json::{Value, json};
use startline_chart_tests::{CHART, namespace};
use startline_harness::{Output, command, merged, run, scratch_file, tool};

async fn render(values: Value) -> Output {
    let mut helm = command(tool("helm"));
    helm.args(["template", "linux", CHART, "--kube-version", "1.34.0", "--values"]);
    helm.arg(scratch_file("values.json", values.to_string()));
    run(helm).await
}

fn with(values: Value) -> Value {
    merged(json!({"githubConfigUrl": "github.com/acme", "githubConfigSecret": "github"}), values)
}

#[tokio::test]
async fn the_mode_none_is_no_mode() {
    let plain = render(with(json!({}))).await.success();
    for typed in ["none", " None", ""] {
        assert_eq!(render(with(json!({"containerMode": {"type": typed}}))).await.success(), plain);
    }
}

#[tokio::test]
async fn what_is_refused_comes_with_what_to_do() {
    let experimental = json!({"auth": {"url": "https://github.com/acme", "githubToken": "ghp_Secret"}, "runner": {"mode": "dind"}});
    let pod = |spec| with(json!({"template": {"spec": spec}}));
    for (values, advice) in [
        (
            experimental,
            "auth, runner: these values are for ARC's gha-runner-scale-set-experimental",
        ),
        (json!({"scaleset": {"name": "a"}}), "| startline import -"),
        (with(json!({"containerMode": {"type": "default"}})), "remove it or write `none`"),
        (pod(json!({"containers": {"name": "runner"}})), "template.spec.containers must be a list"),
        (
            pod(json!({"containers": [{"name": "runner", "env": {"A": "ghp_Secret"}}]})),
            "containers[0].env must be a list",
        ),
        (pod(json!({"securityContext": []})), "template.spec.securityContext must be a map"),
    ] {
        let error = render(values).await.failure();
        assert!(error.contains(advice) && !error.contains("ghp_Secret"), "{advice}: {error}");
    }
}

#[tokio::test]
async fn the_notes_name_what_arc_takes_in_a_template_and_the_agent_will_not() {
    let runner = json!({"name": "runner", "lifecycle": {"preStop": {"httpGet": {"port": 80}}}});
    let spec = json!({"restartPolicy": "OnFailure", "containers": [runner]});
    let values = with(json!({"template": {"metadata": {"name": "a"}, "spec": spec}}));
    let file = scratch_file("values.json", values.to_string());
    let install = ["install", "linux", CHART, "--values", file.to_str().unwrap()];
    let notes = namespace().await.helm(&install).await.success();
    assert!(notes.contains("until you remove name, restartPolicy, preStop from"), "{notes}");
}
