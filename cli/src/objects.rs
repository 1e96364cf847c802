//! Reading objects as the agent does: without what cannot be decoded, which is named.

use std::fmt;

use anyhow::{Context, Result};
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, GetParams, ListParams},
    core::Request,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use startline_cluster::{Decoded, ScaleSet, ScaleTarget, client};

use crate::cluster::{Cluster, call, failure};

const PAGE: u32 = 500;
const FAULTS_SHOWN: usize = 3;

/// An object that the API server has admitted, and that our types cannot hold in full.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unreadable {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Whether it lacks a field that it needs. Otherwise it counts, without its odd fields.
    pub left_out: bool,
    /// The fields, what is wrong with them, and the fix.
    pub message: String,
    #[serde(skip)]
    pub faults: Vec<String>,
}

pub struct Listed<K> {
    pub objects: Vec<K>,
    pub unreadable: Vec<Unreadable>,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Box<RawValue>>,
    metadata: Continuation,
}

#[derive(Deserialize)]
struct Continuation {
    #[serde(default, rename = "continue")]
    token: String,
}

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    namespace: String,
    name: String,
}

impl Unreadable {
    pub fn is_set(&self) -> bool {
        self.kind == ScaleSet::kind(&())
    }

    /// Whether it is the target of a job with this id.
    pub fn is_job(&self, id: u64) -> bool {
        self.kind == ScaleTarget::kind(&()) && self.name.ends_with(&format!("-{id}"))
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, namespace, name, message, .. } = self;
        let extent = if self.left_out { "" } else { " in full" };
        write!(f, "{kind} {namespace}/{name} cannot be read{extent}: {message}")
    }
}

impl<K: DeserializeOwned> Listed<K> {
    fn new() -> Self {
        Self { objects: Vec::new(), unreadable: Vec::new() }
    }

    fn add(&mut self, kind: &ApiResource, json: &str) -> serde_json::Result<()> {
        let Decoded { object, faults } = serde_json::from_str(json)?;
        if !faults.is_empty() {
            let Named { metadata: Name { namespace, name } } = serde_json::from_str(json)?;
            let shown = faults[..faults.len().min(FAULTS_SHOWN)].join("; ");
            let message = format!("{shown}; correct that, or delete the object");
            let (kind, left_out) = (kind.kind.clone(), object.is_err());
            self.unreadable.push(Unreadable { kind, namespace, name, left_out, message, faults });
        }
        self.objects.extend(object);
        Ok(())
    }

    /// The objects. Those that cannot be read in full are added to `unreadable`.
    pub fn set_aside(self, unreadable: &mut Vec<Unreadable>) -> Vec<K> {
        unreadable.extend(self.unreadable);
        self.objects
    }
}

impl Cluster {
    /// An object of this namespace, without any odd fields.
    pub async fn get<K>(&self, name: &str) -> Result<Option<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        Ok(self.get_any(&ApiResource::erase::<K>(&()), &self.namespace, name).await?.objects.pop())
    }

    /// The object of that name, or none.
    pub async fn get_any<K: DeserializeOwned>(
        &self,
        kind: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> Result<Listed<K>> {
        let path = DynamicObject::url_path(kind, Some(namespace));
        let request = Request::new(path).get(name, &GetParams::default())?;
        let (mut found, doing) = (Listed::new(), format!("read {} {name}", kind.kind));
        if let Some(text) = self.text(request, &doing).await? {
            found.add(kind, &text).with_context(|| format!("cannot {doing}"))?;
        }
        Ok(found)
    }

    pub async fn list<K>(&self, namespace: &str, labels: &str) -> Result<Listed<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.list_any(&ApiResource::erase::<K>(&()), Some(namespace), labels).await?.context(
            "Startline's CRDs are not in this cluster; install the startline chart, or choose \
             another --context",
        )
    }

    /// `None` if the cluster knows no such kind.
    pub async fn list_any<K: DeserializeOwned>(
        &self,
        kind: &ApiResource,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Option<Listed<K>>> {
        let collection = Request::new(DynamicObject::url_path(kind, namespace));
        let mut params = ListParams::default().labels(labels).limit(PAGE);
        let (mut listed, doing) = (Listed::new(), format!("list {}", kind.plural));
        loop {
            let Some(text) = self.text(collection.list(&params)?, &doing).await? else {
                return Ok(None);
            };
            let next = serde_json::from_str(&text).and_then(|page: Page| {
                page.items.iter().try_for_each(|item| listed.add(kind, item.get()))?;
                Ok(page.metadata.token)
            });
            match next.with_context(|| format!("cannot {doing}"))? {
                token if token.is_empty() => return Ok(Some(listed)),
                token => params.continue_token = Some(token),
            }
        }
    }

    /// The body of the answer, or `None` for a 404.
    async fn text(&self, request: http::Request<Vec<u8>>, doing: &str) -> Result<Option<String>> {
        match call(self.client.request_text(request)).await {
            Err(error) if client::status(&error) == Some(404) => Ok(None),
            answer => answer.map(Some).map_err(|error| failure(doing, &error)),
        }
    }
}
