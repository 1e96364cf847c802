//! Signed deliveries, made ahead of the clock from the samples in events/.

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use serde_json::{Value, json};
use startline_github_double::sign;
use startline_harness::WEBHOOK_SECRET;

const QUEUED: &str = include_str!("../../../events/github/queued.json");
const IN_PROGRESS: &str = include_str!("../../../events/github/in_progress.json");
const COMPLETED: &str = include_str!("../../../events/github/completed.json");

pub struct Delivery {
    pub job: u64,
    pub body: Bytes,
    signature: String,
}

impl Delivery {
    /// A new job for the set of this name.
    pub fn queued(set: &str) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(60_000_000_000);
        Self::new(QUEUED, NEXT.fetch_add(1, Ordering::Relaxed), set, None)
    }

    pub fn many(count: usize, set: &str) -> Vec<Self> {
        (0..count).map(|_| Self::queued(set)).collect()
    }

    pub fn in_progress(job: u64, set: &str, runner: &str) -> Self {
        Self::new(IN_PROGRESS, job, set, Some(runner))
    }

    pub fn completed(job: u64, set: &str, runner: &str) -> Self {
        Self::new(COMPLETED, job, set, Some(runner))
    }

    fn new(sample: &str, job: u64, set: &str, runner: Option<&str>) -> Self {
        let mut payload: Value = serde_json::from_str(sample).expect("a sound sample");
        let fields = &mut payload["workflow_job"];
        fields["id"] = job.into();
        fields["labels"] = json!(["self-hosted", set]);
        fields["runner_name"] = runner.into();
        let body = Bytes::from(payload.to_string());
        Self { job, signature: sign(WEBHOOK_SECRET, &body), body }
    }

    pub fn headers(&self) -> [(&'static str, String); 4] {
        [
            ("content-type", "application/json".into()),
            ("x-github-event", "workflow_job".into()),
            ("x-github-delivery", self.job.to_string()),
            ("x-hub-signature-256", self.signature.clone()),
        ]
    }
}
