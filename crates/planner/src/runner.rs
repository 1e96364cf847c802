//! One runner: its pod as last seen, and what we know that the cache does not show yet.

use jiff::{SignedDuration, Timestamp};

use crate::{
    Disruption, Exit, Grace, Pod, PodState, Ticket, clock::Attempt, exits::Inquiry,
    jobs::Assignment, lookup::Lookup,
};

/// Where this process is in starting a runner.
#[derive(Debug, PartialEq)]
pub enum Start {
    /// The ticket was taken before the pod, so that no pod waits for a budget.
    Creating(Ticket),
    Registering {
        pod_uid: String,
        ticket: Option<Ticket>,
    },
    /// Its config could not be stored, and GitHub gives it out only once.
    Failed,
    Done,
    /// Another process created the pod, and only that one may register it.
    Inherited,
}

#[derive(Debug)]
pub struct Runner {
    /// `None` until the cache shows it. It counts all the same.
    pub pod: Option<Pod>,
    pub start: Start,
    /// Creations that got no clear answer. Each may have made an earlier pod of this name.
    pub unclear_creations: u32,
    pub born: Timestamp,
    pub template: String,
    pub id: Option<u64>,
    /// When we first saw it in its present [`PodState`].
    pub state_since: Timestamp,

    /// One-way, like the label.
    pub busy: bool,
    pub assignment: Option<Assignment>,
    /// The busy mark that we wrote, with the job that it named.
    pub marked_busy: Option<Option<u64>>,
    /// It was chosen to go for lack of demand.
    pub surplus: bool,
    /// The question that comes before its pod is deleted, or that pod's grace is cut short.
    pub lookup: Option<Lookup>,
    /// It is to be deleted, unless word of a job comes first.
    pub retiring: bool,
    /// When we learned that its pod has the mark.
    pub marked_retiring: Option<Timestamp>,
    pub deleted: Option<Grace>,
    /// When we learned that its pod is being deleted, or that its grace is shorter.
    pub deleted_at: Timestamp,
    /// When its log was last read.
    pub log_read_at: Timestamp,
    /// Its log shows that it has exited. A kubelet reports nothing of a deleted pod until all of its
    /// containers have.
    pub exited_unreported: bool,
    /// Its job completed longer ago than a runner needs to exit.
    pub hung: bool,
    pub inquiry: Option<Inquiry>,
    /// Its registration is now a leftover's to remove.
    pub released: bool,
    /// It was being deleted before it ended, so its end says nothing about the set.
    pub sent_away: bool,
    pub gone: bool,

    /// Since when every audit has found it offline.
    pub offline_since: Option<Timestamp>,
    /// The last audit found it online and free.
    pub listed_free: bool,
    /// Since when every audit has found no job on it although it is marked busy: GitHub took its
    /// offer back, or the runner hangs after a job whose target is gone.
    pub doubted_since: Option<Timestamp>,
    /// It has had a node for long, and still does not run.
    pub slow: bool,
    /// An audit or a deadline says that it must go, unless it gets a job first.
    pub condemned: bool,

    /// Its registration waits for a rate limit until then.
    pub rate_limited_until: Option<Timestamp>,
    pub cluster_call: Attempt,
    pub github_call: Attempt,
}

impl Runner {
    pub fn new(start: Start, template: String, born: Timestamp) -> Self {
        Self {
            pod: None,
            start,
            unclear_creations: 0,
            born,
            template,
            id: None,
            state_since: born,
            busy: false,
            assignment: None,
            marked_busy: None,
            surplus: false,
            lookup: None,
            retiring: false,
            marked_retiring: None,
            deleted: None,
            deleted_at: born,
            log_read_at: born,
            exited_unreported: false,
            hung: false,
            inquiry: None,
            released: false,
            sent_away: false,
            gone: false,
            offline_since: None,
            listed_free: false,
            doubted_since: None,
            slow: false,
            condemned: false,
            rate_limited_until: None,
            cluster_call: Attempt::default(),
            github_call: Attempt::default(),
        }
    }

    /// Takes in a new sight of the pod, and says whether its state is of a new kind.
    pub fn see(&mut self, mut pod: Pod, now: Timestamp) -> bool {
        if self.exited_unreported {
            pod.state = self.state().clone();
        }
        let changed = std::mem::discriminant(self.state()) != std::mem::discriminant(&pod.state);
        if changed {
            (self.state_since, self.lookup) = (now, None);
        }
        self.id = self.id.or(pod.runner_id);
        self.busy |= pod.busy;
        if pod.busy && self.marked_busy.flatten().is_none() {
            self.marked_busy = Some(pod.job_id);
        }
        self.retiring |= pod.retiring.is_some();
        self.marked_retiring = self.marked_retiring.or(pod.retiring.map(|_| now));
        if let Some(seconds) = pod.deleting {
            let is_short = seconds <= Grace::SHORT_SECONDS.into();
            self.see_deleted(if is_short { Grace::Short } else { Grace::Guarded }, now);
        }
        self.sent_away |= self.deleted.is_some() && self.exit().is_none();
        self.pod = Some(pod);
        changed
    }

