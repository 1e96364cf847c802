//! What every runner pod gets, and the few fields that a template may not set.

use serde_json::json;
use startline_model::{LONGEST_JOB_SECONDS, Problem, text::tidy};

use super::{
    secret,
    template::{Container, PodSpec, Template, or_default, refused},
};
use crate::names;

pub const DEFAULT_IMAGE: &str = "ghcr.io/actions/actions-runner:latest";
const DEFAULT_COMMAND: &str = "/home/runner/run.sh";
const JIT_VARIABLE: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";
/// Those of our variables that ARC adds too, in its order. Their values refer to no other.
const ARCS_ORDER: [&str; 9] = [
    "DOCKER_HOST",
    "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS",
    "ACTIONS_RUNNER_CONTAINER_HOOKS",
    "ACTIONS_RUNNER_POD_NAME",
    "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER",
    "ACTIONS_RUNNER_IMAGE",
    "NODE_EXTRA_CA_CERTS",
    "RUNNER_UPDATE_CA_CERTS",
    JIT_VARIABLE,
];
/// The user `runner` in GitHub's image, and its group.
pub const RUNNER_UID: u32 = 1001;

/// Takes the runner's container out of the pod, and says where to put it back.
pub fn take(pod: &mut PodSpec) -> Result<(usize, Container), Problem> {
    let containers = &mut pod.containers;
    match containers.iter().position(|container| container.name == names::RUNNER_CONTAINER) {
        Some(index) => Ok((index, containers.remove(index))),
        None if containers.is_empty() => Ok((0, Container::named(names::RUNNER_CONTAINER))),
        None => Err(refused(
            "spec.containers",
            format!(
                "no container is named `runner`, so {:?} could be the runner or a sidecar; rename \
                 it, or add `- name: runner` beside it",
                containers[0].name
            ),
        )),
    }
}

pub fn refuse_our_fields(template: &Template, runner: &Container) -> Result<(), Problem> {
    let Template { metadata, spec } = template;
    for (field, map) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        if let Some(key) = map.keys().find(|key| key.starts_with("startline.dev/")) {
            let cause = format!("{key} is the agent's to set; remove it");
            return Err(refused(&format!("metadata.{field}"), cause));
        }
    }
    for (field, fields) in [("spec", &spec.other), ("spec.containers[runner]", &runner.other)] {
        if fields.get("restartPolicy").is_some_and(|policy| policy != "Never") {
            let cause = "a runner's config works only once, so it cannot restart; remove the field";
            return Err(refused(&format!("{field}.restartPolicy"), cause));
        }
    }
    if runner.variable(JIT_VARIABLE).is_some() {
        let cause = format!("the agent gives each pod its own {JIT_VARIABLE}; remove it");
        return Err(refused("spec.containers[runner].env", cause));
    }
    Ok(())
}

pub fn complete_pod(template: &mut Template) {
    let Template { metadata, spec } = template;
    let default_container = ("kubectl.kubernetes.io/default-container", names::RUNNER_CONTAINER);
    for (key, value) in [(names::SAFE_TO_EVICT, "true"), default_container] {
        metadata.annotations.entry(key.into()).or_insert(value.into());
    }
    or_default(&mut spec.other, "restartPolicy", "Never");
    or_default(&mut spec.other, "terminationGracePeriodSeconds", LONGEST_JOB_SECONDS);
    let is_named = |field| spec.other.get(field).is_some_and(|name| name != "");
    if !is_named("serviceAccountName") && !is_named("serviceAccount") {
        or_default(&mut spec.other, "automountServiceAccountToken", false);
    }
    if spec.is_windows() {
        // The scheduler does not read `os`.
        or_default(&mut spec.node_selector, "kubernetes.io/os", "windows");
    }
}

/// Puts the variables that we added in ARC's order. They begin with the JIT config, which no
/// template may set.
pub fn order_variables(runner: &mut Container) {
    let own = runner.env.iter().take_while(|variable| variable.name != JIT_VARIABLE).count();
    runner.env[own..].sort_by_key(|variable| {
        ARCS_ORDER.iter().position(|name| *name == variable.name).unwrap_or(ARCS_ORDER.len())
    });
}

/// Returns the runner's image.
pub fn complete_container(pod: &PodSpec, runner: &mut Container) -> Result<String, Problem> {
    let image = match runner.image.as_deref().map(tidy).filter(|image| !image.is_empty()) {
        Some(image) => image.to_owned(),
        None if pod.is_windows() => {
            let cause = "GitHub publishes no runner image for Windows; name your own";
            return Err(refused("spec.containers[runner].image", cause));
        }
        None => DEFAULT_IMAGE.to_owned(),
    };
    runner.image = Some(image.clone());
    runner.add_env_from(JIT_VARIABLE, secret::reference(names::JIT_CONFIG));
    // From 2.333 on, an outdated runner then exits with 7 instead of 0.
    runner.add_env("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1");
    if pod.is_windows() {
        return Ok(image);
    }
    // GitHub's image sets this, and others may not: without it run.sh passes no signal on.
    runner.add_env("RUNNER_MANUALLY_TRAP_SIG", "1");
    // Arguments alone are meant for the image's own entrypoint.
    if !runner.has_own_flags() {
        runner.command = Some(vec![DEFAULT_COMMAND.into()]);
    }
    // GitHub's image gives its user by name, which the kubelet cannot tell from root.
    let setting = |name| runner.security_context.get(name).or(pod.security_context.get(name));
    let must_prove = setting("runAsNonRoot") == Some(&json!(true));
    if must_prove && setting("runAsUser").is_none() && image.contains("/actions/actions-runner") {
        or_default(&mut runner.security_context, "runAsUser", RUNNER_UID);
    }
    Ok(image)
}
