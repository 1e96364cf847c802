//! The writes to placeholders, volumes and snapshots, and to the forecast's Lease.

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::{PersistentVolumeClaim, Pod},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};
use startline_cluster::{Decoded, caches::VolumeSnapshot, names, pod::Blueprint};
use startline_model::{CallError, SetKey, calls::ApiCall, size::Size};
use startline_planner::{Claim, SpareWrite};

use super::{claims, pods};
use crate::context::{Context, accept};

/// `making` is what a creation needs: the set's blueprint and its Lease.
pub async fn write(
    context: &Context,
    (key, name): (&SetKey, &str),
    write: &SpareWrite,
    making: Option<(&Blueprint, &OwnerReference)>,
) -> Result<(), CallError> {
    let changed = || kube::Error::Service("its ScaleSet has changed".into());
    let cache = |cache: &str| {
        let (blueprint, owner) = making?;
        Some((blueprint.caches().iter().find(|it| it.name == cache)?, (key, owner)))
    };
    let placeholder = |size: &Size| {
        let (blueprint, owner) = making?;
        Some(blueprint.resized(size)?.placeholder(name, key, owner))
    };
    let (volumes, snapshots) = (
        context.runners::<Decoded<PersistentVolumeClaim>>(),
        context.runners::<Decoded<VolumeSnapshot>>(),
    );
    let annotate = async |version: &str, annotations: Value| {
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        volumes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    };
    let (post, delete) = (PostParams::default(), DeleteParams::background());
    let request = async {
        let result = match write {
            SpareWrite::TakeVolume { version, pod } => {
                return annotate(version, json!({names::CACHE_POD: pod.as_str()})).await;
            }
            SpareWrite::ReturnVolume { version } => {
                let now = Timestamp::now().as_second().to_string();
                gone(
                    annotate(version, json!({names::CACHE_POD: null, names::CACHE_RETURNED: now}))
                        .await,
                )
            }
            SpareWrite::CreateVolume { cache: of, pod, snapshot } => {
                let (cache, owner) = cache(of).ok_or_else(changed)?;
                let volume = cache.volume((name, pod.as_str()), snapshot.as_deref(), owner);
                // A name is never used twice, so a volume that has it already is someone else's.
                return volumes.create(&post, &volume.into()).await.map(drop);
            }
            SpareWrite::DeleteVolume { version } => {
                let unchanged =
                    Preconditions { resource_version: Some(version.clone()), uid: None };
                gone(volumes.delete(name, &delete.preconditions(unchanged)).await)
            }
            SpareWrite::CreateSnapshot { cache: of } => {
                let (cache, owner) = cache(of).ok_or_else(changed)?;
                snapshots.create(&post, &cache.snapshot(name, owner).into()).await.map(drop)
            }
            SpareWrite::DeleteSnapshot => gone(snapshots.delete(name, &delete).await),
            SpareWrite::CreatePlaceholder(size) => {
                pods::post(context, &placeholder(size).ok_or_else(changed)?).await
            }
            SpareWrite::DeletePlaceholder => context
                .runners::<Decoded<Pod>>()
                .delete(name, &delete.grace_period(0))
                .await
                .map(drop),
        };
        accept(409, result).map(drop)
    };
    context.call(write.call(), request).await.map(drop)
}

fn gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    accept(404, result).map(drop)
}

pub async fn read_forecast(context: &Context) -> Result<String, CallError> {
    let (leases, name) =
        (context.runners::<Decoded<Lease>>(), names::forecast(context.namespace()));
    let lease = context.call(ApiCall::KeepForecast, leases.get_opt(&name)).await?.flatten();
    Ok(lease.and_then(|it| it.annotations().get(names::FORECAST).cloned()).unwrap_or_default())
}

pub async fn write_forecast(
    context: &Context,
    text: String,
    owners: &[Claim],
) -> Result<(), CallError> {
    let (leases, name) =
        (context.runners::<Decoded<Lease>>(), names::forecast(context.namespace()));
    // An object can have only one controller.
    let owner = |it: &Claim| OwnerReference { controller: None, ..claims::owner(&it.key, &it.uid) };
    let write = async {
        let version = leases.get_opt(&name).await?.and_then(|lease| lease.resource_version());
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            resource_version: version.clone(),
            annotations: Some([(names::FORECAST.into(), text)].into()),
            owner_references: Some(owners.iter().map(owner).collect()),
            ..ObjectMeta::default()
        };
        let (lease, params) = (Lease { metadata, spec: None }.into(), PostParams::default());
        match version {
            Some(_) => leases.replace(&name, &params, &lease).await,
            None => leases.create(&params, &lease).await,
        }
    };
    context.call(ApiCall::KeepForecast, write).await.map(drop)
}
