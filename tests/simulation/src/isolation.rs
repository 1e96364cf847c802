//! One day played twice, with a lasting fault and without, in a world where nothing else fails.
//!
//! The set `gpu` has the fault, or the credential that it uses. The set `web` must not notice.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::calls::{ApiCall, Harm};

use crate::{
    Tally,
    github::JobSpec,
    lasting::{CALLS, CAUSE, Failure, LastingFault, Victim},
    world::World,
};

const VICTIM: &str = "gpu";
const BYSTANDER: &str = "web";
const FAULT_LASTS: SignedDuration = SignedDuration::from_mins(20);
const NAMED_WITHIN: SignedDuration = SignedDuration::from_secs(30);
/// GitHub hands out jobs whenever any runner connects, so other sets shift a wait by this much.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);
/// How many calls the longest backoff allows in ten minutes.
const IN_TEN_MINUTES: usize = 21;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// Both sets share one credential, and only one set's calls fail.
    Set,
    /// Each set has a credential of its own, and one of them fails.
    Credential,
    /// Both sets have two credentials, and one of them fails.
    OneOfTwo,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub seed: u64,
    pub call: ApiCall,
    pub failure: Failure,
    pub scope: Scope,
}

impl Case {
    /// Every call, in every way, for a set and for a credential.
    pub fn all(seed: u64) -> impl Iterator<Item = Self> {
        let ways = CALLS.into_iter().flat_map(|call| Failure::ALL.map(|failure| (call, failure)));
        let scopes = [Scope::Set, Scope::Credential, Scope::OneOfTwo];
        ways.flat_map(move |(call, failure)| {
            scopes.map(|scope| Self { seed, call, failure, scope })
        })
        .filter(|case| match case.scope {
            // A node that does not answer for a log is no fault of the set's.
            Scope::Set => case.call != ApiCall::ReadLog || case.failure == Failure::Refused,
            Scope::Credential => case.call.is_to_github(),
            Scope::OneOfTwo => {
                matches!(case.call, ApiCall::Register | ApiCall::FindGroup | ApiCall::Deregister)
            }
        })
    }

    pub fn run(self) -> Result<Tally, String> {
        self.compare().map_err(|broken| format!("{self:?}: {broken}"))
    }

    fn compare(self) -> Result<Tally, String> {
        let (mut usual, mut world) = (self.world(), self.world());
        let until = self.begin_fault(&mut world);
        usual.run_until(until + FAULT_LASTS, World::unfinished_job)?;

        let named = watch_report(&mut world, until)?;
        let struck = world.lasting.as_ref().map(|it| it.struck.clone()).unwrap_or_default();
        // The other credential takes a failed deregistration over, so only further ones can show
        // that an error lasts.
        let is_taken_over = (self.scope, self.call) == (Scope::OneOfTwo, ApiCall::Deregister)
            && self.failure != Failure::Refused;
        let first = struck.get(if is_taken_over { 2 } else { 0 });
        let first = *first.ok_or("the fault never struck")?;
        if named.is_none_or(|named| named > first + NAMED_WITHIN) {
            return Err(format!("the fault struck at {first}, and was named at {named:?}"));
        }
        self.check_cost(&world, &struck, until)?;
        world.run_until(until + FAULT_LASTS, World::unfinished_job)?;
        world.run_until(until + FAULT_LASTS * 2, |it| it.unrest().or_else(|| it.complaint()))?;

        // With a credential in common, the fault is the other set's too.
        let (before, after) = (waits(&usual), waits(&world));
        let longer = after.iter().find(|(job, wait)| **wait > before[job] + TOLERANCE);
        match longer.filter(|_| self.scope != Scope::OneOfTwo) {
            Some((job, wait)) => Err(format!("job {job:?} waited {wait:#}, not {:#}", before[job])),
            None => Ok(world.tally),
        }
    }

    fn world(self) -> World {
        let mut world = World::new(self.seed);
        world.github.hourly_limit = Some(5000);
        world.agent.credentials = if self.scope == Scope::Set { 1 } else { 2 };
        for (account, name) in [VICTIM, BYSTANDER].into_iter().enumerate() {
            let key = world.create_plain_set(name);
            let own = (self.scope == Scope::Credential).then_some((key, account));
            world.agent.own_credentials.extend(own);
        }
        world.is_uneventful = true;
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let begins = world.now + SignedDuration::from_secs(60);
        for minute in 0..FAULT_LASTS.as_mins() {
            let mut at = || begins + SignedDuration::from_secs(minute * 60 + rng.i64(0..60));
            let (victims, bystanders) = (if minute == 0 { begins } else { at() }, at());
            world.plan_run(victims, "acme/api", VICTIM, if minute == 0 { 100 } else { 2 });
            world.plan_run(bystanders, "acme/web", BYSTANDER, rng.usize(1..10));
        }
        // Runners that retire, and then runners that exit for no known reason.
        world.at(begins + SignedDuration::from_mins(3), |it| it.set_min_runners(VICTIM, 10));
        world.at(begins + SignedDuration::from_mins(4), |it| it.set_min_runners(VICTIM, 0));
        world.at(begins + SignedDuration::from_secs(250), |it| it.crash_idle_runner(VICTIM));
        world.after(0.0..=0.0, World::start_agent);
        world
    }

