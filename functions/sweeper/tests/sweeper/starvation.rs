//! Nothing that yields no job keeps the sweeper from those that wait.

use jiff::SignedDuration;
use startline_github_double::{Fate, Fault, JobSpec};
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

#[tokio::test]
async fn hundreds_of_old_runs_without_jobs_hide_no_lost_job_and_then_cost_nothing() {
    let rig = Rig::new().await;
    rig.github.set_clock_offset(SignedDuration::from_hours(-72));
    for _ in 0..400 {
        rig.github.show_run_as(rig.github.start_run("acme/api"), Some("queued"));
    }
    rig.github.set_clock_offset(SignedDuration::ZERO);
    let mut jobs = Vec::new();
    for _ in 0..3 {
        jobs.extend([rig.lose_job("acme/api").await, rig.lose_job("acme/web").await]);
        let report = rig.sweep().await;
        assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
        assert!(report["calls"].as_u64().unwrap() < 25, "{report}");
    }

    rig.meeting(Fate::Send, |github| jobs.iter().for_each(|job| github.cancel(*job))).await;
    rig.sweep().await;
    let (before, report) = (rig.github.calls().len(), rig.sweep().await);
    assert!(report["calls"] == 1 && report["unfinished"] == false, "{report}");
    assert!(rig.github.calls().len() - before < 25);
}

#[tokio::test]
async fn hundreds_of_runs_at_a_gate_leave_budget_for_the_next_pass() {
    let rig = Rig::new().await;
    rig.github.set_fate(Fate::Lose);
    (0..200).for_each(|_| _ = rig.github.queue_job("acme/api", JobSpec::new(LINUX).gated()));
    rig.sweep().await;
    let job = rig.lose_job("acme/api").await;
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
}

#[tokio::test]
async fn a_queued_job_is_found_under_every_open_status_of_its_run() {
    let (rig, mut jobs) = (Rig::new().await, Vec::new());
    for status in ["queued", "in_progress", "waiting", "pending", "requested"] {
        let job = rig.lose_job("acme/api").await;
        rig.github.show_run_as(rig.github.job(job).run, Some(status));
        jobs.push(job);
    }
    rig.sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
}

#[tokio::test]
async fn unreadable_repositories_hide_no_job_stay_named_and_are_asked_less_often() {
    let rig = Rig::new().await;
    let job = rig.lose_job("acme/zebra").await;
    for number in 0..20 {
        rig.github.add_repo(&format!("acme/closed-{number}"));
        let fault = Fault::Status([403, 404, 451][number % 3]);
        rig.github.fail("GET", &format!("/closed-{number}/"), usize::MAX, fault);
    }
    for asked in [20, 40, 42] {
        assert_eq!(rig.sweep().await["off"].as_array().unwrap().len(), 20);
        assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
        assert_eq!(rig.github.calls_to("GET", "/closed-").len(), asked);
    }
}

#[tokio::test]
async fn repositories_whose_calls_keep_failing_hold_up_neither_checks_nor_the_scan() {
    let rig = Rig::new().await.impatient();
    for number in 0..12 {
        rig.meeting(Fate::Send, |it| it.queue(&format!("acme/a-broken-{number}"), LINUX)).await;
    }
    let (ended, lost) = (rig.deliver_job().await, rig.lose_job("acme/zebra").await);
    rig.meeting(Fate::Lose, |github| github.cancel(ended)).await;
    rig.github.fail("GET", "/a-broken-", usize::MAX, Fault::Status(500));
    for _ in 0..2 {
        assert!(rig.failing_sweep().await.contains("a-broken-"));
    }
    assert_eq!(rig.jobs_in(Phase::Completed).await, [ended]);
    assert!(rig.jobs_in(Phase::Waiting).await.contains(&lost));
}

#[tokio::test]
async fn a_repository_whose_runs_all_fail_costs_three_calls_and_not_the_pass() {
    let rig = Rig::new().await;
    for _ in 0..15 {
        let run = rig.github.job(rig.lose_job("acme/api").await).run;
        rig.github.fail("GET", &format!("/runs/{run}/jobs"), usize::MAX, Fault::Status(500));
    }
    rig.github.set_clock_offset(SignedDuration::from_hours(-2));
    let job = rig.lose_job("acme/zebra").await;
    rig.github.set_clock_offset(SignedDuration::ZERO);
    rig.failing_sweep().await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
    assert_eq!(rig.github.calls_to("GET", "/api/actions/runs/").len(), 3);
}
