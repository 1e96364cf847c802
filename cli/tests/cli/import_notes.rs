//! `startline import` says what it does not carry over. tests/charts compares its pods with ARC's.

use serde_json::{Value, json};
use startline_harness::{Cluster, Namespace, Output, eventually, merged, run, scratch_file};

use crate::{assert_has, ended, startline, startline_in};

const ROLE: &str = "eks.amazonaws.com/role-arn";

async fn import(objects: &[Value], more: &[&str]) -> Output {
    let mut import = startline(&["import", "-o", "json"]);
    import.arg(scratch_file("arc.json", json!(objects).to_string())).args(more);
    run(import).await
}

fn sets(output: &Output) -> Vec<Value> {
    let mut list: Value =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    serde_json::from_value(list["items"].take()).unwrap()
}

/// A set `linux` for the organization that has its namespace's name.
fn runner_set(namespace: &str, pod: Value) -> Value {
    let pod = merged(json!({"containers": [{"name": "runner"}]}), pod);
    json!({
        "apiVersion": "actions.github.com/v1alpha1", "kind": "AutoscalingRunnerSet",
        "metadata": {"name": "linux", "namespace": namespace},
        "spec": {"githubConfigUrl": format!("github.com/{namespace}"), "githubConfigSecret": "github-app", "template": {"spec": pod}},
    })
}

#[tokio::test]
async fn teams_keep_their_namespaces_and_names_that_would_clash_are_reported() {
    let pod = json!({
        "imagePullSecrets": [{"name": "registry"}],
        "volumes": [{"name": "a", "configMap": {"name": "settings"}}],
    });
    let own = merged(pod.clone(), json!({"serviceAccountName": "only-here"}));
    let teams = [runner_set("team-a", pod), runner_set("team-b", own)];
    let places =
        |output: &Output| Vec::from_iter(sets(output).iter().map(|set| set["metadata"].clone()));
    let place = |namespace, name| json!({"namespace": namespace, "name": name});

    let apart = import(&teams, &[]).await;
    assert_eq!(places(&apart), [place("team-a", "linux"), place("team-b", "linux")]);
    let together = import(&teams, &["--into", "CI"]).await;
    assert_eq!(places(&together), [place("ci", "linux"), place("ci", "team-b-linux")]);
    for (output, code) in [(apart, 0), (together, 1)] {
        let said = ended(output, code);
        let clashes = said.lines().filter_map(|line| {
            line.strip_prefix("Names clash: team-a and team-b each have their own ")?
                .split(';')
                .next()
        });
        assert_eq!(
            Vec::from_iter(clashes),
            ["ConfigMap settings", "Secret github-app", "Secret registry"]
        );
    }
    assert!(!ended(import(&teams[..1], &["--into", "ci"]).await, 0).contains("clash"));
}

fn account(namespace: &str, annotations: Value) -> Value {
    let metadata = json!({"name": "linux-gha-rs-no-permission", "namespace": namespace, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
}

#[tokio::test]
async fn an_account_with_an_iam_role_is_kept_and_any_other_is_named() {
    let name = "linux-gha-rs-no-permission";
    let set = |namespace: &str| runner_set(namespace, json!({"serviceAccountName": name}));
    let kept =
        |output: &Output| sets(output)[0]["spec"]["template"]["spec"]["serviceAccountName"] == name;
    let with_role = |namespace: &str| account(namespace, json!({ROLE: "arn:aws:iam::1:role/a"}));

    for other in
        [account("ci", json!({"meta.helm.sh/release-name": "linux"})), with_role("elsewhere")]
    {
        let output = import(&[set("ci"), other], &[]).await;
        assert!(!kept(&output));
        assert_has(&output.stderr, &[&format!("{name} is left out"), "IAM role"]);
    }

    // Another test imports all of the shared cluster.
    let ci = Namespace::new(&Cluster::private(&[]).await).await;
    let open = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"metadata": {"name": "autoscalingrunnersets.actions.github.com"}, "spec": {
        "group": "actions.github.com", "scope": "Namespaced",
        "names": {"kind": "AutoscalingRunnerSet", "plural": "autoscalingrunnersets"},
        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": open}],
    }});
    ci.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd)
        .await
        .unwrap();
    let path =
        format!("/apis/actions.github.com/v1alpha1/namespaces/{}/autoscalingrunnersets", ci.name);
    eventually("ARC's kind", async || ci.request("POST", &path, &set(&ci.name)).await.ok()).await;
    ci.apply(&with_role(&ci.name)).await;
    let mut deep = set(&ci.name);
    deep["metadata"]["name"] = "deep".into();
    deep["spec"]["template"] = (0..200).fold(json!(1), |inner, _| json!([inner]));
    // The reply is too deep for this test's client too.
    _ = ci.request("POST", &path, &deep).await;

    let live = run(startline_in(&ci, &["import", "-o", "json"])).await;
    assert_has(&live.stderr, &["/deep is left out: spec.template"]);
    for output in [import(&[with_role("ci"), set("ci")], &[]).await, live] {
        assert!(kept(&output));
        assert_has(&output.stderr, &[&format!("{name} is kept"), ROLE, "release deletes it"]);
    }
}

