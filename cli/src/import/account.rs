//! The runners' service account. ARC's chart makes one for each set, and removes it with the release.

use serde_json::Value;

use super::{metadata::is_bookkeeping, source::Resource, template::Template};

/// The account of a set that names none. It has no Role, but may have been given a cloud's.
const NO_PERMISSION: &str = "-gha-rs-no-permission";

/// Drops the account if nothing shows that it matters, and says what became of it.
pub fn adapt(template: &mut Template, set: &Resource, accounts: &[Value], notes: &mut Vec<String>) {
    let Some(name) = template.spec.get("serviceAccountName").and_then(Value::as_str) else {
        return;
    };
    let is_it = |account: &&Value| {
        let namespaces = account["metadata"]["namespace"].as_str().zip(set.namespace.as_ref());
        account["metadata"]["name"] == name && namespaces.is_none_or(|(own, sets)| own == sets)
    };
    let carried = accounts.iter().find(is_it).map(carried).unwrap_or_default();
    if name.ends_with(NO_PERMISSION) && carried.is_empty() {
        notes.push(format!(
            "the service account {name} is left out, since it goes with ARC's release; if an IAM \
             role, a Pod Identity association or a RoleBinding is tied to it, make one of your own \
             and name it in serviceAccountName"
        ));
        template.spec.remove("serviceAccountName");
        return;
    }
    let with = match carried.is_empty() {
        true => "its rights".into(),
        false => format!("its rights and {}", carried.join(", ")),
    };
    let is_charts = name.ends_with("-no-permission") || name.ends_with("-kube-mode");
    let warning = if is_charts { "; uninstalling ARC's release deletes it" } else { "" };
    notes.push(format!(
        "the service account {name} is kept, and must exist in the runners' namespace with \
         {with}{warning}"
    ));
}

/// The names of what an account gives its pods, such as an IAM role's annotation.
fn carried(account: &Value) -> Vec<String> {
    let annotations = account["metadata"]["annotations"].as_object().into_iter().flatten();
    let own = annotations.map(|(key, _)| key.clone()).filter(|key| !is_bookkeeping(key));
    let pulls = account["imagePullSecrets"].as_array().is_some_and(|list| !list.is_empty());
    own.chain(pulls.then(|| "imagePullSecrets".into())).collect()
}
