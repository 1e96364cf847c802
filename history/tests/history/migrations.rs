//! A database that each version wrote opens whole, and takes new jobs.
//!
//! Each file in `stored/` has 40 sample jobs. docs/development.md says how to add a version's.

use serde_json::json;
use startline_harness::{Database, History, repository};
use startline_history::Store;

use crate::{ended_job, install, number};

async fn opens_whole(database: Database) {
    let install = install(json!({"history": {"retentionDays": 3650}})).await;
    let history = History::start(&install, &database).await;
    let seconds = number(&database, "SELECT CAST(sum(seconds) AS BIGINT) FROM jobs").await;
    let usage = history.json("/api/usage?since=2020-01-01").await;
    let minutes =
        usage["lines"].as_array().unwrap().iter().map(|line| line["minutes"].as_f64().unwrap());
    assert_eq!(
        (&usage["total"]["jobs"], (minutes.sum::<f64>() * 60.0).round() as i64),
        (&json!(40), seconds)
    );
    assert!(
        usage["idle"]["minutes"].as_f64() > Some(0.0) && usage["total"]["waitP95Seconds"].is_i64(),
        "{usage}"
    );
    assert_eq!(history.json("/api/jobs?q=sample/").await["jobs"].as_array().unwrap().len(), 40);

    install.apply(&ended_job(&install, 1, json!({}))).await;
    history.row(1).await;
    assert_eq!(history.json("/api/usage?since=2020-01-01").await["total"]["jobs"], 41);
    assert_eq!(
        number(&database, "SELECT max(version) FROM _sqlx_migrations").await,
        Store::VERSION as i64
    );
}

#[tokio::test]
async fn every_version_of_a_sqlite_file() {
    for version in 1..=Store::VERSION {
        let database = Database::sqlite();
        std::fs::copy(
            repository().join(format!("history/tests/stored/{version}.sqlite")),
            database.file(),
        )
        .unwrap();
        opens_whole(database).await;
    }
}

#[tokio::test]
async fn every_version_of_a_postgresql_dump() {
    for version in 1..=Store::VERSION {
        let database = Database::postgres().await;
        database.psql(&[&format!("--file=history/tests/stored/{version}.sql")]).await.success();
        opens_whole(database).await;
    }
}

#[tokio::test]
async fn a_database_that_a_later_release_has_migrated_still_works() {
    let database = Database::postgres().await;
    let later = "--command=ALTER TABLE jobs ADD COLUMN later TEXT;
        INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (999, '', true, '', 0)";
    database
        .psql(&[&format!("--file=history/tests/stored/{}.sql", Store::VERSION)])
        .await
        .success();
    database.psql(&[later]).await.success();
    let install = install(json!({})).await;
    install.apply(&ended_job(&install, 1, json!({}))).await;
    History::start(&install, &database).await.row(1).await;
}
