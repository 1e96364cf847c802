//! One scale set: everything that belongs to one key. Each part owns its state and its decisions,
//! and this file connects them.

pub mod audit;
mod breaker;
mod caches;
mod credentials;
pub mod demand;
mod disruption_budget;
mod lease;
mod listener;
mod listening;
mod orphans;
mod placeholders;
mod pods;
mod registrar;
mod rules;
mod runners;
mod scale_down;
mod service;
mod setup;
mod sizes;
mod spares;
mod starting;
pub mod status;
mod vacancies;

use std::collections::BTreeMap;

use jiff::Timestamp;
use startline_model::{
    CallError, Labels, Problem, Reason, RunnerName, SetKey,
    calls::{ApiCall, Harm},
};

use crate::{
    clock::Clock,
    context::Context,
    health::Health,
    input::{Pod, Set, Timing},
    jobs::{Assignment, Jobs},
    permits::Permit,
    report::Report,
    runner::{
        Runner,
        container::Container,
        end::EndCause,
        registration::Registration,
        transition::{Milestone, Transition},
    },
    set::{
        audit::{Audit, RunnerList},
        breaker::Breaker,
        caches::Caches,
        demand::{Demand, OtherSets},
        disruption_budget::DisruptionBudget,
        lease::Lease,
        listener::{Listener, mix::Mix},
        orphans::Orphans,
        placeholders::Placeholders,
        pods::PodReconciler,
        registrar::Registrar,
        rules::{MAX_START, Rules},
        runners::{Group, Runners},
        scale_down::ScaleDown,
        setup::Setup,
        sizes::Pools,
        status::Throttle,
    },
    spare::ExpectedJobs,
    step::{Checked, ClaimWrite, Done, Effect, Step, Warning},
    wall_clock::WallClock,
};

#[derive(Debug)]
pub struct ScaleSet {
    setup: Setup,
    runners: Runners,
    /// What the runners were last judged by.
    rules: Rules,
    breaker: Breaker,
    registrar: Registrar,
    budget: DisruptionBudget,
    health: Health,
    demand: Demand,
    pools: Pools,
    scale_down: ScaleDown,
    orphans: Orphans,
    audit: Audit,
    listener: Option<Box<Listener>>,
    placeholders: Placeholders,
    caches: Option<Box<Caches>>,
    /// Events to record with the next reconcile.
    warnings: Vec<Warning>,
}

/// What a set asks of the planner, because other sets share it.
pub struct Requests {
    /// How many runners it would start, if rate limits and the install's cap allow.
    pub starts: usize,
    /// It asked for GitHub's runner list.
    pub audit: bool,
}

/// The reconcile.
impl ScaleSet {
    pub fn reconcile(
        &mut self,
        others: OtherSets,
        expected: &[ExpectedJobs],
        cx: &mut Context,
    ) -> Requests {
        let first_step = cx.steps().len();
        self.review_listener(cx);
        self.wake_runners(cx);
        self.review_breaker(cx.jobs(), cx.clock());
        self.find_slow_starts(cx);
        self.setup.check_credentials(cx);
        self.reconcile_pods(&self.runners.due(), cx);
        self.keep_caches(cx);

        self.update_demand(others, cx);
        if self.retire_runners(cx) {
            // Those that retire are no longer available, so their replacements start at once.
            self.update_demand(others, cx);
        }
        self.registrar.reconcile(
            (&self.setup, self.mix()),
            &mut self.runners,
            &mut self.health,
            cx,
        );
        self.orphans.reconcile(&self.setup, &self.runners, &mut self.health, cx);

        let has_nothing_left = self.runners.is_empty() && self.orphans.is_empty();
        let is_cleaned_up = has_nothing_left && self.audit.is_clean();
        self.setup.reconcile_lease(!self.runners.is_empty(), is_cleaned_up, cx);
        self.keep_budget(others.have_budgets, cx);
        self.keep_placeholders(expected, cx);
        let audit = self.audit.request(&self.setup, has_nothing_left, cx);
        let starts = self.wanted_starts(cx);

        self.track_calls(first_step, cx);
        self.warnings.drain(..).for_each(|warning| cx.push(Step::Tell(warning)));
        self.runners.requeue(cx.clock(), |runner, clock| self.rules.is_at_rest(runner, clock));
        Requests { starts, audit }
    }

