//! A pod is deleted at 100 moments around the offer of a job. No job may be taken and then lost.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;

use crate::site::{Site, job, succeeded};

const DELETIONS: u32 = 100;
/// This many of them come before the offer, within [`LEAD`]: about as long as a kubelet takes to
/// start the guard, and the guard to stop the runner.
const EARLY: u32 = 30;
const LEAD: Duration = Duration::from_millis(450);
const AT_ONCE: usize = 2;
/// Each of `acquirejob` and `renewjob`, so that many deletions fall before there is a worker.
const CALL_TAKES: Duration = Duration::from_millis(500);

struct Trial {
    deleted: &'static str,
    outcome: &'static str,
    /// From the deletion until the pod was gone.
    took: Duration,
}

pub async fn all(site: &Site) {
    site.github.set_quirks(|quirks| quirks.acquire_takes = CALL_TAKES);
    site.github.pause_dispatch();
    site.deploy_set(json!({"minRunners": 1, "maxRunners": AT_ONCE + 1})).await;
    let used = RefCell::new(HashSet::new());
    let to_first_step = time_to_first_step(site, &used).await;

    let trials = stream::iter(0..DELETIONS).map(|index| match index.checked_sub(EARLY) {
        None => trial(site, &used, Duration::ZERO, LEAD * (EARLY - index) / EARLY),
        Some(late) => {
            trial(site, &used, to_first_step * (late + 1) / (DELETIONS - EARLY), Duration::ZERO)
        }
    });
    let trials: Vec<_> = trials.buffer_unordered(AT_ONCE).collect().await;

    let mut counts = BTreeMap::<_, u32>::new();
    trials.iter().for_each(|it| *counts.entry((it.deleted, it.outcome)).or_default() += 1);
    println!("    the first step comes {to_first_step:.1?} after the offer");
    for ((deleted, outcome), count) in &counts {
        println!("    {count:3} deleted {deleted}: {outcome}");
    }
    let idle = trials.iter().filter(|trial| trial.outcome != "succeeded").map(|trial| trial.took);
    println!(
        "    a pod without a job was gone after at most {:.1?}",
        idle.max().expect("an idle pod")
    );
    assert!(counts.contains_key(&("before its worker", "succeeded")), "the window was missed");
    site.github.set_quirks(|quirks| quirks.acquire_takes = Duration::ZERO);
    site.github.resume_dispatch();
    site.reset().await;
}

/// A job, and an idle runner that no other trial has.
async fn prepare(site: &Site, used: &RefCell<HashSet<String>>) -> (u64, String) {
    let job = site.queue(job().running("echo ran"));
    (job, site.idle_runner(|name| !used.borrow_mut().insert(name.into())).await)
}

async fn time_to_first_step(site: &Site, used: &RefCell<HashSet<String>>) -> Duration {
    let (job, pod) = prepare(site, used).await;
    let offered = Timestamp::now();
    assert!(site.github.offer(job, &pod));
    succeeded(&site.github, job).await;
    site.github.job(job).output()[0].0.duration_since(offered).unsigned_abs()
}

async fn trial(
    site: &Site,
    used: &RefCell<HashSet<String>>,
    delete_after: Duration,
    offer_after: Duration,
) -> Trial {
    let (job, pod) = prepare(site, used).await;
    let offer = async {
        sleep(offer_after).await;
        site.github.offer(job, &pod);
    };
    let delete = async {
        sleep(delete_after).await;
        let began = Instant::now();
        site.runners.delete("pods", &pod).await;
        site.pod_gone(&pod).await;
        began.elapsed()
    };
    let ((), took) = tokio::join!(offer, delete);
    let deleted = match delete_after {
        Duration::ZERO => "before the offer",
        _ if delete_after < CALL_TAKES * 2 => "before its worker",
        _ => "before its first step",
    };
    if site.github.job(job).runner_name.is_none() {
        site.github.cancel(job);
        return Trial { deleted, outcome: "never acquired", took };
    }
    let job = site.github.job(job);
    assert!(
        job.conclusion == Some("success") && job.has_printed("ran"),
        "deleted {deleted}: {job:?}"
    );
    Trial { deleted, outcome: "succeeded", took }
}
