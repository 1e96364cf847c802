//! Sets that hear of their jobs only from GitHub's scale-set service.

use jiff::Timestamp;
use serde_json::{Value, json};
use startline_github_double::{Fault, Github, Group, JobSpec, Options, Proxy};
use startline_harness::{Link, World, eventually};

use crate::{MOMENT, QUEUE, assert_says, either_way, no_webhook, seconds};

#[tokio::test]
async fn each_job_gets_one_pod_that_is_labelled_with_it_and_counted() {
    either_way(no_webhook, async |world| {
        let id = world.add_listening_set("linux", json!({})).await;
        let jobs = world.queue_many(3, JobSpec::new(&["self-hosted", "linux"]).named("unit test"));

        for (pod, job) in world.all_running(&jobs).await.iter().zip(&jobs) {
            let marks = eventually("the job's names", async || {
                Some(world.pod(pod).await["metadata"].take())
                    .filter(|it| it["labels"]["startline.dev/job"].is_string())
            })
            .await;
            let names = ["repository", "workflow", "job", "run-id", "job-id", "scale-set-id"];
            let names = names.map(|name| &marks["annotations"][format!("startline.dev/{name}")]);
            let run = world.github.job(*job).run.to_string();
            assert_eq!(
                json!(names),
                json!(["acme/api", "ci.yml", "unit test", run, null, id.to_string()])
            );
            assert_eq!(marks["labels"]["startline.dev/busy"], "true");
        }
        world.status_shows("linux", json!({"busy": 3, "waiting": 0})).await;
        let (_, metrics) = world.agent().get("/metrics").await;
        assert_says(&metrics, &[r#"startline_queue_to_start_seconds_count{set="linux"} 3"#]);
        world.finish(&jobs);
        world.at_rest().await;
        assert_eq!(world.node.journal().created().len(), 3);
        assert!(world.github.calls_to("POST", "generate-jitconfig").is_empty());
        assert!(world.github.scale_sets()[0].unacknowledged.is_empty());
        // Records of the jobs, which are no demand.
        let targets = world.list("scaletargets").await;
        let is_record =
            |it: &&Value| ["pod", "completed"].iter().all(|f| it["spec"][f].is_object());
        assert_eq!((targets.len(), targets.iter().filter(is_record).count()), (3, 3));
    })
    .await;
}

#[tokio::test]
async fn a_job_that_names_only_a_group_runs() {
    either_way(no_webhook, async |world| {
        world.github.add_group("acme", Group::new("big"));
        world.add_listening_set("usual", json!({})).await;
        world.add_listening_set("large", json!({"runnerGroup": "big"})).await;

        let job = world.queue_many(1, JobSpec::new(&[]).in_group("big").lasting(MOMENT));

        assert!(world.running(job[0]).await.starts_with("large"));
        world.at_rest().await;
    })
    .await;
}

#[tokio::test]
async fn a_repository_with_an_app_and_an_enterprise_with_a_token_listen_too() {
    let world = no_webhook().start().await;
    world.github.add_enterprise("big", &["acme"]);
    world.use_app("app", "acme/api").await;
    let repository =
        json!({"githubConfigUrl": "https://github.com/acme/api", "githubConfigSecret": "app"});
    world.add_listening_set("own", repository).await;
    world
        .add_listening_set("all", json!({"githubConfigUrl": "https://github.com/enterprises/big"}))
        .await;

    for set in ["own", "all"] {
        assert!(world.running(world.queue(&[set])).await.starts_with(set));
    }
}

#[tokio::test]
async fn an_older_enterprise_server_behind_a_proxy_runs_jobs_by_the_name_alone() {
    let github = Github::with(Options::ghes("3.19.1")).await;
    github.set_quirks(|quirks| quirks.service.origin = Some("https://ghes.test".into()));
    let (world, proxy) =
        tokio::join!(no_webhook().github(&github).start(), Proxy::start(&github, None));
    let ca = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": {"pem": github.ca_pem()}});
    world.apply(&ca).await;
    let spec = json!({
        "githubConfigUrl": "https://ghes.test/acme",
        "githubApiUrl": "https://ghes.test/api/v3",
        "proxy": {"https": {"url": proxy.url()}},
        "githubServerTLS": {"certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "pem"}}},
    });

    world.add_listening_set("linux", spec).await;

    world.running(world.queue(&["linux"])).await;
    assert_eq!(github.calls_to("POST", "acquirejobs").len(), 1);
    assert_says(&world.problem("linux", "Configured", "LabelsDiffer").await, &["3.21"]);
}

#[tokio::test]
async fn idle_runners_the_cap_and_a_schedule_work_as_for_any_set() {
    either_way(no_webhook, async |world| {
        let bounds = json!({"minRunners": 1, "maxRunners": 2});
        world.add_listening_set("linux", bounds).await;
        world.idle_runners(1).await;
        let jobs = world.queue_many(4, JobSpec::new(&["linux"]));

        world.all_running(&jobs[..2]).await;
        world.settles_at(2).await;
        assert_eq!(world.github.scale_sets()[0].capacity, Some(2));
        assert_eq!(world.status("linux").await["githubScaleSet"]["atCapacity"], true);
        world.finish(&jobs[..2]);
        world.all_running(&jobs).await;
        world.finish(&jobs);

        let until = format!("{:.0}", Timestamp::now() + seconds(3600));
        let closed = json!({"timeZone": "UTC", "from": "2020-01-01", "until": until, "minRunners": 0, "maxRunners": 0});
        world.add_listening_set("linux", json!({"minRunners": 1, "schedules": [closed]})).await;
        world.at_rest().await;
        eventually("the least capacity", async || world.github.scale_sets()[0].capacity == Some(1)).await;
        let later = world.queue(&["linux"]);
        world.problem("linux", "Scaling", "AtMaxRunners").await;
        world.add_listening_set("linux", json!({})).await;
        world.running(later).await;
        assert!(world.node.journal().peak <= 3);
    })
    .await;
}

#[tokio::test]
async fn a_suspended_set_stops_listening_and_an_idle_runner_stops_before_it_is_deregistered() {
    either_way(no_webhook, async |world| {
        world.add_listening_set("linux", json!({"minRunners": 1})).await;
        let busy = world.running(world.queue(&["linux"])).await;
        let idle = world.idle_runners(1).await.remove(0);

        world.apply_set("linux", json!({"githubScaleSet": {}, "suspend": true})).await;

        world.problem("linux", "Listening", "Suspended").await;
        eventually("its deregistration", async || world.github.runner(&idle).is_none()).await;
        assert!(world.github.removed_runners().iter().all(|runner| !runner.online));
        assert_eq!(world.github.calls_to("DELETE", "/agents/").len(), 1);
        let later = world.queue(&["linux"]);
        assert_eq!(world.settles_at(1).await, [busy]);
        assert!(world.github.scale_sets()[0].session.is_none());
        world.add_listening_set("linux", json!({})).await;
        world.running(later).await;
    })
    .await;
}

#[tokio::test]
async fn a_team_listens_within_its_cap_and_cannot_take_another_teams_scale_set() {
    let world = no_webhook().without_agent().start().await;
    let (web, docs) = tokio::join!(world.team(), world.team());
    world
        .upgrade(
            json!({"namespaces": [web.entry(json!({"maxRunners": 1})), docs.entry(json!({}))]}),
        )
        .await;
    web.apply_set("linux", json!({"githubScaleSet": {}})).await;
    web.listens("linux", &world.github).await;
    // Nor in the moment when it has no session.
    web.apply_set("linux", json!({"githubScaleSet": {}, "suspend": true})).await;
    eventually("no session", async || world.github.scale_sets()[0].session.is_none()).await;

    docs.apply_set("thief", json!({"githubScaleSet": {"name": "LINUX"}})).await;

    assert_says(&docs.problem("thief", "Listening", "Duplicate").await, &[&web.name]);
    web.apply_set("linux", json!({"githubScaleSet": {}})).await;
    let jobs = world.queue_many(2, JobSpec::new(&["linux"]));
    web.problem("linux", "Scaling", "AtNamespaceCap").await;
    assert_eq!(
        (vec![world.running(jobs[0]).await], Vec::new()),
        (web.pods().await, docs.pods().await)
    );
    world.github.finish(jobs[0]);
    world.running(jobs[1]).await;
}

#[tokio::test]
async fn two_sets_cannot_have_one_name_and_a_filter_that_cannot_be_kept_is_named() {
    let world = no_webhook().start().await;
    world.add_listening_set("linux", json!({"repositories": {"deny": ["acme/web"]}})).await;
    world.apply_set("arm", json!({"githubScaleSet": {"name": " Linux "}})).await;

    assert_says(&world.problem("arm", "Ready", "Duplicate").await, &["ScaleSet linux"]);
    assert_says(&world.problem("linux", "Configured", "FilterIgnored").await, &["runner group"]);
    world.delete("scalesets", "linux").await;
    world.listens("arm", &world.github).await;
    assert_eq!(world.github.scale_sets().len(), 1);
}

#[tokio::test]
async fn a_new_leader_takes_the_session_over_whether_the_last_one_stopped_or_was_killed() {
    either_way(
        || no_webhook().timing("leaseDuration", "6s"),
        async |world| {
            let id = world.add_listening_set("linux", json!({})).await;
            let first = world.running(world.queue(&["linux"])).await;
            world.known_busy(&first).await;
            let (stopped, killed) = (world.agent(), world.start_agent().await);

            assert!(stopped.terminate().await.success());
            world.running(world.queue(&["linux"])).await;
            assert!(
                world.github.calls_to("POST", "/sessions").iter().all(|call| call.status == 200)
            );

            // Where nobody else may end its session, only GitHub's timeout does.
            world.github.set_quirks(|quirks| {
                if !quirks.service.anyone_ends_a_session {
                    (quirks.service.poll_lasts, quirks.service.session_lasts) =
                        (seconds(1), seconds(15));
                }
            });
            world.running(world.queue(&["linux"])).await;
            world.listens("linux", &world.github).await;
            world.status_shows("linux", json!({"busy": 3})).await;
            world.start_agent().await;
            killed.kill();

            world.running(world.queue(&["linux"])).await;
            assert_eq!(world.listens("linux", &world.github).await, id);
            assert_eq!(world.settles_at(4).await.len(), world.node.journal().created().len());
        },
    )
    .await;
}

#[tokio::test]
async fn a_leader_that_loses_the_election_ends_its_session() {
    let world = no_webhook().without_agent().timing("leaseDuration", "6s").start().await;
    let link = Link::to(&world.cluster).await;
    world.start_agent_behind(&link).await;
    world.add_listening_set("linux", json!({})).await;

    link.cut();

    eventually("no session", async || world.github.scale_sets()[0].session.is_none()).await;
    assert_eq!(world.github.calls_to("DELETE", "/sessions/")[0].status, 204);
    link.restore();
    world.running(world.queue(&["linux"])).await;
}

#[tokio::test]
async fn a_listener_whose_calls_hang_holds_up_neither_its_own_set_nor_another() {
    let world = World::new().await;
    let hung = world.add_listening_set("hung", json!({})).await;
    world.add_listening_set("fine", json!({})).await;
    world.github.fail(
        "GET",
        &format!("{QUEUE}?scaleSet={hung}"),
        usize::MAX,
        Fault::Delay(seconds(3600)),
    );

    let jobs = [world.queue(&["hung"]), world.queue_many(1, JobSpec::new(&["fine"]))[0]];

    world.all_running(&jobs).await;
    let own = world.github.calls_to("GET", &format!("scaleSet={hung}"));
    assert_eq!(own.last().unwrap().status, 0, "its poll has not ended");
    assert!(world.github.scale_set("fine").unwrap().unacknowledged.len() <= 1);
}