    fn wake_runners(&mut self, cx: &Context) {
        let Self { setup, audit, .. } = &*self;
        let rules = Rules {
            scale_set: self.scale_set_for_idle_runners(),
            timing: cx.install().timing,
            is_draining: setup.is_draining(),
            template: setup.template().filter(|_| setup.can_start_runners()).map(Into::into),
            overflow_after: setup.policy().and_then(|policy| Some(policy.overflow.as_ref()?.after)),
            audited_at: audit.audited_at(),
        };
        self.runners.wake(rules != self.rules, cx.now());
        self.rules = rules;
    }

    pub fn review_breaker(&mut self, jobs: &Jobs, clock: &mut Clock) {
        self.breaker.review(&self.runners, jobs, self.demand.shortfall() > 0, clock);
    }

    /// A volume that does not mount leaves no trace in the pod's status, so only time can tell.
    fn find_slow_starts(&mut self, cx: &mut Context) {
        for name in self.runners.due() {
            let has_failed = self.runners.update(&name, |runner| {
                runner.set_overdue(self.rules.is_overdue(runner, cx.clock()));
                matches!(runner.container(), Container::Starting { is_overdue: true })
                    && cx.clock().reached(runner.admitted() + MAX_START)
                    && runner.mark_unfit()
            });
            if has_failed == Some(true) {
                self.record(&name, Transition::Stuck(status::slow_start(&name)), cx.now());
            }
        }
    }

    fn reconcile_pods(&mut self, names: &[RunnerName], cx: &mut Context) {
        let pods =
            PodReconciler::new((&self.setup, &self.rules), &mut self.health, &self.runners, cx);
        for (name, transition) in pods.reconcile(&mut self.runners, names) {
            self.record(&name, transition, cx.now());
        }
    }

    fn update_demand(&mut self, others: OtherSets, cx: &mut Context) {
        let sized = self.pools.update(&self.setup, &mut self.runners, cx);
        let parts = (&self.setup, &self.runners, &self.orphans, &self.breaker);
        self.demand.update(parts, self.listener.as_deref_mut(), (others, sized), cx);
    }

    /// Says whether any runner is to go.
    fn retire_runners(&mut self, cx: &mut Context) -> bool {
        for name in self.pools.surplus((&self.setup, &self.runners), self.demand.is_crowded(), cx) {
            self.runners.update(&name, Runner::mark_unfit);
        }
        let (parts, listener) =
            ((&self.setup, &self.rules, &self.demand), self.listener.as_deref_mut());
        let chosen = self.scale_down.choose(&mut self.runners, parts, listener, cx);
        let mut pods =
            PodReconciler::new((&self.setup, &self.rules), &mut self.health, &self.runners, cx);
        for name in &chosen {
            self.runners.update(name, |runner| pods.retire(runner));
        }
        !chosen.is_empty()
    }

    fn keep_budget(&mut self, is_wanted: bool, cx: &mut Context) {
        let is_needed = self.setup.spec().is_some() || !self.runners.is_empty();
        if let Some(claim) = self.setup.lease().claim().filter(|_| is_needed && is_wanted) {
            self.budget.keep(claim, cx);
        }
    }

    /// Notes the calls that begin with the steps from `first_step` on.
    fn track_calls(&mut self, first_step: usize, cx: &mut Context) {
        // An audit is shared, so it begins when a set joins it.
        let calls = cx.steps()[first_step..].iter().filter(|step| step.key().is_some());
        for call in calls.map(Step::call).filter(|call| *call != ApiCall::ListRunners) {
            self.health.began(call, cx.now());
        }
        // These are tried again for as long as they fail, but with long pauses.
        let is_needed = |call| match call {
            ApiCall::FindGroup | ApiCall::ListRunners => true,
            ApiCall::LookUp | ApiCall::Deregister => !self.orphans.is_empty(),
            _ => false,
        };
        self.health.forget_old(is_needed, cx.clock());
    }

