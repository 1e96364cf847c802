//! What keeps the history from recording is named, slows no job, and shows as a gap if it lasts.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use startline_github_double::JobSpec;
use startline_harness::{Database, History, Link, World, command, eventually, next_second, run};

use crate::{assert_says, ended_job, install};

async fn run_jobs(world: &World, count: usize) {
    world
        .succeeded(
            &world.queue_many(count, JobSpec::new(&["linux"]).lasting(Duration::from_millis(300))),
        )
        .await;
}

async fn names(history: &History, words: &str) {
    eventually(words, async || history.get("/").await.1.contains(words)).await;
    assert_says(&history.log(), &[words]);
}

async fn gaps(history: &History) -> Vec<Value> {
    let mut gaps: Vec<Value> =
        serde_json::from_value(history.json("/api/usage").await["gaps"].take()).unwrap();
    gaps.retain(|gap| gap["isBeforeStart"] == false);
    gaps
}

#[tokio::test]
async fn an_absent_database_is_named_and_what_came_meanwhile_is_stored_later() {
    let (world, database) =
        tokio::join!(World::setup().with_history().start(), Database::postgres());
    world.add_set("linux", json!({})).await;
    database.crash().await;
    let history = History::start(&world.install, &database).await;
    for round in 1..=2 {
        run_jobs(&world, 3).await;
        names(&history, "the database cannot be reached").await;
        let (status, page) = history.get("/jobs").await;
        assert!(status == 503 && page.contains("check that it runs"), "{status} {page}");

        database.start().await;
        history.has_jobs(3 * round).await;
        eventually("the problem to end", async || {
            history.json("/api/jobs").await["problems"] == json!([])
        })
        .await;
        assert_eq!(gaps(&history).await, Vec::<Value>::new());
        database.crash().await;
    }
    assert!(!history.log().contains(Database::PASSWORD));
}

#[tokio::test]
async fn a_full_disk_is_named_and_loses_nothing() {
    let (world, database) = (World::setup().with_history().start().await, Database::sqlite());
    world.add_set("linux", json!({})).await;
    // A small disk of its own, in a mount namespace.
    let (usual, mut confined) =
        (History::command(&world.install, &database).await, command("unshare"));
    let script = r#"mount -t tmpfs -o size=4m tmpfs "$0" && exec "$1""#;
    confined
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .arg(database.folder())
        .arg(usual.get_program());
    confined.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let history = History::spawn(confined).await;
    run_jobs(&world, 1).await;
    history.has_jobs(1).await;

    let ballast = format!("/proc/{}/root{}/ballast", history.id(), database.folder().display());
    assert_eq!(
        fs::write(&ballast, vec![0; 8 << 20]).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    run_jobs(&world, 3).await;
    names(&history, "disk is full; enlarge its volume").await;
    assert_says(&history.json("/api/jobs").await["problems"].to_string(), &["disk is full"]);

    fs::remove_file(ballast).unwrap();
    history.has_jobs(4).await;
    history.logged("storing jobs again").await;
}

#[tokio::test]
async fn an_outage_is_a_gap_only_if_it_outlasts_the_targets() {
    for (keep, has_gap) in [("15m", false), ("1s", true)] {
        let (install, database) = (
            install(json!({"agent": {"timing": {"keepCompleted": keep}}})).await,
            Database::sqlite(),
        );
        let history = History::start(&install, &database).await;
        install.apply(&ended_job(&install, 1, json!({}))).await;
        history.has_jobs(1).await;
        assert!(history.terminate().await.success());

        next_second().await;
        let missed = ended_job(&install, 2, json!({}));
        install.apply(&missed).await;
        if has_gap {
            install.delete("scaletargets", "github.com-2").await;
        }
        next_second().await;
        next_second().await;
        let history = History::start(&install, &database).await;
        install.apply(&ended_job(&install, 3, json!({}))).await;
        history.has_jobs(if has_gap { 2 } else { 3 }).await;

        let found = eventually("the gaps", async || {
            Some(gaps(&history).await).filter(|it| it.len() == usize::from(has_gap))
        })
        .await;
        let ended = missed["spec"]["completed"]["at"].as_str();
        assert!(
            found.iter().all(|gap| gap["since"].as_str() <= ended && ended < gap["until"].as_str()),
            "{found:?}"
        );
        for page in ["/trends?since=24h", "/jobs"] {
            assert_eq!(history.get(page).await.1.contains("may be missing"), has_gap, "{page}");
        }
    }
}

#[tokio::test]
async fn a_cluster_that_is_out_of_reach_is_named_and_listed_again() {
    let (install, database) = (install(json!({})).await, Database::sqlite());
    let (link, mut command) =
        (Link::to(&install.cluster).await, History::command(&install, &database).await);
    command.env("KUBECONFIG", link.kubeconfig(&install.token_of("startline-history").await));
    let history = History::spawn(command).await;
    history.logged("watching").await;
    link.cut();
    install.apply(&ended_job(&install, 1, json!({}))).await;
    names(&history, "cannot watch namespace").await;
    link.restore();
    history.has_jobs(1).await;
    assert!(install.audit().iter().all(|call| !call.is_write()), "it only reads");
}

#[tokio::test]
async fn a_wrong_setting_stops_it_with_the_fix_and_without_the_password() {
    let (install, database) = (install(json!({})).await, Database::sqlite());
    for (name, value, fix) in [
        ("STARTLINE_HISTORY_URL", "mysql://me:hunter2@db/history", "neither SQLite nor PostgreSQL"),
        ("STARTLINE_HISTORY_URL", "postgres://me:hunter2@db:port/history", "write it like"),
        ("STARTLINE_HISTORY_URL", " ", "not set"),
        ("STARTLINE_LISTEN", "0.0.0.0:0", "only on loopback"),
        ("STARTLINE_LISTEN", "[::]:0", "only on loopback"),
        ("STARTLINE_HISTORY_RETENTION", "3 months", "like 90d"),
        ("STARTLINE_PRICE_CORE_HOUR", "0,03", "like 0.0316"),
    ] {
        let mut command = History::command(&install, &database).await;
        command.env(name, value);
        let error = run(command).await.failure();
        assert_says(&error, &[name, fix]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    let mut command = History::command(&install, &database).await;
    command
        .env("STARTLINE_LISTEN", ":0")
        .env("STARTLINE_HISTORY_URL", format!("\u{feff}{}/absent/a.db\r\n", database.url()));
    let history = History::spawn(command).await;
    assert!(history.url.starts_with("http://127.0.0.1:"));
    names(&history, "exists and is writable").await;
}
