//! One runner: its pod as last seen, and what we know that the cache does not show yet.
//!
//! It has four life cycles that move independently, each an enum in a file of its own. The methods
//! here keep them consistent, and return what the set has to know as a [`Transition`].

pub mod container;
pub mod end;
pub mod presence;
pub mod registration;
pub mod retirement;
pub mod transition;
pub mod work;

use std::mem::discriminant;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    CallError, ListedRunner, Problem, Reason, RunnerName,
    runner_log::{Ending, RunnerLog},
};

use crate::{
    clock::Clock,
    input::{Disruption, Exit, Pod, PodState},
    jobs::Assignment,
    permits::Permit,
    retry::{FAILURE_THRESHOLD, MAX_BACKOFF, Retry},
    runner::{
        container::Container,
        end::{EndCause, STARTUP, UnexplainedExit},
        presence::{Listing, Lookup, Presence},
        registration::Registration,
        retirement::{Deletion, Retirement},
        transition::{Milestone, Transition},
        work::{BusyLabel, Progress, Work},
    },
    step::{Change, Effect, Grace},
};

/// The exit code of `run.sh` after that signal.
const SIGTERM: i32 = 143;
/// A deleted pod can stay for days, and every lookup of its runner spends rate limit.
const MAX_LOOKUP_BACKOFF: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug)]
pub struct Runner {
    name: RunnerName,
    created: Timestamp,
    /// A hash of what its pod is made from.
    template: String,
    /// From the watch, or from the answer to the pod's creation.
    pod_uid: Option<String>,
    /// `None` until the watch shows the pod. The runner counts all the same.
    cached: Option<CachedPod>,
    container: Container,
    /// When we first saw the container in its present state.
    container_since: Timestamp,
    registration: Registration,
    work: Work,
    retirement: Retirement,
    listing: Listing,
    lookup: Option<Lookup>,
    pod_call: Retry,
    github_call: Retry,
}

#[derive(Clone, Copy, Debug)]
pub struct CachedPod {
    pub disruption: Option<Disruption>,
    /// Its idle runner exits by itself once the pod is labelled as retiring.
    pub stops_itself: bool,
}

/// What is known.
impl Runner {
    pub fn new(
        name: RunnerName,
        template: String,
        registration: Registration,
        created: Timestamp,
    ) -> Self {
        Self {
            name,
            created,
            template,
            pod_uid: None,
            cached: None,
            container: Container::Starting { is_overdue: false },
            container_since: created,
            registration,
            work: Work::Idle,
            retirement: Retirement::InService,
            listing: Listing::Other,
            lookup: None,
            pod_call: Retry::default(),
            github_call: Retry::default(),
        }
    }

    pub fn name(&self) -> &RunnerName {
        &self.name
    }

    pub fn created(&self) -> Timestamp {
        self.created
    }

    pub fn template(&self) -> &str {
        &self.template
    }

    pub fn pod_uid(&self) -> Option<&str> {
        self.pod_uid.as_deref()
    }

    pub fn cached(&self) -> Option<CachedPod> {
        self.cached
    }

    pub fn container(&self) -> &Container {
        &self.container
    }

    pub fn container_since(&self) -> Timestamp {
        self.container_since
    }

    pub fn registration(&self) -> &Registration {
        &self.registration
    }

    pub fn work(&self) -> &Work {
        &self.work
    }

    pub fn retirement(&self) -> Retirement {
        self.retirement
    }

    pub fn listing(&self) -> Listing {
        self.listing
    }

    pub fn lookup(&self) -> Option<Lookup> {
        self.lookup
    }

    pub fn pod_call(&self) -> &Retry {
        &self.pod_call
    }

    pub fn github_call(&self) -> &Retry {
        &self.github_call
    }

    pub fn has_call_in_flight(&self) -> bool {
        self.pod_call.is_in_flight() || self.github_call.is_in_flight()
    }

    /// Whether its container had been running for `span` at `time`.
    pub fn has_run_for(&self, span: SignedDuration, time: Timestamp) -> bool {
        self.container.is_running() && self.container_since + span <= time
    }

    pub fn disruption(&self) -> Option<Disruption> {
        self.cached?.disruption
    }

    pub fn has_lost_its_node(&self) -> bool {
        self.disruption() == Some(Disruption::NodeLost)
    }

    /// Whether it counts against the caps. A pod that is being deleted may still run a job.
    pub fn is_live(&self) -> bool {
        let is_past_saving =
            self.retirement.was_deleted() && (self.work.is_hung() || self.has_lost_its_node());
        let is_over = self.retirement.is_gone() || self.container.has_ended() || is_past_saving;
        // Until its creation is answered, a retry may make a new pod whatever became of the last.
        self.registration.awaits_pod() || !is_over
    }

