//! What the agent does while it is the leader: one loop owns the planner, and each call is a task.

mod dispatch;
mod job_metrics;
mod news;
mod watch_events;
mod watches;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem::Discriminant,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use startline_model::{CallError, Problem, RunnerName, SetKey, calls::ApiCall};
use startline_observe::SetView;
use startline_planner::{Event, Planner};
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Mode,
    clock::SteadyClock,
    context::Context,
    reporter::{News, Reporter},
    status::StatusWriter,
    steps::Access,
};
use dispatch::Finished;
use job_metrics::JobMetrics;
use watches::WatchEvent;

/// How long a stopping agent gives the starts in flight. A pod has 30 seconds by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(15);
/// How soon a schedule follows the wall clock, if that is set while nothing else happens.
const MAX_SLEEP: Duration = Duration::from_secs(30);
/// Events that have piled up are handled together, and reconciled once.
const BATCH: usize = 512;

pub struct Leadership {
    context: Arc<Context>,
    mode: Mode,
    planner: Planner,
    clock: SteadyClock,
    /// By name. An error is a set without a key, which the planner never hears of.
    sets: BTreeMap<String, Result<SetView, Problem>>,
    /// Each key's working GitHub clients.
    access: HashMap<SetKey, Arc<Access>>,
    /// Bounds the checks per connection, so that one that hangs holds up no other.
    check_slots: HashMap<String, Arc<Semaphore>>,
    /// The Secrets of registered runners, until they are created.
    configs: HashMap<(SetKey, RunnerName), Secret>,
    reporter: Reporter,
    news: mpsc::UnboundedReceiver<News>,
    /// The calls that concern every set and failed last time, by their subject.
    failing: BTreeMap<(ApiCall, String), CallError>,
    statuses: StatusWriter,
    job_metrics: JobMetrics,
    /// The watches that have finished their first list.
    listed: HashSet<Discriminant<WatchEvent>>,
    calls: JoinSet<Finished>,
}

impl Leadership {
    pub fn new(context: Arc<Context>, mode: Mode) -> Self {
        let (reporter, news) = mpsc::unbounded_channel();
        Self {
            clock: SteadyClock::new(),
            configs: HashMap::new(),
            reporter: Reporter(reporter),
            news,
            failing: BTreeMap::new(),
            planner: Planner::new(context.settings.install.clone()),
            statuses: StatusWriter::new(context.clone()),
            context,
            mode,
            sets: BTreeMap::new(),
            access: HashMap::new(),
            check_slots: HashMap::new(),
            job_metrics: JobMetrics::default(),
            listed: HashSet::new(),
            calls: JoinSet::new(),
        }
    }

    /// Returns after `stop`, or when a drain is complete.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        let (sender, mut events) = mpsc::unbounded_channel();
        let mut watches = watches::start(&self.context, &sender, &self.reporter);
        let mut stop = std::pin::pin!(stop.fuse());
        let mut deadline = None;
        let mut batch = Vec::new();
        loop {
            let pause = self.until_next_wake();
            tokio::select! {
                _ = events.recv_many(&mut batch, BATCH) => batch.drain(..).for_each(|event| self.handle_watch_event(event)),
                Some(finished) = self.calls.join_next() => self.finish(finished),
                Some(news) = self.news.recv() => self.handle_news(news),
                () = sleep(pause) => {}
                () = &mut stop => {
                    self.planner.stop_starting();
                    deadline = Some(Instant::now() + SHUTDOWN_GRACE);
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
                Some(ended) = watches.join_next() => panic!("a watch ended: {ended:?}"),
            }
            while let Some(finished) = self.calls.try_join_next() {
                self.finish(finished);
            }
            while let Ok(news) = self.news.try_recv() {
                self.handle_news(news);
            }
            if self.has_listed() {
                self.context.ready.store(true, Ordering::Relaxed);
                self.reconcile();
            }
            if self.has_something_to_say() {
                for write in self.statuses.take_writes(&self.planner, &self.sets, self.clock.now())
                {
                    self.calls.spawn(write.map(Finished::Status));
                }
            }
            let is_drained = self.mode == Mode::Drain
                && self.has_listed()
                && self.planner.has_only_busy_runners();
            if self.calls.is_empty() && (is_drained || deadline.is_some()) {
                return;
            }
        }
    }

    fn handle(&mut self, event: Event) {
        self.follow_wall_clock();
        self.planner.handle(event, self.clock.now());
    }

    fn follow_wall_clock(&mut self) {
        if let Some(ahead) = self.clock.wall_clock_set() {
            tracing::warn!(ahead = format!("{ahead:#}"), "the wall clock was set");
            self.planner.handle(Event::WallClockSet { ahead }, self.clock.now());
        }
    }

    /// Until all is listed the counts are wrong, so only a list that keeps failing is worth a status.
    fn has_something_to_say(&self) -> bool {
        self.has_listed() || self.planner.outage().is_some()
    }

    fn has_listed(&self) -> bool {
        self.listed.len() == watches::WATCHES
    }

    fn reconcile(&mut self) {
        self.follow_wall_clock();
        for step in self.planner.reconcile(self.clock.now()) {
            self.dispatch(step);
        }
        for key in self.planner.take_changed() {
            self.statuses.touch_key(&key);
            if self.planner.connection(&key).is_none() {
                self.access.remove(&key);
            }
        }
        self.context.metrics.unrouted(self.planner.unrouted_jobs());
    }

    fn until_next_wake(&self) -> Duration {
        let status = self.statuses.next_wake().filter(|_| self.has_something_to_say());
        let wake = self.planner.next_wake().into_iter().chain(status).min();
        let wait = wake.map(|wake| self.clock.now().duration_until(wake));
        wait.map_or(MAX_SLEEP, |wait| wait.try_into().unwrap_or_default()).min(MAX_SLEEP)
    }
}
