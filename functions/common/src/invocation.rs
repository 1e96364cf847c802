//! The time limit that Lambda sets.

use std::time::{Duration, SystemTime};

/// The time reserved for the reply. A function that times out reports nothing.
const MARGIN: Duration = Duration::from_millis(500);

/// How long this invocation may still work.
pub fn time_left(context: &lambda_runtime::Context) -> Duration {
    context.deadline().duration_since(SystemTime::now() + MARGIN).unwrap_or_default()
}
