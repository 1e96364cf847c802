//! What is wrong in how the sets relate to each other, although each of them works.

use std::collections::BTreeMap;

use startline_model::{Problem, Reason};

use crate::input::Set;

/// Why the set's `spec.overflow` can never take a job.
pub fn overflow(set: &Set, sets: &BTreeMap<String, Set>) -> Option<Problem> {
    let (route, to) = (&set.route, &set.policy.as_ref().ok()?.overflow.as_ref()?.to);
    let cause = match sets.get(to).map(|other| &other.route) {
        None => format!("there is no ScaleSet {to}"),
        Some(other) if other.key == route.key => format!("{to} is this same set"),
        Some(other) if !route.labels.as_slice().iter().any(|it| other.labels.contains(it)) => {
            format!("ScaleSet {to} has none of this set's labels")
        }
        Some(_) => return None,
    };
    let message = format!(
        "spec.overflow.to: {cause}, so nothing overflows; name another set that matches its jobs"
    );
    Some(Problem::new(Reason::OverflowTargetMissing, message))
}
