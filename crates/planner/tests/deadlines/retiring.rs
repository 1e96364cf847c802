//! The order of a retirement: ask GitHub, delete the pod under its guard, deregister last.

use startline_model::{
    CallError, ListedRunner, RunnerName, Stage, calls::ApiCall, runner_log::Ending,
};
use startline_planner::{Disruption, Event, Exit, Grace, Pod, PodState};

use crate::{Rig, rig::job_ref};

fn listed(online: bool, busy: bool) -> Option<Result<Option<ListedRunner>, CallError>> {
    Some(Ok(Some(ListedRunner { id: 1, name: String::new(), online, busy })))
}

fn ended() -> PodState {
    PodState::Ended(Exit { code: Some(0), cause: "Completed".into() })
}

/// A set whose one idle runner is surplus from second 0, and whose deleted pods stay.
fn surplus(state: PodState) -> (Rig, RunnerName) {
    let mut rig = Rig::new(0, Some(1));
    (rig.fate, rig.holds_deleted_pods) = (state, true);
    rig.set_bounds(1, Some(1));
    rig.set_bounds(0, Some(1));
    rig.fate = PodState::Running;
    let pod = rig.oldest_pod();
    (rig, pod)
}

#[test]
fn a_runner_keeps_its_registration_and_its_slot_until_its_container_ends() {
    let (mut rig, pod) = surplus(PodState::Running);
    rig.run_to(100);
    rig.job(1, Stage::Queued, None);
    rig.run_to(200);
    assert_eq!((&rig.deleted[..], &rig.created[..]), (&[(30, Grace::Guarded)][..], &[0][..]));
    assert!(rig.deregistered.is_empty());

    rig.edit(&pod, |pod| pod.state = ended());
    assert_eq!((rig.deregistered, rig.created), (vec![200], vec![0, 200]));
}

#[test]
fn a_runner_that_github_calls_busy_is_not_deleted() {
    let (mut rig, pod) = surplus(PodState::Running);
    rig.lookup = listed(true, true);
    rig.run_to(3600);
    assert!(rig.deleted.is_empty() && rig.pods[&pod].busy);
}

#[test]
fn no_answer_from_github_delays_a_retirement_by_ten_seconds() {
    let in_an_hour = CallError::WaitUntil(jiff::Timestamp::from_second(3600).unwrap());
    for error in [CallError::Retry("502".into()), in_an_hour] {
        let (mut rig, _) = surplus(PodState::Running);
        rig.lookup = Some(Err(error));
        rig.run_to(100);
        assert_eq!(rig.deleted, [(40, Grace::Guarded)]);
    }
}

#[test]
fn a_deleted_pod_is_removed_by_force_only_if_github_agrees_that_it_never_ran() {
    for (lookup, forced) in [
        (listed(false, false), true),
        (Some(Ok(None)), true),
        (listed(true, false), false),
        (listed(false, true), false),
        (Some(Err(CallError::Retry("502".into()))), false),
    ] {
        let (mut rig, _) = surplus(PodState::Starting);
        rig.run_to(30);
        rig.lookup = lookup;
        rig.run_to(250);
        assert_eq!(rig.deleted[1..], [(35, Grace::Force)][..usize::from(forced)]);
    }
}

#[test]
fn a_cache_that_still_shows_no_node_is_no_proof_that_a_pod_never_ran() {
    let (mut rig, _) = surplus(PodState::Unschedulable("no node".into()));
    rig.lookup = listed(true, false);
    rig.run_to(250);
    assert_eq!(rig.deleted, [(30, Grace::Guarded)]);
}

#[test]
fn a_guard_that_holds_its_pod_is_believed_over_github() {
    for lookup in [listed(false, false), Some(Ok(None))] {
        let (mut rig, _) = surplus(PodState::Running);
        rig.lookup = lookup;
        rig.run_to(3600);
        assert_eq!(rig.deleted, [(30, Grace::Guarded)]);
    }
}

#[test]
fn a_pod_that_a_job_known_only_from_its_log_holds_goes_once_github_has_long_dropped_its_runner() {
    for (lookup, cut) in [(listed(true, false), None), (Some(Ok(None)), Some((660, Grace::Short)))]
    {
        let (mut rig, pod) = surplus(PodState::Running);
        (rig.log.ending, rig.lists_busy, rig.lookup) = (Some(Ending::RanJob), false, lookup);
        rig.run_to(3600);
        assert!(rig.pods[&pod].busy);
        assert_eq!(rig.deleted[1..], *cut.as_slice());
    }
}

#[test]
fn an_idle_runner_whose_node_is_lost_is_replaced_at_once() {
    let mut rig = Rig::new(1, Some(1));
    rig.holds_deleted_pods = true;
    rig.edit(&rig.oldest_pod(), |pod| pod.disruption = Some(Disruption::NodeLost));
    rig.run_to(60);
    assert_eq!(
        (rig.created, rig.deleted),
        (vec![0, 0], vec![(0, Grace::Guarded), (5, Grace::Force)])
    );
}

