//! One pod, from its creation until its record is written and its idle time counted.

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    EndCause, Held, Job, JobChange, JobMessage, JobRef, PodRecord, Record, RunnerName, Sighting,
};

use super::{Now, PodFacts, RecordedSet};
use crate::{
    clock::Clock,
    retry::{MAX_BACKOFF, Retry},
};

/// How long a pod that is gone waits to be named by a target. GitHub takes 10 minutes to give up
/// on a runner, and the sweeper some more to find a delivery that was lost.
const LINGER: SignedDuration = SignedDuration::from_mins(20);
/// How long a job that only the listener knows waits for its result, or for the webhook.
const LAST_NEWS: SignedDuration = SignedDuration::from_secs(5);
/// How long an ended pod's deletion may wait for its record.
const MAX_HOLD: SignedDuration = SignedDuration::from_secs(10);

/// The target that names a runner.
pub struct NamedBy {
    pub job: JobRef,
    started: Option<Timestamp>,
    is_completed: bool,
    is_recorded: bool,
}

impl NamedBy {
    pub fn new(record: &Record) -> Self {
        Self {
            job: record.job_ref(),
            started: record.started_at(),
            is_completed: record.completed.is_some(),
            is_recorded: record.pod.is_some(),
        }
    }
}

/// What a listener has told of the pod's job.
#[derive(Default)]
struct Heard {
    job: Job,
    queued: Option<Timestamp>,
    started: Option<Timestamp>,
    conclusion: Option<String>,
}

#[derive(Default)]
pub struct Entry {
    pod: PodRecord,
    /// When we saw the runner's end, by the steady clock. Only from then on `pod.ended` counts.
    ended: Option<Timestamp>,
    gone: Option<Timestamp>,
    heard: Option<Box<Heard>>,
    written: Option<Box<Record>>,
    /// It is on the target of a job with GitHub's id, as it is now.
    is_recorded: bool,
    write: Retry,
    /// Its log says that it ran a job.
    has_logged_job: bool,
    holds_pod: bool,
    /// The idle seconds that are in the set's totals.
    counted: Option<i64>,
}

impl Entry {
    pub fn observe(&mut self, facts: PodFacts, is_busy: bool, now: Now) {
        let PodFacts { record: seen, has_ended, listened_job } = facts;
        // A creation that was retried makes a second pod of one name.
        if self.gone.is_some() && self.pod.busy.is_none() && !has_ended {
            *self = Self::default();
        }
        if self.ended.is_none() {
            let busy = self.pod.busy.or(is_busy.then(|| whole(now.wall)));
            self.pod = PodRecord { busy, started: seen.started.or(self.pod.started), ..seen };
        } else if self.pod.cause.is_some_and(|cause| is_sharper(seen.cause, cause)) {
            (self.pod.cause, self.pod.detail, self.is_recorded) = (seen.cause, seen.detail, false);
        }
        if let Some(job) = listened_job.filter(|_| self.heard.is_none()) {
            self.heard = Some(Box::new(Heard { job: *job, ..Heard::default() }));
        }
        if has_ended {
            self.end(now);
        }
    }

    pub fn pod_gone(&mut self, now: Now) {
        if self.ended.is_none() {
            self.pod.cause.get_or_insert(EndCause::PodVanished);
        }
        self.gone = Some(now.steady);
        self.end(now);
    }

    pub fn hear(&mut self, message: &JobMessage) {
        if matches!(message.change, JobChange::Started | JobChange::Completed) {
            let heard = self.heard.get_or_insert_default();
            heard.job = message.job.clone();
            heard.queued = heard.queued.or(message.queued_at);
            heard.started = heard.started.or(message.started_at);
            heard.conclusion = message.conclusion.clone().or(heard.conclusion.take());
        }
    }

    pub fn job_logged(&mut self) {
        self.has_logged_job = true;
    }

    /// A listener's messages can be lost with an agent. The job then counts, without its names.
    pub fn assume_listened_job(&mut self) {
        if self.ended.is_some() && (self.has_logged_job || self.pod.busy.is_some()) {
            self.heard.get_or_insert_default();
        }
    }

    /// Settles from when the pod was busy, by the best that is known.
    pub fn learn(&mut self, named: Option<&NamedBy>, now: Now) {
        // A lost node never reports the end, and its pod can stay for long.
        if self.pod.cause == Some(EndCause::NodeLost) && named.is_some_and(|it| it.is_completed) {
            self.end(now);
        }
        if self.written.is_some() || (named.is_none() && self.heard.is_none()) {
            return;
        }
        let told = named.and_then(|it| it.started).or_else(|| self.heard.as_ref()?.started);
        let last = self.until(now.wall);
        let busy = told.or(self.pod.busy).or(self.pod.started).unwrap_or(last);
        self.pod.busy = Some(whole(busy.max(self.pod.scheduled.unwrap_or(busy)).min(last)));
    }

