//! The guard: a preStop hook that lets a running job finish before its pod is deleted. The agent
//! can learn late that a runner is busy, but the pod itself always knows.

use serde_json::{Value, json};
use startline_model::Problem;

use super::{
    secret::OWN_NAME,
    template::{Container, DAEMON, Named, PodSpec, refused},
};
use crate::names;

const FUNCTIONS: &str = include_str!("guard.sh");
const PRE_STOP: &str = include_str!("pre_stop.sh");
const POST_START: &str = include_str!("post_start.sh");
const NOTICE_FOLDER: &str = "/etc/startline-pod";
const FOR_WINDOWS: &str =
    "while (Get-Process Runner.Worker -ErrorAction SilentlyContinue) { Start-Sleep 1 }";

/// Makes the guard the runner's preStop hook. The template's own hook runs once there is no job.
pub fn install(pod: &PodSpec, runner: &mut Container) -> Result<(), Problem> {
    let own = runner.lifecycle.get("preStop").map(as_command).transpose()?.unwrap_or_default();
    let command = if pod.is_windows() { in_powershell(&own) } else { in_shell(PRE_STOP, own) };
    if !pod.is_windows() {
        // The listener notes each offer of a job there. /dev/shm is writable in every pod, and
        // unlike an emptyDir it does not stop `kubectl drain`. With hostIPC, pods share it.
        runner.add_env(names::OFFERS_VARIABLE, &format!("/dev/shm/{OWN_NAME}"));
    }
    runner.lifecycle.insert("preStop".into(), json!({"exec": {"command": command}}));
    Ok(())
}

/// The template's own preStop hook as a command, which ours runs: a container has only one hook.
fn as_command(hook: &Value) -> Result<Vec<String>, Problem> {
    let is_one_action = hook.as_object().is_some_and(|actions| actions.len() == 1);
    let command = match hook["sleep"]["seconds"].as_u64() {
        Some(seconds) => Some(vec!["sleep".into(), seconds.to_string()]),
        None => serde_json::from_value(hook["exec"]["command"].clone()).ok(),
    };
    command.filter(|_| is_one_action).ok_or_else(|| {
        refused(
            "spec.containers[runner].lifecycle.preStop",
            "only `exec.command` or `sleep.seconds` can follow the hook that lets a running job \
             finish; use one of them",
        )
    })
}

/// Adds a postStart hook that stops an idle runner once its pod is labelled as retiring. The pod
/// can then be deleted with a short grace period; otherwise the kubelet waits out the long one for
/// a sidecar that ignores SIGTERM.
///
/// A postStart hook that fails kills its container, so this needs an image that surely has a shell.
pub fn stop_on_notice(pod: &mut PodSpec, runner: &mut Container) {
    let is_native = |container: &&Container| container.other.contains_key("restartPolicy");
    let mut sidecars = pod.init_containers.iter().filter(is_native).chain(&pod.containers);
    let has_shell = runner.command.iter().flatten().any(|word| word.ends_with("run.sh"));
    let has_hooks = !runner.lifecycle.is_empty();
    if !sidecars.any(|it| it.name != DAEMON) || !has_shell || has_hooks || pod.is_windows() {
        return;
    }
    let label = json!({"fieldPath": format!("metadata.labels['{}']", names::RETIRING)});
    let source = json!({"items": [{"path": "retiring", "fieldRef": label}]});
    pod.add_volume(names::NOTICE_VOLUME, "downwardAPI", source);
    runner.add_mount(Named::mount(names::NOTICE_VOLUME, NOTICE_FOLDER));
    let command = in_shell(POST_START, vec![format!("{NOTICE_FOLDER}/retiring")]);
    runner.lifecycle.insert("postStart".into(), json!({"exec": {"command": command}}));
}

fn in_shell(hook: &str, arguments: Vec<String>) -> Vec<String> {
    // Every pod carries the script, so its comments and indents stay behind.
    let lines = FUNCTIONS.lines().chain(hook.lines()).map(str::trim);
    let script: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let words = ["/bin/sh", "-c", &script.join("\n"), "startline-guard"];
    words.map(String::from).into_iter().chain(arguments).collect()
}

fn in_powershell(own: &[String]) -> Vec<String> {
    let mut script = FOR_WINDOWS.to_owned();
    if !own.is_empty() {
        let words: Vec<_> =
            own.iter().map(|word| format!("'{}'", word.replace('\'', "''"))).collect();
        script = format!("{script}; & {}", words.join(" "));
    }
    ["powershell.exe", "-NoProfile", "-Command", &script].map(String::from).into()
}
