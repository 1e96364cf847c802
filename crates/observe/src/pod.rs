//! What a pod's labels and status say about its runner.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod as PodObject, PodStatus};
use kube::ResourceExt;
use startline_cluster::names;
use startline_model::{Problem, Reason, RunnerName, SetKey, text::printable};
use startline_planner::{Disruption, Exit, Pod, PodState};

/// `None` for a pod that is not a runner, such as one that a job copied our labels to.
pub fn pod(object: &PodObject) -> Option<Pod> {
    let (labels, annotations) = (object.labels(), object.annotations());
    let number = |name| annotations.get(name).and_then(|text| text.parse().ok());
    let name = RunnerName::parse(object.metadata.name.as_ref()?)?;
    let retiring = labels.get(names::RETIRING).map(|second| {
        second
            .parse()
            .ok()
            .and_then(|second| Timestamp::from_second(second).ok())
            .unwrap_or_default()
    });
    let mut volumes = object.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let grace = object.metadata.deletion_grace_period_seconds.unwrap_or_default();
    // A label is easily edited, and an owner is not.
    let owners = object.owner_references().iter().filter(|owner| owner.kind == "Lease");
    let label = labels.get(names::KEY).map(String::as_str);
    let mut keys =
        owners.filter_map(|owner| owner.name.strip_prefix(names::CLAIM_PREFIX)).chain(label);
    let key = keys.find_map(SetKey::parse)?;
    let names_job = [names::JOB_ID, names::RUN_ID].iter().any(|it| annotations.contains_key(*it));
    let busy = labels.contains_key(names::BUSY) || names_job;
    let marks = [
        (labels.get(names::BUSY), "true"),
        (annotations.get(names::SAFE_TO_EVICT), "false"),
        (annotations.get(names::DO_NOT_DISRUPT), "true"),
    ];
    let is_marked = marks.iter().all(|(value, wanted)| value.is_some_and(|value| value == wanted));
    let gates = object.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten());
    let gates = Vec::from_iter(gates.map(|gate| gate.name.as_str())).join(", ");
    Some(Pod {
        is_edited: label != Some(key.as_str()) || (busy && !is_marked),
        lacks_secret: object
            .status
            .iter()
            .flat_map(containers)
            .any(|it| lacks_secret(name.as_str(), it)),
        key,
        uid: object.uid()?,
        created: object.creation_timestamp()?.0,
        template: annotations.get(names::TEMPLATE).cloned().unwrap_or_default(),
        runs_on: annotations.get(names::RUNS_ON).map(|labels| labels.split(',').collect()),
        runner_id: number(names::RUNNER_ID),
        scale_set: number(names::SCALE_SET_ID),
        busy,
        job_id: number(names::JOB_ID),
        retiring,
        deleting: object.metadata.deletion_timestamp.as_ref().map(|_| grace),
        state: match &object.status {
            _ if !gates.is_empty() => PodState::Gated(gates),
            Some(status) => state(name.as_str(), status),
            None => PodState::Starting,
        },
        stops_itself: volumes.any(|volume| volume.name == names::NOTICE_VOLUME),
        has_old_guard: has_old_guard(object),
        disruption: object.status.as_ref().and_then(disruption),
        name,
    })
}

/// Only on Linux has the guard changed, and there it runs in the shell.
fn has_old_guard(pod: &PodObject) -> bool {
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.find(|it| it.name == names::RUNNER_CONTAINER).is_some_and(|runner| {
        let hook = runner.lifecycle.as_ref().and_then(|it| it.pre_stop.as_ref()?.exec.as_ref());
        let program = hook.and_then(|it| it.command.as_ref()?.first());
        program.is_some_and(|program| program == "/bin/sh")
            && !runner.env.iter().flatten().any(|it| it.name == names::OFFERS_VARIABLE)
    })
}

