//! Placeholders on a real API server. `make e2e` has the scheduler that preempts them.

use serde_json::{Value, json};
use startline_github_double::JobSpec;
use startline_harness::{Cluster, Setup, World, eventually, merged, name_of, next_second};

use crate::{MOMENT, assert_says};

async fn start(setup: Setup) -> World {
    let world = setup.start().await;
    world.cluster.add_headroom_class().await;
    world
}

async fn placeholders(world: &World, count: usize) -> Vec<Value> {
    eventually(&format!("{count} placeholders"), async || {
        let mut pods = world.list("pods").await;
        pods.retain(|pod| pod["metadata"]["labels"]["startline.dev/placeholder"].is_string());
        if pods.len() == count { Ok(pods) } else { Err(Vec::from_iter(pods.iter().map(name_of))) }
    })
    .await
}

#[tokio::test]
async fn a_placeholder_has_the_runners_shape_and_images_and_nothing_else_of_it() {
    let world = start(World::setup()).await;
    let asking = |cpu: &str| json!({"requests": {"cpu": cpu}});
    let spread = json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "ci"}}}]);
    let pod = json!({
        "containers": [{"name": "runner", "image": "runner:1", "resources": asking("2")}, {"name": "proxy", "image": "distroless:1", "resources": asking("100m")}],
        "nodeSelector": {"pool": "ci"}, "imagePullSecrets": [{"name": "registry"}], "topologySpreadConstraints": spread,
    });
    let metadata = json!({"labels": {"app": "ci", "service": "yes"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}});
    let mode = json!({"type": "dind", "dind": {"resources": asking("1")}});
    let spec = json!({"headroom": {"min": 2}, "maxRunners": 3, "containerMode": mode, "template": {"metadata": metadata, "spec": pod}});
    world.add_set("linux", spec).await;

    let held = json!({"wanted": 2, "held": 2, "pending": 0, "runs": []});
    world.status_shows("linux", json!({"headroom": held, "runners": 0})).await;
    assert!(world.github.runners().is_empty());
    let placeholder = placeholders(&world, 2).await.remove(0);
    let job = world.queue(&["linux"]);
    let (runner, spec) = (world.pod(&world.running(job).await).await, &placeholder["spec"]);
    for field in ["nodeSelector", "imagePullSecrets", "topologySpreadConstraints", "tolerations"] {
        assert_eq!(spec[field], runner["spec"][field], "{field}");
    }
    let each = |pod: &Value, field: &str| {
        let all =
            ["initContainers", "containers"].map(|it| pod[it].as_array().unwrap().clone()).concat();
        Value::from_iter(all.iter().map(|container| container[field].clone()))
    };
    for field in ["resources", "restartPolicy"] {
        assert_eq!(each(spec, field), each(&runner["spec"], field));
    }
    assert_eq!(each(spec, "image"), json!(["runner:1", "docker:dind", "runner:1", "runner:1"]));
    let yielding =
        ["priority", "preemptionPolicy", "terminationGracePeriodSeconds"].map(|it| &spec[it]);
    assert_eq!(json!(yielding), json!([-10, "Never", 0]));
    assert_eq!(placeholder["metadata"]["labels"]["app"], "ci");
    assert_eq!(
        placeholder["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"],
        "true"
    );
    let text = placeholder.to_string();
    for unwanted in
        ["\"service\"", "do-not-disrupt", "volumes", "privileged", "preStop", "JITCONFIG"]
    {
        assert!(!text.contains(unwanted), "{unwanted} is in {text}");
    }

    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(&placeholder)}});
    world
        .request(
            "POST",
            &format!("{}/{}/eviction", world.path("pods"), name_of(&placeholder)),
            &eviction,
        )
        .await
        .unwrap();
    placeholders(&world, 2).await;
    world.github.finish(job);
    eventually("their time to count as idle", async || {
        // The totals ride on other changes of the status.
        world.succeeded(&world.queue_many(1, JobSpec::new(&["linux"]).lasting(MOMENT))).await;
        world.status("linux").await["idleTime"]["podSeconds"].as_i64() > Some(0)
    })
    .await;
    world.delete("scalesets", "linux").await;
    world.at_rest().await;
}