    /// Whether a waiting job can count on it.
    pub fn is_available(&self) -> bool {
        let stays = self.registration.awaits_pod() || !self.retirement.is_decided();
        self.is_live() && !self.work.is_busy() && stays
    }
}

/// What the watches and GitHub's runner list show.
impl Runner {
    /// Takes in a new version of the pod. `template` is the set's present one, if its spec is
    /// valid.
    pub fn observe(
        &mut self,
        pod: &Pod,
        template: Option<&str>,
        now: Timestamp,
    ) -> Option<Transition> {
        if !self.adopt(&pod.uid) {
            return None;
        }
        self.cached =
            Some(CachedPod { disruption: pod.disruption, stops_itself: pod.stops_itself });
        if let (Registration::Unknown, Some(id)) = (&self.registration, pod.runner_id) {
            self.registration = Registration::Registered(id);
        }
        if pod.busy {
            self.work.mark_busy(pod.job_id.map_or(BusyLabel::WithoutJob, |_| BusyLabel::WithJob));
        }
        if pod.retiring.is_some() {
            self.retirement.advance(Retirement::Labelled(now));
        }
        if let Some(seconds) = pod.deleting {
            let is_short = seconds <= Grace::SHORT_SECONDS.into();
            self.deleted(if is_short { Grace::Short } else { Grace::Guarded }, now);
        }
        self.observe_container(&pod.state, template == Some(&self.template), now)
    }

    pub fn pod_deleted(&mut self, uid: &str) {
        if self.pod_uid() == Some(uid) {
            self.retirement.advance(Retirement::Gone { was_deleting: false });
        }
    }

    pub fn assign(&mut self, job: Assignment) {
        self.work.assign(job);
        self.lookup.take_if(|_| !self.work.is_hung());
        self.container.take_unexplained();
    }

    /// Takes in its row of the list that was asked for at `asked`. `has_job` says that the target
    /// of a running job names it.
    pub fn audited(&mut self, row: Option<&ListedRunner>, has_job: bool, asked: Timestamp) {
        let presence = Presence::from(row);
        if presence == Presence::Busy {
            self.work.mark_busy(BusyLabel::Missing);
        }
        let is_offline =
            row.is_none_or(|row| !row.online) && self.has_run_for(SignedDuration::ZERO, asked);
        self.listing = match self.listing {
            _ if presence == Presence::Online => Listing::Free,
            _ if !is_offline => Listing::Other,
            Listing::OfflineSince(since) => Listing::OfflineSince(since),
            Listing::Other | Listing::Free => Listing::OfflineSince(asked),
        };
        let is_unconfirmed = !has_job && matches!(presence, Presence::Online | Presence::Absent);
        self.work.advance(if is_unconfirmed {
            Progress::Unconfirmed(asked)
        } else {
            Progress::Running
        });
        let is_at_work = self.work.progress() == Some(Progress::Running);
        self.lookup.take_if(|_| is_at_work && !self.retirement.was_deleted());
    }

    /// Says whether the pod with this uid is the runner's. A creation that is retried after a lost
    /// answer can make a second pod of the same name, so until one is answered, the latest pod
    /// counts.
    fn adopt(&mut self, uid: &str) -> bool {
        match self.pod_uid() {
            Some(own) if own == uid => return true,
            Some(_) if !self.registration.awaits_pod() => return false,
            Some(_) => {
                (self.cached, self.lookup, self.retirement) = (None, None, Retirement::InService);
                self.container = Container::Starting { is_overdue: false };
            }
            None => {}
        }
        self.pod_uid = Some(uid.to_owned());
        true
    }

    fn observe_container(
        &mut self,
        state: &PodState,
        is_current: bool,
        now: Timestamp,
    ) -> Option<Transition> {
        if self.container.has_ended() {
            return None;
        }
        let was_past_startup = self.has_run_for(STARTUP, now);
        let before = std::mem::replace(&mut self.container, state.into());
        if discriminant(&before) == discriminant(&self.container) {
            return None;
        }
        (self.container_since, self.lookup) = (now, None);
        match state {
            PodState::Ended(exit) => match self.end_cause(exit, was_past_startup, is_current) {
                Some(cause) => return Some(self.ended(cause)),
                None => {
                    let unexplained =
                        Some(UnexplainedExit::new(exit.clone(), now, was_past_startup));
                    self.container = Container::Ended { exit: exit.clone(), unexplained };
                }
            },
            // A pod that is on its way out, or was made from an earlier template, says nothing
            // about the set.
            _ if !self.is_available() || !is_current => {}
            PodState::Running => return Some(Transition::Reached(Milestone::Running)),
            PodState::Stuck(problem) => return Some(Transition::Stuck(problem.clone())),
            PodState::Starting | PodState::Unschedulable(_) => {}
        }
        None
    }

