//! Sets that share a key or a label, and sets that are edited, suspended or broken.

use jiff::Timestamp;
use startline_model::{CallError, ClaimId, Problem, Reason, RunnerName, Stage, calls::ApiCall};
use startline_planner::{Action, Claim, ClaimRecord, Event, Grace, Pod, Policy, Set, Step};

use crate::{Rig, rig::job_ref};

fn edited(min: u32, edit: impl FnOnce(&mut Policy)) -> Set {
    let mut set = Rig::set(min, None);
    edit(set.policy.as_mut().unwrap());
    set
}

fn routed_to(rig: &Rig, job: u64) -> &str {
    &rig.planner().place(&job_ref(job)).unwrap().0.name
}

#[test]
fn the_set_on_the_lease_keeps_its_key_even_from_an_older_one_which_then_takes_over() {
    let mut rig = Rig::new(1, None);
    let created = Timestamp::from_second(-10).unwrap();
    rig.apply(Set { created, ..Rig::labelled("copy", &["linux"], 1, None) });
    assert_eq!((rig.reasons().0, rig.reasons_of("copy").0), (None, Some(Reason::Duplicate)));
    assert_eq!(rig.planner().set_of(&rig.oldest_pod()), Some("linux"));

    rig.tell(Event::SetDeleted { name: "linux" });
    rig.job(1, Stage::Queued, None);
    assert_eq!((rig.reasons_of("copy").0, routed_to(&rig, 1)), (None, "copy"));
    assert_eq!((rig.claim().record.set.clone(), rig.deleted), ("copy".into(), vec![]));
}

#[test]
fn two_sets_that_fit_a_label_equally_well_are_both_warned() {
    let mut rig = Rig::without_sets(None);
    rig.apply(Rig::labelled("small", &["linux", "small"], 0, None));
    rig.apply(Rig::labelled("large", &["linux", "large"], 0, None));
    for set in ["small", "large"] {
        assert_eq!(rig.report_of(set).misconfiguration.unwrap().reason, Reason::AmbiguousLabels);
    }
}

#[test]
fn waiting_jobs_leave_a_set_that_breaks_and_come_back_when_it_recovers() {
    let mut rig = Rig::new(0, Some(0));
    rig.apply(Rig::labelled("spare", &["linux", "spare"], 0, Some(0)));
    rig.job(1, Stage::Queued, None);
    assert_eq!(routed_to(&rig, 1), "linux");

    rig.failing = Some((ApiCall::FindGroup, Problem::new(Reason::CredentialRejected, "").into()));
    rig.tell(Event::ReferenceChanged(&Rig::key()));
    rig.run_to(1);
    assert_eq!((routed_to(&rig, 1), rig.report_of("spare").counts.waiting), ("spare", 1));

    rig.failing = None;
    rig.run_to(10);
    assert_eq!((routed_to(&rig, 1), rig.counts().waiting), ("linux", 1));
}

#[test]
fn a_sets_last_status_decides_the_routing_until_its_lease_and_credentials_were_tried() {
    for call in [ApiCall::FindGroup, ApiCall::WriteLease] {
        for (was_broken, meanwhile) in [(true, "spare"), (false, "linux")] {
            let (mut rig, mut set) = (Rig::without_sets(None), Rig::set(0, Some(0)));
            rig.apply(Rig::labelled("spare", &["linux", "spare"], 0, Some(0)));
            (rig.hangs, set.route.broken) = (Some(call), was_broken);
            rig.apply(set);
            rig.job(1, Stage::Queued, None);
            assert_eq!((routed_to(&rig, 1), rig.report().settled), (meanwhile, false));
            rig.answer();
            assert_eq!((routed_to(&rig, 1), rig.report().settled), ("linux", true));
        }
    }
}

#[test]
fn a_suspended_set_retires_its_idle_runners_and_keeps_its_busy_ones() {
    let mut rig = Rig::new(1, None);
    let busy = rig.oldest_pod();
    rig.job(1, Stage::Assigned, Some(&busy));
    rig.apply(edited(1, |policy| policy.suspended = true));
    rig.job(2, Stage::Queued, None);
    assert_eq!((rig.reasons().0, rig.pods_of("linux")), (Some(Reason::Suspended), vec![busy]));
    assert_eq!((rig.created.len(), rig.deleted), (2, vec![(0, Grace::Guarded)]));
}

