use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::SignedDuration;
use startline_github::{Clients, Error};
use startline_github_double::{ALL_PERMISSIONS, App, Caller, Fault, Github};
use startline_model::Reason;
use startline_wait::within;

use crate::{app_key, assert_problem, connect, from_pool, labels, read, token};

async fn installed() -> (Github, App, u64) {
    let github = Github::start().await;
    let app = github.add_app(ALL_PERMISSIONS);
    let installation = github.install(&app, "acme");
    (github, app, installation)
}

fn minted(github: &Github) -> usize {
    github.calls_to("POST", "/access_tokens").len()
}

#[tokio::test]
async fn twenty_sets_on_one_installation_share_one_token_and_one_budget() {
    let (github, app, _) = installed().await;
    let (pool, credential) = (Clients::default(), app_key(&app));
    let set = async |number| {
        let scope = format!("acme/repo-{number}");
        github.add_repo(&scope);
        let client = from_pool(&pool, &github, &scope, &credential).await.unwrap();
        client.register("runner", 1, &labels()).await.unwrap();
        client
    };
    let clients = join_all((0..20).map(set)).await;
    assert_eq!((minted(&github), github.runners().len()), (1, 20));
    for client in &clients {
        assert_eq!(client.budget_id(), clients[0].budget_id());
        assert_eq!(client.rate().budgets["core"].remaining, 4980);
    }
    from_pool(&pool, &github, "acme/repo-0", &credential).await.unwrap();
    assert_eq!(github.calls_to("GET", "/installation").len(), 20);
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let (github, app, _) = installed().await;
    github.set_quirks(|quirks| quirks.token_lifetime = Duration::from_secs(8));
    let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
    within(Duration::from_secs(20), "a second token", async || {
        client.runners().await.unwrap();
        minted(&github) > 1
    })
    .await;
    assert_eq!(minted(&github), 2);
    assert!(github.calls().iter().all(|call| call.status != 401));
}

#[tokio::test]
async fn a_revoked_token_is_replaced_once_for_everyone() {
    let (github, app, _) = installed().await;
    let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
    client.runners().await.unwrap();
    github.revoke_installation_tokens();
    assert!(join_all((0..10).map(|_| client.runners())).await.iter().all(Result::is_ok));
    assert_eq!(minted(&github), 2);
}

#[tokio::test]
async fn a_failure_to_mint_is_shared_by_the_waiting_calls_and_not_cached() {
    let (github, app, _) = installed().await;
    let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
    github.fail("POST", "/access_tokens", 1, Fault::Status(502));
    let outcomes = join_all((0..10).map(|_| client.runners())).await;
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::Retry(_)))));
    client.runners().await.unwrap();
    assert_eq!(minted(&github), 2);
}

#[tokio::test]
async fn a_clock_that_is_off_does_no_harm() {
    for minutes in [-120, -3, 30, 120] {
        let (github, app, _) = installed().await;
        github.set_clock_offset(SignedDuration::from_mins(minutes));
        let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
        for _ in 0..3 {
            client.runners().await.unwrap();
        }
        let resets_in = client.rate().budgets["core"].reset.duration_since(jiff::Timestamp::now());
        assert!(minted(&github) == 1 && (55..=60).contains(&resets_in.as_mins()), "{minutes}");
    }
}

#[tokio::test]
async fn an_app_that_is_installed_anew_is_found_again() {
    let (github, app, installation) = installed().await;
    let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
    client.runners().await.unwrap();
    github.uninstall(installation);
    assert_problem(client.runners().await, Reason::AppNotInstalled, "install it");
    let again = github.install(&app, "acme");
    client.runners().await.unwrap();
    assert_eq!(github.calls().pop().unwrap().caller, Caller::Installation(again));
}

#[tokio::test]
async fn each_credential_is_used_only_by_its_own_sets() {
    let (github, app, installation) = installed().await;
    github.add_repo("beta/web");
    let (pool, pat) = (Clients::default(), github.admin_token());
    let acme = from_pool(&pool, &github, "acme", &app_key(&app)).await.unwrap();
    let beta = from_pool(&pool, &github, "beta", &token(&pat)).await.unwrap();
    assert!(acme.runners().await.is_ok() && beta.runners().await.is_ok());
    let callers: Vec<_> =
        github.calls_to("GET", "/runners").into_iter().map(|call| call.caller).collect();
    assert_eq!(callers, [Caller::Installation(installation), Caller::Pat(pat)]);
    assert_ne!(acme.budget_id(), beta.budget_id());

    let (id, installation) = (app.id.to_string(), installation.to_string());
    let other_key = github.add_app(&[]).pem;
    let wrong = read(&[
        ("github_app_id", &id),
        ("github_app_private_key", &other_key),
        ("github_app_installation_id", &installation),
    ]);
    let borrower = from_pool(&pool, &github, "acme", &wrong.unwrap()).await.unwrap();
    assert_problem(borrower.runners().await, Reason::CredentialRejected, "github_app_private_key");
}

#[tokio::test]
async fn a_new_token_that_is_refused_for_a_few_seconds_is_kept() {
    let (github, app, _) = installed().await;
    let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
    let mut first_use = None;
    github.on_call(move |call| {
        let is_early = matches!(call.caller, Caller::Installation(_))
            && first_use.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(2);
        is_early.then_some(Fault::Status(401))
    });
    client.register("runner", 1, &labels()).await.unwrap();
    assert_eq!((minted(&github), github.runners().len()), (1, 1));
}

#[tokio::test]
async fn a_new_token_that_stays_refused_is_named_and_then_replaced() {
    let (github, app, _) = installed().await;
    let client = connect(&github, "acme", &app_key(&app)).await.unwrap();
    github.fail("GET", "/runners", usize::MAX, Fault::Status(401));
    assert_problem(client.runners().await, Reason::CredentialRejected, "just gave");
    assert!(minted(&github) == 1 && github.calls_to("GET", "/runners").len() <= 4);

    github.clear_faults();
    client.runners().await.unwrap();
    assert_eq!(minted(&github), 2);
}
