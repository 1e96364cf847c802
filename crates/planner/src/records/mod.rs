//! Where each pod's time went: to a job, on whose target the pod is recorded, or to idleness.
//!
//! It reads the same events as the planner, and no runner's start depends on it. An ended pod stays
//! until it is recorded, for some seconds at most, so that a crash in between loses no job.

mod entry;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use startline_model::{
    Held, Job, JobMessage, JobRef, PodRecord, Record, RunnerName, SetKey, Target,
};

use crate::{clock::Clock, input::Pod, work_queue::WorkQueue};
use entry::{Entry, NamedBy};

/// How many records are written at once, so that a matrix that ends delays no start.
const WRITES_AT_ONCE: usize = 32;

/// A pod as last seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodFacts {
    pub record: PodRecord,
    pub has_ended: bool,
    /// The job that a listener told of, which the pod remembers for the next leader.
    pub listened_job: Option<Box<Job>>,
}

#[derive(Clone, Copy)]
pub struct Now {
    /// For deadlines. It never jumps.
    pub steady: Timestamp,
    /// To compare with other systems' stamps.
    pub wall: Timestamp,
}

/// What a record needs of the ScaleSet that holds a key.
pub struct RecordedSet<'a> {
    pub name: &'a str,
    pub host: &'a str,
    pub has_retry: bool,
    pub has_listener: bool,
}

/// Each must come back to [`Records::written`].
#[derive(Clone, Debug, PartialEq)]
pub struct RecordWrite {
    pub runner: RunnerName,
    /// With only the pod, for a target that exists. Under an id of our own, a whole target that is
    /// completed from the start, and so never demand.
    pub record: Record,
}

#[derive(Default)]
pub struct Records {
    pods: HashMap<RunnerName, (SetKey, Box<Entry>)>,
    of_set: BTreeMap<SetKey, BTreeSet<RunnerName>>,
    /// All of their time is idle.
    placeholders: BTreeMap<SetKey, BTreeMap<String, Entry>>,
    /// A target can be listed before its pod.
    named: HashMap<RunnerName, NamedBy>,
    runners: HashMap<JobRef, RunnerName>,
    /// The listening sets that the webhook has told of too.
    with_webhook: HashSet<SetKey>,
    queue: WorkQueue<RunnerName>,
    writes_in_flight: usize,
    /// Their writes are due, and wait for one of those to end.
    next_in_line: BTreeSet<RunnerName>,
}

impl Records {
    pub fn pod_applied(&mut self, pod: &Pod, facts: PodFacts, now: Now) {
        let (_, entry) = self.pods.entry(pod.name.clone()).or_insert_with(|| {
            self.of_set.entry(pod.key.clone()).or_default().insert(pod.name.clone());
            (pod.key.clone(), Box::default())
        });
        entry.observe(facts, pod.busy, now);
        self.look_at(&pod.name);
    }

    pub fn pod_deleted(&mut self, name: &RunnerName, now: Now) {
        self.update(name, |entry| entry.pod_gone(now));
    }

    pub fn placeholder_applied(&mut self, key: &SetKey, facts: PodFacts, now: Now) {
        let own = self.placeholders.entry(key.clone()).or_default();
        own.entry(facts.record.name.clone()).or_default().observe(facts, false, now);
    }

    pub fn placeholder_deleted(&mut self, key: &SetKey, name: &str, now: Now) {
        // No one takes the idle time of a set that is gone, or is another install's.
        let is_wanted = |entry: &Entry| !entry.has_expired(&mut Clock::new(now.steady));
        if let Some(own) = self.placeholders.get_mut(key) {
            own.entry(name.into()).and_modify(|entry| entry.pod_gone(now));
            own.retain(|_, entry| is_wanted(entry));
        }
        self.placeholders.retain(|_, own| own.values().any(is_wanted));
    }

    pub fn target_applied(&mut self, target: &Target) {
        let (record, job) = (&target.record, target.record.job_ref());
        let runner = record.runner().and_then(RunnerName::parse);
        if self.runners.get(&job) != runner.as_ref() {
            self.target_deleted(&job);
        }
        let Some(runner) = runner.filter(|_| job.has_github_id()) else { return };
        self.runners.insert(job, runner.clone());
        self.named.insert(runner.clone(), NamedBy::new(record));
        self.look_at(&runner);
    }

    pub fn target_deleted(&mut self, job: &JobRef) {
        let Some(runner) = self.runners.remove(job) else { return };
        if self.named.get(&runner).is_some_and(|named| named.job == *job) {
            self.named.remove(&runner);
        }
    }

