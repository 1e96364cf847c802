//! What the leader does for one team: one loop owns its planner, and each call is a task.

mod dispatch;
mod job_metrics;
mod leftovers;
mod listeners;
mod news;
mod records;
mod spares;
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
use startline_planner::{Event, Reconciled, Records, Step, TeamPlanner};
use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Mode,
    clock::SteadyClock,
    context::Context,
    groups,
    install::Install,
    listener::Heard,
    reporter::{News, Reporter},
    status::StatusWriter,
    steps::Access,
};
use dispatch::Finished;
use job_metrics::JobMetrics;
use leftovers::Leftovers;
use listeners::Listeners;
use spares::CacheWatches;
use watches::WatchEvent;

/// How long a stopping agent gives the starts in flight. A pod has 30 seconds by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(15);
/// How soon a schedule follows the wall clock, if that is set while nothing else happens.
const MAX_SLEEP: Duration = Duration::from_secs(30);
/// Events that have piled up are handled together, and reconciled once.
const BATCH: usize = 512;

pub struct Leadership {
    context: Arc<Context>,
    install: Arc<Install>,
    planner: TeamPlanner,
    clock: SteadyClock,
    /// By name. An error is a set without a key, which the planner never hears of.
    sets: BTreeMap<String, Result<SetView, Problem>>,
    /// Each key's working GitHub clients.
    access: HashMap<SetKey, Arc<Access>>,
    groups: watch::Sender<groups::Wanted>,
    /// Bounds the checks per connection, so that one that hangs holds up no other.
    check_slots: HashMap<String, Arc<Semaphore>>,
    /// The Secrets of registered runners, until they are created.
    configs: HashMap<(SetKey, RunnerName), Secret>,
    reporter: Reporter,
    news: mpsc::UnboundedReceiver<News>,
    listeners: Listeners,
    heard: mpsc::UnboundedReceiver<Heard>,
    /// The calls that concern every set and failed last time, by their subject.
    failing: BTreeMap<(ApiCall, String), CallError>,
    statuses: StatusWriter,
    job_metrics: JobMetrics,
    records: Records,
    /// The deletions that wait for those.
    held: Vec<Step>,
    /// The watches that have finished their first list.
    listed: HashSet<Discriminant<WatchEvent>>,
    cache_watches: CacheWatches,
    /// Another release's agent leads in this namespace.
    has_rival: bool,
    leftovers: Leftovers,
    calls: JoinSet<Finished>,
}

impl Leadership {
    pub fn new(context: Arc<Context>, install: Arc<Install>) -> Self {
        let namespace = context.namespace().to_owned();
        let settings = startline_planner::Install { namespace, ..context.settings.install.clone() };
        let mut planner = TeamPlanner::new(settings, install.planning.clone());
        if !context.settings.has_disruption_budgets {
            planner.own().stop_writing_budgets();
        }
        let (reporter, news) = mpsc::unbounded_channel();
        let (to_heard, heard) = mpsc::unbounded_channel();
        Self {
            listeners: Listeners::new(to_heard),
            heard,
            clock: SteadyClock::new(),
            configs: HashMap::new(),
            reporter: Reporter(reporter),
            news,
            failing: BTreeMap::new(),
            planner,
            statuses: StatusWriter::new(context.clone()),
            context,
            install,
            groups: watch::Sender::default(),
            has_rival: false,
            leftovers: Leftovers::default(),
            sets: BTreeMap::new(),
            access: HashMap::new(),
            check_slots: HashMap::new(),
            job_metrics: JobMetrics::default(),
            records: Records::default(),
            held: Vec::new(),
            listed: HashSet::new(),
            cache_watches: CacheWatches::default(),
            calls: JoinSet::new(),
        }
    }

