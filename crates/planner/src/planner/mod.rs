//! The planner: it passes each event to the set that it concerns, and reconciles the sets that are
//! due.

mod spares;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
};

use jiff::Timestamp;
use startline_model::{
    CallError, JobRef, ListedRunner, Problem, Rate, Reason, RunnerName, SetKey, Target,
    calls::{ApiCall, Harm},
    routing::Route,
    ties::ties,
};

use crate::{
    advice,
    caps::{Room, Usage},
    clock::Clock,
    context::Context,
    event::Event,
    forecast::Forecast,
    health::Health,
    input::{Claim, Install, Pod, Set},
    jobs::{Destination, Jobs},
    overflow::Overflows,
    permits::{Permit, Permits},
    report::Report,
    scale_set_names::ScaleSetNames,
    set::{ScaleSet, audit, demand::OtherSets},
    start_queue::StartQueue,
    step::{Done, Listen, Outcome, Step},
    wall_clock::WallClock,
    work_queue::WorkQueue,
};

#[derive(Debug)]
pub struct Planner {
    install: Install,
    has_budgets: bool,
    /// Every ScaleSet object by name, duplicates included.
    specs: BTreeMap<String, Set>,
    /// One for each key that has a ScaleSet object, a Lease or a pod.
    sets: BTreeMap<SetKey, ScaleSet>,
    jobs: Jobs,
    forecast: Option<Box<Forecast>>,
    /// Sets to try again once a placeholder has left the quota.
    refused_by_quota: BTreeSet<SetKey>,
    /// A ScaleSet object came, went or changed since the jobs were last routed.
    are_routes_stale: bool,
    /// The sets that tie for a label, by name.
    ties: BTreeMap<String, Problem>,
    scale_set_names: ScaleSetNames,
    /// Of the calls that concern every set.
    health: Health,
    /// The next deadline that is no set's, such as a target's expiry.
    own_deadline: Option<Timestamp>,
    wall_clock: WallClock,
    overflows: Overflows,
    permits: Permits,
    starts: StartQueue,
    queue: WorkQueue<SetKey>,
    /// Sets to reconcile again when a rate-limit permit is freed.
    awaiting_permit: BTreeSet<SetKey>,
    /// The sets that share each audit in flight, by the set that asked for it.
    audits: BTreeMap<SetKey, Vec<SetKey>>,
    /// Sets whose reports may have changed.
    changed: BTreeSet<SetKey>,
}

impl Planner {
    pub fn new(install: Install) -> Self {
        Self {
            install,
            has_budgets: true,
            specs: BTreeMap::new(),
            sets: BTreeMap::new(),
            jobs: Jobs::default(),
            forecast: None,
            refused_by_quota: BTreeSet::new(),
            are_routes_stale: false,
            ties: BTreeMap::new(),
            scale_set_names: ScaleSetNames::default(),
            health: Health::default(),
            own_deadline: None,
            wall_clock: WallClock::default(),
            overflows: Overflows::default(),
            permits: Permits::default(),
            starts: StartQueue::default(),
            queue: WorkQueue::default(),
            awaiting_permit: BTreeSet::new(),
            audits: BTreeMap::new(),
            changed: BTreeSet::new(),
        }
    }