    pub fn due_write(
        &mut self,
        runner: &RunnerName,
        named: Option<&NamedBy>,
        (set, has_webhook): (Option<RecordedSet>, bool),
        clock: &mut Clock,
    ) -> Option<Record> {
        let ended = self.ended?;
        let mut pod = Box::new(self.pod.clone());
        if let Some(set) = &set {
            pod.set = set.name.into();
            pod.retry = set.has_retry && pod.cause.is_some_and(EndCause::is_node_loss);
        }
        let awaits_news = has_webhook || self.heard.iter().any(|it| it.conclusion.is_none());
        let is_unwritten = self.written.is_none() && !named.is_some_and(|it| it.is_recorded);
        let has_job = named.is_some() || (self.heard.is_some() && set.is_some());
        self.holds_pod =
            is_unwritten && has_job && self.gone.is_none() && !clock.reached(ended + MAX_HOLD);
        let record = match named {
            // An earlier leader saw the pod before it deleted it, and so knew better.
            Some(named) if named.is_recorded && self.written.is_none() => {
                self.is_recorded = true;
                return None;
            }
            Some(_) if self.is_recorded => return None,
            Some(named) => Record { pod: Some(pod), ..Record::new(&named.job) },
            None if self.is_recorded || self.heard.is_none() => return None,
            None if awaits_news && !clock.reached(ended + LAST_NEWS) => return None,
            None => self.heard.as_ref()?.record(&JobRef::of_runner(set?.host, runner), pod),
        };
        let is_news = self.written.as_deref() != Some(&record);
        (is_news && self.write.is_due(clock)).then_some(record)
    }

    pub fn write_began(&mut self) {
        self.write.begin();
    }

    /// `None` if the write failed.
    pub fn written(&mut self, record: Option<&Record>, now: Now) {
        let Some(record) = record else { return self.write.failed(now.steady, MAX_BACKOFF) };
        self.write.succeeded();
        let is_current = record.pod.iter().any(|pod| pod.cause == self.pod.cause);
        self.is_recorded = is_current && record.job_ref().has_github_id();
        self.written = Some(record.clone().into());
    }

    pub fn take_idle(&mut self, counted_until: Option<Timestamp>, now: Timestamp) -> Held {
        let before =
            self.counted.unwrap_or_else(|| counted_until.map_or(0, |at| self.idle_seconds(at)));
        let seconds = *self.counted.insert(self.idle_seconds(now)) - before;
        Held::new(seconds, self.pod.cpu_millis.into(), self.pod.memory_mib.into())
    }

    /// Whether nothing more can come of it, but for idle time.
    pub fn is_settled(&self) -> bool {
        self.gone.is_some() && self.is_recorded
    }

    pub fn holds_pod(&self) -> bool {
        self.holds_pod
    }

    pub fn is_gone(&self) -> bool {
        self.gone.is_some()
    }

    pub fn has_expired(&self, clock: &mut Clock) -> bool {
        self.gone.is_some_and(|gone| clock.reached(gone + LINGER))
    }

    fn end(&mut self, now: Now) {
        self.ended.get_or_insert(now.steady);
        self.pod.ended.get_or_insert(whole(now.wall));
    }

    fn until(&self, time: Timestamp) -> Timestamp {
        self.ended.and(self.pod.ended).map_or(time, |ended| ended.min(time))
    }

    fn idle_seconds(&self, time: Timestamp) -> i64 {
        let until = self.pod.busy.unwrap_or(time).min(self.until(time));
        self.pod.scheduled.map_or(0, |since| (until.as_second() - since.as_second()).max(0))
    }
}

impl Heard {
    fn record(&self, id: &JobRef, pod: Box<PodRecord>) -> Record {
        let seen = |at, runner, conclusion| {
            Some(Sighting { job: self.job.clone(), at, runner, conclusion }.storable())
        };
        let runner = Some(pod.name.clone());
        Record {
            queued: self.queued.and_then(|at| seen(Some(at), None, None)),
            assigned: seen(self.started.or(pod.busy), runner.clone(), None),
            completed: seen(pod.ended, runner, self.conclusion.clone()),
            pod: Some(pod),
            ..Record::new(id)
        }
    }
}

/// Kubernetes can name the cause a moment after the exit. A deletion after the exit is our own.
fn is_sharper(seen: Option<EndCause>, known: EndCause) -> bool {
    use EndCause::{NodeReclaimed, PodDeleted, RunnerCrashed};
    matches!(known, RunnerCrashed | PodDeleted | NodeReclaimed)
        && seen.is_some_and(|seen| seen != known && !matches!(seen, RunnerCrashed | PodDeleted))
}

fn whole(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
