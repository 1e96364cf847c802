//! ARC's resources, from files or from a cluster.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, anyhow, bail};
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use startline_model::text::decode;

use crate::{cluster::Cluster, input};

pub const SCALE_SET: &str = "AutoscalingRunnerSet";
pub const DEPLOYMENT: &str = "RunnerDeployment";
pub const RUNNER_SET: &str = "RunnerSet";
pub const AUTOSCALER: &str = "HorizontalRunnerAutoscaler";
const KINDS: [(&str, &str); 4] = [
    ("actions.github.com", SCALE_SET),
    ("actions.summerwind.dev", DEPLOYMENT),
    ("actions.summerwind.dev", RUNNER_SET),
    ("actions.summerwind.dev", AUTOSCALER),
];
const LARGEST_MIB: u64 = 16;

pub struct Resource {
    pub kind: &'static str,
    pub namespace: Option<String>,
    pub name: String,
    pub spec: Value,
}

impl Resource {
    /// `None` for other kinds, such as the Roles that a chart renders too.
    fn new(mut object: Value) -> Option<Self> {
        let text = |path| match object.pointer(path)? {
            Value::String(text) => Some(text.trim().to_lowercase()),
            other => other.as_u64().map(|number| number.to_string()),
        };
        let kind = text("/kind")?;
        let (_, kind) = KINDS.into_iter().find(|(_, known)| known.eq_ignore_ascii_case(&kind))?;
        let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
        Some(Self { kind, namespace, name: name.unwrap_or_default(), spec: object["spec"].take() })
    }

    pub fn title(&self) -> String {
        let namespace = self.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        format!("{} {namespace}{}", self.kind, self.name)
    }
}

#[derive(Default)]
pub struct Found {
    pub resources: Vec<Resource>,
    pub other_kinds: BTreeSet<String>,
}

impl Found {
    pub fn add_file(&mut self, file: &Path) -> Result<()> {
        for object in documents(file)?.into_iter().flat_map(unlist).filter(|it| !it.is_null()) {
            let kind = object["kind"].as_str().unwrap_or("(no kind)").to_owned();
            match Resource::new(object) {
                Some(resource) => self.resources.push(resource),
                None => _ = self.other_kinds.insert(kind),
            }
        }
        Ok(())
    }
}

fn documents(file: &Path) -> Result<Vec<Value>> {
    let (name, text) = (input::name(file), input::read(file, LARGEST_MIB)?);
    // No snippet, since the file may hold Secrets too. Octal as kubectl reads a file's mode.
    let options = serde_saphyr::options! { with_snippet: false, legacy_octal_numbers: true };
    // Where files were concatenated, any line can start with a byte order mark.
    let text: String =
        text.split_inclusive('\n').flat_map(|line| decode(line.as_bytes())).collect();
    let documents = serde_saphyr::from_multiple_with_options::<Value>(&text, options);
    let documents = documents.map_err(|error| {
        let hint =
            if text.contains("{{") { "; render a chart with `helm template` first" } else { "" };
        anyhow!("{name} is not valid YAML: {error}{hint}")
    })?;
    if documents.iter().any(|it| it.get("githubConfigUrl").is_some() && it.get("kind").is_none()) {
        bail!("{name} holds a chart's values; give it to the startline-scale-set chart as it is");
    }
    Ok(documents)
}

fn unlist(mut document: Value) -> Vec<Value> {
    match document.get_mut("items").map(Value::take).unwrap_or(document) {
        Value::Array(items) => items,
        single => vec![single],
    }
}

pub async fn read_cluster(cluster: &Cluster, everywhere: bool) -> Result<Vec<Resource>> {
    let namespace = (!everywhere).then_some(cluster.namespace.as_str());
    let mut resources = Vec::new();
    for (group, kind) in KINDS {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1alpha1", kind));
        let objects = cluster.list_any(&kind, namespace, "").await?.unwrap_or_default();
        resources.extend(objects.iter().filter_map(|object| Resource::new(json!(object))));
    }
    Ok(resources)
}
