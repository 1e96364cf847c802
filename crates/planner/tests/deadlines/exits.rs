//! Which exits count against a set.

use startline_model::{Problem, Reason, Removal, Stage, calls::ApiCall, runner_log::Ending};
use startline_planner::{Disruption, Exit, PodState};

use crate::Rig;

fn exit(code: i32) -> PodState {
    PodState::Ended(Exit { code: Some(code), cause: "Error".into() })
}

#[test]
fn a_clean_exit_without_a_job_backs_off_like_a_crash() {
    let crashing = (Some(Reason::RunnerCrashing), vec![0, 0, 0, 2, 6, 14]);
    for (ending, removal, expected) in [
        (None, Removal::Removed, crashing.clone()),
        (None, Removal::Absent, crashing.clone()),
        (Some(Ending::Deregistered), Removal::Absent, crashing.clone()),
        (Some(Ending::Failed("Not configured".into())), Removal::Removed, crashing),
        (
            Some(Ending::Outdated),
            Removal::Removed,
            (Some(Reason::RunnerOutdated), vec![0, 2, 6, 14]),
        ),
    ] {
        let mut rig = Rig::new(0, None);
        (rig.fate, rig.log.ending, rig.removal) = (exit(0), ending, removal);
        rig.job(1, Stage::Queued, None);
        rig.run_to(25);
        assert_eq!((rig.reasons().0, rig.created), expected);
    }
}

#[test]
fn runners_whose_logs_show_a_job_are_not_blamed_for_its_lost_events() {
    let mut rig = Rig::new(1, None);
    (rig.log.ending, rig.removal) = (Some(Ending::RanJob), Removal::Absent);
    (0..10).for_each(|_| rig.edit(&rig.oldest_pod(), |pod| pod.state = exit(0)));
    assert_eq!((rig.reasons().0, rig.created, rig.deregistered), (None, vec![0; 11], vec![]));
}

#[test]
fn late_news_of_a_short_job_clears_the_set() {
    let mut rig = Rig::new(1, None);
    rig.removal = Removal::Absent;
    let first = rig.oldest_pod();
    (0..3).for_each(|_| rig.edit(&rig.oldest_pod(), |pod| pod.state = exit(0)));
    assert_eq!(rig.reasons().0, Some(Reason::RunnerCrashing));
    rig.job(1, Stage::Completed, Some(&first));
    assert_eq!((rig.reasons().0, rig.created), (None, vec![0; 4]));
}

#[test]
fn however_often_idle_runners_are_disrupted_the_set_is_not_blamed_or_slowed() {
    for disruption in [Disruption::Evicted, Disruption::NodeGoing, Disruption::NodeLost] {
        for code in [0, 137, 143] {
            let mut rig = Rig::new(1, None);
            for _ in 0..20 {
                let pod = rig.oldest_pod();
                rig.edit(&pod, |pod| (pod.state, pod.disruption) = (exit(code), Some(disruption)));
            }
            assert_eq!((rig.reasons(), rig.created), ((None, None), vec![0; 21]));
        }
    }
}

#[test]
fn a_signal_counts_against_the_set_only_during_a_runners_start() {
    for (after, reason) in [(29, Some(Reason::RunnerCrashing)), (30, None)] {
        let mut rig = Rig::new(3, None);
        rig.run_to(after);
        (0..3).for_each(|_| rig.edit(&rig.oldest_pod(), |pod| pod.state = exit(143)));
        assert_eq!(rig.reasons().0, reason);
    }
}

#[test]
fn a_pod_that_is_retiring_or_of_an_earlier_template_says_nothing_about_the_set() {
    let stuck = PodState::Stuck(Problem::new(Reason::ImagePullFailed, "no such tag"));
    for (is_outdated, state) in
        [true, false].into_iter().flat_map(|it| [(it, exit(1)), (it, stuck.clone())])
    {
        let (mut rig, mut set) = (Rig::new(1, None), Rig::set(1, None));
        let pod = rig.oldest_pod();
        if is_outdated {
            // Until the new template has been checked, the old runner stays in service.
            (rig.hangs, set.policy.as_mut().unwrap().template) =
                (Some(ApiCall::FindGroup), "new".into());
            rig.apply(set);
        }
        let retiring = Some(rig.now()).filter(|_| !is_outdated);
        rig.edit(&pod, |pod| (pod.state, pod.retiring) = (state, retiring));
        assert_eq!((rig.reasons().0, rig.warnings), (None, vec![]));
    }
}
