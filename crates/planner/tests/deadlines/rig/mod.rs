//! A planner in a world where every call succeeds at once, and pods do only what a test says. It
//! begins with one set, `linux`.

mod answers;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    CallError, Fact, Job, JobRef, ListedRunner, Reason, Removal, RunnerName, SetKey, Sighting,
    Stage, Stored, Target,
    calls::ApiCall,
    routing::{Repositories, Route},
    runner_log::RunnerLog,
    schedule::{Bounds, Timetable},
};
use startline_planner::*;

pub struct Rig {
    planner: Planner,
    install: Install,
    now: Timestamp,
    pub pods: BTreeMap<RunnerName, Pod>,
    pub placeholders: BTreeMap<String, Placeholder>,
    /// As it is stored.
    pub forecast: String,
    /// The second of each creation.
    pub created: Vec<i64>,
    /// The second and the grace of each deletion.
    pub deleted: Vec<(i64, Grace)>,
    /// The state that new pods go into.
    pub fate: PodState,
    /// The second of each deregistration.
    pub deregistered: Vec<i64>,
    /// How GitHub answers a deregistration.
    pub removal: Removal,
    /// How GitHub answers a look-up, if not like its list.
    pub lookup: Option<Result<Option<ListedRunner>, CallError>>,
    /// What the log of each runner says.
    pub log: RunnerLog,
    /// Deleted pods stay, unless they are removed by force or their runners have ended.
    pub holds_deleted_pods: bool,
    /// Whether GitHub's list agrees that busy runners are busy.
    pub lists_busy: bool,
    /// While this is some, deletions of targets get no answer, and it holds the second of each.
    pub unanswered_deletions: Option<Vec<i64>>,
    /// The next creation makes the pod `lost`, but its answer does not arrive.
    pub loses_next_creation: bool,
    pub lost: Option<Pod>,
    /// Every call of this kind fails, with this error.
    pub failing: Option<(ApiCall, CallError)>,
    /// The second of every call.
    pub calls: Vec<(i64, ApiCall)>,
    /// The Leases as the API server has them.
    pub claims: BTreeMap<SetKey, Claim>,
    /// The credentials that a check finds.
    pub credentials: Vec<String>,
    /// Only this credential's calls are `failing`, if it is some.
    pub failing_credential: Option<&'static str>,
    /// The credential of each registration.
    pub registered_with: Vec<String>,
    /// What GitHub lists besides the pods' runners.
    pub others_listed: Vec<ListedRunner>,
    /// Whether GitHub sees running runners as online.
    pub lists_online: bool,
    /// While false, the watch does not show what the planner's own calls did to pods.
    pub watches_pods: bool,
    /// How long a target has been stored when the planner hears of it.
    pub target_age: SignedDuration,
    /// Calls of this kind stay in flight until [`Rig::answer`].
    pub hangs: Option<ApiCall>,
    pub in_flight: Vec<Step>,
    /// Every step that was taken.
    pub steps: Vec<Step>,
    pub warnings: Vec<Warning>,
}

impl Rig {
    pub fn new(min: u32, max: Option<u32>) -> Self {
        let mut rig = Self::without_sets(None);
        rig.set_bounds(min, max);
        rig
    }

