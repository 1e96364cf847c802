//! What a set reports between an edit and the check of it.

use startline_model::{CallError, Problem, Reason, calls::ApiCall};
use startline_planner::{Event, Set};

use crate::Rig;

/// Edits the connection, and has the checks from then on end so.
fn edit(rig: &mut Rig, connection: &str, error: CallError) {
    rig.failing = Some((ApiCall::FindGroup, error));
    rig.tell(Event::SetApplied(Set { connection: connection.into(), ..Rig::set(0, None) }));
}

#[test]
fn an_earlier_specs_verdict_is_not_reported_for_an_edit() {
    let mut rig = Rig::new(0, None);
    assert!(rig.report().settled);
    edit(&mut rig, "second", CallError::Retry("500".into()));
    assert!(!rig.report().settled);

    edit(&mut rig, "third", Problem::new(Reason::RunnerGroupMissing, "").into());
    assert_eq!((rig.report().settled, rig.reasons().0), (true, Some(Reason::RunnerGroupMissing)));

    rig.failing = None;
    let mended = Set { connection: "fourth".into(), ..Rig::set(0, None) };
    rig.tell(Event::SetApplied(mended));
    assert_eq!((rig.report().settled, rig.reasons().0), (true, None));
}
