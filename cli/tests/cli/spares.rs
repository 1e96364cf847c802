//! Sizes in `explain` and `validate`, headroom in `status`, and `startline cache`.

use serde_json::json;
use startline_github_double::JobSpec;
use startline_harness::{
    SNAPSHOTS, Storage, VOLUMES, World, eventually, next_second, run, scratch_file,
};

use crate::{assert_has, ended, explained, json_of, startline, startline_in};

#[tokio::test]
async fn explain_says_why_a_size_starts_nothing_and_counts_only_runners_of_that_size() {
    let world = World::new().await;
    world.add_set("plain", json!({})).await;
    world.add_set("linux", json!({"minRunners": 1, "sizes": {"named": {"large": {"cpu": 8}}, "max": {"memory": "64Gi"}}})).await;
    world.idle_runners(1).await;
    for (label, parts) in [
        ("linux/memory=1TB", &["Set linux cannot give it", "above the most, 64Gi"][..]),
        ("linux/larg", &["use one of large"]),
        ("linux/memory=8", &["with its unit"]),
        ("linux/cpu=2", &["spec.sizes.max.cpu"]),
    ] {
        assert_has(&explained(&world, world.queue(&[label]), "InvalidSize").await, parts);
    }
    let story =
        json_of(startline_in(&world, &["explain", "--labels=plain/large", "--repo=acme/api"]))
            .await;
    assert_has(&crate::words(&story), &["set plain offers none", "Add spec.sizes"]);

    world.node.set(startline_harness::Conduct::Unschedulable);
    assert_has(
        &explained(&world, world.queue(&["linux/large"]), "Unschedulable").await,
        &["[linux/large]"],
    );
}

#[tokio::test]
async fn a_size_that_fails_is_blamed_only_for_the_jobs_of_that_size() {
    let world = World::new().await;
    let limits = json!({"limits": [{"type": "Container", "max": {"cpu": "4"}}]});
    world.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits})).await;
    world.add_set("linux", json!({"sizes": {"max": {"cpu": 16}}})).await;
    world.node.set(startline_harness::Conduct::Creating);

    let [refused, other] = ["linux/cpu=8", "linux/cpu=2"].map(|label| world.queue(&[label]));

    assert_has(&explained(&world, refused, "SizeFailing").await, &["maximum cpu usage"]);
    explained(&world, other, "RunnerStarting").await;
}

#[tokio::test]
async fn validate_judges_sizes_headroom_and_caches_and_shows_the_size_that_a_label_gets() {
    let validate = async |spec: &str, arguments: &[&str], code| {
        let head = "githubConfigUrl: https://github.com/acme\ngithubConfigSecret: github\nrunnerScaleSetName: linux\n";
        let file = scratch_file("values.yaml", format!("{head}{spec}\n"));
        ended(
            run(startline(&[&["validate", file.to_str().unwrap()], arguments].concat())).await,
            code,
        )
    };
    let sizes = "sizes: {named: {Large: {cpu: 0.5}}, max: {cpu: 16, memory: 64GB}}";
    assert_has(
        &validate(sizes, &["--runs-on", "linux/RAM=8GB/large"], 0).await,
        &["size large/memory=8Gi"],
    );
    assert_has(&validate(sizes, &["--runs-on", "linux/cpu=17"], 1).await, &["above the most, 16"]);
    for (spec, part) in [
        ("sizes: {named: {large: {memory: 32}}}", "sizes.named.large.memory"),
        ("sizes: {named: {a/b: {}}}", "rename it"),
        ("sizes: {named: {big: {}, BIG: {}}}", "twice"),
        ("sizes: {named: {gpu: {resources: {cpu: 1}}}}", "no extended resource"),
        ("sizes: {max: {cpu: many}}", "sizes.max.cpu"),
        ("headroom: {min: 3, max: 2}", "headroom.max"),
        ("headroom: {max: 2, nodesStay: long}", "headroom.nodesStay"),
        ("caches: [{name: a, path: /a, size: 1Gi}]", "mode"),
        ("caches: [{name: a, path: /a, size: 1Gi, mode: snapshot}]", "repositories"),
        ("caches: [{name: a, path: /a, size: 1Gi, mode: reuse, maxAge: soon}]", "maxAge"),
    ] {
        assert_has(&validate(spec, &[], 1).await, &[part]);
    }
}

