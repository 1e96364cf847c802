//! What is worth keeping of a pod once it is gone.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod, PodCondition, PodSpec, PodStatus};
use kube::ResourceExt;
use serde::Deserialize;
use startline_cluster::{names, pod::SET_LABEL};
use startline_model::{EndCause, Job, Measured, PodRecord, text::printable};
use startline_planner::{Disruption, PodFacts};

use crate::{
    pod::{containers, disruption, runner_state},
    resources::{CPU_MILLIS, MEMORY_MIB},
};

/// Its `cause` is what would be to blame if the pod went now.
pub fn pod_facts(pod: &Pod) -> PodFacts {
    let (no_spec, no_status) = Default::default();
    let (spec, status) =
        (pod.spec.as_ref().unwrap_or(&no_spec), pod.status.as_ref().unwrap_or(&no_status));
    let state = runner_state(status);
    let exit = state.and_then(|state| state.terminated.as_ref());
    let running = state.and_then(|state| state.running.as_ref()?.started_at.as_ref());
    let starved = out_of_memory(status);
    let cause = starved.map(|_| EndCause::OutOfMemory).or_else(|| cause(pod, status, exit));
    let limited = starved.unwrap_or(names::RUNNER_CONTAINER);
    let mut all = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let since =
        |kind, holds| Some(condition(status, kind, holds)?.last_transition_time.as_ref()?.0);
    let lost = since("Ready", "False").filter(|_| cause == Some(EndCause::NodeLost));
    let record = PodRecord {
        name: pod.name_any(),
        set: pod.labels().get(SET_LABEL).cloned().unwrap_or_default(),
        node: spec.node_name.clone(),
        cpu_millis: CPU_MILLIS.of_pod(spec),
        memory_mib: MEMORY_MIB.of_pod(spec),
        memory_limit_mib: all.find(|it| it.name == limited).and_then(|it| MEMORY_MIB.limit(it)),
        created: pod.creation_timestamp().map(|time| time.0),
        scheduled: since("PodScheduled", "True"),
        started: running.or(exit.and_then(|exit| exit.started_at.as_ref())).map(|time| time.0),
        ended: exit.and_then(|exit| Some(exit.finished_at.as_ref()?.0)).or(lost),
        detail: cause.and_then(|_| detail(status, exit, starved)),
        measured: exit.and_then(|exit| measured(spec, exit)),
        cause,
        ..PodRecord::default()
    };
    let is_over = matches!(status.phase.as_deref(), Some("Failed" | "Succeeded"));
    PodFacts { record, has_ended: exit.is_some() || is_over, listened_job: listened_job(pod) }
}

fn condition<'a>(status: &'a PodStatus, kind: &str, holds: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == holds)
}

/// The container that was killed for its memory. A sidecar such as dind is started again.
fn out_of_memory(status: &PodStatus) -> Option<&str> {
    let killed = containers(status).find(|container| {
        let mut ends = [&container.state, &container.last_state].into_iter().flatten();
        ends.any(|it| it.terminated.iter().any(|end| end.reason.as_deref() == Some("OOMKilled")))
    });
    killed.map(|container| container.name.as_str())
}

fn cause(
    pod: &Pod,
    status: &PodStatus,
    exit: Option<&ContainerStateTerminated>,
) -> Option<EndCause> {
    let message = status.message.as_deref().unwrap_or_default().to_lowercase();
    let is_disk = ["ephemeral", "emptydir", "disk", "inodes"].iter().any(|it| message.contains(it));
    let target = condition(status, "DisruptionTarget", "True").and_then(|it| it.reason.as_deref());
    Some(match (status.reason.as_deref(), disruption(status)) {
        (Some("Evicted"), _) if is_disk => EndCause::EvictedForDisk,
        (Some("Evicted"), _) => EndCause::EvictedForPressure,
        // Under the guard a job outlasts a drain or a deletion.
        _ if exit.is_some_and(|exit| exit.exit_code == 0) => return None,
        (Some("Preempting"), _) => EndCause::Preempted,
        (_, Some(Disruption::NodeLost)) => EndCause::NodeLost,
        _ if target == Some("PreemptionByScheduler") => EndCause::Preempted,
        (_, Some(Disruption::NodeGoing | Disruption::Evicted)) => EndCause::NodeReclaimed,
        _ if pod.metadata.deletion_timestamp.is_some() => EndCause::PodDeleted,
        _ if exit.is_some() || status.phase.as_deref() == Some("Failed") => EndCause::RunnerCrashed,
        _ => return None,
    })
}

fn detail(
    status: &PodStatus,
    exit: Option<&ContainerStateTerminated>,
    starved: Option<&str>,
) -> Option<String> {
    let target = condition(status, "DisruptionTarget", "True");
    let words = (starved.map(|container| format!("container {container} was OOMKilled")))
        .or_else(|| status.message.clone())
        .or_else(|| target.and_then(|it| it.message.clone().or(it.reason.clone())))
        .or_else(|| Some(format!("exit code {}", exit?.exit_code)));
    words.map(|words| printable(words.trim(), 300))
}