    fn mix(&self) -> Mix {
        self.listener.as_deref().map(Listener::mix).unwrap_or_default()
    }

    /// Passes a runner's change on to the parts of the set that it concerns.
    fn record(&mut self, name: &RunnerName, transition: Transition, now: Timestamp) {
        match transition {
            Transition::Reached(milestone) => self.start_reached(name, milestone),
            Transition::Stuck(problem) => {
                self.warn(problem.reason.as_str(), problem.message.clone());
                self.start_failed(name, problem, Milestone::Running, now);
            }
            Transition::Ended(cause, Some(job)) => {
                cause
                    .job_lost(name, &job)
                    .into_iter()
                    .for_each(|(reason, message)| self.warn(reason, message));
            }
            Transition::Ended(cause, None) => {
                let Some(problem) = cause.problem(name) else { return };
                self.start_failed(name, problem.clone(), Milestone::Working, now);
                match cause {
                    EndCause::ProbablyDeregistered => self.breaker.suspect(name.clone()),
                    _ => self.warn(problem.reason.as_str(), problem.message),
                }
            }
            Transition::Hung(message) => self.warn(Warning::RUNNER_HUNG, message),
            Transition::Orphaned { id, may_run, unexplained } => {
                self.orphans.add(name.clone(), id, may_run, unexplained, now);
            }
            Transition::Removed => {
                self.quota_freed(now);
                self.listener.iter_mut().for_each(|listener| listener.runner_gone(name, now));
                self.audit.runners_changed(now);
            }
        }
    }

    fn warn(&mut self, reason: &'static str, message: String) {
        self.warnings.push(Warning {
            set: self.setup.last_name().unwrap_or_default().into(),
            reason,
            message,
        });
    }
}

/// The events.
impl ScaleSet {
    pub fn new(key: SetKey, install: &str) -> Self {
        Self {
            setup: Setup::new(key, install),
            runners: Runners::default(),
            rules: Rules::default(),
            breaker: Breaker::new(),
            registrar: Registrar::default(),
            budget: DisruptionBudget::default(),
            health: Health::default(),
            demand: Demand::default(),
            pools: Pools::default(),
            scale_down: ScaleDown::default(),
            orphans: Orphans::default(),
            audit: Audit::default(),
            listener: None,
            placeholders: Placeholders::default(),
            caches: None,
            warnings: Vec::new(),
        }
    }

    /// Says whether that changed anything.
    pub fn replace_spec(&mut self, spec: Option<Set>) -> bool {
        let is_new = self.setup.spec() != spec.as_ref();
        if self.setup.replace_spec(spec) {
            self.setup.credentials_mut().spec_changed();
            self.recheck();
        }
        is_new
    }

    /// The spec or a Secret changed, so what failed may work now, and what worked may not.
    pub fn recheck(&mut self) {
        self.setup.credentials_mut().invalidate();
        self.breaker.reset();
        self.pools.reset();
        self.caches.iter_mut().for_each(|caches| caches.reset());
        self.health.probe_now();
    }

    /// See [`Setup::set_name_clash`].
    pub fn set_name_clash(&mut self, clash: Option<Problem>) -> bool {
        self.setup.set_name_clash(clash)
    }

    pub fn lease_mut(&mut self) -> &mut Lease {
        self.setup.lease_mut()
    }

    pub fn lease_written(&mut self, result: Result<ClaimWrite, CallError>, now: Timestamp) {
        let lasting = self.health.finished(ApiCall::WriteLease, result.as_ref().err(), now);
        self.lease_mut().written(result, lasting, now);
    }

    pub fn budget_changed(&mut self, intact_owner: Option<&str>) {
        self.budget.observe(intact_owner);
    }

    pub fn budget_written(&mut self, result: Result<(), CallError>, now: Timestamp) {
        self.health.finished(ApiCall::WriteBudget, result.as_ref().err(), now);
        self.budget.written(result.is_err(), now);
    }

    pub fn credentials_checked(&mut self, checked: Checked, now: Timestamp) {
        let lasting = self.health.finished(ApiCall::FindGroup, checked.setback.as_ref(), now);
        self.setup.credentials_mut().checked(checked, lasting, now);
    }

