//! One test's corner of a cluster. Objects are plain JSON, as a user's tools see them.

use std::sync::atomic::{AtomicU32, Ordering};

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use serde_json::{Value, json};

use crate::{Call, Cluster, Output, eventually};

/// A namespace, seen by an administrator.
#[derive(Clone)]
pub struct Namespace {
    pub cluster: Cluster,
    pub client: kube::Client,
    pub name: String,
}

impl Namespace {
    /// A new, empty namespace that is ready for pods.
    pub async fn new(cluster: &Cluster) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self::named(cluster, &format!("test-{}", NEXT.fetch_add(1, Ordering::Relaxed))).await
    }

    pub async fn named(cluster: &Cluster, name: &str) -> Self {
        let this =
            Self { cluster: cluster.clone(), client: cluster.client().await, name: name.into() };
        let object = json!({"metadata": {"name": name}});
        this.request("POST", "/api/v1/namespaces", &object).await.expect("a new namespace");
        eventually("the default account", async || this.get("serviceaccounts", "default").await)
            .await;
        this
    }

    pub fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = NamespaceResourceScope, DynamicType: Default>,
    {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// All objects of a resource, named in the plural: `pods`, `scaletargets`.
    pub async fn list(&self, resource: &str) -> Vec<Value> {
        let list = self.request("GET", &self.path(resource), &Value::Null).await;
        let mut list = list.unwrap_or_else(|error| panic!("listing {resource}: {error}"));
        serde_json::from_value(list["items"].take()).expect("a list")
    }

    pub async fn get(&self, resource: &str, name: &str) -> Option<Value> {
        self.unless_missing("GET", resource, name).await
    }

    /// Deletes an object, if it is there.
    pub async fn delete(&self, resource: &str, name: &str) {
        self.unless_missing("DELETE", resource, name).await;
    }

    /// Applies a whole manifest, server-side, as a GitOps tool does.
    pub async fn apply(&self, manifest: &Value) -> Value {
        self.try_apply(manifest).await.unwrap_or_else(|error| panic!("{error}, for {manifest}"))
    }

    pub async fn try_apply(&self, manifest: &Value) -> kube::Result<Value> {
        let kind = manifest["kind"].as_str().expect("a kind").to_lowercase();
        let name = manifest["metadata"]["name"].as_str().expect("a name");
        let path = self.path(&format!("{kind}s"));
        let request = http::Request::patch(format!("{path}/{name}?fieldManager=test&force=true"))
            .header("content-type", "application/apply-patch+yaml");
        self.client.request(request.body(manifest.to_string().into()).expect("a request")).await
    }

    /// A JSON merge patch. For a subresource, `name` is like `linux/status`.
    pub async fn patch(&self, resource: &str, name: &str, patch: &Value) -> Value {
        let result = self.request("PATCH", &format!("{}/{name}", self.path(resource)), patch).await;
        result.unwrap_or_else(|error| panic!("patching {resource}/{name}: {error}"))
    }

    /// Creates a Secret, or replaces its keys.
    pub async fn put_secret(&self, name: &str, keys: &[(&str, &str)]) {
        let bytes = |value: &str| k8s_openapi::ByteString(value.into());
        let secret = core::Secret {
            metadata: kube::api::ObjectMeta { name: Some(name.into()), ..Default::default() },
            data: Some(keys.iter().map(|(key, value)| (key.to_string(), bytes(value))).collect()),
            ..Default::default()
        };
        self.apply(&json!(secret)).await;
    }

    /// A token with the rights of one of this namespace's service accounts.
    pub async fn token_of(&self, account: &str) -> String {
        let path = format!("{}/{account}/token", self.path("serviceaccounts"));
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        let reply = self.request("POST", &path, &request).await.expect("a token");
        reply["status"]["token"].as_str().expect("a token").into()
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Output {
        self.cluster.kubectl(&[&["--namespace", &self.name], arguments].concat()).await
    }

    pub async fn helm(&self, arguments: &[&str]) -> Output {
        self.cluster.helm(&[&["--namespace", &self.name], arguments].concat()).await
    }

    /// The requests that the product has made here.
    pub fn audit(&self) -> Vec<Call> {
        self.cluster.audit_in(&self.name)
    }

    /// Deletes the namespace and waits until it has gone.
    pub async fn remove(&self) {
        let namespaces = Api::<core::Namespace>::all(self.client.clone());
        namespaces.delete(&self.name, &Default::default()).await.expect("a deletion");
        eventually("the namespace to go", async || {
            namespaces.get_opt(&self.name).await.is_ok_and(|found| found.is_none())
        })
        .await;
    }

    /// The URL path of a resource's collection.
    pub fn path(&self, resource: &str) -> String {
        let group = match resource {
            "scalesets" | "scaletargets" => "apis/startline.dev/v1alpha1",
            "leases" => "apis/coordination.k8s.io/v1",
            "deployments" | "statefulsets" => "apis/apps/v1",
            "jobs" | "cronjobs" => "apis/batch/v1",
            "networkpolicies" => "apis/networking.k8s.io/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "roles" | "rolebindings" => "apis/rbac.authorization.k8s.io/v1",
            "volumesnapshots" => "apis/snapshot.storage.k8s.io/v1",
            _ => "api/v1",
        };
        format!("/{group}/namespaces/{}/{resource}", self.name)
    }

    /// Any request, for what the methods above do not cover.
    pub async fn request(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let media = if method == "PATCH" { "merge-patch+json" } else { "json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", format!("application/{media}"));
        self.client.request(request.body(body).expect("a request")).await
    }

    async fn unless_missing(&self, method: &str, resource: &str, name: &str) -> Option<Value> {
        let path = format!("{}/{name}", self.path(resource));
        match self.request(method, &path, &Value::Null).await {
            Ok(object) => Some(object),
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }
}
