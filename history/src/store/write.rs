//! Writes a batch in one transaction, so that the rows and all that is added up from them agree.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sqlx::{AnyConnection, Row};
use startline_model::{Held, JobRef};
use startline_report::{JobRow, Tally};

use super::{
    Error, Store, columns,
    search::fold_case,
    sql::{Sql, chunks, insert},
    totals::decode,
};
use crate::{
    batch::{Batch, Level, Place},
    changes::{Bucket, Changes, id_of, kind_of},
    spans::{DAY, floor},
};

const KINDS: [&str; 2] = [
    "INSERT INTO kinds (kind, namespace, scale_set, result, cause, folded_names, last_day)",
    " ON CONFLICT (kind) DO UPDATE SET last_day = excluded.last_day WHERE excluded.last_day > kinds.last_day",
];
const TALLIES: [&str; 2] = [
    "INSERT INTO tallies (grain, span, start, id, names, tally)",
    " ON CONFLICT (grain, span, start, id) DO UPDATE SET tally = excluded.tally",
];
const PEAKS: [&str; 2] = [
    "INSERT INTO peaks (start, id, names, requested_mib, measured_runs, seconds, out_of_memory, peak_mib, last_ended)",
    " ON CONFLICT (start, id) DO UPDATE SET
        measured_runs = peaks.measured_runs + excluded.measured_runs,
        seconds = peaks.seconds + excluded.seconds,
        out_of_memory = peaks.out_of_memory + excluded.out_of_memory,
        peak_mib = CASE WHEN excluded.peak_mib > peaks.peak_mib THEN excluded.peak_mib ELSE peaks.peak_mib END,
        last_ended = CASE WHEN excluded.last_ended > peaks.last_ended THEN excluded.last_ended ELSE peaks.last_ended END",
];
const LEVELS: [&str; 2] = [
    "INSERT INTO levels (scale_set, namespace, start, cluster, pod_seconds, cpu_milli_seconds, memory_mib_seconds, busy, cap)",
    " ON CONFLICT (scale_set, namespace, start, cluster) DO UPDATE SET
        pod_seconds = levels.pod_seconds + excluded.pod_seconds,
        cpu_milli_seconds = levels.cpu_milli_seconds + excluded.cpu_milli_seconds,
        memory_mib_seconds = levels.memory_mib_seconds + excluded.memory_mib_seconds,
        busy = CASE WHEN excluded.busy > levels.busy THEN excluded.busy ELSE levels.busy END,
        cap = CASE WHEN excluded.cap > levels.cap THEN excluded.cap ELSE levels.cap END",
];
const IDLE_TOTALS: [&str; 2] = [
    "INSERT INTO idle_totals (uid, counted_until, pod_seconds, cpu_milli_seconds, memory_mib_seconds)",
    " ON CONFLICT (uid) DO UPDATE SET counted_until = excluded.counted_until, pod_seconds = excluded.pod_seconds,
        cpu_milli_seconds = excluded.cpu_milli_seconds, memory_mib_seconds = excluded.memory_mib_seconds",
];
/// More than any set holds in an hour, and little enough that no sum of edited statuses overflows.
const MOST_HELD: i64 = 1 << 46;

impl Store {
    pub async fn write(&self, cluster: &str, batch: &Batch) -> Result<(), Error> {
        self.call(async {
            let mut transaction = self.pool.begin().await?;
            let db = &mut *transaction;
            Sql::new("UPDATE writes SET count = count + 1").query().execute(&mut *db).await?;
            let stored = stored_rivals(db, &batch.jobs).await?;
            write_jobs(db, &Changes::new(&stored, &batch.jobs)).await?;
            write_levels(db, cluster, batch).await?;
            write_coverage(db, cluster, batch).await?;
            transaction.commit().await
        })
        .await
    }
}