#[tokio::test]
async fn status_says_how_many_places_are_held_and_for_which_run() {
    let world = World::new().await;
    world.cluster.add_headroom_class().await;
    world.add_set("linux", json!({"headroom": {"min": 1, "max": 9}})).await;
    let first = world.github.start_run("acme/api");
    for count in [1, 2] {
        let jobs = Vec::from_iter(
            (0..count).map(|_| world.github.add_job(first, JobSpec::new(&["linux"]))),
        );
        world.all_running(&jobs).await;
        next_second().await;
        world.finish(&jobs);
        world.github.delivered().await;
    }
    let second = world.github.job(world.queue(&["linux"])).run;

    let expected = format!("Run {second} of acme/api › CI should add 2 jobs.");
    eventually("the expected jobs", async || {
        let page = run(startline_in(&world, &["status"])).await.stdout;
        if page.contains("Set linux holds 3 of 3 placeholders.") && page.contains(&expected) {
            Ok(())
        } else {
            Err(page)
        }
    })
    .await;
}

#[tokio::test]
async fn cache_lists_and_clears_and_a_volume_in_use_goes_after_its_job() {
    let world = World::setup().value("caches", json!({"snapshots": true})).start().await;
    let _storage = Storage::start(&world).await;
    let npm = json!({"name": "npm", "path": "/npm", "size": "1Gi", "mode": "reuse"});
    let tools = json!({"name": "tools", "path": "/tools", "size": "1Gi", "mode": "snapshot", "repositories": ["acme/api"]});
    world.add_set("linux", json!({"caches": [npm, tools]})).await;
    let cache = async |arguments: &[&str], code| {
        ended(run(startline_in(&world, &[&["cache"], arguments].concat())).await, code)
    };
    assert_has(&cache(&["list"], 0).await, &["No cache has"]);
    let jobs = world.queue_many(2, JobSpec::new(&["linux"]));
    let pods = world.all_running(&jobs).await;
    world.github.finish(jobs[0]);
    let shows = async |expected: &[(&str, &str)]| {
        eventually("the listing", async || {
            let lines = json_of(startline_in(&world, &["cache", "ls", " Linux/"])).await;
            let mut found = Vec::from_iter(
                lines
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| (it["cache"].as_str().unwrap(), it["state"].as_str().unwrap())),
            );
            found.sort_unstable();
            if found == expected { Ok(()) } else { Err(lines.clone()) }
        })
        .await;
    };
    shows(&[("npm", "free"), ("npm", "in use"), ("tools", "in use"), ("tools", "ready")]).await;
    assert_has(&cache(&["list", "linux", "npm"], 0).await, &[&pods[1], "free"]);
    assert_has(&cache(&["clear", "linx"], 2).await, &["no set \"linx\""]);
    assert_has(&cache(&["clear", "linux", "pip"], 2).await, &["no cache \"pip\""]);

    assert_has(
        &cache(&["clear", "linux", "NPM"], 0).await,
        &["Deleted 1 volume and 0 snapshots", "1 volume in use"],
    );
    shows(&[("npm", "in use"), ("tools", "in use"), ("tools", "ready")]).await;
    assert_has(
        &cache(&["clear", "linux"], 0).await,
        &["Deleted 0 volumes and 1 snapshot", "2 volumes in use"],
    );
    world.github.finish(jobs[1]);

    eventually("nothing to be left", async || world.list(VOLUMES).await.is_empty()).await;
    assert!(world.list(SNAPSHOTS).await.is_empty());
}
