//! Pods that a scheduling gate holds, as Kueue's does.

use startline_model::{Reason, Stage, calls::ApiCall};
use startline_planner::PodState;

use crate::Rig;

fn gated() -> Rig {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Gated("kueue.x-k8s.io/admission".into());
    rig.job(1, Stage::Queued, None);
    rig
}

fn admit(rig: &mut Rig) {
    rig.fate = PodState::Starting;
    rig.edit(&rig.oldest_pod(), |pod| pod.state = PodState::Starting);
}

#[test]
fn a_gated_pod_keeps_its_turn_and_is_registered_once_it_is_admitted() {
    let mut rig = gated();
    rig.run_to(10_000);
    assert_eq!(rig.reasons(), (None, Some(Reason::WaitingForAdmission)));
    admit(&mut rig);
    rig.run_to(10_000 + 1799);
    assert_eq!((rig.calls_of(ApiCall::Register), &rig.created[..]), (vec![10_000], &[0][..]));
    assert_eq!(rig.deleted, []);
}

#[test]
fn a_gated_pod_keeps_its_turn_under_a_new_agent() {
    let mut rig = gated();
    rig.restart(Rig::set(0, None));
    rig.job(1, Stage::Queued, None);
    rig.run_to(600);
    admit(&mut rig);
    assert_eq!((rig.calls_of(ApiCall::Register), &rig.created[..]), (vec![600], &[0][..]));
}
