//! Secrets as people and their operators really fill them.

use serde_json::json;
use startline_github_double::{ALL_PERMISSIONS, Caller, JobSpec, Limits};
use startline_harness::World;

use crate::assert_says;

const TOKEN: &str = "github_token";
const APP_ID: &str = "github_app_id";
const KEY: &str = "github_app_private_key";

/// Gives each Secret a set of its own name, and runs a job there.
async fn each_works(world: &World, secrets: &[(&str, &[(&str, &str)])]) {
    for (name, keys) in secrets {
        world.put_secret(name, keys).await;
        world.add_set(name, json!({"githubConfigSecret": name})).await;
    }
    let jobs: Vec<_> = secrets.iter().map(|(name, _)| world.queue(&[name])).collect();
    world.all_running(&jobs).await;
}

#[tokio::test]
async fn credentials_work_however_they_were_saved() {
    let world = World::new().await;
    let app = world.github.add_app(ALL_PERMISSIONS);
    world.github.install(&app, "acme");
    let id = (APP_ID, &*app.id.to_string());

    let secrets: [(_, &[_]); _] = [
        ("newline", &[(TOKEN, &*format!("{}\n", world.token))]),
        ("pkcs1", &[id, (KEY, &app.pem)]),
        ("pkcs8", &[id, (KEY, &app.pkcs8_pem)]),
        ("crlf", &[id, (KEY, &app.pem.replace('\n', "\r\n"))]),
        ("escaped", &[id, (KEY, &app.pem.replace('\n', "\\n"))]),
        ("client-id", &[(APP_ID, &app.client_id), (KEY, &app.pem)]),
    ];
    each_works(&world, &secrets).await;
}

#[tokio::test]
async fn a_token_beside_empty_app_keys_is_used() {
    let world = World::new().await;
    each_works(&world, &[("mixed", &[(TOKEN, &world.token), (APP_ID, ""), (KEY, "")])]).await;
}

#[tokio::test]
async fn an_incomplete_secret_is_named_with_its_missing_key() {
    let world = World::new().await;
    world.put_secret("empty", &[]).await;
    world.put_secret("half-an-app", &[(APP_ID, "12")]).await;

    for (secret, missing) in [("empty", TOKEN), ("half-an-app", KEY)] {
        world.apply_set(secret, json!({"githubConfigSecret": secret})).await;
        assert_says(&world.problem(secret, "Ready", "SecretInvalid").await, &[secret, missing]);
    }
}

#[tokio::test]
async fn a_secret_that_is_filled_late_or_rotated_needs_no_restart() {
    let world = World::new().await;
    world.apply_set("linux", json!({"githubConfigSecret": "from-vault"})).await;
    assert_says(&world.problem("linux", "Ready", "SecretMissing").await, &["from-vault"]);
    let early = world.queue(&["linux"]);
    world.status_shows("linux", json!({"waiting": 1, "runners": 0})).await;

    world.put_secret("from-vault", &[(TOKEN, &world.token)]).await;
    world.running(early).await;

    let rotated = world.github.admin_token();
    world.github.revoke(&world.token);
    world.put_secret("from-vault", &[(TOKEN, &rotated)]).await;
    world.running(world.queue(&["linux"])).await;

    let last = world.github.calls_to("POST", "generate-jitconfig").pop().unwrap();
    assert_eq!(last.caller, Caller::Pat(rotated));
}

#[tokio::test]
async fn a_set_with_two_credentials_has_both_budgets() {
    let world = World::new().await;
    world.github.set_limits(Limits { primary: Some(12), ..Limits::default() });
    world.put_secret("second", &[(TOKEN, &world.github.admin_token())]).await;
    world.add_set("linux", json!({"additionalGithubConfigSecrets": ["second"]})).await;

    world.all_running(&world.queue_many(16, JobSpec::new(&["linux"]))).await;
}

#[tokio::test]
async fn runners_in_their_own_namespace_are_away_from_the_credentials() {
    let (together, apart) = tokio::join!(World::new(), World::setup().runners_apart().start());
    let spec = json!({"containerMode": {"type": "kubernetes-novolume"}});
    together.add_set("linux", spec.clone()).await;
    apart.add_set("linux", spec).await;

    together.problem("linux", "Isolated", "CredentialsExposed").await;
    let pod = apart.running(apart.queue(&["linux"])).await;

    let secrets = apart.runners.list("secrets").await;
    assert_eq!(secrets.iter().map(startline_harness::name_of).collect::<Vec<_>>(), [pod]);
    assert!(!apart.status("linux").await.to_string().contains("CredentialsExposed"));
}
