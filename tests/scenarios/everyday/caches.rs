//! Who gets which volume, and whose work a cache keeps. Every `World` checks that no volume was in
//! two pods.

use serde_json::{Value, json};
use startline_github_double::{Fate, JobSpec, Trigger};
use startline_harness::{
    Conduct, SNAPSHOTS, Setup, Storage, VOLUMES, World, cache_volumes, eventually, merged, name_of,
    throughout,
};

use crate::{assert_says, no_webhook, seconds};

/// None of them may write either kind of cache, though each one's branch is called `main`.
const OUTSIDERS: [Trigger; 3] =
    [Trigger::ForkPullRequest, Trigger::LostPullRequest, Trigger::PullRequestTarget];

fn cache(fields: Value) -> Value {
    json!({"caches": [merged(json!({"name": "npm", "path": "~/.npm", "size": "1Gi", "mode": "reuse"}), fields)]})
}

fn snapshots() -> Value {
    cache(json!({"mode": "snapshot", "repositories": ["acme/api"]}))
}

async fn start(setup: Setup, spec: Value) -> (World, Storage) {
    let world = setup.value("caches", json!({"snapshots": true})).start().await;
    let storage = Storage::start(&world.runners).await;
    world.add_set("linux", spec).await;
    (world, storage)
}

struct Running {
    job: u64,
    pod: String,
    /// `None` is an empty folder.
    volume: Option<String>,
}

async fn begin_in(world: &World, run: u64) -> Running {
    let job = world.github.add_job(run, JobSpec::new(&["linux"]));
    let pod = world.running(job).await;
    world.known_busy(&pod).await;
    let volume = cache_volumes(&serde_json::from_value(world.pod(&pod).await).unwrap()).pop();
    Running { job, pod, volume }
}

async fn begin(world: &World, trigger: Trigger) -> Running {
    begin_in(world, world.github.start_run_by("acme/api", trigger)).await
}

async fn has(world: &World, [free, in_use, snapshots]: [u32; 3]) {
    let caches = json!([{"name": "npm", "free": free, "inUse": in_use, "snapshots": snapshots}]);
    world.status_shows("linux", json!({"caches": caches})).await;
}

async fn is_deleted(world: &World, volume: &Option<String>) {
    let name = volume.as_ref().expect("a volume");
    eventually(&format!("{name} to go"), async || world.get(VOLUMES, name).await.is_none()).await;
}

async fn names(world: &World, resource: &str) -> Vec<String> {
    world.list(resource).await.iter().map(name_of).collect()
}

#[tokio::test]
async fn a_volume_goes_from_job_to_job_within_its_bound_and_with_its_set() {
    let (world, _storage) =
        start(World::setup().timing("leaseDuration", "2s"), cache(json!({"maxVolumes": 2}))).await;
    let run = world.github.start_run_by("acme/api", Trigger::PullRequest);
    let [first, second, third] =
        [begin_in(&world, run).await, begin_in(&world, run).await, begin_in(&world, run).await];
    assert!(first.volume != second.volume && second.volume.is_some() && third.volume.is_none());

    world.finish(&[first.job, third.job]);
    has(&world, [1, 1, 0]).await;
    world.github.conclude(second.job, "failure");
    has(&world, [2, 0, 0]).await;
    assert_eq!(world.github.calls_to("GET", &format!("/runs/{run}")).len(), 1);
    let next = begin(&world, Trigger::Push).await;
    assert!([&first.volume, &second.volume].contains(&&next.volume));
    world.agent().kill();
    world.github.finish(next.job);
    world.start_agent().await;
    world.pod_gone(&next.pod).await;
    has(&world, [2, 0, 0]).await;

    let last = begin(&world, Trigger::Push).await;
    world.delete("scalesets", "linux").await;
    eventually("the free one to go", async || {
        names(&world, VOLUMES).await == last.volume.as_slice()
    })
    .await;
    world.github.finish(last.job);
    is_deleted(&world, &last.volume).await;
}

