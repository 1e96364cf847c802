//! Values made up from a CRD's schema, with a liking for the edges of what it admits.

use fastrand::Rng;
use serde_json::{Value, json};

/// None of these names a host: what a test generates must not make anything call out.
const TEXTS: [&str; 24] = [
    "",
    " ",
    "0",
    "-1",
    "*",
    "a",
    "a/b",
    "../..",
    "%s{0}$(x)",
    "\"'\\\n\r\t",
    "\u{1b}[2J",
    "\u{0}",
    "\u{feff}\u{202e}é漢🙂",
    "1s",
    "8760h",
    "99999999999h",
    "UTC",
    "+25:00",
    "* * * * *",
    "0 0 29 2 *",
    "9999-12-31",
    "-9999-01-01",
    "dind",
    "runner",
];
const TIMES: [&str; 8] = [
    "0000-01-01T00:00:00+23:59",
    "9999-12-28T23:59:59.999999999-23:59",
    "0000-01-01T00:00:00Z",
    "1969-12-31T23:59:59Z",
    "2026-01-01T00:00:00.999999999999+23:59",
    "9999-12-30T22:00:00Z",
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59-23:59",
];
const NUMBERS: [i64; 9] =
    [i64::MIN, i32::MIN as i64, -1, 0, 1, 2, i32::MAX as i64, 9_999_999_999, i64::MAX];

/// A value of the schema's types and within its bounds. Its CEL rules may still refuse it.
pub fn value_of(schema: &Value, rng: &mut Rng) -> Value {
    let bound = |name: &str| schema[name].as_f64().map(|number| number as i64);
    if let Some(choices) = schema["enum"].as_array() {
        return rng.choice(choices).cloned().unwrap_or_default();
    }
    match schema["type"].as_str() {
        Some("boolean") => rng.bool().into(),
        Some("integer") => {
            let number = NUMBERS[rng.usize(..NUMBERS.len())];
            number
                .clamp(bound("minimum").unwrap_or(i64::MIN), bound("maximum").unwrap_or(i64::MAX))
                .into()
        }
        // The last few are more often refused than not, and one refusal costs a whole object.
        Some("string") if schema["format"] == "date-time" => {
            let choices = if rng.u8(..4) == 0 { TIMES.len() } else { 4 };
            TIMES[rng.usize(..choices)].into()
        }
        Some("string") => {
            let text = TEXTS[rng.usize(..TEXTS.len())].repeat([1, 1, 1, 500][rng.usize(..4)]);
            let most = bound("maxLength").unwrap_or(i64::MAX) as usize;
            let least = bound("minLength").unwrap_or_default() as usize;
            format!("{:a<least$}", text.chars().take(most).collect::<String>()).into()
        }
        Some("array") => {
            let length = rng.i64(0..4).max(bound("minItems").unwrap_or_default());
            (0..length).map(|_| value_of(&schema["items"], rng)).collect()
        }
        _ => object_of(schema, rng),
    }
}

fn object_of(schema: &Value, rng: &mut Rng) -> Value {
    if schema["additionalProperties"].is_object() {
        let text = json!({"type": "string"});
        let name = value_of(&text, rng).as_str().unwrap_or_default().to_owned();
        return json!({name: value_of(&schema["additionalProperties"], rng)});
    }
    let Some(fields) = schema["properties"].as_object() else { return anything(rng, 4) };
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let mut object = json!({});
    for (name, field) in fields {
        if required.contains(&json!(name)) || rng.u8(..3) == 0 {
            object[name] = value_of(field, rng);
        }
    }
    object
}

/// For a free-form field. Its names are a pod template's, so that it gets past the first check.
fn anything(rng: &mut Rng, depth: usize) -> Value {
    let name = ["spec", "metadata", "containers", "volumes", "env", "name"][rng.usize(..6)];
    let inner = match rng.u8(..if depth == 0 { 2 } else { 5 }) {
        0 => value_of(&json!({"type": "string"}), rng),
        1 => value_of(&json!({"type": "integer"}), rng),
        2 => json!([anything(rng, depth - 1)]),
        _ => anything(rng, depth - 1),
    };
    json!({name: inner})
}
