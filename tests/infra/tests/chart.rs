//! charts/startline on a real API server. `make e2e` runs its pods.

use serde_json::{Value, json};
use startline_harness::{
    Cluster, Install, Namespace, Output, command, merged, run, scratch_file, tool,
};

fn everything() -> Value {
    json!({
        "webhook": {
            "enabled": true,
            "secret": {"name": "webhook"},
            "ingress": {"enabled": true, "host": "ci.example.com", "tlsSecretName": "tls"},
        },
        "sweeper": {"enabled": true, "githubSecrets": ["first", "second"]},
        "history": {"enabled": true},
    })
}

async fn install(values: Value) -> Install {
    Install::with_values(Namespace::new(&Cluster::shared().await).await, &values).await
}

async fn render(settings: &str) -> Output {
    let mut helm = command(tool("helm"));
    helm.args(["template", "charts/startline", "--set=image.repository=registry:5000/startline"]);
    helm.args(["--set", settings]);
    run(helm).await
}

/// The pod templates of the agent, the webhook, the sweeper, the history and the drain hook.
async fn pod_templates(install: &Install) -> Vec<Value> {
    let hooks = install.helm(&["get", "hooks", Install::RELEASE]).await.success();
    let hooks = scratch_file("hooks.yaml", hooks);
    install.kubectl(&["create", "-f", hooks.to_str().expect("UTF-8")]).await.success();
    let mut owners = [install.list("deployments").await, install.list("jobs").await].concat();
    owners
        .extend(install.list("cronjobs").await.iter().map(|it| it["spec"]["jobTemplate"].clone()));
    owners.extend(install.list("statefulsets").await);
    assert_eq!(owners.len(), 5);
    owners.iter().map(|owner| owner["spec"]["template"].clone()).collect()
}

#[tokio::test]
async fn shared_settings_reach_every_pod_and_each_passes_restricted_pod_security() {
    let shared = json!({
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "podLabels": {"team": "ci", "app.kubernetes.io/component": "must not win"},
        "extraEnv": [{"name": "EXTRA", "value": "1"}],
        "extraVolumes": [{"name": "extra", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    });
    let install = install(merged(everything(), shared.clone())).await;
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    install.kubectl(&["label", "namespace", &install.name, restricted]).await.success();

    for template in pod_templates(&install).await {
        let (spec, container) = (&template["spec"], &template["spec"]["containers"][0]);
        let last = |list: &Value| list.as_array().and_then(|list| list.last()).cloned();
        assert_eq!(spec["imagePullSecrets"], shared["imagePullSecrets"]);
        assert_eq!(spec["tolerations"], shared["tolerations"]);
        assert_eq!(spec["nodeSelector"]["pool"], "system");
        assert_eq!(template["metadata"]["labels"]["team"], "ci");
        assert_eq!(last(&container["env"]), last(&shared["extraEnv"]));
        assert_eq!(last(&container["volumeMounts"]), last(&shared["extraVolumeMounts"]));
        let head =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": container["name"]}});
        install.apply(&merged(template, head)).await;
    }
}

#[tokio::test]
async fn nobody_has_rights_beyond_their_part() {
    let runners = Namespace::new(&Cluster::shared().await).await;
    let home = install(merged(everything(), json!({"runnerNamespace": runners.name}))).await;
    for (account, action, place, answer) in [
        ("agent", "create pods", &runners, "yes"),
        ("agent", "create pods", &home, "no"),
        ("agent", "get secrets", &runners, "no"),
        ("agent", "patch deployments/startline-agent --subresource=scale", &home, "no"),
        ("drain", "patch deployments/startline-agent --subresource=scale", &home, "yes"),
        ("drain", "patch deployments/startline-webhook --subresource=scale", &home, "no"),
        ("webhook", "patch scaletargets", &home, "yes"),
        ("webhook", "patch scalesets", &home, "no"),
        ("webhook", "get secrets", &home, "no"),
        ("sweeper", "patch configmaps/startline-sweeper", &home, "yes"),
        ("sweeper", "patch configmaps/other", &home, "no"),
        ("history", "watch scaletargets", &home, "yes"),
        ("history", "patch scaletargets", &home, "no"),
        ("history", "get secrets", &home, "no"),
    ] {
        let question = format!(
            "auth can-i {action} --as=system:serviceaccount:{}:startline-{account}",
            home.name
        );
        let reply = place.kubectl(&question.split(' ').collect::<Vec<_>>()).await;
        assert_eq!(reply.stdout.trim(), answer, "{question}");
    }
}

#[tokio::test]
async fn releases_of_one_name_share_a_runner_namespace_and_leave_it_separately() {
    let runners = Namespace::new(&Cluster::shared().await).await;
    let values = merged(everything(), json!({"runnerNamespace": runners.name}));
    let (first, _second) = (install(values.clone()).await, install(values).await);
    assert_eq!(runners.list("rolebindings").await.len(), 2);
    first.helm(&["uninstall", Install::RELEASE, "--no-hooks"]).await.success();
    assert_eq!(runners.list("rolebindings").await.len(), 1);
}

#[tokio::test]
async fn an_upgrade_keeps_the_sweepers_cursors() {
    let install = install(json!({})).await;
    install.patch("configmaps", "startline-sweeper", &json!({"data": {"cursor": "7"}})).await;
    install.upgrade(&everything()).await;
    let memory = install.get("configmaps", "startline-sweeper").await.expect("the ConfigMap");
    assert_eq!(memory["data"]["cursor"], "7");
}

#[tokio::test]
async fn values_arrive_as_they_were_meant() {
    let digest = format!("sha256:{}", "a".repeat(64));
    for (settings, expected) in [
        // The chart in the repository must name the tag that a release gives the image.
        ("image.tag=", concat!("startline:", env!("CARGO_PKG_VERSION"), "\"")),
        ("image.tag=20260101", "startline:20260101\""),
        (&format!("image.tag=1,image.digest={digest}"), &format!("startline@{digest}\"")),
        ("maxRunners=0", "STARTLINE_MAX_RUNNERS value: \"0\""),
        ("history.enabled=true,history.prices.gibHour=0", "STARTLINE_PRICE_GIB_HOUR value: \"0\""),
        ("history.enabled=true,history.prices.coreHour=0.05", "PRICE_CORE_HOUR value: \"0.05\""),
        ("history.enabled=true,history.database.secretName=db", r#"{name: "db", key: "url"}"#),
        ("agent.timing.stallAfter=1h30m", "STARTLINE_STALL_AFTER value: \"1h30m\""),
    ] {
        let manifests = render(settings).await.success();
        let words: Vec<_> = manifests.split_whitespace().collect();
        assert!(words.join(" ").contains(expected), "{settings} does not give {expected}");
    }
}

#[tokio::test]
async fn a_mistake_is_refused_by_name() {
    for (settings, expected) in [
        ("image.repository=", "docker build"),
        ("image.repository=startline:1", "move that part to image.tag"),
        ("maxRuners=5", "maxRuners"),
        ("agent.timing.stallAfter=5", "stallAfter"),
        ("runnerNamespace=Runners", "runnerNamespace"),
        ("createRunnerNamespace=true", "needs a runnerNamespace"),
        ("webhook.enabled=true", "needs webhook.secret.name"),
        ("webhook.ingress.enabled=true", "needs webhook.enabled"),
        ("sweeper.enabled=true", "needs sweeper.githubSecrets"),
    ] {
        let error = render(settings).await.failure();
        assert!(error.contains(expected), "{settings}: {error}");
    }
}
