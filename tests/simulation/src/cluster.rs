//! The API server: sets, claims and targets, and the webhook function that writes the targets.

use std::collections::{BTreeMap, BTreeSet};

use startline_model::{
    EndCause, Fact, JobRef, PodRecord, Reading, Record, RunnerName, SetKey, Stored, Target,
    routing::{Route, destinations},
    schedule::Bounds,
};
use startline_planner::{Claim, ClaimRecord, ClaimWrite, Event, Grace, Set};

use crate::{
    agent::Watch,
    kubelet::Machine,
    world::{HOST, NAMESPACE, World},
};

#[derive(Default)]
pub struct Cluster {
    pub sets: BTreeMap<String, Set>,
    /// Each key's route, runner group and bounds, also while its set is deleted.
    pub kinds: BTreeMap<SetKey, (Route, Option<&'static str>, Bounds)>,
    pub claims: BTreeMap<SetKey, Claim>,
    /// The uid of the claim that owns each disruption budget.
    pub budgets: BTreeMap<SetKey, String>,
    /// With their versions.
    pub targets: BTreeMap<JobRef, (Target, String)>,
    pub pods: BTreeMap<RunnerName, Machine>,
    pub names_used: BTreeSet<RunnerName>,
    version: u64,
}

impl Cluster {
    fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }
}

impl World {
    pub fn put_set(&mut self, set: Set) {
        self.cluster.sets.insert(set.route.name.clone(), set.clone());
        self.show(Watch::Sets, |planner, now| planner.handle(Event::SetApplied(set), now));
    }

    pub fn remove_set(&mut self, name: &str) {
        if let Some(set) = self.cluster.sets.remove(name) {
            self.show(Watch::Sets, move |planner, now| {
                planner.handle(Event::SetDeleted { name: &set.route.name }, now)
            });
        }
    }

    /// What the webhook function does with a fact, and the sweeper too.
    pub fn store(&mut self, fact: &Fact) {
        let routes = self.cluster.sets.values().map(|set| &set.route);
        if !destinations(fact, routes, &[NAMESPACE.into()]).is_empty() {
            self.apply(&fact.job, Some(fact), None);
        }
    }

    pub fn apply(&mut self, job: &JobRef, fact: Option<&Fact>, reading: Option<Reading>) {
        let before = self.cluster.targets.get(job).map(|(target, _)| target);
        let stored = Stored { created: self.now, ..Stored::default() };
        let mut target = before.cloned().unwrap_or(Target { record: Record::new(job), stored });
        if let Some(fact) =
            fact.filter(|fact| target.record.sighting(fact.stage) != Some(&fact.sighting))
        {
            target.record.add(fact);
            target.stored.stages.insert(fact.stage, self.now);
        }
        target.record.reading = reading.or(target.record.reading);
        self.put_target(target);
    }

    /// What the agent's `Records` do once a runner has ended, unless a crash comes between.
    pub fn record_pod(&mut self, job: u64, cause: Option<EndCause>) {
        let job = JobRef { host: HOST.into(), id: job };
        let is_lost = self.fault("pods that were never recorded", 2.0);
        self.after(0.0..=5.0, move |world| {
            let Some((target, _)) = world.cluster.targets.get(&job).filter(|_| !is_lost) else {
                return;
            };
            let mut target = target.clone();
            target.record.pod = Some(PodRecord { cause, ..PodRecord::default() }.into());
            world.put_target(target);
        });
    }

    fn put_target(&mut self, target: Target) {
        let job = &target.record.job_ref();
        let before = self.cluster.targets.get(job).map(|(target, _)| target);
        let target = Target::new(target.record, target.stored);
        if before != Some(&target) {
            self.say(format_args!("target {job} is {:?}", target.record.phase()));
            let version = self.cluster.next_version();
            self.cluster.targets.insert(job.clone(), (target.clone(), version.clone()));
            self.show(Watch::Targets, move |planner, now| {
                planner.handle(Event::TargetApplied { target: &target, version }, now)
            });
        }
    }

    pub fn delete_target(&mut self, job: JobRef, version: &str) {
        if self.cluster.targets.get(&job).is_some_and(|(_, current)| current == version) {
            self.cluster.targets.remove(&job);
            self.show(Watch::Targets, move |planner, now| {
                planner.handle(Event::TargetDeleted(&job), now)
            });
        }
    }

    pub fn write_claim(
        &mut self,
        key: SetKey,
        over: Option<Claim>,
        record: ClaimRecord,
    ) -> ClaimWrite {
        let current = self.cluster.claims.get(&key).cloned();
        if current != over {
            return ClaimWrite::Lost(current);
        }
        let version = self.cluster.next_version();
        let uid = current.map_or(version.clone(), |claim| claim.uid);
        let claim = Claim { key: key.clone(), uid, version, record };
        self.cluster.claims.insert(key, claim.clone());
        let seen = claim.clone();
        self.show(Watch::Claims, |planner, now| planner.handle(Event::ClaimApplied(seen), now));
        ClaimWrite::Written(claim)
    }

    /// Writes a set's disruption budget, or without an owner deletes it.
    pub fn put_budget(&mut self, key: SetKey, owner: Option<String>) {
        self.cluster.budgets.remove(&key);
        self.cluster.budgets.extend(owner.clone().map(|owner| (key.clone(), owner)));
        self.show(Watch::Budgets, move |planner, now| {
            planner.handle(Event::BudgetChanged { key: &key, intact_owner: owner.as_deref() }, now)
        });
    }

    /// The garbage collector takes the claim's pods and its budget with it.
    pub fn release_claim(&mut self, claim: Claim) {
        if self.cluster.claims.get(&claim.key).is_none_or(|current| current.uid != claim.uid) {
            return;
        }
        self.cluster.claims.remove(&claim.key);
        self.excuse_registrations(&claim.id());
        self.put_budget(claim.key.clone(), None);
        self.collect_spares(&claim.key);
        let owned = self.cluster.pods.keys().filter(|name| *name.claim() == claim.id());
        for name in owned.cloned().collect::<Vec<_>>() {
            self.delete_pod(&name, Grace::Guarded);
        }
        self.show(Watch::Claims, move |planner, now| {
            planner.handle(Event::ClaimDeleted { key: &claim.key, uid: &claim.uid }, now)
        });
    }
}
