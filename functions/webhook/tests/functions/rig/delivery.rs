//! Deliveries as GitHub would send them.

use serde_json::{Value, json};
use startline_github_double::sign;
use startline_harness::repository;

/// The secret that signed the Lambda events in events/.
pub const SECRET: &str = "sample-secret";

/// A file in events/, such as `github/queued`.
pub fn sample(name: &str) -> Value {
    let text = std::fs::read(repository().join(format!("events/{name}.json"))).unwrap();
    serde_json::from_slice(&text).unwrap()
}

#[derive(Clone)]
pub struct Delivery {
    pub event: &'static str,
    pub body: Vec<u8>,
    pub content_type: &'static str,
    pub signature: Option<String>,
}

impl Delivery {
    pub const ID: &str = "0c5e7a10-161d-11f1-9b21-7e4f1a2c3d58";

    pub fn new(event: &'static str, body: impl Into<Vec<u8>>) -> Self {
        let content_type = "application/json";
        Self { event, body: body.into(), content_type, signature: None }.signed_with(SECRET)
    }

    pub fn ping() -> Self {
        Self::new("ping", sample("github/ping").to_string())
    }

    pub fn probe() -> Self {
        Self::new("ping", json!({"startline": {"probe": true}}).to_string())
    }

    /// The sample event for `action`, about the job with this id.
    pub fn job(action: &str, id: u64) -> Self {
        Self::new("workflow_job", sample(&format!("github/{action}")).to_string()).with("id", id)
    }

    /// Changes one field of `workflow_job`.
    pub fn with(self, field: &str, value: impl Into<Value>) -> Self {
        self.edited(|payload| payload["workflow_job"][field] = value.into())
    }

    pub fn edited(self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut payload = serde_json::from_slice(&self.body).unwrap();
        edit(&mut payload);
        Self::new(self.event, payload.to_string())
    }

    pub fn into_form(self) -> Self {
        let field: String = form_urlencoded::byte_serialize(&self.body).collect();
        let content_type = "application/x-www-form-urlencoded";
        Self { content_type, ..Self::new(self.event, format!("payload={field}")) }
    }

    pub fn signed_with(self, secret: &str) -> Self {
        Self { signature: Some(sign(secret, &self.body)), ..self }
    }

    pub fn headers(&self) -> Vec<(&'static str, &str)> {
        let mut headers = vec![
            ("content-type", self.content_type),
            ("x-github-event", self.event),
            ("x-github-delivery", Self::ID),
        ];
        headers.extend(self.signature.as_deref().map(|it| ("x-hub-signature-256", it)));
        headers
    }
}