    /// Why the container ended, if that is clear without its log.
    fn end_cause(&self, exit: &Exit, was_past_startup: bool, is_current: bool) -> Option<EndCause> {
        // A machine that shuts down without its kubelet's help leaves no mark but the signal.
        let is_signalled = exit.code == Some(SIGTERM) && was_past_startup;
        let is_busy = self.work.is_busy();
        let was_due_to_go = !is_busy && (self.retirement.is_decided() || !is_current);
        if self.has_finished_its_job() {
            Some(EndCause::JobDone)
        } else if self.disruption().is_some() || is_signalled {
            Some(EndCause::Disrupted(exit.clone()))
        } else if self.retirement.was_deleted() || was_due_to_go {
            Some(EndCause::Retired(exit.clone()))
        } else {
            is_busy.then(|| EndCause::Crashed(exit.clone()))
        }
    }

    fn ended(&self, cause: EndCause) -> Transition {
        let job =
            self.work.job().map(|it| format!("job {} of {}", it.job.id, it.details.repository));
        Transition::Ended(cause, job.or_else(|| self.work.is_busy().then(|| "a job".into())))
    }

    fn has_finished_its_job(&self) -> bool {
        self.work.is_busy()
            && (self.container.has_ended_cleanly() || self.work.completed().is_some())
    }

    fn deleted(&mut self, grace: Grace, now: Timestamp) {
        if self.retirement.advance(Retirement::Deleting(Deletion {
            grace,
            since: now,
            log_read_at: now,
        })) {
            self.lookup = None;
        }
    }
}

/// What the set decides.
impl Runner {
    pub fn try_begin_pod_call(&mut self, clock: &mut Clock) -> bool {
        self.pod_call.try_begin(clock)
    }

    /// See [`Registration::take_permit`].
    pub fn take_permit(&mut self) -> Option<Permit> {
        self.registration.take_permit()
    }

    pub fn begin_registration(&mut self) {
        self.github_call.begin();
        self.delay_registration(None);
    }

    pub fn delay_registration(&mut self, rate_limited_until: Option<Timestamp>) {
        self.registration = Registration::Pending { rate_limited_until };
    }

    /// The lookup whose answer is awaited or at hand. Without one, it begins `now`.
    pub fn open_lookup(&mut self, now: Timestamp) -> Lookup {
        *self.lookup.get_or_insert(Lookup { since: now, answer: None })
    }

    pub fn begin_lookup(&mut self, now: Timestamp) {
        self.open_lookup(now);
        self.github_call.begin();
    }

    pub fn cancel_lookup(&mut self) {
        self.lookup = None;
    }

    pub fn set_overdue(&mut self, is_overdue: bool) {
        self.container.set_overdue(is_overdue);
    }

    /// Says whether that is news.
    pub fn mark_unfit(&mut self) -> bool {
        self.retirement.advance(Retirement::Unfit)
    }

    pub fn decide_to_retire(&mut self) {
        self.retirement.advance(Retirement::Decided);
    }

    pub fn mark_hung(&mut self) {
        self.work.advance(Progress::Hung);
        self.lookup = None;
    }

    /// Gives up the registration of a runner whose container has ended or whose pod is gone.
    pub fn orphan(&mut self) -> Option<Transition> {
        let registration = std::mem::replace(&mut self.registration, Registration::Orphaned);
        let may_be_registered = match registration {
            Registration::Orphaned => false,
            // A failed call may have registered it all the same.
            _ if registration.awaits_github() => self.github_call.failures() > 0,
            _ => true,
        };
        let has_stopped = match self.container {
            Container::Unschedulable { .. } => self.retirement.was_deleted(),
            // Kubernetes marks the pods of a deleted node as failed, without knowing.
            _ => self.container.has_ended() && !self.has_lost_its_node(),
        };
        let (id, may_run) = (registration.id(), registration.may_have_config() && !has_stopped);
        let unexplained = self.container.take_unexplained();
        // GitHub drops an ephemeral runner after its job, so one that went well costs no call.
        (may_be_registered && !self.has_finished_its_job()).then_some(Transition::Orphaned {
            id,
            may_run,
            unexplained,
        })
    }

    /// The end of a runner whose pod is gone, if its container's end was never seen.
    pub fn vanish(&self) -> Option<Transition> {
        let cause =
            if self.has_finished_its_job() { EndCause::JobDone } else { EndCause::Vanished };
        (!self.container.has_ended()).then(|| self.ended(cause))
    }
}

