//! Which volumes each pod gets, and the pods that wait for theirs in vain.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, RunnerName};

use crate::{
    clock::Clock,
    input::CachePolicy,
    runner::{Runner, container::Container},
    set::runners::Runners,
};

/// How long pods get empty folders after a new volume has failed.
const PAUSE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Default)]
pub struct Starts {
    by_pod: BTreeMap<RunnerName, Start>,
    /// How many pods stand in for ones whose warm volume did not come. They get none, so that no
    /// job waits twice.
    stand_ins: usize,
    paused: Option<(Timestamp, Problem)>,
}

#[derive(Debug, Default)]
struct Start {
    /// By the cache's name.
    volumes: BTreeMap<String, String>,
    has_warm_volume: bool,
    calls_in_flight: usize,
    waiting_since: Option<Timestamp>,
    is_given_up: bool,
}

impl Starts {
    pub fn add(&mut self, pod: &RunnerName, cache: &str, volume: &str, is_warm: bool) {
        let start = self.by_pod.entry(pod.clone()).or_default();
        start.volumes.insert(cache.into(), volume.into());
        start.has_warm_volume |= is_warm;
    }

    pub fn call_began(&mut self, pod: &RunnerName) {
        self.by_pod.entry(pod.clone()).or_default().calls_in_flight += 1;
    }

    /// Says whether that was the last call that the pod waited for.
    pub fn call_finished(&mut self, pod: &RunnerName, volume: &str, is_done: bool) -> bool {
        let Some(start) = self.by_pod.get_mut(pod) else { return false };
        start.volumes.retain(|_, name| is_done || name != volume);
        start.calls_in_flight -= 1;
        start.calls_in_flight == 0
    }

    /// Each with its cache's name.
    pub fn volumes_of(&self, pod: &RunnerName) -> impl Iterator<Item = (&String, &String)> {
        self.by_pod.get(pod).into_iter().flat_map(|start| &start.volumes)
    }

    pub fn is_given_up(&self, pod: &RunnerName) -> bool {
        self.by_pod.get(pod).is_some_and(|start| start.is_given_up)
    }

    pub fn retain(&mut self, exists: impl Fn(&RunnerName) -> bool) {
        self.by_pod.retain(|pod, _| exists(pod));
    }

    /// Whether the pod that starts now gets volumes.
    pub fn admit(&mut self) -> bool {
        let is_stand_in = self.stand_ins > 0;
        self.stand_ins = self.stand_ins.saturating_sub(1);
        !is_stand_in && self.paused.is_none()
    }

    pub fn resume(&mut self) {
        self.paused = None;
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.paused.as_ref().map(|(_, problem)| problem)
    }

    /// Gives up the pods that have waited too long, and returns what to say of each.
    pub fn give_up_overdue(
        &mut self,
        caches: &[CachePolicy],
        runners: &mut Runners,
        clock: &mut Clock,
    ) -> Vec<Problem> {
        self.paused.take_if(|(until, _)| clock.reached(*until));
        let mut problems = Vec::new();
        for (pod, start) in self.by_pod.iter_mut().filter(|(_, start)| !start.is_given_up) {
            let sign = runners.get(pod).and_then(waits_for_volume);
            start.waiting_since = sign.as_ref().map(|_| start.waiting_since.unwrap_or(clock.now()));
            let own = caches.iter().filter(|cache| start.volumes.contains_key(&cache.name));
            let timeout = own.map(|cache| cache.attach_timeout).min();
            let Some(((sign, since), timeout)) = sign.zip(start.waiting_since).zip(timeout) else {
                continue;
            };
            if !clock.reached(since + timeout) {
                continue;
            }
            start.is_given_up = true;
            runners.update(pod, Runner::mark_unfit);
            let volumes = Vec::from_iter(start.volumes.values().map(String::as_str)).join(", ");
            let message = format!(
                "pod {pod} did not start within {timeout:#} with the volume {volumes} ({sign}), so \
                 one with an empty cache takes its place; check the storage class and its driver, \
                 or raise attachTimeout if images take longer to pull"
            );
            let problem = Problem::new(Reason::CacheUnavailable, message);
            if start.has_warm_volume {
                self.stand_ins += 1;
            } else {
                self.paused = Some((clock.now() + PAUSE, problem.clone()));
                clock.requeue_at(Some(clock.now() + PAUSE));
            }
            problems.push(problem);
        }
        problems
    }
}

/// A volume that does not attach leaves no trace in the pod's status. One in another zone does.
fn waits_for_volume(runner: &Runner) -> Option<String> {
    match runner.container() {
        _ if !runner.is_available() => None,
        Container::Unschedulable { message, .. } if message.to_lowercase().contains("volume") => {
            Some(message.trim_end_matches('.').into())
        }
        Container::Starting { .. } if runner.registration().is_stored() => {
            Some("its container was not created".into())
        }
        _ => None,
    }
}
