//! Whole pods, beside those that ARC 0.14 makes. Each file in arc/ is a [`Case`].
//!
//! A pod is taken apart into *parts*, such as `runner env HOME`. The parts that differ must be exactly
//! those that the case lists, and both the manual and what the user is shown must name each.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use startline_chart_tests::{CHART, claim, namespace, pod_of, read};
use startline_harness::{binary, command, merged, repository, run, scratch_file};

const JIT_VARIABLE: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";

/// What ARC's chart puts on its resource, and its controller hands down.
const CHARTS_LABELS: [&str; 8] = [
    "actions.github.com/scale-set-name",
    "app.kubernetes.io/component",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/name",
    "app.kubernetes.io/part-of",
    "app.kubernetes.io/version",
    "helm.sh/chart",
];
const CONTROLLERS_LABELS: [&str; 3] =
    ["actions.github.com/organization", "actions-ephemeral-runner", "pod-template-hash"];
const CONTROLLERS_ANNOTATIONS: [&str; 2] =
    ["actions.github.com/patch-id", "actions.github.com/runner-group-name"];

/// The differences of every pod, beside the labels and annotations above.
const USUAL: [&str; 11] = [
    "labels startline.dev/key",
    "labels startline.dev/scale-set",
    "annotations startline.dev/template",
    "annotations cluster-autoscaler.kubernetes.io/safe-to-evict",
    "annotations kubectl.kubernetes.io/default-container",
    "terminationGracePeriodSeconds",
    "runner lifecycle preStop",
    "runner env RUNNER_PERFLOG",
    "runner env RUNNER_MANUALLY_TRAP_SIG",
    "runner env GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT",
    "runner env ACTIONS_RUNNER_INPUT_JITCONFIG",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    /// For either chart, beside the required ones.
    values: Value,
    /// What ARC's chart makes of them, but for the template's spec, which is in the pod.
    resource: Value,
    /// What ARC's controller makes of that, but for ARC's own labels and annotations.
    pod: Value,
    /// Those of [`USUAL`] that do not differ here.
    same: Vec<String>,
    /// The other parts that differ, by either way or by one. A part is named by its last word, or by
    /// the words after a ` = `.
    both: Vec<String>,
    chart: Vec<String>,
    import: Vec<String>,
    /// What is not in the pod, and must be named all the same.
    mentions: Vec<String>,
}

fn cases() -> Vec<(String, Case)> {
    let files = std::fs::read_dir(repository().join("tests/charts/arc")).unwrap();
    let case = |file: std::path::PathBuf| {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let case = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap());
        (name.clone(), case.unwrap_or_else(|error| panic!("{name}: {error}")))
    };
    let cases: Vec<_> = files.map(|file| case(file.unwrap().path())).collect();
    assert!(!cases.is_empty());
    cases
}

fn required() -> Value {
    json!({"githubConfigUrl": "https://github.com/acme", "githubConfigSecret": "github"})
}

