use std::time::Duration;

use jiff::SignedDuration;
use startline_github_double::{Caller, Fate, Fault, Github, Limits};
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

fn calls_that_cost(github: &Github) -> usize {
    github.calls().iter().filter(|call| call.status != 304).count()
}

#[tokio::test]
async fn a_large_idle_organization_is_walked_in_turns_and_almost_free() {
    let rig = Rig::new().await;
    rig.github.set_clock_offset(SignedDuration::from_hours(-2));
    let job = rig.meeting(Fate::Lose, |github| github.queue("acme/zebra", LINUX)).await;
    (0..130).for_each(|number| _ = rig.github.add_repo(&format!("acme/idle-{number}")));
    rig.github.set_clock_offset(SignedDuration::ZERO);

    for _ in 0..3 {
        let report = rig.sweep().await;
        assert!(
            report["unfinished"] == true
                && report["lastFullPass"]["https://github.com/acme"].is_null(),
            "{report}"
        );
    }
    assert!(rig.sweep().await["lastFullPass"]["https://github.com/acme"].is_string());
    assert_eq!(rig.jobs_in(Phase::Waiting).await, [job]);
    assert_eq!(
        rig.github.calls_to("GET", "/idle-").len(),
        130 * 5,
        "each is asked once for each status"
    );
    assert_eq!(calls_that_cost(&rig.github), 8);
}

#[tokio::test]
async fn many_passes_together_spend_no_more_than_the_share() {
    let rig = Rig::new().await.impatient();
    rig.github.set_limits(Limits {
        primary: Some(200),
        window: Duration::from_mins(10),
        ..Limits::default()
    });
    rig.meeting(Fate::Fail(502), |github| {
        (0..60).for_each(|_| _ = github.queue("acme/api", LINUX))
    })
    .await;
    for _ in 0..5 {
        assert_eq!(rig.sweep().await["unfinished"], true);
    }
    let spent = calls_that_cost(&rig.github);
    assert!((30..=40).contains(&spent), "{spent}");

    let mut generous = rig.command();
    generous.env("STARTLINE_SWEEP_BUDGET_PERCENT", "100");
    rig.sweep_with(generous).await;
    assert_eq!(rig.jobs_in(Phase::Waiting).await.len(), 60);
}

#[tokio::test]
async fn the_next_process_also_obeys_a_limit_and_leaves_a_low_budget_alone() {
    for refused in [true, false] {
        let mut rig = Rig::new().await;
        let token = rig.github.admin_token();
        rig.use_token(&token);
        if refused {
            rig.github.fail(
                "GET",
                "",
                1,
                Fault::RateLimited { status: 429, retry_after: Some(600) },
            );
        } else {
            rig.github.set_budget(&Caller::Pat(token), 400, Duration::from_mins(10));
        }
        assert_eq!(rig.sweep().await["unfinished"], true);
        let calls = rig.github.calls().len();
        assert_eq!(rig.sweep().await["unfinished"], true);
        assert_eq!(rig.github.calls().len(), calls);
    }
}
