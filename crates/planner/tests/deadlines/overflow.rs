//! Jobs that a set passes on to the set in its `spec.overflow.to`.

use jiff::SignedDuration;
use startline_model::{Problem, Reason, Stage, calls::ApiCall};
use startline_planner::{Event, Overflow, PodState, Set};

use crate::Rig;

fn overflowing(to: &str, max: Option<u32>) -> Set {
    let mut set = Rig::set(0, max);
    let after = SignedDuration::from_secs(60);
    set.policy.as_mut().unwrap().overflow = Some(Overflow { to: to.into(), after });
    set
}

/// `linux` overflows into `spot`.
fn pair(max: Option<u32>) -> Rig {
    let mut rig = Rig::without_sets(None);
    rig.apply(Rig::labelled("spot", &["linux", "spot"], 0, None));
    rig.apply(overflowing("spot", max));
    rig
}

fn pods(rig: &Rig) -> (usize, usize) {
    (rig.pods_of("linux").len(), rig.pods_of("spot").len())
}

#[test]
fn only_the_jobs_above_max_runners_overflow_and_only_while_they_wait() {
    let mut rig = pair(Some(2));
    for (id, expected) in (1..).zip([(1, 0), (2, 0), (2, 1), (2, 2), (2, 3)]) {
        rig.job(id, Stage::Queued, None);
        assert_eq!(pods(&rig), expected);
    }
    (3..=5).for_each(|id| rig.job(id, Stage::Completed, None));
    rig.run_to(30);
    assert_eq!(pods(&rig), (2, 0));
}

#[test]
fn a_burst_that_fits_does_not_overflow_while_its_pods_are_created() {
    let mut rig = pair(Some(20));
    rig.hangs = Some(ApiCall::CreatePod);
    (1..=20).for_each(|id| rig.job(id, Stage::Queued, None));
    assert_eq!((rig.counts().starting, rig.report_of("spot").counts.runners()), (8, 0));
}

#[test]
fn a_job_overflows_once_its_pod_has_waited_too_long_for_a_node_or_a_gate() {
    for state in [PodState::Unschedulable("no node".into()), PodState::Gated("gate".into())] {
        let mut rig = pair(None);
        rig.fate = state;
        (1..=2).for_each(|id| rig.job(id, Stage::Queued, None));
        rig.fate = PodState::Running;
        rig.job(3, Stage::Queued, None);
        rig.run_to(59);
        assert_eq!(pods(&rig), (3, 0));
        rig.run_to(60);
        assert_eq!(pods(&rig), (3, 2));
    }
}

#[test]
fn jobs_overflow_from_a_full_quota() {
    let mut rig = pair(None);
    rig.failing = Some((ApiCall::CreatePod, Problem::new(Reason::QuotaExceeded, "full").into()));
    rig.job(1, Stage::Queued, None);
    assert_eq!(rig.reasons_of("spot"), (None, Some(Reason::QuotaExceeded)));
}

#[test]
fn a_job_that_the_other_set_does_not_match_stays() {
    let mut rig = Rig::without_sets(None);
    rig.apply(Rig::labelled("gpu", &["gpu"], 0, None));
    rig.apply(overflowing("gpu", Some(0)));
    rig.job(1, Stage::Queued, None);
    assert!(rig.created.is_empty());
}

#[test]
fn a_target_that_can_take_no_job_is_named() {
    for (to, cause) in [
        ("absent", "there is no ScaleSet absent"),
        ("linux", "linux is this same set"),
        ("gpu", "ScaleSet gpu has none of this set's labels"),
    ] {
        let mut rig = pair(None);
        assert_eq!(rig.report().misconfiguration, None);
        rig.apply(Rig::labelled("gpu", &["gpu"], 0, None));
        rig.apply(overflowing(to, None));
        let problem = rig.report().misconfiguration.unwrap();
        assert!(problem.message.contains(cause), "{problem}");
    }
}

#[test]
fn a_set_at_its_cap_names_the_sets_whose_jobs_hold_its_runners() {
    let mut rig = pair(Some(0));
    rig.apply(Rig::labelled("spot", &["linux", "spot"], 0, Some(2)));
    (1..=2).for_each(|id| rig.job(id, Stage::Queued, None));
    let pods = rig.pods_of("spot");
    (1..).zip(&pods).for_each(|(id, pod)| rig.job(id, Stage::Assigned, Some(pod)));
    rig.job_for(&["spot"], 3, Stage::Queued, None);
    let report = rig.report_of("spot");
    assert_eq!(report.busy_for, [("linux".into(), 2)].into());
    assert!(report.hold.unwrap().message.contains("Jobs of set linux hold 2 runners."));

    pods.iter().for_each(|pod| rig.vanish(pod));
    assert_eq!(rig.report_of("spot").busy_for, [].into());
    rig.tell(Event::SetDeleted { name: "spot" });
    assert_eq!(rig.report().misconfiguration.unwrap().reason, Reason::OverflowTargetMissing);
}
