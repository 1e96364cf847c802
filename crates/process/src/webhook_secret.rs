//! Parses a webhook's secret, or two during a rotation: bare lines, or JSON.
//!
//! Anything unclear is refused: a stray line such as `{` would be a secret that anyone can guess.
//! No message quotes the text.

use secrecy::SecretString;
use serde_json::{Map, Value};
use startline_model::text::tidy;

const KEYS: [&str; 2] = ["webhook_secret", "previous_webhook_secret"];

pub fn parse(text: &str) -> Result<Vec<SecretString>, &'static str> {
    let text = tidy(text);
    if text.contains('\0') {
        return Err("the secret is not UTF-8 text: save it as UTF-8");
    }
    let lines = text.split(['\r', '\n']).map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !is_comment(line)).collect();
    let text = lines.join("\n");
    let secrets = match serde_json::from_str(&text) {
        Ok(Value::Object(object)) => strings(values_of(object)?)?,
        Ok(Value::Array(list)) => strings(list)?,
        _ if resembles_json(&text) || lines.iter().any(|line| resembles_json(line)) => {
            return Err(
                "the secret looks like JSON but is not valid: fix it, or save the bare secret",
            );
        }
        _ if lines.len() > 1 && lines.iter().any(|line| line.contains(' ')) => {
            return Err(
                "one of several lines has a space: remove it if it is a note, or else use JSON",
            );
        }
        _ => lines.into_iter().map(Into::into).collect(),
    };
    let secrets = secrets.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
    match secrets.map(SecretString::from).collect::<Vec<_>>() {
        secrets if secrets.is_empty() => {
            Err("the secret is empty: save the webhook's secret there")
        }
        secrets if secrets.len() > 2 => {
            Err("there are more than two secrets: keep the current one and at most one other")
        }
        secrets => Ok(secrets),
    }
}

/// The secrets in a JSON object. The AWS console saves one by default, under whatever key was
/// typed.
fn values_of(object: Map<String, Value>) -> Result<Vec<Value>, &'static str> {
    let letters = |key: &str| key.to_lowercase().replace(['_', '-', ' '], "");
    let only_one = object.len() == 1;
    let wanted = |key: &str| only_one || KEYS.iter().any(|known| letters(known) == letters(key));
    let values: Vec<_> = object.into_iter().filter(|(key, _)| wanted(key)).map(|it| it.1).collect();
    if values.is_empty() {
        return Err("the secret is a JSON object without the key `webhook_secret`: add it");
    }
    Ok(values)
}

fn strings(values: Vec<Value>) -> Result<Vec<String>, &'static str> {
    let string = |value| match value {
        Value::String(text) => Ok(text),
        Value::Null => Ok(String::new()),
        _ => Err("the secret's JSON value is not a string: put it in quotes"),
    };
    values.into_iter().map(string).collect()
}

/// Whether the text starts as JSON does. A generated password may start with a bracket too, but
/// rarely has a quote or a space next.
fn resembles_json(text: &str) -> bool {
    let Some(rest) = text.strip_prefix(['{', '[']) else { return false };
    rest.starts_with(['"', '\'', '“']) || rest.starts_with(char::is_whitespace)
}

fn is_comment(line: &str) -> bool {
    matches!(line.split_whitespace().next(), Some("#" | "//"))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn secrets(text: &str) -> Vec<String> {
        let parsed = parse(text).unwrap_or_else(|cause| panic!("{text:?}: {cause}"));
        let mut secrets: Vec<_> = parsed.iter().map(|it| it.expose_secret().to_owned()).collect();
        secrets.sort();
        secrets
    }

    #[test]
    fn one_secret_however_it_was_saved() {
        for text in [
            "new",
            "\u{feff} new \r\n\r\n",
            "# the webhook's secret\nnew\n",
            r#"{"anything": "new\n"}"#,
            r#"{"client_secret": "other", "webhook_secret": "new", "id": 7}"#,
            r#"{"WebhookSecret": "new", "previous_webhook_secret": ""}"#,
        ] {
            assert_eq!(secrets(text), ["new"], "{text:?}");
        }
    }

    #[test]
    fn two_secrets_however_they_were_saved() {
        for text in [
            "new\nold",
            "new\r\n\r\nold\r\n",
            "new\rold",
            r#"["new", "old"]"#,
            "// during the rotation\n[\"new\", \"old\"]",
            r#"{"webhook_secret": "new", "PREVIOUS-WEBHOOK-SECRET": "old"}"#,
        ] {
            assert_eq!(secrets(text), ["new", "old"], "{text:?}");
        }
    }

    #[test]
    fn odd_passwords_are_taken_literally() {
        for text in ["a,b", "a b", "{x9!k", "[7a", "#x9", "12345", "null", "\"quoted\"", "ü=ß"] {
            assert_eq!(secrets(text), [text]);
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_cause() {
        for (text, cause) in [
            (" \n", "empty"),
            (r#"{"webhook_secret": ""}"#, "empty"),
            ("a\nb\nc", "more than two"),
            ("Webhook secret\nnew", "has a space"),
            ("json\n[\"new\"]", "looks like JSON"),
            ("{\n\"webhook_secret\": \"new\"", "looks like JSON"),
            ("{'webhook_secret': 'new'}", "looks like JSON"),
            (r#"{"a": "new", "b": "old"}"#, "without the key"),
            (r#"{"webhook_secret": 12}"#, "not a string"),
            ("n\0e\0w\0", "UTF-8"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text:?}");
        }
    }
}
