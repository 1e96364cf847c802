//! Reading objects one by one, so that one that we cannot decode hides no other.

use std::fmt;

use anyhow::{Context, Result};
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, GetParams, ListParams},
    core::Request,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use startline_cluster::{ScaleSet, ScaleTarget, client};
use startline_model::text::printable;

use crate::cluster::{Cluster, call, failure};

const PAGE: u32 = 500;

/// An object that the API server has admitted, and that our types cannot hold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unreadable {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The field, what is wrong with it, and the fix.
    pub message: String,
}

pub struct Listed<K> {
    pub objects: Vec<K>,
    pub unreadable: Vec<Unreadable>,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    metadata: Continuation,
}

#[derive(Deserialize)]
struct Continuation {
    #[serde(default, rename = "continue")]
    token: String,
}

#[derive(Default, Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    namespace: String,
    name: String,
}

impl Unreadable {
    fn new(kind: &ApiResource, Name { namespace, name }: Name, cause: impl fmt::Display) -> Self {
        let cause = printable(&cause.to_string(), 300);
        let message = format!("{cause}; correct that, or delete the object");
        Self { kind: kind.kind.clone(), namespace, name, message }
    }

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
        let Self { kind, namespace, name, message } = self;
        write!(f, "{kind} {namespace}/{name} cannot be read: {message}")
    }
}

impl std::error::Error for Unreadable {}

impl<K> Listed<K> {
    /// The objects. Those that cannot be read are added to `unreadable`.
    pub fn set_aside(self, unreadable: &mut Vec<Unreadable>) -> Vec<K> {
        unreadable.extend(self.unreadable);
        self.objects
    }
}

fn decode<K: DeserializeOwned>(kind: &ApiResource, object: &Value) -> Result<K, Unreadable> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        Unreadable::new(kind, Named::deserialize(object).unwrap_or_default().metadata, error)
    })
}

impl Cluster {
    /// An object of this namespace. If it cannot be decoded, the error is an [`Unreadable`].
    pub async fn get<K>(&self, name: &str) -> Result<Option<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.get_any(&ApiResource::erase::<K>(&()), &self.namespace, name).await
    }

    pub async fn get_any<K: DeserializeOwned>(
        &self,
        kind: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<K>> {
        let path = DynamicObject::url_path(kind, Some(namespace));
        let request = Request::new(path).get(name, &GetParams::default())?;
        let Some(text) = self.text(request, &format!("read {} {name}", kind.kind)).await? else {
            return Ok(None);
        };
        let name = Name { namespace: namespace.into(), name: name.into() };
        let object =
            serde_json::from_str(&text).map_err(|error| Unreadable::new(kind, name, error))?;
        Ok(Some(decode(kind, &object)?))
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
        let mut listed = Listed { objects: Vec::new(), unreadable: Vec::new() };
        let doing = format!("list {}", kind.plural);
        loop {
            let Some(text) = self.text(collection.list(&params)?, &doing).await? else {
                return Ok(None);
            };
            let page = self.decode_page(kind, &text).await?;
            for item in page.items {
                match item {
                    Ok(object) => listed.objects.push(object),
                    Err(unreadable) => listed.unreadable.push(unreadable),
                }
            }
            if page.metadata.token.is_empty() {
                return Ok(Some(listed));
            }
            params.continue_token = Some(page.metadata.token);
        }
    }

    async fn decode_page<K: DeserializeOwned>(
        &self,
        kind: &ApiResource,
        text: &str,
    ) -> Result<Page<Result<K, Unreadable>>> {
        if let Ok(Page::<Value> { items, metadata }) = serde_json::from_str(text) {
            let items = items.iter().map(|object| decode(kind, object)).collect();
            return Ok(Page { items, metadata });
        }
        // A template can be nested more deeply than serde_json builds values, though not than it
        // skips them. So we can still read the names, and ask for each object alone.
        let Page::<Named> { items: names, metadata } = serde_json::from_str(text)
            .with_context(|| format!("the cluster's answer is not a list of {}", kind.plural))?;
        let mut items = Vec::new();
        for Named { metadata: Name { namespace, name } } in names {
            match self.get_any(kind, &namespace, &name).await {
                Ok(found) => items.extend(found.map(Ok)),
                Err(error) => items.push(Err(error.downcast()?)),
            }
        }
        Ok(Page { items, metadata })
    }

    /// The body of the answer, or `None` for a 404.
    async fn text(&self, request: http::Request<Vec<u8>>, doing: &str) -> Result<Option<String>> {
        match call(self.client.request_text(request)).await {
            Err(error) if client::status(&error) == Some(404) => Ok(None),
            answer => answer.map(Some).map_err(|error| failure(doing, &error)),
        }
    }
}
