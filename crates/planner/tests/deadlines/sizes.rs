//! Jobs that choose their pod, beside each other and under the set's cap.

use startline_model::{
    Problem, Reason, RunnerName, Stage,
    calls::ApiCall,
    size::{Size, Sizes},
};
use startline_planner::Set;

use crate::{Rig, crash};

pub fn with_sizes(mut set: Set) -> Set {
    let max = Size::parse("cpu=64").unwrap().amounts;
    set.route.sizes = Some(Sizes { names: ["large".into()].into(), max }.into());
    set
}

fn rig(min: u32, max: Option<u32>) -> Rig {
    let mut rig = Rig::without_sets(None);
    rig.apply(with_sizes(Rig::set(min, max)));
    rig
}

/// Each pod's own label, or `linux`.
fn labels(rig: &Rig) -> Vec<&str> {
    rig.pods
        .values()
        .map(|pod| pod.runs_on.as_ref().map_or("linux", |it| &it.as_slice()[0]))
        .collect()
}

fn pod_for(rig: &Rig, label: &str) -> RunnerName {
    rig.pods.keys().nth(labels(rig).iter().position(|it| *it == label).unwrap()).unwrap().clone()
}

#[test]
fn no_runner_counts_for_a_job_that_it_cannot_take() {
    let mut rig = rig(1, None);
    for (id, label) in
        [(1, "linux/large"), (2, "linux/cpu=8"), (3, "linux/cpu=8000m"), (4, "linux/cpu=65")]
    {
        rig.job_for(&[label], id, Stage::Queued, None);
    }
    assert_eq!(labels(&rig), ["linux", "linux/large", "linux/cpu=8", "linux/cpu=8000m"]);
    assert_eq!((rig.counts().waiting, rig.planner().unrouted_jobs()), (3, 1));

    rig.job_for(&["linux/cpu=8"], 2, Stage::Completed, None);
    rig.run_to(29);
    assert_eq!(rig.pods.len(), 4);
    rig.run_to(30);
    assert_eq!(labels(&rig), ["linux", "linux/large", "linux/cpu=8000m"]);
}

#[test]
fn at_the_cap_an_idle_runner_of_another_size_makes_room_at_once() {
    let mut rig = rig(1, Some(1));
    rig.job_for(&["linux/large"], 1, Stage::Queued, None);
    assert_eq!(labels(&rig), ["linux/large"]);

    rig.job_for(&["linux/large"], 1, Stage::Completed, None);
    rig.job(2, Stage::Queued, None);
    assert_eq!(labels(&rig), ["linux"]);
}

#[test]
fn under_the_cap_the_oldest_job_of_any_size_is_next() {
    let mut rig = rig(0, Some(1));
    let jobs = ["linux/cpu=2", "linux", "linux/large", "linux/cpu=2", "linux"];
    for (id, label) in (1..).zip(jobs) {
        rig.run_to(id);
        rig.job_for(&[label], id as u64, Stage::Queued, None);
    }
    assert!(rig.hold().contains("4 jobs in line"), "{}", rig.hold());
    for (id, label) in (1..).zip(jobs) {
        assert_eq!(labels(&rig), [label]);
        let pod = rig.oldest_pod();
        rig.job_for(&[label], id, Stage::Completed, Some(&pod));
        rig.vanish(&pod);
    }
}

#[test]
fn a_size_that_is_refused_or_crashes_holds_up_no_other_job_and_is_tried_ever_more_rarely() {
    for is_refused in [true, false] {
        let mut rig = rig(0, None);
        match is_refused {
            true => {
                rig.failing =
                    Some((ApiCall::CreatePod, Problem::new(Reason::PodRefused, "too large").into()))
            }
            false => rig.fate = crash(),
        }
        rig.job_for(&["linux/cpu=64"], 1, Stage::Queued, None);
        rig.run_to(1800);
        assert!(
            (6..=14).contains(&rig.calls_of(ApiCall::CreatePod).len()),
            "{:?}",
            rig.calls_of(ApiCall::CreatePod)
        );
        assert_eq!(rig.reasons(), (None, Some(Reason::SizeFailing)));
        assert!(rig.hold().contains("[linux/cpu=64]"), "{}", rig.hold());

        (rig.failing, rig.fate) = (None, startline_planner::PodState::Running);
        rig.job(2, Stage::Queued, None);
        assert_eq!(labels(&rig), ["linux"]);
        rig.job(2, Stage::Assigned, Some(&rig.oldest_pod()));
        rig.run_to(2100);
        rig.job_for(&["linux/cpu=64"], 1, Stage::Assigned, Some(&pod_for(&rig, "linux/cpu=64")));
        assert_eq!(rig.reasons(), (None, None));
    }
}

#[test]
fn a_held_matrix_of_one_size_comes_to_cost_one_pod_and_stalls_no_other_size() {
    let mut rig = rig(1, None);
    (1..=10).for_each(|id| rig.job_for(&["linux/large"], id, Stage::Queued, None));
    rig.run_to(600);
    assert_eq!((labels(&rig), rig.counts().stalled), (vec!["linux", "linux/large"], 10));

    rig.fate = startline_planner::PodState::Unschedulable("no node".into());
    (11..=12).for_each(|id| rig.job_for(&["linux/cpu=2"], id, Stage::Queued, None));
    rig.run_to(1200);
    assert_eq!((rig.pods.len(), rig.counts().stalled), (4, 10));
}

#[test]
fn a_thousand_sizes_leave_nothing_behind() {
    let mut rig = rig(0, Some(5));
    let mut round = |first: u64| {
        for stage in [Stage::Queued, Stage::Completed] {
            (first..first + 1000)
                .for_each(|id| rig.job_for(&[&format!("linux/cpu={id}m")], id, stage, None));
        }
        rig.run_to(rig.now().as_second() + 3600);
        format!("{:?}", rig.planner())
    };
    let (first, second) = (round(1000), round(2000));
    assert!(!second.contains("cpu=") && second.len() < first.len() + 100, "{second}");
}
