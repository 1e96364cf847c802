//! The Events that say how a job was lost.

use startline_model::{Reason, Removal, RunnerName, Stage};
use startline_planner::{Disruption, Event, Exit, PodState, Warning};

use crate::Rig;

fn exit(code: i32, cause: &str) -> PodState {
    PodState::Ended(Exit { code: Some(code), cause: cause.into() })
}

fn busy() -> (Rig, RunnerName) {
    let mut rig = Rig::new(1, Some(1));
    let pod = rig.oldest_pod();
    rig.job(7, Stage::Assigned, Some(&pod));
    (rig, pod)
}

fn reasons(rig: &Rig) -> Vec<&str> {
    rig.warnings.iter().map(|warning| warning.reason).collect()
}

#[test]
fn a_runner_that_dies_is_named_with_its_job_even_after_its_set_is_gone() {
    let (mut rig, pod) = busy();
    rig.tell(Event::SetDeleted { name: "linux" });
    rig.edit(&pod, |pod| pod.state = exit(137, "OOMKilled"));
    let message =
        format!("runner {pod} ended with exit code 137 (OOMKilled) while it ran job 7 of acme/web");
    let warning = Warning { set: "linux".into(), reason: Warning::RUNNER_DIED, message };
    assert_eq!(rig.warnings, [warning]);
}

#[test]
fn a_runner_that_is_ended_from_outside_is_lost_and_has_not_died() {
    for (disruption, deleting) in [(Some(Disruption::Evicted), None), (None, Some(30))] {
        let (mut rig, pod) = busy();
        rig.edit(&pod, |pod| {
            (pod.state, pod.disruption, pod.deleting) = (exit(137, "Error"), disruption, deleting);
        });
        assert_eq!(reasons(&rig), [Warning::RUNNER_LOST]);
    }
}

#[test]
fn a_pod_that_vanishes_is_a_loss_only_during_its_job() {
    for (stage, expected) in
        [(Stage::Assigned, &[Warning::RUNNER_LOST][..]), (Stage::Completed, &[])]
    {
        let (mut rig, pod) = busy();
        rig.job(7, stage, Some(&pod));
        rig.vanish(&pod);
        assert_eq!(reasons(&rig), expected);
    }
}

#[test]
fn a_job_that_ends_well_costs_no_warning_and_no_call_to_github() {
    let (mut rig, pod) = busy();
    rig.edit(&pod, |pod| pod.state = exit(0, "Completed"));
    assert_eq!((rig.warnings, rig.deregistered), (vec![], vec![]));
}

#[test]
fn exit_code_7_names_the_runners_version_without_its_log() {
    let mut rig = Rig::new(1, None);
    rig.edit(&rig.oldest_pod(), |pod| pod.state = exit(7, "Error"));
    assert_eq!(reasons(&rig), [Reason::RunnerOutdated.as_str()]);
}

#[test]
fn a_runner_that_ran_for_a_while_and_that_github_dropped_has_had_its_job() {
    let mut rig = Rig::new(3, None);
    rig.removal = Removal::Absent;
    rig.run_to(30);
    (0..3).for_each(|_| rig.edit(&rig.oldest_pod(), |pod| pod.state = exit(0, "Completed")));
    assert_eq!((rig.reasons().0, rig.warnings), (None, vec![]));
}
