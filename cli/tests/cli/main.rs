//! The built command, run as a user runs it, against a real API server and the real agent.

mod basics;
mod conditions;
mod doctor;
mod ended;
mod explain;
mod github_app;
mod handover;
mod history;
mod import;
mod import_notes;
mod listener;
mod manual;
mod odd;
mod reasons;
mod scale_sets;
mod send;
mod spares;
mod status;
mod teams;
mod validate;
mod validate_like_helm;
mod webhook;

use std::process::Command;

use serde_json::{Value, json};
use startline_harness::{Namespace, Output, command, eventually, run};

/// It has no kubeconfig, and runs outside the repository.
fn startline(arguments: &[&str]) -> Command {
    let mut startline = command(env!("CARGO_BIN_EXE_startline"));
    startline.current_dir(startline_harness::scratch_dir("cwd")).args(arguments);
    startline
}

/// As the administrator, in one namespace.
fn startline_in(namespace: &Namespace, arguments: &[&str]) -> Command {
    let mut startline = startline(arguments);
    startline.env("KUBECONFIG", namespace.cluster.admin_kubeconfig()).args(["-n", &namespace.name]);
    startline
}

async fn json_of(mut startline: Command) -> Value {
    startline.args(["-o", "json"]);
    let output = run(startline).await;
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no JSON in {output:?}"))
}

/// Waits until `explain` names this cause for the job, and returns its answer and advice.
async fn explained(namespace: &Namespace, job: u64, cause: &str) -> String {
    eventually(&format!("job {job} to be {cause}"), async || {
        let story = json_of(startline_in(namespace, &["explain", &job.to_string()])).await;
        if story["cause"] == cause { Ok(words(&story)) } else { Err(story) }
    })
    .await
}

fn words(story: &Value) -> String {
    ["answer", "advice"].map(|part| story[part].as_str().unwrap_or_default()).join(" ")
}

/// The message of the finding of `doctor` that has this check, level and cause.
#[track_caller]
fn finding(
    report: &Value,
    check: &str,
    level: &str,
    cause: impl Into<Option<&'static str>>,
) -> String {
    let wanted = (json!(check), json!(level), json!(cause.into()));
    let mut findings = report["findings"].as_array().into_iter().flatten();
    let found = findings
        .find(|it| (&it["check"], &it["level"], &it["cause"]) == (&wanted.0, &wanted.1, &wanted.2));
    let found = found.unwrap_or_else(|| panic!("no {wanted:?} in {report:#}"));
    found["message"].as_str().unwrap_or_default().into()
}

fn with_image(image: &str) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "runner", "image": image}]}}})
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let missing: Vec<_> = parts.iter().filter(|part| !text.contains(**part)).collect();
    assert!(missing.is_empty(), "{missing:?} not in:\n{text}");
}

/// Standard output and standard error of a run that must end with this code.
#[track_caller]
fn ended(output: Output, code: i32) -> String {
    assert_eq!(output.status.code(), Some(code), "{}{}", output.stdout, output.stderr);
    output.stdout + &output.stderr
}
