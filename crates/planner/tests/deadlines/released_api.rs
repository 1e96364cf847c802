//! Code that uses the deprecated names still compiles and works.
#![expect(deprecated)]

use jiff::Timestamp;
use startline_model::{Job, Rate, Reason, Record, Setback, Sighting, Stored, Target, budget::Wait};
use startline_planner::{
    Claim, ClaimRecord, Done, Install, Notice, Outcome, Planner, Step, Ticket, Timing,
};

use crate::{Rig, rig::job_ref};

#[test]
fn the_old_methods_drive_the_planner() {
    let (now, rig) = (Timestamp::UNIX_EPOCH, Rig::new(1, None));
    let pod = rig.pods[&rig.oldest_pod()].clone();
    let install = Install { namespace: "ci".into(), max_runners: None, timing: Timing::default() };
    let mut planner = Planner::new(install);
    planner.put_set(Rig::set(0, None));
    planner.put_pod(pod.clone(), now);
    assert!(matches!(planner.plan(now)[..], [Step::Check { .. }, Step::WriteClaim { .. }]));
    assert_eq!(planner.report("linux").unwrap().counts.idle, 1);

    planner.forget_pod(&pod.key, &pod.name);
    planner.plan(now);
    assert_eq!(planner.report("linux").unwrap().counts.idle, 0);

    let result = Err(Setback::Retry("502".into()));
    planner.finish(Outcome::ClaimWritten { key: pod.key, result }, now);
    planner.plan(now);
    assert_eq!(planner.next_wake(), Timestamp::from_second(1).ok());
    planner.forget_set("linux");
    assert_eq!(planner.report("linux"), None);
}

#[test]
fn the_old_types_are_the_new_ones() {
    let _: Option<startline_planner::Permit> = None::<Ticket>;
    assert_eq!(Notice::RUNNER_DIED, startline_planner::Warning::RUNNER_DIED);
    assert!(matches!(Wait::CallsInFlight, Wait::Turn));
}

#[test]
fn the_old_methods_tell_of_leases_targets_and_rates() {
    let (mut rig, now) = (Rig::new(0, Some(0)), Timestamp::UNIX_EPOCH);
    let (claim, record) = (rig.claim().clone(), Record::new(&job_ref(1)));
    let job =
        Job { repository: "acme/web".into(), labels: ["linux"].iter().collect(), ..Job::default() };
    let record = Record { queued: Some(Sighting { job, ..Sighting::default() }), ..record };
    let planner = rig.planner_mut();

    planner.put_target(&Target::new(record, Stored::default()), "1".into(), now);
    assert!(planner.place(&job_ref(1)).is_some());
    planner.forget_target(&job_ref(1));
    assert!(planner.place(&job_ref(1)).is_none());

    planner.put_rate("second", Rate::default());
    assert!(planner.rates().any(|(credential, _)| credential == "second"));
    planner.inputs_changed(&claim.key);
    assert!(matches!(planner.plan(now)[..], [Step::Check { .. }]));

    planner.forget_claim(&claim.key, &claim.uid);
    let record = ClaimRecord { install: "elsewhere".into(), ..claim.record };
    planner.put_claim(Claim { record, ..claim });
    assert_eq!(rig.reasons().0, Some(Reason::Duplicate));
}

#[test]
fn an_outcome_gives_its_error_under_the_old_name() {
    let (error, name) = (Setback::Retry("502".into()), Rig::new(1, None).oldest_pod());
    for outcome in [
        Outcome::BudgetWritten { key: Rig::key(), result: Err(error.clone()) },
        Outcome::Runner { key: Rig::key(), name, result: Done::Created(Err(error.clone())) },
    ] {
        assert_eq!(outcome.setback(), Some(&error));
    }
}
