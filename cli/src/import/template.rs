//! What both generations of ARC need done to a pod template.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use startline_cluster::names::{DO_NOT_DISRUPT, RUNNER_CONTAINER};

use super::fields::Fields;

#[derive(Default)]
pub struct Template {
    pub metadata: Map<String, Value>,
    pub spec: Map<String, Value>,
    pub containers: Vec<Map<String, Value>>,
}

impl Template {
    /// From a PodTemplateSpec.
    pub fn read(mut fields: Fields, notes: &mut Vec<String>) -> Result<Self> {
        let mut template = Self::default();
        template.add_metadata(fields.child("metadata")?, notes)?;
        let mut spec = fields.child("spec")?;
        template.containers = spec.take("containers")?.unwrap_or_default();
        template.spec = spec.into_rest();
        fields.close(notes);
        Ok(template)
    }

    /// Adds the labels and annotations that it does not have yet.
    pub fn add_metadata(&mut self, mut metadata: Fields, notes: &mut Vec<String>) -> Result<()> {
        for name in ["labels", "annotations"] {
            let entries: Map<_, _> = metadata.take(name)?.unwrap_or_default();
            for (key, value) in entries {
                if key == DO_NOT_DISRUPT {
                    notes
                        .push(format!("{key} is left out: pods get it only while they have a job"));
                } else {
                    let map = self.metadata.entry(name).or_insert(json!({}));
                    if map.get(&key).is_none() {
                        map[key] = value;
                    }
                }
            }
        }
        metadata.close(notes);
        Ok(())
    }

    pub fn find(&mut self, name: &str) -> Option<&mut Map<String, Value>> {
        self.containers.iter_mut().find(|it| it.get("name").is_some_and(|own| own == name))
    }

    /// The container of that name, which is added if need be.
    pub fn container(&mut self, name: &str) -> &mut Map<String, Value> {
        if self.find(name).is_none() {
            let place = if name == RUNNER_CONTAINER { 0 } else { self.containers.len() };
            self.containers.insert(place, Map::from_iter([("name".into(), name.into())]));
        }
        self.find(name).expect("it was just added")
    }

    /// Has Docker's daemon start after the init containers, as it did as an ordinary container. They
    /// may write its configuration.
    pub fn start_daemon_last(&mut self) {
        let Some(Value::Array(before)) = self.spec.get_mut("initContainers") else { return };
        if before.iter().all(|container| container["name"] != "dind") {
            let is_daemon = |it: &mut Map<_, _>| it.get("name").is_some_and(|name| name == "dind");
            let own = self.containers.extract_if(.., is_daemon).last();
            before.push(own.map_or(json!({"name": "dind"}), Value::from));
        }
    }

    pub fn add_volume(&mut self, volume: Value) -> Result<()> {
        let volumes = self.spec.entry("volumes").or_insert(json!([]));
        volumes.as_array_mut().context("the template's volumes are not a list")?.push(volume);
        Ok(())
    }

    pub fn finish(mut self, notes: &mut Vec<String>) -> Value {
        if self.spec.remove("terminationGracePeriodSeconds").is_some() {
            notes.push(
                "terminationGracePeriodSeconds is left out: a pod stays as long as its job runs"
                    .into(),
            );
        }
        if self.spec.remove("restartPolicy").is_some_and(|policy| policy != "Never") {
            notes.push(
                "restartPolicy is left out: a runner that fails is replaced by a new pod".into(),
            );
        }
        for container in &mut self.containers {
            container.retain(|_, value| *value != json!({}) && *value != "");
        }
        self.spec.insert("containers".into(), json!(self.containers));
        let mut template = json!({"spec": self.spec});
        if !self.metadata.is_empty() {
            template["metadata"] = self.metadata.into();
        }
        template
    }
}
