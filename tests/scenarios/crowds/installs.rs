//! The race at the first start, played often enough to lose it.

use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use startline_harness::{Link, World, throughout};

use crate::MACHINE;

const WATCH_DELAY: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 20;

async fn fresh_install() {
    let world = World::setup().without_agent().start().await;
    world.apply_set("linux", json!({"minRunners": 2})).await;
    let link = Link::to(&world.cluster).await;
    link.delay_watches(WATCH_DELAY);

    tokio::join!(world.start_agent_behind(&link), world.start_agent_behind(&link));

    world.idle_runners(2).await;
    // An agent that trusted its cache would start more pods before the cache had caught up.
    let two_pods = async || world.node.journal().created().len() == 2;
    throughout(WATCH_DELAY + Duration::from_secs(1), "two pods", two_pods).await;
    world.status_shows("linux", json!({"runners": 2})).await;
    assert_eq!((world.claims().await.len(), world.pods().await.len()), (1, 2));
    assert_eq!(world.github.runners().len(), 2);
}

#[tokio::test]
async fn a_hundred_installs_with_two_agents_and_slow_watches_each_get_one_claim_and_two_pods() {
    let _turn = MACHINE.lock().await;
    futures::stream::iter(0..100).for_each_concurrent(AT_ONCE, |_| fresh_install()).await;
}
