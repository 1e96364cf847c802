//! `spec.caches`, read and checked, and the volumes and snapshots that are made from it.

use std::path::{Component, Path};

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::PersistentVolumeClaim,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use startline_model::{
    GithubUrl, Problem, Scope, SetKey, size,
    text::{digest, is_dns_label, printable, tidy},
};

use crate::{Cache, invalid, names};

const LONGEST_NAME: usize = 30;
const SNAPSHOT_GROUP: &str = "snapshot.storage.k8s.io";
/// The runner writes its credentials here.
const RUNNER_HOME: &str = "/home/runner";

/// All that decides what a cache's volumes are, and who may have written them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CacheSpec {
    pub name: String,
    pub path: String,
    size: String,
    storage_class: Option<String>,
    snapshot_class: Option<String>,
    /// In lower case. `None` is the mode `reuse`.
    pub snapshots_from: Option<Vec<String>>,
}

/// The part of the CSI snapshotter's resource that we use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct VolumeSnapshot {
    api_version: String,
    kind: String,
    pub metadata: ObjectMeta,
    spec: Value,
    #[serde(skip_serializing)]
    pub status: Value,
}

impl CacheSpec {
    pub fn read_all(caches: &[Cache]) -> Result<Vec<Self>, Problem> {
        let mut all: Vec<Self> = Vec::new();
        for cache in caches {
            let cache = Self::read(cache)?;
            if all.iter().any(|other| other.name == cache.name || other.path == cache.path) {
                let cause = "another cache has this name or this path; change or remove one";
                return Err(invalid(&format!("caches[{}]", cache.name), cause));
            }
            all.push(cache);
        }
        Ok(all)
    }

    fn read(cache: &Cache) -> Result<Self, Problem> {
        let name = tidy(&cache.name).to_lowercase();
        let refused = |field: &str, cause: String| {
            invalid(&format!("caches[{}].{field}", printable(&name, LONGEST_NAME)), cause)
        };
        if !is_dns_label(&name) || name.len() > LONGEST_NAME {
            return Err(refused(
                "name",
                format!("use up to {LONGEST_NAME} letters, digits and dashes"),
            ));
        }
        let class = |field, typed: &Option<String>| {
            let class =
                typed.as_deref().map(tidy).filter(|it| !it.is_empty()).map(str::to_lowercase);
            match class.iter().all(|class| class.split('.').all(is_dns_label)) {
                true => Ok(class),
                false => Err(refused(field, "that is not the name of a class; correct it".into())),
            }
        };
        let disk = size::Resource::Disk;
        let size = disk.parse(&cache.size.text()).map_err(|cause| refused("size", cause))?;
        Ok(Self {
            path: path(&cache.path).map_err(|cause| refused("path", cause.into()))?,
            size: disk.quantity(size),
            storage_class: class("storageClassName", &cache.storage_class_name)?,
            snapshot_class: class("volumeSnapshotClassName", &cache.volume_snapshot_class_name)?,
            snapshots_from: writers(cache).map_err(|(field, cause)| refused(field, cause))?,
            name,
        })
    }

    /// What was kept under other settings is not used, since others may have written it.
    pub fn hash(&self) -> String {
        digest([json!(self).to_string().as_str()], 16)
    }

    /// A volume that belongs to this pod from the start.
    pub fn volume(
        &self,
        (name, pod): (&str, &str),
        snapshot: Option<&str>,
        owner: (&SetKey, &OwnerReference),
    ) -> PersistentVolumeClaim {
        let mut metadata = self.metadata(name, owner);
        metadata.annotations.get_or_insert_default().insert(names::CACHE_POD.into(), pod.into());
        let source = snapshot.map(
            |name| json!({"apiGroup": SNAPSHOT_GROUP, "kind": "VolumeSnapshot", "name": name}),
        );
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": self.size}},
            "storageClassName": self.storage_class,
            "dataSourceRef": source,
        });
        PersistentVolumeClaim { metadata, spec: serde_json::from_value(spec).ok(), status: None }
    }

    /// It has the name of its volume.
    pub fn snapshot(&self, volume: &str, owner: (&SetKey, &OwnerReference)) -> VolumeSnapshot {
        let mut spec = json!({"source": {"persistentVolumeClaimName": volume}});
        self.snapshot_class.iter().for_each(|it| spec["volumeSnapshotClassName"] = json!(it));
        VolumeSnapshot {
            api_version: VolumeSnapshot::api_version(&()).into(),
            kind: VolumeSnapshot::kind(&()).into(),
            metadata: self.metadata(volume, owner),
            spec,
            status: Value::Null,
        }
    }

    fn metadata(&self, name: &str, (key, claim): (&SetKey, &OwnerReference)) -> ObjectMeta {
        let labels =
            [(names::KEY.into(), key.to_string()), (names::CACHE.into(), self.name.clone())];
        ObjectMeta {
            name: Some(name.into()),
            labels: Some(labels.into()),
            annotations: Some([(names::CACHE_SETTINGS.into(), self.hash())].into()),
            owner_references: Some(vec![claim.clone()]),
            ..ObjectMeta::default()
        }
    }
}

