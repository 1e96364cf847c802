//! Workflow runs and their jobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::{Github, Runner, Step, Trigger, auth::owned, world::World};

/// Real job and run ids are past 32 bits.
pub(crate) const FIRST_ID: u64 = 50_000_000_000;

/// A job as a workflow file describes it.
#[derive(Clone, Debug, Default)]
pub struct JobSpec {
    pub name: String,
    pub labels: Vec<String>,
    /// The group in `runs-on`, which no event mentions.
    pub group: Option<String>,
    /// Waits for [`Github::approve`].
    pub gated: bool,
    /// Completes at once, with no `queued` event.
    pub skipped: bool,
    /// Succeeds after running this long. Without it, the job runs until [`Github::finish`].
    pub duration: Option<Duration>,
    /// What a real runner does in place of waiting for one of those two.
    pub steps: Vec<Step>,
    /// The image in which a real runner runs the steps.
    pub container: Option<String>,
}

impl JobSpec {
    pub fn new(labels: &[&str]) -> Self {
        Self { name: "build".into(), labels: owned(labels), ..Self::default() }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn in_group(self, group: &str) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    pub fn gated(self) -> Self {
        Self { gated: true, ..self }
    }

    pub fn skipped(self) -> Self {
        Self { skipped: true, ..self }
    }

    pub fn lasting(self, duration: Duration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    pub fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Adds a `run:` step.
    pub fn running(self, script: &str) -> Self {
        self.step(Step::Run(script.into()))
    }

    pub fn in_container(self, image: &str) -> Self {
        Self { container: Some(image.into()), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Waiting,
    Queued,
    InProgress,
    Completed,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Queued => "queued",
            Self::InProgress => "in_progress",
            Self::Completed => "completed",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: u64,
    pub run: u64,
    pub attempt: u32,
    pub repo: String,
    pub spec: JobSpec,
    pub status: Status,
    pub conclusion: Option<&'static str>,
    pub runner_id: Option<u64>,
    pub runner_name: Option<String>,
    pub runner_group: Option<(u64, String)>,
    /// Its runner was stopped or vanished while it ran.
    pub killed: bool,
    /// It was killed because someone deleted its runner's registration.
    pub lost_its_registration: bool,
    /// The log of each of its steps, as a real runner uploaded it.
    pub step_logs: Vec<String>,
    /// [`Github::finish`] was called while a real runner had it.
    pub(crate) may_finish: bool,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
}

pub(crate) struct Run {
    pub id: u64,
    pub repo: String,
    pub attempt: u32,
    pub jobs: Vec<u64>,
    pub branch: String,
    pub trigger: Trigger,
    pub is_cancelled: bool,
    pub max_parallel: Option<usize>,
    /// Ended without its jobs being told.
    pub abandoned: bool,
    /// What it reads as, whatever its jobs do.
    pub shown_as: Option<&'static str>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Default)]
pub(crate) struct Jobs {
    pub all: BTreeMap<u64, Job>,
    pub runs: BTreeMap<u64, Run>,
    pub queued: BTreeSet<u64>,
    pub running: BTreeSet<u64>,
    pub dispatch_paused: bool,
    /// The names of runners that get no job.
    pub passed_over: BTreeSet<String>,
}

impl Jobs {
    pub fn get_mut(&mut self, id: u64) -> &mut Job {
        self.all.get_mut(&id).expect("no such job")
    }

    pub fn run_mut(&mut self, id: u64) -> &mut Run {
        self.runs.get_mut(&id).expect("no such run")
    }

    pub fn of_attempt(&self, run: &Run, attempt: u32) -> impl Iterator<Item = &Job> {
        run.jobs.iter().map(|id| &self.all[id]).filter(move |job| job.attempt == attempt)
    }

    pub fn run_status(&self, run: &Run) -> Status {
        let any = |status| self.of_attempt(run, run.attempt).any(|job| job.status == status);
        match (any(Status::InProgress), any(Status::Queued), any(Status::Waiting)) {
            _ if run.abandoned => Status::Completed,
            (true, _, _) => Status::InProgress,
            (_, _, true) => Status::Waiting,
            (_, true, _) if any(Status::Completed) => Status::InProgress,
            (_, true, _) => Status::Queued,
            _ => Status::Completed,
        }
    }

    pub fn shown_status(&self, run: &Run) -> &'static str {
        run.shown_as.unwrap_or_else(|| self.run_status(run).as_str())
    }

    pub fn forget_repo(&mut self, repo: &str) {
        self.all.retain(|_, job| !job.repo.eq_ignore_ascii_case(repo));
        self.runs.retain(|_, run| !run.repo.eq_ignore_ascii_case(repo));
        self.queued.retain(|id| self.all.contains_key(id));
        self.running.retain(|id| self.all.contains_key(id));
    }
}

impl World {
    fn add_job(&mut self, run: u64, spec: JobSpec) -> u64 {
        let (skipped, gated) = (spec.skipped, spec.gated);
        let id = self.create_job(run, spec);
        if skipped {
            self.complete(id, "skipped");
        } else if gated {
            let announced = if self.options.quirks.gate_opens_as_queued {
                Status::Queued
            } else {
                Status::Waiting
            };
            self.set_status(id, announced, "queued");
            self.set_status(id, Status::Waiting, "waiting");
        } else {
            self.set_status(id, Status::Queued, "queued");
        }
        id
    }

    fn create_job(&mut self, run: u64, spec: JobSpec) -> u64 {
        let (id, created_at) = (FIRST_ID + self.next_id(), self.now());
        let run = self.jobs.run_mut(run);
        run.jobs.push(id);
        let job = Job {
            id,
            run: run.id,
            attempt: run.attempt,
            repo: run.repo.clone(),
            spec,
            status: Status::Queued,
            conclusion: None,
            runner_id: None,
            runner_name: None,
            runner_group: None,
            killed: false,
            lost_its_registration: false,
            step_logs: Vec::new(),
            may_finish: false,
            created_at,
            started_at: None,
            completed_at: None,
        };
        self.jobs.all.insert(id, job);
        id
    }

    pub fn set_status(&mut self, id: u64, status: Status, action: &'static str) {
        let now = self.now();
        let job = self.jobs.get_mut(id);
        job.status = status;
        let run = job.run;
        self.jobs.run_mut(run).updated_at = now;
        for (index, holds) in
            [(&mut self.jobs.queued, Status::Queued), (&mut self.jobs.running, Status::InProgress)]
        {
            if status == holds {
                index.insert(id);
            } else {
                index.remove(&id);
            }
        }
        self.announce(id, action);
        self.report_to_scale_set(id);
    }

    pub fn complete(&mut self, id: u64, conclusion: &'static str) {
        let now = self.now();
        let job = self.jobs.get_mut(id);
        if job.status == Status::Completed {
            return;
        }
        (job.conclusion, job.completed_at) = (Some(conclusion), Some(now));
        if let Some(runner) = job.runner_id.filter(|_| !self.options.quirks.keeps_used_runners) {
            self.runners.remove(runner);
        }
        self.set_status(id, Status::Completed, "completed");
    }

    /// The real runner that is at work on the job, and will say how it ends.
    fn real_runner_of(&self, job: &Job) -> Option<&Runner> {
        self.runners.live.get(&job.runner_id?).filter(|runner| runner.is_real() && !job.killed)
    }

    pub fn jobs_due(&self) -> Vec<u64> {
        let due = |job: &Job| {
            let is_over = job.started_at? + job.spec.duration? <= self.now();
            Some(is_over && !job.killed && self.real_runner_of(job).is_none())
        };
        self.jobs
            .running
            .iter()
            .copied()
            .filter(|id| due(&self.jobs.all[id]) == Some(true))
            .collect()
    }

    /// Starts the run's next attempt, and returns the ids of the jobs that run again.
    pub fn rerun(&mut self, run: u64, is_meant: impl Fn(&Job) -> bool) -> Vec<u64> {
        let old = &self.jobs.runs[&run];
        let jobs: Vec<Job> = self.jobs.of_attempt(old, old.attempt).cloned().collect();
        self.jobs.run_mut(run).attempt += 1;
        let (meant, others): (Vec<_>, Vec<_>) = jobs.into_iter().partition(is_meant);
        for job in others {
            let conclusion = job.conclusion.unwrap_or("success");
            if self.options.quirks.rerun_keeps_passed_ids && conclusion == "success" {
                self.announce(job.id, "completed");
            } else {
                let copy = self.create_job(run, job.spec);
                self.jobs.get_mut(copy).started_at = job.started_at;
                self.complete(copy, conclusion);
            }
        }
        meant.into_iter().map(|job| self.add_job(run, job.spec)).collect()
    }
}

impl Github {
    /// Queues one job in a run of its own, and returns the job's id.
    pub fn queue(&self, repo: &str, labels: &[&str]) -> u64 {
        self.queue_job(repo, JobSpec::new(labels))
    }

    pub fn queue_job(&self, repo: &str, spec: JobSpec) -> u64 {
        self.add_job(self.start_run(repo), spec)
    }

    /// Starts a run, as a push does. Give it jobs with [`Github::add_job`], now or later.
    pub fn start_run(&self, repo: &str) -> u64 {
        self.shared.update(|world| {
            let (id, now) = (FIRST_ID + world.next_id(), world.now());
            let repo = world.repo_mut(repo);
            repo.pushed_at = now;
            let run = Run {
                id,
                repo: repo.full_name.clone(),
                attempt: 1,
                jobs: Vec::new(),
                branch: "main".into(),
                trigger: Trigger::Push,
                is_cancelled: false,
                max_parallel: None,
                abandoned: false,
                shown_as: None,
                created_at: now,
                updated_at: now,
            };
            world.jobs.runs.insert(id, run);
            id
        })
    }

    pub fn add_job(&self, run: u64, spec: JobSpec) -> u64 {
        self.shared.update(|world| world.add_job(run, spec))
    }

    /// Holds jobs back without saying so: they are announced, and read, as queued.
    pub fn set_max_parallel(&self, run: u64, most: Option<usize>) {
        self.shared.update(|world| world.jobs.run_mut(run).max_parallel = most);
    }

    pub fn approve(&self, job: u64) {
        assert_eq!(self.job(job).status, Status::Waiting, "job {job} is not at a gate");
        self.shared.update(|world| world.set_status(job, Status::Queued, "queued"));
    }

    /// Ends the job with success: on the stand-in at once, on a real runner through
    /// [`Step::UntilFinished`].
    pub fn finish(&self, job: u64) {
        self.shared.update(|world| match world.real_runner_of(&world.jobs.all[&job]) {
            Some(_) => world.jobs.get_mut(job).may_finish = true,
            None => world.complete(job, "success"),
        });
    }

    pub fn cancel(&self, job: u64) {
        self.shared.update(|world| {
            match world.real_runner_of(&world.jobs.all[&job]).map(|runner| runner.id) {
                Some(runner) => world.runners.known_mut(runner).must_cancel = true,
                None => world.complete(job, "cancelled"),
            }
        });
    }

    pub fn conclude(&self, job: u64, conclusion: &'static str) {
        self.shared.update(|world| world.complete(job, conclusion));
    }

    /// Ends the run but leaves its jobs as they read now. None of them will ever start.
    pub fn abandon_run(&self, run: u64) {
        self.shared.update(|world| world.jobs.run_mut(run).abandoned = true);
    }

    /// Has the run end as cancelled. Its jobs must be ended apart from that.
    pub fn cancel_run(&self, run: u64) {
        self.shared.update(|world| world.jobs.run_mut(run).is_cancelled = true);
    }

    pub fn set_branch(&self, run: u64, branch: &str) {
        self.shared.update(|world| world.jobs.run_mut(run).branch = branch.into());
    }

    /// Gives the run a status of its own, such as `pending`, or `queued` though it has no jobs.
    pub fn show_run_as(&self, run: u64, status: Option<&'static str>) {
        self.shared.update(|world| world.jobs.run_mut(run).shown_as = status);
    }

    /// Starts the run's next attempt, and returns the ids of the jobs that run again.
    pub fn rerun_failed(&self, run: u64) -> Vec<u64> {
        self.shared.update(|world| world.rerun(run, |job| job.conclusion != Some("success")))
    }

    pub fn job(&self, id: u64) -> Job {
        self.shared.read(|world| world.jobs.all[&id].clone())
    }

    pub fn jobs(&self) -> Vec<Job> {
        self.shared.read(|world| world.jobs.all.values().cloned().collect())
    }
}
