//! Lists objects so that one which cannot be read costs no other.
//!
//! kube's `DeserializeGuard` still fails the whole list on odd metadata or deep nesting.

use kube::api::ListParams;
use kube::core::Request;
use kube::{Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use startline_model::text::printable;

pub struct Page<K> {
    /// An error names the object, and says what is wrong with it.
    pub items: Vec<Result<K, String>>,
    /// The token for the next page.
    pub next: Option<String>,
}

#[derive(Deserialize)]
struct RawList {
    #[serde(default)]
    metadata: Metadata,
    items: Vec<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
struct Named {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    r#continue: String,
}

pub async fn page<K>(client: Client, namespace: &str, params: &ListParams) -> kube::Result<Page<K>>
where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    let request = Request::new(K::url_path(&(), Some(namespace))).list(params);
    let list: RawList = client.request(request.map_err(kube::Error::BuildRequest)?).await?;
    let read = |json: &str| {
        serde_json::from_str(json).map_err(|error| {
            let name = serde_json::from_str::<Named>(json).unwrap_or_default().metadata.name;
            format!("{namespace}/{name} is unusable: {}", printable(&error.to_string(), 200))
        })
    };
    Ok(Page {
        items: list.items.iter().map(|item| read(item.get())).collect(),
        next: Some(list.metadata.r#continue).filter(|token| !token.is_empty()),
    })
}
