//! Order and repeats do not matter, as the real API server merges the writes.

use futures::future::join_all;
use serde_json::Value;
use startline_harness::{Install, next_second};

use crate::rig::{Delivery, Webhook, function, install, target};

/// All the ways in which GitHub tells of one job.
fn events_of(job: u64) -> Vec<Delivery> {
    let event = |action| Delivery::job(action, job);
    vec![
        event("waiting"),
        event("queued").with("status", "waiting"),
        event("queued"),
        event("queued").with("runner_name", "build-9").into_form(),
        event("in_progress").with("runner_name", Value::Null).with("status", "queued"),
        event("in_progress"),
        event("completed"),
    ]
}

async fn spec_without_id(install: &Install, job: u64) -> Value {
    let mut spec = target(install, job).await.unwrap()["spec"].take();
    spec["jobId"].take();
    spec
}

#[tokio::test]
async fn any_order_any_repeats_and_any_race_store_the_same_spec() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let send = async |event: &Delivery| {
        webhook.send(event).await.is(200, "stored");
    };
    for seed in 1..=24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (in_order, shuffled, raced) = (seed * 10, seed * 10 + 1, seed * 10 + 2);
        let count = random.usize(1..=7);
        let mut picks = random.choose_multiple(0..7, count);
        picks.sort_unstable();
        for &pick in &picks {
            send(&events_of(in_order)[pick]).await;
        }

        let mut picks: Vec<_> =
            picks.iter().flat_map(|&pick| vec![pick; random.usize(1..=2)]).collect();
        random.shuffle(&mut picks);
        let (one_by_one, at_once) = (events_of(shuffled), events_of(raced));
        for &pick in &picks {
            send(&one_by_one[pick]).await;
        }
        join_all(picks.iter().map(|&pick| send(&at_once[pick]))).await;

        let expected = spec_without_id(&install, in_order).await;
        for job in [shuffled, raced] {
            assert_eq!(spec_without_id(&install, job).await, expected, "seed {seed}: {picks:?}");
        }
    }
}

#[tokio::test]
async fn a_repeat_leaves_the_resource_version_alone() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let mut random = fastrand::Rng::with_seed(7);
    let send_some = async |random: &mut fastrand::Rng, job: u64| {
        let mut events = events_of(job);
        events.truncate(job as usize);
        random.shuffle(&mut events);
        for event in &events {
            webhook.send(event).await.is(200, "stored");
        }
        target(&install, job).await.unwrap()
    };
    let mut before = Vec::new();
    for job in 1..=7 {
        before.push(send_some(&mut random, job).await);
    }
    // The API server stamps a write to the second, so a needless one shows only in the next.
    next_second().await;
    for (job, before) in (1..).zip(before) {
        assert_eq!(send_some(&mut random, job).await, before);
    }
}
