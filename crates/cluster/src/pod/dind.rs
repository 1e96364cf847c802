//! Docker in Docker. The daemon is a native sidecar: the kubelet starts the runner only once it
//! answers, and stops it only after the runner has ended, however long the runner's preStop hook
//! takes.

use serde_json::json;
use startline_model::{Problem, text::tidy};

use super::{
    Caveat,
    mode::{WORK, WORK_PATH},
    runner::RUNNER_UID,
    socket,
    template::{Container, DAEMON, Named, PodSpec, is_within, literal, or_default},
    wait::web_url,
};
use crate::{Dind, invalid};

// The names are ARC's, so that templates written for it still fit.
pub const COPIER: &str = "init-dind-externals";
const EXTERNALS: &str = "dind-externals";

const EXTERNALS_PATH: &str = "/home/runner/externals";
const GROUP: &str = "DOCKER_GROUP_GID";
/// The group `docker` in GitHub's image.
const USUAL_GROUP: &str = "123";

/// Puts our two containers among the init containers, where the template has not already.
pub fn make_room(pod: &mut PodSpec) {
    for name in [DAEMON, COPIER] {
        if pod.init_containers.iter().all(|container| container.name != name) {
            let own = pod.containers.extract_if(.., |container| container.name == name).last();
            pod.init_containers.insert(0, own.unwrap_or_else(|| Container::named(name)));
        }
    }
}

pub fn install(
    settings: &Dind,
    pod: &mut PodSpec,
    runner: &mut Container,
) -> Result<Vec<Caveat>, Problem> {
    runner.add_env("RUNNER_WAIT_FOR_DOCKER_IN_SECONDS", "120");
    let work = runner.add_mount(Named::mount(WORK, WORK_PATH));
    pod.add_volume(&work.name, "emptyDir", json!({}));

    let place = pod.init_containers.iter().position(|container| container.name == DAEMON);
    let place = place.expect("room was made for it");
    let mut daemon = pod.init_containers.remove(place);
    let unshared = share_folders(&mut daemon, runner);
    let connection = socket::connect(pod, &mut daemon, runner);
    pod.add_volume(EXTERNALS, "emptyDir", json!({}));
    daemon.add_mount(Named::mount(EXTERNALS, EXTERNALS_PATH));
    apply_settings(&mut daemon, settings, connection.flags)?;
    complete_daemon(&mut daemon, pod, runner);
    join_group(pod, &daemon, runner);
    pod.init_containers.insert(place, daemon);
    let copier = pod.init_containers.iter_mut().find(|container| container.name == COPIER);
    complete_copier(copier.expect("room was made for it"), runner);
    Ok(unshared.into_iter().chain(connection.caveat).collect())
}

/// Mounts the runner's work and tool folders in the daemon too, at the same paths, since the daemon
/// resolves a job's bind mounts.
fn share_folders(daemon: &mut Container, runner: &Container) -> Option<Caveat> {
    let tools = ["RUNNER_TOOL_CACHE", "RUNNER_TOOLSDIRECTORY", "AGENT_TOOLSDIRECTORY"];
    let tools = tools.iter().filter_map(|name| Some(runner.variable(name)?.text("value")));
    let mut folders: Vec<_> = tools.filter(|folder| folder.starts_with('/')).collect();
    let holding: Vec<_> = folders.iter().filter_map(|folder| runner.mount_above(folder)).collect();
    folders.extend([WORK_PATH, EXTERNALS_PATH]);
    for mount in &runner.volume_mounts {
        let is_needed = mount.name == WORK
            || holding.iter().any(|holds| holds.path() == mount.path())
            || folders.iter().any(|folder| is_within(mount.path(), folder));
        if !is_needed {
            continue;
        }
        let refers_to = |name: &str| mount.text("subPathExpr").contains(&format!("$({name})"));
        daemon.copy_variables(runner, refers_to);
        daemon.add_mount(mount.clone());
    }
    let work = &runner.mount_at(WORK_PATH)?.name;
    (daemon.mount_at(WORK_PATH)?.name != *work).then(|| {
        Caveat::Ignored(format!(
            "a job's containers cannot see its work folder; mount the volume `{work}` at \
             {WORK_PATH} in both `runner` and `dind`"
        ))
    })
}

/// Adds the socket's group to the pod, unless the runner is root or the image's user, who is in it.
fn join_group(pod: &mut PodSpec, daemon: &Container, runner: &Container) {
    let user = runner.security_context.get("runAsUser").or(pod.security_context.get("runAsUser"));
    let group = daemon.variable(GROUP).and_then(|it| it.text("value").parse::<u32>().ok());
    let Some(group) = group.filter(|_| user.is_some_and(|user| user != RUNNER_UID && user != 0))
    else {
        return;
    };
    let groups = pod.security_context.entry("supplementalGroups").or_insert(json!([]));
    if let Some(groups) = groups.as_array_mut().filter(|groups| !groups.contains(&json!(group))) {
        groups.push(group.into());
    }
}

/// Completes the init container that copies Node.js from the runner's image, for JavaScript actions
/// in job containers.
fn complete_copier(copier: &mut Container, runner: &Container) {
    copier.image = copier.image.take().or(runner.image.clone());
    if !copier.has_own_flags() {
        let command = ["cp", "-r", "/home/runner/externals/.", "/home/runner/tmpDir/"];
        copier.command = Some(command.map(String::from).into());
    }
    if copier.mount_of(EXTERNALS).is_none() {
        copier.add_mount(Named::mount(EXTERNALS, "/home/runner/tmpDir"));
    }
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

fn apply_settings(
    daemon: &mut Container,
    settings: &Dind,
    hosts: Vec<String>,
) -> Result<(), Problem> {
    let has_own_flags = daemon.has_own_flags();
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
        let mut args =
            [vec!["dockerd".into()], hosts, vec![format!("--group=$({GROUP})")]].concat();
        if let Some(mirror) = &settings.registry_mirror {
            let mirror = web_url("containerMode.dind.registryMirror", mirror)?;
            args.push(format!("--registry-mirror={}", literal(&mirror)));
        }
        daemon.args = Some([args, settings.extra_args.clone()].concat());
    }
    Ok(())
}

fn complete_daemon(daemon: &mut Container, pod: &PodSpec, runner: &Container) {
    daemon.copy_variables(runner, |name| name == GROUP);
    daemon.add_env(GROUP, USUAL_GROUP);
    or_default(&mut daemon.other, "restartPolicy", "Always");
    let probe = json!({
        "exec": {"command": ["docker", "info"]},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 120,
    });
    or_default(&mut daemon.other, "startupProbe", probe);
    let pod_is_not_root =
        ["runAsUser", "runAsNonRoot"].iter().any(|field| pod.security_context.contains_key(*field));
    let security = &mut daemon.security_context;
    or_default(security, "privileged", true);
    if pod_is_not_root && !security.contains_key("runAsUser") {
        or_default(security, "runAsUser", 0);
        or_default(security, "runAsNonRoot", false);
    }
}