#[tokio::test]
async fn the_next_run_of_a_workflow_finds_places_held_even_under_a_new_leader() {
    let world = start(World::setup().timing("leaseDuration", "2s")).await;
    world
        .add_set(
            "linux",
            json!({"headroom": {"max": 10}, "sizes": {"named": {"large": {"cpu": 8}}}}),
        )
        .await;
    let run = world.github.start_run("acme/api");
    let lint = world.github.add_job(run, JobSpec::new(&["linux"]));
    world.running(lint).await;
    next_second().await;
    world.github.finish(lint);
    world.github.delivered().await;
    world
        .succeeded(
            &[(); 3].map(|()| {
                world.github.add_job(run, JobSpec::new(&["linux/large"]).lasting(MOMENT))
            }),
        )
        .await;
    let lease = format!("startline-forecast-{}", world.name);
    eventually("the forecast to be stored", async || world.get("leases", &lease).await).await;
    world.agent().kill();
    world.start_agent().await;

    let run = world.github.start_run("acme/api");
    let lint = world.github.add_job(run, JobSpec::new(&["linux"]));

    let runs = json!([{"repository": "acme/api", "workflow": "CI", "runId": run, "size": "large", "jobs": 3}]);
    world
        .status_shows(
            "linux",
            json!({"headroom": {"wanted": 3, "held": 3, "pending": 0, "runs": runs}}),
        )
        .await;
    assert_eq!(
        placeholders(&world, 3).await[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"],
        "8"
    );
    world.github.conclude(lint, "failure");
    placeholders(&world, 0).await;
    world.delete("scalesets", "linux").await;
    eventually("the forecast to go", async || world.get("leases", &lease).await.is_none()).await;
}

#[tokio::test]
async fn on_nodes_that_stay_expected_jobs_keep_no_placeholders() {
    let world = start(World::setup()).await;
    world.add_set("linux", json!({"headroom": {"max": 10, "nodesStay": "10m"}})).await;
    let first = world.github.start_run("acme/api");
    for count in [1, 2] {
        let jobs = (0..count).map(|_| world.github.add_job(first, JobSpec::new(&["linux"])));
        let jobs = Vec::from_iter(jobs);
        world.all_running(&jobs).await;
        next_second().await;
        world.finish(&jobs);
        world.github.delivered().await;
    }

    let run = world.github.job(world.queue(&["linux"])).run;

    let runs =
        json!([{"repository": "acme/api", "workflow": "CI", "runId": run, "size": "", "jobs": 2}]);
    let none = json!({"wanted": 0, "held": 0, "pending": 0, "runs": runs});
    world.status_shows("linux", json!({"headroom": none})).await;
}

#[tokio::test]
async fn a_kubernetes_mode_runner_keeps_away_from_placeholders_only_once_there_are_any() {
    let world = start(World::setup()).await;
    world.add_set("jobs", json!({"containerMode": {"type": "kubernetes-novolume"}})).await;
    let avoided = |pod: &Value| {
        let rules = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        rules[0]["labelSelector"]["matchExpressions"][0]["key"].as_str().map(String::from)
    };
    assert_eq!(avoided(&world.pod(&world.running(world.queue(&["jobs"])).await).await), None);

    world.add_set("linux", json!({"headroom": {"min": 1}})).await;

    let placeholder = placeholders(&world, 1).await.remove(0);
    let runner = world.pod(&world.running(world.queue(&["jobs"])).await).await;
    for (pod, other) in [(&runner, &placeholder), (&placeholder, &runner)] {
        assert!(other["metadata"]["labels"][avoided(pod).unwrap()].is_string(), "{pod}");
    }
}

#[tokio::test]
async fn placeholders_give_way_to_a_runner_of_any_set_that_a_quota_refuses() {
    let world = start(World::setup()).await;
    world.limit_to("pods", 2).await;
    world.add_set("linux", json!({"headroom": {"min": 2}})).await;
    world.add_set("other", json!({})).await;
    placeholders(&world, 2).await;

    world.all_running(&[world.queue(&["other"]), world.queue(&["linux"])]).await;

    placeholders(&world, 0).await;
}

#[tokio::test]
async fn without_the_right_class_there_are_none_and_jobs_run_all_the_same() {
    let cluster = Cluster::private(&[]).await;
    let world = World::setup().on(&cluster).start().await;
    let classes = "/apis/scheduling.k8s.io/v1/priorityclasses";
    let spec = json!({"headroom": {"min": 1}, "hardened": true});
    world
        .kubectl(&[
            "label",
            "namespace",
            &world.name,
            "pod-security.kubernetes.io/enforce=restricted",
        ])
        .await
        .success();
    world.add_set("linux", spec.clone()).await;
    let told = world.problem("linux", "Configured", "HeadroomUnavailable").await;
    assert_says(&told, &["no PriorityClass", "headroom.createPriorityClass"]);
    world.succeeded(&world.queue_many(1, JobSpec::new(&["linux"]).lasting(MOMENT))).await;

    world
        .request(
            "POST",
            classes,
            &json!({"metadata": {"name": "startline-headroom"}, "value": 100}),
        )
        .await
        .unwrap();
    eventually("a class that preempts to be refused", async || {
        world
            .problem("linux", "Configured", "HeadroomUnavailable")
            .await
            .contains("priority admission controller")
    })
    .await;

    world.request("DELETE", &format!("{classes}/startline-headroom"), &Value::Null).await.unwrap();
    world.install.upgrade(&json!({"headroom": {"createPriorityClass": true}})).await;
    world
        .add_set("linux", merged(spec, json!({"template": {"spec": {"nodeSelector": {"a": "b"}}}})))
        .await;
    placeholders(&world, 1).await;
    world.is_true("linux", "Configured").await;
}
