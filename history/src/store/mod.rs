//! The database: SQLite or PostgreSQL, through the same statements.

mod columns;
mod error;
mod prune;
mod search;
mod sql;
mod totals;
mod write;

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use sqlx::{
    AnyPool, Executor, SqlSafeStr,
    any::AnyPoolOptions,
    migrate::{Migration, MigrationType, Migrator},
};
use tokio::sync::OnceCell;
use url::Url;

pub use error::Error;

/// Never change one that was released. Each needs a stored database in `tests/stored/`.
const MIGRATIONS: [(&str, &str); 1] = [("jobs", include_str!("../../migrations/1_jobs.sql"))];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Readers do not wait for the writer, and the log shrinks again after a large write.
const FOR_SQLITE: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 67108864";
/// A writer that is cut off in mid-transaction must not keep the other clusters out.
const FOR_POSTGRES: &str = "SET idle_in_transaction_session_timeout = '30s'; SET jit = off";

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    migrated: Arc<OnceCell<()>>,
    deadline: Duration,
    /// The one expression that the two write differently.
    tally_in_hex: &'static str,
}

impl Store {
    /// The newest version of the tables.
    pub const VERSION: usize = MIGRATIONS.len();

    /// Connects only when it is used. No error repeats the URL, which may hold a password.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        const FORMS: &str =
            "write it like sqlite:///data/history.db or postgres://user:password@host/database";
        let mut url =
            Url::parse(url).map_err(|error| anyhow!("STARTLINE_HISTORY_URL: {error}; {FORMS}"))?;
        let (setup, tally_in_hex) = match url.scheme() {
            "sqlite" => (FOR_SQLITE, "hex(tally)"),
            "postgres" | "postgresql" => (FOR_POSTGRES, "encode(tally, 'hex')"),
            _ => bail!("STARTLINE_HISTORY_URL: that is neither SQLite nor PostgreSQL; {FORMS}"),
        };
        if setup == FOR_SQLITE && url.query_pairs().all(|(name, _)| name != "mode") {
            url.query_pairs_mut().append_pair("mode", "rwc");
        }
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().max_connections(4).acquire_timeout(CONNECT_TIMEOUT);
        let options = options.after_connect(move |connection, _| {
            Box::pin(async move { connection.execute(setup).await.map(drop) })
        });
        let pool = options
            .connect_lazy(url.as_str())
            .map_err(|_| anyhow!("STARTLINE_HISTORY_URL: {FORMS}"))?;
        Ok(Self { pool, migrated: Arc::default(), deadline: Duration::from_secs(20), tally_in_hex })
    }

    /// For writes that are far larger than the watches'.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Runs the work within the deadline, once the tables are up to date.
    async fn call<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> Result<T, Error> {
        let both = async {
            self.migrated.get_or_try_init(|| self.migrate()).await?;
            work.await
        };
        Ok(tokio::time::timeout(self.deadline, both)
            .await
            .map_err(|_| Error::late(self.deadline))??)
    }

    async fn migrate(&self) -> sqlx::Result<()> {
        let all = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        let mut migrator = Migrator::with_migrations(all.collect());
        // A later release, as in another cluster or before a rollback, only ever adds to the tables.
        migrator.set_ignore_missing(true);
        // On a connection that is closed afterwards, so that a failure leaves no lock behind.
        let mut connection = self.pool.acquire().await?.detach();
        Ok(migrator.run_direct(None, &mut connection, false).await?)
    }
}
