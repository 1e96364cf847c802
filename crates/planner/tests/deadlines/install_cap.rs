//! The cap over all of an install's sets, and whose turn it is under it.

use startline_model::{Problem, Reason, Stage, calls::ApiCall};
use startline_planner::{Grace, PodState, Set};

use crate::Rig;

fn gpu(min: u32, priority: i32) -> Set {
    let mut set = Rig::labelled("gpu", &["gpu"], min, None);
    set.route.priority = priority;
    set
}

/// An install whose one place is taken by a busy runner of `linux`.
fn full() -> Rig {
    let mut rig = Rig::without_sets(Some(1));
    rig.set_bounds(0, None);
    rig.job(1, Stage::Queued, None);
    rig.job(1, Stage::Assigned, Some(&rig.oldest_pod()));
    rig
}

fn free_the_place(rig: &mut Rig) {
    let pod = rig.oldest_pod();
    rig.job(1, Stage::Completed, Some(&pod));
    rig.vanish(&pod);
}

#[test]
fn a_burst_stops_at_the_cap_and_says_so() {
    let mut rig = Rig::without_sets(Some(3));
    (1..=5).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.set_bounds(0, None);
    assert_eq!((rig.pods.len(), rig.reasons()), (3, (None, Some(Reason::AtInstallCap))));
    assert!(rig.hold().contains("cap of 3 runners"), "{}", rig.hold());
    (4..=5).for_each(|id| rig.job(id, Stage::Completed, None));
    assert_eq!(rig.reasons(), (None, None));
}

#[test]
fn a_free_place_goes_to_the_higher_priority_and_then_to_the_older_job() {
    for (priority, order, winner) in [
        (1, ["linux", "gpu"], "gpu"),
        (-1, ["gpu", "linux"], "linux"),
        (0, ["linux", "gpu"], "linux"),
        (0, ["gpu", "linux"], "gpu"),
    ] {
        let mut rig = full();
        rig.apply(gpu(0, priority));
        for (id, label) in (2..).zip(order) {
            rig.run_to(id);
            rig.job_for(&[label], id.unsigned_abs(), Stage::Queued, None);
        }
        free_the_place(&mut rig);
        assert_eq!((rig.pods.len(), rig.pods_of(winner).len()), (1, 1), "{priority} {order:?}");
    }
}

#[test]
fn a_job_goes_before_an_idle_runner_of_any_priority() {
    let mut rig = full();
    rig.apply(gpu(1, 100));
    rig.job(2, Stage::Queued, None);
    free_the_place(&mut rig);
    assert_eq!((rig.pods.len(), rig.pods_of("linux").len()), (1, 1));
}

#[test]
fn idle_runners_make_room_for_another_sets_job_and_come_back_after_it() {
    let mut rig = Rig::without_sets(Some(1));
    rig.apply(gpu(1, 0));
    rig.set_bounds(0, None);
    rig.job(1, Stage::Queued, None);
    rig.run_to(100);
    assert_eq!((&rig.deleted[..], &rig.created[..]), (&[(30, Grace::Guarded)][..], &[0, 30][..]));
    assert_eq!(rig.pods_of("linux").len(), 1);
    free_the_place(&mut rig);
    assert_eq!(rig.pods_of("gpu").len(), 1);
}

#[test]
fn idle_runners_do_not_make_room_for_each_other() {
    let mut rig = Rig::without_sets(Some(1));
    rig.apply(gpu(1, 0));
    rig.set_bounds(1, None);
    rig.run_to(100);
    assert_eq!((rig.created, rig.deleted), (vec![0], vec![]));
}

/// An install whose three places are taken by pods of `linux` that cannot start.
fn stuck() -> Rig {
    let mut rig = Rig::without_sets(Some(3));
    rig.fate = PodState::Starting;
    rig.set_bounds(0, None);
    (1..=5).for_each(|id| rig.job(id, Stage::Queued, None));
    let state = PodState::Stuck(Problem::new(Reason::ImagePullFailed, "no such tag"));
    rig.pods_of("linux").iter().for_each(|pod| rig.edit(pod, |pod| pod.state = state.clone()));
    rig.fate = PodState::Running;
    rig
}

#[test]
fn a_broken_set_that_fills_the_cap_alone_keeps_its_pods_until_they_are_replaced() {
    let mut rig = stuck();
    rig.run_to(299);
    assert_eq!(rig.reasons(), (Some(Reason::ImagePullFailed), Some(Reason::AtInstallCap)));
    assert_eq!(rig.deleted, []);
    rig.run_to(300);
    assert_eq!((rig.reasons().0, rig.counts().idle), (None, 3));
}

#[test]
fn a_broken_set_keeps_one_pod_while_other_sets_jobs_wait_for_the_cap() {
    let mut rig = stuck();
    rig.apply(gpu(0, 0));
    (6..=9).for_each(|id| rig.job_for(&["gpu"], id, Stage::Queued, None));
    rig.run_to(100);
    assert_eq!((rig.pods_of("linux").len(), rig.pods_of("gpu").len()), (1, 2));
}

#[test]
fn pods_that_are_still_being_created_count_against_the_cap() {
    let mut rig = Rig::without_sets(Some(2));
    rig.apply(gpu(0, 0));
    rig.set_bounds(0, None);
    rig.hangs = Some(ApiCall::CreatePod);
    rig.set_bounds(2, None);
    rig.apply(gpu(1, 0));
    assert_eq!(rig.in_flight.len(), 2);
}

#[test]
fn a_set_that_has_run_out_of_names_leaves_the_cap_to_the_others() {
    let mut rig = Rig::without_sets(Some(257));
    rig.set_bounds(0, None);
    rig.apply(gpu(0, 1));
    rig.hangs = Some(ApiCall::WriteLease);
    (1..=300).for_each(|id| rig.job_for(&["gpu"], id, Stage::Queued, None));
    rig.job(301, Stage::Queued, None);
    assert_eq!((rig.pods_of("gpu").len(), rig.pods_of("linux").len()), (256, 1));
}
