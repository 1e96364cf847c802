use secrecy::ExposeSecret;
use startline_github::Error;
use startline_github_double::{ALL_PERMISSIONS, Fault, Github, Group, Options};
use startline_model::{Reason, Removal};

use crate::{admin, app_key, assert_problem, connect, labels, token};

#[tokio::test]
async fn a_runner_in_any_scope_takes_a_job() {
    for scope in ["Acme/API", "acme", "enterprises/big"] {
        let github = Github::start().await;
        github.add_enterprise("big", &["acme"]);
        let client = admin(&github, scope).await;
        let group = client.runner_group("default").await.unwrap();
        let registration = client.register("runner", group, &labels()).await.unwrap();
        let session = github.connect(registration.jit_config.expose_secret()).unwrap();
        let job = github.queue("acme/api", &["linux"]);
        assert_eq!(session.next_job().await, Some(job));
        let listed = client.runners().await.unwrap();
        assert!(listed[0].id == registration.runner_id && listed[0].online && listed[0].busy);
    }
}

#[tokio::test]
async fn a_group_is_found_on_any_page_in_any_case() {
    let github = Github::start().await;
    let ids: Vec<_> =
        (0..150).map(|n| github.add_group("acme", Group::new(&format!("Größe {n}")))).collect();
    assert_eq!(admin(&github, "acme").await.runner_group(" GRÖßE 149\n").await, Ok(ids[149]));
}

#[tokio::test]
async fn a_lost_reply_ends_in_one_runner_with_a_config_that_works() {
    let github = Github::start().await;
    let client = admin(&github, "acme").await;
    github.fail("POST", "generate-jitconfig", 1, Fault::DropReply);
    assert!(matches!(client.register("a&b c", 1, &labels()).await, Err(Error::Retry(_))));
    assert_eq!(github.calls().len(), 1, "a POST is never repeated unseen");

    let registration = client.register("a&b c", 1, &labels()).await.unwrap();
    let ids: Vec<_> = github.runners().iter().map(|runner| runner.id).collect();
    assert_eq!(ids, [registration.runner_id]);
    assert!(github.connect(registration.jit_config.expose_secret()).is_ok());
}

#[tokio::test]
async fn removal_tells_removed_absent_and_busy_apart() {
    for other_way in [false, true] {
        let github = Github::start().await;
        github.set_quirks(|quirks| quirks.old_busy_wording = other_way);
        let client = admin(&github, "acme").await;
        let _busy = github.connect(&github.add_runner("acme", "busy", &["linux"])).unwrap();
        github.queue("acme/api", &["linux"]);
        let id = client.register("idle", 1, &labels()).await.unwrap().runner_id;
        let id = other_way.then_some(id);
        assert_eq!(client.deregister("idle", id).await, Ok(Removal::Removed));
        assert_eq!(client.deregister("idle", id).await, Ok(Removal::Absent));
        assert_eq!(client.deregister("busy", None).await, Ok(Removal::Busy));
    }
}

#[tokio::test]
async fn a_404_for_lack_of_permission_is_not_taken_for_a_runner_that_is_gone() {
    let github = Github::start().await;
    github.set_quirks(|quirks| quirks.hides_forbidden = true);
    let id = admin(&github, "acme").await.register("runner", 1, &labels()).await.unwrap().runner_id;
    for permissions in [&["organization_self_hosted_runners:read"][..], &[]] {
        let client =
            connect(&github, "acme", &token(&github.fine_grained_token("acme", permissions)))
                .await
                .unwrap();
        assert!(matches!(
            client.deregister("runner", Some(id)).await,
            Err(Error::NeedsOperator(_))
        ));
    }
}

#[tokio::test]
async fn a_list_is_whole_or_an_error() {
    let github = Github::start().await;
    (0..250).for_each(|number| drop(github.add_runner("acme", &format!("r{number}"), &["linux"])));
    let client = admin(&github, "acme").await;
    for fault in [Fault::Status(502), Fault::Garbage, Fault::DropReply] {
        github.fail("GET", "&page=2", 1, fault);
        assert!(matches!(client.runners().await, Err(Error::Retry(_))));
    }
    assert_eq!(client.runners().await.unwrap().len(), 250);
}

#[tokio::test]
async fn each_obstacle_has_its_own_reason_and_fix() {
    let old = Github::with(Options::ghes("3.9.12")).await;
    let client = admin(&old, "acme").await;
    assert_problem(client.runner_group("Default").await, Reason::JitUnsupported, "3.10");
    assert_problem(client.register("runner", 1, &labels()).await, Reason::JitUnsupported, "3.10");

    let github = Github::start().await;
    let client = admin(&github, "acme").await;
    assert_problem(client.runner_group("gpu").await, Reason::RunnerGroupMissing, "one of: Default");
    assert_problem(
        client.register("runner", 7, &labels()).await,
        Reason::RunnerGroupMissing,
        "create it",
    );
    assert_problem(client.register("runner", 1, &[]).await, Reason::RegistrationRefused, "labels");
    assert_problem(
        admin(&github, "acme/typo").await.runner_group("").await,
        Reason::ScopeNotFound,
        "githubConfigUrl",
    );

    let unknown = connect(&github, "acme", &token("ghp_unknown")).await.unwrap();
    assert_problem(unknown.runners().await, Reason::CredentialRejected, "new one");
    let narrow = connect(&github, "acme", &token(&github.classic_token(&["repo"]))).await.unwrap();
    assert_problem(narrow.runner_group("Default").await, Reason::PermissionDenied, "admin:org");
    for hides in [false, true] {
        github.set_quirks(|quirks| quirks.hides_forbidden = hides);
        let reader = token(&github.fine_grained_token("acme/api", &["administration:read"]));
        let reader = connect(&github, "acme/api", &reader).await.unwrap();
        assert_problem(
            reader.register("runner", 1, &labels()).await,
            Reason::PermissionDenied,
            "Administration",
        );
    }

    let app = app_key(&github.add_app(ALL_PERMISSIONS));
    assert_problem(connect(&github, "acme", &app).await, Reason::AppNotInstalled, "install it");
    assert_problem(
        connect(&github, "enterprises/big", &app).await,
        Reason::AppOnEnterprise,
        "manage_runners:enterprise",
    );
}
