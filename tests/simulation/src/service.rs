//! GitHub's scale-set service: which scale set has which job, and what it says about that.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Job, JobChange, JobMessage, SetKey, Statistics};

use crate::world::World;

const ASSIGNMENT_LASTS: f64 = 300.0;
const MOST_LAPSES: u32 = 3;

/// What tells the sets of their jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sources {
    /// With the sweeper.
    #[default]
    Webhook,
    Listener,
    Both,
}

impl Sources {
    pub const ALL: [Self; 3] = [Self::Webhook, Self::Listener, Self::Both];

    pub fn name(self) -> &'static str {
        ["webhook", "listener", "both"][self as usize]
    }
}

#[derive(Default)]
pub struct ScaleSet {
    pub id: u64,
    pub capacity: usize,
    pub unsent: VecDeque<JobMessage>,
    /// The session of a listener that crashed lasts until then.
    pub held_until: Timestamp,
    assigned: BTreeSet<u64>,
    /// How many jobs it counts that it does not have.
    phantoms: usize,
}

#[derive(Default)]
pub struct Service {
    pub scale_sets: BTreeMap<SetKey, ScaleSet>,
    pub plain_runners_take_assigned_jobs: bool,
    /// It offers no job that is older than the scale set, or has lapsed three times.
    pub gives_jobs_up: bool,
    /// Its messages mostly come after the webhook's deliveries.
    pub is_slow: bool,
    down_until: Timestamp,
    holders: BTreeMap<u64, SetKey>,
    lapses: BTreeMap<u64, u32>,
}

impl Service {
    /// The most seconds that a message takes.
    pub fn delay(&self) -> f64 {
        if self.is_slow { 5.0 } else { 0.2 }
    }

    /// Whether a runner in this scale set, or in none, may be given the job.
    pub fn allows(&self, scale_set: Option<u64>, job: u64) -> bool {
        self.holders.get(&job).map(|key| self.scale_sets[key].id) == scale_set
            || (scale_set.is_none() && self.plain_runners_take_assigned_jobs)
    }
}

impl World {
    pub fn reach_service(&self) -> Result<(), CallError> {
        let is_up = self.service.down_until <= self.now;
        is_up.then_some(()).ok_or_else(|| CallError::Retry("the service is down".into()))
    }

    pub fn find_or_create_scale_set(&mut self, key: &SetKey) -> &mut ScaleSet {
        let id = self.github.new_id();
        self.service.scale_sets.entry(key.clone()).or_insert(ScaleSet { id, ..ScaleSet::default() })
    }

    /// Each free job goes to any scale set that matches it and has room.
    pub fn assign_jobs(&mut self) {
        if self.service.scale_sets.is_empty() {
            return;
        }
        let free = self.github.takeable.iter().filter(|id| !self.service.holders.contains_key(id));
        for id in Vec::from_iter(free.copied()) {
            let lapses = self.service.lapses.get(&id).copied().unwrap_or(0);
            let may_take = |(key, set): &(&SetKey, &ScaleSet)| {
                let is_given_up =
                    self.service.gives_jobs_up && (id < set.id || lapses >= MOST_LAPSES);
                set.assigned.len() < set.capacity && !is_given_up && self.covers(key, id)
            };
            let takers =
                self.service.scale_sets.iter().filter(may_take).map(|(key, _)| key.clone());
            let takers = Vec::from_iter(takers);
            let Some(key) = self.rng.choice(takers) else { continue };
            self.service.holders.insert(id, key.clone());
            self.service
                .scale_sets
                .entry(key.clone())
                .and_modify(|set| _ = set.assigned.insert(id));
            self.send_job_message(&key, JobChange::Assigned, id);
            self.lapse_after(ASSIGNMENT_LASTS, id, lapses);
        }
    }

