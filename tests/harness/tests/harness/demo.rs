//! `make demo` and `make up`, as a newcomer runs them.

use std::path::Path;

use startline_harness::{Process, command, eventually, http_client, run};

const DEMO: &str = env!("CARGO_BIN_EXE_startline-demo");

#[tokio::test]
async fn the_demo_plays_its_workflow_to_the_end() {
    let mut demo = command(DEMO);
    demo.arg("play");
    let output = run(demo).await.success();
    assert!(output.contains("lint │ Linting acme/api under Runner.Worker on linux-"), "{output}");
    assert!(output.contains("3 jobs running, 1 waiting"), "{output}");
    assert!(output.contains("AtMaxRunners: Set linux is at maxRunners"), "{output}");
    assert!(
        output.lines().any(|it| it.split_whitespace().take(2).eq(["acme/api", "6"])),
        "{output}"
    );
    assert!(output.contains("6 jobs ran on 6 fresh pods."), "{output}");
    assert!(output.contains("0 pods and 0 registrations are left"), "{output}");
}

#[tokio::test]
async fn up_runs_jobs_on_request_and_leaves_nothing_after_ctrl_c() {
    let mut up = command(DEMO);
    up.args(["up", "--samples"]);
    let up = Process::spawn("up", up);
    let quoted_after =
        |words: &str| Some(up.log().split_once(words)?.1.split('\'').nth(1)?.to_owned());
    let url = eventually("the instructions", async || quoted_after("curl -X POST")).await;
    let kubeconfig = quoted_after("KUBECONFIG=").unwrap();

    let usage = format!("{}/api/usage", quoted_after("STARTLINE_HISTORY_ADDRESS=").unwrap());
    let usage: serde_json::Value =
        http_client().get(usage).send().await.unwrap().json().await.unwrap();
    assert_eq!((&usage["total"]["jobs"], &usage["hasSamples"]), (&30_000.into(), &true.into()));
    http_client().post(url).send().await.unwrap().error_for_status().unwrap();
    eventually("a job to start", async || up.log().contains("takes job-1")).await;
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", up.id())).unwrap();
    assert!(children.split_whitespace().count() >= 5, "{children}");
    up.interrupt();

    assert!(up.exited().await.success());
    let runs = |id: &str| Path::new(&format!("/proc/{id}/exe")).exists();
    eventually("its processes and files to go", async || {
        !children.split_whitespace().any(runs) && !Path::new(&kubeconfig).exists()
    })
    .await;
}
