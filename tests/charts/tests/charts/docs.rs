//! The manual, against the CRDs, the chart's schema and the source files.

use std::{collections::BTreeSet, process::Command};

use kube::CustomResourceExt;
use serde_json::{Value, json};
use startline_chart_tests::{CHART, manifest, namespace, read, table_keys, try_pod};
use startline_cluster::{ScaleSet, ScaleTarget};
use startline_harness::repository;
use startline_model::{
    Stage,
    calls::{Answer, ApiCall, Harm, Reaction},
    schedule::{Bounds, Timetable},
};

const PAGE: &str = "docs/scale-sets.md";

/// The paths of a schema's leaves, such as `schedules[].start`.
fn leaves(path: &str, schema: &Value) -> BTreeSet<String> {
    if schema["items"]["properties"].is_object() && path != "status.conditions" {
        return leaves(&format!("{path}[]"), &schema["items"]);
    }
    let Some(fields) = schema["properties"].as_object() else { return [path.to_owned()].into() };
    let below = |(name, field)| leaves(format!("{path}.{name}").trim_start_matches('.'), field);
    fields.iter().flat_map(below).collect()
}

fn part<K: CustomResourceExt>(name: &str) -> Value {
    json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][name].take()
}

/// What the tables of fields or values in one section list.
fn documented(heading: &str) -> BTreeSet<String> {
    let page = read(PAGE);
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let is_reference = |table: &&str| table.starts_with("| Field") || table.starts_with("| Value");
    section.split("\n\n").filter(is_reference).flat_map(table_keys).collect()
}

#[test]
fn every_scale_set_field_is_documented_and_no_other() {
    let fields =
        &leaves("", &part::<ScaleSet>("spec")) | &leaves("status", &part::<ScaleSet>("status"));
    assert_eq!(documented("ScaleSet fields"), fields);
}

#[test]
fn every_scale_target_field_is_documented_and_no_other() {
    let as_listed = |path: String| match path.split_once('.') {
        Some((stage, field)) if Stage::ALL.iter().any(|known| known.as_str() == stage) => {
            vec![stage.to_owned(), format!("<stage>.{field}")]
        }
        _ => vec![path],
    };
    let fields = leaves("", &part::<ScaleTarget>("spec")).into_iter().flat_map(as_listed);
    assert_eq!(documented("ScaleTarget fields"), fields.collect());
}

#[test]
fn the_chart_takes_every_field_and_the_documented_values_and_no_other() {
    let schema = serde_json::from_str(&read(&format!("{CHART}/values.schema.json"))).unwrap();
    let mut values = leaves("", &schema);
    // The schema looks further into these two than the CRD does.
    values.retain(|value| !value.starts_with("template."));
    values.extend(["githubConfigSecret".into(), "template".into()]);
    assert_eq!(&documented("Chart values") | &leaves("", &part::<ScaleSet>("spec")), values);
}

#[tokio::test]
async fn the_examples_work() {
    let namespace = namespace().await;
    let page = [PAGE, "docs/headroom.md", "docs/sizes.md", "docs/caches.md"].map(read).concat();
    let examples: Vec<_> =
        page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let example: Value = serde_saphyr::from_str(example).unwrap();
        let whole = if example["kind"].is_string() { example } else { manifest("linux", example) };
        let stored = namespace.apply(&whole).await;
        try_pod(&namespace, &stored).await.unwrap();
        let set: ScaleSet = serde_json::from_value(stored).unwrap();
        Timetable::new(Bounds::default(), &set.spec.schedules).unwrap();
    }
}

#[test]
fn the_architecture_page_names_only_files_that_exist() {
    let listing = Command::new("git").arg("ls-files").current_dir(repository()).output().unwrap();
    let files = String::from_utf8(listing.stdout).unwrap();
    let page = read("docs/architecture.md");
    let named: Vec<_> =
        page.split('`').skip(1).step_by(2).filter(|it| it.ends_with(".rs")).collect();
    assert!(named.len() > 20, "{named:?}");
    for name in named {
        let is_it = |file: &str| file == name || file.ends_with(&format!("/{name}"));
        assert!(files.lines().any(is_it), "there is no {name}");
    }
}

#[test]
fn the_faults_page_has_the_table_of_calls() {
    let row = |call: &ApiCall| {
        let shown_in = match call.harm() {
            Harm::Starts => "`Ready`",
            Harm::Drains => "`DrainsGuarded`",
            Harm::Upkeep => "`Maintained`",
            Harm::Spare => "`Configured`",
            Harm::Listening => "`Listening`",
            Harm::Agent => "the log",
        };
        let cells = Answer::ALL.map(|answer| match call.reaction(answer) {
            Reaction::Name => "name",
            Reaction::Retry => "retry",
            Reaction::Wait => "wait",
            Reaction::Accept => "accept",
            Reaction::Never => "-",
        });
        format!("| `{}`: {} | {shown_in} | {} |\n", call.as_str(), call.what(), cells.join(" | "))
    };
    let table: String = ApiCall::ALL.iter().map(row).collect();
    assert!(read("docs/faults.md").contains(&format!("---|\n{table}\n")), "it should be:\n{table}");
}
