//! Writes what the watches have seen, a batch at a time, and deletes what is past the retention.

use std::{pin::pin, time::Duration};

use jiff::Timestamp;
use tokio::{
    sync::mpsc::Receiver,
    time::{Instant, sleep_until},
};

use crate::{
    History,
    batch::{Batch, News},
};

/// The most jobs that wait in memory. The watches then wait too, and the targets keep the rest.
const MOST_JOBS: usize = 2000;
const PAUSE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// How often it is written that time has passed and nothing was missed.
const COVER_EVERY: Duration = Duration::from_secs(5);
const PRUNE_EVERY: Duration = Duration::from_mins(10);

pub async fn run(history: &History, mut inbox: Receiver<News>, stop: impl Future<Output = ()>) {
    let (mut stop, mut batch, start) = (pin!(stop), Batch::default(), Instant::now());
    let (mut next_write, mut next_cover, mut next_prune, mut is_failing) =
        (start, start, start, false);
    loop {
        let is_full = batch.jobs.len() >= MOST_JOBS;
        let due = if is_full && !is_failing { start } else { next_write };
        let is_last = tokio::select! {
            biased;
            () = &mut stop => true,
            () = sleep_until(due) => false,
            Some(news) = inbox.recv(), if !is_full => {
                batch.add(news);
                continue;
            }
        };
        let (now, oldest) = (Instant::now(), history.settings.oldest(Timestamp::now()));
        // First, since it is what frees a full disk once the retention is shortened.
        if now >= next_prune && !is_last && matches!(history.store.prune(oldest).await, Ok(false)) {
            next_prune = now + PRUNE_EVERY;
        }
        if batch.has_news() || now >= next_cover || is_last || is_failing {
            let written = history.store.write(&history.settings.cluster, &batch).await;
            is_failing = written.is_err();
            if !is_failing {
                (batch, next_cover) = (Batch::default(), now + COVER_EVERY);
            }
            report(
                history,
                written.err().map(|error| format!("The history cannot store jobs: {error}.")),
            );
        }
        if is_last {
            return;
        }
        next_write = Instant::now() + if is_failing { PAUSE_AFTER_FAILURE } else { PAUSE };
    }
}

/// Logs a problem when it begins, changes or ends.
fn report(history: &History, problem: Option<String>) {
    let before = std::mem::replace(&mut *history.write_problem.lock(), problem.clone());
    match problem {
        _ if problem == before => {}
        Some(problem) => tracing::error!("{problem}"),
        None => tracing::info!("storing jobs again"),
    }
}