    /// `job` is the one whose target names the pod's runner.
    pub fn observe_pod(&mut self, pod: &Pod, job: Option<Assignment>, now: Timestamp) {
        if self.runner(&pod.name).is_none() {
            let (name, template) = (pod.name.clone(), pod.template.clone());
            self.lease_mut().name_used(&name);
            let runner = Runner::new(name, template, Registration::Unknown, pod.created);
            self.runners.insert(runner.running_on(pod.runs_on.clone()));
            self.setup.service_mut().pod_names(pod.scale_set);
            job.map(|job| self.runners.update(&pod.name, |runner| runner.assign(job)));
        }
        let transition = self
            .runners
            .update(&pod.name, |runner| runner.observe(pod, self.setup.template(), now));
        transition.flatten().into_iter().for_each(|it| self.record(&pod.name, it, now));
    }

    pub fn pod_deleted(&mut self, name: &RunnerName, uid: &str) {
        self.runners.update(name, |runner| runner.pod_deleted(uid));
    }

    pub fn assign(&mut self, name: &RunnerName, job: Assignment, now: Timestamp) {
        self.note_plain_start(name, now);
        self.size_of(name).inspect(|labels| self.pools.reach(labels, Milestone::Working));
        self.runners.update(name, |runner| runner.assign(job));
    }

    pub fn stalled_job_started(&mut self, size: Option<&Labels>, now: Timestamp) {
        match size {
            Some(labels) => self.pools.stalled_job_started(labels, now),
            None => self.demand.stalled_job_started(now),
        }
    }

    pub fn sized_queue_changed(&mut self, labels: Labels) {
        self.pools.queue_changed(labels);
    }

    /// Takes in the answer to a call about a runner. Returns its permit if its pod was not created.
    pub fn call_finished(
        &mut self,
        name: &RunnerName,
        done: Done,
        now: Timestamp,
    ) -> Option<Permit> {
        let call = done.call();
        if let Done::Created(Err(error @ CallError::NeedsOperator(problem))) = &done
            && self.size_of(name).is_some()
        {
            self.health.set_aside(call);
            self.start_failed(name, problem.clone(), Milestone::Created, now);
            return self.creation_failed(name, error, now);
        }
        let lasting = self.note_answer(call, done.permit(), done.error(), now);
        self.registrar.call_finished(&done);
        if let Some((problem, missed)) = lasting.clone().zip(Milestone::reached_by(call)) {
            self.breaker.fail(problem, missed, now);
        }
        let Self { runners, orphans, .. } = self;
        let transition = match done {
            Done::Created(Ok(uid)) => runners.update(name, |it| it.pod_created(&uid, false)),
            Done::CreatedBehindGate(uid) => runners.update(name, |it| it.pod_created(&uid, true)),
            Done::Created(Err(error)) => return self.creation_failed(name, &error, now),
            Done::Registered(_, Ok(new)) => {
                runners.update(name, |it| it.registered(new.runner_id));
                None
            }
            Done::Registered(_, Err(error)) => {
                let is_final = lasting.is_some() && matches!(error, CallError::NeedsOperator(_));
                runners.update(name, |it| it.registration_failed(&error, is_final, now));
                None
            }
            Done::LookedUp(_, result)
                if runners.get(name).is_some_and(|it| it.github_call().is_in_flight()) =>
            {
                runners.update(name, |it| it.looked_up(result, now));
                None
            }
            Done::LookedUp(_, result) => {
                orphans.looked_up(name, result, now);
                None
            }
            Done::LogRead(log) => runners.update(name, |it| it.log_read(log, now))?,
            Done::LogRefused(_) => {
                runners.update(name, |it| it.log_read(Default::default(), now))?
            }
            Done::Deregistered(_, result) => {
                orphans.deregistered(name, result, now).map(|it| Transition::Ended(it, None))
            }
            Done::Changed(change, effect) => {
                runners.update(name, |it| it.pod_changed(&change, effect, now))?
            }
            Done::ChangeFailed(change, _) => {
                runners.update(name, |it| it.pod_changed(&change, Effect::Failed, now))?
            }
        };
        self.record(name, transition?, now);
        None
    }

