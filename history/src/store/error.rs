//! What is wrong with the database, and the fix.

use std::{fmt, time::Duration};

use sqlx::migrate::MigrateError;
use startline_model::text::printable;

const CHECK_SERVER: &str = "check that it runs, and the host and port in STARTLINE_HISTORY_URL";

#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(super) fn late(deadline: Duration) -> Self {
        Self(format!("the database did not answer in {deadline:?}; {CHECK_SERVER}"))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let error = match error {
            sqlx::Error::Migrate(cause) => match *cause {
                MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => cause,
                other => sqlx::Error::Migrate(other.into()),
            },
            other => other,
        };
        let database = error.as_database_error();
        let said = printable(&database.map_or(error.to_string(), |it| it.message().into()), 300);
        let code = database.and_then(|it| it.code()).unwrap_or_default();
        // SQLite's codes are short numbers, and PostgreSQL's have five characters.
        Self(match (&error, &*code) {
            (_, "13" | "53100" | "4874") => {
                "the database's disk is full; enlarge its volume, or shorten history.retentionDays"
                    .into()
            }
            (_, "14" | "8" | "1544") => format!(
                "SQLite cannot write its file ({said}); check that the folder in STARTLINE_HISTORY_URL exists and is writable"
            ),
            (_, "11" | "26") => format!(
                "the SQLite file is damaged ({said}); restore it, or move it away to start anew"
            ),
            (_, "28P01" | "28000" | "3D000" | "42501") => format!(
                "PostgreSQL refuses ({said}); check the user, the password and the database in STARTLINE_HISTORY_URL, and that the user may create tables"
            ),
            (sqlx::Error::PoolTimedOut, _) => {
                format!("the database cannot be reached; {CHECK_SERVER}")
            }
            (sqlx::Error::Io(_) | sqlx::Error::Tls(_), _) => {
                format!("the database cannot be reached ({said}); {CHECK_SERVER}")
            }
            _ => format!("the database failed ({said}); check its log and its disk"),
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
