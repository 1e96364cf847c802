//! GitHub: jobs, runners, and the deliveries that it sends or fails to.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use startline_model::{
    Fact, Job, Labels, ListedRunner, Removal, RunnerName, SetKey, payload::WorkflowJob,
};
use startline_sweeper::deliveries::Entry;

use crate::{
    equipped::TOO_LARGE,
    limits::Account,
    service::Sources,
    workflows::Stages,
    world::{HOST, World},
};

/// Only this group admits this repository, and it admits no other.
pub const RESTRICTED_GROUP: &str = "restricted";
pub const RESTRICTED_REPOSITORY: &str = "acme/payments";
/// An offer that its runner has not acquired goes back to the queue after this many seconds.
const OFFER_LIFETIME: f64 = 60.0;

#[derive(Clone, Debug)]
pub struct JobSpec {
    pub repository: &'static str,
    pub labels: Labels,
    /// The number of its workflow.
    pub workflow: usize,
    /// About how many seconds it runs, and a seed for how many exactly, so that every policy meets
    /// the same jobs. Without them, it is left to chance.
    pub length: Option<(f64, u64)>,
    pub fails: bool,
}

impl JobSpec {
    pub fn new(repository: &'static str, labels: &[&str]) -> Self {
        Self {
            repository,
            labels: labels.iter().collect(),
            workflow: 0,
            length: None,
            fails: false,
        }
    }
}

#[derive(Debug)]
pub struct JobState {
    pub spec: JobSpec,
    pub run: u64,
    pub queued: Timestamp,
    pub status: &'static str,
    pub conclusion: Option<&'static str>,
    pub runner: Option<(RunnerName, Timestamp)>,
}

pub struct Runner {
    id: u64,
    key: SetKey,
    scale_set: Option<u64>,
    /// In place of its set's.
    labels: Option<Labels>,
    pub online: bool,
    /// The job that it was offered, or runs.
    job: Option<u64>,
    /// From when on the REST API calls it busy, which can be minutes into its job.
    busy_from: Option<Timestamp>,
}

#[derive(Default)]
pub struct Github {
    pub jobs: BTreeMap<u64, JobState>,
    pub jobs_to_come: usize,
    /// The runs in stages: how many jobs of the present one are open, and what follows.
    pub staged: BTreeMap<u64, (usize, Stages)>,
    pub open: BTreeSet<u64>,
    /// The queued jobs that a runner may be given.
    pub takeable: BTreeSet<u64>,
    pub runners: BTreeMap<RunnerName, Runner>,
    /// Oldest first.
    pub deliveries: Vec<(Entry, Fact)>,
    pub hourly_limit: Option<u32>,
    pub accounts: [Account; 2],
    /// When a lasting fault last struck a call to GitHub.
    pub last_spoiled_call: Timestamp,
    pub webhook_down_until: Timestamp,
    last_id: u64,
}

impl Github {
    pub fn read(&self, id: u64) -> WorkflowJob {
        let job = &self.jobs[&id];
        WorkflowJob {
            id,
            run_id: Some(job.run),
            status: Some(job.status.into()),
            conclusion: job.conclusion.map(Into::into),
            workflow_name: Some(job.spec.workflow.to_string()),
            labels: Some(job.spec.labels.as_slice().into()),
            runner_name: job.runner.as_ref().map(|(name, _)| name.to_string()),
            started_at: job.runner.as_ref().map(|(_, started)| *started),
            ..WorkflowJob::default()
        }
    }

    /// A name that is taken is freed first, as the real client does after a 409.
    pub fn register(
        &mut self,
        name: &RunnerName,
        key: &SetKey,
        (scale_set, labels): (Option<u64>, Option<Labels>),
    ) -> u64 {
        let id = self.new_id();
        self.runners.insert(
            name.clone(),
            Runner {
                id,
                key: key.clone(),
                scale_set,
                labels,
                online: false,
                job: None,
                busy_from: None,
            },
        );
        id
    }

    pub fn deregister(&mut self, name: &RunnerName, now: Timestamp) -> Removal {
        match self.runners.get(name) {
            None => Removal::Absent,
            Some(runner) if runner.shows_busy(now) => Removal::Busy,
            Some(_) => {
                self.runners.remove(name);
                Removal::Removed
            }
        }
    }