fn path(typed: &str) -> Result<String, &'static str> {
    let typed = tidy(typed);
    let whole =
        typed.strip_prefix("~/").map_or(typed.into(), |rest| format!("{RUNNER_HOME}/{rest}"));
    let parts = Path::new(&whole).components();
    let is_odd = printable(&whole, usize::MAX) != whole || whole.contains(':');
    if !whole.starts_with('/') || is_odd || parts.clone().any(|it| it == Component::ParentDir) {
        return Err("give a full path without `..` or a colon, such as /home/runner/.npm");
    }
    let path = std::path::PathBuf::from_iter(parts);
    if Path::new(RUNNER_HOME).starts_with(&path) || path == Path::new(RUNNER_HOME).join("_work") {
        return Err("that would keep a job's credentials for the next; choose a folder below it");
    }
    Ok(path.to_string_lossy().into())
}

/// An error has its field.
fn writers(cache: &Cache) -> Result<Option<Vec<String>>, (&'static str, String)> {
    let repositories = |cause: &str| Err(("repositories", cause.into()));
    match (tidy(&cache.mode).to_lowercase().as_str(), &cache.repositories[..]) {
        ("reuse", []) => Ok(None),
        ("reuse", _) => repositories("with `reuse` any job writes; remove this, or use `snapshot`"),
        ("snapshot", []) => repositories("name those whose default branch may write the cache"),
        ("snapshot", typed) => {
            match typed.iter().map(|it| repository(it)).collect::<Option<Vec<_>>>() {
                Some(mut names) => {
                    names.sort();
                    Ok(Some(names))
                }
                None => repositories("write each as owner/name, without patterns"),
            }
        }
        _ => Err(("mode", "choose `snapshot` or `reuse`, by who may write the cache".into())),
    }
}

fn repository(typed: &str) -> Option<String> {
    let typed = tidy(typed).trim_end_matches('/');
    let is_name = typed.matches('/').count() == 1;
    let url = if is_name { format!("github.com/{typed}") } else { typed.into() };
    let scope = url.parse::<GithubUrl>().ok()?.scope;
    matches!(scope, Scope::Repository { .. }).then(|| scope.to_string().to_lowercase())
}

impl Resource for VolumeSnapshot {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> std::borrow::Cow<'_, str> {
        "VolumeSnapshot".into()
    }

    fn group((): &()) -> std::borrow::Cow<'_, str> {
        SNAPSHOT_GROUP.into()
    }

    fn version((): &()) -> std::borrow::Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> std::borrow::Cow<'_, str> {
        "volumesnapshots".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(fields: Value) -> Result<CacheSpec, Problem> {
        let mut cache = json!({"name": "npm", "path": "/home/runner/.npm", "size": "8Gi", "mode": "snapshot", "repositories": ["acme/api", "acme/web"]});
        cache.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        CacheSpec::read(&serde_json::from_value(cache).unwrap())
    }

    #[test]
    fn a_cache_as_people_type_it_is_the_same_cache() {
        let repositories = ["https://github.com/Acme/Web.git", " ACME/api/\r\n"];
        let typed = json!({"name": " NPM", "path": "~/.npm/ ", "size": "8 GB", "mode": "Snapshot\n", "repositories": repositories, "storageClassName": ""});
        assert_eq!(read(typed).unwrap().hash(), read(json!({})).unwrap().hash());
    }

    #[test]
    fn a_mistake_is_named_with_its_field() {
        for (field, value) in [
            ("name", json!("a b")),
            ("path", json!("cache")),
            ("path", json!("/home/runner/.npm/../")),
            ("path", json!("/home/runner/")),
            ("path", json!("~/_work/.")),
            ("path", json!("/")),
            ("size", json!(8)),
            ("mode", json!("")),
            ("repositories", json!([])),
            ("repositories", json!(["api"])),
            ("repositories", json!(["acme/*"])),
            ("storageClassName", json!("a/b")),
        ] {
            let told = read(json!({field: value})).unwrap_err().message;
            assert!(told.contains(&format!("].{field}: ")), "{value}: {told}");
        }
    }
}
