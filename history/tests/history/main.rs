//! The real history under the chart's Role, on a real API server, with SQLite and with PostgreSQL.

/// Makes two tests of a function that takes a database.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use startline_harness::Database;

            #[tokio::test]
            async fn sqlite() {
                super::$test(Database::sqlite()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(Database::postgres().await).await;
            }
        }
    )*};
}

mod answers;
mod faults;
mod migrations;
mod page;
mod storing;

use jiff::Timestamp;
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use startline_harness::{Cluster, Database, Install, Namespace, merged};
use startline_model::{ClaimId, RunnerName};
use startline_samples::Company;

/// The chart with the history and these values. No agent runs, so targets stay until a test deletes them.
async fn install(values: Value) -> Install {
    let values = merged(json!({"history": {"enabled": true}}), values);
    Install::with_values(Namespace::new(&Cluster::shared().await).await, &values).await
}

fn company() -> Company {
    Company { repositories: 12, namespaces: vec!["apps".into(), "platform".into()] }
}

/// The target of a job that has just ended, after 60 s on a pod with 1 core and 1 GiB.
fn ended_job(namespace: &Namespace, id: u64, job: Value) -> Value {
    let runner = RunnerName::new("linux", &ClaimId::new(&namespace.name, "uid"), id).to_string();
    let ago = |seconds| Timestamp::from_second(Timestamp::now().as_second() - seconds).unwrap();
    let job = merged(
        json!({"repository": "acme/api", "labels": ["linux"], "runId": 7, "workflow": "CI", "name": "build"}),
        job,
    );
    let ended = ago(0);
    let started = ended - jiff::SignedDuration::from_secs(60);
    json!({
        "apiVersion": "startline.dev/v1alpha1", "kind": "ScaleTarget", "metadata": {"name": format!("github.com-{id}")},
        "spec": {
            "host": "github.com", "jobId": id,
            "queued": merged(job.clone(), json!({"at": ago(70)})),
            "completed": merged(job, json!({"at": ended, "runner": runner, "conclusion": "success"})),
            "pod": {"name": runner, "set": "linux", "node": "a", "cpuMillis": 1000, "memoryMib": 1024, "busy": started, "ended": ended},
        },
    })
}

/// A number from the tables, as a user would ask for it.
async fn number(database: &Database, query: &str) -> i64 {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(&database.url()).await.unwrap();
    let number =
        sqlx::query_scalar(AssertSqlSafe(query.to_owned())).fetch_one(&mut connection).await;
    connection.close().await.unwrap();
    number.unwrap()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from {text}");
    }
}
