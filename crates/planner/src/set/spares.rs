//! Connects a set's placeholders and caches to its other parts.

use jiff::Timestamp;
use startline_model::{CallError, Origin, Problem, Reason, RunnerName, calls::ApiCall};

use super::{ScaleSet, caches::Caches, placeholders::Placeholders};
use crate::{
    context::Context,
    runner::Runner,
    spare::{ExpectedJobs, RunRef, SpareReport, SpareWrite},
};

impl ScaleSet {
    pub(super) fn keep_caches(&mut self, cx: &mut Context) {
        let Some(caches) = &mut self.caches else { return };
        for Problem { reason, message } in caches.reconcile(&self.setup, &mut self.runners, cx) {
            self.warn(reason.as_str(), message);
        }
    }

    pub(super) fn keep_placeholders(&mut self, expected: &[ExpectedJobs], cx: &mut Context) {
        // A new leader does not know yet whether the set works, and leaves them as they are.
        if (self.has_headroom() || !self.placeholders.is_empty())
            && (self.was_tried() || self.setup.is_draining() || self.problem().is_some())
        {
            let room =
                (self.problem().is_none() && !self.setup.is_draining()).then(|| self.demand.room());
            let parts = (&self.setup, &self.runners, room);
            self.placeholders.reconcile(parts, expected, &mut self.health, cx);
        }
    }

    /// Says whether the runner's pod must wait for its volumes.
    pub(super) fn provide_volumes(&mut self, name: &RunnerName, cx: &mut Context) -> bool {
        self.setup.policy().is_some_and(|policy| !policy.caches.is_empty())
            && self.caches.get_or_insert_default().provide(name, &self.setup, &mut self.health, cx)
    }

    pub fn has_headroom(&self) -> bool {
        self.setup.policy().is_some_and(|policy| policy.headroom.is_some())
    }

    pub fn placeholders_mut(&mut self) -> &mut Placeholders {
        &mut self.placeholders
    }

    pub fn caches_mut(&mut self) -> &mut Caches {
        self.caches.get_or_insert_default()
    }

    pub fn spare_written(
        &mut self,
        name: &str,
        write: SpareWrite,
        result: Result<(), CallError>,
        now: Timestamp,
    ) {
        self.health.finished(write.call(), result.as_ref().err(), now);
        if matches!(write, SpareWrite::CreatePlaceholder(_) | SpareWrite::DeletePlaceholder) {
            self.placeholders.written(name, &write, result.is_ok(), now);
        } else if let Some(pod) = self.caches_mut().written(name, write, result.is_ok(), now) {
            self.runners.update(&pod, Runner::volumes_settled);
        }
    }

    pub fn origin_read(&mut self, run: &RunRef, result: Result<Origin, CallError>, now: Timestamp) {
        self.health.finished(ApiCall::ReadOrigin, result.as_ref().err(), now);
        self.caches_mut().origin_read(run, result, now);
    }

    /// Each with its cache's name.
    pub fn volumes_of(&self, pod: &RunnerName) -> Vec<(String, String)> {
        let volumes = self.caches.iter().flat_map(|caches| caches.volumes_of(pod));
        volumes.map(|(cache, volume)| (cache.clone(), volume.clone())).collect()
    }

    pub fn spare_report(&self, expected: Vec<ExpectedJobs>) -> SpareReport {
        let none = Caches::default();
        SpareReport {
            headroom: self.has_headroom().then(|| self.placeholders.report(expected)),
            caches: self.caches.as_deref().unwrap_or(&none).report(&self.setup),
        }
    }

    /// Why the set's jobs go without headroom, or without a warm cache.
    pub(super) fn spare_problem(&self) -> Option<Problem> {
        use ApiCall::{
            CreatePlaceholder, DeletePlaceholder, ReadOrigin, WriteSnapshot, WriteVolume,
        };
        let failing =
            |call, reason| Some(Problem::new(reason, &self.health.problem_of(call)?.message));
        let of_headroom =
            [CreatePlaceholder, DeletePlaceholder].into_iter().filter(|_| self.has_headroom());
        (of_headroom.filter_map(|call| failing(call, Reason::HeadroomUnavailable)))
            .chain(self.placeholders.problem())
            .chain(
                [WriteVolume, WriteSnapshot, ReadOrigin]
                    .into_iter()
                    .filter_map(|call| failing(call, Reason::CacheUnavailable)),
            )
            .chain(self.caches.as_ref().and_then(|caches| caches.problem()))
            .next()
    }
}
