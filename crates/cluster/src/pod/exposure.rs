//! Finds template settings under which deleting a pod can harm its job, despite the preStop hook
//! that waits for the job.

use startline_model::LONGEST_JOB_SECONDS;

use super::{
    Caveat,
    template::{Container, PodSpec},
};

/// `runner` is the container as the template has it, and `pod` holds the others.
pub fn find(pod: &PodSpec, runner: &Container) -> Vec<Caveat> {
    [sidecars(pod), missing_shell(pod, runner), short_grace(pod)]
        .into_iter()
        .flatten()
        .map(Caveat::Exposed)
        .collect()
}

fn sidecars(pod: &PodSpec) -> Option<String> {
    let names: Vec<_> = pod.containers.iter().map(|it| format!("`{}`", it.name)).collect();
    (!names.is_empty()).then(|| {
        format!(
            "Kubernetes stops {} as soon as the pod is deleted, even while a job runs; move what \
             jobs depend on to initContainers, with `restartPolicy: Always`",
            names.join(" and ")
        )
    })
}

/// Warns if the image seems to have no shell for the preStop hook. Only the image could tell for
/// sure.
fn missing_shell(pod: &PodSpec, runner: &Container) -> Option<String> {
    let image = runner.image.as_deref().unwrap_or_default();
    let program = runner.command.iter().flatten().next().map_or("", String::as_str);
    let sign = if program.ends_with("Runner.Listener") {
        "the runner's command is the listener itself, which the guard cannot pause, and suggests"
    } else if ["distroless", "chiseled", "scratch"].iter().any(|word| image.contains(word)) {
        "the name of the runner's image suggests"
    } else {
        return None;
    };
    (!pod.is_windows()).then(|| {
        format!(
            "{sign} an image without /bin/sh, in which deleting a pod cancels its job; use an \
             image with a shell, and start run.sh"
        )
    })
}

fn short_grace(pod: &PodSpec) -> Option<String> {
    let seconds = pod.other.get("terminationGracePeriodSeconds")?.as_u64()?;
    (seconds < LONGEST_JOB_SECONDS.into()).then(|| {
        format!(
            "an eviction or a `kubectl delete` gives a job only {seconds} s to finish; remove \
             terminationGracePeriodSeconds from spec.template"
        )
    })
}
