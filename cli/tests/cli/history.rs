//! `startline jobs`, `usage` and `ui`, and `explain` with the history. Only `make e2e` has a kubelet
//! that can forward a port, so these are told the history's address.

use std::process::Command;

use serde_json::{Value, json};
use startline_github_double::JobSpec;
use startline_harness::{Database, History, Namespace, World, eventually, run};

use crate::{assert_has, ended, json_of, startline, startline_in};

const FORMULA: &str = "=HYPERLINK(\"http://elsewhere.test\")\u{1b}[2J";

struct Site {
    world: World,
    history: History,
}

impl Site {
    async fn new() -> Self {
        let world = World::setup().with_history().timing("keepCompleted", "5s").start().await;
        let runner =
            json!({"name": "runner", "resources": {"limits": {"cpu": "4", "memory": "2Gi"}}});
        world.add_set("linux", json!({"template": {"spec": {"containers": [runner]}}})).await;
        Self { history: History::start(&world.install, &Database::sqlite()).await, world }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = startline_in(&self.world, arguments);
        command.env("STARTLINE_HISTORY_ADDRESS", &self.history.url);
        command
    }

    async fn says(&self, arguments: &[&str], code: i32) -> String {
        ended(run(self.command(arguments)).await, code)
    }

    async fn starve(&self, job: u64) {
        let accident = async |pod: &str| {
            self.world.node.oom_kill(pod);
            self.world.pod_gone(pod).await;
        };
        self.world.cut_short(job, accident).await;
        self.history.row(job).await;
    }
}

#[tokio::test]
async fn jobs_and_usage_filter_and_print_every_format() {
    let site = Site::new().await;
    let queue = |repository, name| {
        site.world.github.queue_job(repository, JobSpec::new(&["linux"]).named(name))
    };
    let (starved, passed) = (queue("acme/api", "build"), queue("acme/web", FORMULA));
    site.starve(starved).await;
    site.world.running(passed).await;
    site.world.github.finish(passed);
    site.history.row(passed).await;

    for (filters, expected) in [
        (&[][..], &[passed, starved][..]),
        (&["--repo", " HTTPS://github.com/Acme/Web/ "], &[passed]),
        (&["--workflow=ci", "--set=Linux", "--result=Failed", "--since=1h"], &[starved]),
        (&["--cause", "out-of-memory"], &[starved]),
        (&["api", "BUILD"], &[starved]),
        (&["--limit=1"], &[passed]),
        (&["--until=yesterday"], &[]),
        (&["--team=other"], &[]),
    ] {
        let found = json_of(site.command(&[&["jobs"], filters].concat())).await;
        let ids = Vec::from_iter(
            found["jobs"].as_array().unwrap().iter().filter_map(|it| it["jobId"].as_u64()),
        );
        assert_eq!(ids, expected, "{filters:?}");
    }
    let table = site.says(&["jobs"], 0).await;
    assert_has(&table, &["4 CPU, 2 GiB"]);
    assert!(table.contains("OutOfMemory") && !table.contains('\u{1b}'), "{table}");
    let csv = run(site.command(&["jobs", "-o", "CSV"])).await.success();
    assert!(csv.lines().count() == 3 && csv.contains(",\"'=HYPERLINK(\"\"http"), "{csv}");

    assert_has(
        &site.says(&["usage"], 0).await,
        &["acme/web", "(idle)", "(total)", "ON-GITHUB", "build ran out of memory 1 time"],
    );
    let set = format!("{}/linux", site.world.name);
    for (by, name) in [
        ("workflow", "acme/api › CI"),
        ("set", &set),
        ("Teams", &site.world.name),
        ("size", "4 CPU, 2 GiB"),
    ] {
        let usage = json_of(site.command(&["usage", "--by", by])).await;
        assert!(
            usage["lines"].as_array().unwrap().iter().any(|line| line["name"] == name),
            "{usage}"
        );
        assert_eq!(usage["total"]["jobs"], 2);
    }
    let csv = run(site.command(&["usage", "--repo=web", "-o=csv"])).await.success();
    let head = r#""name","jobs","failed","minutes","coreHours","gibHours","waitP50Seconds","waitP95Seconds","cost","hostedCost""#;
    assert!(csv.starts_with(head) && csv.lines().count() == 3, "{csv}");
    assert_has(&site.says(&["ui", "--no-browser"], 0).await, &[&site.history.url]);
}

#[tokio::test]
async fn explain_falls_back_on_the_history_and_links_the_attempts() {
    let site = Site::new().await;
    let (world, first) = (&site.world, site.world.queue(&["linux"]));
    site.starve(first).await;
    eventually("the target to go", async || world.target(first).await.is_null()).await;
    let second = world.github.rerun_failed(world.github.job(first).run)[0];
    world.known_busy(&world.running(second).await).await;

    let page = site.says(&["explain", &first.to_string()], 1).await;
    assert_has(
        &page,
        &[
            "OutOfMemory: It ran out of memory at its limit of 2 GiB.",
            "acme/api › CI › build",
            "for the image",
        ],
    );
    assert_has(&page, &[&format!("job {second}: running"), "ended: failure"]);
    world.github.finish(second);
    site.history.row(second).await;
    assert_has(
        &site.says(&["explain", &second.to_string()], 0).await,
        &[&format!("job {first}: OutOfMemory")],
    );

    site.history.kill();
    assert_has(
        &site.says(&["explain", &first.to_string()], 1).await,
        &["UnknownJob", "cannot reach the history"],
    );
}

#[tokio::test]
async fn a_mistake_is_named_with_no_cluster() {
    for (arguments, fix) in [
        (&["jobs", "--since", "7"][..], "like 90m or 7d"),
        (&["jobs", "--cause", "bad"], "OutOfMemory"),
        (&["usage", "--by", "colour"], "repository, workflow, set, team and size"),
        (&["status", "-o", "csv"], "only `jobs` and `usage`"),
    ] {
        assert_has(&ended(run(startline(arguments)).await, 2), &[fix]);
    }
}

#[tokio::test]
async fn only_the_historys_viewers_may_reach_it() {
    let world = World::setup().without_agent().start().await;
    assert_has(
        &ended(run(startline_in(&world, &["jobs"])).await, 2),
        &["has no history; set history.enabled"],
    );

    let subjects = |name| json!([{"kind": "User", "name": name}]);
    let values = json!({"viewers": subjects("developer"), "history": {"enabled": true, "viewers": subjects("operator")}});
    world.install.upgrade(&values).await;
    let may = async |user: &str, pod: &str| may_forward(&world, user, pod).await;
    eventually("the right", async || may("operator", "startline-history-0").await).await;
    assert!(
        !may("operator", "startline-agent").await && !may("developer", "startline-history-0").await
    );
}

async fn may_forward(namespace: &Namespace, user: &str, pod: &str) -> bool {
    let what = json!({"namespace": namespace.name, "verb": "get", "resource": "pods", "subresource": "portforward", "name": pod});
    let review = json!({"spec": {"user": user, "resourceAttributes": what}});
    let answer: Value = namespace
        .request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)
        .await
        .unwrap();
    answer["status"]["allowed"] == true
}