/// What its calls answer.
impl Runner {
    pub fn pod_created(
        &mut self,
        result: Result<String, CallError>,
        now: Timestamp,
    ) -> Option<Transition> {
        let problem = match result {
            Ok(uid) => {
                self.pod_call.succeeded();
                self.adopt(&uid);
                self.registration = Registration::Ready(self.take_permit()?);
                return Some(Transition::Reached(Milestone::Created));
            }
            Err(CallError::NeedsOperator(problem)) => {
                self.pod_call.succeeded();
                problem
            }
            // The pod may exist, so the retry must use the same name.
            Err(cause) => {
                self.pod_call.failed(now, MAX_BACKOFF);
                (self.pod_call.failures() >= FAILURE_THRESHOLD).then_some(())?;
                let fix = "check the API server and its admission webhooks";
                Problem::new(
                    Reason::ClusterRefused,
                    format!("pods cannot be created: {cause}; {fix}"),
                )
            }
        };
        Some(Transition::Missed(Milestone::Created, problem))
    }

    /// `undelivered` says why the JIT config did not reach the pod's Secret.
    pub fn registered(&mut self, id: u64, undelivered: Option<CallError>) -> Option<Transition> {
        self.github_call.succeeded();
        let Some(error) = undelivered else {
            self.registration = Registration::Registered(id);
            return Some(Transition::Reached(Milestone::Registered));
        };
        self.registration = Registration::ConfigLost(id);
        let CallError::NeedsOperator(problem) = error else { return None };
        Some(Transition::Missed(Milestone::Registered, problem))
    }

    /// `is_final` says that no credential is left to try again with.
    pub fn registration_failed(&mut self, error: &CallError, is_final: bool, now: Timestamp) {
        self.github_call.failed_with(error, now, MAX_BACKOFF);
        match error {
            CallError::WaitUntil(time) => self.delay_registration(Some(*time)),
            _ if is_final => self.registration = Registration::Refused,
            _ => {}
        }
    }

    pub fn looked_up(&mut self, result: Result<Option<ListedRunner>, CallError>, now: Timestamp) {
        let presence = match result {
            Ok(row) => Presence::from(row.as_ref()),
            Err(error) => return self.github_call.failed_with(&error, now, MAX_LOOKUP_BACKOFF),
        };
        let has_job = presence == Presence::Busy && !self.work.is_hung();
        if has_job {
            self.work.mark_busy(BusyLabel::Missing);
            self.work.advance(Progress::Running);
            self.lookup = None;
        }
        // A pod that stays although it should go is looked up again and again, ever more rarely.
        if has_job || self.retirement.was_deleted() {
            self.github_call.failed(now, MAX_LOOKUP_BACKOFF);
        } else {
            self.github_call.succeeded();
        }
        self.lookup.iter_mut().for_each(|lookup| lookup.answer = Some(presence));
    }

    pub fn log_read(&mut self, log: RunnerLog, now: Timestamp) -> Option<Transition> {
        self.pod_call.succeeded();
        if let Retirement::Deleting(deletion) = &mut self.retirement {
            deletion.log_read_at = now;
        }
        if log.has_exited && self.retirement.was_deleted() && !self.container.has_ended() {
            self.container = Container::EndedUnreported;
            let cause = self.end_cause(&Exit::completed(), false, true)?;
            return Some(self.ended(cause));
        }
        let is_disrupted = self.disruption().is_some();
        let Container::Ended { exit, unexplained: Some(unexplained) } = &mut self.container else {
            return None;
        };
        // Kubernetes can name a disruption a moment after the exit.
        let cause = if is_disrupted {
            EndCause::Disrupted(exit.clone())
        } else {
            if log.ending == Some(Ending::RanJob) {
                self.work.mark_busy(BusyLabel::Missing);
            }
            unexplained.explain_by_log(log.ending)?
        };
        self.container.take_unexplained();
        Some(self.ended(cause))
    }

    pub fn pod_changed(
        &mut self,
        change: &Change,
        effect: Effect,
        now: Timestamp,
    ) -> Option<Transition> {
        let gone = Retirement::Gone { was_deleting: false };
        match (effect, change) {
            (Effect::Failed, _) => {
                self.pod_call.failed(now, MAX_BACKOFF);
                return None;
            }
            (Effect::PodGone, _) => _ = self.retirement.advance(gone),
            (_, Change::MarkBusy(Some(_))) => self.work.mark_busy(BusyLabel::WithJob),
            (_, Change::MarkBusy(None)) => self.work.mark_busy(BusyLabel::WithoutJob),
            (_, Change::MarkRetiring) => _ = self.retirement.advance(Retirement::Labelled(now)),
            (_, Change::Delete(grace)) => self.deleted(*grace, now),
        }
        self.pod_call.succeeded();
        if (effect, change) != (Effect::Applied, &Change::Delete(Grace::Force)) {
            return None;
        }
        // The watch will not report the end of a pod that it never showed.
        if self.cached.is_none() {
            self.retirement.advance(gone);
        }
        matches!(self.container, Container::EndedUnreported).then(|| {
            Transition::Hung(format!(
                "a sidecar of pod {} ignores SIGTERM, so the pod was removed by force and the \
                 sidecar may run on; make it exit on that signal",
                self.name
            ))
        })
    }
}
