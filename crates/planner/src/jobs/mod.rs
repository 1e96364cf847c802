//! The jobs' ScaleTargets, routed to their sets. Counts are kept as jobs come and go, so that an
//! event costs the same however many jobs are open.

mod course;
mod hints;
mod matching;
mod queue;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    Job, JobRef, Labels, Phase, RunnerName, SetKey, Stage, Target,
    routing::{Route, route},
};

pub use course::{Course, JobEnd};
use hints::{Hint, Hints, Likeness};
use queue::Place;
pub use queue::{Queue, SizedQueues};

/// How many expired targets are deleted at once: few, so that runners start first. Once deletions
/// are late they get as many calls as starts do, or targets would pile up while the server is busy.
const DELETIONS_AT_ONCE: usize = 4;
const LATE_DELETIONS_AT_ONCE: usize = 64;
const LATE_AFTER: SignedDuration = SignedDuration::from_secs(5);
const DELETE_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

/// A set that jobs can be routed to, and the set that it overflows into.
#[derive(Debug, PartialEq)]
pub struct Destination {
    pub route: Route,
    pub overflow: Option<SetKey>,
}

/// The job that a runner took.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub job: JobRef,
    pub details: Job,
    /// The set that the job is routed to, which need not be the runner's.
    pub routed_to: Option<SetKey>,
    pub completed: Option<Timestamp>,
}

#[derive(Debug)]
struct Entry {
    details: Job,
    phase: Phase,
    course: Course,
    /// When it entered its phase.
    since: Timestamp,
    stalled: bool,
    /// A listener has told of a job like it that needs no runner from its set, so it is in no queue.
    is_matched: bool,
    /// When GitHub created it, by GitHub's clock.
    created: Timestamp,
    runner: Option<RunnerName>,
    /// When its own stages say that it should go.
    due: Timestamp,
    /// That time, or when to ask for its deletion again.
    expires: Timestamp,
    version: String,
}

impl Entry {
    fn needs_runner(&self) -> bool {
        self.phase == Phase::Waiting && !self.is_matched
    }
}

/// What a change to a target means for the sets' runners.
#[derive(Debug, Default)]
pub struct Update {
    /// The runner that it names, if that is one of ours.
    pub runner: Option<RunnerName>,
    /// A stalled job started. It was routed to this set.
    pub unstalled: Option<SetKey>,
}

#[derive(Debug, Default)]
pub struct Jobs {
    entries: BTreeMap<JobRef, Entry>,
    destinations: BTreeMap<SetKey, Destination>,
    queues: BTreeMap<SetKey, Queue>,
    sized: BTreeMap<SetKey, SizedQueues>,
    by_runner: BTreeMap<RunnerName, JobRef>,
    by_expiry: BTreeSet<(Timestamp, JobRef)>,
    hints: Hints,
    /// The waiting jobs, and whether each is matched.
    by_likeness: BTreeSet<(Likeness, bool, JobRef)>,
    deletions_in_flight: usize,
    /// Waiting jobs that no set matches.
    unrouted: usize,
    /// The sets whose queues changed since [`Jobs::take_changed`].
    changed: BTreeSet<SetKey>,
    changed_sizes: BTreeSet<(SetKey, Labels)>,
}

impl Jobs {
    pub fn apply(
        &mut self,
        target: &Target,
        version: String,
        keep: SignedDuration,
        now: Timestamp,
    ) -> Update {
        let (job, phase) = (target.record.job_ref(), target.record.phase());
        let before = self.remove(&job);
        let stalled = before.as_ref().is_some_and(|entry| entry.stalled);
        // A deleted target is applied once more before it goes, which must not delete it again.
        let due = target.expires_at(keep);
        let expires = before.as_ref().filter(|it| it.due == due).map_or(due, |it| it.expires);
        // A runner's time to exit counts from when we heard of its job's end, by our own clock.
        let since = match before.filter(|entry| entry.phase == Phase::Completed) {
            _ if phase != Phase::Completed => target.stored.at(Stage::Queued),
            completed => completed.map_or(now, |entry| entry.since),
        };
        let entry = Entry {
            details: target.record.job().cloned().unwrap_or_default(),
            phase,
            course: Course::of(target),
            since,
            stalled: stalled && phase == Phase::Waiting,
            is_matched: false,
            created: target.record.queued.as_ref().and_then(|it| it.at).unwrap_or_default(),
            runner: target.record.runner().and_then(RunnerName::parse),
            due,
            expires,
            version,
        };
        let started = phase == Phase::Running || target.record.runner().is_some();
        let unstalled = if stalled && started { self.route(&job, &entry.details) } else { None };
        let update = Update { runner: entry.runner.clone(), unstalled };
        // If two jobs name one runner, the one that still runs is the one that must not be killed.
        if let Some(runner) = &entry.runner
            && (phase != Phase::Completed || !self.by_runner.contains_key(runner))
        {
            self.by_runner.insert(runner.clone(), job.clone());
        }
        let likeness = Likeness::of(&entry.details);
        self.insert(job, entry);
        let confirmed = update.runner.clone().and_then(|it| self.hints.remove(Hint::Started(it)));
        confirmed.into_iter().chain([likeness]).for_each(|it| self.rematch(it));
        update
    }

