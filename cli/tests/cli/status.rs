//! `startline status`.

use serde_json::json;
use startline_github_double::JobSpec;
use startline_harness::{Process, World, eventually, run};

use crate::{assert_has, ended, json_of, startline_in};

#[tokio::test]
async fn status_shows_sets_runners_and_waiting_jobs_and_can_watch_them() {
    let world = World::setup().runners_apart().start().await;
    world.add_set("linux", json!({"maxRunners": 1})).await;
    let watch = Process::spawn("watch", startline_in(&world, &["status", "--watch"]));
    eventually("a first page", async || watch.log().contains("0 jobs running, none waiting")).await;

    world.known_busy(&world.running(world.queue(&["linux"])).await).await;
    let hostile = JobSpec::new(&["linux"]).named("te\x1b[2Jst\u{202e}");
    let waiting = world.queue_many(7, hostile);
    world.queue_many(1, JobSpec::new(&["linux"]).gated());
    world.github.delivered().await;

    let page = ended(run(startline_in(&world, &["status"])).await, 0);
    assert_has(&page, &["1 job running, 7 waiting (oldest ", "1 awaiting approval", "and 2 more"]);
    assert_has(&page, &["linux  AtMaxRunners  maxRunners is 1", "acme/api    te [2Jst"]);
    assert!(!page.contains(['\x1b', '\u{202e}']), "{page:?}");
    let row: Vec<_> = page.lines().nth(3).unwrap().split_whitespace().collect();
    assert_eq!(
        [&row[..3], &row[4..]].concat(),
        ["linux", "yes", "7", "0", "0", "1", "1", "linux,self-hosted"]
    );
    let status = json_of(startline_in(&world, &["status"])).await;
    let mut ids: Vec<_> =
        status["waiting"].as_array().unwrap().iter().map(|it| it["id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, waiting);
    assert_eq!(status["sets"][0]["waitingSince"], status["waiting"][0]["since"]);
    eventually("the watch to follow", async || watch.log().contains("7 waiting")).await;

    let mut coloured = startline_in(&world, &["status"]);
    coloured.env("CLICOLOR_FORCE", "1");
    assert_has(&ended(run(coloured).await, 0), &["\x1b[32myes\x1b[0m"]);

    world
        .apply(&startline_harness::scale_set(
            &world.github,
            "gpu",
            json!({"githubConfigSecret": "gone"}),
        ))
        .await;
    world.problem("gpu", "Ready", "SecretMissing").await;
    assert_has(&ended(run(startline_in(&world, &["status"])).await, 1), &["gpu    SecretMissing"]);
}
