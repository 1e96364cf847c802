//! One spell as the leader: a single loop owns the planner, and every call runs beside it.

mod dispatch;
mod feed;
mod intake;
mod meter;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem::Discriminant,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use startline_model::{Problem, SetKey};
use startline_observe::SetView;
use startline_planner::Planner;
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use crate::{Mode, context::Context, job_pods, status::Board, steps::Access};
use dispatch::Finished;
use feed::News;
use meter::JobMeter;

/// How long a stopping agent gives the starts under way. A pod has 30 seconds by default.
const WIND_DOWN: Duration = Duration::from_secs(15);
/// The wall clock can jump, so no wait for a deadline is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// News that has piled up is taken in together, and planned for once.
const BATCH: usize = 512;

pub struct Term {
    context: Arc<Context>,
    mode: Mode,
    planner: Planner,
    /// By name. An error is a set without a key, which the planner never hears of.
    sets: BTreeMap<String, Result<SetView, Problem>>,
    access: HashMap<SetKey, Arc<Access>>,
    /// Bounds the checks per connection, so that one that hangs holds up no other.
    check_slots: HashMap<String, Arc<Semaphore>>,
    board: Board,
    meter: JobMeter,
    listed: HashSet<Discriminant<News>>,
    calls: JoinSet<Finished>,
}

impl Term {
    pub fn new(context: Arc<Context>, mode: Mode) -> Self {
        Self {
            planner: Planner::new(context.settings.install.clone()),
            board: Board::new(context.clone()),
            context,
            mode,
            sets: BTreeMap::new(),
            access: HashMap::new(),
            check_slots: HashMap::new(),
            meter: JobMeter::default(),
            listed: HashSet::new(),
            calls: JoinSet::new(),
        }
    }

    /// Returns after `stop`, or when a drain is complete.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        let (sender, mut news) = mpsc::unbounded_channel();
        let mut watches = feed::start(&self.context, &sender);
        watches.spawn(job_pods::look_after(self.context.clone()));
        let mut stop = std::pin::pin!(stop.fuse());
        let mut deadline = None;
        let mut batch = Vec::new();
        loop {
            let pause = self.until_next_wake();
            tokio::select! {
                _ = news.recv_many(&mut batch, BATCH) => batch.drain(..).for_each(|news| self.hear(news)),
                Some(finished) = self.calls.join_next() => self.finish(finished),
                () = sleep(pause) => {}
                () = &mut stop => {
                    self.planner.stop_starting();
                    deadline = Some(Instant::now() + WIND_DOWN);
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
                Some(ended) = watches.join_next() => panic!("a watch ended: {ended:?}"),
            }
            while let Some(finished) = self.calls.try_join_next() {
                self.finish(finished);
            }
            if self.has_listed() {
                self.context.ready.store(true, Ordering::Relaxed);
                self.advance();
            }
            let is_drained = self.mode == Mode::Drain
                && self.has_listed()
                && self.planner.has_only_busy_runners();
            if self.calls.is_empty() && (is_drained || deadline.is_some()) {
                return;
            }
        }
    }

    fn has_listed(&self) -> bool {
        self.listed.len() == feed::WATCHES
    }

    fn advance(&mut self) {
        let now = Timestamp::now();
        for step in self.planner.plan(now) {
            self.dispatch(step);
        }
        for key in self.planner.take_changed() {
            self.board.touch_key(&key);
            if self.planner.connection(&key).is_none() {
                self.access.remove(&key);
            }
        }
        for write in self.board.take_writes(&self.planner, &self.sets, now) {
            self.calls.spawn(write.map(Finished::Status));
        }
    }

    fn until_next_wake(&self) -> Duration {
        let wakes = [self.planner.next_wake(), self.board.next_wake()];
        let wake = wakes.into_iter().flatten().min().filter(|_| self.has_listed());
        let wait = wake.map(|wake| Timestamp::now().duration_until(wake));
        wait.map_or(LONGEST_SLEEP, |wait| wait.try_into().unwrap_or_default()).min(LONGEST_SLEEP)
    }
}
