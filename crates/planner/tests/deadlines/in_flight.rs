//! What the planner does while its calls are not answered yet.

use jiff::Timestamp;
use startline_model::{CallError, ListedRunner, Problem, Rate, Reason, Stage, calls::ApiCall};
use startline_planner::{Action, Change, Done, Event, Exit, Grace, Outcome, PodState, Step};

use crate::Rig;

fn hanging(call: ApiCall, min: u32) -> Rig {
    let mut rig = Rig::new(0, None);
    rig.hangs = Some(call);
    rig.set_bounds(min, None);
    rig
}

/// How many calls are in flight, before each of this many rounds of answers.
pub fn rounds(rig: &mut Rig, count: usize) -> Vec<usize> {
    let round = |_| {
        let in_flight = rig.in_flight.len();
        rig.answer();
        in_flight
    };
    (0..count).map(round).collect()
}

#[test]
fn a_burst_widens_as_its_pods_are_created_and_the_next_begins_narrow_again() {
    let mut rig = hanging(ApiCall::CreatePod, 200);
    assert_eq!(rounds(&mut rig, 7), [8, 16, 32, 64, 64, 16, 0]);
    rig.set_bounds(250, None);
    assert_eq!(rig.in_flight.len(), 8);
}

#[test]
fn a_burst_widens_once_a_config_has_reached_its_secret() {
    let mut rig = hanging(ApiCall::Register, 100);
    assert_eq!(rounds(&mut rig, 4), [6, 64, 30, 0]);
    rig.set_bounds(150, None);
    assert_eq!(rig.in_flight.len(), 6);
}

#[test]
fn each_credential_widens_a_burst_but_none_carries_more_than_its_share() {
    let blocked = Rate { blocked_until: Some(Timestamp::MAX), ..Rate::default() };
    for (rate, expected) in [(Rate::default(), [6, 128, 66, 0]), (blocked, [6, 64, 64, 64])] {
        let mut rig = Rig::without_sets(None);
        (rig.credentials, rig.hangs) = (vec!["a".into(), "b".into()], Some(ApiCall::Register));
        rig.tell(Event::RateObserved { credential: "b", rate });
        rig.set_bounds(200, None);
        assert_eq!(rounds(&mut rig, 4), expected);
    }
}

#[test]
fn a_full_quota_is_tried_one_pod_at_a_time_and_at_once_when_a_pod_of_the_set_goes() {
    let mut rig = Rig::new(1, None);
    let first = rig.oldest_pod();
    rig.run_to(100);
    rig.failing = Some((ApiCall::CreatePod, Problem::new(Reason::QuotaExceeded, "full").into()));
    rig.set_bounds(20, None);
    rig.run_to(120);
    (rig.failing, rig.hangs) = (None, Some(ApiCall::CreatePod));
    rig.vanish(&first);
    assert_eq!(rounds(&mut rig, 3), [1, 2, 4]);
}

#[test]
fn a_broken_set_has_one_probe_under_way_however_long_that_takes() {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Stuck(Problem::new(Reason::ImagePullFailed, "no such tag"));
    rig.job(1, Stage::Queued, None);
    rig.fate = PodState::Starting;
    (2..=5).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.run_to(200);
    assert_eq!(rig.created, [0, 2]);
}

#[test]
fn a_runner_has_one_call_at_a_time_and_its_config_is_kept_until_it_is_stored() {
    let mut rig = hanging(ApiCall::CreateSecret, 1);
    let pod = rig.oldest_pod();
    rig.edit(&pod, |_| {});
    rig.set_bounds(0, None);
    rig.run_to(100);
    assert_eq!((rig.in_flight.len(), rig.calls_of(ApiCall::LookUp).len()), (1, 0));
    assert_eq!(rig.deleted, []);
    assert!(rig.planner().awaits_config(&Rig::key(), &pod));
    rig.answer();
    assert!(!rig.planner().awaits_config(&Rig::key(), &pod));
    assert_eq!(rig.deleted, [(100, Grace::Guarded)]);
}

#[test]
fn a_runner_is_looked_up_recorded_and_deregistered_by_the_id_that_github_gave_it() {
    let mut rig = Rig::new(2, None);
    rig.set_bounds(1, None);
    rig.run_to(30);
    let id = |step: &Step| match step {
        Step::Runner { action, .. } => match action {
            Action::LookUp { id, .. } | Action::Deregister { id, .. } => *id,
            Action::Change(Change::RecordId(id)) => Some(*id),
            _ => None,
        },
        _ => None,
    };
    assert_eq!(Vec::from_iter(rig.steps.iter().filter_map(id)), [1, 2, 2, 2]);
}

#[test]
fn a_job_that_arrives_during_the_look_up_keeps_its_runner() {
    for stage in [Stage::Queued, Stage::Assigned] {
        let mut rig = Rig::new(1, Some(1));
        let pod = rig.oldest_pod();
        rig.hangs = Some(ApiCall::LookUp);
        rig.set_bounds(0, Some(1));
        rig.run_to(30);
        rig.job(1, stage, Some(&pod).filter(|_| stage == Stage::Assigned));
        rig.answer();
        rig.run_to(200);
        assert_eq!(rig.deleted, [], "{stage:?}");
    }
}

