//! Between a [`JobRow`] and the table `jobs`, whose columns have the names of its fields.

use jiff::Timestamp;
use sqlx::{Row, any::AnyRow};
use startline_report::JobRow;

use super::sql::{Sql, Value};
use crate::changes::{id_of, kind_of};

trait Column: Sized {
    type Stored: Value + for<'r> sqlx::Decode<'r, sqlx::Any>;
    fn stored(&self) -> Self::Stored;
    fn read(stored: Self::Stored) -> Self;
}

macro_rules! column {
    ($field:ty as $stored:ty, $store:expr, $read:expr) => {
        impl Column for $field {
            type Stored = $stored;
            fn stored(&self) -> $stored {
                $store(self)
            }
            fn read(stored: $stored) -> Self {
                $read(stored)
            }
        }
    };
}

column!(String as String, Clone::clone, From::from);
column!(i64 as i64, Clone::clone, From::from);
column!(Option<i64> as Option<i64>, Clone::clone, From::from);
column!(bool as i64, |it: &bool| i64::from(*it), |it| it != 0);
column!(Timestamp as i64, |it: &Timestamp| it.as_second(), time);
column!(Option<Timestamp> as Option<i64>, |it: &Self| it.map(Timestamp::as_second), |it: Option<i64>| it.map(time));

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

macro_rules! jobs {
    ($($field:ident)*) => {
        pub const SELECT: &str = concat!("SELECT ", $(stringify!($field), ", ",)* "position FROM ");
        pub const INSERT: &str = concat!("INSERT INTO jobs (position, kind", $(", ", stringify!($field),)* ")");

        pub fn bind(sql: &mut Sql, job: &JobRow) {
            sql.bind("", job.position()).bind(", ", id_of(kind_of(job)));
            $(sql.bind(", ", job.$field.stored());)*
        }

        pub fn read(row: AnyRow) -> sqlx::Result<JobRow> {
            Ok(JobRow { $($field: Column::read(row.try_get(stringify!($field))?),)* })
        }
    };
}

jobs! {
    job_id host ended_at repository workflow name run_id labels result cause detail rerun cluster
    namespace scale_set runner node queued_at started_at wait_seconds delivery_seconds cap_seconds
    node_seconds image_seconds seconds cpu_millis memory_mib memory_limit_mib runner_memory_mib
    peak_memory_mib cpu_seconds is_sample
}
