//! Container modes: how a job gets containers of its own.

use serde_json::{Value, json};
use startline_model::{Problem, text::tidy};

use super::{
    Caveat,
    runner::RUNNER_UID,
    template::{Container, Named, PodSpec, literal, or_default},
};
use crate::{ContainerMode, Dind, invalid};

pub const WORK: &str = "work";
pub const WORK_PATH: &str = "/home/runner/_work";
const HOOKS: &str = "ACTIONS_RUNNER_CONTAINER_HOOKS";
const POD_NAME: &str = "ACTIONS_RUNNER_POD_NAME";
const CLAIM_NAME: &str = "ACTIONS_RUNNER_CLAIM_NAME";

pub enum Mode {
    Plain,
    Dind(Dind),
    Kubernetes { claim: Option<Value> },
    KubernetesNoVolume,
}

impl Mode {
    pub fn read(typed: Option<&ContainerMode>, pod: &PodSpec) -> Result<Self, Problem> {
        let Some(typed) = typed else { return Ok(Self::Plain) };
        let claim = &typed.kubernetes_mode_work_volume_claim;
        let mode = match tidy(&typed.kind).to_lowercase().as_str() {
            "" => Self::Plain,
            "dind" => Self::Dind(typed.dind.clone().unwrap_or_default()),
            "kubernetes" | "k8s" => Self::Kubernetes { claim: claim.clone() },
            "kubernetes-novolume" | "k8s-novolume" => Self::KubernetesNoVolume,
            other => {
                let cause = format!("{other:?} is none of dind, kubernetes, kubernetes-novolume");
                return Err(invalid("containerMode.type", cause));
            }
        };
        if typed.dind.is_some() && !matches!(mode, Self::Dind(_)) {
            return Err(invalid("containerMode.dind", "needs `type: dind`; set that or remove it"));
        }
        if claim.is_some() && !matches!(mode, Self::Kubernetes { .. }) {
            let cause = "needs `type: kubernetes`; set that or remove it";
            return Err(invalid("containerMode.kubernetesModeWorkVolumeClaim", cause));
        }
        if pod.is_windows() && !matches!(mode, Self::Plain) {
            return Err(invalid("containerMode", "works on Linux only; remove it"));
        }
        Ok(mode)
    }
}

/// Whether jobs run through GitHub's Kubernetes hooks, set up by a mode or by hand.
pub fn has_kubernetes_hooks(mode: &Mode, runner: &Container) -> bool {
    matches!(mode, Mode::Kubernetes { .. } | Mode::KubernetesNoVolume)
        || runner.variable(HOOKS).is_some_and(|hooks| hooks.text("value").contains("k8s"))
}

/// Sets up mode `kubernetes`: job pods share the runner's work folder through its
/// PersistentVolumeClaim, by default `<pod>-work`.
pub fn kubernetes(
    claim: Option<&Value>,
    pod: &mut PodSpec,
    runner: &mut Container,
) -> Option<Caveat> {
    add_hooks("/home/runner/k8s/index.js", pod, runner);
    let work = runner.add_mount(Named::mount(WORK, WORK_PATH));
    if !pod.has_volume(&work.name) {
        let usual = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
        let source = json!({"volumeClaimTemplate": {"spec": claim.unwrap_or(&usual)}});
        pod.add_volume(&work.name, "ephemeral", source);
        // A fresh volume belongs to root.
        or_default(&mut pod.security_context, "fsGroup", RUNNER_UID);
    }
    let source = &pod.volume(&work.name)?.other;
    let named = source.get("persistentVolumeClaim").and_then(|it| it["claimName"].as_str());
    match named {
        Some(name) => runner.add_env(CLAIM_NAME, &literal(name)),
        None if source.contains_key("ephemeral") && work.name != WORK => {
            runner.add_env(CLAIM_NAME, &format!("$({POD_NAME})-{}", work.name));
        }
        None => {}
    }
    let is_claim = source.contains_key("ephemeral") || runner.variable(CLAIM_NAME).is_some();
    let is_whole = work.text("subPath").is_empty() && work.text("subPathExpr").is_empty();
    (!is_claim || !is_whole).then(|| {
        Caveat::Ignored(format!(
            "job pods cannot see the runner's work folder; make the volume `{}` an `ephemeral` \
             one, and mount all of it at {WORK_PATH}",
            work.name
        ))
    })
}

/// Sets up mode `kubernetes-novolume`: the hooks copy the work folder, with tools from the runner's
/// image.
pub fn kubernetes_no_volume(image: &str, pod: &mut PodSpec, runner: &mut Container) {
    add_hooks("/home/runner/k8s-novolume/index.js", pod, runner);
    runner.add_env("ACTIONS_RUNNER_IMAGE", &literal(image));
}

fn add_hooks(script: &str, pod: &mut PodSpec, runner: &mut Container) {
    or_default(&mut pod.other, "automountServiceAccountToken", true);
    runner.add_env(HOOKS, script);
    runner.add_env_from(POD_NAME, json!({"fieldRef": {"fieldPath": "metadata.name"}}));
    // A job without a container would run beside the token.
    runner.add_env("ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER", "true");
}
