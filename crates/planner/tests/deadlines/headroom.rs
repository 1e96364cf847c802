//! Placeholders: those that are always there, and those for the jobs that a run should add.

use jiff::SignedDuration;
use startline_model::{
    Fact, Job, Problem, Reason, Record, Sighting, Stage, Stored, Target, calls::ApiCall,
};
use startline_planner::{Event, HeadroomPolicy, PodState, Policy, Set};

use crate::{Rig, crash, rig::job_ref, sizes::with_sizes};

const LINT: i64 = 200;
/// When the placeholders for what follows are made.
const DUE: i64 = LINT * 6 / 7 - 90 + 1;

fn set(min: usize, max: usize, cap: Option<u32>) -> Set {
    let mut set = with_sizes(Rig::set(0, cap));
    let (lead, nodes_stay) = (SignedDuration::from_secs(90), SignedDuration::ZERO);
    let headroom = HeadroomPolicy { min, max, lead, nodes_stay };
    set.policy.as_mut().unwrap().headroom = Some(headroom);
    set
}

fn rig(set: Set) -> Rig {
    let mut rig = Rig::without_sets(None);
    rig.apply(set);
    rig
}

/// Jobs of one run that go through their stages together, on runners that are not ours.
struct Jobs {
    run: u64,
    label: &'static str,
    targets: Vec<Target>,
}

impl Jobs {
    fn start(rig: &mut Rig, run: u64, label: &'static str, ids: std::ops::Range<u64>) -> Self {
        let stored = Stored { created: rig.now(), ..Stored::default() };
        let target =
            |id| Target { record: Record::new(&job_ref(run * 1000 + id)), stored: stored.clone() };
        let mut jobs = Self { run, label, targets: ids.map(target).collect() };
        jobs.reach(rig, Stage::Queued, None);
        jobs.reach(rig, Stage::Started, None);
        jobs
    }

    fn reach(&mut self, rig: &mut Rig, stage: Stage, conclusion: Option<&str>) {
        let (labels, workflow) = ([self.label].iter().collect(), Some("CI".into()));
        let job = Job {
            repository: "acme/web".into(),
            labels,
            run_id: Some(self.run),
            workflow,
            ..Job::default()
        };
        let sighting =
            Sighting { job, conclusion: conclusion.map(Into::into), ..Sighting::default() };
        for target in &mut self.targets {
            target.record.add(&Fact {
                job: target.record.job_ref(),
                stage,
                sighting: sighting.clone(),
            });
            target.stored.stages.insert(stage, rig.now());
            rig.tell(Event::TargetApplied { target, version: "1".into() });
        }
    }

    fn end_after(mut self, rig: &mut Rig, seconds: i64, conclusion: &str) {
        wait(rig, seconds);
        self.reach(rig, Stage::Completed, Some(conclusion));
    }
}

/// Returns how many placeholders there are then.
fn wait(rig: &mut Rig, seconds: i64) -> usize {
    rig.run_to(rig.now().as_second() + seconds);
    rig.placeholders.len()
}

fn lint(rig: &mut Rig, run: u64) -> Jobs {
    Jobs::start(rig, run, "linux", 0..1)
}

/// A whole run. Returns how many placeholders there were when its matrix came.
fn play(rig: &mut Rig, run: u64, label: &'static str, matrix: u64) -> usize {
    lint(rig, run).end_after(rig, LINT, "success");
    let held = rig.placeholders.len();
    Jobs::start(rig, run, label, 1..1 + matrix).end_after(rig, 300, "success");
    wait(rig, 1000);
    held
}

#[test]
fn places_are_held_from_the_lead_before_a_matrix_until_just_after_it_comes() {
    let mut rig = rig(set(1, 50, None));
    assert_eq!(play(&mut rig, 1, "linux/large", 12), 1);

    let lint = lint(&mut rig, 2);
    // A seventh early, since runs differ.
    assert_eq!((wait(&mut rig, LINT * 6 / 7 - 90), wait(&mut rig, 1)), (1, 13));
    let large = rig.placeholders.values().filter(|it| it.size.name.as_deref() == Some("large"));
    let report = rig.planner().spare_report("linux").unwrap().headroom.unwrap();
    let expected = Vec::from_iter(report.expected.iter().map(|it| (it.run.id, it.jobs)));
    assert_eq!((large.count(), report.held, expected), (12, 13, vec![(2, 12)]));
    assert_eq!(rig.counts().runners(), 0);

    lint.end_after(&mut rig, 118, "success");
    Jobs::start(&mut rig, 2, "linux/large", 1..13);
    assert_eq!((wait(&mut rig, 2), wait(&mut rig, 1)), (13, 1));
}