    /// Takes in what a listener has heard.
    pub fn hear(&mut self, messages: &[JobMessage]) {
        for message in messages {
            if let Some(runner) = message.runner.as_deref().and_then(RunnerName::parse) {
                self.update(&runner, |entry| entry.hear(message));
            }
        }
    }

    /// The runner's log says that it ran a job.
    pub fn job_logged(&mut self, runner: &RunnerName) {
        self.update(runner, Entry::job_logged);
    }

    /// Whether the deletion of the runner's pod should wait, as of the last [`Records::take_writes`].
    pub fn holds_pod(&self, runner: &RunnerName) -> bool {
        self.pods.get(runner).is_some_and(|(_, entry)| entry.holds_pod())
    }

    /// The writes that are due. Call it only once the pods and the targets have been listed.
    pub fn take_writes<'a>(
        &mut self,
        set_of: impl Fn(&SetKey) -> Option<RecordedSet<'a>>,
        now: Now,
    ) -> Vec<RecordWrite> {
        let mut writes = Vec::new();
        self.queue.advance_to(now.steady);
        while let Some(runner) = self.next_to_look_at() {
            let Some((key, entry)) = self.pods.get_mut(&runner) else { continue };
            let (named, mut clock) = (self.named.get(&runner), Clock::new(now.steady));
            let set = set_of(key);
            match named {
                _ if !set.as_ref().is_some_and(|set| set.has_listener) => {}
                Some(_) if self.with_webhook.contains(key) => {}
                Some(_) => {
                    self.with_webhook.retain(|key| set_of(key).is_some());
                    self.with_webhook.insert(key.clone());
                }
                None => entry.assume_listened_job(),
            }
            entry.learn(named, now);
            if entry.has_expired(&mut clock) {
                self.forget(&runner);
                continue;
            }
            let has_webhook = self.with_webhook.contains(key);
            match entry.due_write(&runner, named, (set, has_webhook), &mut clock) {
                Some(record) if self.writes_in_flight < WRITES_AT_ONCE => {
                    entry.write_began();
                    self.writes_in_flight += 1;
                    writes.push(RecordWrite { runner: runner.clone(), record });
                }
                Some(_) => _ = self.next_in_line.insert(runner.clone()),
                None => {}
            }
            self.queue.requeue_at(&runner, clock.next_deadline());
        }
        writes
    }

    pub fn written(&mut self, write: &RecordWrite, has_succeeded: bool, now: Now) {
        self.writes_in_flight = self.writes_in_flight.saturating_sub(1);
        let record = has_succeeded.then_some(&write.record);
        self.update(&write.runner, |entry| entry.written(record, now));
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.queue.next_deadline()
    }

    /// The set's idle time that no earlier call gave. `counted_until` is how far an earlier leader
    /// got.
    pub fn take_idle(&mut self, key: &SetKey, counted_until: Option<Timestamp>, now: Now) -> Held {
        let mut idle = Held::default();
        if let Some(own) = self.placeholders.get_mut(key) {
            own.values_mut().for_each(|entry| idle += entry.take_idle(counted_until, now.wall));
            own.retain(|_, entry| !entry.is_gone());
        }
        let mut settled = Vec::new();
        for runner in self.of_set.get(key).into_iter().flatten() {
            let (_, entry) = self.pods.get_mut(runner).expect("a known pod");
            idle += entry.take_idle(counted_until, now.wall);
            settled.extend(entry.is_settled().then(|| runner.clone()));
        }
        settled.iter().for_each(|runner| self.forget(runner));
        idle
    }

    /// A pod that has changed is looked at even if no write can begin, since only that holds it.
    fn next_to_look_at(&mut self) -> Option<RunnerName> {
        let has_room = self.writes_in_flight < WRITES_AT_ONCE;
        has_room.then(|| self.next_in_line.pop_first()).flatten().or_else(|| self.queue.pop())
    }

    fn update(&mut self, runner: &RunnerName, change: impl FnOnce(&mut Entry)) {
        if let Some((_, entry)) = self.pods.get_mut(runner) {
            change(entry);
            self.look_at(runner);
        }
    }

    fn look_at(&mut self, runner: &RunnerName) {
        self.queue.add(self.pods.contains_key(runner).then(|| runner.clone()));
    }

    fn forget(&mut self, runner: &RunnerName) {
        self.queue.remove(runner);
        self.next_in_line.remove(runner);
        let Some((key, _)) = self.pods.remove(runner) else { return };
        let runners = self.of_set.entry(key.clone()).or_default();
        runners.remove(runner);
        if runners.is_empty() {
            self.of_set.remove(&key);
        }
    }
}
