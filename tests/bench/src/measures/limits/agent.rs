//! The planner with one set and a backlog, where nothing fails but by a limit.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use startline_cluster::ScaleSet;
use startline_model::{
    JobRef, ListedRunner, RunnerName, SetKey, Statistics, Stored, Target,
    schedule::{Bounds, Timetable},
};
use startline_planner::{
    Action, Change, Checked, Claim, ClaimWrite, Done, Effect, Event, GithubScaleSet, Install,
    ListenerNews, Outcome, Permit, Planner, Pod, PodState, Policy, Registration, Set, Step, Timing,
};

use super::{GITHUB_TAKES, START, github::Github};
use crate::bare::sample_fact;

const NAMESPACE: &str = "ci";
const SCALE_SET: u64 = 1;
const CLUSTER_TAKES: SignedDuration = SignedDuration::from_millis(10);

struct Agent<'a> {
    planner: Planner,
    github: &'a mut Github,
    now: Timestamp,
    in_flight: BTreeMap<Timestamp, Vec<Outcome>>,
    waiting: Vec<JobRef>,
    runners: Vec<ListedRunner>,
}

/// Returns when the last runner was registered.
pub fn register_all(jobs: usize, github: &mut Github) -> Timestamp {
    let install =
        Install { namespace: NAMESPACE.into(), max_runners: None, timing: Timing::default() };
    let mut planner = Planner::new(install);
    planner.handle(Event::SetApplied(set(github.has_service)), START);
    let queue = |id| {
        let mut fact = sample_fact();
        fact.job.id = id;
        let stored = Stored { created: START, stages: Default::default() };
        let target = &Target { record: fact.to_record(), stored };
        if !github.has_service {
            planner.handle(Event::TargetApplied { target, version: "1".into() }, START);
        }
        fact.job
    };
    let waiting = (0..jobs as u64).rev().map(queue).collect();
    let (in_flight, runners) = Default::default();
    let mut agent = Agent { planner, github, now: START, in_flight, waiting, runners };
    while !agent.waiting.is_empty() {
        agent.advance();
    }
    agent.now
}

fn set(listens: bool) -> Set {
    let spec = json!({
        "githubConfigUrl": "https://github.com/acme",
        "githubConfigSecret": "github",
        "labels": ["self-hosted", "linux"],
    });
    let set = ScaleSet::new("linux", serde_json::from_value(spec).expect("a spec"));
    let route = set.route().expect("a sound set");
    let identity = SetKey::of_scale_set(&route.url, None, &route.name);
    let policy = Policy {
        github_scale_set: listens.then(|| GithubScaleSet { name: route.name.clone(), identity }),
        timetable: Timetable::new(Bounds::default(), &[]).expect("no schedules"),
        scale_down_delay: SignedDuration::ZERO,
        overflow: None,
        suspended: false,
        template: String::new(),
        headroom: None,
        caches: Vec::new(),
    };
    Set { route, created: START, connection: "github".into(), policy: Ok(policy) }
}