    /// Takes in that its pod is being deleted. A grace period can only get shorter.
    pub fn see_deleted(&mut self, grace: Grace, now: Timestamp) {
        if self.deleted < Some(grace) {
            (self.deleted, self.deleted_at, self.lookup) = (Some(grace), now, None);
        }
    }

    pub fn see_log(&mut self, has_exited: bool, now: Timestamp) {
        self.log_read_at = now;
        let is_news = has_exited && self.deleted.is_some() && self.exit().is_none();
        if let Some(pod) = self.pod.as_mut().filter(|_| is_news) {
            pod.state = PodState::Ended(Exit { code: Some(0), cause: "Completed".into() });
            self.exited_unreported = true;
        }
    }

    /// Takes in that a pod of its name is gone. If that can have been an earlier one, the runner
    /// counts on as unseen, until the cache shows its pod or its deadline retires it.
    pub fn see_gone(&mut self) {
        let had_no_runner = self.pod.as_ref().is_some_and(|pod| pod.runner_id.is_none());
        if self.unclear_creations > 0 && had_no_runner && self.is_available() {
            self.unclear_creations -= 1;
            self.pod = None;
        } else {
            self.gone = true;
        }
    }

    pub fn assign(&mut self, assignment: Assignment) {
        if self.assignment.as_ref().is_none_or(|before| before.job != assignment.job) {
            self.doubted_since = None;
        }
        self.hung &= assignment.completed.is_some();
        self.lookup.take_if(|_| !self.hung);
        (self.busy, self.inquiry) = (true, None);
        self.assignment = Some(assignment);
    }

    pub fn state(&self) -> &PodState {
        self.pod.as_ref().map_or(&PodState::Starting, |pod| &pod.state)
    }

    pub fn exit(&self) -> Option<&Exit> {
        match self.state() {
            PodState::Ended(exit) => Some(exit),
            _ => None,
        }
    }

    pub fn is_running(&self) -> bool {
        *self.state() == PodState::Running
    }

    /// Whether it has been running for `span` at `time`.
    pub fn has_run_for(&self, span: SignedDuration, time: Timestamp) -> bool {
        self.is_running() && self.state_since + span <= time
    }

    pub fn disruption(&self) -> Option<Disruption> {
        self.pod.as_ref()?.disruption
    }

    pub fn has_lost_its_node(&self) -> bool {
        self.disruption() == Some(Disruption::NodeLost)
    }

    /// Whether it counts against the caps. A pod that is being deleted may still run a job.
    pub fn is_live(&self) -> bool {
        let is_written_off = self.deleted.is_some() && (self.hung || self.has_lost_its_node());
        !self.gone && self.exit().is_none() && !is_written_off
    }

    /// Whether a job can count on it.
    pub fn is_available(&self) -> bool {
        self.is_live() && !self.busy && !self.retiring && self.deleted.is_none()
    }

    /// Whether it counts against the caps only until it has stopped.
    pub fn is_leaving(&self) -> bool {
        self.is_live() && !self.busy && !self.is_available()
    }

    /// The open question to GitHub about it, which begins `now` if there is none.
    pub fn lookup(&mut self, now: Timestamp) -> &Lookup {
        self.lookup.get_or_insert(Lookup { since: now, answer: None })
    }

    /// Without a config its container cannot start, whatever the cache says of its pod.
    pub fn may_have_config(&self) -> bool {
        match self.start {
            Start::Creating(_) | Start::Registering { .. } => false,
            Start::Failed => self.id.is_some(),
            Start::Done | Start::Inherited => true,
        }
    }

    /// Whether its container may be running, although its pod has ended or is gone.
    pub fn may_run(&self) -> bool {
        let has_stopped = match self.state() {
            // Kubernetes marks the pods of a deleted node as failed, without knowing.
            PodState::Ended(_) => !self.has_lost_its_node(),
            PodState::Unschedulable(_) => self.deleted.is_some(),
            _ => false,
        };
        self.may_have_config() && !has_stopped
    }

    pub fn has_finished_its_job(&self) -> bool {
        self.busy && (self.exit().is_some_and(Exit::is_clean) || self.completed().is_some())
    }

    pub fn has_call_under_way(&self) -> bool {
        self.cluster_call.under_way || self.github_call.under_way
    }

    pub fn completed(&self) -> Option<Timestamp> {
        self.assignment.as_ref()?.completed
    }

    /// Whether GitHub may have a registration under its name. A failed call may have made one.
    pub fn may_be_registered(&self) -> bool {
        match self.start {
            Start::Creating(_) => false,
            Start::Registering { .. } => self.github_call.failures > 0,
            Start::Failed | Start::Done | Start::Inherited => true,
        }
    }
}