#[test]
fn a_busy_runner_is_signalled_early_only_when_its_kubelet_is_ending_it_anyway() {
    for (disruption, deleted) in [
        (Disruption::NodeGoing, vec![(0, Grace::Short)]),
        (Disruption::Evicted, vec![]),
        (Disruption::NodeLost, vec![]),
    ] {
        let mut rig = Rig::new(1, Some(1));
        rig.job(1, Stage::Assigned, Some(&rig.oldest_pod()));
        rig.edit(&rig.oldest_pod(), |pod| pod.disruption = Some(disruption));
        rig.run_to(3600);
        assert_eq!(rig.deleted, deleted);
    }
}

#[test]
fn a_pod_that_outlives_its_job_gives_up_its_slot_and_keeps_its_guard_until_github_lets_go() {
    let (busy, absent) = (listed(true, true), Some(Ok(None)));
    for (at_first, later, deleted) in [
        (&busy, &busy, vec![(300, Grace::Guarded)]),
        (&busy, &absent, vec![(300, Grace::Guarded), (305, Grace::Short)]),
        (&absent, &absent, vec![(300, Grace::Short)]),
    ] {
        let mut rig = Rig::new(1, Some(1));
        (rig.lookup, rig.holds_deleted_pods) = (at_first.clone(), true);
        rig.job(1, Stage::Completed, Some(&rig.oldest_pod()));
        rig.run_to(300);
        rig.lookup = later.clone();
        rig.run_to(800);
        assert_eq!((rig.deleted, rig.created, rig.deregistered), (deleted, vec![0, 300], vec![]));
    }
}

#[test]
fn a_runner_that_stops_itself_gets_a_moment_for_it_and_then_needs_no_long_grace() {
    for (stops, deleted) in [(true, (32, Grace::Short)), (false, (35, Grace::Guarded))] {
        let (mut rig, pod) = surplus(PodState::Running);
        rig.edit(&pod, |pod| pod.stops_itself = true);
        rig.run_to(32);
        if stops {
            rig.edit(&pod, |pod| pod.state = ended());
        }
        rig.run_to(100);
        assert_eq!(rig.deleted, [deleted]);
    }
}

#[test]
fn an_outdated_runner_with_an_old_guard_is_left_ten_minutes_to_take_a_job() {
    for (has_old_guard, state, deleted_at) in [
        (true, PodState::Running, 600),
        (false, PodState::Running, 0),
        (true, PodState::Starting, 0),
    ] {
        let mut rig = Rig::without_sets(None);
        let mut set = Rig::set(1, None);
        rig.fate = state;
        rig.apply(set.clone());
        rig.edit(&rig.oldest_pod(), |pod| pod.has_old_guard = has_old_guard);
        rig.fate = PodState::Running;

        set.policy.as_mut().unwrap().template = "newer".into();
        rig.apply(set);

        rig.run_to(700);
        assert_eq!((rig.deleted[0].0, rig.pods.len()), (deleted_at, 1));
    }
}

#[test]
fn a_deleted_pod_that_only_a_sidecar_holds_is_found_by_its_log_and_removed() {
    let (mut rig, _) = surplus(PodState::Running);
    rig.log.has_exited = true;
    rig.run_to(100);
    assert_eq!(rig.deleted, [(30, Grace::Guarded), (35, Grace::Short), (65, Grace::Force)]);
    assert_eq!(rig.deregistered, [35]);
}

#[test]
fn a_busy_runner_goes_only_when_no_running_job_names_it_and_github_long_calls_it_free() {
    for (is_named, deleted) in [(true, vec![]), (false, vec![(3600 + 300, Grace::Guarded)])] {
        let mut rig = Rig::new(1, Some(1));
        rig.lists_busy = false;
        rig.run_to(3590);
        let pod = rig.oldest_pod();
        rig.edit(&pod, |pod| pod.busy = true);
        rig.job(1, Stage::Assigned, Some(&pod).filter(|_| is_named));
        rig.run_to(4000);
        assert_eq!(rig.deleted, deleted);
    }
}

#[test]
fn a_runner_whose_pod_vanished_is_deregistered_only_once_it_is_offline_and_no_job_names_it() {
    for (is_named, deregistered) in [(false, vec![15]), (true, vec![])] {
        let mut rig = Rig::new(1, Some(1));
        let pod = rig.oldest_pod();
        rig.job(1, Stage::Assigned, Some(&pod).filter(|_| is_named));
        rig.lookup = listed(true, false);
        rig.vanish(&pod);
        rig.run_to(10);
        rig.lookup = listed(false, false);
        rig.run_to(100);
        assert_eq!(rig.deregistered, deregistered);
    }
}