pub(crate) fn disruption(status: &PodStatus) -> Option<Disruption> {
    let condition = |kind: &str, holds: &str| {
        let mut conditions = status.conditions.iter().flatten();
        let found = conditions.find(|it| it.type_ == kind && it.status == holds)?;
        Some(found.reason.as_deref().unwrap_or_default())
    };
    let runner = runner_state(status);
    let exit = runner.and_then(|state| state.terminated.as_ref()?.reason.as_deref());
    // The kubelet gives a reason when a pod is not ready. The node controller, for a lost node,
    // does not.
    let is_node_silent = runner.is_some_and(|state| state.running.is_some())
        && condition("Ready", "False") == Some("");
    let is_short_of_something = |message: &String| message.starts_with("The node was low on");
    Some(match (condition("DisruptionTarget", "True"), status.reason.as_deref()) {
        _ if is_node_silent => Disruption::NodeLost,
        // A kubelet that reports the container's end is not lost, whatever taints its node has.
        (Some("DeletionByTaintManager" | "DeletionByPodGC"), _) | (_, Some("NodeLost"))
            if exit.is_none() =>
        {
            Disruption::NodeLost
        }
        (Some("TerminationByKubelet"), _)
        | (_, Some("Terminated" | "NodeShutdown" | "Shutdown" | "Preempting")) => {
            Disruption::NodeGoing
        }
        (Some(_), _) => Disruption::Evicted,
        // Any other eviction by the kubelet is for the pod's own limits.
        (_, Some("Evicted")) if status.message.iter().any(is_short_of_something) => {
            Disruption::NodeGoing
        }
        // The node was restarted under it.
        _ if matches!(exit, Some("Unknown" | "ContainerStatusUnknown"))
            && status.reason.is_none() =>
        {
            Disruption::NodeGoing
        }
        _ => return None,
    })
}

pub(crate) fn runner_state(status: &PodStatus) -> Option<&ContainerState> {
    let mut containers = status.container_statuses.iter().flatten();
    containers.find(|container| container.name == names::RUNNER_CONTAINER)?.state.as_ref()
}

pub(crate) fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

/// Whether it waits for the Secret that has the pod's name.
fn lacks_secret(pod: &str, container: &ContainerStatus) -> bool {
    container.state.iter().filter_map(|state| state.waiting.as_ref()).any(|waiting| {
        waiting.reason.as_deref() == Some("CreateContainerConfigError")
            && waiting.message.iter().any(|message| message.contains(pod))
    })
}

pub(crate) fn state(name: &str, status: &PodStatus) -> PodState {
    let runner = runner_state(status);
    // An eviction's message says more than the exit code that follows from it.
    let cause = |own: Option<&String>| {
        let words = [status.reason.as_ref().or(own), status.message.as_ref()];
        printable(&words.into_iter().flatten().cloned().collect::<Vec<_>>().join(": "), 300)
    };

    if let Some(ended) = runner.and_then(|state| state.terminated.as_ref()) {
        return PodState::Ended(Exit {
            code: Some(ended.exit_code),
            cause: cause(ended.reason.as_ref()),
        });
    }
    if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
        let code = (status.phase.as_deref() == Some("Succeeded")).then_some(0);
        let failed = containers(status).find_map(failure).or_else(|| status.phase.clone());
        return PodState::Ended(Exit { code, cause: cause(failed.as_ref()) });
    }
    if runner.is_some_and(|state| state.running.is_some()) {
        return PodState::Running;
    }
    if let Some(problem) = containers(status).find_map(|container| start_problem(name, container)) {
        return PodState::Stuck(problem);
    }
    let mut conditions = status.conditions.iter().flatten();
    // A pod that preempts another has its node as soon as that one is gone.
    let has_victim = status.nominated_node_name.iter().any(|node| !node.is_empty());
    match conditions.find(|c| c.type_ == "PodScheduled" && c.status == "False" && !has_victim) {
        Some(condition) => {
            let cause = condition.message.as_ref().or(condition.reason.as_ref());
            PodState::Unschedulable(cause.cloned().unwrap_or_default())
        }
        None => PodState::Starting,
    }
}

fn failure(container: &ContainerStatus) -> Option<String> {
    let code = container.state.as_ref()?.terminated.as_ref()?.exit_code;
    (code != 0).then(|| format!("exit code {code} of container {}", container.name))
}