    /// Returns the problem if the call failed, such failures have lasted, and no other credential is
    /// left to try.
    fn note_answer(
        &mut self,
        call: ApiCall,
        permit: Option<&Permit>,
        error: Option<&CallError>,
        now: Timestamp,
    ) -> Option<Problem> {
        // The REST API stands in for the scale-set service, so that one's failure breaks nothing.
        if permit.is_some_and(|permit| permit.scale_set().is_some()) {
            self.setup.service_mut().call_finished(call, error, now);
            if error.is_some() {
                self.health.set_aside(call);
                return None;
            }
        }
        let credentials = self.setup.credentials_mut();
        let has_spare = permit.is_some_and(|it| credentials.call_finished((call, it), error, now));
        self.health.finished(call, error.filter(|_| !has_spare), now)
    }

    /// See [`Audit::join`].
    pub fn join_audit(&mut self, now: Timestamp) -> bool {
        let has_joined = self.audit.join(now);
        if has_joined {
            self.health.began(ApiCall::ListRunners, now);
        }
        has_joined
    }

    pub fn audit_finished(
        &mut self,
        next: Timestamp,
        permit: &Permit,
        error: Option<&CallError>,
        now: Timestamp,
    ) {
        let may_pass =
            |it: &CallError| matches!(it, CallError::Retry(_)) || permit.scale_set().is_some();
        self.audit.finished(error.is_some_and(may_pass), next, now);
        self.note_answer(ApiCall::ListRunners, Some(permit), error, now);
    }

    /// Takes in GitHub's runner list. It returns queues by their size, each with a time: the jobs
    /// that have waited there since then are stalled.
    pub fn compare_with_github(
        &mut self,
        list: &RunnerList,
        jobs: &Jobs,
        timing: &Timing,
        now: Timestamp,
    ) -> Vec<(Option<Labels>, Timestamp)> {
        self.audit.update_runners(list, &mut self.runners, jobs);
        for name in self.audit.offline_runners(&self.runners, self.demand.all_available(), timing) {
            if self.runners.update(&name, Runner::mark_unfit) == Some(true) {
                let message = format!("runner {name} runs but is offline at GitHub; replacing it");
                self.warn(Reason::RunnersOffline.as_str(), message);
            }
        }
        self.audit.find_orphans(list, (&self.setup, &self.runners, jobs), &mut self.orphans, now);
        let cutoff = self.audit.stall_cutoff(&self.runners, timing);
        self.listener.iter_mut().zip(cutoff).for_each(|(listener, cutoff)| listener.stall(cutoff));
        let sized = self.pools.stall_cutoffs(&self.runners, self.audit.audited_at(), timing);
        let sized = sized.into_iter().map(|(labels, cutoff)| (Some(labels), cutoff));
        cutoff.map(|cutoff| (None, cutoff)).into_iter().chain(sized).collect()
    }
}

/// The queries.
impl ScaleSet {
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn demand(&self) -> &Demand {
        &self.demand
    }

    pub fn runner(&self, name: &RunnerName) -> Option<&Runner> {
        self.runners.get(name)
    }

    /// Whether news of this runner's job matters here.
    pub fn knows(&self, name: &RunnerName) -> bool {
        self.runner(name).is_some()
            || self.orphans.contains(name)
            || self.breaker.suspects().contains(name)
            || self.caches.iter().any(|caches| caches.awaits(name))
    }

    /// The runners that are starting, and those that are idle, for jobs of this size or of none.
    pub fn runners_for(&self, size: Option<&Labels>) -> (usize, usize) {
        let alike = self.runners.of(Group::Available).filter(|it| it.runs_on() == size);
        let (idle, starting): (Vec<_>, Vec<_>) = alike.partition(|it| it.container().is_running());
        (starting.len(), idle.len())
    }

    pub fn has_runner_name(&self) -> bool {
        self.setup.lease().has_serial()
    }

