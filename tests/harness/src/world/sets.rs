//! Writing ScaleSets, and reading what the agent says about them.

use serde_json::{Value, json};
use startline_github_double::Github;

use crate::{Namespace, World, eventually, merged};

/// A set for `acme` with the labels `self-hosted` and its own name, and whatever `spec` changes.
pub fn scale_set(github: &Github, name: &str, spec: Value) -> Value {
    let usual = json!({
        "githubConfigUrl": "https://github.com/acme",
        "githubApiUrl": github.api_url(),
        "githubConfigSecret": "github",
        "labels": ["self-hosted", name],
        "scaleDownDelay": "1s",
    });
    json!({
        "apiVersion": "startline.dev/v1alpha1",
        "kind": "ScaleSet",
        "metadata": {"name": name},
        "spec": merged(usual, spec),
    })
}

impl World {
    /// Creates or replaces a [`scale_set`], and waits until it is ready.
    pub async fn add_set(&self, name: &str, spec: Value) {
        self.apply_set(name, spec).await;
        self.ready(name).await;
    }

    /// The same with a listener. Returns the id of its scale set, once that can be assigned jobs.
    pub async fn add_listening_set(&self, name: &str, spec: Value) -> u64 {
        self.apply_set(name, merged(json!({"githubScaleSet": {}}), spec)).await;
        self.listens(name, &self.github).await
    }

    /// Creates or replaces a [`scale_set`] that may never be ready.
    pub async fn apply_set(&self, name: &str, spec: Value) {
        self.apply(&scale_set(&self.github, name, spec)).await;
        // Once it has had a delivery, the webhook may hold a list of sets without this one.
        if !self.github.events().is_empty() {
            self.webhook.refresh_sets().await;
        }
    }
}

impl Namespace {
    /// A set's status, once the agent has written one for its present spec.
    pub async fn status(&self, set: &str) -> Value {
        eventually(&format!("the status of {set}"), async || {
            let mut set = self.get("scalesets", set).await?;
            let current = set["status"]["observedGeneration"] == set["metadata"]["generation"];
            current.then(|| set["status"].take())
        })
        .await
    }

    /// Waits until the status has these values, such as `{"waiting": 2}`.
    pub async fn status_shows(&self, set: &str, expected: Value) {
        eventually(&format!("{set} to show {expected}"), async || {
            let status = self.status(set).await;
            let mut fields = expected.as_object().into_iter().flatten();
            if fields.all(|(name, value)| status[name] == *value) { Ok(()) } else { Err(status) }
        })
        .await;
    }

    /// Waits until the set has polled in its session, and returns the id of its scale set.
    pub async fn listens(&self, set: &str, github: &Github) -> u64 {
        self.is_true(set, "Listening").await;
        eventually(&format!("{set} to poll"), async || {
            let told = self.status(set).await["githubScaleSet"].take();
            let own = github.scale_sets().into_iter().find(|it| told["id"] == it.id)?;
            (own.capacity.is_some() && told["session"] == own.session?.id).then_some(own.id)
        })
        .await
    }

    pub async fn ready(&self, set: &str) {
        self.is_true(set, "Ready").await;
    }

    /// Waits until a condition is true.
    pub async fn is_true(&self, set: &str, kind: &str) {
        self.condition(set, kind, |condition| condition["status"] == "True").await;
    }

    /// Waits until a condition is false for this reason, and returns its message.
    pub async fn problem(&self, set: &str, kind: &str, reason: &str) -> String {
        let has_reason = |it: &Value| it["status"] == "False" && it["reason"] == reason;
        let condition = self.condition(set, kind, has_reason).await;
        condition["message"].as_str().unwrap_or_default().into()
    }

    async fn condition(&self, set: &str, kind: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("the condition {kind} of {set}"), async || {
            let status = self.status(set).await;
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let found = conditions.find(|it| it["type"] == kind && wanted(it)).cloned();
            found.ok_or_else(|| status.to_string())
        })
        .await
    }

    /// Adds a ResourceQuota on the number of such objects, and waits until it counts.
    pub async fn limit_to(&self, resource: &str, most: u32) {
        let (name, spec) =
            (format!("few-{resource}"), json!({"hard": {resource: most.to_string()}}));
        self.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": spec})).await;
        let counts = async || {
            self.get("resourcequotas", &name)
                .await
                .is_some_and(|it| it["status"]["used"].is_object())
        };
        eventually("the quota to count", counts).await;
    }

    /// Waits for an Event about a set that has all of these parts.
    pub async fn event(&self, set: &str, parts: &[&str]) {
        eventually(&format!("an Event with {parts:?}"), async || {
            let events = self.events_of(set).await;
            let found = events.iter().any(|event| parts.iter().all(|part| event.contains(part)));
            if found { Ok(()) } else { Err(events) }
        })
        .await;
    }

    /// The Events about a set, each as `Type Reason: message`.
    pub async fn events_of(&self, set: &str) -> Vec<String> {
        let events = self.list("events").await;
        let about = events.iter().filter(|event| event["involvedObject"]["name"] == set);
        about
            .map(|event| {
                let text = |field: &str| event[field].as_str().unwrap_or_default();
                format!("{} {}: {}", text("type"), text("reason"), text("message"))
            })
            .collect()
    }
}