#[test]
fn a_runner_that_was_needed_again_is_looked_up_afresh_before_it_goes() {
    let mut rig = Rig::new(1, Some(1));
    rig.hangs = Some(ApiCall::LookUp);
    rig.set_bounds(0, Some(1));
    rig.run_to(30);
    rig.set_bounds(1, Some(1));
    rig.hangs = None;
    rig.answer();
    let busy = ListedRunner { id: 1, name: String::new(), online: true, busy: true };
    rig.lookup = Some(Ok(Some(busy)));
    rig.set_bounds(0, Some(1));
    rig.run_to(200);
    assert_eq!((rig.calls_of(ApiCall::LookUp), rig.deleted), (vec![30, 60], vec![]));
}

#[test]
fn no_job_counts_on_a_runner_whose_retiring_label_is_on_its_way() {
    let mut rig = Rig::new(1, None);
    rig.hangs = Some(ApiCall::LabelPod);
    rig.set_bounds(0, None);
    rig.run_to(30);
    rig.job(1, Stage::Queued, None);
    assert_eq!(rig.created, [0, 30]);
}

#[test]
fn a_mass_retirement_makes_32_calls_at_once_and_holds_up_no_busy_label() {
    let mut rig = Rig::new(41, Some(41));
    rig.hangs = Some(ApiCall::DeletePod);
    rig.set_bounds(1, Some(41));
    rig.run_to(30);
    rig.job(1, Stage::Assigned, Some(&rig.oldest_pod()));
    assert_eq!(rig.calls_of(ApiCall::LabelBusy), [30]);
    assert_eq!(rounds(&mut rig, 3), [32, 8, 0]);
}

#[test]
fn an_exit_that_nobody_explains_holds_its_replacement_for_fifteen_seconds() {
    let mut rig = hanging(ApiCall::ReadLog, 1);
    let exit = Exit { code: Some(0), cause: "Completed".into() };
    rig.edit(&rig.oldest_pod(), |pod| pod.state = PodState::Ended(exit));
    rig.run_to(100);
    assert_eq!(rig.created, [0, 15]);
}

#[test]
fn an_agent_that_stops_finishes_its_starts_and_begins_no_more() {
    let mut rig = hanging(ApiCall::CreatePod, 20);
    rig.planner_mut().stop_starting();
    assert_eq!(rounds(&mut rig, 2), [8, 0]);
    rig.job(1, Stage::Queued, None);
    assert_eq!((rig.in_flight.len(), rig.counts().idle), (0, 8));
}

#[test]
fn a_pod_that_another_agent_left_without_a_config_goes_after_a_minute() {
    for (call, deleted) in
        [(ApiCall::Register, vec![(60, Grace::Guarded)]), (ApiCall::LookUp, vec![])]
    {
        let mut rig = Rig::new(0, None);
        (rig.fate, rig.hangs) = (PodState::Starting, Some(call));
        rig.set_bounds(1, None);
        rig.hangs = None;
        rig.restart(Rig::set(1, None));
        rig.run_to(200);
        assert_eq!(rig.deleted, deleted);
    }
}

#[test]
fn one_timeout_is_a_lasting_failure_and_one_quick_error_is_not() {
    for (answered_at, reason) in [(109, None), (110, Some(Reason::GitHubUnreachable))] {
        let mut rig = Rig::new(0, None);
        rig.run_to(100);
        rig.hangs = Some(ApiCall::Register);
        rig.job(1, Stage::Queued, None);
        rig.run_to(105);
        rig.job(2, Stage::Queued, None);
        rig.in_flight.truncate(1);
        rig.run_to(answered_at);
        rig.failing = Some((ApiCall::Register, CallError::Retry("timed out".into())));
        rig.answer();
        assert_eq!(rig.reasons().0, reason);
    }
}

#[test]
fn a_pod_that_the_watch_never_shows_is_replaced_two_minutes_after_its_creation() {
    let mut rig = Rig::new(0, None);
    rig.run_to(1000);
    rig.hangs = Some(ApiCall::CreatePod);
    rig.job(1, Stage::Queued, None);
    let Some(Step::Runner { key, name, .. }) = rig.in_flight.pop() else { panic!("no creation") };
    let result = Done::CreatedBehindGate("uid".into());
    rig.tell(Event::StepFinished(Outcome::Runner { key, name, result }));
    rig.hangs = Some(ApiCall::LabelPod);
    rig.run_to(1200);
    assert_eq!(rig.calls_of(ApiCall::LabelPod), [1120]);
}

#[test]
fn a_start_that_the_watch_has_not_shown_yet_is_neither_repeated_nor_deregistered() {
    let mut rig = Rig::new(0, None);
    (rig.watches_pods, rig.fate) = (false, PodState::Starting);
    // A runner that was wrongly given up would be replaced without end.
    rig.hangs = Some(ApiCall::RecordRunnerId);
    rig.job(1, Stage::Queued, None);
    rig.answer();
    rig.run_to(100);
    assert_eq!((rig.created, rig.deregistered), (vec![0], vec![]));
}
