//! The guard against killing a job: the runner's preStop hook. Word that a runner is busy can reach
//! us late, but the pod itself always knows.

use serde_json::{Value, json};
use startline_model::Problem;

use super::{
    secret::OWN_NAME,
    template::{Container, PodSpec, refused},
};

const FOR_LINUX: &str = include_str!("guard.sh");
const FOR_WINDOWS: &str =
    "while (Get-Process Runner.Worker -ErrorAction SilentlyContinue) { Start-Sleep 1 }";

/// Makes the guard the runner's preStop hook. The template's own hook runs once there is no job.
pub fn install(pod: &PodSpec, runner: &mut Container) -> Result<(), Problem> {
    let own = runner.lifecycle.get("preStop").map(as_command).transpose()?.unwrap_or_default();
    let command = if pod.is_windows() { in_powershell(&own) } else { in_shell(own) };
    if !pod.is_windows() {
        // The listener notes each offer of a job there. /dev/shm is writable in every pod, and
        // unlike an emptyDir it does not stop `kubectl drain`. With hostIPC, pods share it.
        runner.add_env("RUNNER_PERFLOG", &format!("/dev/shm/{OWN_NAME}"));
    }
    runner.lifecycle.insert("preStop".into(), json!({"exec": {"command": command}}));
    Ok(())
}

/// A container has one preStop hook, so ours has to run the user's.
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

fn in_shell(own: Vec<String>) -> Vec<String> {
    // Every pod carries the script, so its comments and indents stay behind.
    let lines =
        FOR_LINUX.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
    ["/bin/sh", "-c", &lines.collect::<Vec<_>>().join("\n"), "startline-guard"]
        .map(String::from)
        .into_iter()
        .chain(own)
        .collect()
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