/// The stored rows that may be for the same jobs.
async fn stored_rivals(db: &mut AnyConnection, jobs: &[JobRow]) -> sqlx::Result<Vec<JobRow>> {
    let twin =
        |job: &JobRow| Some(JobRef::of_runner(&job.host, &job.own_runner()?).id.cast_signed());
    let ids =
        BTreeSet::from_iter(jobs.iter().flat_map(|job| [Some(job.job_id), twin(job)]).flatten());
    let mut stored = Vec::new();
    for ids in chunks(&Vec::from_iter(ids)) {
        let query =
            Sql::new(columns::SELECT).list("jobs WHERE job_id IN ", ids.iter().copied()).query();
        stored.extend(query.try_map(columns::read).fetch_all(&mut *db).await?);
    }
    let listened = Vec::from_iter(jobs.iter().filter(|job| !job.job_ref().has_github_id()));
    for jobs in chunks(&listened) {
        let query = Sql::new(columns::SELECT)
            .list("jobs WHERE run_id IN ", jobs.iter().map(|job| job.run_id))
            .list(" AND runner IN ", jobs.iter().map(|job| job.runner.clone()))
            .query();
        stored.extend(query.try_map(columns::read).fetch_all(&mut *db).await?);
    }
    Ok(stored)
}

async fn write_jobs(db: &mut AnyConnection, changes: &Changes<'_>) -> sqlx::Result<()> {
    for same_host in changes.removed.chunk_by(|a, b| a.host == b.host) {
        for jobs in chunks(same_host) {
            let query = Sql::new("DELETE FROM jobs")
                .bind(" WHERE host = ", jobs[0].host.clone())
                .list(" AND job_id IN ", jobs.iter().map(|job| job.job_id))
                .query();
            query.execute(&mut *db).await?;
        }
    }
    insert(db, [columns::INSERT, ""], changes.added.iter().copied(), columns::bind).await?;

    let mut kinds = HashMap::new();
    for job in &changes.added {
        let last_day = kinds.entry(kind_of(job)).or_insert(0);
        *last_day = floor(job.ended_at.as_second(), DAY).max(*last_day);
    }
    insert(db, KINDS, kinds, |sql, (names, last_day)| {
        let [namespace, set, repository, workflow, name, result, cause] = names;
        let folded = fold_case(&[repository, workflow, name].join("\n"));
        [namespace, set, result, cause, &folded]
            .into_iter()
            .fold(sql.bind("", id_of(names)), |sql, text| sql.bind(", ", text.to_owned()))
            .bind(", ", last_day);
    })
    .await?;

    for (bucket, tallies) in changes.tallies() {
        add_tallies(db, bucket, tallies).await?;
    }
    insert(db, PEAKS, changes.peaks(), |sql, ((start, names, requested), it)| {
        sql.bind("", start).bind(", ", id_of([&*names, &requested.to_string()])).bind(", ", names);
        let numbers =
            [requested, it.measured_runs, it.seconds, it.out_of_memory, it.peak_mib, it.last_ended];
        numbers.into_iter().fold(sql, |sql, number| sql.bind(", ", number));
    })
    .await
}

async fn add_tallies(
    db: &mut AnyConnection,
    bucket: Bucket,
    added: HashMap<String, Tally>,
) -> sqlx::Result<()> {
    let ((grain, span, start), added) = (bucket, added.into_iter());
    let mut all =
        BTreeMap::from_iter(added.map(|(names, tally)| (id_of([&*names]), (names, tally))));
    for ids in chunks(&Vec::from_iter(all.keys().copied())) {
        let query = Sql::new("SELECT id, tally FROM tallies")
            .bind(" WHERE grain = ", grain as i64)
            .bind(" AND span = ", span)
            .bind(" AND start = ", start)
            .list(" AND id IN ", ids.iter().copied())
            .query();
        for row in query.fetch_all(&mut *db).await? {
            let stored = decode(row.try_get(1)?)?;
            all.entry(row.try_get(0)?).and_modify(|(_, tally)| tally.add(&stored));
        }
    }
    insert(db, TALLIES, all, |sql, (id, (names, tally))| {
        let tally = postcard::to_stdvec(&tally).expect("a tally has only numbers and lists");
        sql.bind("", grain as i64).bind(", ", span).bind(", ", start).bind(", ", id);
        sql.bind(", ", names).bind(", ", tally);
    })
    .await
}

