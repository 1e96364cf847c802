//! The API server's own record of who asked for what.

use std::path::Path;

use serde_json::Value;

use crate::control_plane::FUNCTION_USER;

/// One request that the API server has answered.
#[derive(Clone, Debug)]
pub struct Call {
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// As RBAC spells it: `pods`, `scalesets/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    /// Whether RBAC refused it. A quota's refusal is a 403 too, but is not this.
    pub denied: bool,
}

impl Call {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    pub fn is_by_function(&self) -> bool {
        self.user == FUNCTION_USER
    }

    fn from_event(event: &Value) -> Self {
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or("");
        let resource = match (text("/objectRef/resource"), text("/objectRef/subresource")) {
            (resource, "") => resource.into(),
            (resource, part) => format!("{resource}/{part}"),
        };
        Self {
            user: text("/user/username").into(),
            verb: text("/verb").into(),
            resource,
            namespace: text("/objectRef/namespace").into(),
            name: text("/objectRef/name").into(),
            uri: text("/requestURI").into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
            denied: event["annotations"]["authorization.k8s.io/decision"] == "forbid",
        }
    }
}

/// The calls whose lines contain `needle`, which spares parsing all the others.
pub(crate) fn read(log: &Path, needle: &str) -> Vec<Call> {
    let log = std::fs::read_to_string(log).expect("the audit log");
    let lines = log.lines().filter(|line| line.contains(needle));
    // The last line may be half written.
    let events = lines.filter_map(|line| serde_json::from_str(line).ok());
    events.map(|event| Call::from_event(&event)).collect()
}