    /// Whether routing should pass the set over. Until we know, its last status stands.
    pub fn is_broken(&self) -> bool {
        self.problem().is_some()
            || (!self.was_tried() && self.setup.spec().is_some_and(|spec| spec.route.broken))
    }

    /// Whether nothing of the set is left, so that the planner can forget it.
    pub fn is_empty(&self) -> bool {
        let is_calling = self.setup.credentials().is_checking()
            || self.audit.is_in_flight()
            || self.orphans.has_call_in_flight();
        self.setup.spec().is_none()
            && self.runners.is_empty()
            && self.setup.lease().is_absent()
            && !is_calling
    }

    pub fn has_only_busy_runners(&self) -> bool {
        let is_deregistered = self.orphans.is_empty() || self.setup.credentials().are_lost();
        let is_released = (!self.runners.is_empty() && self.placeholders.is_empty())
            || self.setup.lease().claim().is_none();
        let is_at_work =
            |runner: &Runner| runner.work().is_labelled() && !runner.container().has_ended();
        is_deregistered && is_released && self.runners.all().all(is_at_work)
    }

    pub fn report(&self, jobs: &Jobs, throttle: Option<Throttle>, wall_clock: WallClock) -> Report {
        let Self { setup, runners, demand, .. } = self;
        let (key, queue, problem) = (setup.key(), jobs.queue(setup.key()), self.problem());
        let (listener, sized) = (self.listener.as_deref(), jobs.sized(key));
        let for_others = runners.busy_for().iter().filter(|(to, _)| *to != key);
        let busy_for: BTreeMap<_, _> = for_others
            .filter_map(|(to, count)| Some((jobs.destination(to)?.route.name.clone(), *count)))
            .collect();
        let limited =
            runners.of(Group::RateLimited).filter_map(|it| it.registration().rate_limited_until());
        let limited =
            limited.min().or(setup.credentials().rate_limited_until()).map(Throttle::RateLimit);
        let needs_room = demand.lacks_runners() || runners.count(Group::Unstored) > 0;
        let hold = (self.breaker.quota_problem().filter(|_| needs_room).cloned())
            .or_else(|| self.pools.problem())
            .or_else(|| status::unschedulable(runners))
            .or_else(|| status::gated(runners))
            .or_else(|| runners.of(Group::Slow).next().map(|it| status::slow_start(it.name())))
            .or_else(|| Some(status::throttled(throttle.or(limited)?, wall_clock)))
            .or_else(|| status::at_max(demand, listener, &busy_for))
            .or_else(|| status::offline(runners, self.audit.audited_at()))
            .or_else(|| status::stalled(queue.stalled() + sized.stalled()))
            .or_else(|| status::stalled_assignments(listener?));
        let is_tried = self.was_tried() && listener.is_none_or(Listener::was_tried);
        let since = queue.waiting_since(0).or_else(|| listener?.waiting_since());
        let since = since.into_iter().chain(sized.waiting_since()).min();
        let labels = listener.and_then(|it| it.label_problem(&setup.spec()?.route.labels));
        Report {
            key: key.clone(),
            settled: (problem.is_some() || is_tried) && !self.awaits_check(),
            problem,
            hold,
            warning: setup.credentials().warning().cloned(),
            misconfiguration: labels.or_else(|| self.spare_problem()),
            unguarded: self.health.problem(Harm::Drains).cloned(),
            neglect: self.health.problem(Harm::Upkeep).cloned(),
            counts: status::counts(runners, (queue, sized), listener),
            waiting_since: since.map(|time| wall_clock.to_wall(time)),
            busy_for,
            listening: listener.map(|listener| listener.report(setup, wall_clock)),
        }
    }

    /// Why the set starts no runners, or only a probe now and then.
    fn problem(&self) -> Option<Problem> {
        self.setup.problem().or_else(|| self.breaker.problem().cloned())
    }

    /// Helm and Flux take a status for the verdict on an edit, so it must not repeat an earlier one.
    fn awaits_check(&self) -> bool {
        self.setup.policy().is_some() && self.setup.credentials().predate_spec()
    }

    fn was_tried(&self) -> bool {
        self.setup.lease().claim().is_some() && self.setup.credentials().were_tried()
    }
}
