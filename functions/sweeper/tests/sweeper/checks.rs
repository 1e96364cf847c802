use serde_json::json;
use startline_github_double::{Fate, Fault, Github, JobSpec};
use startline_harness::World;
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

fn matrix(github: &Github, size: usize) -> Vec<u64> {
    let run = github.start_run("acme/api");
    (0..size).map(|_| github.add_job(run, JobSpec::new(LINUX))).collect()
}

#[tokio::test]
async fn a_target_is_not_checked_before_it_is_quiet() {
    let rig = Rig::new().await;
    let job = rig.meeting(Fate::Send, |github| github.queue("acme/api", LINUX)).await;
    assert_eq!(rig.sweep().await["checked"], 0);
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
}

#[tokio::test]
async fn gated_jobs_are_settled_in_every_order_of_their_events() {
    let rig = Rig::new().await;
    rig.github.set_quirks(|quirks| quirks.gate_opens_as_queued = true);
    let mut jobs = Vec::new();
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let job = rig
            .meeting(Fate::Hold, |github| github.queue_job("acme/api", JobSpec::new(LINUX).gated()))
            .await;
        let mut events = rig.github.take_held();
        for index in order {
            if index == 2 {
                rig.meeting(Fate::Hold, |github| github.approve(job)).await;
                events.extend(rig.github.take_held());
            }
            assert!(rig.github.send(&events[index]).await.succeeded());
            rig.sweep().await;
            let runnable = rig.jobs_in(Phase::Waiting).await.contains(&job);
            assert_eq!(runnable, events.len() == 3, "after event {index} of {order:?}");
        }
        jobs.push(job);
    }
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
}

#[tokio::test]
async fn a_job_that_reads_queued_in_a_run_that_has_ended_is_closed() {
    let rig = Rig::new().await.impatient();
    let [abandoned, waits] =
        rig.meeting(Fate::Send, |github| [(); 2].map(|()| github.queue("acme/api", LINUX))).await;
    rig.github.abandon_run(rig.github.job(abandoned).run);
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [abandoned, waits], "one reading closes nothing");
    for _ in 0..2 {
        rig.sweep().await;
        assert_eq!(rig.jobs_in(Phase::Completed).await, [abandoned]);
        assert_eq!(rig.jobs_in(Phase::Waiting).await, [waits]);
    }
}

#[tokio::test]
async fn nothing_is_closed_on_a_partial_list_and_the_next_sweep_finds_all() {
    let rig = Rig::new().await.impatient();
    let mut lost = [true, false].into_iter().cycle();
    rig.github.on_event(move |_| if lost.next() == Some(true) { Fate::Lose } else { Fate::Send });
    let jobs = matrix(&rig.github, 150);
    rig.github.delivered().await;

    rig.github.fail("GET", "&page=2", usize::MAX, Fault::Status(502));
    assert!(rig.failing_sweep().await.contains("502"));
    assert_eq!(rig.jobs_in(Phase::Waiting).await.len(), 75);
    assert_eq!(rig.report().await["lastFullPass"], json!({"https://github.com/acme": null}));

    rig.github.clear_faults();
    let report = rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
    assert_eq!((&report["found"], &report["checked"]), (&json!(75), &json!(75)));
    assert!(
        rig.github.calls_to("GET", "/actions/jobs/").is_empty(),
        "a run's jobs are read as a list"
    );
}

#[tokio::test]
async fn a_deleted_job_is_closed_but_one_that_we_may_not_read_is_not() {
    let mut rig = Rig::new().await.impatient();
    rig.github.set_quirks(|quirks| quirks.hides_forbidden = true);
    let jobs =
        rig.meeting(Fate::Send, |github| [matrix(github, 1), matrix(github, 3)].concat()).await;
    rig.use_token(&rig.github.fine_grained_token("acme", &[]));
    assert!(rig.sweep().await["off"].to_string().contains("Actions: read"));
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);

    rig.github.remove_repo("acme/api");
    rig.github.add_repo("acme/api");
    rig.use_token(&rig.github.admin_token());
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs, "one reading closes nothing");
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Completed).await, jobs);
}

#[tokio::test]
async fn a_target_is_closed_where_it_is_even_if_no_set_wants_it_any_more() {
    let rig = Rig::on(World::setup().without_agent(), json!({})).await.impatient();
    let job = rig.meeting(Fate::Send, |github| github.queue("acme/api", LINUX)).await;
    rig.apply_set("linux", json!({"labels": ["other"]})).await;
    rig.meeting(Fate::Lose, |github| github.cancel(job)).await;
    assert_eq!(rig.sweep().await["corrected"], 1);
    assert_eq!(rig.jobs_in(Phase::Completed).await, [job]);
}
