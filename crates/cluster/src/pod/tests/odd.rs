//! The CRD admits any object as a template, so the builder meets every shape.

use super::*;

/// Has every field that the builder reads.
const TEMPLATE: &str = "
metadata: {labels: {a: b}, annotations: {a: b}}
spec:
  os: {name: linux}
  nodeSelector: {kubernetes.io/os: linux}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]}]
  securityContext: {runAsUser: 5, runAsNonRoot: true, supplementalGroups: [1]}
  serviceAccountName: own
  terminationGracePeriodSeconds: 1
  initContainers: [{name: init-dind-externals}, {name: mesh, restartPolicy: Always}]
  containers:
  - {name: dind, args: [dockerd, '--host=unix:///run/d/d.sock'], env: [{name: DOCKER_GROUP_GID, value: '7'}]}
  - name: runner
    image: own
    command: [run.sh]
    lifecycle: {preStop: {exec: {command: [bye]}}}
    env:
    - {name: DOCKER_HOST, value: 'unix:///run/d/d.sock'}
    - {name: RUNNER_TOOL_CACHE, value: /tools}
    - {name: SSL_CERT_DIR, value: /certs}
    - {name: no_proxy, valueFrom: {secretKeyRef: {name: a}}}
    volumeMounts:
    - {name: work, mountPath: /home/runner/_work, subPathExpr: $(DOCKER_HOST)}
    - {name: dind-sock, mountPath: /run/d, readOnly: true}
  volumes: [{name: work, persistentVolumeClaim: {claimName: a}}]";

const REST: &str = "
proxy: {https: {url: 'http://proxy.test'}, noProxy: [a]}
githubServerTLS: {certificateFrom: {configMapKeyRef: {name: a, key: b}}, runnerMountPath: /run/d}
waitForNetwork: {}
githubConfigUrl: https://github.com/acme
githubConfigSecret: github
labels: [linux]";

fn pointers(value: &Value, path: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(k, v)| (k.replace('/', "~1"), v)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(i, v)| (i.to_string(), v)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, it)| pointers(it, &format!("{path}/{key}")));
    below.chain([path.to_owned()]).collect()
}

#[test]
fn any_value_in_any_place_gives_a_pod_or_a_problem() {
    let template: Value = serde_saphyr::from_str(TEMPLATE).unwrap();
    let mut spec: ScaleSetSpec = serde_saphyr::from_str(REST).unwrap();
    let shapes = json!([null, true, -1, u64::MAX, 0.5, [], [null], {}, {"name": "runner"}]);
    let texts = json!(["", "/", "é\0", "runner", "dind", "windows", "unix://", "-H", "--host=tcp"]);
    let odd: Vec<_> = [&shapes, &texts].into_iter().flat_map(|it| it.as_array().unwrap()).collect();
    let (mut pods, mut problems) = (0, 0);
    for mode in ["dind", "kubernetes"] {
        spec.container_mode = serde_json::from_value(json!({"type": mode})).unwrap();
        for pointer in pointers(&template, "") {
            for value in &odd {
                let changed = spec.template.insert(template.clone());
                *changed.pointer_mut(&pointer).unwrap() = (*value).clone();
                match Blueprint::new("linux", &spec) {
                    Ok(blueprint) => {
                        let pod = blueprint.pod("pod-1", &key(), &OwnerReference::default());
                        let text = pod["spec"]["containers"].to_string();
                        assert!(text.contains("jitconfig"), "{value} at {pointer}");
                        pods += 1;
                    }
                    Err(problem) => {
                        assert!(problem.message.starts_with("spec."), "{problem}");
                        problems += 1;
                    }
                }
            }
        }
    }
    assert!(pods > 1000 && problems > 500, "{pods} pods, {problems} problems");
}

#[test]
fn the_longest_list_that_an_object_can_hold_takes_no_time() {
    let hosts: Vec<_> = (0..100_000).map(|number| format!("h{number}")).collect();
    let mut spec: ScaleSetSpec = serde_saphyr::from_str(REST).unwrap();
    spec.proxy.as_mut().unwrap().no_proxy = hosts;
    let began = std::time::Instant::now();
    Blueprint::new("linux", &spec).unwrap();
    assert!(began.elapsed().as_secs() < 20, "{:?}", began.elapsed());
}
