//! `spec.caches` in the pod. Each is an empty folder, until a volume is put in its place.

use serde_json::{Value, json};
use startline_model::{Problem, Reason};

use super::{
    mode::{WORK, WORK_PATH},
    runner::RUNNER_UID,
    template::{Container, Named, PodSpec, is_within, or_default},
};
use crate::{caches::CacheSpec, invalid};

const DOCKER_PATH: &str = "/var/lib/docker";
/// Docker changes the mode of its folder. If that were the volume's root, the kubelet would give
/// every file of every layer to `fsGroup` at the next mount.
const FOLDER: &str = "cache";

/// Call it before the container mode is set up, which shares the runner's folders with the daemon.
pub fn mount(
    caches: &[CacheSpec],
    pod: &mut PodSpec,
    runner: &mut Container,
) -> Result<(), Problem> {
    for CacheSpec { name, path, .. } in caches {
        if pod.is_windows() {
            return Err(invalid("caches", "works on Linux only; remove it"));
        }
        let volume = volume_name(name);
        let is_taken = pod.has_volume(&volume);
        let daemon = pod.daemon().filter(|_| is_within(path, DOCKER_PATH));
        let container = daemon.unwrap_or(runner);
        if is_taken || container.mount_at(path).is_some() {
            let cause =
                format!("the template has a mount at {path}, or a volume {volume}; keep one");
            return Err(invalid(&format!("caches[{name}]"), cause));
        }
        container.add_mount(Named::mount(&volume, path).with("subPath", FOLDER));
        pod.add_volume(&volume, "emptyDir", json!({}));
        // A fresh volume belongs to root.
        or_default(&mut pod.security_context, "fsGroup", RUNNER_UID);
        or_default(&mut pod.security_context, "fsGroupChangePolicy", "OnRootMismatch");
    }
    Ok(())
}

/// The runtime would make the work folder for a mount below it, and leave it to root.
pub fn keep_work_writable(caches: &[CacheSpec], pod: &mut PodSpec, runner: &mut Container) {
    if caches.iter().any(|cache| is_within(&cache.path, WORK_PATH)) {
        let work = runner.add_mount(Named::mount(WORK, WORK_PATH));
        pod.add_volume(&work.name, "emptyDir", json!({}));
    }
}

pub fn breach(caches: &[CacheSpec]) -> Option<Problem> {
    let message = format!(
        "any branch can leave files for any later job in the cache `{}`; keep releases on another \
         set, or use the mode `snapshot`",
        caches.iter().find(|cache| cache.snapshots_from.is_none())?.name
    );
    Some(Problem::new(Reason::OtherJobsExposed, message))
}

/// Puts a PersistentVolumeClaim in the place of the cache's empty folder.
pub fn attach(template: &mut Value, cache: &str, claim: &str) {
    let name = volume_name(cache);
    let volumes = template["spec"].get_mut("volumes").and_then(Value::as_array_mut);
    for volume in volumes.into_iter().flatten().filter(|volume| volume["name"] == name) {
        *volume = json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
    }
}

fn volume_name(cache: &str) -> String {
    format!("startline-cache-{cache}")
}