#[tokio::test]
async fn a_reused_volume_never_follows_a_fork() {
    let (world, _storage) = start(World::setup(), cache(json!({}))).await;
    assert_says(&world.problem("linux", "Isolated", "OtherJobsExposed").await, &["any branch"]);
    for trigger in OUTSIDERS {
        let trusted = begin(&world, Trigger::Push).await;
        world.github.finish(trusted.job);
        has(&world, [1, 0, 0]).await;
        let outsider = begin(&world, trigger).await;
        assert_eq!(outsider.volume, trusted.volume, "it can read the cache");

        world.github.finish(outsider.job);

        is_deleted(&world, &outsider.volume).await;
    }
}

#[tokio::test]
async fn a_volume_never_follows_a_job_that_was_cut_short() {
    let (world, _storage) = start(World::setup(), cache(json!({}))).await;
    let accidents: [&dyn Fn(&Running); 4] = [
        &|it| world.node.oom_kill(&it.pod),
        &|it| world.node.vanish(&it.pod),
        &|it| world.node.fill_disk_of(&it.pod),
        &|it| world.github.cancel(it.job),
    ];
    for accident in accidents {
        let running = begin(&world, Trigger::Push).await;
        accident(&running);
        is_deleted(&world, &running.volume).await;
    }
}

#[tokio::test]
async fn a_volume_is_not_free_while_its_job_or_that_jobs_origin_is_unknown() {
    let (world, _storage) = start(World::setup(), cache(json!({}))).await;
    let first = begin(&world, Trigger::Push).await;
    world
        .github
        .on_event(|event| if event.action == "completed" { Fate::Hold } else { Fate::Send });
    world.github.finish(first.job);
    world.pod_gone(&first.pod).await;
    let second = begin(&world, Trigger::Push).await;
    assert_ne!(second.volume, first.volume);

    let app = world.github.add_app(&["organization_self_hosted_runners:write"]);
    world.github.install(&app, "acme");
    world
        .put_secret(
            "app",
            &[("github_app_id", &app.id.to_string()), ("github_app_private_key", &app.pem)],
        )
        .await;
    world.add_set("linux", merged(cache(json!({})), json!({"githubConfigSecret": "app"}))).await;
    world.github.release_held();

    is_deleted(&world, &first.volume).await;
    assert_says(
        &world.problem("linux", "Configured", "CacheUnavailable").await,
        &["where a run came from", "Actions"],
    );
}

#[tokio::test]
async fn only_the_default_branch_of_a_named_repository_leaves_a_snapshot() {
    let (world, _storage) = start(World::setup(), snapshots()).await;
    let leaves = async |run, conclusion| {
        let running = begin_in(&world, run).await;
        let volume = world.get(VOLUMES, running.volume.as_ref().unwrap()).await.unwrap();
        world.github.conclude(running.job, conclusion);
        is_deleted(&world, &running.volume).await;
        let source = volume["spec"]["dataSource"]["name"].as_str().map(String::from);
        (source, running.volume)
    };
    let by = |trigger| world.github.start_run_by("acme/api", trigger);
    let (source, first) = leaves(by(Trigger::Push), "success").await;
    assert_eq!((source, &names(&world, SNAPSHOTS).await[..]), (None, first.as_slice()));

    let untrusted = async |run, conclusion| {
        assert_eq!(leaves(run, conclusion).await.0, first, "it can read the cache");
        assert_eq!(names(&world, SNAPSHOTS).await, first.as_slice());
    };
    let on_branch = by(Trigger::Push);
    world.github.set_branch(on_branch, "feature");
    untrusted(on_branch, "success").await;
    untrusted(by(Trigger::Push), "failure").await;
    untrusted(world.github.start_run("acme/web"), "success").await;
    for trigger in [
        &OUTSIDERS[..],
        &[Trigger::PullRequest, Trigger::DeletedTag, Trigger::TagOnDefaultBranch, Trigger::Tag],
    ]
    .concat()
    {
        untrusted(by(trigger), "success").await;
    }

    let (_, second) = leaves(by(Trigger::Schedule), "success").await;
    let (source, third) = leaves(by(Trigger::Schedule), "success").await;
    assert_eq!(source, second);
    has(&world, [0, 0, 2]).await;
    assert!(names(&world, SNAPSHOTS).await.contains(&third.unwrap()));
    world.add_set("linux", json!({})).await;
    eventually("the snapshots to go", async || names(&world, SNAPSHOTS).await.is_empty()).await;
}

