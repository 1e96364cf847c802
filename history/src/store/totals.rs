//! Reads what was added up as the jobs came in.

use std::{num::ParseIntError, ops::Range};

use futures::TryStreamExt;
use jiff::Timestamp;
use sqlx::{Row, any::AnyRow};
use startline_model::Held;
use startline_report::{Filter, JobRow, Peaks, Tally};

use super::{Error, Store, sql::Sql};
use crate::{
    batch::Level,
    gaps::Covered,
    spans::{Grain, split_names},
};

/// Many rows are fetched as one text, since each costs ten times more to fetch than to join. These
/// part them and their fields. No name has a control character.
const ROWS: &str = "\t";
const FIELDS: &str = "\n";

fn unreadable(error: impl Into<sqlx::error::BoxDynError>) -> sqlx::Error {
    sqlx::Error::Decode(error.into())
}

pub(super) fn decode(stored: &[u8]) -> sqlx::Result<Tally> {
    postcard::from_bytes(stored).map_err(unreadable)
}

/// Into the row before it, whose texts have the room already.
fn unpack_job(packed: &str, job: &mut JobRow) -> Result<(), ParseIntError> {
    let [texts @ .., seconds, cpu_millis, memory_mib, is_sample, wait] = split_names::<11>(packed);
    let JobRow { namespace, scale_set, repository, workflow, result, cause, .. } = job;
    let fields = [namespace, scale_set, repository, workflow, result, cause];
    texts.into_iter().zip(fields).for_each(|(text, field)| text.clone_into(field));
    job.seconds = seconds.parse()?;
    job.cpu_millis = cpu_millis.parse()?;
    job.memory_mib = memory_mib.parse()?;
    job.is_sample = is_sample != "0";
    // `concat_ws` leaves a null out, so this one is last.
    job.wait_seconds = wait.parse().ok();
    Ok(())
}

pub(super) fn held(row: &AnyRow, first: usize) -> sqlx::Result<Held> {
    Ok(Held {
        pod_seconds: row.try_get(first)?,
        cpu_milli_seconds: row.try_get(first + 1)?,
        memory_mib_seconds: row.try_get(first + 2)?,
    })
}

impl Store {
    /// Passes on the start, the names and the tally of each span that starts within the range.
    pub(crate) async fn each_tally(
        &self,
        (grain, span): (Grain, i64),
        range: Range<i64>,
        is_wanted: impl Fn([&str; 5]) -> bool,
        mut take: impl FnMut(i64, [&str; 5], &Tally),
    ) -> Result<(), Error> {
        let query = Sql::new("SELECT start, string_agg(")
            .push(self.tally_in_hex)
            .bind(" || ", String::from(FIELDS))
            .bind(" || names, ", String::from(ROWS))
            .bind(") FROM tallies WHERE grain = ", grain as i64)
            .bind(" AND span = ", span)
            .bind(" AND start >= ", range.start)
            .bind(" AND start < ", range.end)
            .push(" GROUP BY start")
            .query();
        self.call(async {
            let (mut rows, mut stored) = (query.fetch(&self.pool), Vec::new());
            while let Some(row) = rows.try_next().await? {
                let start = row.try_get(0)?;
                for packed in row.try_get::<&str, _>(1)?.split(ROWS) {
                    let [tally, names @ ..] = split_names::<6>(packed);
                    if is_wanted(names) {
                        stored.resize(tally.len() / 2, 0);
                        hex::decode_to_slice(tally, &mut stored).map_err(unreadable)?;
                        take(start, names, &decode(&stored)?);
                    }
                }
            }
            Ok(())
        })
        .await
    }

