use std::time::Duration;

use jiff::Timestamp;
use startline_github::{Client, Clients, Error};
use startline_github_double::{Caller, Fault, Github, Limits};
use startline_wait::within;

use crate::{admin, from_pool, labels, token};

async fn blocked_until(client: &Client) -> Timestamp {
    match client.register("runner", 1, &labels()).await {
        Err(Error::WaitUntil(until)) => until,
        other => panic!("expected to be told to wait, got {other:?}"),
    }
}

#[tokio::test]
async fn after_a_secondary_limit_no_set_calls_before_its_end() {
    for (status, retry_after, seconds) in
        [(403, Some(300), 300), (429, Some(300), 300), (403, None, 60), (429, None, 60)]
    {
        let github = Github::start().await;
        let (pool, credential) = (Clients::default(), token(&github.admin_token()));
        let first = from_pool(&pool, &github, "acme", &credential).await.unwrap();
        let second = from_pool(&pool, &github, "acme/api", &credential).await.unwrap();
        github.fail("POST", "", 1, Fault::RateLimited { status, retry_after });

        let until = blocked_until(&first).await;
        let wait = until.duration_since(github.calls()[0].at).as_secs();
        assert!((seconds..seconds + 30).contains(&wait), "{wait}");
        assert_eq!(second.runners().await, Err(Error::WaitUntil(until)));
        assert_eq!((second.rate().blocked_until, github.calls().len()), (Some(until), 1));
        assert!(
            admin(&github, "acme").await.runners().await.is_ok(),
            "another credential is not held up"
        );
    }
}

#[tokio::test]
async fn an_empty_budget_is_waited_out() {
    let github = Github::start().await;
    let pat = github.admin_token();
    let client = crate::connect(&github, "acme", &token(&pat)).await.unwrap();
    github.set_budget(&Caller::Pat(pat), 0, Duration::from_secs(4));
    let until = blocked_until(&client).await;
    let limit = (until + Duration::from_secs(60)).duration_since(Timestamp::now()).unsigned_abs();
    within(limit, "the budget's reset", async || client.register("runner", 1, &labels()).await)
        .await;
    let statuses: Vec<_> = github.calls().iter().map(|call| call.status).collect();
    assert_eq!(statuses, [403, 201]);
}

#[tokio::test]
async fn budgets_are_kept_by_resource_and_absent_where_limits_are_off() {
    let github = Github::start().await;
    github.set_quirks(|quirks| quirks.jit_has_own_budget = true);
    let client = admin(&github, "acme").await;
    client.register("runner", 1, &labels()).await.unwrap();
    client.runners().await.unwrap();
    let left: Vec<_> =
        client.rate().budgets.into_iter().map(|(name, window)| (name, window.remaining)).collect();
    assert_eq!(left, [("actions_runner_registration".into(), 9999), ("core".into(), 4999)]);

    github.set_limits(Limits::off());
    let client = admin(&github, "acme").await;
    client.runners().await.unwrap();
    assert_eq!(client.rate(), startline_model::Rate::default());
}

#[tokio::test]
async fn a_late_reply_does_not_raise_the_budget() {
    let github = Github::start().await;
    let client = admin(&github, "acme").await;
    github.fail("GET", "/runners", 1, Fault::DelayReply(Duration::from_millis(500)));
    let overtake = async {
        github.until(|github| github.calls().iter().any(|call| call.status == 200)).await;
        client.runners().await
    };
    tokio::try_join!(client.runners(), overtake).unwrap();
    assert_eq!(client.rate().budgets["core"].remaining, 4998);
}