impl Agent<'_> {
    fn advance(&mut self) {
        for step in self.planner.reconcile(self.now) {
            let (takes, outcome) = self.take(step);
            self.in_flight.entry(self.now + takes).or_default().push(outcome);
        }
        if self.open_session() {
            return;
        }
        let next =
            self.in_flight.keys().next().copied().into_iter().chain(self.planner.next_wake());
        self.now = next.min().expect("the planner has more to do");
        for account in 0..self.github.credentials() {
            let (credential, rate) = (&account.to_string(), self.github.rate(account));
            self.planner.handle(Event::RateObserved { credential, rate }, self.now);
        }
        for outcome in self.in_flight.remove(&self.now).unwrap_or_default() {
            if let Outcome::Runner { key, name, result: Done::Changed(Change::RecordId(_), _) } =
                &outcome
            {
                self.take_a_job(key, name);
            }
            self.planner.handle(Event::StepFinished(outcome), self.now);
        }
    }

    /// Once the planner asks for a listener. Says whether it did.
    fn open_session(&mut self) -> bool {
        let report = self.planner.report("linux").expect("the set");
        if report.listening.is_none_or(|it| it.session.is_some()) {
            return false;
        }
        let found = ListenerNews::Found { id: SCALE_SET, labels: set(true).route.labels };
        for news in
            [found, ListenerNews::Opened { session: "a".into(), statistics: self.statistics() }]
        {
            self.planner.handle(Event::Listener { key: &report.key, news }, self.now);
        }
        true
    }

    fn statistics(&self) -> Statistics {
        let running = self.runners.len();
        Statistics { available: 0, assigned: self.waiting.len() + running, running }
    }

    fn take(&mut self, step: Step) -> (SignedDuration, Outcome) {
        match step {
            Step::WriteClaim { key, record, .. } => {
                let claim =
                    Claim { key: key.clone(), uid: "uid".into(), version: "1".into(), record };
                (
                    CLUSTER_TAKES,
                    Outcome::ClaimWritten { key, result: Ok(ClaimWrite::Written(claim)) },
                )
            }
            Step::Check { key, .. } => {
                let accounts = 0..self.github.credentials();
                accounts.clone().for_each(|account| self.github.read(account, 1));
                let credentials = accounts.map(|account| account.to_string()).collect();
                let result = Checked { credentials, ..Checked::default() };
                (GITHUB_TAKES, Outcome::Checked { key, result })
            }
            Step::Audit { key, ticket } => {
                let pages = self.runners.len().div_ceil(100).max(1);
                self.github
                    .read(account(&ticket), if ticket.scale_set().is_some() { 0 } else { pages });
                let result = Ok(self.runners.clone());
                (GITHUB_TAKES * pages as i32, Outcome::Audited { key, ticket, result })
            }
            Step::Runner { key, name, action: Action::Create { .. } } => {
                let result = Done::Created(Ok("uid".into()));
                (CLUSTER_TAKES, Outcome::Runner { key, name, result })
            }
            Step::Runner { key, name, action: Action::Register { ticket, .. } } => {
                assert_eq!(ticket.scale_set().is_some(), self.github.has_service);
                let registration = Registration::new(name.serial());
                let answer =
                    self.github.register(account(&ticket), self.now).map(|()| registration);
                let result = Done::Registered(ticket, answer);
                (GITHUB_TAKES, Outcome::Runner { key, name, result })
            }
            Step::Runner { key, name, action: Action::Change(change) } => {
                let result = Done::Changed(change, Effect::Applied);
                (CLUSTER_TAKES, Outcome::Runner { key, name, result })
            }
            Step::WriteBudget { key, .. } => {
                (CLUSTER_TAKES, Outcome::BudgetWritten { key, result: Ok(()) })
            }
            other => panic!("a backlog that goes well needs no {other:?}"),
        }
    }

    /// The runner takes the oldest job and keeps it, so that audits have a long list to pay for.
    fn take_a_job(&mut self, key: &SetKey, name: &RunnerName) {
        let (job, id) = (self.waiting.pop().expect("no more runners than jobs"), name.serial());
        self.planner.handle(Event::TargetDeleted(&job), self.now);
        self.runners.push(ListedRunner { id, name: name.to_string(), online: true, busy: true });
        let pod = Pod {
            runs_on: None,
            scale_set: self.github.has_service.then_some(SCALE_SET),
            key: key.clone(),
            name: name.clone(),
            uid: "uid".into(),
            created: self.now,
            template: String::new(),
            runner_id: Some(id),
            busy: true,
            job_id: Some(job.id),
            retiring: None,
            deleting: None,
            state: PodState::Running,
            disruption: None,
            stops_itself: false,
            has_old_guard: false,
            is_edited: false,
            lacks_secret: false,
        };
        self.planner.handle(Event::PodApplied(pod), self.now);
        let news = ListenerNews::Polled { statistics: Some(self.statistics()), jobs: Vec::new() };
        self.planner.handle(Event::Listener { key, news }, self.now);
    }
}

fn account(permit: &Permit) -> usize {
    permit.credential.parse().expect("credentials are named by their index")
}
