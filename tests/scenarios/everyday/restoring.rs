//! What the agent owns comes back when someone deletes or edits it.

use serde_json::{Value, json};
use startline_harness::{Conduct, World, eventually, is_busy, merged};

use crate::{assert_says, never_kill::evict};

/// A world with one running job, and the names of its pod and of its set's Lease and budget.
async fn with_a_job() -> (World, String, String) {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    let pod = world.running(world.queue(&["linux"])).await;
    world.known_busy(&pod).await;
    let claim = world.claims().await.remove(0);
    (world, pod, claim)
}

/// Makes each edit in turn, and waits until the parts at `pointers` are as they were.
async fn is_restored(
    world: &World,
    resource: &str,
    name: &str,
    pointers: &[&str],
    edits: &[Value],
) {
    let parts = async || {
        let object = world.get(resource, name.trim_end_matches("/status")).await?;
        Some(Vec::from_iter(pointers.iter().map(|it| object.pointer(it).cloned())))
    };
    let before = eventually(name, parts).await;
    for edit in edits {
        let edited = world.patch(resource, name, edit).await;
        assert!(pointers.iter().zip(&before).any(|(it, was)| edited.pointer(it) != was.as_ref()));
        eventually(&format!("{edit} to be undone"), async || {
            parts().await.as_ref() == Some(&before)
        })
        .await;
    }
}

#[tokio::test]
async fn the_disruption_budget_is_back_after_any_deletion_or_edit() {
    let (world, pod, name) = with_a_job().await;
    let edits = [
        json!({"spec": {"minAvailable": null, "maxUnavailable": 100}}),
        json!({"spec": {"selector": {"matchLabels": {"another": "label"}}}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"ownerReferences": null}}),
    ];
    let parts = ["/spec", "/metadata/labels", "/metadata/ownerReferences"];
    is_restored(&world, "poddisruptionbudgets", &name, &parts, &edits).await;

    world.delete("poddisruptionbudgets", &name).await;

    eventually("a budget", async || world.get("poddisruptionbudgets", &name).await).await;
    let (status, reply) = evict(&world, &pod).await;
    assert_eq!(status, 429, "{reply}");
}

#[tokio::test]
async fn an_edited_lease_is_restored_and_its_job_runs_on() {
    let (world, pod, name) = with_a_job().await;
    let annotate = |name: &str, value| json!({"metadata": {"annotations": {name: value}}});
    let edits = [
        json!({"spec": {"holderIdentity": "someone/else"}}),
        json!({"metadata": {"labels": null}}),
        annotate("startline.dev/connection", "{"),
        merged(
            annotate("startline.dev/reserved-serials", "many"),
            json!({"spec": {"holderIdentity": ""}}),
        ),
        json!({"spec": {"holderIdentity": "a", "renewTime": "9999-12-31T23:59:59.000000Z"}}),
    ];
    let parts = ["/spec", "/metadata/labels", "/metadata/annotations/startline.dev~1connection"];

    is_restored(&world, "leases", &name, &parts, &edits).await;

    assert_ne!(world.running(world.queue(&["linux"])).await, pod);
}

#[tokio::test]
async fn a_busy_pods_labels_are_put_back_and_it_is_never_taken_for_lost() {
    let (world, pod, _) = with_a_job().await;
    let label = |name: &str, value: Value| json!({"metadata": {"labels": {name: value}}});
    let edits = [
        label("startline.dev/busy", Value::Null),
        label("startline.dev/busy", json!("false")),
        label("startline.dev/key", Value::Null),
        label("startline.dev/key", json!("0123456789abcdef")),
        json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": null}}}),
    ];
    let parts = ["/metadata/labels", "/metadata/annotations/karpenter.sh~1do-not-disrupt"];

    is_restored(&world, "pods", &pod, &parts, &edits).await;

    assert!(is_busy(&world.pod(&pod).await));
    assert_eq!(world.node.journal().created().len(), 1);
    let events = world.events_of("linux").await;
    assert!(events.iter().all(|event| event.starts_with("Normal")), "{events:?}");
}

#[tokio::test]
async fn an_edited_status_is_written_again() {
    let (world, ..) = with_a_job().await;
    world.status_shows("linux", json!({"busy": 1, "waiting": 0})).await;
    let edits = [
        json!({"status": {"conditions": []}}),
        json!({"status": {"busy": 7, "busyFor": {"other": 1}}}),
    ];
    let parts = ["/status/conditions/0/type", "/status/busy", "/status/busyFor"];
    is_restored(&world, "scalesets", "linux/status", &parts, &edits).await;
}

#[tokio::test]
async fn a_pod_whose_secret_was_deleted_before_it_started_is_replaced() {
    let world = World::setup().timing("configWait", "2s").start().await;
    world.add_set("linux", json!({})).await;
    world.node.set(Conduct::Creating);
    let job = world.queue(&["linux"]);
    let first = world.has_pods(1).await.remove(0);
    eventually("its Secret", async || world.get("secrets", &first).await).await;

    world.delete("secrets", &first).await;
    world.node.set(Conduct::Healthy);

    assert_ne!(world.running(job).await, first);
}

#[tokio::test]
async fn an_id_that_was_edited_on_a_pod_deregisters_no_other_runner() {
    let (world, busy, _) = with_a_job().await;
    world.add_set("linux", json!({"minRunners": 1})).await;
    let idle = world.idle_runners(1).await.remove(0);
    world.agent().terminate().await;
    let id = &world.pod(&busy).await["metadata"]["annotations"]["startline.dev/runner-id"];
    let edit = json!({"metadata": {"annotations": {"startline.dev/runner-id": id}}});
    world.patch("pods", &idle, &edit).await;

    world.apply_set("linux", json!({})).await;
    world.start_agent().await;

    world.pod_gone(&idle).await;
    eventually("one registration", async || world.github.runners().len() == 1).await;
    assert_eq!(
        world.github.calls_to("DELETE", &format!("/runners/{}?", id.as_str().unwrap())).len(),
        0
    );
}

#[tokio::test]
async fn runners_that_a_new_runner_namespace_leaves_behind_are_named_with_their_removal() {
    let (world, _, claim) = with_a_job().await;
    let move_to = async |namespace: &str| {
        world
            .install
            .upgrade(&json!({"runnerNamespace": namespace, "createRunnerNamespace": true}))
            .await;
        world.agent().terminate().await;
        world.start_agent().await;
    };
    let run_command = async |message: &str, verb: &str| {
        let command = message.split('`').find(|it| it.starts_with(&format!("kubectl {verb}")));
        world.cluster.kubectl(&Vec::from_iter(command.unwrap().split(' ').skip(1))).await.success();
    };
    let (second, third) = (format!("{}-second", world.name), format!("{}-third", world.name));

    move_to(&second).await;
    let message = world.problem("linux", "Maintained", "RunnersLeftBehind").await;
    assert_says(&message, &[&format!("kubectl delete leases -n {} {claim}", world.name)]);
    world.finish(&[world.github.jobs()[0].id]);
    run_command(&message, "delete").await;
    world.has_pods(0).await;
    world.is_true("linux", "Maintained").await;

    move_to(&third).await;
    let message = world.problem("linux", "Maintained", "RunnersLeftBehind").await;
    assert_says(&message, &[&format!("in namespace {second}")]);
    run_command(&message, "delete").await;
    run_command(&message, "annotate").await;
    world.is_true("linux", "Maintained").await;
}
