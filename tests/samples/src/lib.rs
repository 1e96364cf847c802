//! Made-up jobs, each marked as a sample, written through the history's own store.

mod company;

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use startline_history::{
    Store,
    batch::{Batch, Level, News, Place},
};
use startline_model::Held;
use startline_report::JobRow;

pub use company::Company;

const HOUR: i64 = 3600;
const CLUSTER: &str = "samples";
/// Large batches rewrite the longer tallies less often.
const BATCH: usize = 100_000;

/// Writes exactly `jobs` jobs, which ended within the last `days` days.
pub async fn fill(url: &str, company: &Company, jobs: usize, days: i64) -> anyhow::Result<()> {
    let store = Store::new(url)?.with_deadline(Duration::from_mins(30));
    let (mut random, now) = (Rng::with_seed(1), Timestamp::now().as_second());
    let last = now - now % HOUR;
    let hours = Vec::from_iter((last - (days * 24 - 2) * HOUR..last).step_by(HOUR as usize));
    let weights =
        Vec::from_iter(hours.iter().map(|hour| busyness(*hour) * (0.8 + 0.4 * random.f64())));
    let (all, mut so_far, mut made) = (weights.iter().sum::<f64>(), 0.0, 0);
    let mut batch = Batch::default();
    for (&hour, weight) in hours.iter().zip(&weights) {
        so_far += weight;
        let count = (so_far / all * jobs as f64).round() as usize - made;
        let rows = company.jobs(&mut random, made, count, hour, *weight);
        made += count;
        add_levels(&mut batch, &rows, hour, jobs as f64 / all);
        batch.jobs.extend(rows.into_iter().map(|row| JobRow {
            cluster: CLUSTER.into(),
            is_sample: true,
            ..row
        }));
        if batch.jobs.len() >= BATCH {
            store.write(CLUSTER, &std::mem::take(&mut batch)).await?;
        }
    }
    company.namespaces().for_each(|namespace| batch.add(News::Covered(namespace, hours[0]..now)));
    store.write(CLUSTER, &batch).await?;
    store.close().await;
    Ok(())
}

/// About 1 in the middle of a working day.
fn busyness(hour: i64) -> f64 {
    let (of_day, is_weekend) = ((hour / HOUR % 24) as f64, matches!(hour / HOUR / 24 % 7, 2 | 3));
    let office = (-((of_day - 13.5) / 4.5).powi(2)).exp();
    0.07 + office * if is_weekend { 0.12 } else { 1.0 }
}

/// `rush` is how many jobs the busiest hours have.
fn add_levels(batch: &mut Batch, rows: &[JobRow], hour: i64, rush: f64) {
    let mut levels = std::collections::BTreeMap::<Place, (i64, Held)>::new();
    for row in rows {
        let idle = Held::new(row.image_seconds.unwrap_or(0) + 14, row.cpu_millis, row.memory_mib);
        for place in Place::all_of(&row.namespace, &row.scale_set, hour) {
            let (seconds, sum) = levels.entry(place).or_default();
            *seconds += row.seconds;
            *sum += idle;
        }
    }
    for (place, (seconds, idle)) in levels {
        let cap = ((rush / 40.0).ceil() as i64) * 10;
        let busy = (seconds * 2 / HOUR + 1).min(cap);
        let cap = if place.namespace.is_empty() { cap } else { 0 };
        batch.add(News::Level(place, Level { busy, cap, idle }));
    }
}