fn start_problem(pod: &str, container: &ContainerStatus) -> Option<Problem> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let (reason, name) = (waiting.reason.as_deref()?, &container.name);
    let detail = waiting.message.as_deref().unwrap_or(reason);
    let (reason, message) = match reason {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => (
            Reason::ImagePullFailed,
            format!(
                "container {name} cannot get its image {}: {detail}; correct the image or the \
                 imagePullSecrets in spec.template",
                container.image
            ),
        ),
        // The agent creates a pod before its Secret, so this wait is expected.
        _ if lacks_secret(pod, container) => return None,
        "CreateContainerConfigError"
        | "CreateContainerError"
        | "RunContainerError"
        | "CrashLoopBackOff" => (
            Reason::PodNotStarting,
            format!("container {name} does not start: {detail}; correct it in spec.template"),
        ),
        _ => return None,
    };
    Some(Problem::new(reason, message))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use startline_model::ClaimId;

    use super::*;

    fn name() -> RunnerName {
        RunnerName::new("linux", &ClaimId::new("ci", "uid"), 1)
    }

    fn state_with(phase: &str, containers: &[(&str, Value)]) -> PodState {
        let status =
            |(name, state): &(&str, Value)| json!({"name": name, "image": "i:1", "state": state});
        let statuses: Vec<_> = containers.iter().map(status).collect();
        let status = json!({"phase": phase, "containerStatuses": statuses});
        state(name().as_str(), &serde_json::from_value(status).unwrap())
    }

    #[test]
    fn only_a_shell_guard_that_hears_of_no_offers_is_old() {
        let is_old = |program: &str, variable: &str| {
            let hooks = json!({"preStop": {"exec": {"command": [program]}}});
            let runner = json!({"name": "runner", "lifecycle": hooks, "env": [{"name": variable}]});
            has_old_guard(
                &serde_json::from_value(json!({"spec": {"containers": [runner]}})).unwrap(),
            )
        };
        assert!(is_old("/bin/sh", "OTHER"));
        assert!(!is_old("/bin/sh", "RUNNER_PERFLOG") && !is_old("powershell.exe", "OTHER"));
    }

    #[test]
    fn the_runner_container_decides_while_a_sidecar_lives_on() {
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let state = state_with("Running", &[("dind", json!({"running": {}})), ("runner", killed)]);
        assert_eq!(state, PodState::Ended(Exit { code: Some(137), cause: "OOMKilled".into() }));
    }

    #[test]
    fn what_the_cluster_does_to_a_pod_is_told_from_what_the_pod_does() {
        use Disruption::{Evicted, NodeGoing, NodeLost};
        let (runs, ended) = (
            json!({"running": {}}),
            |reason| json!({"terminated": {"exitCode": 143, "reason": reason}}),
        );
        let target = |reason| json!({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]});
        let unready = |reason: Value| json!({"conditions": [{"type": "Ready", "status": "False", "reason": reason}]});
        let evicted = |message| json!({"reason": "Evicted", "message": message});
        for (mut status, state, expected) in [
            (target("EvictionByEvictionAPI"), runs.clone(), Some(Evicted)),
            (target("PreemptionByScheduler"), ended("Error"), Some(Evicted)),
            (target("TerminationByKubelet"), ended("Error"), Some(NodeGoing)),
            (target("DeletionByPodGC"), runs.clone(), Some(NodeLost)),
            (target("DeletionByTaintManager"), runs.clone(), Some(NodeLost)),
            (target("DeletionByTaintManager"), ended("Error"), Some(Evicted)),
            (unready(Value::Null), runs.clone(), Some(NodeLost)),
            (unready(json!("ContainersNotReady")), runs.clone(), None),
            (json!({"reason": "Terminated"}), ended("Error"), Some(NodeGoing)),
            (evicted("The node was low on resource: memory."), ended("Error"), Some(NodeGoing)),
            (evicted("Pod ephemeral local storage usage exceeds"), ended("Unknown"), None),
            (json!({}), ended("Unknown"), Some(NodeGoing)),
            (json!({}), ended("OOMKilled"), None),
        ] {
            status["containerStatuses"] = json!([{"name": "runner", "state": state}]);
            let read = disruption(&serde_json::from_value(status.clone()).unwrap());
            assert_eq!(read, expected, "{status}");
        }
    }

    #[test]
    fn a_pod_that_waits_for_its_victim_is_not_unschedulable() {
        let conditions = json!([{"type": "PodScheduled", "status": "False", "message": "full"}]);
        for (node, expected) in
            [("", PodState::Unschedulable("full".into())), ("a", PodState::Starting)]
        {
            let status = json!({"conditions": conditions, "nominatedNodeName": node});
            assert_eq!(state("pod", &serde_json::from_value(status).unwrap()), expected);
        }
    }

    #[test]
    fn a_failed_init_container_is_named() {
        let state = state_with("Failed", &[("init", json!({"terminated": {"exitCode": 2}}))]);
        let cause = "exit code 2 of container init".into();
        assert_eq!(state, PodState::Ended(Exit { code: None, cause }));
    }

    #[test]
    fn waiting_for_its_own_secret_is_no_trouble_but_waiting_for_another_is() {
        let waiting_for = |secret: &str| {
            let message = format!("secret \"{secret}\" not found");
            let state =
                json!({"waiting": {"reason": "CreateContainerConfigError", "message": message}});
            state_with("Pending", &[("runner", state)])
        };
        assert_eq!(waiting_for(name().as_str()), PodState::Starting);
        let PodState::Stuck(problem) = waiting_for("npm") else { panic!("not stuck") };
        assert!(problem.message.contains("secret \"npm\" not found"), "{problem}");
    }
}