    /// Whether the config with this id still works.
    pub fn knows(&self, name: &RunnerName, id: u64) -> bool {
        self.runners.get(name).is_some_and(|runner| runner.id == id)
    }

    pub fn list(&self, now: Timestamp) -> Vec<ListedRunner> {
        self.runners.keys().filter_map(|name| self.look_up(name, now)).collect()
    }

    pub fn look_up(&self, name: &RunnerName, now: Timestamp) -> Option<ListedRunner> {
        let runner = self.runners.get(name)?;
        let (id, online, busy) = (runner.id, runner.online, runner.shows_busy(now));
        Some(ListedRunner { id, name: name.to_string(), online, busy })
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Runner {
    fn shows_busy(&self, now: Timestamp) -> bool {
        self.busy_from.is_some_and(|from| from <= now)
    }
}

impl World {
    pub fn begin_run(&mut self, spec: &JobSpec, size: usize) {
        let run = self.github.new_id();
        self.add_jobs(run, spec, size);
    }

    pub fn add_jobs(&mut self, run: u64, spec: &JobSpec, size: usize) {
        let [gated, held, cancelled] =
            [8.0, 8.0, 10.0].map(|it| !self.has_only_plain_jobs && self.chance(it));
        for index in 0..size as u64 {
            let id = self.github.new_id();
            let spec = JobSpec {
                length: spec.length.map(|(usual, seed)| (usual, seed ^ index)),
                ..spec.clone()
            };
            let job = JobState {
                spec: spec.clone(),
                run,
                queued: self.now,
                status: "",
                conclusion: None,
                runner: None,
            };
            self.github.jobs.insert(id, job);
            self.github.open.insert(id);
            self.github.jobs_to_come -= 1;
            self.note("jobs", format_args!("{id} {spec:?}"));
            if gated && self.chance(50.0) {
                self.announce(id, "queued");
            }
            self.announce(id, if gated { "waiting" } else { "queued" });
            let wait = if gated || held { 60.0..=1200.0 } else { 0.0..=1.0 };
            self.after(wait, move |world| world.release(id));
            if cancelled || spec.labels.contains("ubuntu-latest") || spec.labels.contains(TOO_LARGE)
            {
                self.after(0.0..=120.0, move |world| {
                    if world.github.jobs[&id].runner.is_none() {
                        world.end_job(id, "jobs cancelled or run elsewhere");
                    }
                });
            }
        }
    }

    /// An approval or `max-parallel` lets the job go.
    fn release(&mut self, id: u64) {
        match self.github.jobs[&id].status {
            "completed" => return,
            "waiting" => self.announce(id, "queued"),
            _ => {}
        }
        self.github.takeable.insert(id);
        self.hand_out_jobs();
    }

    pub fn set_online(&mut self, name: &RunnerName, online: bool) {
        if let Some(runner) = self.github.runners.get_mut(name) {
            runner.online = online;
            self.after(0.0..=2.0, Self::hand_out_jobs);
        }
    }

    /// Whether a runner of this set could run the job.
    pub fn covers(&self, key: &SetKey, id: u64) -> bool {
        self.covers_with(key, None, id)
    }

    fn covers_with(&self, key: &SetKey, own: Option<&Labels>, id: u64) -> bool {
        let (route, group, _) = &self.cluster.kinds[key];
        let JobSpec { repository, labels, .. } = &self.github.jobs[&id].spec;
        own.unwrap_or(&route.labels).cover(labels)
            && group.is_some() == (*repository == RESTRICTED_REPOSITORY)
            && route.url.covers(HOST, &Job { repository: (*repository).into(), ..Job::default() })
    }

    /// Any idle runner gets any job that it covers, in no particular order.
    pub fn hand_out_jobs(&mut self) {
        self.assign_jobs();
        let is_idle = |(_, runner): &(&RunnerName, &Runner)| runner.online && runner.job.is_none();
        let idle = self.github.runners.iter().filter(is_idle);
        let mut idle: Vec<_> = idle
            .map(|(name, runner)| (name.clone(), runner.key.clone(), runner.scale_set))
            .collect();
        if !self.is_uneventful {
            self.rng.shuffle(&mut idle);
        }
        for (name, key, scale_set) in idle {
            let takes_oldest = self.is_uneventful || self.rng.bool();
            let own = self.github.runners[&name].labels.as_ref();
            let covers = |id: &&u64| {
                self.service.allows(scale_set, **id) && self.covers_with(&key, own, **id)
            };
            let mut jobs = self.github.takeable.iter().filter(covers);
            let Some(&id) = (if takes_oldest { jobs.next() } else { jobs.next_back() }) else {
                continue;
            };
            self.github.takeable.remove(&id);
            self.github.runners.entry(name.clone()).and_modify(|runner| runner.job = Some(id));
            self.offer_job(name, id);
        }
    }

    /// Gives the job to the runner that was offered it, unless it was cancelled meanwhile.
    pub fn acquire(&mut self, name: &RunnerName, id: u64) -> bool {
        let lag = if self.fault("busy flags that lag", 30.0) { 25.0..=200.0 } else { 0.0..=2.0 };
        let (now, busy_from) = (self.now, self.now + self.span(lag));
        let runner = self.github.runners.get_mut(name).filter(|_| self.github.open.contains(&id));
        let Some(runner) = runner else { return false };
        runner.busy_from = Some(busy_from);
        let scale_set = runner.scale_set;
        self.github.jobs.entry(id).and_modify(|job| job.runner = Some((name.clone(), now)));
        self.announce(id, "in_progress");
        self.report_start(id, scale_set);
        true
    }

    pub fn let_offer_expire(&mut self, name: RunnerName, id: u64) {
        self.after(OFFER_LIFETIME..=OFFER_LIFETIME, move |world| {
            world.github.runners.entry(name).and_modify(|runner| runner.job = None);
            if world.github.open.contains(&id) {
                world.note("offers that expired", format_args!("{id}"));
                world.github.takeable.insert(id);
            }
            world.hand_out_jobs();
        });
    }

    pub fn end_job(&mut self, id: u64, how: &'static str) {
        if !self.github.open.remove(&id) {
            return;
        }
        self.note(how, format_args!("{id}"));
        self.github.takeable.remove(&id);
        if let Some((name, _)) = &self.github.jobs[&id].runner {
            self.github.runners.remove(name);
        }
        let job = self.github.jobs.get_mut(&id).expect("a job");
        let conclusion = match how {
            "jobs run" if !job.spec.fails => "success",
            _ if job.runner.is_some() => "failure",
            _ => "cancelled",
        };
        job.conclusion = Some(conclusion);
        let run = job.run;
        self.announce(id, "completed");
        self.release_assignment(id);
        self.job_of_run_ended(run, conclusion == "success");
    }

    fn announce(&mut self, id: u64, status: &'static str) {
        self.github.jobs.entry(id).and_modify(|job| job.status = status);
        self.say(format_args!("job {id} is {status} {:?}", self.github.jobs[&id].runner));
        let fact = self.github.read(id).as_read(HOST, self.github.jobs[&id].spec.repository, None);
        let is_cut_off =
            self.sources == Sources::Listener || self.now < self.github.webhook_down_until;
        if is_cut_off || self.fault("deliveries never sent", 4.0) {
            return;
        }
        if self.fault("deliveries repeated", 5.0) {
            let fact = fact.clone();
            self.after(0.0..=1500.0, move |world| world.store(&fact));
        }
        let delay = if self.fault("deliveries late", 5.0) { 10.0..=600.0 } else { 0.1..=3.0 };
        self.after(delay, move |world| world.deliver(fact, status));
    }

    fn deliver(&mut self, fact: Fact, action: &str) {
        let failed = self.fault("deliveries failed", 6.0);
        if !failed {
            self.store(&fact);
        }
        let id = self.github.deliveries.len() as u64;
        let entry = Entry {
            id,
            guid: id.to_string(),
            delivered_at: self.now,
            redelivery: false,
            status: if failed { "timed out" } else { "OK" }.into(),
            event: "workflow_job".into(),
            action: Some(action.into()),
        };
        self.github.deliveries.push((entry, fact));
    }
}
