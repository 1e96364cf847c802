//! A set's credentials, of which one or all may stop working.

use startline_model::{CallError, Problem, Reason, Stage, calls::ApiCall};
use startline_planner::{Event, Grace};

use crate::Rig;

fn rejected() -> CallError {
    Problem::new(Reason::CredentialRejected, "401").into()
}

/// A set with the credentials `good` and `bad`, of which the second cannot register runners.
fn with_a_bad_one(error: CallError) -> Rig {
    let mut rig = Rig::without_sets(None);
    rig.credentials = vec!["good".into(), "bad".into()];
    (rig.failing, rig.failing_credential) = (Some((ApiCall::Register, error)), Some("bad"));
    rig.set_bounds(0, None);
    rig
}

#[test]
fn a_credential_that_fails_is_left_out_and_named_while_another_works() {
    for (error, tries, reason) in [
        (rejected(), 1, Reason::CredentialRejected),
        (CallError::Retry("502".into()), 3, Reason::GitHubUnreachable),
    ] {
        let mut rig = with_a_bad_one(error);
        (1..=10).for_each(|id| rig.job(id, Stage::Queued, None));
        rig.run_to(10);
        assert_eq!(rig.registered_with.iter().filter(|it| *it == "bad").count(), tries);
        assert_eq!((rig.counts().idle, rig.created.len(), rig.reasons()), (10, 10, (None, None)));
        assert_eq!(rig.report().warning.unwrap().reason, reason);

        rig.run_to(300);
        assert_eq!((rig.calls_of(ApiCall::FindGroup), rig.report().warning), (vec![0, 300], None));
    }
}

#[test]
fn the_only_credential_is_checked_a_second_after_it_was_rejected() {
    let mut rig = Rig::new(0, None);
    rig.run_to(10);
    rig.failing = Some((ApiCall::Register, rejected()));
    rig.job(1, Stage::Queued, None);
    assert_eq!((rig.reasons().0, rig.report().warning), (Some(Reason::CredentialRejected), None));
    // Its pod never had a config, so it goes without a word from GitHub.
    assert_eq!(
        (&rig.deleted[..], rig.calls_of(ApiCall::LookUp)),
        (&[(10, Grace::Guarded)][..], vec![])
    );

    rig.failing = None;
    rig.run_to(60);
    assert_eq!((rig.calls_of(ApiCall::FindGroup), rig.counts().idle), (vec![0, 11], 1));
    // The refused call may have registered it all the same.
    assert_eq!(rig.deregistered, [11]);
}

#[test]
fn nothing_starts_while_a_check_is_in_flight_and_an_edit_meanwhile_voids_its_answer() {
    let mut rig = Rig::new(0, None);
    rig.hangs = Some(ApiCall::FindGroup);
    rig.tell(Event::ReferenceChanged(&Rig::key()));
    rig.job(1, Stage::Queued, None);
    rig.tell(Event::ReferenceChanged(&Rig::key()));
    assert_eq!(rig.in_flight.len(), 1);
    rig.answer();
    assert_eq!((rig.in_flight.len(), rig.created.len()), (1, 0));
    rig.answer();
    assert_eq!(rig.created, [0]);
}

#[test]
fn a_removed_set_whose_credentials_are_lost_is_cleaned_up_without_github() {
    let mut rig = Rig::new(1, None);
    rig.failing = Some((ApiCall::FindGroup, rejected()));
    rig.restart(Rig::set(1, None));
    rig.tell(Event::SetDeleted { name: "linux" });
    assert_eq!((&rig.deleted[..], rig.claims.len()), (&[(0, Grace::Guarded)][..], 0));
    assert!(rig.planner().has_only_busy_runners());
}
