//! The history with 90 days of a large company's jobs: its answers, its intake and its memory.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use startline_harness::{Cluster, Database, History, Install, Namespace, binary, command, run};
use startline_model::{ClaimId, RunnerName};
use startline_samples::Company;

use crate::{Size, report, stats::median, usage};

const JOBS: usize = 5_000_000;
const NEW_JOBS: usize = 6000;
const ROUNDS: usize = 5;
const MOST_MILLIS: f64 = 300.0;
const PAGES: [&str; 13] = [
    "/",
    "/trends",
    "/trends?since=90d",
    "/trends?since=90d&by=workflow",
    "/trends?since=83d&until=9d&team=team-3",
    "/trends?repository=web",
    "/trends?since=90d&workflow=CI",
    "/jobs",
    "/jobs?cause=NodeLost",
    "/jobs?result=cancelled&cause=OutOfMemory",
    "/jobs?q=production+ml-24&until=40d",
    "/jobs?q=nothing-like-it",
    "/jobs/github.com/10000400000",
];
const COMMANDS: [&str; 9] = [
    "jobs",
    "jobs --repo=sdk-20 --workflow=deploy --result=failure",
    "usage",
    "usage --since=90d",
    "usage --since=83d --until=9d --by=workflow -o=csv",
    "usage --since=90d --by=set",
    "usage --since=90d --by=team",
    "usage --since=90d --by=size",
    "explain 10000400000",
];

pub async fn measure(size: Size) {
    let cluster = Cluster::private(&[]).await;
    let values = json!({"history": {"enabled": true}});
    let install = Install::with_values(Namespace::new(&cluster).await, &values).await;
    let company =
        Company { repositories: 300, namespaces: (0..10).map(|it| format!("team-{it}")).collect() };
    let databases = [("SQLite", Database::sqlite()), ("PostgreSQL", Database::postgres().await)];
    // Side by side, each on a thread of its own.
    std::thread::scope(|scope| {
        for (_, database) in &databases {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .expect("a runtime");
            let (url, company) = (database.url(), &company);
            scope.spawn(move || {
                runtime
                    .block_on(startline_samples::fill(&url, company, size.of(JOBS), 90))
                    .expect("samples")
            });
        }
    });
    // What its autovacuum would do within minutes.
    databases[1].1.psql(&["--command=ANALYZE"]).await.success();
    run(command("sync")).await.success();

    let mut histories = Vec::new();
    for (name, database) in &databases {
        println!("  {name}");
        let history = History::start(&install, database).await;
        history.has_jobs(size.of(JOBS)).await;
        answers(&install, &history).await;
        let peak = usage::peak(history.id());
        history.terminate().await;
        histories.push((name, database, peak));
    }
    let size_on_disk = std::fs::metadata(databases[0].1.file()).expect("a file").len();
    report::line("the SQLite file", format!("{:.2} GiB", size_on_disk as f64 / f64::from(1 << 30)));

    // The API server takes fewer jobs a second than the history does, so they are all there first.
    stream::iter(0..size.of(NEW_JOBS))
        .for_each_concurrent(16, |id| add_job(&install, id as u64))
        .await;
    for (name, database, peak) in histories {
        let command = History::command(&install, database).await;
        let (began, history) = (Instant::now(), History::spawn(command).await);
        history.row(size.of(NEW_JOBS) as u64 - 1 + FIRST_NEW_ID).await;
        let rate = size.of(NEW_JOBS) as f64 / began.elapsed().as_secs_f64();
        history.has_jobs(size.of(JOBS) + size.of(NEW_JOBS)).await;
        report::goal(
            &format!("{name}: jobs taken in"),
            format!("{rate:.0} a second"),
            "at least 500",
            rate >= 500.0,
        );
        report::at_most(
            &format!("{name}: the history's peak"),
            peak.max(usage::peak(history.id())),
            64.0,
            "MiB",
        );
    }
}

async fn answers(install: &Install, history: &History) {
    for page in PAGES {
        timed(page, async || assert_eq!(history.get(page).await.0, 200, "{page}")).await;
    }
    for arguments in COMMANDS {
        let ask = async || {
            let mut startline = command(binary("startline"));
            startline
                .env("KUBECONFIG", install.cluster.admin_kubeconfig())
                .env("STARTLINE_HISTORY_ADDRESS", &history.url);
            startline.args(["-n", &install.name]).args(arguments.split(' '));
            let output = run(startline).await;
            assert!(
                output.stdout.contains("sample") || output.stdout.contains("team-"),
                "{output:?}"
            );
        };
        timed(arguments, ask).await;
    }
}

/// The goal is held against the slowest round, which is often the first.
async fn timed(what: &str, ask: impl AsyncFn()) {
    let mut rounds = Vec::<Duration>::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        ask().await;
        rounds.push(began.elapsed());
    }
    let millis = || rounds.iter().map(|it| it.as_secs_f64() * 1000.0);
    let slowest = millis().fold(0.0, f64::max);
    let figure = format!("{:.0} ms, at worst {slowest:.0}", median(millis()));
    report::goal(
        &format!("  {what:.46}"),
        figure,
        format!("at most {MOST_MILLIS} ms"),
        slowest <= MOST_MILLIS,
    );
}

const FIRST_NEW_ID: u64 = 70_000_000_000;

async fn add_job(install: &Install, number: u64) {
    let (id, now) =
        (FIRST_NEW_ID + number, Timestamp::from_second(Timestamp::now().as_second()).expect("now"));
    let runner = RunnerName::new("small", &ClaimId::new(&install.name, "uid"), number).to_string();
    let ago = |seconds| now - SignedDuration::from_secs(seconds);
    let stage = |at| {
        let repository = format!("sample/web-{}", number % 300);
        json!({"repository": repository, "workflow": "CI", "name": format!("job-{}", number % 7), "runId": id / 8, "at": at, "runner": runner, "conclusion": "success"})
    };
    let measured = json!({"peakMib": 900, "requestedMib": 4096, "cpuSeconds": 40});
    let pod = json!({"name": runner, "set": "small", "node": "a", "cpuMillis": 2000, "memoryMib": 4096, "busy": ago(60), "ended": now, "measured": measured});
    let spec = json!({"host": "github.com", "jobId": id, "queued": stage(ago(70)), "assigned": stage(ago(60)), "completed": stage(now), "pod": pod});
    let target = json!({"apiVersion": "startline.dev/v1alpha1", "kind": "ScaleTarget", "metadata": {"name": format!("github.com-{id}")}, "spec": spec});
    install.request("POST", &install.path("scaletargets"), &target).await.expect("a target");
}