#[test]
fn the_long_grace_is_as_long_as_github_lets_a_job_run() {
    assert_eq!([Grace::Guarded, Grace::Short, Grace::Force].map(Grace::seconds), [432_000, 10, 0]);
}

#[test]
fn a_grace_that_someone_else_gave_is_cut_on_a_node_that_is_going_unless_it_is_short() {
    for (seconds, deleted) in [(10, vec![]), (11, vec![(0, Grace::Short)])] {
        let mut rig = Rig::new(1, Some(1));
        rig.edit(&rig.oldest_pod(), |pod| {
            (pod.deleting, pod.disruption) = (Some(seconds), Some(Disruption::NodeGoing));
        });
        assert_eq!(rig.deleted, deleted);
    }
}

#[test]
fn a_runner_that_was_given_up_as_hung_is_kept_for_a_job_that_names_it_after_all() {
    for (id, stage, deleted) in
        [(2, Stage::Assigned, 0), (1, Stage::Assigned, 0), (1, Stage::Completed, 1)]
    {
        let mut rig = Rig::new(1, Some(1));
        let pod = rig.oldest_pod();
        rig.job(1, Stage::Completed, Some(&pod));
        rig.hangs = Some(ApiCall::LookUp);
        rig.run_to(300);
        rig.job(id, stage, Some(&pod));
        rig.hangs = None;
        rig.answer();
        rig.run_to(3600);
        assert_eq!((rig.deleted.len(), rig.warnings.len()), (deleted, 1), "{id} {stage:?}");
    }
}

#[test]
fn news_of_a_job_ends_the_doubt_about_a_busy_runner_unless_it_is_old_news() {
    for (id, deleted) in [(1, vec![(360, Grace::Guarded)]), (2, vec![])] {
        let mut rig = Rig::new(1, Some(1));
        let pod = rig.oldest_pod();
        rig.lists_busy = false;
        rig.job(1, Stage::Assigned, Some(&pod));
        rig.tell(Event::TargetDeleted(&job_ref(1)));
        rig.run_to(350);
        rig.job(id, Stage::Assigned, Some(&pod));
        rig.tell(Event::TargetDeleted(&job_ref(id)));
        rig.run_to(400);
        assert_eq!(rig.deleted, deleted);
    }
}

#[test]
fn a_pod_that_is_on_its_way_out_is_not_given_its_config() {
    let ends: [fn(&mut Pod); 2] = [|pod| pod.deleting = Some(30), |pod| pod.state = ended()];
    for end in ends {
        let mut rig = Rig::new(0, None);
        rig.hangs = Some(ApiCall::Register);
        rig.set_bounds(1, None);
        // No replacement starts, so every call is this pod's.
        rig.set_bounds(0, None);
        rig.edit(&rig.oldest_pod(), end);
        rig.answer();
        assert_eq!(rig.calls_of(ApiCall::CreateSecret).len(), 0);
    }
}

#[test]
fn a_pod_that_never_had_a_config_goes_without_a_call_to_github() {
    let (mut rig, _) = surplus(PodState::Gated("gate".into()));
    rig.run_to(100);
    assert_eq!(rig.deleted, [(30, Grace::Guarded), (35, Grace::Force)]);
    assert_eq!((rig.calls_of(ApiCall::LookUp), rig.deregistered), (vec![], vec![]));
}

#[test]
fn an_answer_from_before_a_runner_was_seen_at_work_does_not_retire_it_later() {
    let by_a_delivery = |rig: &mut Rig| {
        rig.job(2, Stage::Assigned, Some(&rig.oldest_pod()));
        rig.tell(Event::TargetDeleted(&job_ref(2)));
    };
    let by_an_audit = |rig: &mut Rig| {
        rig.lists_busy = true;
        rig.run_to(420);
        rig.lists_busy = false;
    };
    for see_at_work in [by_a_delivery, by_an_audit] {
        let mut rig = Rig::new(1, Some(1));
        (rig.lists_busy, rig.hangs) = (false, Some(ApiCall::LookUp));
        rig.edit(&rig.oldest_pod(), |pod| pod.busy = true);
        rig.run_to(360);
        assert_eq!(rig.in_flight.len(), 1);
        see_at_work(&mut rig);
        rig.hangs = None;
        rig.answer();
        rig.lookup = listed(true, true);
        rig.run_to(3600);
        assert_eq!(rig.deleted, []);
    }
}

#[test]
fn github_is_asked_again_before_a_retirement_once_a_failing_look_up_has_had_its_pause() {
    let mut rig = Rig::new(2, None);
    rig.lookup = Some(Err(CallError::Retry("502".into())));
    rig.set_bounds(1, None);
    rig.run_to(60);
    assert_eq!(rig.deleted.len(), 1);
    rig.lookup = listed(true, true);
    rig.set_bounds(0, None);
    rig.run_to(200);
    assert_eq!((rig.deleted.len(), rig.counts().busy), (1, 1));
}