    /// Takes in an event. Nothing is decided until [`Planner::reconcile`].
    pub fn handle(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::SetApplied(spec) => self.replace_spec(&spec.route.name.clone(), Some(spec)),
            Event::SetDeleted { name } => self.replace_spec(name, None),
            Event::ReferenceChanged(key) => self.enqueue(key).recheck(),
            Event::ClaimApplied(claim) => {
                let key = claim.key.clone();
                self.enqueue(&key).lease_mut().observe(claim);
                self.choose_holder(&key);
            }
            Event::ClaimDeleted { key, uid } => self.enqueue(key).lease_mut().deleted(uid),
            Event::BudgetChanged { key, intact_owner } => {
                self.enqueue(key).budget_changed(intact_owner);
            }
            Event::TargetApplied { target, version } => self.apply_target(target, version, now),
            Event::TargetDeleted(job) => {
                self.forecast.iter_mut().for_each(|it| it.forget(job, &self.jobs, now));
                self.jobs.delete(job);
            }
            Event::Delivered(target) => self.delivery_came(target, now),
            Event::Listener { key, news } => {
                let Some(set) = self.sets.get_mut(key) else { return };
                set.hear(news, &mut self.jobs, now);
                self.queue.add([key.clone()]);
            }
            Event::PodApplied(pod) if pod.name.belongs_to(&self.install.namespace) => {
                let job = self.jobs.assignment(&pod.name);
                let pod = Pod { created: self.wall_clock.past(pod.created, now), ..pod };
                self.enqueue(&pod.key).observe_pod(&pod, job, now);
            }
            Event::PodApplied(_) => {}
            Event::PodDeleted { key, name, uid } => self.enqueue(key).pod_deleted(name, uid),
            Event::PlaceholderApplied(pod) => {
                self.enqueue(&pod.key.clone()).placeholders_mut().observe(pod, now);
            }
            Event::PlaceholderDeleted { key, name } => self.placeholder_deleted(key, name, now),
            Event::VolumeApplied(mut volume) => {
                volume.object.created = self.wall_clock.past(volume.object.created, now);
                self.enqueue(&volume.object.key.clone()).caches_mut().observe(volume);
            }
            Event::VolumeDeleted { key, name } => self.enqueue(key).caches_mut().deleted(name),
            Event::SnapshotApplied(mut snapshot) => {
                snapshot.object.created = self.wall_clock.past(snapshot.object.created, now);
                self.enqueue(&snapshot.object.key.clone())
                    .caches_mut()
                    .snapshots_mut()
                    .observe(snapshot);
            }
            Event::SnapshotDeleted { key, name } => {
                self.enqueue(key).caches_mut().snapshots_mut().deleted(name)
            }
            Event::RateObserved { credential, rate } => {
                self.permits.observe(credential, self.wall_clock.rate(rate));
            }
            Event::StepFinished(outcome) => self.step_finished(outcome, now),
            Event::CallFinished { call, began, error } => {
                let before = self.health.problem(call.harm()).cloned();
                self.health.began(call, began);
                self.health.finished(call, error, now);
                if self.health.problem(call.harm()) != before.as_ref() {
                    self.changed.extend(self.sets.keys().cloned());
                }
            }
            Event::WallClockSet { ahead } => {
                self.wall_clock = WallClock::new(ahead);
                self.queue.add(self.sets.keys().cloned());
            }
        }
    }

    /// The steps to take now. Call it only once every set, claim, target and pod has been listed.
    pub fn reconcile(&mut self, now: Timestamp) -> Vec<Step> {
        let cap = self.install.max_runners;
        self.reconcile_within(now, &|live| Room::alone(cap, live))
    }

    /// `room` tells how many more runners may start beside so many live ones.
    pub(crate) fn reconcile_within(
        &mut self,
        now: Timestamp,
        room: &dyn Fn(usize) -> Room,
    ) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut clock = Clock::new(now);
        self.queue.advance_to(now);
        self.jobs.expire_hints(&mut clock);
        // The second round is for a change at the install's cap. A third waits for the next call,
        // so that no state of the sets can keep this one from returning.
        for _ in 0..2 {
            self.update_routes(now);
            self.queue.add(self.jobs.take_changed());
            self.pass_on_demand(&mut clock);
            while let Some(key) = self.queue.pop() {
                self.reconcile_set(&key, now, &mut steps);
            }
            let was_at_cap = self.starts.is_at_cap();
            let time = (now, self.wall_clock);
            let mut cx =
                Context::new(&self.install, &self.jobs, &mut self.permits, &mut steps, time);
            self.changed.extend(self.starts.run(&mut self.sets, room, &mut cx));
            if self.starts.is_at_cap() == was_at_cap {
                break;
            }
            // Every set gives up its idle runners while jobs wait for the cap, or now gets them
            // back.
            self.queue.add(self.sets.keys().cloned());
        }
        if self.health.forget_old(|_| false, &mut clock) {
            self.changed.extend(self.sets.keys().cloned());
        }
        while self.jobs.next_expiry().is_some_and(|expiry| clock.reached(expiry))
            && self.health.admit(ApiCall::DeleteTarget, &mut clock)
            && let Some((job, version)) = self.jobs.take_expired(now)
        {
            steps.push(Step::DeleteTarget { job, version });
        }
        steps.extend(self.keep_forecast(&mut clock));
        self.own_deadline = clock.next_deadline();
        steps
    }

    /// When to reconcile again if nothing happens.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let deadlines =
            [self.queue.next_deadline(), self.starts.next_deadline(), self.own_deadline];
        deadlines.into_iter().flatten().min()
    }

    /// Starts no more runners. Starts in progress are finished, since no other process could.
    pub fn stop_starting(&mut self) {
        self.starts.stop();
        self.changed.extend(self.sets.keys().cloned());
    }

    /// Writes no disruption budgets from now on.
    pub fn stop_writing_budgets(&mut self) {
        self.has_budgets = false;
    }

    /// The keys whose sets' reports may have changed since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<SetKey> {
        take(&mut self.changed)
    }

    /// The state of the ScaleSet with this name, as of the last reconcile.
    pub fn report(&self, name: &str) -> Option<Report> {
        let key = &self.specs.get(name)?.route.key;
        let (set, holder) = (self.sets.get(key)?, self.holder(key)?);
        if holder != name {
            return Some(Report::duplicate(key, holder));
        }
        let report = set.report(&self.jobs, self.starts.throttle(key), self.wall_clock);
        let shared = |harm| self.health.problem(harm).cloned();
        let forgetting = shared(Harm::Spare).filter(|_| set.has_headroom());
        Some(Report {
            settled: report.settled || self.outage().is_some(),
            problem: shared(Harm::Starts).or(report.problem),
            misconfiguration: (report.misconfiguration)
                .or_else(|| advice::overflow(&self.specs[name], &self.specs))
                .or_else(|| self.ties.get(name).cloned())
                .or_else(|| {
                    forgetting.map(|it| Problem::new(Reason::HeadroomUnavailable, it.message))
                }),
            unguarded: report.unguarded.or(shared(Harm::Drains)),
            neglect: report.neglect.or(shared(Harm::Upkeep)),
            ..report
        })
    }

    /// What keeps every set from starting runners, such as a watch that is refused.
    pub fn outage(&self) -> Option<&Problem> {
        self.health.problem(Harm::Starts)
    }

    /// How many jobs wait that no set matches.
    pub fn unrouted_jobs(&self) -> usize {
        self.jobs.unrouted()
    }

    /// The name of the ScaleSet whose runner this is.
    pub fn set_of(&self, runner: &RunnerName) -> Option<&str> {
        self.holder(self.sets.iter().find(|(_, set)| set.runner(runner).is_some())?.0)
    }

    /// The listener that the key should have now. Its news comes back as [`Event::Listener`].
    pub fn listen(&self, key: &SetKey) -> Option<&Listen> {
        self.sets.get(key)?.listen().filter(|_| !self.starts.is_stopped())
    }

    /// The scale set at GitHub that the runner is in.
    pub fn scale_set_of(&self, runner: &RunnerName) -> Option<u64> {
        self.sets.values().find_map(|set| set.runner(runner))?.scale_set()
    }

    /// The name of the ScaleSet that holds a key.
    pub fn holder(&self, key: &SetKey) -> Option<&str> {
        Some(&self.sets.get(key)?.setup().spec()?.route.name)
    }

    /// The set that a waiting job is routed to, and how many older jobs wait there.
    pub fn place(&self, job: &JobRef) -> Option<(&Route, usize)> {
        self.jobs.place(job)
    }

    pub fn rates(&self) -> impl Iterator<Item = (&str, &Rate)> {
        self.permits.rates()
    }

    /// How to reach GitHub for a key that still has a ScaleSet, a Lease or pods.
    pub fn connection(&self, key: &SetKey) -> Option<&str> {
        self.sets.get(key)?.setup().connection()
    }

    /// The key's Lease, if this planner's namespace holds it.
    pub fn claim(&self, key: &SetKey) -> Option<&Claim> {
        self.sets.get(key)?.setup().lease().claim()
    }

    /// Whether the key has a ScaleSet, a Lease or pods.
    pub fn knows(&self, key: &SetKey) -> bool {
        self.sets.contains_key(key)
    }

    /// Whether all that is left to do is to wait for running jobs.
    pub fn has_only_busy_runners(&self) -> bool {
        self.sets.values().all(ScaleSet::has_only_busy_runners)
    }

    /// Whether the runner's JIT config may still be asked for.
    pub fn awaits_config(&self, key: &SetKey, name: &RunnerName) -> bool {
        let runner = self.sets.get(key).and_then(|set| set.runner(name));
        runner.is_some_and(|runner| runner.registration().is_unstored())
    }

    /// What the last reconcile left, and whether a runner was started since the last call.
    pub(crate) fn usage(&mut self) -> (Usage, bool) {
        self.starts.take_usage()
    }

    pub(crate) fn permits_mut(&mut self) -> &mut Permits {
        &mut self.permits
    }

    pub(crate) fn pod_uid(&self, key: &SetKey, name: &RunnerName) -> Option<&str> {
        self.sets.get(key)?.runner(name)?.pod_uid()
    }

    fn reconcile_set(&mut self, key: &SetKey, now: Timestamp, steps: &mut Vec<Step>) {
        let expected = self.expected(key);
        let Some(set) = self.sets.get_mut(key) else { return };
        let time = (now, self.wall_clock);
        let mut cx = Context::new(&self.install, &self.jobs, &mut self.permits, steps, time);
        let others = OtherSets {
            overflow: self.overflows.incoming(key),
            are_at_cap: self.starts.is_at_cap(),
            have_budgets: self.has_budgets,
        };
        let requests = set.reconcile(others, &expected, &mut cx);

        let is_empty = set.is_empty();
        let overflow_to = self.jobs.destination(key).and_then(|it| it.overflow.as_ref());
        self.queue.add(self.overflows.update(key, overflow_to, set.demand().overflow()));
        self.queue.requeue_at(key, cx.clock().next_deadline().filter(|_| !is_empty));
        self.awaiting_permit.extend(cx.awaits_permit().then(|| key.clone()));
        self.starts.request(key, requests.starts);
        self.changed.insert(key.clone());
        if requests.audit {
            self.share_audit(key, now);
        } else if is_empty {
            self.sets.remove(key);
        }
    }

    /// The key's set, which is made if need be, and queued since the caller is about to change it.
    fn enqueue(&mut self, key: &SetKey) -> &mut ScaleSet {
        self.queue.add([key.clone()]);
        let new = || ScaleSet::new(key.clone(), &self.install.namespace);
        self.sets.entry(key.clone()).or_insert_with(new)
    }

    fn replace_spec(&mut self, name: &str, spec: Option<Set>) {
        if self.specs.get(name) == spec.as_ref() {
            return;
        }
        let before = self.specs.remove(name);
        let keys: Vec<_> = spec.iter().chain(&before).map(|it| it.route.key.clone()).collect();
        self.specs.extend(spec.map(|spec| (name.to_owned(), spec)));
        self.are_routes_stale = true;
        keys.iter().for_each(|key| self.choose_holder(key));
    }

    /// Of the ScaleSets with one key, the one named on the Lease keeps it. Otherwise the oldest
    /// gets it.
    fn choose_holder(&mut self, key: &SetKey) {
        let claimed = self.enqueue(key).setup().lease().claim().map(|it| it.record.set.clone());
        let rank = |spec: &&Set| (Some(&spec.route.name) != claimed.as_ref(), spec.created);
        let holder =
            self.specs.values().filter(|it| it.route.key == *key).min_by_key(rank).cloned();
        self.are_routes_stale |= self.enqueue(key).replace_spec(holder);
    }

    /// Routes the jobs again if a set came, went, broke or recovered.
    fn update_routes(&mut self, now: Timestamp) {
        if self.are_routes_stale {
            self.scale_set_names.update(self.sets.values().filter_map(|set| set.setup().spec()));
            for (key, set) in &mut self.sets {
                let clash = set.setup().spec().and_then(|spec| self.scale_set_names.problem(spec));
                self.queue.add(set.set_name_clash(clash).then(|| key.clone()));
            }
        }
        for key in self.queue.due() {
            if let Some(set) = self.sets.get_mut(key).filter(|set| set.setup().spec().is_some()) {
                set.review_breaker(&self.jobs, &mut Clock::new(now));
                let routed_as = self.jobs.destination(key).map(|it| it.route.broken);
                self.are_routes_stale |= routed_as != Some(set.is_broken());
            }
        }
        let destination = |(key, set): (&SetKey, &ScaleSet)| {
            let route = Route { broken: set.is_broken(), ..set.setup().spec()?.route.clone() };
            let to = set.setup().overflow_to().and_then(|to| self.specs.get(to));
            let overflow = to.map(|spec| spec.route.key.clone()).filter(|to| to != key);
            Some((key.clone(), Destination { route, overflow }))
        };
        if take(&mut self.are_routes_stale) {
            self.jobs.reroute(self.sets.iter().filter_map(destination).collect());
            self.ties = ties(self.sets.values().filter_map(|it| Some(&it.setup().spec()?.route)));
            self.serve_headroom(now);
        }
    }

    fn apply_target(&mut self, target: &Target, version: String, now: Timestamp) {
        let target = self.wall_clock.target(target, now);
        let update = self.jobs.apply(&target, version, self.install.timing.keep_completed, now);
        self.forecast.iter_mut().for_each(|it| it.observe(&target.record.job_ref(), &self.jobs));
        // A member's start says nothing for the spares, which are plain.
        let is_member = |name| self.scale_set_of(name).is_some();
        let unstalled = update.unstalled.filter(|_| !update.runner.as_ref().is_some_and(is_member));
        let runners_set = update.runner.and_then(|name| {
            let (key, set) = self.sets.iter_mut().find(|(_, set)| set.knows(&name))?;
            set.assign(&name, self.jobs.assignment(&name)?, now);
            Some(key.clone())
        });
        self.queue.add(runners_set.clone());
        // The extra spare goes to the set whose runner took the job, which may not be the job's
        // own.
        if let Some(routed_to) = unstalled {
            let key = runners_set.unwrap_or(routed_to);
            let size = target.record.job().and_then(|job| self.jobs.as_size(&key, &job.labels));
            self.enqueue(&key).stalled_job_started(size, now);
        }
    }

    fn delivery_came(&mut self, target: &Target, now: Timestamp) {
        let record = &target.record;
        let runner = record.runner().and_then(RunnerName::parse);
        let runners_set = runner.and_then(|name| self.sets.iter().find(|(_, it)| it.knows(&name)));
        let routed_to = || self.jobs.route(&record.job_ref(), record.job()?);
        if let Some(key) = runners_set.map(|(key, _)| key.clone()).or_else(routed_to) {
            let at = self.wall_clock.past(target.stored.latest(), now);
            self.enqueue(&key).delivery_came(at);
        }
    }

    fn step_finished(&mut self, mut outcome: Outcome, now: Timestamp) {
        if let Some(time) = outcome.rate_limited_until() {
            *time = self.wall_clock.to_steady(*time);
        }
        match outcome {
            Outcome::ClaimWritten { key, result } => {
                self.enqueue(&key).lease_written(result, now);
                self.choose_holder(&key);
            }
            Outcome::ClaimReleased { key, done } => {
                self.enqueue(&key).lease_mut().released(done, now)
            }
            Outcome::BudgetWritten { key, result } => {
                self.enqueue(&key).budget_written(result, now)
            }
            Outcome::Checked { key, result } => self.enqueue(&key).credentials_checked(result, now),
            Outcome::Audited { key, ticket: permit, result } => {
                self.release(&permit, true, now);
                self.audit_finished(&key, &permit, &result, now);
            }
            Outcome::Runner { key, name, result } => {
                result.permit().inspect(|permit| self.release(permit, true, now));
                if let (Some(permit), Some(CallError::WaitUntil(time))) =
                    (result.permit(), result.error())
                {
                    self.permits.block_service(permit, *time);
                }
                if let Done::Created(Err(CallError::NeedsOperator(problem))) = &result
                    && problem.reason == Reason::QuotaExceeded
                {
                    self.quota_refused(&key, now);
                }
                let unused = self.enqueue(&key).call_finished(&name, result, now);
                unused.inspect(|permit| self.release(permit, false, now));
            }
            Outcome::TargetDeleted(_) => self.jobs.deletion_finished(),
            Outcome::SpareWritten { key, name, write, result } => {
                self.enqueue(&key).spare_written(&name, write, result, now);
            }
            Outcome::OriginRead { key, run, ticket: permit, result } => {
                self.release(&permit, true, now);
                self.enqueue(&key).origin_read(&run, result, now);
            }
            Outcome::ForecastRead(text) => {
                self.forecast.iter_mut().for_each(|it| it.read(text.clone(), now))
            }
            Outcome::ForecastWritten { done } => {
                self.forecast.iter_mut().for_each(|it| it.written(done, now))
            }
        }
    }

    fn release(&mut self, permit: &Permit, was_used: bool, now: Timestamp) {
        self.permits.release(permit, was_used, now);
        self.queue.add(take(&mut self.awaiting_permit));
    }

    /// Lets one runner list serve every set with the same connection, which matters with hundreds
    /// of sets.
    fn share_audit(&mut self, key: &SetKey, now: Timestamp) {
        let connection = self.connection(key).map(str::to_owned);
        // The REST API and the scale-set service each have a list of their own.
        let is_at_service = |set: &ScaleSet| set.setup().service().is_known();
        let api = self.sets.get(key).map(is_at_service);
        let sets = self.sets.iter_mut().filter(|(_, set)| Some(is_at_service(set)) == api);
        let same = sets.filter(|(_, set)| set.setup().connection() == connection.as_deref());
        let joined = same.filter_map(|(key, set)| set.join_audit(now).then(|| key.clone()));
        self.audits.insert(key.clone(), joined.collect());
    }

    fn audit_finished(
        &mut self,
        key: &SetKey,
        permit: &Permit,
        result: &Result<Vec<ListedRunner>, CallError>,
        now: Timestamp,
    ) {
        let (timing, rows) = (&self.install.timing, result.as_deref().unwrap_or_default());
        let list = audit::by_name(rows);
        let next = now + audit::interval(rows.len(), self.permits.hourly_limit(permit), timing);
        for key in self.audits.remove(key).unwrap_or_default() {
            let Some(set) = self.sets.get_mut(&key) else { continue };
            set.audit_finished(next, permit, result.as_ref().err(), now);
            if result.is_ok() {
                for (size, cutoff) in set.compare_with_github(&list, &self.jobs, timing, now) {
                    self.jobs.stall(&key, size.as_ref(), cutoff);
                }
            }
            self.queue.add([key]);
        }
    }
}
