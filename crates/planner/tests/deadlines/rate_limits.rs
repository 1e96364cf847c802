//! GitHub's rate limits, as its headers report them.

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Problem, Rate, Reason, Stage, Window, calls::ApiCall};
use startline_planner::{Event, Grace, PodState, Set};

use crate::{Rig, in_flight::rounds};

/// Reports what is left of a credential's 5,000 calls until the second `reset`.
pub fn limit(rig: &mut Rig, credential: &str, remaining: u32, reset: i64) {
    let window = Window { limit: 5000, remaining, reset: Timestamp::from_second(reset).unwrap() };
    let rate = Rate { budgets: [("core".into(), window)].into(), blocked_until: None };
    rig.tell(Event::RateObserved { credential, rate });
}

#[test]
fn no_pod_is_created_until_a_spent_limit_resets_by_the_wall_clock() {
    let mut rig = Rig::new(0, None);
    rig.tell(Event::WallClockSet { ahead: SignedDuration::from_secs(600) });
    limit(&mut rig, "token", 0, 700);
    rig.job(1, Stage::Queued, None);
    assert_eq!(rig.reasons(), (None, Some(Reason::RateLimited)));
    assert_eq!(Vec::from_iter(rig.planner().rates().map(|(name, _)| name)), ["token"]);
    rig.run_to(200);
    assert_eq!((rig.reasons(), rig.created), ((None, None), vec![100]));
}

#[test]
fn the_last_fifth_of_a_limit_starts_runners_for_jobs_alone() {
    let mut rig = Rig::new(0, None);
    limit(&mut rig, "token", 1000, 3600);
    rig.set_bounds(3, None);
    rig.job(1, Stage::Queued, None);
    assert_eq!(rig.created, [0]);
}

#[test]
fn a_burst_is_paced_to_the_writes_that_github_allows_in_a_minute() {
    let mut rig = Rig::new(0, Some(0));
    limit(&mut rig, "token", 5000, 3600);
    (1..=200).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.set_bounds(0, None);
    rig.run_to(100);
    assert_eq!(rig.calls_of(ApiCall::Register), [vec![0; 180], vec![61; 20]].concat());
}

#[test]
fn a_start_that_cannot_go_on_leaves_its_permit_to_another_set() {
    let gated = |rig: &mut Rig| rig.fate = PodState::Gated("gate".into());
    let failing =
        |rig: &mut Rig| rig.failing = Some((ApiCall::CreatePod, CallError::Retry("500".into())));
    let refused = |rig: &mut Rig| {
        rig.failing = Some((ApiCall::CreatePod, Problem::new(Reason::QuotaExceeded, "full").into()))
    };
    for hold_up in [gated, failing, refused] {
        let mut rig = Rig::new(0, None);
        rig.apply(Rig::labelled("gpu", &["gpu"], 0, None));
        limit(&mut rig, "token", 1, 3600);
        hold_up(&mut rig);
        rig.job(1, Stage::Queued, None);
        (rig.fate, rig.failing) = (PodState::Running, None);
        rig.job_for(&["gpu"], 2, Stage::Queued, None);
        assert_eq!(rig.report_of("gpu").counts.idle, 1);
    }
}

#[test]
fn a_set_that_waits_for_calls_in_flight_goes_on_when_one_ends() {
    let mut rig = Rig::new(1, None);
    rig.apply(Set { connection: "another".into(), ..Rig::labelled("gpu", &["gpu"], 32, None) });
    rig.hangs = Some(ApiCall::LookUp);
    rig.tell(Event::SetDeleted { name: "gpu" });
    rig.tell(Event::SetDeleted { name: "linux" });
    assert_eq!((rig.in_flight.len(), rig.deleted.len()), (32, 0));
    rig.hangs = None;
    rig.answer();
    assert_eq!(rig.deleted, [(0, Grace::Guarded); 33]);
}

#[test]
fn a_check_that_a_rate_limit_refuses_holds_the_set_up_without_breaking_it() {
    let mut rig = Rig::without_sets(None);
    let until = Timestamp::from_second(500).unwrap();
    rig.failing = Some((ApiCall::FindGroup, CallError::WaitUntil(until)));
    rig.set_bounds(1, None);
    assert_eq!((rig.reasons(), rig.report().settled), ((None, Some(Reason::RateLimited)), true));
    rig.failing = None;
    rig.run_to(600);
    assert_eq!((rig.reasons(), rig.created), ((None, None), vec![500]));
}

#[test]
fn a_limit_that_names_a_time_in_the_past_is_not_retried_in_a_loop() {
    let mut rig = Rig::new(0, None);
    rig.failing = Some((ApiCall::Register, CallError::WaitUntil(rig.now())));
    rig.job(1, Stage::Queued, None);
    rig.run_to(2);
    assert_eq!(rig.calls_of(ApiCall::Register), [0, 1, 2]);
}

#[test]
fn sets_that_share_a_credential_keep_eighty_calls_in_flight_round_after_round() {
    let mut rig = Rig::without_sets(None);
    rig.hangs = Some(ApiCall::Register);
    for name in ["a", "b", "c"] {
        rig.apply(Rig::labelled(name, &[name], 200, None));
    }
    // An audit comes and goes while the permits wait.
    rig.run_to(60);
    assert_eq!(rounds(&mut rig, 4), [18, 80, 80, 80]);
}

#[test]
fn runners_that_wait_for_a_permit_do_not_hold_up_the_one_that_has_it() {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Gated("gate".into());
    (1..=6).for_each(|id| rig.job(id, Stage::Queued, None));
    let gated = rig.pods_of("linux");
    limit(&mut rig, "token", 1, 3600);
    (rig.fate, rig.hangs) = (PodState::Running, Some(ApiCall::CreatePod));
    rig.job(7, Stage::Queued, None);
    gated.iter().for_each(|name| rig.edit(name, |pod| pod.state = PodState::Starting));
    assert_eq!(rig.calls_of(ApiCall::Register).len(), 0);
    rig.answer();
    assert_eq!(rig.counts().idle, 7);
}
