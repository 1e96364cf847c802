//! Calls that keep failing. The simulation tries every kind; these are the times to the second.

use startline_model::{CallError, Problem, Reason, Stage, calls::ApiCall};
use startline_planner::Event;

use crate::Rig;

fn server_error() -> CallError {
    CallError::Retry("500".into())
}

fn denied() -> CallError {
    Problem::new(Reason::ClusterRefused, "403").into()
}

fn failing(call: ApiCall, error: CallError, jobs: u64) -> Rig {
    let mut rig = Rig::new(0, None);
    rig.failing = Some((call, error));
    (1..=jobs).for_each(|id| rig.job(id, Stage::Queued, None));
    rig
}

#[test]
fn a_secret_that_is_refused_keeps_its_config_and_costs_no_second_registration() {
    let mut rig = failing(ApiCall::CreateSecret, server_error(), 1);
    rig.run_to(2);
    assert_eq!(rig.reasons().0, None);
    rig.run_to(3);
    assert_eq!(rig.reasons().0, Some(Reason::ClusterRefused));
    rig.run_to(100);
    rig.failing = None;
    rig.run_to(121);
    assert_eq!(rig.calls_of(ApiCall::CreateSecret), [0, 1, 3, 7, 15, 31, 61, 91, 121]);
    assert_eq!(rig.calls_of(ApiCall::Register), [0]);
    assert_eq!((rig.reasons().0, rig.counts().idle, &rig.created[..]), (None, 1, &[0][..]));
}

#[test]
fn a_full_quota_of_pods_or_secrets_holds_jobs_up_and_breaks_no_set() {
    for call in [ApiCall::CreatePod, ApiCall::CreateSecret] {
        let rig = failing(call, Problem::new(Reason::QuotaExceeded, "full").into(), 1);
        assert_eq!(rig.reasons(), (None, Some(Reason::QuotaExceeded)), "{call:?}");
    }
}

#[test]
fn a_burst_whose_secrets_are_refused_registers_only_its_first_few() {
    let mut rig = Rig::new(0, None);
    rig.job(1, Stage::Queued, None);
    rig.failing = Some((ApiCall::CreateSecret, denied()));
    rig.set_bounds(200, None);
    rig.run_to(200);
    assert_eq!(rig.calls_of(ApiCall::Register).len(), 1 + 6);
    rig.failing = None;
    rig.run_to(240);
    assert_eq!((rig.counts().idle, rig.calls_of(ApiCall::Register).len()), (201, 201));
}

#[test]
fn registrations_that_fail_are_cut_to_one_per_backoff_however_many_pods_wait() {
    let mut rig = Rig::new(0, None);
    rig.failing = Some((ApiCall::Register, server_error()));
    rig.set_bounds(50, None);
    rig.run_to(120);
    assert_eq!(rig.calls_of(ApiCall::Register), [0, 0, 0, 0, 0, 0, 4, 12, 28, 58, 88, 118]);
    assert_eq!(rig.reasons().0, Some(Reason::GitHubUnreachable));

    // An edit of its Secret may be the fix, so that is tried at once.
    rig.failing = None;
    rig.tell(Event::ReferenceChanged(&Rig::key()));
    assert_eq!(rig.reasons().0, None);
    rig.run_to(150);
    assert_eq!((rig.reasons().0, rig.counts().idle), (None, 50));
}

#[test]
fn a_creation_that_keeps_failing_gives_its_place_under_the_caps_up() {
    let mut rig = failing(ApiCall::CreatePod, server_error(), 1);
    rig.run_to(14);
    assert_eq!((rig.counts().starting, rig.reasons().0), (1, Some(Reason::ClusterRefused)));
    rig.run_to(15);
    assert_eq!(
        (rig.counts().starting, rig.calls_of(ApiCall::CreatePod)),
        (0, vec![0, 1, 3, 7, 15])
    );
}

#[test]
fn a_refused_creation_is_not_repeated_under_its_name() {
    let mut rig = failing(ApiCall::CreatePod, denied(), 1);
    rig.run_to(60);
    assert_eq!(
        (rig.counts().starting, rig.calls_of(ApiCall::CreatePod)),
        (0, vec![0, 2, 6, 14, 30])
    );
}

