//! What GitHub's runner list shows that no event has.

use startline_model::{ClaimId, ListedRunner, Reason, RunnerName, Stage, calls::ApiCall};
use startline_planner::{Grace, PodState, Set};

use crate::{Rig, rate_limits::limit};

fn row(claim: &ClaimId, serial: u64, online: bool) -> ListedRunner {
    let name = RunnerName::new("linux", claim, serial).to_string();
    ListedRunner { id: serial, name, online, busy: false }
}

#[test]
fn offline_runners_are_named_after_two_audits_and_replaced_a_quarter_at_a_time() {
    let mut rig = Rig::new(8, None);
    rig.lists_online = false;
    rig.run_to(119);
    assert_eq!(rig.reasons(), (None, None));
    rig.run_to(120);
    assert!(rig.hold().starts_with("GitHub shows 8 running runners offline"), "{}", rig.hold());
    rig.run_to(240);
    let deleted = [180, 180, 240, 240].map(|second| (second, Grace::Guarded));
    assert_eq!((&rig.deleted[..], rig.pods.len()), (&deleted[..], 8));
    assert_eq!(rig.warnings[0].reason, Reason::RunnersOffline.as_str());
}

#[test]
fn a_runner_that_is_online_again_or_has_not_started_is_not_replaced() {
    for (state, online_at) in [(PodState::Running, 130), (PodState::Starting, 290)] {
        let mut rig = Rig::new(0, None);
        (rig.fate, rig.lists_online) = (state, false);
        rig.set_bounds(1, None);
        rig.run_to(online_at);
        rig.lists_online = true;
        rig.run_to(290);
        assert_eq!((rig.reasons(), rig.deleted), ((None, None), vec![]));
    }
}

#[test]
fn only_our_own_offline_runner_without_a_pod_or_a_job_is_deregistered() {
    let mut rig = Rig::new(1, Some(1));
    let (ours, theirs) = (rig.claim().id(), ClaimId::new("ci", "another Lease"));
    let kept = vec![row(&ours, 90, true), row(&ours, 91, false), row(&theirs, 92, false)];
    rig.others_listed = [&kept[..], &[row(&ours, 93, false)]].concat();
    rig.job(1, Stage::Assigned, RunnerName::parse(&kept[1].name).as_ref());
    rig.run_to(600);
    assert_eq!((rig.deregistered, rig.others_listed), (vec![60], kept));
}

#[test]
fn a_long_list_is_read_so_rarely_that_it_takes_a_tenth_of_the_rate_limit() {
    let mut rig = Rig::new(1, None);
    let theirs = ClaimId::new("elsewhere", "uid");
    rig.others_listed = (0..2450).map(|serial| row(&theirs, serial, true)).collect();
    limit(&mut rig, "token", 5000, 3600);
    rig.run_to(500);
    assert_eq!(rig.calls_of(ApiCall::ListRunners), [0, 60, 240, 420]);
}

#[test]
fn one_list_serves_the_sets_that_share_a_connection() {
    for (connection, lists) in [("connection", 10), ("another", 20)] {
        let mut rig = Rig::new(1, None);
        rig.apply(Set { connection: connection.into(), ..Rig::labelled("gpu", &["gpu"], 1, None) });
        rig.calls.clear();
        rig.run_to(600);
        assert_eq!(rig.calls_of(ApiCall::ListRunners).len(), lists);
    }
}

#[test]
fn the_more_idle_sets_there_are_the_more_rarely_each_asks() {
    let mut rig = Rig::without_sets(None);
    for name in (0..20).map(|index| format!("set-{index}")) {
        rig.apply(Set { connection: name.clone(), ..Rig::labelled(&name, &[&name], 0, None) });
    }
    rig.calls.clear();
    rig.run_to(700);
    assert_eq!(rig.calls_of(ApiCall::ListRunners), [600; 20]);
}

#[test]
fn a_runner_that_has_only_just_come_online_stalls_no_job() {
    let mut rig = Rig::new(0, None);
    rig.fate = PodState::Starting;
    rig.job(1, Stage::Queued, None);
    rig.run_to(290);
    rig.edit(&rig.oldest_pod(), |pod| pod.state = PodState::Running);
    rig.run_to(599);
    assert_eq!(rig.counts().stalled, 0);
    rig.run_to(600);
    assert_eq!(rig.counts().stalled, 1);
}

#[test]
fn runners_that_github_has_as_offline_stall_no_job() {
    let mut rig = Rig::new(0, None);
    rig.lists_online = false;
    (1..=20).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.run_to(1200);
    assert_eq!((rig.counts().waiting, rig.counts().stalled), (20, 0));
}
