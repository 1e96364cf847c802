//! `startline github-app create`, against the double's manifest flow.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use startline_github_double::{Github, ManifestApp, Options, Schemas};
use startline_harness::{
    Browser, Cluster, Namespace, Process, World, begin_app, confirm_app, http_client, run,
    scratch_dir,
};

use crate::{assert_has, ended, finding, json_of, startline, startline_in};

/// A server whose pages and API are where a URL on it says, as an Enterprise Server's are.
pub async fn github() -> (Github, String) {
    let github = Github::with(Options { base_path: "/api/v3".into(), ..Options::default() }).await;
    let site = format!("http://{}", github.address());
    (github, site)
}

fn assert_keeps_quiet(create: &Process, made: &ManifestApp) {
    let secrets = [made.app.pem.lines().nth(1), made.webhook_secret.as_deref()];
    assert!(
        secrets.iter().flatten().all(|secret| !create.log().contains(secret)),
        "{}",
        create.log()
    );
}

#[tokio::test]
async fn an_app_that_is_made_in_a_real_browser_runs_jobs() {
    let (github, site) = github().await;
    let world = World::setup().github(&github).start().await;
    let (org, hook) = (format!("{site}/Acme/"), format!("{}?a=1&b=\"2\"", world.webhook.url()));
    let name = "\"><script>CI's</script>";
    let create =
        ["github-app", "create", &org, "--webhook-url", &hook, "--name", name, "--secret", "app"];
    let (create, link) = begin_app(startline_in(&world, &create)).await;
    let Some(mut browser) = Browser::open(&link).await else { return };

    assert_has(&browser.sees("Self-hosted runners").await, &[name, "Read and write"]);
    browser.presses("Continue to GitHub").await;
    browser.presses("Create GitHub App").await;
    browser.sees("The App is created").await;
    let install = browser.evaluate("document.querySelector('a').href").await;
    assert_eq!(install, "https://github.com/apps/runners/installations/new");
    assert!(create.exited().await.success());

    let made = github.manifest_apps().remove(0);
    assert_keeps_quiet(&create, &made);
    assert_eq!(
        (made.organization.as_deref(), &made.manifest["name"]),
        (Some("acme"), &json!(name))
    );
    let least =
        json!({"organization_self_hosted_runners": "write", "actions": "read", "metadata": "read"});
    assert_eq!(made.manifest["default_permissions"], least);

    let stored =
        world.api::<k8s_openapi::api::core::v1::Secret>().get("app-webhook").await.unwrap();
    assert_eq!(stored.data.unwrap()["webhook_secret"].0, made.webhook_secret.unwrap().into_bytes());
    github.install(&made.app, "acme");
    world.add_set("linux", json!({"githubConfigSecret": "app"})).await;
    world.running(world.queue(&["linux"])).await;
    finding(&json_of(startline_in(&world, &["doctor"])).await, "Secret app", "ok", None);
}

#[tokio::test]
async fn for_secrets_manager_it_writes_private_files_and_takes_only_its_own_state() {
    let (github, site) = github().await;
    let (folder, repo) = (scratch_dir("keys").join("it's new"), format!("{site}/acme/api"));
    let arguments =
        ["github-app", "create", &repo, "--personal", "--dir", folder.to_str().unwrap()];
    let (create, link) = begin_app(startline(&arguments)).await;
    let status = async |url: &str| http_client().get(url).send().await.unwrap().status();
    assert_eq!(status(link.rsplit_once('/').unwrap().0).await, 404);

    let back = confirm_app(&link, &site).await;
    assert_eq!(status(&format!("{back}0")).await, 400);
    assert_eq!(status(&back.replace("code=", "code=../")).await, 400);
    assert_eq!(status(&back).await, 200);
    assert!(create.exited().await.success());

    let (made, file) = (github.manifest_apps().remove(0), folder.join("github.json"));
    assert_keeps_quiet(&create, &made);
    assert_has(&create.log(), &["aws secretsmanager create-secret", r"it'\''s new/github.json'"]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let keys: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert_eq!(keys["github_app_private_key"], made.app.pem);
    assert_eq!((made.organization, made.webhook_secret), (None, None));
    let least = json!({"administration": "write", "actions": "read", "metadata": "read", "repository_hooks": "read"});
    assert_eq!(made.manifest["default_permissions"], least);
    assert_has(
        &ended(run(startline(&arguments)).await, 2),
        &["github.json", "choose another --dir"],
    );

    // The double's reply to a conversion is as GitHub describes it.
    let Some(mut schemas) = Schemas::load() else { return };
    let (_create, link) =
        begin_app(startline(&["github-app", "create", &repo, "--dir", "keys"])).await;
    let back = confirm_app(&link, &site).await;
    let path = format!("/app-manifests/{}/conversions", back.split(['=', '&']).nth(1).unwrap());
    let reply = http_client().post(github.api_url() + &path).header("user-agent", "test").send();
    schemas.check_reply("POST", &path, 201, &reply.await.unwrap().json().await.unwrap()).unwrap();
}

#[tokio::test]
async fn a_key_never_replaces_a_secret_and_is_never_lost() {
    let (github, site) = github().await;
    let (namespace, org) = (Namespace::new(&Cluster::shared().await).await, format!("{site}/acme"));
    let (cwd, mut create) =
        (scratch_dir("cwd"), startline_in(&namespace, &["github-app", "create", &org]));
    create.current_dir(&cwd);
    let (create, link) = begin_app(create).await;
    namespace.put_secret("github", &[("github_token", "made-meanwhile")]).await;

    let page = http_client().get(confirm_app(&link, &site).await).send().await.unwrap();
    assert_has(&page.text().await.unwrap(), &["That failed", "startline-app-"]);
    assert_eq!(create.exited().await.code(), Some(2));
    let made = github.manifest_apps().remove(0);
    assert_keeps_quiet(&create, &made);
    assert!(cwd.join(format!("startline-app-{}/github.json", made.app.id)).is_file());

    let refused = async |url: &str| {
        ended(
            run(startline_in(&namespace, &["github-app", "create", url, "--no-browser"])).await,
            2,
        )
    };
    assert_has(&refused(&org).await, &["/github exists", "--secret"]);
    assert_has(&refused(&format!("{site}/enterprises/big")).await, &["classic token"]);
}
