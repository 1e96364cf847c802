//! Code that uses the deprecated names still compiles and works.
#![expect(deprecated)]

use jiff::Timestamp;
use startline_model::{Setback, budget::Wait};
use startline_planner::{Install, Notice, Outcome, Planner, Step, Ticket, Timing};

use crate::Rig;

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
