//! Whether a set's disruption budget still guards its running jobs.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use startline_cluster::{names, pod::disruption_budget};
use startline_model::SetKey;

/// The key of the set that it is named after. If it is as the agent writes it, also the uid of the
/// Lease that owns it.
pub fn budget(object: &PodDisruptionBudget) -> Option<(SetKey, Option<String>)> {
    let name = object.metadata.name.as_ref()?;
    let key = SetKey::parse(name.strip_prefix(names::CLAIM_PREFIX)?)?;
    let rule = |budget: &PodDisruptionBudget| {
        let spec = budget.spec.clone().unwrap_or_default();
        (spec.min_available, spec.selector, budget.labels().get(names::KEY).cloned())
    };
    let owner = object.owner_references().iter().find(|it| it.kind == "Lease" && it.name == *name);
    let owner = owner.filter(|owner| rule(object) == rule(&disruption_budget(&key, owner)));
    Some((key, owner.map(|owner| owner.uid.clone())))
}
