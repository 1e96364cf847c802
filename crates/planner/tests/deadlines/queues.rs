//! What a set reports about its jobs and runners, and which runner goes first.

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason, Stage};
use startline_planner::{Counts, PodState};

use crate::{Rig, rig::job_ref};

#[test]
fn each_runner_is_counted_once() {
    let mut rig = Rig::new(14, Some(14));
    let pods = rig.pods_of("linux");
    (1..).zip(&pods[..2]).for_each(|(id, pod)| rig.job(id, Stage::Assigned, Some(pod)));
    pods[2..5].iter().for_each(|pod| rig.edit(pod, |pod| pod.deleting = Some(600)));
    pods[5..9].iter().for_each(|pod| rig.edit(pod, |pod| pod.state = PodState::Starting));
    let counts = Counts { busy: 2, retiring: 3, starting: 4, idle: 5, ..Counts::default() };
    assert_eq!((rig.counts(), counts.runners()), (counts, 14));
}

#[test]
fn a_job_keeps_its_place_in_line_by_the_time_that_it_was_queued() {
    let mut rig = Rig::new(0, Some(2));
    for (second, id) in (10..).zip([5, 4, 3, 2, 1]) {
        rig.run_to(second);
        rig.job(id, Stage::Queued, None);
    }
    let place = |rig: &Rig, id| rig.planner().place(&job_ref(id)).map(|(_, ahead)| ahead);
    assert_eq!([5, 3, 1].map(|id| place(&rig, id)), [Some(0), Some(2), Some(4)]);
    assert_eq!(rig.report().waiting_since, Timestamp::from_second(10).ok());
    assert!(rig.hold().starts_with("maxRunners is 2, with 3 jobs in line"), "{}", rig.hold());

    rig.job(5, Stage::Assigned, Some(&rig.oldest_pod()));
    assert_eq!([5, 3].map(|id| place(&rig, id)), [None, Some(1)]);
    assert_eq!(rig.report().waiting_since, Timestamp::from_second(11).ok());
}

#[test]
fn a_set_whose_jobs_all_have_runners_is_not_held_by_its_cap() {
    let mut rig = Rig::new(1, Some(1));
    rig.job(1, Stage::Queued, None);
    assert_eq!(rig.reasons(), (None, None));
}

#[test]
fn a_lowered_cap_counts_busy_runners_and_retires_only_idle_ones() {
    let mut rig = Rig::new(2, Some(3));
    let busy = rig.oldest_pod();
    rig.job(1, Stage::Assigned, Some(&busy));
    rig.set_bounds(2, Some(2));
    rig.run_to(100);
    assert_eq!((rig.pods.len(), rig.oldest_pod()), (2, busy));
}

#[test]
fn the_runner_that_is_furthest_from_taking_a_job_is_retired_first() {
    let mut rig = Rig::new(5, Some(5));
    let pods = rig.pods_of("linux");
    let states = [
        PodState::Stuck(Problem::new(Reason::ImagePullFailed, "no such tag")),
        PodState::Unschedulable("no node".into()),
        PodState::Starting,
    ];
    pods.iter().zip(states).for_each(|(pod, state)| rig.edit(pod, |pod| pod.state = state));
    for (min, left) in [(4, &pods[1..]), (3, &pods[2..]), (2, &pods[3..]), (1, &pods[3..4])] {
        rig.set_bounds(min, Some(5));
        rig.run_to(rig.now().as_second() + 30);
        assert_eq!(rig.pods_of("linux"), left);
    }
}

#[test]
fn each_stalled_job_that_starts_earns_one_more_spare_for_a_minute() {
    let mut rig = Rig::new(0, None);
    (1..=10).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.run_to(400);
    assert_eq!((rig.counts().idle, rig.counts().stalled, rig.counts().waiting), (1, 10, 10));
    assert!(rig.hold().contains("passed over 10 jobs"), "{}", rig.hold());

    rig.job(10, Stage::Queued, None);
    rig.job(9, Stage::Completed, None);
    assert_eq!((rig.counts().idle, rig.counts().stalled), (1, 9));

    rig.job(1, Stage::Assigned, Some(&rig.oldest_pod()));
    rig.job(2, Stage::Started, None);
    rig.run_to(400 + 60 + 29);
    assert_eq!(rig.counts().idle, 3);
    rig.run_to(400 + 60 + 30);
    assert_eq!(rig.counts().idle, 1);
}

#[test]
fn a_runner_that_two_jobs_name_is_kept_for_the_one_that_still_runs() {
    for order in [[Stage::Assigned, Stage::Completed], [Stage::Completed, Stage::Assigned]] {
        let mut rig = Rig::new(1, Some(1));
        let pod = rig.oldest_pod();
        (1..).zip(order).for_each(|(id, stage)| rig.job(id, stage, Some(&pod)));
        rig.lists_busy = false;
        rig.run_to(3600);
        assert_eq!(rig.deleted, [], "{order:?}");
    }
}

#[test]
fn a_runners_time_to_exit_counts_from_the_first_news_of_its_jobs_end() {
    let mut rig = Rig::new(1, Some(1));
    let pod = rig.oldest_pod();
    rig.job(1, Stage::Assigned, Some(&pod));
    for second in [1000, 1100] {
        rig.run_to(second);
        rig.job(1, Stage::Completed, Some(&pod));
    }
    rig.run_to(1400);
    assert_eq!(rig.deleted[0].0, 1300);
}

#[test]
fn a_runner_that_github_shows_offline_is_retired_before_a_newer_one_that_is_online() {
    let mut rig = Rig::new(1, None);
    rig.lists_online = false;
    rig.run_to(60);
    rig.set_bounds(2, None);
    let newer = rig.pods_of("linux").pop().unwrap();
    rig.set_bounds(1, None);
    rig.run_to(90);
    assert_eq!(rig.pods_of("linux"), [newer]);
}

#[test]
fn a_job_has_waited_since_it_was_stored_however_late_the_agent_hears_of_it() {
    let mut rig = Rig::new(0, Some(0));
    rig.run_to(100);
    rig.job(1, Stage::Queued, None);
    rig.target_age = SignedDuration::from_secs(60);
    rig.job(2, Stage::Queued, None);
    assert_eq!(rig.report().waiting_since, Timestamp::from_second(40).ok());
    assert_eq!(rig.planner().place(&job_ref(2)).unwrap().1, 0);
}
