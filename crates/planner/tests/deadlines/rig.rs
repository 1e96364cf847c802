//! One set in a world where every call succeeds at once, and pods do only what a test says.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    CallError, Fact, Job, JobRef, Labels, ListedRunner, Reason, Removal, RunnerName, SetKey,
    Sighting, Stage, Stored, Target,
    calls::ApiCall,
    routing::{Repositories, Route},
    runner_log::RunnerLog,
    schedule::{Bounds, Timetable},
};
use startline_planner::*;

pub struct Rig {
    planner: Planner,
    now: Timestamp,
    pub pods: BTreeMap<RunnerName, Pod>,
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
    /// The Lease as the API server has it.
    pub claim: Option<Claim>,
    pub warnings: Vec<Warning>,
}

impl Rig {
    pub fn new(min: u32, max: Option<u32>) -> Self {
        let mut rig = Self {
            planner: Planner::new(install()),
            now: Timestamp::UNIX_EPOCH,
            pods: BTreeMap::new(),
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
            claim: None,
            warnings: Vec::new(),
        };
        rig.set_bounds(min, max);
        rig
    }

    pub fn set_bounds(&mut self, min: u32, max: Option<u32>) {
        self.tell(Event::SetApplied(Self::set(min, max)));
    }

    pub fn set(min: u32, max: Option<u32>) -> Set {
        let (url, labels) = ("github.com/acme".parse().unwrap(), linux());
        let route = Route {
            namespace: "ci".into(),
            name: "linux".into(),
            key: SetKey::new(&url, None, &labels),
            url,
            labels,
            priority: 0,
            repositories: Repositories::default(),
            broken: false,
        };
        let policy = Policy {
            timetable: Timetable::new(Bounds { min, max }, &[]).unwrap(),
            scale_down_delay: SignedDuration::from_secs(30),
            overflow: None,
            suspended: false,
            template: "template".into(),
        };
        let (created, connection) = (Timestamp::UNIX_EPOCH, "connection".into());
        Set { route, created, connection, policy: Ok(policy) }
    }

    pub fn job(&mut self, id: u64, stage: Stage, runner: Option<&RunnerName>) {
        let job = Job { repository: "acme/web".into(), labels: linux(), ..Job::default() };
        let sighting =
            Sighting { job, runner: runner.map(ToString::to_string), ..Sighting::default() };
        let fact = Fact { job: JobRef { host: "github.com".into(), id }, stage, sighting };
        let stored = Stored { created: self.now, ..Stored::default() };
        let target = &Target { record: fact.to_record(), stored };
        self.tell(Event::TargetApplied { target, version: "1".into() });
    }

    pub fn oldest_pod(&self) -> RunnerName {
        self.pods.keys().next().unwrap().clone()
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
        self.planner.report("linux").unwrap()
    }

    pub fn counts(&self) -> Counts {
        self.report().counts
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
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
        self.planner = Planner::new(install());
        let claims = self.claim.clone().map(Event::ClaimApplied);
        let pods = self.pods.values().cloned().map(Event::PodApplied);
        claims.into_iter().chain(pods).for_each(|event| self.planner.handle(event, self.now));
        self.tell(Event::SetApplied(set));
    }

    fn row(&self, pod: &Pod) -> ListedRunner {
        ListedRunner {
            id: pod.name.serial(),
            name: pod.name.to_string(),
            online: pod.state == PodState::Running && pod.disruption.is_none(),
            busy: pod.busy && self.lists_busy,
        }
    }