#[test]
fn an_id_that_cannot_be_recorded_delays_no_label_and_is_forgotten_with_its_runner() {
    let mut rig = failing(ApiCall::RecordRunnerId, denied(), 1);
    rig.run_to(40);
    let pod = rig.oldest_pod();
    rig.job(1, Stage::Assigned, Some(&pod));
    assert_eq!(rig.calls_of(ApiCall::LabelBusy), [40]);
    assert_eq!((rig.reasons().0, rig.report().neglect.unwrap().message), (None, "403".into()));

    rig.vanish(&pod);
    rig.run_to(31 + 119);
    assert!(rig.report().neglect.is_some());
    rig.run_to(31 + 120);
    assert_eq!(rig.report().neglect, None);
}

#[test]
fn a_busy_label_that_is_refused_says_that_drains_are_not_guarded() {
    let mut rig = failing(ApiCall::LabelBusy, denied(), 1);
    rig.job(1, Stage::Assigned, Some(&rig.oldest_pod()));
    assert_eq!((rig.report().unguarded.is_some(), rig.report().neglect), (true, None));
    rig.failing = None;
    rig.run_to(1);
    assert_eq!(rig.report().unguarded, None);
}

#[test]
fn a_list_that_fails_is_soon_named_and_stays_so_between_audits() {
    let mut rig = Rig::new(1, None);
    rig.failing = Some((ApiCall::ListRunners, server_error()));
    rig.run_to(63);
    assert_eq!(rig.calls_of(ApiCall::ListRunners), [0, 60, 61, 63]);
    for second in [63, 200, 1000] {
        rig.run_to(second);
        assert_eq!(rig.report().neglect.unwrap().reason, Reason::GitHubUnreachable);
    }
}

#[test]
fn a_set_without_runners_still_hears_from_github_every_five_minutes() {
    let mut rig = Rig::new(0, None);
    rig.run_to(700);
    assert_eq!(rig.calls_of(ApiCall::ListRunners), [0, 300, 600]);
}

#[test]
fn targets_that_cannot_be_deleted_cost_one_call_per_backoff() {
    let mut rig = failing(ApiCall::DeleteTarget, denied(), 0);
    (1..=100).for_each(|id| rig.job(id, Stage::Completed, None));
    rig.run_to(1000);
    assert_eq!(rig.calls_of(ApiCall::DeleteTarget), [900, 900, 900, 900, 904, 912, 928, 958, 988]);
    assert_eq!((rig.reasons().0, rig.report().neglect.is_some()), (None, true));
}

#[test]
fn a_watch_that_keeps_failing_is_shown_on_every_set_until_it_works() {
    let mut rig = Rig::new(0, None);
    let (call, began, error) = (ApiCall::Watch, rig.now(), server_error());
    rig.run_to(10);
    rig.tell(Event::CallFinished { call, began, error: Some(&error) });
    assert_eq!(rig.reasons().0, Some(Reason::ClusterRefused));
    rig.tell(Event::CallFinished { call, began, error: None });
    assert_eq!(rig.reasons().0, None);
}

#[test]
fn jobs_that_outlive_their_set_are_counted() {
    let mut rig = Rig::new(0, Some(0));
    (1..=3).for_each(|id| rig.job(id, Stage::Queued, None));
    assert_eq!(rig.planner().unrouted_jobs(), 0);
    rig.tell(Event::SetDeleted { name: "linux" });
    rig.job(1, Stage::Completed, None);
    assert_eq!(rig.planner().unrouted_jobs(), 2);
    rig.set_bounds(0, Some(0));
    assert_eq!(rig.planner().unrouted_jobs(), 0);
}

#[test]
fn deregistrations_that_fail_are_cut_to_one_per_backoff_and_stay_named() {
    let mut rig = Rig::new(20, None);
    rig.failing = Some((ApiCall::Deregister, server_error()));
    rig.set_bounds(0, None);
    rig.run_to(150);
    assert_eq!(rig.deregistered.len(), 0);
    assert_eq!(rig.calls_of(ApiCall::Deregister)[20..], [34, 42, 58, 88, 118, 148]);
    for second in (1000..20_000).step_by(100) {
        rig.run_to(second);
        assert!(rig.report().neglect.is_some(), "at {second}");
    }
}
