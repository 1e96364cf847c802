//! Whatever the API server admits, the agent, the functions and the command survive.

use fastrand::Rng;
use serde_json::{Value, json};
use startline_harness::{
    Cluster, World, binary, command, eventually, merged, name_of, run, scale_set, schema,
    scratch_dir,
};

use crate::assert_says;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const TOO_LATE: &str = "9999-12-31T23:59:59Z";

async fn crd(world: &World, plural: &str) -> Value {
    world.request("GET", &format!("{CRDS}/{plural}.startline.dev"), &Value::Null).await.unwrap()
}

async fn schema_of(world: &World, plural: &str) -> Value {
    crd(world, plural).await["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        .take()
}

fn target(name: &str, spec: Value) -> Value {
    let (version, metadata) = ("startline.dev/v1alpha1", json!({"name": name}));
    json!({"apiVersion": version, "kind": "ScaleTarget", "metadata": metadata, "spec": spec})
}

/// A new agent reads all that is there, and the webhook its sets. A job of a sound set runs.
async fn the_rest_works(world: &World) {
    world.agent().terminate().await;
    world.start_agent().await;
    world.webhook.refresh_sets().await;
    world.running(world.queue(&["linux"])).await;

    let secret = scratch_dir("github-secret");
    for (key, value) in [
        ("github_token", world.github.admin_token()),
        ("github_config_url", "https://github.com/acme".into()),
        ("github_api_url", world.github.api_url()),
    ] {
        std::fs::write(secret.join(key), value).unwrap();
    }
    let mut sweeper = command(binary("startline-sweeper"));
    sweeper.env("KUBECONFIG", world.install.function_kubeconfig());
    sweeper.env("STARTLINE_NAMESPACES", &world.name).env("STARTLINE_GITHUB_SECRET_DIRS", &secret);
    run(sweeper).await.success();

    let job = world.github.jobs()[0].id.to_string();
    for (arguments, says) in
        [(&["status"][..], "linux"), (&["doctor"], "linux"), (&["explain", &job], "Running")]
    {
        let mut startline = command(binary("startline"));
        startline.env("KUBECONFIG", world.cluster.admin_kubeconfig());
        startline.args(arguments).args(["-n", &world.name]);
        let output = run(startline).await;
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
        assert!(output.stdout.contains(says) && !output.stdout.contains('\u{1b}'), "{output:?}");
    }
}

#[tokio::test]
async fn an_object_that_cannot_be_decoded_is_named_and_stops_nothing_else() {
    let world = World::setup().on(&Cluster::private(&[]).await).start().await;
    for set in ["linux", "odd"] {
        world.add_set(set, json!({})).await;
    }
    let (job, too_large) = (world.queue(&["odd"]), json!({"priority": 9_999_999_999_u64}));
    let pod = world.running(job).await;
    let refusal = world.try_apply(&scale_set(&world.github, "odd", too_large.clone())).await;
    assert_says(&refusal.unwrap_err().to_string(), &["spec.priority", "2147483647"]);

    // The released CRDs have no such bounds, and Helm never upgrades a CRD.
    for (plural, field, schema) in [
        ("scalesets", "priority", json!({"type": "integer", "format": "int32"})),
        ("scaletargets", "queued/properties/at", json!({"type": "string", "format": "date-time"})),
    ] {
        let mut released = crd(&world, plural).await;
        let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
        *released.pointer_mut(&format!("{spec}/{field}")).unwrap() = schema;
        world.request("PUT", &format!("{CRDS}/{plural}.startline.dev"), &released).await.unwrap();
    }
    let queued = json!({"repository": "acme/api", "labels": ["nowhere"], "at": TOO_LATE});
    for odd in [
        scale_set(&world.github, "odd", too_large),
        target("github.com-7", json!({"host": "github.com", "jobId": 7, "queued": queued})),
    ] {
        eventually("the old schema", async || world.try_apply(&odd).await).await;
    }
    let stamp = json!([{"manager": "a", "operation": "Update", "apiVersion": "v1", "time": TOO_LATE,
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {}}}}]);
    world.patch("secrets", "github", &json!({"metadata": {"managedFields": stamp}})).await;
    let renewed = json!({"spec": {"acquireTime": "9999-12-31T23:59:59.000000Z"}});
    world.patch("leases", "startline-agent", &renewed).await;

    the_rest_works(&world).await;

    assert_says(
        &world.problem("odd", "Ready", "InvalidSpec").await,
        &["spec.priority", "9999999999"],
    );
    world.event("github.com-7", &["Warning ObjectUnreadable", "spec.queued"]).await;
    let metrics = world.agent().get("/metrics").await.1;
    assert_says(&metrics, &[r#"startline_unreadable_objects{kind="ScaleSet"} 1"#]);
    world.github.finish(job);
    world.succeeded(&[job]).await;
    world.pod_gone(&pod).await;
}

/// A sound set with a few generated fields, so that each is read and not only the first.
fn generated_set(world: &World, name: &str, schema: &Value, rng: &mut Rng) -> Value {
    let mut spec = schema::value_of(schema, rng);
    spec.as_object_mut().unwrap().retain(|_, _| rng.u8(..3) == 0);
    // It reaches only the double, and starts one pod at most.
    let tame = json!({"githubApiUrl": world.github.api_url(), "maxRunners": 1, "minRunners": null});
    let has_no_bounds = spec["schedules"].is_array() || spec["proxy"].is_object();
    let secret = has_no_bounds
        .then(|| json!({"githubConfigSecret": "missing", "additionalGithubConfigSecrets": null}));
    let mut set = scale_set(&world.github, name, spec);
    set["spec"] = merged(set["spec"].take(), secret.unwrap_or(tame));
    set
}

#[tokio::test]
async fn whatever_the_schemas_admit_is_survived() {
    // A generated set or status may have snapshots, for which the agent needs its right.
    let world = World::setup().value("caches", json!({"snapshots": true})).start().await;
    world.add_set("linux", json!({})).await;
    world.running(world.queue(&["linux"])).await;
    let (sets, targets) =
        (schema_of(&world, "scalesets").await, schema_of(&world, "scaletargets").await);
    let mut rng = Rng::with_seed(12);

    // The CRDs' rules refuse some, so each is tried a few times.
    for index in 0..40 {
        let name = format!("odd-{index}");
        for _ in 0..20 {
            if world.try_apply(&generated_set(&world, &name, &sets["spec"], &mut rng)).await.is_ok()
            {
                break;
            }
        }
        let status = json!({"status": schema::value_of(&sets["status"], &mut rng)});
        _ = world
            .request("PATCH", &format!("{}/{name}/status", world.path("scalesets")), &status)
            .await;
        for _ in 0..20 {
            let mut spec = schema::value_of(&targets["spec"], &mut rng);
            if index % 4 != 0 {
                spec = merged(spec, json!({"host": "github.com", "jobId": index}));
            }
            if world.try_apply(&target(&format!("github.com-{index}"), spec)).await.is_ok() {
                break;
            }
        }
    }
    let (sets, targets) = (world.list("scalesets").await, world.list("scaletargets").await);
    assert_eq!((sets.len(), targets.len()), (41, 41));

    the_rest_works(&world).await;

    for set in sets.iter().map(name_of) {
        eventually(&format!("{set} to say whether it is ready"), async || {
            let status = world.status(&set).await;
            if status["conditions"][0]["type"] == "Ready" { Ok(()) } else { Err(status) }
        })
        .await;
    }
}
