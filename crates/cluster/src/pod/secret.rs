//! The Secret that has a pod's name: all that the pod needs from the agent's namespace.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::SecretString;
use serde_json::{Value, json};
use startline_model::text;

use super::template::Fields;

pub const CA: &str = "ca.crt";
pub const HTTP_PROXY: &str = "http_proxy";
pub const HTTPS_PROXY: &str = "https_proxy";

/// A placeholder for the name of the pod and its Secret. No real name can hold a NUL.
pub const OWN_NAME: &str = "\0own-name";

/// A set's CA and proxies, as read from its ConfigMap and Secrets. The URLs hold their credentials.
#[derive(Clone, Default)]
pub struct ProxySettings {
    pub ca_pem: Option<String>,
    pub http_proxy: Option<SecretString>,
    pub https_proxy: Option<SecretString>,
}

/// The `valueFrom` for one key of the pod's Secret.
pub fn reference(key: &str) -> Value {
    json!({"secretKeyRef": {"name": OWN_NAME, "key": key}})
}

pub fn fill_in_name(value: &mut Value, name: &str) {
    match value {
        Value::String(text) if text.ends_with(OWN_NAME) => *text = text.replace(OWN_NAME, name),
        Value::Object(fields) => fields.values_mut().for_each(|field| fill_in_name(field, name)),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in_name(item, name)),
        _ => {}
    }
}

/// The JIT config with `DisableUpdate` set in its file `.runner`. A runner that updates itself
/// takes no job meanwhile, and every new pod would update again.
///
/// `None` where there is nothing to change, or the config has a form that we do not know.
pub fn without_self_update(jit_config: &str) -> Option<String> {
    let is_switch = |name: &str| name.eq_ignore_ascii_case("DisableUpdate");
    let is_on = |value: &Value| *value == true || *value == "True" || *value == "true";
    let mut files = decode(jit_config)?;
    let mut settings = decode(files.get(".runner")?.as_str()?)?;
    if settings.iter().any(|(name, value)| is_switch(name) && is_on(value)) {
        return None;
    }
    settings.retain(|name, _| !is_switch(name));
    settings.insert("DisableUpdate".into(), true.into());
    files.insert(".runner".into(), encode(settings).into());
    Some(encode(files))
}

fn decode(base64: &str) -> Option<Fields> {
    serde_json::from_str(&text::decode(&BASE64_STANDARD.decode(base64).ok()?).ok()?).ok()
}

fn encode(fields: Fields) -> String {
    BASE64_STANDARD.encode(Value::Object(fields).to_string())
}
