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
    CallError, Job, Labels, ListedRunner, RunnerName,
    runner_log::{Ending, RunnerLog},
};

use crate::{
    clock::Clock,
    input::{Disruption, Exit, Pod, PodState},
    jobs::Assignment,
    permits::Permit,
    retry::{MAX_BACKOFF, Retry},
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
/// How long events and GitHub have to tell of the job that holds a deleted pod, before its log does.
const MAX_UNHEARD_JOB: SignedDuration = SignedDuration::from_mins(5);
/// A start counts against the caps, so one that cannot succeed must make room for other sets'.
const MAX_CREATION_ATTEMPTS: u32 = 5;

#[derive(Debug)]
pub struct Runner {
    name: RunnerName,
    created: Timestamp,
    /// When its last scheduling gate was lifted, or else `created`.
    admitted: Timestamp,
    /// A hash of what its pod is made from.
    template: String,
    /// The labels of the job that chose its size.
    runs_on: Option<Labels>,
    /// From the watch, or from the answer to the pod's creation.
    pod_uid: Option<String>,
    /// `None` until the watch shows the pod. The runner counts all the same.
    cached: Option<CachedPod>,
    container: Container,
    /// When we first saw the container in its present state.
    container_since: Timestamp,
    registration: Registration,
    /// The scale set at GitHub that it is in, or is meant for. A plain runner is in none.
    scale_set: Option<u64>,
    work: Work,
    retirement: Retirement,
    listing: Listing,
    lookup: Option<Lookup>,
    pod_call: Retry,
    /// For its Secret and its id, apart from `pod_call` so that their backoff delays no label.
    config_call: Retry,
    github_call: Retry,
}

#[derive(Clone, Copy, Debug)]
pub struct CachedPod {
    pub disruption: Option<Disruption>,
    /// Its idle runner exits by itself once the pod is labelled as retiring.
    pub stops_itself: bool,
    pub has_old_guard: bool,
    /// Its labels must be restored.
    pub is_edited: bool,
    /// The watch has shown it with the busy label, which is never taken off.
    was_busy: bool,
    /// Since when its kubelet has not found its Secret, as far as we know that there is one.
    pub lacks_secret_since: Option<Timestamp>,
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
            admitted: created,
            template,
            runs_on: None,
            pod_uid: None,
            cached: None,
            container: Container::Starting { is_overdue: false },
            container_since: created,
            scale_set: registration.scale_set(),
            registration,
            work: Work::Idle,
            retirement: Retirement::InService,
            listing: Listing::Other,
            lookup: None,
            pod_call: Retry::default(),
            config_call: Retry::default(),
            github_call: Retry::default(),
        }
    }

    pub fn running_on(self, runs_on: Option<Labels>) -> Self {
        Self { runs_on, ..self }
    }

    pub fn runs_on(&self) -> Option<&Labels> {
        self.runs_on.as_ref()
    }

    pub fn name(&self) -> &RunnerName {
        &self.name
    }

    pub fn created(&self) -> Timestamp {
        self.created
    }

    pub fn admitted(&self) -> Timestamp {
        self.admitted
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

    pub fn scale_set(&self) -> Option<u64> {
        self.scale_set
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
        [&self.pod_call, &self.config_call, &self.github_call].into_iter().any(Retry::is_in_flight)
    }

    /// Whether its next step is to be registered. A gated pod is not, since its config could expire.
    pub fn can_register(&self) -> bool {
        self.registration.awaits_github() && self.is_available() && !self.container.is_gated()
    }

    /// The write that its start still needs after the registration, if that is due.
    pub fn due_config_write(&self, clock: &mut Clock) -> Option<Change> {
        let change = match self.registration {
            _ if self.retirement.is_decided() || self.container.has_ended() => return None,
            Registration::Unstored(_) => Change::StoreConfig,
            Registration::Unrecorded(id) => Change::RecordId(id),
            _ => return None,
        };
        self.config_call.is_due(clock).then_some(change)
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
        let was_busy = self.cached.is_some_and(|before| before.was_busy);
        let lacks_secret_since = self.cached.and_then(|before| before.lacks_secret_since);
        self.cached = Some(CachedPod {
            disruption: pod.disruption,
            stops_itself: pod.stops_itself,
            has_old_guard: pod.has_old_guard,
            is_edited: pod.is_edited || (was_busy && !pod.busy),
            was_busy: was_busy || pod.busy,
            lacks_secret_since: pod.lacks_secret.then(|| lacks_secret_since.unwrap_or(now)),
        });
        match (&self.registration, pod.runner_id, &pod.state) {
            (Registration::Unknown, Some(_), _) => {
                (self.registration, self.scale_set) = (Registration::Inherited, pod.scale_set);
            }
            // No process registers a gated pod, so this one can, and the pod keeps its turn.
            (Registration::Unknown, None, PodState::Gated(_)) => self.delay_registration(None),
            _ => {}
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

    /// Takes in the listener's word that it has taken this job.
    pub fn report(&mut self, job: &Job) {
        self.work.report(job);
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
        // The scale-set service need not say which runners are busy.
        let has_job = has_job || (self.work.reported().is_some() && row.is_some());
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
        if before.is_gated() {
            self.admitted = now;
        }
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
            PodState::Starting | PodState::Gated(_) | PodState::Unschedulable(_) => {}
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
        let job = job.or_else(|| {
            let Job { name, repository, .. } = self.work.reported()?;
            Some(format!("job {:?} of {repository}", name.as_ref()?))
        });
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
    /// Holds its pod's creation back, since a pod's volumes cannot be changed later.
    pub fn await_volumes(&mut self) {
        self.pod_call.begin();
    }

    pub fn volumes_settled(&mut self) {
        self.pod_call.succeeded();
    }

    pub fn take_permit(&mut self) -> Option<Permit> {
        self.registration.take_permit()
    }

    pub fn keep_permit(&mut self, permit: Permit) {
        self.registration = Registration::Ready(permit);
    }

    /// Gives up a start whose pod was not created, and returns its permit.
    pub fn give_up_start(&mut self) -> Option<Permit> {
        let permit = self.take_permit();
        self.registration = Registration::Unknown;
        permit
    }

    pub fn begin_config_write(&mut self) {
        self.config_call.begin();
    }

    pub fn begin_registration(&mut self, permit: &Permit) {
        self.scale_set = permit.scale_set();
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
            Container::Gated { .. } | Container::Unschedulable { .. } => {
                self.retirement.was_deleted()
            }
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
    pub fn pod_created(&mut self, uid: &str, is_gated: bool) -> Transition {
        self.pod_call.succeeded();
        self.adopt(uid);
        if is_gated && self.cached.is_none() {
            self.container = Container::Gated { gates: String::new(), is_overdue: false };
        }
        match self.take_permit() {
            Some(permit) => self.keep_permit(permit),
            None => self.delay_registration(None),
        }
        Transition::Reached(Milestone::Created)
    }

    /// Says whether to try again. The pod may exist after all, so the retry has the same name.
    pub fn creation_failed(&mut self, error: &CallError, now: Timestamp) -> bool {
        self.pod_call.failed(now, MAX_BACKOFF);
        let goes_on = !matches!(error, CallError::NeedsOperator(_))
            && self.pod_call.failures() < MAX_CREATION_ATTEMPTS;
        if !goes_on {
            self.pod_call.succeeded();
        }
        goes_on
    }

    pub fn registered(&mut self, id: u64) {
        self.github_call.succeeded();
        self.registration = Registration::Unstored(id);
    }

    fn config_stored(&mut self, now: Timestamp) -> Option<Transition> {
        self.registration = Registration::Unrecorded(self.registration.id()?);
        if let Some(since) = self.cached.as_mut().and_then(|pod| pod.lacks_secret_since.as_mut()) {
            *since = now;
        }
        Some(Transition::Reached(Milestone::Registered))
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
            // Unless it is known to be busy, a runner that hangs after its job would stay for days.
            if log.ending == Some(Ending::RanJob) && deletion.since + MAX_UNHEARD_JOB <= now {
                self.work.mark_busy(BusyLabel::Missing);
            }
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
        let call = match change {
            Change::StoreConfig | Change::RecordId(_) => &mut self.config_call,
            _ => &mut self.pod_call,
        };
        if effect == Effect::Failed {
            call.failed(now, MAX_BACKOFF);
            return None;
        }
        call.succeeded();
        match (effect, change) {
            (Effect::PodGone, _) => _ = self.retirement.advance(gone),
            (_, Change::StoreConfig) => return self.config_stored(now),
            (_, Change::RecordId(id)) => self.registration = Registration::Registered(*id),
            (_, Change::RestoreLabels { .. }) => self.cached.as_mut()?.is_edited = false,
            (_, Change::MarkBusy(Some(_))) => self.work.mark_busy(BusyLabel::WithJob),
            (_, Change::MarkBusy(None)) => self.work.mark_busy(BusyLabel::WithoutJob),
            (_, Change::MarkStarted(_)) => self.work.mark_busy(BusyLabel::WithNames),
            (_, Change::MarkRetiring) => _ = self.retirement.advance(Retirement::Labelled(now)),
            (_, Change::Delete(grace)) => self.deleted(*grace, now),
        }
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