#[test]
fn there_are_never_more_than_max_or_than_runners_could_come() {
    for (max, cap, held) in [(8, None, 8), (50, Some(5), 5), (0, None, 0)] {
        let mut rig = rig(set(0, max, cap));
        play(&mut rig, 1, "linux", 12);
        assert_eq!(play(&mut rig, 2, "linux", 12), held);
    }
}

#[test]
fn no_place_is_held_for_a_job_that_gets_an_idle_runner_or_the_place_of_one_that_ends() {
    let mut rig = rig(Set {
        policy: set(0, 50, None)
            .policy
            .map(|it| Policy { timetable: Rig::set(2, None).policy.unwrap().timetable, ..it }),
        ..set(0, 50, None)
    });
    play(&mut rig, 1, "linux", 12);
    assert_eq!(play(&mut rig, 2, "linux", 12), 10);

    lint(&mut rig, 3).end_after(&mut rig, LINT, "success");
    let matrix = Jobs::start(&mut rig, 3, "linux", 1..13);
    wait(&mut rig, 140);
    lint(&mut rig, 4);
    assert_eq!(wait(&mut rig, 160), 0);
    matrix.end_after(&mut rig, 0, "success");
    assert_eq!(wait(&mut rig, 0), 12 - 2 - 1, "the places are kept once they are free");
}

/// A run begins just after so many pods have left. Its matrix needs 11 places beside its first job's.
fn after_pods_left(pods: usize, nodes_stay: i64) -> Rig {
    let staying = |min| {
        let mut set = set(min, 50, None);
        let headroom = set.policy.as_mut().unwrap().headroom.as_mut().unwrap();
        headroom.nodes_stay = SignedDuration::from_secs(nodes_stay);
        set
    };
    let mut rig = rig(staying(0));
    play(&mut rig, 1, "linux", 12);
    rig.apply(staying(pods));
    rig.apply(staying(0));
    assert_eq!(wait(&mut rig, 10), 0);
    lint(&mut rig, 2);
    rig
}

#[test]
fn no_placeholder_is_made_if_all_fit_into_places_that_pods_have_left() {
    for (left, nodes_stay, made) in [(11, 600, 0), (10, 600, 11), (11, 0, 11)] {
        let mut rig = after_pods_left(left, nodes_stay);
        assert_eq!(wait(&mut rig, DUE), made, "{left} {nodes_stay}");
    }
}

#[test]
fn placeholders_go_once_they_have_nodes_that_stay_and_return_before_those_go() {
    let mut rig = after_pods_left(0, 60);
    let held = [DUE, 3, 54, 1, 3].map(|seconds| wait(&mut rig, seconds));
    assert_eq!(held, [11, 0, 0, 11, 0]);
}

#[test]
fn placeholders_stay_while_they_lack_a_node_or_if_nodes_go_soon() {
    for (nodes_stay, fate) in [(600, PodState::Starting), (29, PodState::Running)] {
        let mut rig = after_pods_left(0, nodes_stay);
        rig.fate = fate;
        let made = rig.calls_of(ApiCall::CreatePlaceholder).len();
        assert_eq!(wait(&mut rig, LINT), 11);
        assert_eq!(rig.calls_of(ApiCall::CreatePlaceholder).len(), made + 11);
    }
}