/// The job can write the message too, so anything but two plausible numbers is dropped.
fn measured(spec: &PodSpec, exit: &ContainerStateTerminated) -> Option<Measured> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Message {
        peak_mib: u32,
        cpu_seconds: u32,
    }
    spec.volumes.iter().flatten().find(|volume| volume.name == names::PEAKS_VOLUME)?;
    let runner = spec.containers.iter().find(|it| it.name == names::RUNNER_CONTAINER)?;
    let Message { peak_mib, cpu_seconds } = serde_json::from_str(exit.message.as_ref()?).ok()?;
    let most_mib = MEMORY_MIB.limit(runner).map_or(1 << 25, |limit| limit + 1);
    let is_plausible = (1..=most_mib).contains(&peak_mib) && cpu_seconds < 1 << 30;
    let requested_mib = MEMORY_MIB.request(runner);
    is_plausible.then_some(Measured { peak_mib, requested_mib, cpu_seconds })
}

/// The job that the pod's annotations name, if they came from a listener.
fn listened_job(pod: &Pod) -> Option<Box<Job>> {
    let text = |name| pod.annotations().get(name).cloned();
    Some(Box::new(Job {
        run_id: Some(text(names::RUN_ID)?.parse().ok()?),
        repository: text(names::REPOSITORY)?,
        workflow: text(names::WORKFLOW),
        name: text(names::JOB),
        ..Job::default()
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn record(mut status: Value, state: Value, is_deleted: bool) -> PodRecord {
        status["containerStatuses"] = json!([{"name": "runner", "state": state}]);
        let limited =
            |name, memory| json!({"name": name, "resources": {"limits": {"memory": memory}}});
        let pod = json!({
            "metadata": {"deletionTimestamp": is_deleted.then_some("2030-01-01T00:00:00Z")},
            "spec": {
                "containers": [limited("runner", "2Gi")], "initContainers": [limited("dind", "8Gi")],
                "volumes": [{"name": names::PEAKS_VOLUME}],
            },
            "status": status,
        });
        pod_facts(&serde_json::from_value(pod).unwrap()).record
    }

    fn exited(code: i32, reason: &str) -> Value {
        json!({"terminated": {"exitCode": code, "reason": reason}})
    }

    #[test]
    fn each_way_in_which_a_pod_ends_has_its_cause() {
        use EndCause::*;
        let target = |reason| json!({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]});
        let evicted = |message| json!({"reason": "Evicted", "message": message});
        let (runs, signalled) = (json!({"running": {}}), exited(143, "Error"));
        for (status, state, is_deleted, expected) in [
            (json!({}), &exited(0, "Completed"), true, None),
            (target("EvictionByEvictionAPI"), &exited(0, "Completed"), true, None),
            (json!({}), &runs, false, None),
            (json!({}), &exited(137, "OOMKilled"), true, Some(OutOfMemory)),
            (json!({}), &exited(137, "Error"), false, Some(RunnerCrashed)),
            (json!({}), &signalled, false, Some(RunnerCrashed)),
            (json!({}), &signalled, true, Some(PodDeleted)),
            (json!({}), &runs, true, Some(PodDeleted)),
            (
                evicted("Pod ephemeral local storage usage exceeds"),
                &signalled,
                false,
                Some(EvictedForDisk),
            ),
            (
                evicted("Usage of EmptyDir volume \"work\" exceeds"),
                &signalled,
                false,
                Some(EvictedForDisk),
            ),
            (
                evicted("The node was low on resource: ephemeral-storage."),
                &signalled,
                true,
                Some(EvictedForDisk),
            ),
            (
                evicted("The node was low on resource: memory."),
                &signalled,
                false,
                Some(EvictedForPressure),
            ),
            (target("PreemptionByScheduler"), &signalled, true, Some(Preempted)),
            (target("TerminationByKubelet"), &signalled, false, Some(NodeReclaimed)),
            (target("EvictionByEvictionAPI"), &signalled, true, Some(NodeReclaimed)),
            (json!({}), &exited(255, "Unknown"), false, Some(NodeReclaimed)),
            (target("DeletionByPodGC"), &runs, true, Some(NodeLost)),
            (target("DeletionByTaintManager"), &runs, true, Some(NodeLost)),
        ] {
            assert_eq!(
                record(status.clone(), state.clone(), is_deleted).cause,
                expected,
                "{status} {state}"
            );
        }
    }

    #[test]
    fn the_limit_is_that_of_the_container_that_ran_out() {
        let dind = json!({"initContainerStatuses": [{"name": "dind", "lastState": exited(137, "OOMKilled")}]});
        let ended = record(dind, exited(0, "Completed"), false);
        assert_eq!(
            (ended.cause, ended.memory_limit_mib),
            (Some(EndCause::OutOfMemory), Some(8192))
        );
        assert_eq!(record(json!({}), exited(137, "OOMKilled"), false).memory_limit_mib, Some(2048));
    }

    #[test]
    fn a_termination_message_counts_only_with_plausible_numbers() {
        let peak = |message: &str| {
            let state = json!({"terminated": {"exitCode": 0, "message": message}});
            record(json!({}), state, false).measured.map(|it| it.peak_mib)
        };
        assert_eq!(peak(r#"{"peakMib":300,"cpuSeconds":7}"#), Some(300));
        for forged in [
            r#"{"peakMib":9000,"cpuSeconds":7}"#,
            r#"{"peakMib":0,"cpuSeconds":7}"#,
            r#"{"peakMib":-1,"cpuSeconds":7}"#,
            r#"{"peakMib":300,"cpuSeconds":4000000000}"#,
            r#"{"cpuSeconds":7}"#,
            "<script>",
        ] {
            assert_eq!(peak(forged), None, "{forged}");
        }
    }
}
