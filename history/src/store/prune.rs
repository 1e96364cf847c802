//! Deletes what is past the retention, a little at a time.

use startline_report::JobRow;

use super::{Error, Store, sql::Sql};
use crate::spans::{DAY, Grain, HOUR, LONGEST};

const JOBS_AT_ONCE: i64 = 5000;

impl Store {
    /// Says whether there is more to delete. A tally stays until all of its span is past, and is not
    /// read for a range that starts within it.
    pub async fn prune(&self, oldest: i64) -> Result<bool, Error> {
        self.call(async {
            let query = Sql::new("DELETE FROM jobs WHERE position <= (SELECT max(position) FROM (SELECT position FROM jobs")
                .bind(" WHERE position < ", JobRow::first_position(oldest))
                .bind(" ORDER BY position LIMIT ", JOBS_AT_ONCE)
                .push(") AS old)")
                .query();
            if query.execute(&self.pool).await?.rows_affected() >= JOBS_AT_ONCE.cast_unsigned() {
                return Ok(true);
            }
            for grain in Grain::ALL {
                for &span in grain.spans() {
                    let query = Sql::new("DELETE FROM tallies")
                        .bind(" WHERE grain = ", grain as i64)
                        .bind(" AND span = ", span)
                        .bind(" AND start <= ", oldest - span)
                        .query();
                    query.execute(&self.pool).await?;
                }
            }
            for (statement, span) in [
                ("DELETE FROM kinds WHERE last_day <= ", DAY),
                ("DELETE FROM peaks WHERE start <= ", LONGEST),
                ("DELETE FROM levels WHERE start <= ", HOUR),
                // The time before a gap must outlast it, or it would read as the history's start.
                ("DELETE FROM coverage WHERE until <= ", 365 * DAY),
                ("DELETE FROM idle_totals WHERE counted_until <= ", 365 * DAY),
            ] {
                Sql::new(statement).bind("", oldest - span).query().execute(&self.pool).await?;
            }
            Ok(false)
        })
        .await
    }
}
