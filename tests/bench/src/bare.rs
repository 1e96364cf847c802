//! The API server with nothing in between: no checks, no retries, no deadlines and no logs.
//! It uses the product's own kube client, and reads no more of a reply than it must.

use std::{pin::pin, time::Duration};

use futures::{AsyncBufReadExt, StreamExt};
use http::{Method, Request, header};
use kube::{
    Client,
    core::{ObjectMeta, PartialObjectMeta, WatchEvent},
};
use serde_json::Value;
use startline_cluster::{ScaleTarget, targets::ScaleTargetSpec};
use startline_model::{Fact, payload};

pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const JSON: &str = "application/json";

pub struct Bare {
    client: Client,
    namespace: String,
    sample: Fact,
}

/// The fact in the sample `queued` delivery.
pub fn sample_fact() -> Fact {
    let sample = include_bytes!("../../../events/github/queued.json");
    payload::parse(sample).expect("a sound sample").expect("a known action")
}

impl Bare {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into(), sample: sample_fact() }
    }

    /// The same apply that the webhook makes of the sample delivery with this job id.
    pub async fn apply(&self, job: u64) {
        let mut fact = self.sample.clone();
        fact.job.id = job;
        let name = fact.job.target_name();
        let target = ScaleTarget::new(&name, ScaleTargetSpec(fact.to_record()));
        let path = format!("{}/{name}?force=true&fieldManager=startline-queued", self.targets());
        let body = serde_json::to_vec(&target).expect("JSON");
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", JSON, body).await;
    }

    /// Creates a pod or a Secret, and returns the reply.
    pub async fn create(&self, resource: &str, object: &Value) -> String {
        self.send(Method::POST, &self.core(resource), JSON, JSON, object.to_string().into()).await
    }

    pub async fn patch_pod(&self, name: &str, patch: &Value) {
        let (path, body) = (format!("{}/{name}", self.core("pods")), patch.to_string().into());
        self.send(Method::PATCH, &path, "application/merge-patch+json", METADATA, body).await;
    }

    /// Shows every object of a collection and whether it is new, for ever. Deletions are left out.
    pub async fn watch(&self, path: &str, accept: &str, mut see: impl FnMut(bool, ObjectMeta)) {
        let mut version = "0".to_owned();
        // The API server ends a watch that falls behind.
        loop {
            let request = Request::get(format!("{path}?watch=true&resourceVersion={version}"));
            let request = request.header(header::ACCEPT, accept).body(Vec::new());
            let body = match self.client.request_stream(request.expect("a request")).await {
                // The cache of a new resource type is not ready at once.
                Err(kube::Error::Api(status)) if status.code == 429 => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
                body => body.expect("a watch"),
            };
            let mut lines = pin!(body.lines());
            while let Some(Ok(line)) = lines.next().await {
                let event: WatchEvent<PartialObjectMeta> =
                    serde_json::from_str(&line).expect("a watch event");
                let (is_new, metadata) = match event {
                    WatchEvent::Added(object) => (true, object.metadata),
                    WatchEvent::Modified(object) => (false, object.metadata),
                    WatchEvent::Error(status) => panic!("a watch failed: {status:?}"),
                    WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => continue,
                };
                version = metadata.resource_version.clone().expect("a version");
                see(is_new, metadata);
            }
        }
    }

    pub fn targets(&self) -> String {
        format!("/apis/startline.dev/v1alpha1/namespaces/{}/scaletargets", self.namespace)
    }

    pub fn core(&self, resource: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}", self.namespace)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        media: &str,
        accept: &str,
        body: Vec<u8>,
    ) -> String {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(header::CONTENT_TYPE, media).header(header::ACCEPT, accept);
        let reply = self.client.request_text(request.body(body).expect("a request")).await;
        reply.unwrap_or_else(|error| panic!("{path}: {error}"))
    }
}