    /// Returns when it ends.
    fn begin_fault(self, world: &mut World) -> Timestamp {
        let Self { call, failure, .. } = self;
        let victim = match self.scope {
            Scope::Set => Victim::Set(world.cluster.sets[VICTIM].route.key.clone()),
            Scope::Credential | Scope::OneOfTwo => Victim::Credential(0),
        };
        let until = world.now + FAULT_LASTS;
        world.lasting = Some(LastingFault { call, victim, failure, until, struck: Vec::new() });
        until
    }

    fn check_cost(
        self,
        world: &World,
        struck: &[Timestamp],
        until: Timestamp,
    ) -> Result<(), String> {
        let count = |times: &[Timestamp], from: Timestamp, to: Timestamp| {
            times.iter().filter(|time| (from..to).contains(*time)).count()
        };
        let (key, late) = (&world.cluster.sets[VICTIM].route.key, until - FAULT_LASTS / 2);
        let registered = world.agent.registrations.get(key).map_or(&[][..], Vec::as_slice);
        let (first, later) = (
            count(registered, struck[0], struck[0] + NAMED_WITHIN),
            count(registered, late, until),
        );
        // A Secret that is made although its answer is lost, or another credential, runs jobs.
        let runs_jobs = (self.call, self.failure) == (ApiCall::CreateSecret, Failure::NoReply)
            || self.scope == Scope::OneOfTwo;
        let stops_starts = self.call.harm() == Harm::Starts && !runs_jobs;
        if stops_starts && (first > 12 || later > IN_TEN_MINUTES) {
            return Err(format!("it cost {first} registrations at first, and {later} in the end"));
        }
        // Each pod's calls back off on their own, since one pod may be all that is refused.
        let pods = world.cluster.pods.values().filter(|machine| machine.pod.key == *key).count();
        let is_for_pods = !self.call.is_to_github() && self.call != ApiCall::CreatePod;
        let callers = if is_for_pods { pods.max(1) + 20 } else { 2 };
        match count(struck, late, until) {
            calls if calls > callers * IN_TEN_MINUTES => {
                Err(format!("{calls} calls in 10 minutes"))
            }
            _ => Ok(()),
        }
    }
}

/// Runs to `until`, and returns when the victim's report first quoted the fault. The other set's
/// must not, unless the two share the credential that fails.
fn watch_report(world: &mut World, until: Timestamp) -> Result<Option<Timestamp>, String> {
    let mut named = None;
    let shares_it = world.agent.own_credentials.is_empty() && world.agent.credentials > 1;
    while world.now < until {
        world.run_for(SignedDuration::from_secs(if named.is_some() { 10 } else { 1 }))?;
        let quotes = |set| world.problems(set).iter().any(|it| it.message.contains(CAUSE));
        if quotes(BYSTANDER) && !shares_it {
            return Err(format!("the other set says {:?}", world.problems(BYSTANDER)));
        }
        named = named.or((quotes(VICTIM) || quotes(BYSTANDER)).then_some(world.now));
    }
    Ok(named)
}

/// How long each of the other set's jobs waited, by when it was queued and its rank among those.
fn waits(world: &World) -> BTreeMap<(Timestamp, usize), SignedDuration> {
    let jobs = world.github.jobs.values().filter(|job| job.spec.labels.contains(BYSTANDER));
    let mut times =
        Vec::from_iter(jobs.filter_map(|job| Some((job.queued, job.runner.as_ref()?.1))));
    times.sort();
    let ranked = times.into_iter().enumerate();
    ranked
        .map(|(rank, (queued, started))| ((queued, rank), started.duration_since(queued)))
        .collect()
}

impl World {
    pub fn plan_run(
        &mut self,
        time: Timestamp,
        repository: &'static str,
        label: &str,
        size: usize,
    ) {
        let spec = JobSpec::new(repository, &[label]);
        self.github.jobs_to_come += size;
        self.at(time, move |world| world.begin_run(&spec, size));
    }

    /// Once a fault has ended, every condition is true again.
    fn complaint(&self) -> Option<String> {
        let problems = [VICTIM, BYSTANDER].into_iter().flat_map(|set| self.problems(set));
        problems.map(|problem| format!("a set still says {problem}")).next()
    }
}