#[test]
fn those_places_no_longer_count_once_a_pod_has_found_no_node_or_has_another_size() {
    let no_node = PodState::Unschedulable("no room".into());
    for (label, fate, held) in [
        ("linux", PodState::Running, 0),
        ("linux", no_node, 11),
        ("linux/large", PodState::Running, 11),
    ] {
        let mut rig = after_pods_left(20, 600);
        wait(&mut rig, 40);
        rig.fate = fate;
        rig.job_for(&[label], 1, Stage::Queued, None);
        rig.fate = PodState::Running;
        rig.job_for(&[label], 1, Stage::Completed, None);
        assert_eq!(wait(&mut rig, DUE - 40), held, "{label}");
    }
}

#[test]
fn a_wrong_guess_fades_by_itself() {
    let mut rig = rig(set(0, 50, None));
    play(&mut rig, 1, "linux", 12);

    // One job of the matrix would have had its place.
    lint(&mut rig, 2).end_after(&mut rig, LINT, "failure");
    assert_eq!((wait(&mut rig, 0), wait(&mut rig, 10)), (11, 0), "its first job failed");
    let _hangs = lint(&mut rig, 3);
    assert_eq!((wait(&mut rig, 2 * LINT), wait(&mut rig, 10)), (12, 0), "its first job hangs");
    lint(&mut rig, 4).end_after(&mut rig, LINT, "success");
    assert_eq!((wait(&mut rig, 20), wait(&mut rig, 10)), (12, 0), "nothing followed");
}

#[test]
fn one_odd_run_changes_nothing_and_three_change_the_guess() {
    let mut rig = rig(set(0, 50, None));
    let matrices = [12, 12, 12, 40, 12, 12, 12, 12, 12, 30, 30, 30, 30];
    let held =
        Vec::from_iter((1..).zip(matrices).map(|(run, jobs)| play(&mut rig, run, "linux", jobs)));
    assert_eq!(held, [0, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 30]);
}

#[test]
fn a_new_leader_knows_the_workflows_and_keeps_the_placeholders() {
    let mut rig = rig(set(2, 50, None));
    play(&mut rig, 1, "linux", 12);
    let before = rig.placeholders.clone();

    rig.restart(set(2, 50, None));

    assert_eq!((wait(&mut rig, 100), &rig.placeholders), (2, &before));
    assert_eq!(play(&mut rig, 2, "linux", 12), 14);
}

#[test]
fn one_sets_job_warms_the_nodes_of_another() {
    let mut rig = rig(Rig::set(0, None));
    rig.apply(Set { policy: set(0, 50, None).policy, ..Rig::labelled("gpu", &["gpu"], 0, None) });
    play(&mut rig, 1, "gpu", 3);
    assert_eq!(play(&mut rig, 2, "gpu", 3), 3);
}

#[test]
fn a_set_that_is_suspended_or_gone_holds_none() {
    let mut rig = rig(set(3, 3, None));
    let mut suspended = set(3, 3, None);
    suspended.policy.as_mut().unwrap().suspended = true;
    for (set, held) in
        [(suspended, 0), (set(3, 3, None), 3), (Rig::set(0, None), 0), (set(2, 3, None), 2)]
    {
        rig.apply(set);
        assert_eq!(rig.placeholders.len(), held);
    }
    rig.tell(Event::SetDeleted { name: "linux" });
    assert!(rig.placeholders.is_empty());
}

#[test]
fn placeholders_that_are_refused_or_crash_are_named_cost_little_and_hold_up_no_job() {
    for is_refused in [true, false] {
        let mut rig = Rig::without_sets(None);
        match is_refused {
            true => {
                rig.failing = Some((
                    ApiCall::CreatePlaceholder,
                    Problem::new(Reason::ClusterRefused, "no").into(),
                ))
            }
            false => rig.fate = crash(),
        }
        rig.apply(set(20, 20, None));
        wait(&mut rig, 3600);
        assert!(
            rig.calls_of(ApiCall::CreatePlaceholder).len() < 160,
            "{:?}",
            rig.calls_of(ApiCall::CreatePlaceholder)
        );
        assert_eq!(rig.report().misconfiguration.unwrap().reason, Reason::HeadroomUnavailable);

        (rig.failing, rig.fate) = (None, PodState::Running);
        rig.job(1, Stage::Queued, None);
        assert_eq!(
            (rig.pods.len(), wait(&mut rig, 300), rig.report().misconfiguration),
            (1, 20, None)
        );
    }
}
