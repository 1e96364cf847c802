//! Has a pod tell, in its termination message, how much memory and CPU time its job used.

use serde_json::{Value, json};

use super::{
    secret::OWN_NAME,
    template::{Container, Named, PodSpec, Template},
};
use crate::names;

/// The hook's key in the pod's Secret, and its script.
pub const HOOK: (&str, &str) = ("job-completed.sh", include_str!("job_completed.sh"));
const FOLDER: &str = "/etc/startline-peaks";
const VARIABLE: &str = "ACTIONS_RUNNER_HOOK_JOB_COMPLETED";
/// With one of these, a job's containers run outside the runner's.
const SIGNS_OF_CONTAINERS: [&str; 4] =
    ["DOCKER_HOST", "CONTAINER_HOST", "BUILDKIT_HOST", "ACTIONS_RUNNER_CONTAINER_HOOKS"];

/// The template with the hook. `None` where the figures would mislead, or the hook is taken.
pub fn measuring(template: &Value) -> Option<Value> {
    let mut template = Template::read(Some(template)).ok()?;
    let pod = &mut template.spec;
    let place = pod.containers.iter().position(|it| it.name == names::RUNNER_CONTAINER)?;
    let mut runner = pod.containers.remove(place);
    // A variable from `envFrom` cannot be seen here, and ours would replace it.
    let may_have_hook = runner.variable(VARIABLE).is_some() || runner.other.contains_key("envFrom");
    if may_have_hook || pod.is_windows() || has_work_outside(pod, &runner) {
        return None;
    }
    let (file, _) = HOOK;
    let source = json!({"secretName": OWN_NAME, "items": [{"key": file, "path": file}]});
    pod.add_volume(names::PEAKS_VOLUME, "secret", source);
    runner.add_mount(Named::mount(names::PEAKS_VOLUME, FOLDER).with("readOnly", true));
    runner.add_env(VARIABLE, &format!("{FOLDER}/{file}"));
    pod.containers.insert(place, runner);
    Some(json!(template))
}

fn has_work_outside(pod: &PodSpec, runner: &Container) -> bool {
    let is_privileged =
        |it: &Container| it.security_context.get("privileged") == Some(&json!(true));
    let mut containers = pod.containers.iter().chain(&pod.init_containers).chain([runner]);
    containers.any(is_privileged)
        || SIGNS_OF_CONTAINERS.iter().any(|name| runner.variable(name).is_some())
        || pod.volumes.iter().any(|volume| volume.other.contains_key("hostPath"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ScaleSetSpec, pod::Blueprint};

    fn is_measured(fields: Value) -> bool {
        let mut spec = json!({"githubConfigUrl": "github.com/acme", "githubConfigSecret": "s", "labels": ["a"]});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let spec: ScaleSetSpec = serde_json::from_value(spec).unwrap();
        let plain = Blueprint::new("linux", &spec).unwrap();
        let measuring = plain.clone().measuring();
        assert_eq!(measuring.hash(), plain.hash(), "no idle runner is replaced for it");
        measuring.template.to_string().contains("job-completed.sh")
    }

    #[test]
    fn the_hook_needs_no_program_and_fails_no_job() {
        // The runner starts it with these flags.
        for shell in [&["/bin/sh", "-e"][..], &["/bin/bash", "-e", "-o", "pipefail"]] {
            for script in [HOOK.1.to_owned(), HOOK.1.replace("/sys/fs/cgroup", "/dev")] {
                let script = script.replace("/dev/termination-log", "/dev/null/none");
                let mut hook = std::process::Command::new(shell[0]);
                let output = hook
                    .args(&shell[1..])
                    .args(["-c", &script])
                    .env("PATH", "/none")
                    .output()
                    .unwrap();
                assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
            }
        }
    }

    #[test]
    fn only_a_job_that_runs_wholly_in_the_runners_container_is_measured() {
        let with = |mut runner: Value| {
            runner["name"] = json!("runner");
            json!({"template": {"spec": {"containers": [runner]}}})
        };
        assert!(is_measured(json!({})) && is_measured(json!({"hardened": true})));
        let socket = json!({"name": "docker", "hostPath": {"path": "/run/docker.sock"}});
        for fields in [
            json!({"containerMode": {"type": "dind"}}),
            json!({"containerMode": {"type": "kubernetes"}}),
            json!({"containerMode": {"type": "kubernetes-novolume"}}),
            json!({"template": {"spec": {"volumes": [socket]}}}),
            with(json!({"securityContext": {"privileged": true}})),
            with(json!({"env": [{"name": "DOCKER_HOST", "value": "tcp://builder:2375"}]})),
            with(json!({"env": [{"name": VARIABLE, "value": "/own.sh"}]})),
            with(json!({"envFrom": [{"configMapRef": {"name": "hooks"}}]})),
        ] {
            assert!(!is_measured(fields.clone()), "{fields}");
        }
    }
}
