//! Building manifests from a usual form and a test's changes.

use serde_json::Value;

/// `base` with a JSON merge patch applied: objects merge, `null` removes, all else replaces.
pub fn merged(base: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { return changes };
    let mut fields = if let Value::Object(fields) = base { fields } else { Default::default() };
    for (name, change) in changes {
        let old = fields.remove(&name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name, merged(old, change));
        }
    }
    fields.into()
}
