//! The jobs that running workflows are about to add.
//!
//! GitHub announces a job only once its `needs` are done. But the last runs of the same workflow
//! tell how many jobs follow, and when. Each of them casts a vote, and the median counts, so one odd
//! run changes nothing and a changed workflow is known after three.

mod memory;
mod run;
mod store;
mod votes;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use startline_model::{Job, JobRef, Labels, SetKey, size::Size, text::digest};

use crate::{
    clock::Clock,
    input::Claim,
    jobs::Jobs,
    spare::{ExpectedJobs, RunRef},
    step::Step,
    work_queue::WorkQueue,
};
use memory::{Memory, Stage};
use run::{Run, TOGETHER, Wave};
use store::Store;
use votes::{Change, Votes};

/// How long a run without an open job is followed. It may be at work on runners that are not ours.
const MAX_IDLE: SignedDuration = SignedDuration::from_mins(15);

/// GitHub's host, and the run's id.
type RunId = (String, u64);

/// It sees all of a namespace's jobs, since one set's job may lead to another's.
#[derive(Debug)]
pub struct Forecast {
    /// Of earlier runs we may have missed the beginning, and an earlier leader may have learnt them.
    began: Timestamp,
    /// The sets that hold placeholders for expected jobs, and how long beforehand.
    leads: BTreeMap<SetKey, SignedDuration>,
    runs: BTreeMap<RunId, Followed>,
    queue: WorkQueue<RunId>,
    expected: BTreeMap<SetKey, BTreeMap<RunId, Vec<Change>>>,
    memory: Memory,
    store: Store,
}

#[derive(Debug)]
struct Followed {
    /// Any of its jobs, which stands for the others in routing.
    job: (JobRef, Job),
    workflow: String,
    run: Run,
    is_learnt: bool,
    expected_in: Vec<SetKey>,
}

/// The events.
impl Forecast {
    pub fn new(jobs: &Jobs, now: Timestamp) -> Self {
        let (leads, runs, queue, expected, memory, store) = Default::default();
        let mut forecast = Self { began: now, leads, runs, queue, expected, memory, store };
        jobs.all().for_each(|job| forecast.observe(job, jobs));
        forecast
    }

    /// The sets have changed, so any job may be routed elsewhere.
    pub fn serve(&mut self, leads: BTreeMap<SetKey, SignedDuration>) {
        if !leads.keys().eq(self.leads.keys()) && !self.leads.is_empty() {
            self.store.memory_changed();
        }
        self.leads = leads;
        self.queue.add(self.runs.keys().cloned());
    }

    /// Call it after the job's target has changed.
    pub fn observe(&mut self, job: &JobRef, jobs: &Jobs) {
        // A listener's record comes only after its job, and has none of its times.
        let known =
            jobs.course(job).filter(|(_, course)| job.has_github_id() && course.queued.is_some());
        let Some((details, course)) = known else { return };
        let Some(id) = details.run_id.map(|run| (job.host.clone(), run)) else { return };
        let followed = self.runs.entry(id.clone()).or_insert_with(|| Followed {
            job: (job.clone(), details.clone()),
            workflow: digest(
                [&*job.host, &details.repository, details.workflow.as_deref().unwrap_or_default()],
                12,
            ),
            run: Run::default(),
            is_learnt: false,
            expected_in: Vec::new(),
        });
        followed.run.observe(job.id, &details.labels, course);
        followed.is_learnt &= course.ended.is_some();
        self.queue.add([id]);
    }

    /// Call it before the job's target is forgotten.
    pub fn forget(&mut self, job: &JobRef, jobs: &Jobs, now: Timestamp) {
        let id =
            jobs.course(job).and_then(|(details, _)| Some((job.host.clone(), details.run_id?)));
        if let Some((followed, id)) = id.and_then(|id| Some((self.runs.get_mut(&id)?, id))) {
            followed.run.give_up(job.id, now);
            self.queue.add([id]);
        }
    }

    pub fn read(&mut self, text: Option<String>, now: Timestamp) {
        self.store.read(text.is_some(), now);
        self.memory.restore(&text.unwrap_or_default());
        self.queue.add(self.runs.keys().cloned());
    }

    pub fn written(&mut self, is_done: bool, now: Timestamp) {
        self.store.written(is_done, now);
    }
}