#[tokio::test]
async fn a_release_rather_than_a_resource_gets_what_to_do_with_it() {
    let object = |kind, spec| json!({"kind": kind, "metadata": {"name": "arc"}, "spec": spec});
    let chart = |name| json!({"chart": {"spec": {"chart": name}}});
    let values = json!({"githubConfigUrl": "github.com/acme", "githubConfigSecret": {"github_token": "hush"}});
    for (document, code, advice) in [
        (
            object("HelmRelease", chart("gha-runner-scale-set")),
            1,
            "at the startline-scale-set chart",
        ),
        (
            object("HelmRelease", json!({"chartRef": {"name": "a"}, "values": values})),
            1,
            "spec.chartRef",
        ),
        (
            object("Application", json!({"source": {"chart": "gha-runner-scale-set"}})),
            1,
            "its source",
        ),
        (
            object("HelmRelease", chart("gha-runner-scale-set-experimental")),
            1,
            "experimental chart; run",
        ),
        (object("HelmRelease", chart("gha-runner-scale-set-controller")), 2, "to read the cluster"),
        (
            json!({"auth": {"url": "github.com/acme", "githubToken": "hush"}}),
            2,
            "helm get manifest",
        ),
    ] {
        let mut import = startline(&["import"]);
        import.arg(scratch_file("release.json", document.to_string()));
        let said = ended(run(import).await, code);
        assert!(said.contains(advice) && !said.contains("hush"), "{advice}: {said}");
    }
}

/// The pointer to each map in a value.
fn maps(value: &Value, pointer: String) -> Vec<String> {
    let fields =
        value.as_object().into_iter().flatten().map(|(key, it)| (key.replace('/', "~1"), it));
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(at, it)| (at.to_string(), it));
    let below = fields.chain(items).flat_map(|(key, it)| maps(it, format!("{pointer}/{key}")));
    Vec::from_iter(below).into_iter().chain(value.is_object().then_some(pointer)).collect()
}

#[tokio::test]
async fn a_field_in_any_place_is_carried_over_or_named() {
    let files = [include_str!("arc/scale-set.yaml"), include_str!("arc/legacy.yaml")].join("---\n");
    let mut all = Value::Array(serde_saphyr::from_multiple(&files).unwrap());
    let metadata = json!({"labels": {"a": "b"}, "annotations": {"a": "b"}});
    let more = json!({"metadata": metadata, "spec": {
        "githubServerTLS": {"certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "pem"}}},
        "proxy": {"http": {"credentialSecretRef": "without-a-url"}},
        "ephemeralRunnerSetMetadata": metadata, "ephemeralRunnerMetadata": metadata,
    }});
    all[0] = merged(all[0].take(), more);
    // These are left out as a whole, by name.
    let is_inside_named = |it: &String| {
        it.contains("listenerTemplate") || it.contains("metrics") || it.contains("selector")
    };
    let places: Vec<_> =
        maps(&all, String::new()).into_iter().filter(|it| !is_inside_named(it)).collect();
    for (number, place) in places.iter().enumerate() {
        all.pointer_mut(place).unwrap()[format!("field{number}x")] = "set".into();
    }

    let output = import(all.as_array().unwrap(), &[]).await;
    assert_eq!(sets(&output).len(), 3, "{}", output.stderr);
    let said = output.stdout + &output.stderr;
    let silent =
        places.iter().enumerate().filter(|(number, _)| !said.contains(&format!("field{number}x")));
    assert_eq!(Vec::from_iter(silent.map(|(_, place)| place)), [""; 0]);
    assert_has(
        &said,
        &[
            "spec.listenerTemplate",
            "spec.metrics",
            "spec.selector",
            "spec.serviceName",
            "http.credentialSecretRef is left out",
        ],
    );
}

#[tokio::test]
async fn dockers_daemon_still_starts_after_the_init_containers() {
    let init = json!([{"name": "configure", "image": "tools"}]);
    let by_hand =
        json!({"initContainers": init, "containers": [{"name": "dind"}, {"name": "runner"}]});
    let older = json!({"kind": "RunnerDeployment", "metadata": {"name": "old"},
        "spec": {"template": {"spec": {"organization": "acme", "initContainers": init}}}});
    for set in sets(&import(&[runner_set("ci", by_hand), older], &[]).await) {
        assert_eq!(
            set["spec"]["template"]["spec"]["initContainers"],
            json!([init[0], {"name": "dind"}])
        );
    }
}

#[tokio::test]
async fn a_credential_that_goes_with_arcs_release_is_named() {
    let mut set = runner_set("ci", json!({}));
    assert!(!import(&[set.clone()], &[]).await.stderr.contains("deletes the Secret"));
    set["metadata"]["annotations"] =
        json!({"actions.github.com/cleanup-github-secret-name": "github-app"});
    assert_has(&import(&[set], &[]).await.stderr, &["deletes the Secret github-app"]);
}