    pub fn delete(&mut self, job: &JobRef) {
        self.remove(job);
    }

    pub fn take_changed(&mut self) -> BTreeSet<SetKey> {
        std::mem::take(&mut self.changed)
    }

    /// The sized queues that changed since the last call.
    pub fn take_changed_sizes(&mut self) -> BTreeSet<(SetKey, Labels)> {
        std::mem::take(&mut self.changed_sizes)
    }

    /// Routes every waiting job again, if the sets changed.
    pub fn reroute(&mut self, destinations: BTreeMap<SetKey, Destination>) {
        if destinations == self.destinations {
            return;
        }
        self.destinations = destinations;
        self.changed.extend(std::mem::take(&mut self.queues).into_keys());
        for (key, queues) in std::mem::take(&mut self.sized) {
            self.changed_sizes.extend(queues.into_labels().map(|labels| (key.clone(), labels)));
        }
        self.unrouted = 0;
        // Many jobs ask for the same, and each search compares every set.
        let (entries, mut routes) = (std::mem::take(&mut self.entries), HashMap::new());
        for (job, entry) in entries.iter().filter(|(_, entry)| entry.needs_runner()) {
            let Job { repository, enterprise, public, labels, .. } = &entry.details;
            let route = routes.entry((&job.host, repository, enterprise, public, labels));
            let key = route.or_insert_with(|| self.route(job, &entry.details)).clone();
            self.count_in(key, job, entry, 1);
        }
        self.entries = entries;
    }

    pub fn set_count(&self) -> usize {
        self.destinations.len()
    }

    pub fn unrouted(&self) -> usize {
        self.unrouted
    }

    pub fn destination(&self, key: &SetKey) -> Option<&Destination> {
        self.destinations.get(key)
    }

    /// The jobs that take the set's template as it is.
    pub fn queue(&self, key: &SetKey) -> &Queue {
        self.queues.get(key).unwrap_or(Queue::empty())
    }

    pub fn sized(&self, key: &SetKey) -> &SizedQueues {
        self.sized.get(key).unwrap_or(SizedQueues::empty())
    }