#[tokio::test]
async fn what_was_written_under_other_settings_or_long_ago_is_not_used() {
    let (world, _storage) = start(World::setup(), cache(json!({}))).await;
    let [free, in_use] = [begin(&world, Trigger::Push).await, begin(&world, Trigger::Push).await];
    world.github.finish(free.job);
    has(&world, [1, 1, 0]).await;

    world.add_set("linux", snapshots()).await;
    world.github.finish(in_use.job);

    is_deleted(&world, &free.volume).await;
    is_deleted(&world, &in_use.volume).await;
    assert_eq!(names(&world, SNAPSHOTS).await, [""; 0]);

    world.add_set("linux", cache(json!({}))).await;
    let old = begin(&world, Trigger::Push).await;
    world.github.finish(old.job);
    has(&world, [1, 0, 0]).await;
    world.add_set("linux", cache(json!({"maxAge": "3s"}))).await;
    is_deleted(&world, &old.volume).await;
}

#[tokio::test]
async fn a_volume_that_does_not_attach_holds_no_job_up() {
    let (world, _storage) = start(World::setup(), cache(json!({"attachTimeout": "1m"}))).await;
    let warm = begin(&world, Trigger::Push).await;
    world.github.finish(warm.job);
    has(&world, [1, 0, 0]).await;
    world.add_set("linux", cache(json!({"attachTimeout": "1s"}))).await;
    world.node.set_by_pod(|pod| {
        if cache_volumes(pod).is_empty() { Conduct::Healthy } else { Conduct::Creating }
    });

    assert_eq!(begin(&world, Trigger::Push).await.volume, None);
    is_deleted(&world, &warm.volume).await;
    world.event("linux", &["CacheUnavailable", &warm.volume.unwrap()]).await;

    assert_eq!(begin(&world, Trigger::Push).await.volume, None);
    assert_says(
        &world.problem("linux", "Configured", "CacheUnavailable").await,
        &["storage class"],
    );
    let pods = world.node.journal().created().len();
    assert_eq!(begin(&world, Trigger::Push).await.volume, None);
    assert_eq!(
        world.node.journal().created().len(),
        pods + 1,
        "once new volumes fail, none is tried"
    );
}

#[tokio::test]
async fn a_quota_on_volumes_holds_no_job_up_and_one_on_pods_wastes_no_volume() {
    let (world, _storage) = start(World::setup(), cache(json!({}))).await;
    world.limit_to(VOLUMES, 1).await;
    let [warm, cold] = [begin(&world, Trigger::Push).await, begin(&world, Trigger::Push).await];
    assert_eq!(cold.volume, None);
    assert_says(
        &world.problem("linux", "Configured", "CacheUnavailable").await,
        &["exceeded quota"],
    );
    world.github.finish(warm.job);
    has(&world, [1, 0, 0]).await;

    world.limit_to("pods", 1).await;
    world.queue(&["linux"]);

    world.problem("linux", "Scaling", "QuotaExceeded").await;
    throughout(seconds(5), "the warm volume", async || {
        names(&world, VOLUMES).await == warm.volume.as_slice()
    })
    .await;
}

#[tokio::test]
async fn a_job_that_only_the_listener_knows_warms_the_cache_too() {
    let (world, _storage) = start(no_webhook(), json!({})).await;
    world.add_listening_set("linux", cache(json!({}))).await;
    let first = begin(&world, Trigger::Push).await;
    world.github.finish(first.job);
    has(&world, [1, 0, 0]).await;

    let fork = begin(&world, Trigger::ForkPullRequest).await;
    world.github.finish(fork.job);

    assert_eq!(fork.volume, first.volume);
    is_deleted(&world, &fork.volume).await;
}

#[tokio::test]
async fn the_kubernetes_modes_get_no_snapshots() {
    let world = World::new().await;
    world
        .apply_set("linux", merged(snapshots(), json!({"containerMode": {"type": "kubernetes"}})))
        .await;
    assert_says(
        &world.problem("linux", "Ready", "InvalidSpec").await,
        &["spec.caches", "any volume"],
    );
}
