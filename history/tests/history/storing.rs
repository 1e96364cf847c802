//! Each job is stored once, whatever is repeated, restarted or killed.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use startline_harness::{Database, History, World, again, eventually, next_second};

use crate::{company, ended_job, install, number};

on_both_databases!(
    jobs_and_idle_time_add_up_to_all_that_the_pods_held,
    kills_in_mid_write_lose_and_double_nothing,
    what_is_past_the_retention_goes,
);

async fn jobs_and_idle_time_add_up_to_all_that_the_pods_held(database: Database) {
    let prices = json!({"coreHour": 3600e-3, "gibHour": 0});
    let world =
        World::setup().value("history", json!({"enabled": true, "prices": prices})).start().await;
    let runner = json!({"name": "runner", "resources": {"limits": {"cpu": "2", "memory": "4Gi"}}});
    let spec = |min| json!({"minRunners": min, "maxRunners": 1, "template": {"spec": {"containers": [runner]}}});
    world.add_set("linux", spec(0)).await;
    let history = History::start(&world.install, &database).await;
    world.add_set("linux", spec(1)).await;
    world.idle_runners(1).await;
    next_second().await;
    next_second().await;
    let job = world.queue(&["linux"]);
    world.running(job).await;
    world.add_set("linux", spec(0)).await;
    // Neither restart may count anything twice.
    world.agent().terminate().await;
    history.kill();
    world.start_agent().await;
    let history = History::start(&world.install, &database).await;
    world.cut_short(job, async |pod| world.node.oom_kill(pod)).await;
    world.at_rest().await;

    let row = history.row(job).await;
    let fields =
        ["cause", "result", "scaleSet", "cpuMillis", "memoryLimitMib"].map(|it| row[it].clone());
    assert_eq!(json!(fields), json!(["OutOfMemory", "failure", "linux", 2000, 4096]));
    let pod = world.target(job).await["pod"].take();
    let second =
        |field: &str| pod[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let (idle, held) =
        (second("busy") - second("scheduled"), second("ended") - second("scheduled"));
    assert!(idle >= 2, "{pod}");
    eventually("the idle time", async || {
        let usage = history.json("/api/usage?by=set").await;
        let seconds = |line: &Value| (line["minutes"].as_f64().unwrap() * 60.0).round() as i64;
        let cost = (usage["total"]["cost"].as_f64().unwrap() * 1000.0).round() as i64;
        let found = (seconds(&usage["idle"]), seconds(&usage["total"]), cost);
        if found == (idle, held, 2 * held) { Ok(()) } else { Err((found, idle, held)) }
    })
    .await;
}

async fn kills_in_mid_write_lose_and_double_nothing(database: Database) {
    const JOBS: usize = 600;
    let install = install(json!({})).await;
    let command = History::command(&install, &database).await;
    let mut history = History::spawn(again(&command)).await;
    history.has_jobs(0).await;
    let job = |id: usize| {
        ended_job(&install, id as u64 + 1, json!({"repository": format!("acme/repo-{}", id % 7)}))
    };
    let mut random = fastrand::Rng::with_seed(1);
    for ids in Vec::from_iter(0..JOBS).chunks(JOBS / 6) {
        // Each is first seen without its pod, so rows are replaced as well as added.
        let store = async |id: &usize| {
            let mut early = job(*id);
            early["spec"]["pod"].take();
            install.apply(&early).await;
            install.apply(&job(*id)).await;
        };
        stream::iter(ids).for_each_concurrent(8, store).await;
        history.kill();
        // A new one writes all that it lists, which is the longest transaction that it has.
        for _ in 0..3 {
            let doomed = History::spawn(again(&command)).await;
            doomed.logged("watching").await;
            for _ in 0..random.usize(0..60) {
                doomed.get("/").await;
            }
        }
        history = History::spawn(again(&command)).await;
    }

    let is_whole = async || history.has_jobs(JOBS).await["coreHours"] == JOBS as f64 / 60.0;
    eventually("every pod", is_whole).await;
    assert_eq!(
        number(&database, "SELECT count(*) FROM jobs WHERE seconds = 60").await,
        JOBS as i64
    );
    for by in ["repository", "workflow", "set", "team"] {
        let total = history.json(&format!("/api/usage?by={by}")).await["total"].take();
        assert_eq!(
            (&total["jobs"], &total["minutes"]),
            (&json!(JOBS), &json!(JOBS as f64)),
            "{by}"
        );
    }
}

async fn what_is_past_the_retention_goes(database: Database) {
    startline_samples::fill(&database.url(), &company(), 1500, 60).await.unwrap();
    let install = install(json!({"history": {"retentionDays": 10}})).await;
    let oldest = jiff::Timestamp::now().as_second() - 10 * 86_400;
    let history = History::start(&install, &database).await;

    let old = format!(
        "SELECT (SELECT count(*) FROM jobs WHERE ended_at < {oldest}) + (SELECT count(*) FROM tallies WHERE start + span < {oldest})"
    );
    eventually("the old rows to go", async || number(&database, &old).await == 0).await;
    let left = number(&database, "SELECT count(*) FROM jobs").await;
    assert!((100..500).contains(&left), "{left}");
    let usage = history.json("/api/usage?since=60d").await;
    assert!((usage["total"]["jobs"].as_i64().unwrap() - left).abs() <= 1, "{usage}");
    assert_eq!(usage["gaps"][0]["isBeforeStart"], true);
}

#[tokio::test]
async fn clusters_that_share_postgresql_count_each_job_once() {
    let database = Database::postgres().await;
    let named = |cluster| install(json!({"history": {"cluster": cluster}}));
    let (east, west) = tokio::join!(named("east"), named("west"));
    let (history, _other) =
        tokio::join!(History::start(&east, &database), History::start(&west, &database));
    for id in 1..=60 {
        let (owner, bystander) = if id % 3 == 0 { (&east, &west) } else { (&west, &east) };
        let ran = ended_job(owner, id, json!({}));
        let mut seen = ran.clone();
        seen["spec"]["pod"].take();
        tokio::join!(owner.apply(&ran), bystander.apply(&seen));
    }
    eventually("every pod", async || history.has_jobs(60).await["minutes"] == 60.0).await;
    assert_eq!(number(&database, "SELECT count(*) FROM jobs WHERE cluster = 'east'").await, 20);
}

#[tokio::test]
async fn a_job_that_only_the_listener_knew_has_a_row_and_a_target_that_asks_for_no_runner() {
    let (world, database) =
        (World::setup().with_history().without_hook().start().await, Database::sqlite());
    let history = History::start(&world.install, &database).await;
    world.add_listening_set("linux", json!({})).await;
    let job = world.queue(&["linux"]);
    let pod = world.running(job).await;
    world.known_busy(&pod).await;
    world.github.finish(job);

    history.has_jobs(1).await;
    let row = history.row(world.github.job(job).run).await;
    assert_eq!([&row["runner"], &row["result"], &row["repository"]], [&pod, "success", "acme/api"]);
    assert!(row["waitSeconds"].is_i64(), "{row}");
    world.settles_at(0).await;
    assert!(world.status("linux").await["githubScaleSet"]["webhookHeard"].is_null());
}