    /// Returns after `stop`, or at once if another agent leads here. True if a drain is complete.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> bool {
        let (sender, mut events) = mpsc::unbounded_channel();
        let mut watches =
            watches::start(&self.context, &sender, &self.reporter, &self.cache_watches);
        if !self.context.team.runner_groups.is_empty() {
            let (context, reporter) = (self.context.clone(), self.reporter.clone());
            watches.spawn(groups::follow(context, reporter, self.groups.subscribe()));
        }
        let (mut room, mut crds) =
            (self.install.room_changed.subscribe(), self.install.missing_fields.subscribe());
        crds.mark_changed();
        let (mut stop, mut deadline, mut batch) = (std::pin::pin!(stop.fuse()), None, Vec::new());
        loop {
            let pause = self.until_next_wake();
            tokio::select! {
                _ = events.recv_many(&mut batch, BATCH) => batch.drain(..).for_each(|event| self.handle_watch_event(event)),
                Some(finished) = self.calls.join_next() => self.finish(finished),
                Some(news) = self.news.recv() => self.handle_news(news),
                Some(heard) = self.heard.recv() => self.handle_heard(heard),
                _ = crds.changed() => self.statuses.crds_lack(&crds.borrow()),
                _ = room.changed() => {}
                () = sleep(pause) => {}
                () = &mut stop => {
                    self.planner.own().stop_starting();
                    deadline = Some(Instant::now() + SHUTDOWN_GRACE);
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
                Some(ended) = watches.join_next() => panic!("a watch ended: {ended:?}"),
            }
            if self.has_rival {
                break;
            }
            self.act_on_all();
            if self.calls.is_empty() && (self.is_drained() || deadline.is_some()) {
                break;
            }
            if !events.is_empty() {
                // The other teams run on this thread too.
                tokio::task::yield_now().await;
            }
        }
        self.sets.keys().for_each(|set| self.context.metrics.forget(set));
        !self.has_rival && self.is_drained()
    }

    fn act_on_all(&mut self) {
        while let Some(finished) = self.calls.try_join_next() {
            self.finish(finished);
        }
        while let Ok(news) = self.news.try_recv() {
            self.handle_news(news);
        }
        while let Ok(heard) = self.heard.try_recv() {
            self.handle_heard(heard);
        }
        if self.has_listed() {
            self.context.ready.fetch_or(self.context.is_release_namespace(), Ordering::Relaxed);
            self.reconcile();
        } else if self.planner.outage().is_some()
            && self.install.planning.pass_over(self.context.namespace())
        {
            self.install.room_changed.send_replace(());
        }
        self.context.metrics.set_served(self.has_listed() && self.planner.outage().is_none());
        if self.has_something_to_say() {
            let (now, records) = (self.now(), &mut self.records);
            for write in self.statuses.take_writes((&self.planner, records), &self.sets, now) {
                self.calls.spawn(write.map(|written| Finished::Status(written.into())));
            }
        }
    }

    /// A namespace that cannot be listed is given up, so that it does not hold up an uninstall.
    fn is_drained(&self) -> bool {
        self.install.mode == Mode::Drain
            && match self.has_listed() {
                true => self.planner.has_only_busy_runners(),
                false => self.planner.outage().is_some() && !self.context.is_release_namespace(),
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
        self.listed.len() == watches::needed(&self.context)
    }

    fn reconcile(&mut self) {
        self.follow_wall_clock();
        // First, so that it is known which deletions must wait.
        self.write_records();
        let Reconciled { steps, concerns_others } = self.planner.reconcile(self.clock.now());
        self.dispatch_all(steps);
        if concerns_others {
            self.install.room_changed.send_replace(());
        }
        for key in self.planner.own().take_changed() {
            self.statuses.touch_key(&key);
            self.keep_listener(&key);
            if self.planner.connection(&key).is_none() {
                self.access.remove(&key);
                self.groups.send_if_modified(|all| all.remove(&key).is_some());
            }
            if !self.planner.knows(&key) {
                self.leftovers.look_now();
            }
        }
        self.delete_leftovers();
        self.context.metrics.unrouted(self.planner.unrouted_jobs());
    }

    fn until_next_wake(&self) -> Duration {
        let status = self.statuses.next_wake().filter(|_| self.has_something_to_say());
        let wake = [self.planner.next_wake(), self.records.next_wake(), status];
        let wake = wake.into_iter().flatten().min();
        let wait = wake.map(|wake| self.clock.now().duration_until(wake));
        wait.map_or(MAX_SLEEP, |wait| wait.try_into().unwrap_or_default()).min(MAX_SLEEP)
    }
}