    /// Passes on each job that ended within the range, with only what a tally needs of it.
    pub(crate) async fn each_job(
        &self,
        range: Range<i64>,
        mut take: impl FnMut(&JobRow),
    ) -> Result<(), Error> {
        let query = Sql::new("SELECT string_agg(concat_ws(")
            .bind("", String::from(FIELDS))
            .push(", namespace, scale_set, repository, workflow, result, cause, seconds, cpu_millis, memory_mib, is_sample, wait_seconds")
            .bind("), ", String::from(ROWS))
            .bind(") FROM jobs WHERE position >= ", JobRow::first_position(range.start))
            .bind(" AND position < ", JobRow::first_position(range.end))
            .push(" GROUP BY ended_at / 60")
            .query();
        self.call(async {
            let (mut rows, mut job) = (query.fetch(&self.pool), JobRow::default());
            while let Some(row) = rows.try_next().await? {
                for packed in row.try_get::<&str, _>(0)?.split(ROWS) {
                    unpack_job(packed, &mut job).map_err(unreadable)?;
                    take(&job);
                }
            }
            Ok(())
        })
        .await
    }

    /// By the hour, for the filter's set, or else its team, or else everything.
    pub(crate) async fn levels(
        &self,
        filter: &Filter,
        range: Range<i64>,
    ) -> Result<Vec<(i64, Level)>, Error> {
        let mut sql = Sql::new(
            "SELECT start, CAST(sum(busy) AS BIGINT), CAST(sum(cap) AS BIGINT), CAST(sum(pod_seconds) AS BIGINT),
                CAST(sum(cpu_milli_seconds) AS BIGINT), CAST(sum(memory_mib_seconds) AS BIGINT) FROM levels",
        );
        sql.bind(" WHERE scale_set = ", filter.set.clone().unwrap_or_default());
        if filter.team.is_some() || filter.set.is_none() {
            sql.bind(" AND namespace = ", filter.team.clone().unwrap_or_default());
        }
        let query = sql
            .bind(" AND start >= ", range.start)
            .bind(" AND start < ", range.end)
            .push(" GROUP BY start")
            .query();
        let read = |row: AnyRow| {
            Ok((
                row.try_get(0)?,
                Level { busy: row.try_get(1)?, cap: row.try_get(2)?, idle: held(&row, 3)? },
            ))
        };
        self.call(query.try_map(read).fetch_all(&self.pool)).await
    }

    /// Of the spans that start within the range: the jobs that may deserve advice and have run since
    /// `active_since`.
    pub(crate) async fn peaks(
        &self,
        range: Range<i64>,
        active_since: Timestamp,
    ) -> Result<Vec<Peaks>, Error> {
        let query = Sql::new(
            "SELECT min(names), max(requested_mib), CAST(sum(measured_runs) AS BIGINT), CAST(sum(seconds) AS BIGINT),
                max(peak_mib), CAST(sum(out_of_memory) AS BIGINT) FROM peaks",
        )
        .bind(" WHERE start >= ", range.start)
        .bind(" AND start < ", range.end)
        .bind(" GROUP BY id HAVING max(last_ended) >= ", active_since.as_second())
        .bind(" AND (sum(out_of_memory) > 0 OR max(peak_mib) * 2 <= max(requested_mib) AND sum(measured_runs) >= ", Peaks::ENOUGH_RUNS)
        .push(")")
        .query();
        let read = |row: AnyRow| {
            let [namespace, scale_set, repository, workflow, name] =
                split_names(row.try_get(0)?).map(String::from);
            Ok(Peaks {
                namespace,
                scale_set,
                repository,
                workflow,
                name,
                requested_mib: row.try_get(1)?,
                measured_runs: row.try_get(2)?,
                seconds: row.try_get(3)?,
                peak_mib: row.try_get(4)?,
                out_of_memory: row.try_get(5)?,
            })
        };
        self.call(query.try_map(read).fetch_all(&self.pool)).await
    }

    pub(crate) async fn coverage(&self) -> Result<Vec<Covered>, Error> {
        let query =
            Sql::new("SELECT cluster, namespace, since, until FROM coverage ORDER BY 1, 2, 3")
                .query();
        let read = |row: AnyRow| {
            Ok(Covered {
                cluster: row.try_get(0)?,
                namespace: row.try_get(1)?,
                range: row.try_get(2)?..row.try_get(3)?,
            })
        };
        self.call(query.try_map(read).fetch_all(&self.pool)).await
    }
}
