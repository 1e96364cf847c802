//! The planner's part in headroom, sizes and caches: what crosses from one set to another.

use std::{collections::BTreeMap, mem::take};

use jiff::Timestamp;
use startline_model::{JobRef, Labels, RunnerName, SetKey};

use super::Planner;
use crate::{
    clock::Clock,
    forecast::Forecast,
    spare::{ExpectedJobs, SpareReport},
    step::Step,
};

impl Planner {
    /// The placeholders and caches of the ScaleSet with this name, if it holds its key.
    pub fn spare_report(&self, name: &str) -> Option<SpareReport> {
        let key = &self.specs.get(name)?.route.key;
        let set = self.sets.get(key).filter(|_| self.holder(key) == Some(name))?;
        Some(set.spare_report(self.expected(key)))
    }

    /// The labels of the job that chose the runner's size. It is registered with these alone.
    pub fn runs_on(&self, key: &SetKey, name: &RunnerName) -> Option<&Labels> {
        self.sets.get(key)?.runner(name)?.runs_on()
    }

    /// The volumes that the runner's pod gets, each after its cache's name.
    pub fn volumes_of(&self, key: &SetKey, name: &RunnerName) -> Vec<(String, String)> {
        self.sets.get(key).map(|set| set.volumes_of(name)).unwrap_or_default()
    }

    /// How many runners that could take this waiting job are starting, and how many are idle.
    pub fn runners_for(&self, job: &JobRef) -> Option<(usize, usize)> {
        let (details, _) = self.jobs.course(job)?;
        let key = self.jobs.route(job, details)?;
        Some(self.sets.get(&key)?.runners_for(self.jobs.as_size(&key, &details.labels)))
    }

    pub(super) fn expected(&self, key: &SetKey) -> Vec<ExpectedJobs> {
        let both = self.forecast.as_ref().zip(self.sets.get(key));
        both.map(|(forecast, set)| forecast.expected(key, set.demand().kept_idle()))
            .unwrap_or_default()
    }

    /// There is a forecast while some set's headroom can grow.
    pub(super) fn serve_headroom(&mut self, now: Timestamp) {
        let leads = BTreeMap::from_iter(self.sets.iter().filter_map(|(key, set)| {
            let headroom = set.setup().policy()?.headroom.filter(|it| it.max > it.min)?;
            Some((key.clone(), headroom.lead))
        }));
        if leads.is_empty() {
            self.forecast = None;
        } else {
            self.forecast.get_or_insert_with(|| Forecast::new(&self.jobs, now).into()).serve(leads);
        }
    }

    /// Queues the sets whose sized or expected jobs have changed.
    pub(super) fn pass_on_demand(&mut self, clock: &mut Clock) {
        for (key, labels) in self.jobs.take_changed_sizes() {
            self.enqueue(&key).sized_queue_changed(labels);
        }
        if let Some(forecast) = &mut self.forecast {
            self.queue.add(forecast.update(&self.jobs, clock));
        }
    }

    pub(super) fn keep_forecast(&mut self, clock: &mut Clock) -> Option<Step> {
        self.forecast.as_mut()?.next_step(|key| self.sets.get(key)?.setup().lease().claim(), clock)
    }

    /// The quota is the namespace's, so every set's placeholders go.
    pub(super) fn quota_refused(&mut self, refused: &SetKey, now: Timestamp) {
        for (key, set) in self.sets.iter_mut().filter(|(_, set)| set.has_headroom()) {
            set.placeholders_mut().give_way(now);
            self.queue.add([key.clone()]);
            self.refused_by_quota.insert(refused.clone());
        }
    }

    pub(super) fn placeholder_deleted(&mut self, key: &SetKey, name: &str, now: Timestamp) {
        self.enqueue(key).placeholders_mut().deleted(name);
        for key in take(&mut self.refused_by_quota) {
            self.enqueue(&key).quota_freed(now);
        }
    }
}