    fn lapse_after(&mut self, seconds: f64, id: u64, lapses: u32) {
        self.after(seconds..=seconds, move |world| {
            let is_same = world.service.lapses.get(&id).copied().unwrap_or(0) == lapses;
            if !is_same
                || !world.service.holders.contains_key(&id)
                || world.github.jobs[&id].runner.is_some()
            {
                return;
            }
            if !world.github.takeable.contains(&id) {
                return world.lapse_after(60.0, id, lapses);
            }
            world.note("assignments that lapsed", format_args!("{id}"));
            world.service.lapses.insert(id, lapses + 1);
            world.release_assignment(id);
        });
    }

    /// `scale_set` is that of the runner which has taken the job.
    pub fn report_start(&mut self, id: u64, scale_set: Option<u64>) {
        let Some(key) = self.service.holders.get(&id).cloned() else { return };
        if scale_set != Some(self.service.scale_sets[&key].id) {
            return self.release_assignment(id);
        }
        self.send_job_message(&key, JobChange::Started, id);
        if self.fault("jobs called completed while they run", 1.0) {
            self.send_job_message(&key, JobChange::Completed, id);
        }
    }

    pub fn release_assignment(&mut self, id: u64) {
        let Some(key) = self.service.holders.remove(&id) else { return };
        self.service.scale_sets.entry(key.clone()).and_modify(|set| _ = set.assigned.remove(&id));
        self.send_job_message(&key, JobChange::Completed, id);
        self.after(0.0..=1.0, Self::hand_out_jobs);
    }

    fn send_job_message(&mut self, key: &SetKey, change: JobChange, id: u64) {
        let state = &self.github.jobs[&id];
        let job = Job {
            repository: state.spec.repository.into(),
            run_id: Some(state.run),
            labels: state.spec.labels.clone(),
            ..Job::default()
        };
        let (runner, started_at) =
            state.runner.as_ref().map(|(name, at)| (name.to_string(), *at)).unzip();
        let message = JobMessage {
            conclusion: None,
            change,
            id: format!("job-{id}"),
            job,
            runner,
            queued_at: Some(state.queued),
            started_at,
        };
        if !self.fault("job messages lost", 2.0) {
            self.service
                .scale_sets
                .entry(key.clone())
                .and_modify(|set| set.unsent.push_back(message));
        }
        self.wake_listener(key);
    }

    pub fn statistics(&self, key: &SetKey) -> Statistics {
        let set = &self.service.scale_sets[key];
        let running =
            set.assigned.iter().filter(|id| self.github.jobs[id].runner.is_some()).count();
        Statistics { available: 0, assigned: set.assigned.len() + set.phantoms, running }
    }

    /// None of these lasts into the calm.
    pub fn service_mishap(&mut self) {
        let Some(key) = self.rng.choice(self.service.scale_sets.keys()).cloned() else { return };
        let until = (self.now + self.span(30.0..=1200.0)).min(self.calm_from);
        match self.rng.u8(..4) {
            0 => {
                self.note("outages of the service", format_args!("until {until}"));
                self.service.down_until = until;
            }
            1 => {
                self.note("scale sets deleted", format_args!("{key}"));
                self.service.scale_sets.remove(&key);
                self.service.holders.retain(|_, holder| *holder != key);
                self.after(0.0..=1.0, Self::hand_out_jobs);
            }
            2 => {
                self.note("counts that stick", format_args!("{key} until {until}"));
                self.set_phantoms(&key, 3);
                self.at(until, move |world| world.set_phantoms(&key, 0));
            }
            _ => {
                self.note("outages of the webhook", format_args!("until {until}"));
                self.github.webhook_down_until = until;
            }
        }
    }

    fn set_phantoms(&mut self, key: &SetKey, count: usize) {
        self.service.scale_sets.entry(key.clone()).and_modify(|set| set.phantoms = count);
        self.wake_listener(key);
    }

    /// The sessions of an agent that crashed keep its successor out for a while.
    pub fn abandon_sessions(&mut self) {
        for key in std::mem::take(&mut self.agent.listeners).into_keys() {
            let until = self.now + SignedDuration::from_secs(50);
            self.service.scale_sets.entry(key).and_modify(|set| set.held_until = until);
        }
    }
}