/// The reconcile.
impl Forecast {
    /// Returns the sets whose expected jobs may have changed.
    pub fn update(&mut self, jobs: &Jobs, clock: &mut Clock) -> BTreeSet<SetKey> {
        let mut changed = BTreeSet::new();
        self.queue.advance_to(clock.now());
        while let Some(id) = self.queue.pop() {
            let Some(mut followed) = self.runs.remove(&id) else { continue };
            for key in followed.expected_in.drain(..) {
                self.expected.entry(key.clone()).or_default().remove(&id);
                changed.insert(key);
            }
            let mut own = Clock::new(clock.now());
            let is_idle_for = |span, clock: &mut Clock| {
                followed.run.idle_since().is_some_and(|since| clock.reached(since + span))
            };
            if is_idle_for(MAX_IDLE, &mut own) {
                self.queue.remove(&id);
                continue;
            }
            if !followed.run.has_failed() {
                let waves = followed.run.waves();
                if !followed.is_learnt && is_idle_for(TOGETHER, &mut own) {
                    followed.is_learnt = true;
                    self.learn(&id, &followed, &waves, jobs);
                }
                for (key, expected) in self.expect(&id, &followed, &waves, (jobs, &mut own)) {
                    self.expected
                        .entry(key.clone())
                        .or_default()
                        .entry(id.clone())
                        .or_default()
                        .push(expected);
                    followed.expected_in.push(key.clone());
                    changed.insert(key);
                }
            }
            self.queue.requeue_at(&id, own.next_deadline());
            self.runs.insert(id, followed);
        }
        self.expected.retain(|_, runs| !runs.is_empty());
        clock.requeue_at(self.queue.next_deadline());
        changed
    }

    fn learn(&mut self, (_, run): &RunId, followed: &Followed, waves: &[Wave], jobs: &Jobs) {
        // The API server's stamps are cut to the second.
        if waves.first().is_none_or(|it| it.queued().as_second() < self.began.as_second()) {
            return;
        }
        let mut stages = run::stages(waves);
        let is_foreseen =
            |it: &Stage| it.queued > 0 && self.place(followed, &it.labels, jobs).is_some();
        stages.truncate(stages.iter().rposition(is_foreseen).map_or(0, |last| last + 1));
        if self.memory.learn(&followed.workflow, *run, stages) {
            self.store.memory_changed();
            let alike = self
                .runs
                .iter()
                .filter(|(_, it)| it.workflow == followed.workflow && !it.is_learnt);
            self.queue.add(alike.map(|(id, _)| id.clone()));
        }
    }

    fn expect(
        &self,
        (_, id): &RunId,
        followed: &Followed,
        waves: &[Wave],
        (jobs, clock): (&Jobs, &mut Clock),
    ) -> Vec<(SetKey, Change)> {
        let others =
            self.memory.runs_of(&followed.workflow).iter().filter(|(other, _)| other != id);
        let (voters, mut votes) = (others.clone().count(), BTreeMap::<_, Votes>::new());
        for (voter, (_, stages)) in others.enumerate() {
            for ahead in run::ahead(waves, stages, clock.now()) {
                if let Some((key, size)) = self.place(followed, ahead.labels, jobs)
                    && ahead.counts(self.leads[&key], clock)
                {
                    votes
                        .entry((key, size, ahead.are_leaving))
                        .or_default()
                        .add(voter, ahead.jobs, ahead.at);
                }
            }
        }
        let (_, job) = &followed.job;
        let median = |((key, size, are_leaving), votes): ((SetKey, Size, bool), Votes)| {
            let (jobs, at) = votes.median(voters)?;
            let run = RunRef { repository: job.repository.clone(), id: *id };
            let workflow = job.workflow.clone().unwrap_or_default();
            Some((
                key,
                Change { jobs: ExpectedJobs { run, workflow, size, jobs }, are_leaving, at },
            ))
        };
        votes.into_iter().filter_map(median).collect()
    }

    /// Where a job of the run with these labels would go, if that set holds placeholders for it.
    fn place(&self, followed: &Followed, labels: &Labels, jobs: &Jobs) -> Option<(SetKey, Size)> {
        let (job, details) = &followed.job;
        let key = jobs.route(job, &Job { labels: labels.clone(), ..details.clone() })?;
        self.leads.get(&key)?;
        let size = jobs.destination(&key)?.route.size(labels).and_then(Result::ok);
        Some((key, size.unwrap_or_default()))
    }

    /// `claim_of` gives a set's Lease.
    pub fn next_step<'a>(
        &mut self,
        claim_of: impl Fn(&SetKey) -> Option<&'a Claim>,
        clock: &mut Clock,
    ) -> Option<Step> {
        let owners = || self.leads.keys().filter_map(claim_of).cloned().collect();
        self.store.next_step(&self.memory, owners, clock)
    }

    /// See [`votes::without_a_place`].
    pub fn expected(&self, key: &SetKey, idle: usize) -> Vec<ExpectedJobs> {
        votes::without_a_place(
            self.expected.get(key).into_iter().flat_map(BTreeMap::values).flatten(),
            idle,
        )
    }
}
