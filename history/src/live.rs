//! The sets and the waiting jobs as they are now.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use kube::ResourceExt;
use startline_cluster::{READY, SCALING, ScaleSet, ScaleSetStatus};
use startline_model::{
    Job, JobRef, Phase, Reason, Target,
    routing::{Route, route},
};
use startline_report::JobRow;

use crate::batch::{Level, Place};

pub struct Live {
    namespaces: BTreeMap<String, Namespace>,
    max_runners: Option<u32>,
    /// The highest levels that were passed on for this hour.
    reported: (i64, HashMap<(String, String), Level>),
}

#[derive(Default)]
pub struct Namespace {
    sets: BTreeMap<String, Set>,
    waiting: HashMap<JobRef, (Timestamp, Job)>,
    /// Why it cannot be watched, with the fix.
    pub problem: Option<String>,
}

#[derive(Clone)]
pub struct Set {
    pub namespace: String,
    pub name: String,
    pub status: ScaleSetStatus,
    pub max_runners: Option<u32>,
    route: Option<Route>,
}

/// Why jobs wait for more than a pod's start.
#[derive(Clone)]
pub struct Hold {
    pub reason: String,
    pub message: String,
    pub is_broken: bool,
}

pub struct WaitingJob {
    pub job: JobRow,
    pub hold: Option<Hold>,
}

impl Set {
    pub fn hold(&self) -> Option<Hold> {
        let mut conditions =
            [READY, SCALING].into_iter().filter_map(|it| self.status.condition(it));
        let found = conditions.find(|it| it.status == "False")?;
        Some(Hold {
            reason: found.reason.clone(),
            message: found.message.clone(),
            is_broken: found.type_ == READY,
        })
    }

    /// The oldest jobs get the runners that exist, so a cap holds only those after them.
    fn hold_of(&self, job: &Job, ahead: u32) -> Option<Hold> {
        use Reason::{AtInstallCap, AtMaxRunners, AtNamespaceCap, QuotaExceeded, SizeFailing};
        self.hold().filter(|hold| match Reason::parse(&hold.reason) {
            Some(AtMaxRunners | AtInstallCap | AtNamespaceCap | QuotaExceeded) => {
                ahead >= self.status.idle + self.status.starting
            }
            Some(SizeFailing) => hold.message.contains(&job.labels.to_string()),
            _ => true,
        })
    }
}

impl Namespace {
    pub fn put_set(&mut self, set: &ScaleSet) {
        let live = Set {
            namespace: set.namespace().unwrap_or_default(),
            name: set.name_any(),
            status: set.status.clone().unwrap_or_default(),
            max_runners: set.spec.max_runners,
            route: set.route().ok(),
        };
        self.sets.insert(live.name.clone(), live);
    }

    pub fn remove_set(&mut self, name: &str) {
        self.sets.remove(name);
    }

    pub fn put_target(&mut self, target: &Target, is_deleted: bool) {
        let record = &target.record;
        let waits = !is_deleted && record.phase() == Phase::Waiting;
        match target.runnable_at().zip(record.job()).filter(|_| waits) {
            Some((since, job)) => _ = self.waiting.insert(record.job_ref(), (since, job.clone())),
            None => _ = self.waiting.remove(&record.job_ref()),
        }
    }

    /// A list follows.
    pub fn clear(&mut self) {
        self.sets.clear();
        self.waiting.clear();
    }

    /// For a job whose pod is not recorded: the set of its runner, or else the one that it waited for.
    pub fn set_of(&self, row: &JobRow, job: &Job) -> Option<&str> {
        let by_runner =
            row.own_runner().and_then(|it| self.sets.keys().find(|set| it.is_named_after(set)));
        by_runner.map(String::as_str).or_else(|| Some(&self.routed(&row.host, job)?.name))
    }

    fn routes(&self) -> impl Iterator<Item = &Route> {
        self.sets.values().filter_map(|set| set.route.as_ref())
    }

    fn routed(&self, host: &str, job: &Job) -> Option<&Set> {
        self.sets.get(&route(host, job, self.routes())?.name)
    }

    /// Why no set takes the job.
    fn refusal(&self, id: &JobRef, job: &Job) -> Hold {
        let mut meant = self.routes().filter(|route| route.is_meant_by(&id.host, job));
        let (reason, message) = match meant.find_map(|route| route.size(&job.labels)?.err()) {
            Some(cause) => ("InvalidSize", cause),
            None => (
                "NoSet",
                format!("no set takes it any more; `startline explain {}` says why", id.id),
            ),
        };
        Hold { reason: reason.into(), message, is_broken: true }
    }
}

impl Live {
    pub fn new(namespaces: &[String], max_runners: Option<u32>) -> Self {
        let namespaces = namespaces.iter().map(|name| (name.clone(), Namespace::default()));
        Self { namespaces: namespaces.collect(), max_runners, reported: Default::default() }
    }

    pub fn namespace(&mut self, name: &str) -> &mut Namespace {
        self.namespaces.entry(name.into()).or_default()
    }

