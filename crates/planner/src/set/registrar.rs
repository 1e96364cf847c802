//! Which of a set's pods get their runners registered now.
//!
//! A registration is wasted unless its config reaches the pod's Secret. So a burst begins with a
//! few, and widens once one of them has got through.

use std::collections::BTreeMap;

use startline_model::{RunnerName, budget::Wait, calls::ApiCall};

use crate::{
    context::Context,
    health::Health,
    permits::Permit,
    runner::Runner,
    set::{
        listener::mix::Mix,
        runners::{Group, Runners},
        setup::Setup,
    },
    step::{Action, Done, Step},
};

const FIRST_AT_ONCE: usize = 6;
/// At each stage of a start: waiting for GitHub, at GitHub, and waiting for the Secret. The last two
/// are per credential.
pub const STARTS_AT_ONCE: usize = 64;

#[derive(Debug, Default)]
pub struct Registrar {
    /// A config of this burst has been stored, and nothing has failed since.
    is_proven: bool,
    /// The registrations in flight, by credential.
    at_github: BTreeMap<String, usize>,
}

impl Registrar {
    /// Takes in the end of a registration, or of a write of its config.
    pub fn call_finished(&mut self, done: &Done) {
        if let Done::Registered(permit, result) = done {
            self.is_proven &= result.is_ok();
            let at_github = self.at_github_with(permit);
            *at_github = at_github.saturating_sub(1);
        } else if done.call() == ApiCall::CreateSecret {
            self.is_proven = done.error().is_none();
        }
    }

    pub fn reconcile(
        &mut self,
        (setup, mut mix): (&Setup, Mix),
        runners: &mut Runners,
        health: &mut Health,
        cx: &mut Context,
    ) {
        let set = setup.valid_name().filter(|_| !setup.is_draining());
        let is_failing =
            health.is_failing(ApiCall::Register) || health.is_failing(ApiCall::CreateSecret);
        if set.is_none() || is_failing {
            // Other sets can use these permits meanwhile.
            for name in Vec::from_iter(runners.of(Group::Reserved).map(|it| it.name().clone())) {
                let permit = runners.update(&name, Runner::take_permit).flatten();
                permit.inspect(|permit| cx.release_unused(permit));
            }
        }
        if let Some(set) = set {
            for name in self.next_in_line(setup, runners, cx) {
                runners.update(&name, |runner| {
                    self.register(runner, set, (setup, &mut mix), health, cx)
                });
            }
        }
        self.is_proven &= runners.count(Group::Registering) + runners.count(Group::Unstored) > 0;
    }

    /// Those that hold a permit come first, since the others may have to wait for one.
    fn next_in_line(&self, setup: &Setup, runners: &Runners, cx: &mut Context) -> Vec<RunnerName> {
        let (at_github, unstored) =
            (runners.count(Group::Registering), runners.count(Group::Unstored));
        let room = if self.is_proven {
            let most = STARTS_AT_ONCE * setup.credentials().working().len().max(1);
            most.saturating_sub(at_github + unstored.saturating_sub(most))
        } else {
            FIRST_AT_ONCE.saturating_sub(at_github + unstored)
        };
        let waiting = |has_permit| {
            let is_such = move |it: &&Runner| it.registration().has_permit() == has_permit;
            runners.of(Group::Unregistered).filter(is_such)
        };
        let in_line = waiting(true).chain(waiting(false));
        let due = in_line.filter(|runner| runner.github_call().is_due(cx.clock()));
        due.take(room).map(|runner| runner.name().clone()).collect()
    }

    fn register(
        &mut self,
        runner: &mut Runner,
        set: &str,
        (setup, mix): (&Setup, &mut Mix),
        health: &mut Health,
        cx: &mut Context,
    ) {
        let Some(pod_uid) = runner.pod_uid().map(String::from) else { return };
        let is_probe_due =
            health.next_probe(ApiCall::Register).is_none_or(|it| cx.clock().reached(it));
        let permit = match runner.take_permit() {
            Some(permit) => Ok(permit),
            None if !is_probe_due || !setup.credentials().are_verified() => return,
            // A scale set's labels are fixed.
            None if runner.runs_on().is_some() => setup.reserve(None, true, cx),
            None => {
                // What failed for the last try may have changed which kind it should be.
                mix.count(runner.scale_set(), -1);
                let scale_set = mix.next();
                mix.count(scale_set, 1);
                setup.reserve(scale_set, true, cx)
            }
        };
        match permit.map(|permit| self.redeem(permit, cx)) {
            Ok(Ok(permit)) => {
                health.admit(ApiCall::Register, cx.clock());
                runner.begin_registration(&permit);
                let action = Action::Register { set: set.into(), pod_uid, ticket: permit };
                cx.push(Step::Runner {
                    key: setup.key().clone(),
                    name: runner.name().clone(),
                    action,
                });
            }
            Ok(Err(reservation)) => runner.keep_permit(reservation),
            Err(Wait::Until(time)) => runner.delay_registration(Some(time)),
            Err(Wait::CallsInFlight) => {}
        }
    }

    /// Gives the permit back while the set has its share of that credential's calls in flight, so
    /// that other sets have room even if these calls hang.
    fn redeem(&mut self, permit: Permit, cx: &mut Context) -> Result<Permit, Permit> {
        let at_github = self.at_github_with(&permit);
        if *at_github >= STARTS_AT_ONCE {
            return Err(permit);
        }
        cx.redeem(permit).inspect(|_| *at_github += 1)
    }

    fn at_github_with(&mut self, permit: &Permit) -> &mut usize {
        self.at_github.entry(permit.credential.clone()).or_default()
    }
}
