//! What is wrong with a set or its jobs while the set is ready, or gone.

use serde_json::{Value, json};
use startline_github_double::JobSpec;
use startline_harness::{Cluster, Install, World, run};

use crate::{
    assert_has, ended, finding, json_of,
    odd::{lead, now, set, target},
    startline_in,
};

#[tokio::test]
async fn a_job_whose_set_was_deleted_is_listed_and_is_bad_news() {
    let world = World::new().await;
    for name in ["full", "gone"] {
        world.add_set(name, json!({"maxRunners": 0})).await;
    }
    world.queue_many(6, JobSpec::new(&["full"]));
    let job = world.queue(&["gone"]);
    world.github.delivered().await;
    let status = async |code| ended(run(startline_in(&world, &["status"])).await, code);
    assert!(!status(0).await.contains("No set serves"));

    world.delete("scalesets", "gone").await;
    let page = status(1).await;
    assert_has(&page, &[&format!("No set serves 1 waiting job: `startline explain {job}`")]);
    let row = page.lines().find(|line| line.starts_with(&format!("{job} ")));
    assert_has(row.unwrap_or(&page), &[" none ", "acme/api"]);

    world.add_set("gone", json!({"maxRunners": 0})).await;
    status(0).await;
}

fn condition(kind: &str, status: &str, reason: &str) -> Value {
    let message = format!("about {kind}\u{1b}[2J");
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now()})
}

#[tokio::test]
async fn the_conditions_of_a_newer_agent_are_shown_under_their_own_names() {
    let install = Install::new(&Cluster::shared().await).await;
    lead(&install, &now()).await;
    install.apply(&set("linux", json!({}))).await;
    install.apply(&target(1, "linux", &now())).await;
    let tell = async |conditions: &[Value]| {
        let status = json!({"status": {"observedGeneration": 1, "conditions": conditions}});
        install.patch("scalesets", "linux/status", &status).await;
    };
    tell(&[
        condition("Ready", "True", "Ready"),
        condition("Scaling", "False", "HeldSomehow"),
        condition("Warm", "False", "CacheCold"),
        condition("Sure", "Unknown", "NotSure"),
        condition("Fine", "True", "Fine"),
    ])
    .await;

    let status = ended(run(startline_in(&install, &["status"])).await, 0);
    let story = ended(run(startline_in(&install, &["explain", "1"])).await, 1);
    let report = json_of(startline_in(&install, &["doctor"])).await;
    for (kind, reason) in [("Scaling", "HeldSomehow"), ("Warm", "CacheCold"), ("Sure", "NotSure")] {
        let message = format!("bout {kind}");
        assert_has(&finding(&report, "Set linux", "warning", reason), &[&message]);
        [&status, &story].iter().for_each(|page| assert_has(page, &[reason, &message]));
    }
    assert!(!format!("{status}{story}{report}").contains("about Fine"));
    assert!(!(status + &story).contains('\x1b'));
    let warnings = &json_of(startline_in(&install, &["status"])).await["sets"][0]["warnings"];
    assert_eq!(
        warnings[0],
        json!({"condition": "Warm", "reason": "CacheCold", "message": "about Warm [2J"})
    );

    tell(&[
        condition("Ready", "False", "BrokenSomehow"),
        condition("Stalled", "True", "BrokenSomehow"),
    ])
    .await;
    let status = ended(run(startline_in(&install, &["status"])).await, 1);
    assert_eq!(status.matches("BrokenSomehow").count(), 1, "{status}");
    assert_eq!(json_of(startline_in(&install, &["explain", "1"])).await["cause"], "BrokenSomehow");
}

#[tokio::test]
async fn doctor_names_each_way_in_which_a_set_is_misconfigured_with_no_agent_running() {
    let install = Install::new(&Cluster::shared().await).await;
    let faults = json!({
        "labels": ["linux", "spot"],
        "overflow": {"to": "on-demnd"},
        "schedules": [{"timeZone": "Europe/Berln", "minRunners": 1}],
    });
    install.apply(&set("spot", faults)).await;
    let sound = json!({"labels": ["linux", "on-demand"], "overflow": {"to": "Spot"}});
    install.apply(&set("on-demand", sound)).await;

    let report = json_of(startline_in(&install, &["doctor"])).await;
    for (check, reason, named) in [
        ("Set spot", "OverflowTargetMissing", "on-demnd"),
        ("Set spot", "InvalidSchedule", "Europe/Berln"),
        ("Set spot", "AmbiguousLabels", "on-demand"),
        ("Set on-demand", "AmbiguousLabels", "spot"),
    ] {
        assert_has(&finding(&report, check, "warning", reason), &[named]);
    }
    let count = |reason| report.to_string().matches(reason).count();
    assert_eq!([count("OverflowTargetMissing"), count("AmbiguousLabels")], [1, 2], "{report}");
}