async fn write_levels(db: &mut AnyConnection, cluster: &str, batch: &Batch) -> sqlx::Result<()> {
    let mut counted = HashMap::<String, (i64, Held)>::new();
    for uids in chunks(&Vec::from_iter(batch.idle.keys())) {
        let query = Sql::new(
            "SELECT uid, counted_until, pod_seconds, cpu_milli_seconds, memory_mib_seconds",
        )
        .list(" FROM idle_totals WHERE uid IN ", uids.iter().map(|uid| (*uid).clone()))
        .query();
        for row in query.fetch_all(&mut *db).await? {
            counted.insert(row.try_get(0)?, (row.try_get(1)?, super::totals::held(&row, 2)?));
        }
    }
    // Totals stand still while a set is at rest, so what was missed may be far newer than they are.
    let mut watched_until = HashMap::<String, i64>::new();
    if batch.idle.values().flatten().any(|total| total.is_listed) {
        let query = Sql::new("SELECT namespace, max(until) FROM coverage")
            .bind(" WHERE cluster = ", cluster.to_owned())
            .push(" GROUP BY namespace")
            .query();
        for row in query.fetch_all(&mut *db).await? {
            watched_until.insert(row.try_get(0)?, row.try_get(1)?);
        }
    }
    let (mut levels, mut changed) = (batch.levels.clone(), Vec::new());
    for (uid, totals) in &batch.idle {
        // What a set held before the history first saw it cannot be put into any hour.
        let mut last = counted.get(uid).copied().unwrap_or((totals[0].until, totals[0].held));
        for total in totals {
            if total.until >= last.0 {
                let since =
                    watched_until.get(&total.namespace).map_or(last.0, |it| last.0.max(*it));
                total
                    .since((since, last.1))
                    .for_each(|(place, level)| levels.entry(place).or_default().add(level));
                last = (total.until, total.held);
            }
        }
        changed.extend((counted.get(uid) != Some(&last)).then_some((uid, last)));
    }
    insert(db, IDLE_TOTALS, changed, |sql, (uid, (until, held))| {
        bind_held(sql.bind("", uid.clone()).bind(", ", until), held);
    })
    .await?;
    insert(
        db,
        LEVELS,
        levels,
        |sql, (Place { namespace, set, start }, Level { busy, cap, idle })| {
            sql.bind("", set)
                .bind(", ", namespace)
                .bind(", ", start)
                .bind(", ", cluster.to_owned());
            bind_held(sql, idle.map(|sum| sum.clamp(-MOST_HELD, MOST_HELD)))
                .bind(", ", busy)
                .bind(", ", cap);
        },
    )
    .await
}

fn bind_held(sql: &mut Sql, held: Held) -> &mut Sql {
    sql.bind(", ", held.pod_seconds)
        .bind(", ", held.cpu_milli_seconds)
        .bind(", ", held.memory_mib_seconds)
}

async fn write_coverage(db: &mut AnyConnection, cluster: &str, batch: &Batch) -> sqlx::Result<()> {
    const COVERAGE: [&str; 2] = [
        "INSERT INTO coverage (cluster, namespace, since, until)",
        " ON CONFLICT (cluster, namespace, since) DO UPDATE SET until = excluded.until WHERE excluded.until > coverage.until",
    ];
    let all = batch
        .covered
        .iter()
        .flat_map(|(namespace, ranges)| ranges.iter().map(move |it| (namespace, it)));
    insert(db, COVERAGE, Vec::from_iter(all), |sql, (namespace, range)| {
        sql.bind("", cluster.to_owned()).bind(", ", namespace.clone());
        sql.bind(", ", range.start).bind(", ", range.end);
    })
    .await
}
