//! Docker in Docker. The daemon is a native sidecar: the kubelet starts the runner only once it
//! answers, and stops it only after the runner has ended, however long the guard waits.

use serde_json::json;
use startline_model::{Problem, text::tidy};

use super::{
    mode::{WORK, WORK_PATH},
    template::{Container, Named, PodSpec, literal, or_default},
    wait::web_url,
};
use crate::{Dind, invalid};

// The names are ARC's, so that templates written for it still fit.
pub const DAEMON: &str = "dind";
const COPIER: &str = "init-dind-externals";
const SOCKET: &str = "dind-sock";
const EXTERNALS: &str = "dind-externals";

const HOST: &str = "unix:///var/run/docker.sock";

/// Puts our two containers among the init containers, where the template has not already.
pub fn make_room(pod: &mut PodSpec) {
    for name in [DAEMON, COPIER] {
        if pod.init_containers.iter().all(|container| container.name != name) {
            let own = pod.containers.extract_if(.., |container| container.name == name).last();
            pod.init_containers.insert(0, own.unwrap_or_else(|| Container::named(name)));
        }
    }
}

pub fn install(settings: &Dind, pod: &mut PodSpec, runner: &mut Container) -> Result<(), Problem> {
    runner.add_env("DOCKER_HOST", HOST);
    runner.add_env("RUNNER_WAIT_FOR_DOCKER_IN_SECONDS", "120");
    // The daemon resolves a job's bind mounts, so it needs the same folders at the same paths.
    let shared = [(WORK, WORK_PATH), (SOCKET, "/var/run")]
        .map(|(volume, path)| runner.add_mount(Named::mount(volume, path)));
    for mount in &shared {
        pod.add_volume(&mount.name, "emptyDir", json!({}));
    }
    pod.add_volume(EXTERNALS, "emptyDir", json!({}));

    let pod_is_not_root =
        ["runAsUser", "runAsNonRoot"].iter().any(|field| pod.security_context.contains_key(*field));
    for container in &mut pod.init_containers {
        if container.name == COPIER {
            complete_copier(container, runner);
        } else if container.name == DAEMON {
            apply_settings(container, settings)?;
            complete_daemon(container, &shared, pod_is_not_root);
        }
    }
    Ok(())
}

/// Job containers run JavaScript actions with the Node.js from the runner's image.
fn complete_copier(copier: &mut Container, runner: &Container) {
    copier.image = copier.image.take().or(runner.image.clone());
    if copier.command.is_none() && copier.args.is_none() {
        let command = ["cp", "-r", "/home/runner/externals/.", "/home/runner/tmpDir/"];
        copier.command = Some(command.map(String::from).into());
    }
    copier.add_mount(Named::mount(EXTERNALS, "/home/runner/tmpDir"));
    // A quota wants resources on every container. The runner's add nothing to the pod's sum.
    for field in ["resources", "imagePullPolicy"] {
        if let Some(value) = runner.other.get(field) {
            or_default(&mut copier.other, field, value.clone());
        }
    }
    if copier.security_context.is_empty() {
        copier.security_context = runner.security_context.clone();
    }
}

fn apply_settings(daemon: &mut Container, settings: &Dind) -> Result<(), Problem> {
    let has_own_flags = daemon.args.is_some() || daemon.command.is_some();
    let given_twice = [
        ("image", settings.image.is_some() && daemon.image.is_some()),
        ("resources", settings.resources.is_some() && daemon.other.contains_key("resources")),
        ("registryMirror", settings.registry_mirror.is_some() && has_own_flags),
        ("extraArgs", !settings.extra_args.is_empty() && has_own_flags),
    ];
    if let Some((field, _)) = given_twice.iter().find(|(_, twice)| *twice) {
        let cause = "the template's container `dind` would override it; keep one of the two";
        return Err(invalid(&format!("containerMode.dind.{field}"), cause));
    }
    let image = settings.image.as_deref().map(tidy).filter(|image| !image.is_empty());
    daemon.image.get_or_insert(image.unwrap_or("docker:dind").into());
    if let Some(resources) = &settings.resources {
        or_default(&mut daemon.other, "resources", resources.clone());
    }
    if !has_own_flags {
        let mut args = vec!["dockerd".into(), format!("--host={HOST}")];
        args.push("--group=$(DOCKER_GROUP_GID)".into());
        if let Some(mirror) = &settings.registry_mirror {
            let mirror = web_url("containerMode.dind.registryMirror", mirror)?;
            args.push(format!("--registry-mirror={}", literal(&mirror)));
        }
        daemon.args = Some([args, settings.extra_args.clone()].concat());
    }
    Ok(())
}

fn complete_daemon(daemon: &mut Container, shared: &[Named], pod_is_not_root: bool) {
    // The group `docker` in GitHub's image.
    daemon.add_env("DOCKER_GROUP_GID", "123");
    for mount in shared {
        daemon.add_mount(mount.clone());
    }
    daemon.add_mount(Named::mount(EXTERNALS, "/home/runner/externals"));
    or_default(&mut daemon.other, "restartPolicy", "Always");
    let probe = json!({
        "exec": {"command": ["docker", "info"]},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 120,
    });
    or_default(&mut daemon.other, "startupProbe", probe);
    let security = &mut daemon.security_context;
    or_default(security, "privileged", true);
    if pod_is_not_root && !security.contains_key("runAsUser") {
        or_default(security, "runAsUser", 0);
        or_default(security, "runAsNonRoot", false);
    }
}
