//! A set's Lease, from the first write to the end of a removed set.

use jiff::SignedDuration;
use startline_model::{CallError, Problem, Reason, Removal, Stage, calls::ApiCall};
use startline_planner::{Claim, ClaimRecord, Event, Exit, Grace, PodState};

use crate::Rig;

fn remove_the_set(rig: &mut Rig) {
    rig.tell(Event::SetDeleted { name: "linux" });
}

#[test]
fn a_key_that_another_install_holds_is_named_and_taken_once_its_lease_is_gone() {
    let mut rig = Rig::without_sets(None);
    let (install, set) = ("elsewhere".into(), "theirs".into());
    let record = ClaimRecord { install, set, connection: String::new(), reserved: 1 };
    let claim = Claim { key: Rig::key(), uid: "theirs".into(), version: "1".into(), record };
    rig.claims.insert(Rig::key(), claim);
    rig.set_bounds(1, None);
    let problem = rig.report().problem.unwrap();
    assert!(problem.message.starts_with("ScaleSet elsewhere/theirs of another install"));

    rig.claims.clear();
    rig.tell(Event::ClaimDeleted { key: &Rig::key(), uid: "an earlier one" });
    assert_eq!((rig.reasons().0, rig.created.len()), (Some(Reason::Duplicate), 0));
    rig.tell(Event::ClaimDeleted { key: &Rig::key(), uid: "theirs" });
    assert_eq!((rig.reasons().0, rig.created.len()), (None, 1));
}

#[test]
fn a_lease_that_is_refused_is_named_and_no_runner_starts_without_one() {
    let mut rig = Rig::without_sets(None);
    rig.failing = Some((ApiCall::WriteLease, Problem::new(Reason::ClusterRefused, "403").into()));
    rig.set_bounds(1, None);
    assert_eq!(rig.reasons().0, Some(Reason::ClusterRefused));
    rig.run_to(10);
    rig.failing = None;
    rig.run_to(20);
    assert_eq!((rig.reasons().0, rig.created), (None, vec![15]));
}

#[test]
fn names_are_reserved_ahead_of_need_and_none_is_skipped() {
    let mut rig = Rig::new(128, None);
    rig.run_to(10);
    assert_eq!(rig.calls_of(ApiCall::WriteLease), [0]);
    rig.set_bounds(129, None);
    assert_eq!(rig.calls_of(ApiCall::WriteLease), [0, 10]);
    rig.set_bounds(300, None);
    assert!(rig.pods.keys().map(|name| name.serial()).eq(1..=300));
}

#[test]
fn starts_wait_for_the_lease_once_its_names_have_run_out() {
    let mut rig = Rig::new(0, None);
    rig.hangs = Some(ApiCall::WriteLease);
    rig.set_bounds(300, None);
    assert_eq!((rig.pods.len(), rig.in_flight.len()), (256, 1));
    rig.answer();
    assert_eq!(rig.pods.len(), 300);
}

#[test]
fn a_lost_count_of_names_goes_on_from_the_highest_name_in_use() {
    let mut rig = Rig::new(2, Some(2));
    rig.vanish(&rig.oldest_pod());
    rig.claim().record.reserved = 1;
    rig.restart(Rig::set(3, None));
    assert_eq!(Vec::from_iter(rig.pods.keys().map(|name| name.serial())), [2, 3, 4]);
    assert_eq!(rig.created.len(), 4, "a name was used twice");
}

#[test]
fn a_removed_set_keeps_its_lease_until_its_last_job_has_ended_and_is_then_forgotten() {
    let mut rig = Rig::new(1, None);
    let busy = rig.oldest_pod();
    rig.job(1, Stage::Assigned, Some(&busy));
    assert!(!rig.planner().has_only_busy_runners());
    remove_the_set(&mut rig);
    rig.run_to(7190);
    assert_eq!((&rig.deleted[..], rig.claims.len()), (&[(0, Grace::Guarded)][..], 1));
    assert!(rig.planner().has_only_busy_runners());

    let exit = Exit { code: Some(0), cause: "Completed".into() };
    rig.edit(&busy, |pod| pod.state = PodState::Ended(exit));
    assert_eq!(rig.calls_of(ApiCall::DeleteLease), [7190]);
    rig.planner_mut().take_changed();
    rig.tell(Event::WallClockSet { ahead: SignedDuration::ZERO });
    assert_eq!(rig.planner_mut().take_changed(), [].into(), "it is still reconciled");
}

#[test]
fn a_removed_set_waits_an_hour_for_a_registration_that_github_does_not_give_up() {
    let mut rig = Rig::new(1, None);
    rig.removal = Removal::Busy;
    remove_the_set(&mut rig);
    rig.run_to(3599);
    assert!(!rig.planner().has_only_busy_runners());
    rig.run_to(4000);
    assert_eq!(rig.calls_of(ApiCall::DeleteLease), [3600]);
}

#[test]
fn a_lease_goes_only_after_an_audit_has_found_nothing_left() {
    let mut rig = Rig::new(1, None);
    rig.run_to(10);
    rig.hangs = Some(ApiCall::ListRunners);
    remove_the_set(&mut rig);
    assert_eq!((rig.in_flight.len(), rig.claims.len()), (1, 1));
    assert!(!rig.planner().has_only_busy_runners());
    rig.answer();
    assert_eq!(rig.calls_of(ApiCall::DeleteLease), [10]);
}

#[test]
fn a_deletion_of_the_lease_that_fails_is_repeated() {
    let mut rig = Rig::new(0, None);
    rig.failing = Some((ApiCall::DeleteLease, CallError::Retry("500".into())));
    remove_the_set(&mut rig);
    rig.run_to(2);
    rig.failing = None;
    rig.run_to(100);
    assert_eq!(rig.calls_of(ApiCall::DeleteLease), [0, 1, 3]);
}

#[test]
fn a_drain_is_not_over_while_a_job_lacks_its_label_or_a_runner_its_deregistration() {
    for call in [ApiCall::LabelBusy, ApiCall::Deregister] {
        let mut rig = Rig::new(1, None);
        rig.hangs = Some(call);
        rig.job(1, Stage::Assigned, Some(&rig.oldest_pod()));
        remove_the_set(&mut rig);
        assert!(!rig.planner().has_only_busy_runners(), "{call:?}");
        rig.answer();
        assert!(rig.planner().has_only_busy_runners(), "{call:?}");
    }
}

#[test]
fn a_set_that_comes_back_while_its_lease_is_being_deleted_starts_nothing_under_that_lease() {
    let mut rig = Rig::new(0, None);
    let old = rig.claim().id();
    rig.hangs = Some(ApiCall::DeleteLease);
    remove_the_set(&mut rig);
    rig.set_bounds(1, None);
    assert_eq!((rig.in_flight.len(), rig.created.len()), (1, 0));
    rig.answer();
    assert_ne!(*rig.oldest_pod().claim(), old);
}
