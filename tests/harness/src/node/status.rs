//! A pod's status at each stage, in the scheduler's and the kubelet's words.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod};
use serde_json::{Value, json};

const RUNNER: &str = "runner";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stage {
    Unschedulable,
    Waiting {
        reason: &'static str,
        message: String,
    },
    Running,
    Ended {
        code: i32,
        reason: &'static str,
    },
    /// The kubelet has ended it for the node's shutdown.
    ShutDown,
    /// The kubelet has ended it for exceeding its own disk limit.
    Evicted,
    /// It ran when its node fell silent. Only the node controller writes this.
    Unreachable,
}

impl Stage {
    pub fn exited(code: i32) -> Self {
        Self::Ended { code, reason: if code == 0 { "Completed" } else { "Error" } }
    }
}

pub(super) fn runner_container(pod: &Pod) -> Option<&Container> {
    containers(pod).iter().find(|container| container.name == RUNNER)
}

pub(super) fn runner_has_ended(pod: &Pod) -> bool {
    let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let mut states = statuses.filter(|it| it.name == RUNNER).filter_map(|it| it.state.as_ref());
    states.any(|state| state.terminated.is_some())
}

fn containers(pod: &Pod) -> &[Container] {
    pod.spec.as_ref().map_or(&[], |spec| &spec.containers)
}

/// `since` is when the pod got its node, and `started` when its containers did.
pub(super) fn render(pod: &Pod, stage: &Stage, since: Timestamp, started: Timestamp) -> Value {
    match stage {
        Stage::ShutDown => return shut_down(render(pod, &Stage::exited(143), since, started)),
        Stage::Evicted => {
            let message =
                "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.";
            let evicted = json!({"phase": "Failed", "reason": "Evicted", "message": message});
            return crate::merged(render(pod, &Stage::exited(143), since, started), evicted);
        }
        Stage::Unreachable => return json!({"conditions": [{"type": "Ready", "status": "False"}]}),
        _ => {}
    }
    let time = |at: Timestamp| format!("{at:.0}");
    let (now, since, started) = (time(Timestamp::now()), time(since), time(started));
    let running = json!({"running": {"startedAt": started}});
    // Nothing stops an ordinary container beside the runner, until the pod is deleted.
    let others_live_on = containers(pod).len() > 1 && pod.metadata.deletion_timestamp.is_none();
    let (phase, state) = match stage {
        Stage::Unschedulable => return unschedulable(&now),
        Stage::Waiting { reason, message } => {
            ("Pending", json!({"waiting": {"reason": reason, "message": message}}))
        }
        Stage::Running | Stage::ShutDown | Stage::Evicted | Stage::Unreachable => {
            ("Running", running.clone())
        }
        Stage::Ended { code, reason } => (
            match code {
                _ if others_live_on => "Running",
                0 => "Succeeded",
                _ => "Failed",
            },
            json!({"terminated": {
                "exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now,
            }}),
        ),
    };
    let statuses = containers(pod).iter().map(|container| {
        let lives_on = phase == "Running" && container.name != RUNNER;
        container_status(container, if lives_on { &running } else { &state })
    });
    let condition = |kind, holds, at| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "lastTransitionTime": at})
    };
    json!({
        "phase": phase,
        "startTime": since,
        "containerStatuses": statuses.collect::<Vec<_>>(),
        "conditions": [
            condition("PodScheduled", true, &since),
            condition("Initialized", true, &since),
            condition("ContainersReady", *stage == Stage::Running, &now),
            condition("Ready", *stage == Stage::Running, &now),
        ],
    })
}

fn shut_down(mut status: Value) -> Value {
    let message = "Pod was terminated in response to imminent node shutdown.";
    let condition =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"});
    status["conditions"].as_array_mut().expect("conditions").push(condition);
    crate::merged(status, json!({"phase": "Failed", "reason": "Terminated", "message": message}))
}

fn container_status(container: &Container, state: &Value) -> Value {
    let runs = state.get("running").is_some();
    json!({
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "ready": runs,
        "started": runs,
        "restartCount": 0,
        "state": state,
    })
}

fn unschedulable(now: &str) -> Value {
    json!({"conditions": [{
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "0/1 nodes are available: 1 Insufficient cpu.",
        "lastTransitionTime": now,
    }]})
}