    /// The reasons of `Ready` and of `Scaling`, where they are false.
    pub fn reasons(&self) -> (Option<Reason>, Option<Reason>) {
        let report = self.report();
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
                if let Some(outcome) = self.take(step) {
                    self.planner.handle(Event::StepFinished(outcome), self.now);
                }
            }
        }
    }

    fn take(&mut self, step: Step) -> Option<Outcome> {
        let call = step.call();
        self.calls.push((self.now.as_second(), call));
        if let Some((_, error)) = self.failing.clone().filter(|(failing, _)| *failing == call) {
            return Some(self.fail(step, error));
        }
        Some(match step {
            Step::WriteClaim { key, over, .. }
                if over.as_ref().map(|it| &it.version)
                    != self.claim.as_ref().map(|it| &it.version) =>
            {
                Outcome::ClaimWritten { key, result: Ok(ClaimWrite::Lost(self.claim.clone())) }
            }
            Step::WriteClaim { key, record, .. } => {
                let version = self.calls.len().to_string();
                let claim = Claim { key: key.clone(), uid: "uid".into(), version, record };
                self.claim = Some(claim.clone());
                self.planner.handle(Event::ClaimApplied(claim.clone()), self.now);
                Outcome::ClaimWritten { key, result: Ok(ClaimWrite::Written(claim)) }
            }
            Step::WriteBudget { key, .. } => Outcome::BudgetWritten { key, result: Ok(()) },
            Step::ReleaseClaim(claim) => Outcome::ClaimReleased { key: claim.key, done: true },
            Step::Check { key, .. } => {
                let result = Checked { credentials: vec!["token".into()], ..Checked::default() };
                Outcome::Checked { key, result }
            }
            Step::Audit { key, ticket } => {
                let rows = self.pods.values().map(|pod| self.row(pod)).collect();
                Outcome::Audited { key, ticket, result: Ok(rows) }
            }
            Step::Runner { key, name, action } => {
                let result = self.act(&key, &name, action);
                Outcome::Runner { key, name, result }
            }
            Step::DeleteTarget { job, .. } => {
                if let Some(seconds) = &mut self.unanswered_deletions {
                    seconds.push(self.now.as_second());
                    return None;
                }
                self.planner.handle(Event::TargetDeleted(&job), self.now);
                Outcome::TargetDeleted(job)
            }
            Step::Tell(warning) => {
                self.warnings.push(warning);
                return None;
            }
        })
    }

    fn fail(&mut self, step: Step, error: CallError) -> Outcome {
        match step {
            Step::WriteBudget { key, .. } => Outcome::BudgetWritten { key, result: Err(error) },
            Step::Check { key, .. } => Outcome::Checked {
                key,
                result: Checked { setback: Some(error), ..Checked::default() },
            },
            Step::Audit { key, ticket } => Outcome::Audited { key, ticket, result: Err(error) },
            Step::DeleteTarget { job, .. } => {
                let (call, began) = (ApiCall::DeleteTarget, self.now);
                self.planner
                    .handle(Event::CallFinished { call, began, error: Some(&error) }, began);
                Outcome::TargetDeleted(job)
            }
            Step::Runner { key, name, action } => {
                let result = match action {
                    Action::Create { .. } => Done::Created(Err(error)),
                    Action::Register { ticket, .. } => Done::Registered(ticket, Err(error)),
                    Action::LookUp { ticket, .. } => Done::LookedUp(ticket, Err(error)),
                    Action::ReadLog => Done::LogRefused(error),
                    Action::Deregister { ticket, .. } => Done::Deregistered(ticket, Err(error)),
                    Action::Change(change) => Done::ChangeFailed(change, error),
                };
                Outcome::Runner { key, name, result }
            }
            other => panic!("{other:?} cannot be made to fail"),
        }
    }

    fn put(&mut self, pod: Pod) {
        self.pods.insert(pod.name.clone(), pod.clone());
        self.planner.handle(Event::PodApplied(pod), self.now);
    }

    fn act(&mut self, key: &SetKey, name: &RunnerName, action: Action) -> Done {
        match action {
            Action::Create { .. } => {
                self.created.push(self.now.as_second());
                if std::mem::take(&mut self.loses_next_creation) {
                    let uid = "lost".into();
                    self.lost = Some(Pod {
                        uid,
                        runner_id: None,
                        state: PodState::Starting,
                        ..self.new_pod(key, name)
                    });
                    return Done::Created(Err(CallError::Retry("the connection broke".into())));
                }
                let is_gated = matches!(self.fate, PodState::Gated(_));
                let state = if is_gated { self.fate.clone() } else { PodState::Starting };
                // After a lost answer, the watch is still behind with the earlier pod.
                if self.lost.is_none() {
                    self.put(Pod { runner_id: None, state, ..self.new_pod(key, name) });
                }
                if is_gated {
                    Done::CreatedBehindGate("uid".into())
                } else {
                    Done::Created(Ok("uid".into()))
                }
            }
            Action::Register { ticket, .. } => {
                Done::Registered(ticket, Ok(Registration::new(name.serial())))
            }
            Action::LookUp { ticket, .. } => {
                let listed = || Ok(self.pods.get(name).map(|pod| self.row(pod)));
                Done::LookedUp(ticket, self.lookup.clone().unwrap_or_else(listed))
            }
            Action::ReadLog => Done::LogRead(self.log.clone()),
            Action::Deregister { ticket, .. } => {
                self.deregistered.push(self.now.as_second());
                Done::Deregistered(ticket, Ok(self.removal))
            }
            Action::Change(change) => {
                match change {
                    Change::MarkBusy(_) => self.pods.get_mut(name).unwrap().busy = true,
                    Change::StoreConfig => self.put(self.new_pod(key, name)),
                    Change::RestoreLabels { is_busy } => {
                        self.put(Pod {
                            is_edited: false,
                            busy: is_busy,
                            ..self.pods[name].clone()
                        });
                    }
                    Change::RecordId(_) | Change::MarkRetiring => {}
                    Change::Delete(grace) => self.delete(key, name, grace),
                }
                Done::Changed(change, Effect::Applied)
            }
        }
    }

    fn new_pod(&self, key: &SetKey, name: &RunnerName) -> Pod {
        Pod {
            key: key.clone(),
            name: name.clone(),
            uid: "uid".into(),
            created: self.now,
            template: "template".into(),
            runner_id: Some(name.serial()),
            busy: false,
            job_id: None,
            retiring: None,
            deleting: None,
            state: self.fate.clone(),
            disruption: None,
            stops_itself: false,
            is_edited: false,
            lacks_secret: false,
        }
    }

    fn delete(&mut self, key: &SetKey, name: &RunnerName, grace: Grace) {
        self.deleted.push((self.now.as_second(), grace));
        let has_ended = matches!(self.pods[name].state, PodState::Ended(_));
        if self.holds_deleted_pods && grace != Grace::Force && !has_ended {
            return;
        }
        let pod = self.pods.remove(name).unwrap();
        if !has_ended && grace != Grace::Force {
            let state = PodState::Ended(Exit { code: Some(0), cause: "Completed".into() });
            let deleting = Some(grace.seconds().into());
            self.planner.handle(Event::PodApplied(Pod { state, deleting, ..pod }), self.now);
        }
        self.planner.handle(Event::PodDeleted { key, name, uid: "uid" }, self.now);
    }
}

fn install() -> Install {
    Install { namespace: "ci".into(), max_runners: None, timing: Timing::default() }
}

fn linux() -> Labels {
    ["linux"].into_iter().collect()
}