    pub fn sets(&self) -> impl Iterator<Item = &Set> {
        self.namespaces.values().flat_map(|namespace| namespace.sets.values())
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.namespaces.values().filter_map(|namespace| namespace.problem.clone())
    }

    /// The `most` jobs that have waited longest, and how many wait in all.
    pub fn waiting(&self, most: usize) -> (Vec<WaitingJob>, usize) {
        let all = self
            .namespaces
            .iter()
            .flat_map(|(name, it)| it.waiting.iter().map(move |job| (name, it, job)));
        let mut all = Vec::from_iter(all);
        all.sort_unstable_by_key(|(_, _, (id, (since, _)))| (*since, id.id));
        let mut ahead = HashMap::<_, u32>::new();
        let oldest = all.iter().take(most).map(|&(name, namespace, (id, (since, job)))| {
            let set = namespace.routed(&id.host, job);
            let place = ahead
                .entry((name, set.map(|set| &set.name)))
                .and_modify(|it| *it += 1)
                .or_default();
            let hold = match set {
                Some(set) => set.hold_of(job, *place),
                None => Some(namespace.refusal(id, job)),
            };
            let job = JobRow {
                host: id.host.clone(),
                job_id: id.id.cast_signed(),
                repository: job.repository.clone(),
                workflow: job.workflow.clone().unwrap_or_default(),
                name: job.name.clone().unwrap_or_default(),
                run_id: job.run_id.map(u64::cast_signed),
                namespace: name.clone(),
                scale_set: set.map(|set| set.name.clone()).unwrap_or_default(),
                queued_at: Some(*since),
                ..JobRow::default()
            };
            WaitingJob { job, hold }
        });
        (oldest.collect(), all.len())
    }

    /// The levels of a namespace, its sets and the install that are the hour's highest so far.
    pub fn new_highs(&mut self, namespace: &str, hour: i64) -> Vec<(Place, Level)> {
        let level = |sets: &mut dyn Iterator<Item = &Set>| {
            let (busy, cap) = sets.fold((0, Some(0)), |(busy, cap), set| {
                (
                    busy + i64::from(set.status.busy),
                    cap.zip(set.max_runners).map(|(sum, own)| sum + i64::from(own)),
                )
            });
            let cap = cap.into_iter().chain(self.max_runners.map(i64::from)).min();
            Level { busy, cap: cap.unwrap_or(0), ..Level::default() }
        };
        let own = || self.namespaces.get(namespace).into_iter().flat_map(|it| it.sets.values());
        let of_sets =
            own().map(|set| (namespace, set.name.as_str(), level(&mut [set].into_iter())));
        let wider = [(namespace, "", level(&mut own())), ("", "", level(&mut self.sets()))];
        let places = of_sets.chain(wider).map(|(namespace, set, level)| {
            (Place { namespace: namespace.into(), set: set.into(), start: hour }, level)
        });
        let mut all = Vec::from_iter(places);
        if self.reported.0 != hour {
            self.reported = (hour, HashMap::new());
        }
        all.retain(|(place, level)| {
            let high = self.reported.1.entry((place.namespace.clone(), place.set.clone()));
            let high = high.or_insert(Level { busy: -1, ..Level::default() });
            let before = *high;
            high.add(*level);
            *high != before
        });
        all
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_size_is_blamed_only_for_the_jobs_that_ask_for_it() {
        let failing = json!({
            "type": SCALING, "status": "False", "reason": "SizeFailing",
            "message": "for jobs with [linux/cpu=1]: refused", "lastTransitionTime": "2030-01-01T00:00:00Z",
        });
        let set = json!({
            "apiVersion": "startline.dev/v1alpha1", "kind": "ScaleSet", "metadata": {"name": "linux", "namespace": "ci"},
            "spec": {"githubConfigUrl": "github.com/acme", "githubConfigSecret": "s", "labels": ["linux"], "sizes": {"max": {"cpu": 16}}},
            "status": {"conditions": [failing]},
        });
        let mut live = Live::new(&[], None);
        live.namespace("ci").put_set(&serde_json::from_value(set).unwrap());
        for (id, label) in
            (1..).zip(["linux/cpu=1", "linux/cpu=16", "linux", "linux/cpu=17", "mac"])
        {
            let labels = [label].iter().collect();
            let job = Job { repository: "acme/api".into(), labels, ..Job::default() };
            let id = JobRef { host: "github.com".into(), id };
            live.namespace("ci").waiting.insert(id, (Timestamp::UNIX_EPOCH, job));
        }

        let holds = Vec::from_iter(live.waiting(9).0.into_iter().map(|it| it.hold));

        let reasons =
            Vec::from_iter(holds.iter().map(|it| it.as_ref().map_or("", |it| &it.reason)));
        assert_eq!(reasons, ["SizeFailing", "", "", "InvalidSize", "NoSet"]);
        assert!(holds[3].as_ref().unwrap().message.contains("above the most, 16"));
    }
}
