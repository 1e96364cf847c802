//! What a set makes of its listener: a second source of demand, beside the webhook.
//!
//! The listener itself is a task of the agent, whose news comes in as events. The two sources cannot
//! be joined, so the set takes the greater of their counts.

mod assigned;
mod gaps;
pub mod mix;
mod session;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    JobChange, JobMessage, Labels, Problem, Reason, RunnerName, calls::ApiCall, text::counted,
};

use crate::{
    context::Context,
    event::ListenerNews,
    input::{GithubScaleSet, Timing},
    report::Listening,
    runner::Runner,
    set::{
        audit::Audit,
        runners::{Group, Runners},
        setup::Setup,
    },
    step::Listen,
    wall_clock::WallClock,
};
use assigned::Assigned;
use gaps::{Extra, Gaps};
use mix::{Exchange, Mix};
use session::Session;

/// How long the first starts wait to learn whether they can be members.
const FIRST_ANSWER: SignedDuration = SignedDuration::from_secs(3);
/// How long GitHub gets to offer a job, and a runner to be given one.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug)]
pub struct Listener {
    wanted: Listen,
    began: Timestamp,
    /// The scale set's id and labels.
    found: Option<(u64, Labels)>,
    session: Session,
    assigned: Assigned,
    gaps: Gaps,
    exchange: Exchange,
    mix: Mix,
    extra: Extra,
    /// As of the last reconcile. Those on ARC's remaining runners stay unknown.
    unknown_running: usize,
}

/// The events.
impl Listener {
    pub fn new(scale_set: GithubScaleSet, now: Timestamp) -> Self {
        Self {
            wanted: Listen { scale_set, capacity: 1 },
            began: now,
            found: None,
            session: Session::default(),
            assigned: Assigned::default(),
            gaps: Gaps::default(),
            exchange: Exchange::default(),
            mix: Mix::default(),
            extra: Extra::default(),
            unknown_running: 0,
        }
    }

    /// The runners that the news names must have been marked busy.
    pub fn hear(
        &mut self,
        news: ListenerNews,
        (setup, runners): (&Setup, &Runners),
        now: Timestamp,
    ) {
        match news {
            ListenerNews::Found { id, labels } => self.found = Some((id, labels)),
            ListenerNews::Conflict(words) => self.session.refused(words, now),
            ListenerNews::Failed(call, error) => self.session.answered(call, Some(&error), now),
            ListenerNews::Opened { session, statistics } => {
                self.session.opened(session, now);
                runners.all().for_each(|runner| self.observe(runner, now));
                self.assigned.session_opened(statistics, runners);
            }
            // GitHub may leave them empty there, and unknown is not 0.
            ListenerNews::Read(statistics) if statistics.assigned == 0 => {}
            ListenerNews::Read(statistics) => self.assigned.polled(Some(statistics), runners, now),
            ListenerNews::Polled { statistics, jobs } => {
                self.session.answered(ApiCall::Listen, None, now);
                jobs.iter().for_each(|job| self.read_message(job, (setup, runners), now));
                self.assigned.polled(statistics, runners, now);
            }
        }
    }

    fn read_message(
        &mut self,
        job: &JobMessage,
        (setup, runners): (&Setup, &Runners),
        now: Timestamp,
    ) {
        self.gaps.message_came(now);
        match job.change {
            JobChange::Available(_) => {}
            JobChange::Assigned => self.assigned.open(&job.id, now),
            JobChange::Started | JobChange::Completed => self.assigned.close(&job.id),
        }
        match (job.change, setup.own_runner(job)) {
            (JobChange::Started, Some(name)) => self.assigned.job_started(&name, runners, now),
            (JobChange::Completed, Some(name)) => self.assigned.job_completed(&name, runners),
            _ => {}
        }
    }

    pub fn observe(&mut self, runner: &Runner, now: Timestamp) {
        if runner.scale_set().is_some() && runner.scale_set() == self.scale_set() {
            self.assigned.observe(runner, now);
        }
    }

    pub fn runner_gone(&mut self, name: &RunnerName, now: Timestamp) {
        self.assigned.runner_gone(name, now);
    }

    pub fn gaps_mut(&mut self) -> &mut Gaps {
        &mut self.gaps
    }

    pub fn stall(&mut self, cutoff: Timestamp) {
        self.assigned.stall(cutoff);
    }
}

/// The reconcile.
impl Listener {
    /// Counts the jobs, and which kind of runner each needs. `for_webhook` is how many runners the
    /// webhook's jobs need, and `spares` how many more its stalled ones get.
    pub fn update(
        &mut self,
        (setup, runners): (&Setup, &Runners),
        (for_webhook, spares): (usize, usize),
        max_runners: Option<usize>,
        cx: &mut Context,
    ) {
        let (timing, queue) = (&cx.install().timing, cx.jobs().queue(setup.key()));
        let (patience, clock) = (patience(timing), cx.clock());
        self.wanted.capacity = max_runners.unwrap_or(usize::MAX).max(1);
        self.assigned.count(clock);
        self.gaps.review(timing.stall_after, clock);
        let is_cut_off = self.session.review(patience, timing.stall_after, clock);
        let is_relied_on = !is_cut_off && !self.gaps.is_listener_deaf();

        let members = runners.count(Group::Members);
        let others = runners.count(Group::Unsized) - members;
        let extra = for_webhook.saturating_sub(self.waiting());
        let opened_at = self.session.opened_at().filter(|_| is_relied_on && !self.is_at_capacity());
        let sorted =
            opened_at.map(|at| self.gaps.sort_extra(queue, (extra, others), (at, patience), clock));
        self.extra = sorted.unwrap_or_default();
        let plain = spares + if is_relied_on { self.extra.plain } else { extra };
        let short = |needed: usize, available: usize| needed as isize - available as isize;
        let usable = setup.service().for_call(ApiCall::Register, clock);
        self.mix = Mix {
            scale_set: usable.filter(|_| self.found.is_some()),
            prefers_members: is_relied_on,
            members_short: short(self.waiting() + self.spares(), members),
            plain_short: short(plain, others),
        };
    }