    /// The labels of a job that the set matches, if they ask it for a size.
    pub fn as_size<'a>(&self, key: &SetKey, labels: &'a Labels) -> Option<&'a Labels> {
        (!self.destinations.get(key)?.route.labels.cover(labels)).then_some(labels)
    }

    fn queue_for(&self, key: &SetKey, size: Option<&Labels>) -> &Queue {
        size.map_or(self.queue(key), |labels| self.sized(key).of(labels))
    }

    /// The set that a waiting job is routed to, and how many older jobs wait for the same runners.
    pub fn place(&self, job: &JobRef) -> Option<(&Route, usize)> {
        let entry = self.entries.get(job).filter(|entry| entry.phase == Phase::Waiting)?;
        let key = self.route(job, &entry.details)?;
        let queue = self.queue_for(&key, self.as_size(&key, &entry.details.labels));
        Some((&self.destinations[&key].route, queue.older_than((entry.since, job.clone()))))
    }

    pub fn all(&self) -> impl Iterator<Item = &JobRef> {
        self.entries.keys()
    }

    pub fn course(&self, job: &JobRef) -> Option<(&Job, Course)> {
        self.entries.get(job).map(|entry| (&entry.details, entry.course))
    }

    /// Of the job whose target names the runner.
    pub fn course_on(&self, runner: &RunnerName) -> Option<(&Job, Course)> {
        self.course(self.by_runner.get(runner)?)
    }

    pub fn assignment(&self, runner: &RunnerName) -> Option<Assignment> {
        let job = self.by_runner.get(runner)?;
        let entry = self.entries.get(job)?;
        Some(Assignment {
            job: job.clone(),
            details: entry.details.clone(),
            routed_to: self.route(job, &entry.details),
            completed: (entry.phase == Phase::Completed).then_some(entry.since),
        })
    }

    /// The phase of the open target that names the runner.
    pub fn phase_on(&self, runner: &RunnerName) -> Option<Phase> {
        let entry = self.entries.get(self.by_runner.get(runner)?)?;
        (entry.phase != Phase::Completed).then_some(entry.phase)
    }

    /// Stalls the jobs in one of the set's queues that have waited since `cutoff` or longer.
    pub fn stall(&mut self, key: &SetKey, size: Option<&Labels>, cutoff: Timestamp) {
        while let Some((_, job)) =
            self.queue_for(key, size).oldest().filter(|(since, _)| *since <= cutoff).cloned()
        {
            let entry = self.remove(&job).expect("a queued job has an entry");
            self.insert(job, Entry { stalled: true, ..entry });
        }
    }

    /// The next expired target and its version. It comes up again later unless it is deleted.
    pub fn take_expired(&mut self, now: Timestamp) -> Option<(JobRef, String)> {
        self.next_expiry().filter(|expiry| *expiry <= now)?;
        let (_, job) = self.by_expiry.pop_first()?;
        let entry = self.entries.get_mut(&job)?;
        entry.expires = now + DELETE_AGAIN_AFTER;
        self.by_expiry.insert((entry.expires, job.clone()));
        self.deletions_in_flight += 1;
        Some((job, entry.version.clone()))
    }

    pub fn deletion_finished(&mut self) {
        self.deletions_in_flight = self.deletions_in_flight.saturating_sub(1);
    }

    pub fn next_expiry(&self) -> Option<Timestamp> {
        let (expiry, _) = self.by_expiry.first()?;
        match self.deletions_in_flight {
            ..DELETIONS_AT_ONCE => Some(*expiry),
            DELETIONS_AT_ONCE..LATE_DELETIONS_AT_ONCE => Some(*expiry + LATE_AFTER),
            LATE_DELETIONS_AT_ONCE.. => None,
        }
    }

    pub fn route(&self, job: &JobRef, details: &Job) -> Option<SetKey> {
        let routes = self.destinations.values().map(|it| &it.route);
        route(&job.host, details, routes).map(|route| route.key.clone())
    }

    fn insert(&mut self, job: JobRef, entry: Entry) {
        self.count(&job, &entry, 1);
        self.by_expiry.insert((entry.expires, job.clone()));
        self.entries.insert(job, entry);
    }

    fn remove(&mut self, job: &JobRef) -> Option<Entry> {
        let entry = self.entries.remove(job)?;
        self.count(job, &entry, -1);
        self.by_expiry.remove(&(entry.expires, job.clone()));
        if let Some(runner) = &entry.runner
            && self.by_runner.get(runner) == Some(job)
        {
            self.by_runner.remove(runner);
        }
        Some(entry)
    }

    /// Adds a waiting job to the queues (`by` 1), or takes it out again (`by` -1).
    fn count(&mut self, job: &JobRef, entry: &Entry, by: isize) {
        if entry.phase == Phase::Waiting {
            let alike = (Likeness::of(&entry.details), entry.is_matched, job.clone());
            _ = if by > 0 {
                self.by_likeness.insert(alike)
            } else {
                self.by_likeness.remove(&alike)
            };
        }
        if entry.needs_runner() {
            self.count_in(self.route(job, &entry.details), job, entry, by);
        }
    }

    fn count_in(&mut self, key: Option<SetKey>, job: &JobRef, entry: &Entry, by: isize) {
        let labels = &entry.details.labels;
        let matches = |it: &Destination| it.route.matches(&job.host, &entry.details);
        let Some(key) = key else {
            self.unrouted = self.unrouted.saturating_add_signed(by);
            return;
        };
        if entry.stalled {
            // A `queued` event does not say which runner group the job needs, so all may try.
            let all = self.destinations.iter().filter(|(_, it)| matches(it));
            for key in Vec::from_iter(all.map(|(key, _)| key.clone())) {
                self.count_at(key, labels, Place::StalledAnywhere, by);
            }
            return self.count_at(key, labels, Place::Stalled, by);
        }
        let overflow =
            self.destinations[&key].overflow.as_ref().and_then(|to| self.destinations.get(to));
        let may_overflow = overflow.is_some_and(|to| matches(to) && to.route.labels.cover(labels));
        self.count_at(
            key,
            labels,
            Place::Waiting { job: (entry.since, job.clone()), may_overflow },
            by,
        );
    }

    fn count_at(&mut self, key: SetKey, labels: &Labels, place: Place, by: isize) {
        if self.as_size(&key, labels).is_some() {
            self.sized.entry(key.clone()).or_default().count(labels, place, by);
            self.changed_sizes.insert((key.clone(), labels.clone()));
        } else {
            self.queues.entry(key.clone()).or_default().count(place, by);
        }
        self.changed.insert(key);
    }
}