#[test]
fn an_outdated_runner_stays_until_its_replacement_could_start() {
    let mut rig = Rig::new(1, Some(1));
    rig.failing = Some((ApiCall::FindGroup, Problem::new(Reason::InvalidTemplate, "").into()));
    rig.apply(edited(1, |policy| policy.template = "second".into()));
    rig.run_to(100);
    assert_eq!(rig.deleted, []);
    (rig.failing, rig.holds_deleted_pods) = (None, true);
    rig.run_to(127);
    assert_eq!(rig.deleted, [(127, Grace::Guarded)]);
}

#[test]
fn an_invalid_spec_starts_nothing_and_retires_nothing() {
    let mut rig = Rig::new(2, None);
    let policy = Err(Problem::new(Reason::InvalidSpec, "minRunners"));
    rig.apply(Set { policy, connection: String::new(), ..Rig::set(0, None) });
    (1..=3).for_each(|id| rig.job(id, Stage::Queued, None));
    (1..=3).for_each(|id| rig.job(id, Stage::Completed, None));
    rig.run_to(600);
    assert_eq!((rig.reasons().0, rig.created.len()), (Some(Reason::InvalidSpec), 2));
    assert_eq!(
        (rig.planner().connection(&Rig::key()), &rig.deleted[..]),
        (Some("connection"), &[][..])
    );
}

#[test]
fn only_a_new_connection_or_template_is_checked_again() {
    let mut rig = Rig::new(0, None);
    rig.set_bounds(1, Some(5));
    assert_eq!(rig.calls_of(ApiCall::FindGroup), [0]);
    let names_the_set = |step: &Step| matches!(step, Step::Runner { action: Action::Create { set, .. }, .. } if set == "linux");
    assert!(rig.steps.iter().any(names_the_set));

    rig.run_to(10);
    rig.apply(Set { connection: "second".into(), ..Rig::set(1, None) });
    assert_eq!(rig.calls_of(ApiCall::FindGroup), [0, 10]);
    assert_eq!(rig.claim().record.connection, "second");
}

#[test]
fn another_installs_pod_is_neither_counted_nor_touched() {
    let mut rig = Rig::new(1, None);
    let name = RunnerName::new("linux", &ClaimId::new("elsewhere", "uid"), 1);
    rig.tell(Event::PodApplied(Pod { name: name.clone(), ..rig.pods[&rig.oldest_pod()].clone() }));
    rig.run_to(600);
    assert_eq!((rig.counts().runners(), rig.planner().set_of(&name)), (1, None));
    assert_eq!(rig.deleted, []);
}

#[test]
fn a_fault_of_the_whole_install_changes_every_sets_report_when_it_comes_and_goes() {
    let mut rig = Rig::without_sets(None);
    rig.hangs = Some(ApiCall::WriteLease);
    rig.set_bounds(0, None);
    let (began, error) = (rig.now(), CallError::Retry("500".into()));
    let mut changes = Vec::new();
    for call in [ApiCall::Watch, ApiCall::WatchBudgets] {
        for _ in 0..4 {
            rig.planner_mut().take_changed();
            rig.tell(Event::CallFinished { call, began, error: Some(&error) });
            changes.push(rig.planner_mut().take_changed().len());
        }
    }
    assert_eq!(changes, [0, 0, 1, 0, 0, 0, 1, 0]);
    assert!(rig.planner().outage().is_some() && rig.report().settled);
    assert!(rig.report().unguarded.is_some());

    rig.run_to(119);
    assert_eq!(rig.planner_mut().take_changed(), [].into());
    rig.run_to(120);
    assert_eq!(rig.planner_mut().take_changed(), [Rig::key()].into());
    assert_eq!(rig.planner().outage(), None);
}

#[test]
fn jobs_follow_the_key_to_the_set_that_its_lease_turns_out_to_name() {
    let mut rig = Rig::without_sets(None);
    rig.hangs = Some(ApiCall::WriteLease);
    rig.set_bounds(0, None);
    rig.apply(Rig::labelled("twin", &["linux"], 0, None));
    rig.job(1, Stage::Queued, None);
    let routed_to = |rig: &Rig| rig.planner().place(&job_ref(1)).unwrap().0.name.clone();
    assert_eq!(routed_to(&rig), "linux");

    let (install, set, connection) = ("ci".into(), "twin".into(), "connection".into());
    let record = ClaimRecord { install, set, connection, reserved: 1 };
    let claim = Claim { key: Rig::key(), uid: "uid".into(), version: "1".into(), record };
    rig.tell(Event::ClaimApplied(claim));
    assert_eq!(routed_to(&rig), "twin");
}
