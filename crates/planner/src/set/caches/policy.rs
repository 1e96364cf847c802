//! Which cache a volume or a snapshot belongs to.

use jiff::Timestamp;

use crate::{input::CachePolicy, set::setup::Setup, spare::CacheObject};

/// The cache that an object is good for: it belongs to the set's Lease, and has today's settings.
pub fn policy_of<'a>(object: &CacheObject, setup: &'a Setup) -> Option<&'a CachePolicy> {
    setup.lease().claim().filter(|claim| claim.uid == object.claim_uid)?;
    setup
        .policy()?
        .caches
        .iter()
        .find(|it| it.name == object.cache && it.settings == object.settings)
}

/// Whether a new pod may get what the object holds.
pub fn is_fresh(object: &CacheObject, cache: &CachePolicy, setup: &Setup, now: Timestamp) -> bool {
    policy_of(object, setup) == Some(cache) && now < object.created + cache.max_age
}
