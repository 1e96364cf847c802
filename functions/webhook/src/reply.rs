//! The webhook's reply. Operators read it in GitHub's delivery log, so it says what was decided and
//! why.

use http::StatusCode;
use serde_json::json;

pub const CONTENT_TYPE: &str = "application/json";

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub outcome: Outcome,
    pub message: String,
    /// In the reply to a probe: the namespaces in which jobs can be stored.
    namespaces: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    /// The event is in the cluster.
    Stored,
    /// The event is on the queue.
    Spooled,
    /// The event is not for us.
    Ignored,
    /// A ping or a health check.
    Pong,
    /// The request is invalid.
    Refused,
    /// The event may have been ours, and is kept nowhere.
    Failed,
}

impl Reply {
    fn new(status: StatusCode, outcome: Outcome, message: impl Into<String>) -> Self {
        Self { status, outcome, message: message.into(), namespaces: None }
    }

    pub fn stored(message: impl Into<String>) -> Self {
        Self::new(StatusCode::OK, Outcome::Stored, message)
    }

    pub fn spooled(message: impl Into<String>) -> Self {
        Self::new(StatusCode::ACCEPTED, Outcome::Spooled, message)
    }

    pub fn ignored(message: impl Into<String>) -> Self {
        Self::new(StatusCode::OK, Outcome::Ignored, message)
    }

    pub fn pong(message: impl Into<String>) -> Self {
        Self::new(StatusCode::OK, Outcome::Pong, message)
    }

    pub fn to_ping(hook_sends_jobs: bool) -> Self {
        Self::pong(if hook_sends_jobs {
            "the signature is good"
        } else {
            "the signature is good, but this webhook sends no jobs: select the event \"Workflow jobs\""
        })
    }

    pub fn to_probe(namespaces: &[String]) -> Self {
        let message = format!("jobs can be stored in {}", namespaces.join(", "));
        Self { namespaces: Some(namespaces.into()), ..Self::pong(message) }
    }

    pub fn refused(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, Outcome::Refused, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, Outcome::Failed, message)
    }

    pub fn body(&self) -> String {
        let mut body = json!({"outcome": self.outcome.name(), "message": self.message});
        if let Some(namespaces) = &self.namespaces {
            body["namespaces"] = json!(namespaces);
        }
        format!("{body}\n")
    }
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stored => "stored",
            Self::Spooled => "spooled",
            Self::Ignored => "ignored",
            Self::Pong => "pong",
            Self::Refused => "refused",
            Self::Failed => "failed",
        }
    }

    /// The name of the CloudWatch metric that counts it.
    pub fn metric(self) -> &'static str {
        match self {
            Self::Stored => "Stored",
            Self::Spooled => "Spooled",
            Self::Ignored | Self::Pong => "Ignored",
            Self::Refused => "Refused",
            Self::Failed => "Failed",
        }
    }
}