    /// The idle runners that are of the wrong kind, and should be replaced.
    pub fn misfits(&mut self, runners: &Runners, cx: &mut Context) -> Vec<RunnerName> {
        self.exchange.due(self.mix, runners, patience(&cx.install().timing), cx.clock())
    }

    /// A job that runs without our knowing where may be on a runner that we take for free, which
    /// the runner list tells.
    pub fn hurry_audit(&mut self, audit: &mut Audit, now: Timestamp) {
        match self.assigned.unknown_running() {
            0 => audit.stop_hurrying(),
            unknown if unknown > self.unknown_running => audit.hurry(now),
            _ => {}
        }
        self.unknown_running = self.assigned.unknown_running();
    }

    pub fn holds_starts(&self, cx: &mut Context) -> bool {
        !self.session.was_tried() && !cx.clock().reached(self.began + FIRST_ANSWER)
    }

    pub fn runner_started(&mut self, scale_set: Option<u64>) {
        self.mix.count(scale_set, 1);
    }
}

fn patience(timing: &Timing) -> SignedDuration {
    PATIENCE.min(timing.stall_after / 2)
}

/// The queries.
impl Listener {
    pub fn wanted(&self) -> &Listen {
        &self.wanted
    }

    pub fn scale_set(&self) -> Option<u64> {
        Some(self.found.as_ref()?.0)
    }

    pub fn mix(&self) -> Mix {
        self.mix
    }

    pub fn is_failing(&self) -> bool {
        self.session.failure().is_some()
    }

    pub fn was_tried(&self) -> bool {
        self.session.was_tried()
    }

    /// The assigned jobs that need a runner and are not stalled.
    pub fn waiting(&self) -> usize {
        self.assigned.waiting() - self.stalled()
    }

    /// How many of the webhook's jobs get no runner yet.
    pub fn in_doubt(&self) -> usize {
        self.extra.in_doubt
    }

    pub fn stalled(&self) -> usize {
        self.assigned.stalled()
    }

    pub fn spares(&self) -> usize {
        self.stalled().min(1)
    }

    pub fn waiting_since(&self) -> Option<Timestamp> {
        self.assigned.waiting_since()
    }

    /// The jobs that wait to be assigned until the scale set has room, as far as GitHub tells.
    pub fn backlog(&self) -> usize {
        if self.is_at_capacity() { self.assigned.statistics().available } else { 0 }
    }

    fn is_at_capacity(&self) -> bool {
        self.assigned.statistics().assigned >= self.wanted.capacity
    }

    pub fn report(&self, setup: &Setup, wall_clock: WallClock) -> Listening {
        let problem = (self.session.problem())
            .or_else(|| setup.service().problem().map(session::silent))
            .or_else(|| self.not_offered_problem());
        Listening {
            scale_set: self.scale_set(),
            session: self.session.id().map(Into::into),
            problem,
            is_at_capacity: self.is_at_capacity(),
            webhook_heard: self.gaps.webhook_heard().map(|time| wall_clock.to_wall(time)),
            has_undelivered_job: self.gaps.has_undelivered_job(),
        }
    }

    fn not_offered_problem(&self) -> Option<Problem> {
        let jobs = match self.extra.not_offered {
            0 => self.gaps.is_listener_deaf().then_some("the last jobs".into())?,
            count => counted(count, "job"),
        };
        let message = format!(
            "the scale-set service is silent about {jobs} that the webhook told of, so plain runners \
             start instead; unless such jobs are older than the scale set or held by concurrency, \
             check the scale set's labels with `startline scale-set list`"
        );
        Some(Problem::new(Reason::JobsNotOffered, message))
    }

    /// The name is a label too, so it makes no difference.
    pub fn label_problem(&self, wanted: &Labels) -> Option<Problem> {
        let (name, (_, labels)) = (&self.wanted.scale_set.name, self.found.as_ref()?);
        let with_name = |labels: &Labels| Labels::from_iter(labels.as_slice().iter().chain([name]));
        let message = format!(
            "the scale set {name:?} has the labels {labels} at GitHub, which cannot edit them; give \
             spec.labels these, or spec.githubScaleSet a new name and remove this one with `startline \
             scale-set remove`. An Enterprise Server before 3.21 may keep no label but the name"
        );
        (with_name(labels) != with_name(wanted))
            .then(|| Problem::new(Reason::LabelsDiffer, message))
    }
}
