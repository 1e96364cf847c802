//! How many runners a set starts, which one comes next, and who hears how the starts go.

use std::cmp::Reverse;

use jiff::Timestamp;
use startline_model::{CallError, Labels, Problem, RunnerName, budget::Wait, calls::ApiCall};

use super::ScaleSet;
use crate::{
    context::Context,
    jobs::Jobs,
    permits::Permit,
    runner::{Runner, registration::Registration, transition::Milestone},
};

impl ScaleSet {
    pub(super) fn wanted_starts(&self, cx: &mut Context) -> usize {
        let shortfall = self.demand.shortfall();
        if shortfall == 0 || !self.setup.can_start_runners() || !self.has_runner_name() {
            return 0;
        }
        if self.listener.as_ref().is_some_and(|listener| listener.holds_starts(cx)) {
            return 0;
        }
        shortfall.min(self.breaker.allowed_starts(
            &self.runners,
            self.demand.has_unexplained_exits(),
            cx.clock(),
        ))
    }

    /// Orders the sets' next starts: a job before an idle runner, then by priority, then the oldest
    /// job.
    pub fn urgency(&self, jobs: &Jobs, now: Timestamp) -> Option<(bool, i32, Reverse<Timestamp>)> {
        let (since, _) = self.next_start(jobs, now);
        Some((
            self.demand.has_jobs_without_runner(),
            self.setup.spec()?.route.priority,
            Reverse(since),
        ))
    }

    /// Since when the job has waited that the next runner is for, and its labels if it has a size.
    fn next_start(&self, jobs: &Jobs, now: Timestamp) -> (Timestamp, Option<&Labels>) {
        // The oldest jobs have the available runners, so the start is for the next.
        let since = jobs.queue(self.setup.key()).waiting_since(self.demand.available());
        let since = since.or_else(|| self.listener.as_ref()?.waiting_since()).unwrap_or(now);
        let sized = self.pools.next().filter(|_| self.demand.lacks_sized_runners());
        sized
            .filter(|(sized, _)| *sized <= since || !self.demand.has_unsized_jobs_without_runner())
            .map_or((since, None), |(since, labels)| (*since, Some(labels)))
    }

    /// Starts one of the runners that the reconcile asked for.
    pub fn start_runner(&mut self, cx: &mut Context) -> Result<(), Wait> {
        let size = self.next_start(cx.jobs(), cx.now()).1.cloned();
        // A scale set's labels are fixed.
        let scale_set = self.mix().next().filter(|_| size.is_none());
        let permit = self.setup.reserve(scale_set, self.demand.has_jobs_without_runner(), cx)?;
        let Some((name, template)) = self.lease_mut().next_runner_name().zip(self.setup.template())
        else {
            cx.release_unused(&permit);
            return Ok(());
        };
        let registration = Registration::AwaitingPod(Some(permit));
        let mut runner = Runner::new(name.clone(), template.into(), registration, cx.now())
            .running_on(size.clone());
        let awaits_volumes = self.provide_volumes(&name, cx);
        if awaits_volumes {
            runner.await_volumes();
        }
        self.runners.insert(runner);
        if let Some(labels) = &size {
            self.pools.runner_started(labels, cx.now());
            self.demand.runner_started(Some(self.pools.update(&self.setup, &mut self.runners, cx)));
        } else {
            self.demand.runner_started(None);
            self.listener.iter_mut().for_each(|listener| listener.runner_started(scale_set));
        }
        self.audit.runners_changed(cx.now());
        if !awaits_volumes {
            self.reconcile_pods(&[name], cx);
            self.health.began(ApiCall::CreatePod, cx.now());
        }
        Ok(())
    }

    /// The labels of a runner that has a size. Its failures may be due to that size alone.
    pub(super) fn size_of(&self, name: &RunnerName) -> Option<Labels> {
        self.runners.get(name)?.runs_on().cloned()
    }

    pub(super) fn start_reached(&mut self, name: &RunnerName, milestone: Milestone) {
        self.size_of(name).inspect(|labels| self.pools.reach(labels, milestone));
        self.breaker.reach(milestone);
    }

    pub(super) fn start_failed(
        &mut self,
        name: &RunnerName,
        problem: Problem,
        missed: Milestone,
        now: Timestamp,
    ) {
        match self.size_of(name) {
            Some(labels) => self.pools.fail(&labels, problem, missed, now),
            None => self.breaker.fail(problem, missed, now),
        }
    }

    /// A pod is gone, so a full quota has room as soon as Kubernetes has noticed.
    pub fn quota_freed(&mut self, now: Timestamp) {
        self.breaker.pod_removed(now);
        self.pools.pod_removed(now);
    }

    /// The permit goes back even if the creation is retried, so that other sets can use it.
    pub(super) fn creation_failed(
        &mut self,
        name: &RunnerName,
        error: &CallError,
        now: Timestamp,
    ) -> Option<Permit> {
        let is_first_try = self.runners.get(name)?.pod_call().failures() == 0;
        if self.runners.update(name, |runner| runner.creation_failed(error, now))? {
            return self.runners.update(name, Runner::take_permit)?;
        }
        if let Some(caches) = self.caches.as_mut().filter(|_| is_first_try) {
            caches.pod_refused(name);
        }
        self.breaker.pod_refused();
        self.runners.give_up_start(name)
    }
}
