//! A set's placeholders: as many as `min` and the forecast ask for.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, calls::ApiCall, size::Size, text::digest};

use crate::{
    clock::Clock,
    context::Context,
    health::Health,
    input::{HeadroomPolicy, PodState},
    retry::{MAX_BACKOFF, Retry},
    set::{
        runners::{Group, Runners},
        setup::Setup,
        vacancies::Vacancies,
    },
    spare::{ExpectedJobs, HeadroomReport, Placeholder, SpareWrite},
    step::Step,
};

const CALLS_AT_ONCE: usize = 8;
/// The runners for jobs that have just come need this long to take their places. Until then the
/// nodes must not look empty.
const LINGER: SignedDuration = SignedDuration::from_secs(3);
/// How long there are none after a quota has refused a runner.
const GIVE_WAY_FOR: SignedDuration = SignedDuration::from_mins(1);
/// One that came and went while the watch was down never shows.
const MAX_UNSEEN: SignedDuration = SignedDuration::from_mins(2);
/// With nodes that go sooner, placeholders would come and go all the time.
const LEAST_STAY: SignedDuration = SignedDuration::from_secs(30);
const MAX_CRASH_BACKOFF: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Default)]
pub struct Placeholders {
    pods: BTreeMap<String, Entry>,
    wanted: BTreeMap<Size, usize>,
    /// When each size came to have too many.
    surplus_since: BTreeMap<Size, Timestamp>,
    vacancies: Vacancies,
    give_way_until: Timestamp,
    /// Why the last one ended early, until another runs.
    crash: Option<String>,
    after_crash: Retry,
    made: u64,
}

#[derive(Debug)]
struct Entry {
    size: Size,
    template: String,
    /// `None` until the watch shows it.
    state: Option<PodState>,
    asked_at: Timestamp,
    call: Retry,
}

/// How many of each size. `room` is what `maxRunners` leaves, beyond which no runner would come.
fn wanted(
    policy: &HeadroomPolicy,
    expected: &[ExpectedJobs],
    room: usize,
) -> BTreeMap<Size, usize> {
    let (mut wanted, mut left, plain) = (BTreeMap::new(), policy.max.min(room), Size::default());
    for (size, count) in
        [(&plain, policy.min)].into_iter().chain(expected.iter().map(|it| (&it.size, it.jobs)))
    {
        let count = count.min(left);
        left -= count;
        if count > 0 {
            *wanted.entry(size.clone()).or_default() += count;
        }
    }
    wanted
}

/// The events.
impl Placeholders {
    pub fn observe(
        &mut self,
        Placeholder { name, size, template, state, .. }: Placeholder,
        now: Timestamp,
    ) {
        let before = self.pods.remove(&name);
        match &state {
            _ if before.iter().any(|it| it.state.as_ref() == Some(&state)) => {}
            PodState::Running => (self.crash, self.after_crash) = Default::default(),
            PodState::Ended(exit) if !exit.is_clean() => {
                self.crash = Some(format!("placeholder {name} ended with {exit}"));
                self.after_crash.failed(now, MAX_CRASH_BACKOFF);
            }
            _ => {}
        }
        let (asked_at, call) = before.map_or((now, Retry::default()), |it| (it.asked_at, it.call));
        self.pods.insert(name, Entry { size, template, state: Some(state), asked_at, call });
    }

    pub fn deleted(&mut self, name: &str) {
        self.pods.remove(name);
    }

    pub fn written(&mut self, name: &str, write: &SpareWrite, is_done: bool, now: Timestamp) {
        let Some(entry) = self.pods.get_mut(name) else { return };
        match (write, is_done) {
            (SpareWrite::DeletePlaceholder, false) => entry.call.failed(now, MAX_BACKOFF),
            (SpareWrite::CreatePlaceholder(_), _) if is_done || entry.state.is_some() => {
                entry.call.succeeded();
            }
            // If it was made after all, the watch shows it.
            _ => self.deleted(name),
        }
    }

    /// A quota has refused a runner, and a quota never preempts.
    pub fn give_way(&mut self, now: Timestamp) {
        self.give_way_until = now + GIVE_WAY_FOR;
    }
}

/// The reconcile.
impl Placeholders {
    /// `room` is `None` while the set starts no runners.
    pub fn reconcile(
        &mut self,
        (setup, runners, room): (&Setup, &Runners, Option<usize>),
        expected: &[ExpectedJobs],
        health: &mut Health,
        cx: &mut Context,
    ) {
        let policy = setup.policy().and_then(|policy| policy.headroom.as_ref());
        let may_hold = cx.clock().reached(self.give_way_until);
        let in_force = policy.zip(room).filter(|_| may_hold);
        self.wanted = in_force.map(|(it, room)| wanted(it, expected, room)).unwrap_or_default();
        self.count_on_vacancies(policy, runners, cx.clock());
        self.crash.take_if(|_| policy.is_none());
        // Only this install's Lease shows that the pods with this key are ours.
        let Some(claim) = setup.lease().claim() else { return };
        self.pods
            .retain(|_, it| it.state.is_some() || !cx.clock().reached(it.asked_at + MAX_UNSEEN));

        let linger = if in_force.is_some() { LINGER } else { SignedDuration::ZERO };
        let (going, lacking) = self.compare(setup.template(), linger, cx);
        let mut calls = self.pods.values().filter(|it| it.call.is_in_flight()).count();
        let step = |name, write| Step::Spare { key: setup.key().clone(), name, write };
        for name in going {
            let call = &mut self.pods.get_mut(&name).expect("a known placeholder").call;
            if calls < CALLS_AT_ONCE && call.try_begin(cx.clock()) {
                calls += 1;
                cx.push(step(name, SpareWrite::DeletePlaceholder));
            }
        }
        let Some((set, template)) = setup.valid_name().zip(setup.template()) else { return };
        for size in lacking.into_iter().take(CALLS_AT_ONCE.saturating_sub(calls)) {
            let is_probing = calls > 0 && health.is_failing(ApiCall::CreatePlaceholder);
            if is_probing
                || !self.after_crash.is_due(cx.clock())
                || !health.admit(ApiCall::CreatePlaceholder, cx.clock())
            {
                break;
            }
            let (name, mut call) = (self.new_name(set, &claim.uid, cx.now()), Retry::default());
            call.begin();
            calls += 1;
            let (template, asked_at) = (template.into(), cx.now());
            self.pods.insert(
                name.clone(),
                Entry { size: size.clone(), template, state: None, asked_at, call },
            );
            cx.push(step(name, SpareWrite::CreatePlaceholder(size)));
        }
    }

