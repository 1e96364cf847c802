//! Finds the newest jobs that match a filter, without ever reading the whole table.
//!
//! What is common is among the latest jobs. What is not there is rare, so few kinds of job match, and
//! each kind has its own run of the index. Neither way leaves a choice to the query planner.

use sqlx::Row;
use startline_report::{Filter, JobRow};
use unicase::UniCase;

use super::{Error, Store, columns, sql::Sql};

/// How many of the latest jobs are read before the kinds are.
const LATEST: i64 = 5000;
/// A run has a few thousand jobs at most.
const MOST_OF_A_RUN: i64 = 10_000;

impl Store {
    /// At most `most` of them, newest first.
    pub async fn jobs(&self, filter: &Filter, most: usize) -> Result<Vec<JobRow>, Error> {
        self.call(async {
            let mut sql = Sql::new(columns::SELECT);
            sql.push("(SELECT *, (SELECT folded_names FROM kinds WHERE kinds.kind = jobs.kind)");
            sql.push(" AS folded_names FROM jobs WHERE ");
            match filter.id {
                Some(id) => sql
                    .bind("job_id = ", id)
                    .bind(" OR run_id = ", id)
                    .bind(" LIMIT ", MOST_OF_A_RUN),
                None => in_time(&mut sql, filter).bind(" ORDER BY position DESC LIMIT ", LATEST),
            };
            let has_conditions =
                conditions(in_time(sql.push(") AS latest WHERE "), filter), filter);
            let query = sql.bind(" ORDER BY position DESC LIMIT ", most as i64).query();
            let jobs = query.try_map(columns::read).fetch_all(&self.pool).await?;
            if jobs.len() == most || filter.id.is_some() || !has_conditions {
                return Ok(jobs);
            }
            self.jobs_by_kind(filter, most as i64).await
        })
        .await
    }

    async fn jobs_by_kind(&self, filter: &Filter, most: i64) -> sqlx::Result<Vec<JobRow>> {
        // The newest jobs are all of the kinds whose own newest job is newest.
        let mut sql = Sql::new(
            "SELECT kind, coalesce((SELECT max(position) FROM jobs WHERE jobs.kind = kinds.kind AND ",
        );
        in_time(&mut sql, filter).push("), -1) AS newest FROM kinds WHERE 1 = 1");
        conditions(&mut sql, filter);
        let rows =
            sql.bind(" ORDER BY newest DESC LIMIT ", most).query().fetch_all(&self.pool).await?;
        let mut kinds = Vec::<i64>::new();
        for row in &rows {
            if row.try_get::<i64, _>(1)? >= 0 {
                kinds.push(row.try_get(0)?);
            }
        }
        if kinds.is_empty() {
            return Ok(Vec::new());
        }
        let mut sql = Sql::new(columns::SELECT);
        sql.push("jobs WHERE position IN (SELECT position FROM (");
        for (rank, &kind) in (0..).zip(&kinds) {
            sql.push(if rank == 0 { "" } else { " UNION ALL " });
            sql.bind("SELECT position FROM (SELECT position FROM jobs WHERE kind = ", kind);
            in_time(sql.push(" AND "), filter)
                .bind(" ORDER BY kind DESC, position DESC LIMIT ", most - rank);
            sql.push(") AS own");
        }
        sql.bind(") AS found ORDER BY position DESC LIMIT ", most);
        // Two jobs can share a position. The sum keeps the index of kinds from being used for that.
        sql.list(") AND kind + 0 IN ", kinds);
        let query = sql.bind(" ORDER BY position DESC LIMIT ", most).query();
        query.try_map(columns::read).fetch_all(&self.pool).await
    }
}

fn in_time<'a>(sql: &'a mut Sql, filter: &Filter) -> &'a mut Sql {
    let until = JobRow::first_position(filter.until).min(filter.before.unwrap_or(i64::MAX));
    sql.bind("position >= ", JobRow::first_position(filter.since)).bind(" AND position < ", until)
}

/// The form in which `kinds` has names, and in which they are searched for.
pub(super) fn fold_case(text: &str) -> String {
    UniCase::new(text).to_folded_case()
}

/// Those on the columns of `kinds`. Says whether there are any.
fn conditions(sql: &mut Sql, filter: &Filter) -> bool {
    let exact = [
        (" AND namespace = ", filter.team.as_deref()),
        (" AND scale_set = ", filter.set.as_deref()),
        (" AND result = ", filter.result),
        (" AND cause = ", filter.cause.map(|cause| cause.as_str())),
    ];
    let mut has_any = false;
    for (condition, value) in
        exact.into_iter().filter_map(|(condition, value)| Some((condition, value?)))
    {
        sql.bind(condition, value.to_owned());
        has_any = true;
    }
    let literal =
        |text: &str| fold_case(text).replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let repository = filter.repository.as_deref().map(|name| match name.contains('/') {
        true => format!("{}\n%", literal(name)),
        false => format!("%/{}\n%\n%", literal(name)),
    });
    let workflow = filter.workflow.as_deref().map(|name| format!("%\n{}\n%", literal(name)));
    let words = filter.words.iter().map(|word| format!("%{}%", literal(word)));
    for pattern in repository.into_iter().chain(workflow).chain(words) {
        sql.bind(" AND folded_names LIKE ", pattern).push(" ESCAPE '!'");
        has_any = true;
    }
    has_any
}
