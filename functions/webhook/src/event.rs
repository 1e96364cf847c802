//! What a verified delivery says.

use std::borrow::Cow;

use serde_json::Value;
use startline_model::text::{self, printable};
use startline_model::{Fact, payload};

use crate::signature::Verified;

#[derive(Debug, PartialEq)]
pub enum Event {
    Job(Box<Fact>),
    /// A `workflow_job` event with an action that we do not know.
    UnknownAction,
    Ping {
        /// False if the hook lists its events and `workflow_job` is not among them.
        sends_jobs: bool,
    },
    /// A ping from `startline doctor`, which asks whether the cluster can be written.
    Probe,
    Other(String),
}

impl Event {
    /// `name` is the `X-GitHub-Event` header. An error is the cause of a 400.
    pub fn decode(name: &str, body: &Verified) -> Result<Self, String> {
        let (Ok(body) | Err(body)) = text::decode(body.bytes());
        match name.to_ascii_lowercase().as_str() {
            "" => Err("there is no X-GitHub-Event header: let it through any proxy".into()),
            "ping" => ping(&json_in(&body)?),
            "workflow_job" => {
                let fact =
                    payload::parse(json_in(&body)?.as_bytes()).map_err(|it| it.to_string())?;
                Ok(fact.map_or(Self::UnknownAction, |fact| Self::Job(fact.into())))
            }
            other => Ok(Self::Other(printable(other, 64))),
        }
    }
}

/// The body itself, or its form field `payload`. The text tells which it is: the content type is
/// not signed, and proxies and curl change it.
fn json_in(body: &str) -> Result<Cow<'_, str>, &'static str> {
    let body = body.trim_ascii_start();
    if body.starts_with('{') {
        return Ok(body.into());
    }
    let field = form_urlencoded::parse(body.as_bytes()).find(|(name, _)| name == "payload");
    Ok(field.ok_or("the body is neither a JSON object nor a form with a `payload`")?.1)
}

fn ping(json: &str) -> Result<Event, String> {
    let ping: Value =
        serde_json::from_str(json).map_err(|error| format!("the ping is not JSON: {error}"))?;
    if ping["startline"]["probe"] == true {
        return Ok(Event::Probe);
    }
    let is_job = |event: &Value| event == "workflow_job" || event == "*";
    let sends_jobs = ping["hook"]["events"].as_array().is_none_or(|all| all.iter().any(is_job));
    Ok(Event::Ping { sends_jobs })
}

#[cfg(test)]
mod tests {
    use hmac::{Hmac, KeyInit, Mac};

    use super::*;
    use crate::signature::Signature;

    const QUEUED: &str = include_str!("../../../events/github/queued.json");

    fn decode(name: &str, body: &[u8]) -> Result<Event, String> {
        let digest = Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap().chain_update(body);
        let header = format!("sha256={}", hex::encode(digest.finalize().into_bytes()));
        let verified = Signature::parse(&header).unwrap().verify(body, &["key".into()]).unwrap();
        Event::decode(name, &verified)
    }

    fn both_encodings() -> Vec<Vec<u8>> {
        let json = QUEUED.trim();
        let form =
            form_urlencoded::Serializer::new(String::new()).append_pair("payload", json).finish();
        vec![json.into(), form.into()]
    }

    #[test]
    fn json_and_form_say_the_same() {
        let [json, form] = [0, 1].map(|i| decode("workflow_job", &both_encodings()[i]).unwrap());
        assert!(matches!(json, Event::Job(_)));
        assert_eq!(json, form);
    }

    #[test]
    fn endless_nesting_does_not_overflow_the_stack() {
        let body = format!(r#"{{"action":{}"#, "[".repeat(500_000));
        for name in ["workflow_job", "ping"] {
            decode(name, body.as_bytes()).unwrap_err();
        }
    }

    #[test]
    fn arbitrary_bytes_are_no_job() {
        for seed in 0..600 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut rest = vec![0; random.usize(..200)];
            random.fill(&mut rest);
            let body = [random.choice(["{", "payload=", ""]).unwrap().as_bytes(), &rest].concat();
            assert!(decode("workflow_job", &body).is_err(), "seed {seed}");
            assert_ne!(decode("ping", &body), Ok(Event::Probe), "seed {seed}");
        }
    }

    #[test]
    fn a_body_truncated_anywhere_is_refused() {
        for body in both_encodings() {
            for end in 0..body.len() {
                assert!(decode("workflow_job", &body[..end]).is_err(), "{end} bytes");
            }
        }
    }

    #[test]
    fn a_damaged_body_never_panics() {
        let bodies = both_encodings();
        for seed in 0..600 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut body = random.choice(&bodies).unwrap().clone();
            *random.choice(&mut body).unwrap() = random.u8(..);
            if let Err(cause) = decode("workflow_job", &body) {
                assert!(cause.starts_with("the body is"), "seed {seed}: {cause}");
            }
        }
    }
}
