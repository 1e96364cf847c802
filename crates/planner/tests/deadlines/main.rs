//! The planner's waits at their real lengths, to the second.

mod audits;
mod caches;
mod clock;
mod credentials;
mod edits;
mod exits;
mod gates;
mod headroom;
mod in_flight;
mod install_cap;
mod leases;
mod listener;
mod overflow;
mod queues;
mod rate_limits;
mod refusals;
mod released_api;
mod restoring;
mod retiring;
mod rig;
mod sets;
mod sizes;
mod uids;
mod warnings;

use startline_model::{Problem, Reason, Stage};
use startline_planner::{Exit, Grace, PodState};

use rig::Rig;

fn crash() -> PodState {
    PodState::Ended(Exit { code: Some(1), cause: "Error".into() })
}

#[test]
fn each_surplus_runner_gets_the_whole_delay() {
    let mut rig = Rig::new(0, None);
    rig.job(1, Stage::Queued, None);
    rig.job(2, Stage::Queued, None);
    rig.job(1, Stage::Completed, None);
    rig.run_to(20);
    rig.job(2, Stage::Completed, None);
    rig.run_to(600);
    assert_eq!(rig.deleted, [(30, Grace::Guarded), (20 + 30, Grace::Guarded)]);
}

#[test]
fn a_job_within_the_delay_uses_the_surplus_runner() {
    let mut rig = Rig::new(0, None);
    rig.job(1, Stage::Queued, None);
    rig.job(1, Stage::Completed, None);
    rig.run_to(29);
    rig.job(2, Stage::Queued, None);
    rig.run_to(200);
    assert_eq!((rig.created.len(), rig.deleted.len()), (1, 0));
}

#[test]
fn a_lowered_cap_retires_idle_runners_and_no_more_than_it_must() {
    let mut rig = Rig::new(0, Some(5));
    (1..=5).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.set_bounds(0, Some(2));
    rig.run_to(200);
    assert_eq!((rig.pods.len(), rig.created.len()), (2, 5));
    assert_eq!(rig.reasons(), (None, Some(Reason::AtMaxRunners)));
}

#[test]
fn jobs_stall_after_five_minutes_and_then_share_one_runner() {
    let mut rig = Rig::new(0, None);
    (1..=10).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.run_to(299);
    assert_eq!((rig.pods.len(), rig.reasons()), (10, (None, None)));
    rig.run_to(3600);
    assert_eq!((rig.pods.len(), rig.created.len()), (1, 10));
    assert_eq!(rig.reasons(), (None, Some(Reason::JobsStalled)));
}

#[test]
fn a_job_that_its_only_runner_never_takes_gets_a_fresh_one_ever_more_rarely() {
    let mut rig = Rig::new(0, Some(1));
    rig.job(1, Stage::Queued, None);
    rig.run_to(15_000);
    assert_eq!(rig.created, [0, 300, 900, 2100, 4500, 9300, 14_100]);
}

#[test]
fn a_crash_loop_backs_off_to_one_pod_in_five_minutes() {
    let mut rig = Rig::new(0, None);
    rig.fate = crash();
    rig.job(1, Stage::Queued, None);
    rig.run_to(1500);
    assert_eq!(rig.created, [0, 0, 0, 2, 6, 14, 30, 62, 126, 254, 510, 810, 1110, 1410]);
    assert_eq!(rig.reasons().0, Some(Reason::RunnerCrashing));

    rig.fate = PodState::Running;
    rig.run_to(1710 + 30);
    assert_eq!(rig.reasons().0, None);
}

#[test]
fn a_broken_set_that_has_no_jobs_still_finds_that_it_works_again() {
    for idle in [0, 1] {
        let mut rig = Rig::new(idle, None);
        rig.run_to(10);
        rig.fate = crash();
        rig.job(1, Stage::Queued, None);
        assert_eq!(rig.reasons().0, Some(Reason::RunnerCrashing));
        rig.fate = PodState::Running;
        rig.job(1, Stage::Completed, None);
        rig.run_to(300);
        assert_eq!((rig.reasons().0, rig.pods.len()), (None, idle as usize));
    }
}

#[test]
fn a_pod_that_cannot_get_its_image_is_replaced_after_five_minutes() {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Stuck(Problem::new(Reason::ImagePullFailed, "no such tag"));
    rig.job(1, Stage::Queued, None);
    rig.run_to(700);
    assert_eq!((rig.reasons().0, rig.created), (Some(Reason::ImagePullFailed), vec![0, 300, 600]));
}

#[test]
fn a_pod_that_hangs_without_a_word_is_shown_after_five_minutes_and_replaced_after_thirty() {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Starting;
    rig.job(1, Stage::Queued, None);
    rig.run_to(300);
    assert_eq!(rig.reasons(), (None, Some(Reason::PodNotStarting)));
    rig.run_to(1810);
    assert_eq!((rig.reasons().0, rig.created), (Some(Reason::PodNotStarting), vec![0, 1802]));
}

#[test]
fn a_pod_without_a_node_is_replaced_before_its_config_expires_and_breaks_nothing() {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Unschedulable("no node".into());
    rig.job(1, Stage::Queued, None);
    rig.run_to(2000);
    assert_eq!((rig.reasons(), rig.created), ((None, Some(Reason::Unschedulable)), vec![0, 1800]));
}

#[test]
fn expired_targets_go_a_few_at_a_time_and_many_once_that_falls_behind() {
    let mut rig = Rig::new(0, None);
    rig.unanswered_deletions = Some(Vec::new());
    (1..=100).for_each(|id| rig.job(id, Stage::Completed, None));
    rig.run_to(930);
    assert_eq!(rig.unanswered_deletions.unwrap(), [vec![900; 4], vec![905; 60]].concat());
}
