//! CloudWatch metrics in embedded format: a log line that CloudWatch turns into data points.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::settings;

static FUNCTION_NAME: LazyLock<Option<String>> =
    LazyLock::new(|| settings::var("AWS_LAMBDA_FUNCTION_NAME"));

pub struct Metric {
    name: &'static str,
    unit: &'static str,
    value: Value,
}

impl Metric {
    pub fn count(name: &'static str, count: usize) -> Self {
        Self { name, unit: "Count", value: count.into() }
    }

    pub fn millis(name: &'static str, span: Duration) -> Self {
        Self { name, unit: "Milliseconds", value: (span.as_micros() as f64 / 1000.0).into() }
    }
}

/// Records `metrics`. Outside Lambda nobody would read them, so nothing is written.
pub fn emit(metrics: &[Metric]) {
    if let Some(function) = &*FUNCTION_NAME {
        let line = format!("{}\n", document(function, Timestamp::now(), metrics));
        // A lost data point must not fail the work that it describes.
        let _ = std::io::stdout().write_all(line.as_bytes());
    }
}

fn document(function: &str, now: Timestamp, metrics: &[Metric]) -> Value {
    let declared: Vec<_> =
        metrics.iter().map(|it| json!({"Name": it.name, "Unit": it.unit})).collect();
    let mut document = json!({
        "_aws": {
            "Timestamp": now.as_millisecond(),
            "CloudWatchMetrics": [
                {"Namespace": "Startline", "Dimensions": [["FunctionName"]], "Metrics": declared}
            ],
        },
        "FunctionName": function,
    });
    for metric in metrics {
        document[metric.name] = metric.value.clone();
    }
    document
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declared_metric_and_dimension_has_its_value_at_the_root() {
        let metrics =
            [Metric::count("Stored", 1), Metric::millis("Latency", Duration::from_micros(2500))];
        let expected = json!({
            "_aws": {"Timestamp": 7000, "CloudWatchMetrics": [{
                "Namespace": "Startline",
                "Dimensions": [["FunctionName"]],
                "Metrics": [
                    {"Name": "Stored", "Unit": "Count"},
                    {"Name": "Latency", "Unit": "Milliseconds"},
                ],
            }]},
            "FunctionName": "ci-webhook", "Stored": 1, "Latency": 2.5,
        });
        assert_eq!(document("ci-webhook", Timestamp::from_second(7).unwrap(), &metrics), expected);
    }
}