    pub fn without_sets(install_cap: Option<usize>) -> Self {
        let install =
            Install { namespace: "ci".into(), max_runners: install_cap, timing: Timing::default() };
        Self {
            planner: Planner::new(install.clone()),
            install,
            now: Timestamp::UNIX_EPOCH,
            pods: BTreeMap::new(),
            placeholders: BTreeMap::new(),
            forecast: String::new(),
            created: Vec::new(),
            deleted: Vec::new(),
            fate: PodState::Running,
            deregistered: Vec::new(),
            removal: Removal::Removed,
            lookup: None,
            log: RunnerLog::default(),
            holds_deleted_pods: false,
            lists_busy: true,
            unanswered_deletions: None,
            loses_next_creation: false,
            lost: None,
            failing: None,
            calls: Vec::new(),
            claims: BTreeMap::new(),
            credentials: vec!["token".into()],
            failing_credential: None,
            registered_with: Vec::new(),
            others_listed: Vec::new(),
            lists_online: true,
            watches_pods: true,
            target_age: SignedDuration::ZERO,
            hangs: None,
            in_flight: Vec::new(),
            steps: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn set_bounds(&mut self, min: u32, max: Option<u32>) {
        self.tell(Event::SetApplied(Self::set(min, max)));
    }

    pub fn key() -> SetKey {
        Self::set(0, None).route.key
    }

    pub fn set(min: u32, max: Option<u32>) -> Set {
        Self::labelled("linux", &["linux"], min, max)
    }

    pub fn labelled(name: &str, labels: &[&str], min: u32, max: Option<u32>) -> Set {
        let (url, labels) = ("github.com/acme".parse().unwrap(), labels.iter().collect());
        let route = Route {
            namespace: "ci".into(),
            name: name.into(),
            key: SetKey::new(&url, None, &labels),
            url,
            labels,
            priority: 0,
            repositories: Repositories::default(),
            sizes: None,
            broken: false,
        };
        let policy = Policy {
            github_scale_set: None,
            timetable: Timetable::new(Bounds { min, max }, &[]).unwrap(),
            scale_down_delay: SignedDuration::from_secs(30),
            overflow: None,
            suspended: false,
            template: "template".into(),
            headroom: None,
            caches: Vec::new(),
        };
        let (created, connection) = (Timestamp::UNIX_EPOCH, "connection".into());
        Set { route, created, connection, policy: Ok(policy) }
    }

    pub fn job(&mut self, id: u64, stage: Stage, runner: Option<&RunnerName>) {
        self.job_for(&["linux"], id, stage, runner);
    }

    pub fn job_for(&mut self, labels: &[&str], id: u64, stage: Stage, runner: Option<&RunnerName>) {
        let labels = labels.iter().collect();
        let job = Job { repository: "acme/web".into(), labels, ..Job::default() };
        let sighting =
            Sighting { job, runner: runner.map(ToString::to_string), ..Sighting::default() };
        let fact = Fact { job: job_ref(id), stage, sighting };
        let stored = Stored { created: self.now - self.target_age, ..Stored::default() };
        let target = &Target { record: fact.to_record(), stored };
        self.tell(Event::TargetApplied { target, version: "1".into() });
    }

    pub fn oldest_pod(&self) -> RunnerName {
        self.pods.keys().next().unwrap().clone()
    }

    /// The pods of the set with this name, oldest first.
    pub fn pods_of(&self, set: &str) -> Vec<RunnerName> {
        let prefix = format!("{set}-");
        self.pods.keys().filter(|name| name.as_str().starts_with(&prefix)).cloned().collect()
    }

    /// The Lease of the set `linux`.
    pub fn claim(&mut self) -> &mut Claim {
        self.claims.get_mut(&Self::key()).unwrap()
    }

    pub fn apply(&mut self, set: Set) {
        self.tell(Event::SetApplied(set));
    }

    /// Answers the calls that were kept in flight. Later ones still hang, unless `hangs` is cleared.
    pub fn answer(&mut self) {
        std::mem::take(&mut self.in_flight).into_iter().for_each(|step| self.finish(step));
        self.settle();
    }

    /// Changes a pod, as its kubelet or someone else would.
    pub fn edit(&mut self, name: &RunnerName, edit: impl FnOnce(&mut Pod)) {
        let pod = self.pods.get_mut(name).unwrap();
        edit(pod);
        let pod = pod.clone();
        self.tell(Event::PodApplied(pod));
    }

    /// Removes a pod with no word of its container's end.
    pub fn vanish(&mut self, name: &RunnerName) {
        let pod = self.pods.remove(name).unwrap();
        self.tell(Event::PodDeleted { key: &pod.key, name, uid: &pod.uid });
    }

    /// Gives the planner an event, and takes its steps until it has no more.
    pub fn tell(&mut self, event: Event) {
        self.planner.handle(event, self.now);
        self.settle();
    }

    pub fn report(&self) -> Report {
        self.report_of("linux")
    }

    pub fn report_of(&self, set: &str) -> Report {
        self.planner.report(set).unwrap()
    }

    /// The message of the `Scaling` condition.
    pub fn hold(&self) -> String {
        self.report().hold.unwrap().message
    }

    pub fn counts(&self) -> Counts {
        self.report().counts
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    pub fn planner_mut(&mut self) -> &mut Planner {
        &mut self.planner
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The second of each call of this kind.
    pub fn calls_of(&self, call: ApiCall) -> Vec<i64> {
        self.calls.iter().filter(|(_, it)| *it == call).map(|(second, _)| *second).collect()
    }

    /// Replaces the planner with a new one that has listed the cluster.
    pub fn restart(&mut self, set: Set) {
        self.planner = Planner::new(self.install.clone());
        let claims = self.claims.values().cloned().map(Event::ClaimApplied);
        let pods = self.pods.values().cloned().map(Event::PodApplied);
        let pods = pods.chain(self.placeholders.values().cloned().map(Event::PlaceholderApplied));
        claims.chain(pods).for_each(|event| self.planner.handle(event, self.now));
        self.tell(Event::SetApplied(set));
    }

    /// The reasons of `Ready` and of `Scaling`, where they are false.
    pub fn reasons(&self) -> (Option<Reason>, Option<Reason>) {
        self.reasons_of("linux")
    }

    pub fn reasons_of(&self, set: &str) -> (Option<Reason>, Option<Reason>) {
        let report = self.report_of(set);
        (report.problem.map(|problem| problem.reason), report.hold.map(|hold| hold.reason))
    }

    /// Reconciles only when the planner asked to be woken, so a forgotten deadline fails a test.
    pub fn run_to(&mut self, second: i64) {
        let end = Timestamp::from_second(second).unwrap();
        while let Some(wake) = self.planner.next_wake().filter(|wake| *wake <= end) {
            self.now = wake;
            self.settle();
        }
        self.now = end;
    }

    fn settle(&mut self) {
        loop {
            let steps = self.planner.reconcile(self.now);
            if steps.is_empty() {
                return;
            }
            for step in steps {
                self.calls.push((self.now.as_second(), step.call()));
                self.steps.push(step.clone());
                if self.hangs == Some(step.call()) {
                    self.in_flight.push(step);
                } else {
                    self.finish(step);
                }
            }
        }
    }

    fn finish(&mut self, step: Step) {
        let key = step.key().cloned();
        if let Some(outcome) = self.take(step) {
            assert!(key.is_none() || outcome.key() == key.as_ref());
            self.planner.handle(Event::StepFinished(outcome), self.now);
        }
    }
}

pub fn job_ref(id: u64) -> JobRef {
    JobRef { host: "github.com".into(), id }
}
