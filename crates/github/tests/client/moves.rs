//! Redirects, and scopes that were renamed or transferred.

use startline_github::routes;
use startline_github_double::{ALL_PERMISSIONS, Fault, Github, Options};
use startline_model::{Reason, Removal};

use crate::{admin, app_key, assert_problem, connect, labels};

#[tokio::test]
async fn reads_and_writes_follow_a_repository_and_its_new_name_is_learned() {
    for (options, new) in [(Options::default(), "acme/Core"), (Options::ghes("3.16.0"), "beta/api")]
    {
        let github = Github::with(options).await;
        (0..101).for_each(|n| drop(github.add_runner("acme/api", &format!("r{n}"), &["linux"])));
        let client = admin(&github, "acme/api").await;
        client.runner_group("").await.unwrap();
        assert_eq!(client.moved_to(), None);

        github.move_repo("acme/api", new);
        let id = client.register("runner", 1, &labels()).await.unwrap().runner_id;
        assert_eq!(client.runners().await.unwrap().len(), 102);
        assert_eq!(client.deregister("runner", Some(id)).await, Ok(Removal::Removed));
        assert_eq!(client.moved_to(), format!("https://github.com/{new}").parse().ok());
        let is_lookup = |path: &str| path.matches('/').count() == 2;
        assert_eq!(github.calls().iter().filter(|call| is_lookup(&call.path)).count(), 1);

        github.move_repo(new, "acme/api");
        client.runners().await.unwrap();
        assert_eq!(client.moved_to(), None);
    }
}

#[tokio::test]
async fn an_app_finds_its_installation_through_a_redirect() {
    let github = Github::start().await;
    let app = github.add_app(ALL_PERMISSIONS);
    github.install(&app, "acme");
    github.rename_org("acme", "apex");
    let client = connect(&github, "acme/api", &app_key(&app)).await.unwrap();
    client.runner_group("").await.unwrap();
    assert_eq!(client.moved_to(), "https://github.com/apex/api".parse().ok());
}

#[tokio::test]
async fn a_moved_repository_says_nothing_about_its_organization() {
    let github = Github::start().await;
    let client = admin(&github, "acme").await;
    github.move_repo("acme/api", "beta/api");
    let response = client.get(&routes::any_run("acme/api")).await.unwrap();
    assert!(response.status == 200 && response.was_redirected());
    assert_eq!(client.moved_to(), None);
}

#[tokio::test]
async fn a_renamed_organization_is_named_with_what_to_change() {
    let github = Github::start().await;
    let app = github.add_app(ALL_PERMISSIONS);
    github.install(&app, "acme");
    let as_app = connect(&github, "acme", &app_key(&app)).await.unwrap();
    github.rename_org("acme", "apex");
    assert_problem(as_app.runner_group("").await, Reason::ScopeNotFound, "github.com/apex");
    let registered = as_app.register("runner", 1, &labels()).await;
    assert_problem(registered, Reason::ScopeNotFound, "github.com/apex");
    assert_problem(admin(&github, "acme").await.runners().await, Reason::ScopeNotFound, "rename");
}

#[tokio::test]
async fn the_credential_follows_no_redirect_out_of_the_api_or_in_circles() {
    let github = Github::with(Options { base_path: "/api/v3".into(), ..Options::default() }).await;
    let (other, client) = (Github::start().await, admin(&github, "acme").await);
    let (here, there) = (github.address(), other.address());
    for (location, calls) in [
        (format!("http://{there}/api/v3/meta"), 1),
        (format!("//{there}/api/v3/meta"), 1),
        (format!("http://{here}@{there}/api/v3/meta"), 1),
        (format!("http://{here}/login?hunter2"), 1),
        ("/api/v3/../../login".into(), 1),
        ("/api/v3-other".into(), 1),
        ("/api/v3/orgs/acme/actions/runners".into(), 4),
    ] {
        let before = github.calls().len();
        github.clear_faults();
        github.fail("GET", "", usize::MAX, Fault::Redirect { status: 302, location });
        let outcome = client.runners().await;
        assert!(!format!("{outcome:?}").contains("hunter2"));
        assert_problem(outcome, Reason::ScopeNotFound, "githubApiUrl");
        assert_eq!(github.calls().len() - before, calls);
    }
    assert!(other.calls().is_empty());
}

#[tokio::test]
async fn a_write_keeps_its_method_and_body_unless_the_redirect_says_that_it_was_done() {
    let github = Github::start().await;
    let client = admin(&github, "acme").await;
    for status in [301, 302, 303, 307, 308] {
        let location = "/orgs/ACME/actions/runners/generate-jitconfig".into();
        github.fail("POST", "/orgs/acme/", 1, Fault::Redirect { status, location });
        let outcome = client.register(&format!("r{status}"), 1, &labels()).await;
        assert_eq!(outcome.is_ok(), status != 303, "{status}");
    }
    assert_eq!(github.runners().len(), 4);
}
