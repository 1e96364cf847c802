//! What the builder makes of a template. tests/charts shows the API server accepting it, and runs
//! the scripts.

use base64::{Engine, prelude::BASE64_STANDARD};
use startline_model::{Job, JobRef, Reason};

use super::*;

mod odd;
mod pairings;

const IN_CLUSTER: &str =
    "localhost,127.0.0.1,kubernetes.default,.svc,.cluster.local,$(KUBERNETES_SERVICE_HOST)";

/// A set's fields beyond the required ones, in YAML.
fn blueprint(yaml: &str) -> Result<Blueprint, Problem> {
    let required =
        "githubConfigUrl: https://github.com/acme\ngithubConfigSecret: github\nlabels: [linux]";
    Blueprint::new("linux", &serde_saphyr::from_str(&format!("{required}\n{yaml}")).unwrap())
}

fn key() -> SetKey {
    SetKey::parse("0123456789abcdef0123").unwrap()
}

fn pod(yaml: &str) -> Value {
    blueprint(yaml).unwrap().pod("pod-1", &key(), &OwnerReference::default())
}

fn with_runner(fields: &str) -> String {
    format!("template: {{spec: {{containers: [{{name: runner, {fields}}}]}}}}")
}

fn runner(yaml: &str) -> Value {
    named(&pod(yaml)["spec"]["containers"], "runner").clone()
}

fn all<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found: Vec<_> =
        list.as_array().unwrap().iter().filter(|item| item["name"] == name).collect();
    assert_eq!(found.len(), 1, "{name} in {list}");
    found[0]
}

fn secret(yaml: &str, jit_config: &str, proxy: &ProxySettings) -> Secret {
    blueprint(yaml).unwrap().secret(
        "pod-1",
        &key(),
        &OwnerReference::default(),
        &jit_config.into(),
        proxy,
    )
}

#[test]
fn no_template_gives_a_runner_that_reads_its_own_secret_and_has_no_token() {
    let spec = &pod("")["spec"];
    let runner = &spec["containers"][0];
    assert_eq!(runner["image"], DEFAULT_IMAGE);
    assert_eq!(runner["command"], json!(["/home/runner/run.sh"]));
    assert_eq!(
        named(&runner["env"], "ACTIONS_RUNNER_INPUT_JITCONFIG")["valueFrom"],
        json!({"secretKeyRef": {"name": "pod-1", "key": "jitconfig"}}),
    );
    assert_eq!(spec["restartPolicy"], "Never");
    assert_eq!(spec["terminationGracePeriodSeconds"], 432_000);
    assert_eq!(spec["automountServiceAccountToken"], false);
    assert_eq!(pod("")["metadata"]["annotations"][names::SAFE_TO_EVICT], "true");
}

#[test]
fn naming_a_service_account_leaves_the_token_to_it() {
    let spec = &pod("template: {spec: {serviceAccountName: irsa}}")["spec"];
    assert_eq!(spec.get("automountServiceAccountToken"), None);
}

