//! What we answer. Operators read it in GitHub's delivery log, so it says what was decided and why.

use http::StatusCode;
use serde_json::json;

pub const CONTENT_TYPE: &str = "application/json";

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub outcome: Outcome,
    pub message: String,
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
    /// The request is at fault.
    Refused,
    /// The event may have been ours, and is kept nowhere.
    Failed,
}

impl Reply {
    pub fn stored(message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, outcome: Outcome::Stored, message: message.into() }
    }

    pub fn spooled(message: impl Into<String>) -> Self {
        Self { status: StatusCode::ACCEPTED, outcome: Outcome::Spooled, message: message.into() }
    }

    pub fn ignored(message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, outcome: Outcome::Ignored, message: message.into() }
    }

    pub fn pong(message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, outcome: Outcome::Pong, message: message.into() }
    }

    pub fn to_ping(hook_sends_jobs: bool) -> Self {
        Self::pong(if hook_sends_jobs {
            "the signature is good"
        } else {
            "the signature is good, but this webhook sends no jobs: select the event \"Workflow jobs\""
        })
    }

    pub fn refused(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, outcome: Outcome::Refused, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        let status = StatusCode::SERVICE_UNAVAILABLE;
        Self { status, outcome: Outcome::Failed, message: message.into() }
    }

    pub fn body(&self) -> String {
        format!("{}\n", json!({"outcome": self.outcome.name(), "message": self.message}))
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
