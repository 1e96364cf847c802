//! One runner: its pod as last seen, and what we know that the cache does not show yet.

use jiff::{SignedDuration, Timestamp};

use crate::{Exit, Grace, Pod, PodState, Ticket, clock::Attempt, jobs::Assignment};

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
    /// When GitHub let go of it.
    pub deregistered: Option<Timestamp>,
    pub marked_retiring: bool,
    pub deleted: Option<Grace>,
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
            deregistered: None,
            marked_retiring: false,
            deleted: None,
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
    pub fn see(&mut self, pod: Pod, now: Timestamp) -> bool {
        let changed = std::mem::discriminant(self.state()) != std::mem::discriminant(&pod.state);
        if changed {
            self.state_since = now;
        }
        self.id = self.id.or(pod.runner_id);
        self.busy |= pod.busy;
        if pod.busy && self.marked_busy.flatten().is_none() {
            self.marked_busy = Some(pod.job_id);
        }
        self.deregistered = self.deregistered.or(pod.retiring);
        self.marked_retiring |= pod.retiring.is_some();
        if let Some(seconds) = pod.deleting {
            let short =
                seconds <= Grace::SHORT_SECONDS.into() || self.deleted == Some(Grace::Short);
            self.deleted = Some(if short { Grace::Short } else { Grace::Guarded });
        }
        self.sent_away |= self.deleted.is_some() && self.exit().is_none();
        self.pod = Some(pod);
        changed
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
        self.busy = true;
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

    /// Whether it counts against the caps.
    pub fn is_live(&self) -> bool {
        !self.gone && self.deleted.is_none() && self.exit().is_none()
    }

    /// Whether a job can count on it.
    pub fn is_available(&self) -> bool {
        self.is_live() && !self.busy && self.deregistered.is_none()
    }

    pub fn has_call_under_way(&self) -> bool {
        self.cluster_call.under_way || self.github_call.under_way
    }

    pub fn completed(&self) -> Option<Timestamp> {
        self.assignment.as_ref()?.completed
    }

    /// Whether GitHub may have a registration under its name. A failed call may have made one.
    pub fn may_be_registered(&self) -> bool {
        self.deregistered.is_none()
            && match self.start {
                Start::Creating(_) => false,
                Start::Registering { .. } => self.github_call.failures > 0,
                Start::Failed | Start::Done | Start::Inherited => true,
            }
    }
}