    /// Wants only `min` while the nodes are known to have room for all, also if that is thanks to the
    /// placeholders. With one place too few all are needed, since only a pod that fits nowhere brings a node.
    fn count_on_vacancies(
        &mut self,
        policy: Option<&HeadroomPolicy>,
        runners: &Runners,
        clock: &mut Clock,
    ) {
        let plain = Size::default();
        // We cannot tell how many places a pod of another size takes. One without a node shows that
        // none is left.
        let is_in_doubt = runners.count(Group::Sized) + runners.count(Group::Unschedulable) > 0
            || self.wanted.keys().any(|size| *size != plain)
            || self
                .pods
                .values()
                .any(|it| it.size != plain || matches!(it.state, Some(PodState::Unschedulable(_))));
        let Some(policy) = policy.filter(|it| it.nodes_stay >= LEAST_STAY && !is_in_doubt) else {
            self.vacancies = Vacancies::default();
            return;
        };
        let running = runners.count(Group::Busy) + runners.count(Group::Idle) + self.held();
        let places = self.vacancies.places(running, policy.nodes_stay, clock);
        let vacant = places.saturating_sub(runners.count(Group::Live));
        if let Some(wanted) = self.wanted.get_mut(&plain).filter(|wanted| **wanted <= vacant) {
            *wanted = policy.min.min(*wanted);
        }
    }

    /// The names of those that should go, and the size of each that is lacking.
    fn compare(
        &mut self,
        template: Option<&str>,
        linger: SignedDuration,
        cx: &mut Context,
    ) -> (Vec<String>, Vec<Size>) {
        let (mut going, mut by_size) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (name, entry) in &self.pods {
            match &entry.state {
                Some(PodState::Ended(_)) => going.push(name.clone()),
                _ if template != Some(&entry.template) => going.push(name.clone()),
                state => by_size.entry(&entry.size).or_default().push((
                    *state != Some(PodState::Running),
                    entry.asked_at,
                    name,
                )),
            }
        }
        let before = std::mem::take(&mut self.surplus_since);
        for (size, pods) in &mut by_size {
            let wanted = self.wanted.get(size).copied().unwrap_or_default();
            if pods.len() > wanted {
                let since = before.get(size).copied().unwrap_or(cx.now());
                self.surplus_since.insert((*size).clone(), since);
                if cx.clock().reached(since + linger) {
                    pods.sort();
                    going.extend(pods[wanted..].iter().map(|(.., name)| (*name).clone()));
                }
            }
        }
        let lacking = self.wanted.iter().flat_map(|(size, wanted)| {
            let count = wanted.saturating_sub(by_size.get(size).map_or(0, Vec::len));
            std::iter::repeat_n(size.clone(), count.min(CALLS_AT_ONCE))
        });
        (going, lacking.collect())
    }

    fn new_name(&mut self, set: &str, claim_uid: &str, now: Timestamp) -> String {
        self.made += 1;
        let stem = String::from_iter(set.replace('.', "-").chars().take(40));
        let hash = digest([claim_uid, &now.to_string(), &self.made.to_string()], 10);
        format!("{}-headroom-{hash}", stem.trim_end_matches('-'))
    }
}

/// The queries.
impl Placeholders {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    fn held(&self) -> usize {
        self.pods.values().filter(|it| it.state == Some(PodState::Running)).count()
    }

    pub fn problem(&self) -> Option<Problem> {
        let stuck = self.pods.values().find_map(|entry| match &entry.state {
            Some(PodState::Stuck(problem)) => {
                Some(format!("in a placeholder, {}", problem.message))
            }
            _ => None,
        });
        let crash = self.crash.as_ref().map(|crash| {
            format!(
                "{crash}; check that the runner's image has `sleep`, and what evicts pods there"
            )
        });
        stuck.or(crash).map(|message| Problem::new(Reason::HeadroomUnavailable, message))
    }

    pub fn report(&self, mut expected: Vec<ExpectedJobs>) -> HeadroomReport {
        expected.sort_by_key(|it| std::cmp::Reverse(it.jobs));
        let (wanted, held) = (self.wanted.values().sum(), self.held());
        HeadroomReport { wanted, held, pending: self.pods.len() - held, expected }
    }
}
