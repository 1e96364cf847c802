//! What a set's spec means beside the other sets of its namespace.

use super::finding::{Check, Finding};
use crate::{
    cause::Cause,
    view::{Set, View},
};

pub fn check(check: &Check, set: &Set, view: &View) -> Vec<Finding> {
    let missing = missing_overflow(set, view);
    let missing = missing.map(|it| check.warning(Cause::of_condition("OverflowTargetMissing"), it));
    missing.into_iter().collect()
}

fn missing_overflow(set: &Set, view: &View) -> Option<String> {
    let to = &set.parts.as_ref()?.set.policy.as_ref().ok()?.overflow.as_ref()?.to;
    let is_odd = view.unreadable.iter().any(|object| object.is_set() && object.name == *to);
    (view.set(to).is_none() && !is_odd).then(|| {
        format!("spec.overflow.to names {to}, and there is no such ScaleSet here; correct it, or create that set")
    })
}