#[test]
fn what_the_user_wrote_survives_also_where_we_do_not_know_it() {
    let pod = pod("
template:
  metadata: {creationTimestamp: null, annotations: {karpenter.sh/do-not-disrupt: true}}
  spec:
    terminationGracePeriodSeconds: 60
    fieldOfTomorrow: {a: 1}
    volumes:
    containers:
    - {name: cache, image: redis, another: [1]}
    - {name: runner, args: [--once], env: [{name: RUNNER_MANUALLY_TRAP_SIG, value: 0, third: x}]}");
    let spec = &pod["spec"];
    assert_eq!(pod["metadata"]["annotations"][names::DO_NOT_DISRUPT], "true");
    assert_eq!(spec["terminationGracePeriodSeconds"], 60);
    assert_eq!(spec["fieldOfTomorrow"], json!({"a": 1}));
    assert_eq!(spec["containers"][0], json!({"name": "cache", "image": "redis", "another": [1]}));
    assert_eq!(spec["containers"][1].get("command"), None);
    let own = json!({"name": "RUNNER_MANUALLY_TRAP_SIG", "value": "0", "third": "x"});
    assert_eq!(named(&spec["containers"][1]["env"], "RUNNER_MANUALLY_TRAP_SIG"), &own);
}

#[test]
fn a_mistake_names_its_field() {
    let templates = [
        ("{containers: []}", "containers: unknown field"),
        ("{metadata: {name: x}}", "metadata.name: unknown field"),
        (
            "{metadata: {labels: {startline.dev/busy: 'true'}}}",
            "metadata.labels: startline.dev/busy",
        ),
        ("{spec: {restartPolicy: OnFailure}}", "spec.restartPolicy: "),
        ("{spec: {containers: {name: runner}}}", "spec.containers: invalid type"),
        ("{spec: {containers: [{image: x}]}}", "spec.containers[0]: missing field `name`"),
        (
            "{spec: {containers: [{name: main}]}}",
            "spec.containers: no container is named `runner`, so \"main\"",
        ),
        ("{spec: {containers: [{name: runner, command: run.sh}]}}", "spec.containers[0].command: "),
        (
            "{spec: {containers: [{name: runner, env: [{name: ACTIONS_RUNNER_INPUT_JITCONFIG}]}]}}",
            "spec.containers[runner].env: ",
        ),
        (
            "{spec: {containers: [{name: runner, lifecycle: {preStop: {httpGet: {port: 1}}}}]}}",
            "spec.containers[runner].lifecycle.preStop: ",
        ),
        ("{spec: {os: {name: windows}}}", "spec.containers[runner].image: "),
    ];
    for (template, start) in templates {
        let problem = blueprint(&format!("template: {template}")).unwrap_err();
        assert_eq!(problem.reason, Reason::InvalidTemplate);
        assert!(problem.message.starts_with(&format!("spec.template.{start}")), "{problem}");
    }
    let fields = [
        ("containerMode: {type: docker}", "containerMode.type"),
        ("containerMode: {type: k8s, dind: {}}", "containerMode.dind"),
        (
            "containerMode: {type: dind, kubernetesModeWorkVolumeClaim: {}}",
            "containerMode.kubernetesModeWorkVolumeClaim",
        ),
        (
            "containerMode: {type: dind, dind: {registryMirror: mirror.test}}",
            "containerMode.dind.registryMirror",
        ),
        (
            "containerMode: {type: dind, dind: {image: a}}\ntemplate: {spec: {containers: [{name: dind, image: b}]}}",
            "containerMode.dind.image",
        ),
        ("containerMode: {type: dind}\ntemplate: {spec: {os: {name: windows}}}", "containerMode"),
        ("waitForNetwork: {timeout: '30'}", "waitForNetwork.timeout"),
        ("waitForNetwork: {url: --help}", "waitForNetwork.url"),
        (&format!("waitForNetwork: {{}}\n{}", with_runner("command: []")), "waitForNetwork"),
    ];
    for (yaml, field) in fields {
        let problem = blueprint(yaml).unwrap_err();
        assert_eq!(problem.reason, Reason::InvalidSpec);
        assert!(problem.message.starts_with(&format!("spec.{field}: ")), "{problem}");
    }
}

#[test]
fn the_hash_changes_exactly_when_the_pods_would() {
    let hash = |yaml: &str| blueprint(yaml).unwrap().hash().to_owned();
    let agents_ca = "githubServerTLS: {certificateFrom: {configMapKeyRef: {name: a, key: b}}}";
    for same in ["maxRunners: 3\npriority: 1", "template: {}", &with_runner("env: []"), agents_ca] {
        assert_eq!(hash(same), hash(""), "{same}");
    }
    assert_eq!(hash("containerMode: {type: ' K8s'}"), hash("containerMode: {type: kubernetes}"));
    assert_eq!(
        hash(&with_runner("tty: true, stdin: true")),
        hash(&with_runner("stdin: true, tty: true"))
    );
    assert_ne!(hash(&with_runner("image: other")), hash(""));
    assert_ne!(
        hash("proxy: {https: {url: 'http://a'}}"),
        hash("proxy: {https: {url: 'http://b'}}")
    );
    assert_eq!(pod("")["metadata"]["annotations"][names::TEMPLATE], hash(""));
}

#[test]
fn docker_is_a_native_sidecar_that_sees_the_runners_own_work_folder() {
    let pod = pod("
containerMode: {type: dind, dind: {image: mirror.test/dind, registryMirror: 'https://mirror.test', extraArgs: [--mtu=1400]}}
template:
  spec:
    securityContext: {runAsNonRoot: true}
    initContainers: [{name: login, image: tools}]
    containers:
    - {name: dind, env: [{name: DOCKER_GROUP_GID, value: '999'}]}
    - {name: runner, volumeMounts: [{name: scratch, mountPath: /home/runner/_work/}]}
    volumes: [{name: scratch, emptyDir: {medium: Memory}}]");
    let spec = &pod["spec"];
    assert_eq!(all(&spec["initContainers"], "name"), ["init-dind-externals", "dind", "login"]);
    assert_eq!(all(&spec["containers"], "name"), ["runner"]);
    assert_eq!(all(&spec["volumes"], "name"), ["scratch", "dind-sock", "dind-externals"]);
    assert_eq!(spec["initContainers"][0]["securityContext"]["runAsUser"], 1001);
    let daemon = &spec["initContainers"][1];
    assert_eq!(daemon["restartPolicy"], "Always");
    assert_eq!(daemon["image"], "mirror.test/dind");
    assert_eq!(
        daemon["args"].as_array().unwrap()[3..],
        ["--registry-mirror=https://mirror.test/", "--mtu=1400"]
    );
    assert_eq!(
        daemon["securityContext"],
        json!({"privileged": true, "runAsUser": 0, "runAsNonRoot": false})
    );
    assert_eq!(named(&daemon["env"], "DOCKER_GROUP_GID")["value"], "999");
    assert_eq!(all(&daemon["volumeMounts"], "name"), ["scratch", "dind-sock", "dind-externals"]);
}

#[test]
fn the_kubernetes_modes_have_hooks_and_a_token_and_say_so() {
    let claim = "containerMode: {type: kubernetes, kubernetesModeWorkVolumeClaim: {storageClassName: fast}}";
    let no_volume = "containerMode: {type: kubernetes-novolume}";
    let by_hand = with_runner(
        "env: [{name: ACTIONS_RUNNER_CONTAINER_HOOKS, value: /home/runner/k8s/index.js}]",
    );
    for (yaml, reads) in
        [(claim, true), (no_volume, true), (&by_hand, true), ("containerMode: {type: dind}", false)]
    {
        assert_eq!(blueprint(yaml).unwrap().reads_secrets(), reads, "{yaml}");
    }
    let spec = &pod(claim)["spec"];
    assert_eq!(spec["automountServiceAccountToken"], true);
    assert_eq!(spec["securityContext"]["fsGroup"], 1001);
    assert_eq!(
        named(&spec["volumes"], "work")["ephemeral"]["volumeClaimTemplate"]["spec"]["storageClassName"],
        "fast"
    );
    assert_eq!(pod(no_volume)["spec"].get("volumes"), None);
    assert_eq!(named(&runner(no_volume)["env"], "ACTIONS_RUNNER_IMAGE")["value"], DEFAULT_IMAGE);
}

#[test]
fn a_windows_runner_keeps_its_entrypoint_and_gets_a_guard_that_windows_can_run() {
    let pod = pod(r#"
template:
  spec:
    os: {name: windows}
    containers: [{name: runner, image: win, lifecycle: {preStop: {exec: {command: [bye.exe, "it's $x"]}}}}]"#);
    let runner = &pod["spec"]["containers"][0];
    let guard = &runner["lifecycle"]["preStop"]["exec"]["command"];
    assert_eq!(pod["spec"]["nodeSelector"]["kubernetes.io/os"], "windows");
    assert_eq!(runner.get("command"), None);
    assert_eq!(guard[0], "powershell.exe");
    assert!(guard[3].as_str().unwrap().ends_with("}; & 'bye.exe' 'it''s $x'"), "{guard}");
}

#[test]
fn the_proxy_and_the_ca_reach_the_runner_and_docker_through_the_pods_secret() {
    let yaml = "
containerMode: {type: dind}
proxy: {https: {url: 'http://proxy.test', credentialSecretRef: auth}, noProxy: [' a.test', '', $(B)]}
githubServerTLS: {certificateFrom: {configMapKeyRef: {name: ca, key: root.pem}}, runnerMountPath: /certs/}";
    let spec = &pod(yaml)["spec"];
    for container in [&spec["containers"][0], &spec["initContainers"][1]] {
        for name in ["https_proxy", "HTTPS_PROXY"] {
            let source = &named(&container["env"], name)["valueFrom"]["secretKeyRef"];
            assert_eq!(source, &json!({"name": "pod-1", "key": "https_proxy"}));
        }
        assert_eq!(
            named(&container["env"], "NO_PROXY")["value"],
            format!("a.test,$$(B),{IN_CLUSTER}")
        );
        assert!(!all(&container["env"], "name").contains(&"http_proxy"));
        assert!(all(&container["volumeMounts"], "name").contains(&"github-server-tls-cert"));
    }
    assert_eq!(
        all(&runner(yaml)["volumeMounts"], "mountPath")[2..],
        ["/certs/root.pem", "/certs/root.pem.crt"]
    );
    let volume = json!({"secretName": "pod-1", "items": [{"key": "ca.crt", "path": "root.pem"}]});
    assert_eq!(named(&spec["volumes"], "github-server-tls-cert")["secret"], volume);

    let proxy = ProxySettings {
        ca_pem: Some("PEM".into()),
        http_proxy: None,
        https_proxy: Some("http://u:p@proxy.test".into()),
    };
    let data = secret(yaml, "config", &proxy).data.unwrap();
    assert_eq!(data.keys().collect::<Vec<_>>(), ["ca.crt", "https_proxy", "jitconfig"]);
    assert_eq!(data["https_proxy"].0, b"http://u:p@proxy.test");
}

#[test]
fn the_users_own_proxy_variable_wins_in_either_case() {
    let own = with_runner("env: [{name: HTTPS_PROXY, value: own}]");
    let runner = runner(&format!("proxy: {{https: {{url: 'http://proxy.test'}}}}\n{own}"));
    assert!(!all(&runner["env"], "name").contains(&"https_proxy"));
    assert_eq!(named(&runner["env"], "HTTPS_PROXY")["value"], "own");
}

#[test]
fn the_runner_is_told_not_to_update_itself() {
    let encode = |value: Value| BASE64_STANDARD.encode(value.to_string());
    let decode = |text: &[u8]| {
        serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text).unwrap()).unwrap()
    };
    let config = |settings| encode(json!({".runner": encode(settings), ".credentials": "e30="}));
    let stored = |config: &str| {
        secret("", config, &ProxySettings::default()).data.unwrap()["jitconfig"].0.clone()
    };

    let files = decode(&stored(&config(json!({"AgentId": "7", "disableUpdate": "False"}))));
    assert_eq!(files[".credentials"], "e30=");
    let settings = decode(files[".runner"].as_str().unwrap().as_bytes());
    assert_eq!(settings, json!({"AgentId": "7", "DisableUpdate": true}));
    for untouched in [config(json!({"DisableUpdate": "True"})), "a form of tomorrow".into()] {
        assert_eq!(stored(&untouched), untouched.as_bytes());
    }
}

#[test]
fn a_busy_pod_names_its_job_in_labels_that_are_valid_whatever_the_name() {
    let job = Job {
        repository: "acme/web".into(),
        workflow: Some("ビルド\u{1b}".into()),
        name: Some(format!("🚀 Test (arm64, {}_ tail)", "x".repeat(51))),
        ..Job::default()
    };
    let patch = busy_patch(Some((&JobRef { host: "github.com".into(), id: u64::MAX }, &job)));
    let (labels, annotations) = (&patch["metadata"]["labels"], &patch["metadata"]["annotations"]);
    assert_eq!(labels[names::REPOSITORY], "acme.web");
    assert_eq!(labels[names::WORKFLOW], "");
    assert_eq!(labels[names::JOB], format!("Test-arm64-{}", "x".repeat(51)));
    assert_eq!(labels[names::JOB_ID], "18446744073709551615");
    assert_eq!(annotations[names::REPOSITORY], "acme/web");
    assert_eq!(annotations[names::WORKFLOW], "ビルド ");
    assert_eq!(annotations[names::SAFE_TO_EVICT], "false");
    assert_eq!(busy_patch(None)["metadata"]["labels"], json!({names::BUSY: "true"}));
}
