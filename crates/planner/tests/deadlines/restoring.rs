//! What we own is put back when someone deletes or edits it.

use startline_model::{CallError, Stage, calls::ApiCall};
use startline_planner::{ClaimRecord, Event, Grace, PodState};

use crate::Rig;

fn edit_claim(rig: &mut Rig, edit: impl FnOnce(&mut ClaimRecord)) {
    let claim = rig.claim();
    edit(&mut claim.record);
    claim.version = "edited".into();
    let claim = claim.clone();
    rig.tell(Event::ClaimApplied(claim));
}

#[test]
fn the_disruption_budget_is_written_again_but_not_in_a_loop() {
    let mut rig = Rig::new(0, None);
    let (key, uid) = (&Rig::key(), rig.claim().uid.clone());
    rig.tell(Event::BudgetChanged { key, intact_owner: Some(&uid) });
    rig.run_to(10);
    for _ in 0..3 {
        rig.tell(Event::BudgetChanged { key, intact_owner: None });
    }
    rig.run_to(20);
    rig.tell(Event::BudgetChanged { key, intact_owner: Some("an earlier Lease") });
    assert_eq!(rig.calls_of(ApiCall::WriteBudget), [0, 10, 12, 20]);
}

#[test]
fn runners_start_without_a_disruption_budget() {
    let mut rig = Rig::new(0, None);
    rig.run_to(10);
    rig.failing = Some((ApiCall::WriteBudget, CallError::Retry("500".into())));
    rig.tell(Event::BudgetChanged { key: &Rig::key(), intact_owner: None });
    rig.run_to(100);
    rig.job(1, Stage::Queued, None);
    assert_eq!(rig.calls_of(ApiCall::WriteBudget), [0, 10, 11, 13, 17, 25, 41, 71]);
    assert_eq!(
        (rig.counts().idle, rig.reasons().0, rig.report().unguarded.is_some()),
        (1, None, true)
    );
}

#[test]
fn an_edited_lease_is_restored_and_no_name_is_used_twice() {
    let edits: [fn(&mut ClaimRecord); 6] = [
        |it| it.install = "elsewhere".into(),
        |it| it.set = "other".into(),
        |it| it.connection.clear(),
        |it| it.reserved = 1,
        |it| it.reserved = 5000,
        |it| it.reserved = u64::MAX,
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        let mut rig = Rig::new(2, None);
        let before = rig.claim().clone().record;
        edit_claim(&mut rig, edit);
        let after = rig.claim().clone();
        assert_ne!(after.version, "edited", "edit {index}");
        assert_eq!(
            ClaimRecord { reserved: before.reserved, ..after.record },
            before,
            "edit {index}"
        );
        rig.set_bounds(4, None);
        assert_eq!((rig.pods.len(), rig.reasons().0), (4, None), "edit {index}");
    }
}

#[test]
fn our_own_earlier_writes_are_not_taken_for_edits() {
    let mut rig = Rig::new(0, None);
    let first = rig.claim().clone();
    rig.tell(Event::ClaimApplied(first));
    assert_eq!(rig.calls_of(ApiCall::WriteLease), [0]);
}

#[test]
fn a_count_of_names_that_was_lost_while_no_agent_ran_gives_no_name_twice() {
    for reserved in [1, u64::MAX] {
        let mut rig = Rig::new(2, None);
        rig.claim().record.reserved = reserved;
        rig.restart(Rig::set(4, None));
        assert_eq!(Vec::from_iter(rig.pods.keys().map(|name| name.serial())), [1, 2, 3, 4]);
    }
}

#[test]
fn a_busy_label_that_was_taken_off_is_put_back() {
    let mut rig = Rig::new(1, None);
    let pod = rig.oldest_pod();
    rig.job(1, Stage::Assigned, Some(&pod));
    rig.edit(&pod, |_| {});
    rig.edit(&pod, |pod| pod.busy = false);
    assert!(rig.pods[&pod].busy);
    assert_eq!((rig.calls_of(ApiCall::LabelBusy).len(), rig.deleted.len()), (2, 0));
}

#[test]
fn a_pod_whose_secret_was_deleted_is_replaced_after_a_minute() {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Starting;
    rig.job(1, Stage::Queued, None);
    rig.run_to(10);
    rig.edit(&rig.oldest_pod(), |pod| pod.lacks_secret = true);
    rig.run_to(100);
    assert_eq!((&rig.deleted[..], &rig.created[..]), (&[(70, Grace::Guarded)][..], &[0, 70][..]));
}

#[test]
fn the_last_job_of_a_removed_set_keeps_its_disruption_budget() {
    let mut rig = Rig::new(1, Some(1));
    rig.job(1, Stage::Assigned, Some(&rig.oldest_pod()));
    rig.tell(Event::SetDeleted { name: "linux" });
    rig.run_to(10);
    rig.tell(Event::BudgetChanged { key: &Rig::key(), intact_owner: None });
    assert_eq!(rig.calls_of(ApiCall::WriteBudget), [0, 10]);
}