fn map_of(keys: &[&str]) -> Value {
    keys.iter().map(|key| (*key, "arc")).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[derive(Default)]
struct Parts {
    values: BTreeMap<String, Value>,
    orders: BTreeMap<String, Vec<String>>,
}

impl Parts {
    fn of(pod: &Value) -> Self {
        let mut parts = Self::default();
        let metadata = &pod["metadata"];
        parts.add(
            "",
            &json!({"labels": metadata["labels"], "annotations": metadata["annotations"]}),
        );
        parts.add("", &pod["spec"]);
        parts
    }

    fn add(&mut self, owner: &str, fields: &Value) {
        for (field, value) in fields.as_object().unwrap() {
            let part = format!("{owner}{field}");
            match field.as_str() {
                "labels" | "annotations" | "lifecycle" | "securityContext" | "nodeSelector" => {
                    let entries = value.as_object().into_iter().flatten();
                    self.values.extend(entries.map(|(k, v)| (format!("{part} {k}"), v.clone())));
                }
                "containers" | "initContainers" | "env" | "volumes" | "volumeMounts" => {
                    items(value).iter().for_each(|item| self.add_item(&part, item));
                }
                // The same as no command.
                "command" if *value == json!([]) => {}
                _ => _ = self.values.insert(part, value.clone()),
            }
        }
    }

    fn add_item(&mut self, list: &str, item: &Value) {
        let key = text(item.get("mountPath").unwrap_or(&item["name"]));
        if list.ends_with("ontainers") {
            self.values.insert(format!("{key} place"), list.into());
            self.add(&format!("{key} "), item);
        } else {
            self.values.insert(format!("{list} {key}"), item.clone());
        }
        let order = self.orders.entry(list.into()).or_default();
        if !order.contains(&key) {
            order.push(key);
        }
    }

    fn differences(&self, other: &Self) -> BTreeSet<String> {
        let all = self.values.keys().chain(other.values.keys());
        let changed = all.filter(|part| self.values.get(*part) != other.values.get(*part));
        // A container that only one pod has counts as one part.
        let changed = changed.map(|part| {
            let owner = part.split(' ').next().unwrap();
            let has = |parts: &Self| parts.values.contains_key(&format!("{owner} place"));
            if has(self) == has(other) { part.clone() } else { format!("container {owner}") }
        });
        let reordered = self.orders.iter().filter(|(list, own)| {
            let Some(others) = other.orders.get(*list) else { return false };
            let shared = |key: &&String| own.contains(key) && others.contains(key);
            !own.iter().filter(shared).eq(others.iter().filter(shared))
        });
        changed.chain(reordered.map(|(list, _)| format!("order of {list}"))).collect()
    }
}

/// Whether the text has these words, or for a key such as `a.dev/b` the pattern `a.dev/*`.
fn names(text: &str, words: &str) -> bool {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let pattern = words
        .split_once('/')
        .filter(|(domain, _)| domain.contains('.'))
        .map(|(domain, _)| format!("{domain}/*"));
    text.contains(words) || pattern.is_some_and(|pattern| text.contains(&pattern))
}

impl Case {
    fn arcs_pod(&self) -> Value {
        let labels = map_of(&[&CHARTS_LABELS[..], &CONTROLLERS_LABELS].concat());
        let own = json!({"labels": labels, "annotations": map_of(&CONTROLLERS_ANNOTATIONS)});
        merged(json!({"metadata": own}), self.pod.clone())
    }

    fn arcs_resource(&self, name: &str) -> Value {
        let mut spec = self.pod["spec"].clone();
        let mut containers = spec["containers"].as_array_mut().unwrap().iter_mut();
        let runner = containers.find(|container| container["name"] == "runner").unwrap();
        let variables = runner["env"].as_array_mut().unwrap();
        variables.truncate(variables.iter().position(|it| it["name"] == JIT_VARIABLE).unwrap());
        let usual = json!({
            "kind": "AutoscalingRunnerSet",
            "metadata": {"name": name, "labels": map_of(&CHARTS_LABELS)},
            "spec": merged(required(), json!({"template": {"spec": spec}})),
        });
        if self.resource.is_null() { usual } else { merged(usual, self.resource.clone()) }
    }

    /// What is wrong with our pod for this set, or with what the user was shown.
    fn faults(&self, set: &Value, own: &[String], shown: &str) -> Vec<String> {
        let labels =
            CHARTS_LABELS.iter().chain(&CONTROLLERS_LABELS).map(|it| format!("labels {it}"));
        let usual = labels
            .chain(CONTROLLERS_ANNOTATIONS.map(|key| format!("annotations {key}")))
            .chain(USUAL.map(String::from))
            .filter(|part| !self.same.contains(part));
        let listed: Vec<_> = usual.chain(self.both.iter().chain(own).cloned()).collect();

        let ours = pod_of(set, "pod", &claim());
        let mut found = Parts::of(&self.arcs_pod()).differences(&Parts::of(&ours));
        let (manual, mut faults) = (read("docs/from-arc.md"), Vec::new());
        for entry in &listed {
            let (part, words) = entry.split_once(" = ").unwrap_or((entry, ""));
            let last = part.rsplit(' ').next().unwrap_or(part);
            let words = if words.is_empty() { last } else { words };
            for (holds, fault) in [
                (found.remove(part), "is the same"),
                (names(shown, words) || names(shown, last), "is not named to the user"),
                (names(&manual, words), "is not in the manual"),
            ] {
                faults.extend((!holds).then(|| format!("{part} {fault}")));
            }
        }
        faults.extend(found.into_iter().map(|part| format!("{part} differs, and is not listed")));
        let unsaid = self.mentions.iter().filter(|words| !shown.contains(*words));
        faults.extend(unsaid.map(|words| format!("{words} is not named to the user")));
        faults
    }
}

#[tokio::test]
async fn the_charts_notes_name_every_difference_from_arcs_pod() {
    let (namespace, mut faults) = (namespace().await, BTreeMap::new());
    for (name, case) in cases() {
        let values =
            scratch_file("values.json", merged(required(), case.values.clone()).to_string());
        let install = ["install", &name, CHART, "--values", values.to_str().unwrap()];
        let notes = namespace.helm(&install).await.success();
        let set = namespace.get("scalesets", &name).await.unwrap();
        let found = case.faults(&set, &case.chart, notes.split_once("from ARC?").unwrap().1);
        faults.extend((!found.is_empty()).then_some((name, found)));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[tokio::test]
async fn import_names_every_difference_from_arcs_pod() {
    let mut faults = BTreeMap::new();
    for (name, case) in cases() {
        let mut import = command(binary("startline"));
        import.args(["import", "-o", "json"]);
        import.arg(scratch_file("arc.json", case.arcs_resource(&name).to_string()));
        let output = run(import).await;
        let notes = output.stderr.clone();
        let sets: Value = serde_json::from_str(&output.success()).unwrap();
        let mut found = case.faults(&sets["items"][0], &case.import, &notes);
        found.extend(notes.contains("reorders").then(|| format!("a false alarm in {notes}")));
        faults.extend((!found.is_empty()).then_some((name, found)));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
