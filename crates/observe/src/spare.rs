//! Headroom and caches: their part of the spec, and their objects.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use startline_cluster::{
    Cache, Headroom,
    caches::{CacheSpec, VolumeSnapshot},
    invalid, names,
};
use startline_model::{Problem, RunnerName, SetKey, size::Size, text::printable};
use startline_planner::{
    CacheObject, CachePolicy, HeadroomPolicy, Placeholder, PodState, Snapshot, Volume,
};

use crate::set::wait;

const LEAD: SignedDuration = SignedDuration::from_secs(90);
const MAX_VOLUMES: u32 = 20;
const MAX_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);
const ATTACH_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

pub(crate) fn headroom_policy(headroom: &Headroom) -> Result<HeadroomPolicy, Problem> {
    let min = headroom.min.unwrap_or_default();
    let max = headroom.max.unwrap_or(min);
    if max < min {
        return Err(invalid("headroom.max", "it is below `min`; raise it, or lower that"));
    }
    let lead = wait("headroom.lead", headroom.lead.as_deref(), LEAD)?;
    let stay = headroom.nodes_stay.as_deref();
    let nodes_stay = wait("headroom.nodesStay", stay, SignedDuration::ZERO)?;
    Ok(HeadroomPolicy { min: min as usize, max: max as usize, lead, nodes_stay })
}

pub(crate) fn cache_policy((typed, cache): (&Cache, &CacheSpec)) -> Result<CachePolicy, Problem> {
    let wait = |field, text: &Option<String>, usual| {
        let field = format!("caches[{}].{field}", cache.name);
        let wait = Some(wait(&field, text.as_deref(), usual)?).filter(SignedDuration::is_positive);
        wait.ok_or_else(|| invalid(&field, "with 0 no pod would get a warm volume; raise it"))
    };
    Ok(CachePolicy {
        name: cache.name.clone(),
        settings: cache.hash(),
        snapshots_from: cache.snapshots_from.clone(),
        max_volumes: typed.max_volumes.unwrap_or(MAX_VOLUMES) as usize,
        max_age: wait("maxAge", &typed.max_age, MAX_AGE)?,
        attach_timeout: wait("attachTimeout", &typed.attach_timeout, ATTACH_TIMEOUT)?,
    })
}

/// `None` for any other pod, and for one that is being deleted.
pub fn placeholder(pod: &Pod) -> Option<Placeholder> {
    let (key, _) =
        owner(&pod.metadata).filter(|_| pod.labels().contains_key(names::PLACEHOLDER))?;
    let (name, text) = (pod.name_any(), |name| pod.annotations().get(name));
    let size = text(names::SIZE).map_or(Ok(Size::default()), |size| Size::parse(size));
    Some(Placeholder {
        key,
        // One whose size was edited is replaced.
        template: text(names::TEMPLATE).filter(|_| size.is_ok()).cloned().unwrap_or_default(),
        size: size.unwrap_or_default(),
        state: pod.status.as_ref().map_or(PodState::Starting, |it| crate::pod::state(&name, it)),
        name,
    })
}

/// `None` for a claim that is no cache's, and for one that is being deleted.
pub fn volume(claim: &PersistentVolumeClaim) -> Option<Volume> {
    let (mut object, text) = (cache_object(&claim.metadata)?, |name| claim.annotations().get(name));
    let pod = text(names::CACHE_POD).map(|pod| RunnerName::parse(pod));
    let returned =
        text(names::CACHE_RETURNED).and_then(|it| Timestamp::from_second(it.parse().ok()?).ok());
    // Only an edit leaves a volume that has no pod and never came back from one.
    if pod.as_ref().map_or(returned.is_none(), Option::is_none) {
        object.settings.clear();
    }
    Some(Volume {
        object,
        version: claim.resource_version()?,
        pod: pod.flatten(),
        returned,
        is_bound: claim.status.iter().any(|status| status.phase.as_deref() == Some("Bound")),
    })
}

pub fn snapshot(snapshot: &VolumeSnapshot) -> Option<Snapshot> {
    let is_ready = snapshot.status["readyToUse"] == true;
    let error = snapshot.status["error"]["message"].as_str().filter(|_| !is_ready);
    Some(Snapshot {
        object: cache_object(&snapshot.metadata)?,
        is_ready,
        error: error.map(|it| printable(it, 300)),
    })
}

fn cache_object(metadata: &ObjectMeta) -> Option<CacheObject> {
    let (key, claim_uid) = owner(metadata)?;
    let settings = metadata.annotations.as_ref().and_then(|it| it.get(names::CACHE_SETTINGS));
    Some(CacheObject {
        key,
        claim_uid: claim_uid.into(),
        name: metadata.name.clone()?,
        cache: metadata.labels.as_ref()?.get(names::CACHE)?.clone(),
        settings: settings.cloned().unwrap_or_default(),
        created: metadata.creation_timestamp.as_ref()?.0,
    })
}

/// The key and the uid of the set's Lease that owns an object, unless that object is going.
fn owner(metadata: &ObjectMeta) -> Option<(SetKey, &str)> {
    let owners =
        metadata.owner_references.as_ref().filter(|_| metadata.deletion_timestamp.is_none())?;
    let lease = owners.iter().find(|owner| owner.kind == "Lease")?;
    Some((SetKey::parse(lease.name.strip_prefix(names::CLAIM_PREFIX)?)?, &lease.uid))
}
