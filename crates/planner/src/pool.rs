//! All that belongs to one key: the set that holds it, its claim and its runners.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    Problem, Reason, RunnerName, SetKey,
    budget::{Call, Wait},
};

use crate::{
    Action, Install, Notice, Policy, Set, Step, Ticket, access::Access, audit::Audit,
    budgets::Budgets, claim::Claiming, clock::Clock, demand::Demand, health::Health, jobs::Jobs,
    leftovers::Leftover, runner::Runner,
};

/// What planning one pool needs from the planner, and what it leaves there.
pub struct Turn<'a> {
    pub install: &'a Install,
    pub jobs: &'a Jobs,
    pub budgets: &'a mut Budgets,
    pub steps: &'a mut Vec<Step>,
    pub clock: Clock,
    /// The pool needs another turn once a call to GitHub has ended.
    pub awaits_ticket: bool,
}

impl Turn<'_> {
    pub fn ticket(&mut self, call: Call, pool: &Pool) -> Result<Ticket, Wait> {
        let set = pool.set.as_ref().filter(|_| call == Call::Register);
        let scope = set.map(|set| &set.route.url);
        let granted = self.budgets.grant(call, &pool.access.credentials, scope, self.clock.now);
        match granted {
            Ok(_) => {}
            Err(Wait::CallsInFlight) => self.awaits_ticket = true,
            Err(Wait::Until(time)) => _ = self.clock.reached(time),
        }
        granted
    }

    pub fn act(&mut self, key: &SetKey, name: &RunnerName, action: Action) {
        self.steps.push(Step::Runner { key: key.clone(), name: name.clone(), action });
    }
}

#[derive(Debug)]
pub struct Pool {
    pub key: SetKey,
    /// `None` while it drains.
    pub set: Option<Set>,
    pub claiming: Claiming,
    pub access: Access,
    pub health: Health,
    pub audit: Audit,
    pub runners: BTreeMap<RunnerName, Runner>,
    pub leftovers: BTreeMap<RunnerName, Leftover>,

    /// As of its last turn.
    pub demand: Demand,
    /// Why a start that it wanted was not granted.
    pub denied: Option<Denial>,
    /// When each surplus runner became one, oldest first.
    pub surplus: VecDeque<Timestamp>,
    /// When stalled jobs lately started on its runners.
    pub stalled_starts: VecDeque<Timestamp>,
    /// How many of its runners the stalled jobs have had the chance to take.
    pub passed_over_by: usize,
    /// Jobs that overflow here, by the set that they are routed to.
    pub overflow_in: BTreeMap<SetKey, usize>,
    pub overflow_out: Option<(SetKey, usize)>,
    /// How many pods may be being created at once. It shrinks to one at a refusal.
    pub creation_window: usize,
    pub changes_under_way: usize,

    pub notices: Vec<Notice>,
    pub wake: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    InstallCap,
    RateLimit(Timestamp),
}

/// How long a failed call to the API server or GitHub waits for its next try, at most.
pub const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(30);
pub const WIDEST_WINDOW: usize = 64;

impl Pool {
    pub fn new(key: SetKey) -> Self {
        Self {
            key,
            set: None,
            claiming: Claiming::default(),
            access: Access::default(),
            health: Health::default(),
            audit: Audit::default(),
            runners: BTreeMap::new(),
            leftovers: BTreeMap::new(),
            demand: Demand::default(),
            denied: None,
            surplus: VecDeque::new(),
            stalled_starts: VecDeque::new(),
            passed_over_by: 0,
            overflow_in: BTreeMap::new(),
            overflow_out: None,
            creation_window: WIDEST_WINDOW,
            changes_under_way: 0,
            notices: Vec::new(),
            wake: None,
        }
    }

    pub fn hold(&mut self, set: Option<Set>) {
        let made_from = |set: &Set| {
            (set.connection.clone(), set.policy.as_ref().ok().map(|policy| policy.template.clone()))
        };
        if set.is_some() && self.set.as_ref().map(made_from) != set.as_ref().map(made_from) {
            self.inputs_changed();
        }
        self.set = set;
    }

    /// The spec or a Secret changed, so what failed may work now, and what worked may not.
    pub fn inputs_changed(&mut self) {
        self.access.doubt_at_once();
        self.health.reset();
    }

    pub fn policy(&self) -> Option<&Policy> {
        self.set.as_ref()?.policy.as_ref().ok()
    }

    /// The name of the set that holds the key, unless its spec is invalid.
    pub fn usable_set(&self) -> Option<String> {
        self.policy().and(self.set.as_ref()).map(|set| set.route.name.clone())
    }

    /// Whether it should have no idle runners at all.
    pub fn is_draining(&self) -> bool {
        self.set.is_none() || self.policy().is_some_and(|policy| policy.suspended)
    }

    pub fn connection(&self) -> Option<&str> {
        let claimed = self.claiming.own().map(|claim| claim.record.connection.as_str());
        self.set.as_ref().map(|set| set.connection.as_str()).filter(|c| !c.is_empty()).or(claimed)
    }

    /// Why the set starts no runners, or only a probe now and then.
    pub fn problem(&self) -> Option<Problem> {
        self.blocker().or_else(|| self.health.breakage().cloned())
    }

    /// Why the set starts no runners at all.
    pub fn blocker(&self) -> Option<Problem> {
        match &self.set.as_ref()?.policy {
            Err(problem) => Some(problem.clone()),
            Ok(policy) if policy.suspended => Some(Problem::new(
                Reason::Suspended,
                "the set starts no runners; set spec.suspend to false to resume",
            )),
            Ok(_) => self.claiming.problem(&self.key).or_else(|| self.access.problem.clone()),
        }
    }

    /// Whether enough is known to say if the set works.
    pub fn is_settled(&self) -> bool {
        self.problem().is_some() || (self.claiming.own().is_some() && self.access.has_answered())
    }

    /// Whether routing should pass the set over. Until we know, its last status stands.
    pub fn is_broken(&self) -> bool {
        let before = || self.set.as_ref().is_some_and(|set| set.route.broken);
        if self.is_settled() { self.problem().is_some() } else { before() }
    }

    pub fn is_empty(&self) -> bool {
        self.set.is_none()
            && self.runners.is_empty()
            && self.claiming.is_idle()
            && !self.access.call.under_way
            && !self.audit.call.under_way
            && !self.leftovers.values().any(Leftover::is_under_way)
    }

    pub fn has_only_busy_runners(&self) -> bool {
        let is_deregistered = self.leftovers.is_empty() || self.access.is_lost();
        let is_released = !self.runners.is_empty() || self.claiming.own().is_none();
        let is_at_work = |runner: &Runner| runner.marked_busy.is_some() && runner.exit().is_none();
        is_deregistered && is_released && self.runners.values().all(is_at_work)
    }

    pub fn tell(&mut self, reason: &'static str, message: String) {
        let held = self.set.as_ref().map(|set| &set.route.name);
        let set = held.or(self.claiming.own().map(|claim| &claim.record.set));
        self.notices.push(Notice { set: set.cloned().unwrap_or_default(), reason, message });
    }
}
