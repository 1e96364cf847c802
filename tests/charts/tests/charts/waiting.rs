//! What `helm --wait` makes of a set. Flux judges by the same library, kstatus.

use serde_json::{Value, json};
use startline_chart_tests::{CHART, install, namespace};
use startline_harness::{Output, World, merged, scratch_file};

async fn install_and_wait(world: &World, release: &str, values: Value, timeout: &str) -> Output {
    let usual = json!({
        "githubConfigUrl": "https://github.com/acme",
        "githubApiUrl": world.github.api_url(),
        "githubConfigSecret": "github",
    });
    let file = scratch_file("values.json", merged(usual, values).to_string());
    let rest = ["--values", file.to_str().unwrap(), "--wait", "--timeout", timeout];
    world.helm(&[&["upgrade", "--install", release, CHART], &rest[..]].concat()).await
}

#[tokio::test]
async fn a_set_that_no_agent_has_seen_is_not_ready() {
    let namespace = namespace().await;
    let error = install(&namespace, "restricted", &["--wait", "--timeout=3s"]).await.failure();
    assert!(error.contains("ScaleSet") && error.contains("not ready"), "{error}");
}

#[tokio::test]
async fn helm_waits_for_a_missing_secret_and_succeeds_once_it_is_there() {
    let world = World::new().await;
    let values = json!({"githubConfigSecret": "late"});
    let error = install_and_wait(&world, "linux", values.clone(), "3s").await.failure();
    assert!(error.contains("not ready"), "{error}");
    world.problem("linux", "Ready", "SecretMissing").await;

    let fill = async {
        world.status_shows("linux", json!({"observedGeneration": 2})).await;
        world.put_secret("late", &[("github_token", &world.token)]).await;
    };
    let values = merged(values, json!({"maxRunners": 3}));
    let (upgrade, ()) = tokio::join!(install_and_wait(&world, "linux", values, "1m"), fill);
    upgrade.success();
}

#[tokio::test]
async fn a_mistake_ends_the_wait_at_once_and_each_upgrade_is_judged_by_itself() {
    let world = World::new().await;
    let typo = json!({"template": {"spec": {"containers": [{"name": "runner", "resorces": {}}]}}});
    let error = install_and_wait(&world, "linux", typo, "1h").await.failure();
    assert!(error.contains("Failed") && error.contains("resorces"), "{error}");

    install_and_wait(&world, "linux", json!({"maxRunners": 3}), "1m").await.success();
    assert!(!world.status("linux").await["conditions"].to_string().contains("Stalled"));

    let broken = json!({"githubConfigSecret": "absent"});
    assert!(install_and_wait(&world, "linux", broken, "3s").await.failure().contains("not ready"));
}
