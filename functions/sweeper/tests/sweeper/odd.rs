//! Objects, stored state and replies that are undecodable, edited or extreme.

use serde_json::{Value, json};
use startline_github_double::{Fate, Fault, JobSpec};
use startline_harness::scale_set;
use startline_model::Phase;

use crate::rig::{LINUX, Rig};

fn target(name: &str, job: u64, at: &str) -> Value {
    let queued = json!({"repository": "acme/api", "labels": LINUX, "at": at});
    json!({
        "apiVersion": "startline.dev/v1alpha1", "kind": "ScaleTarget", "metadata": {"name": name},
        "spec": {"host": "github.com", "jobId": job, "queued": queued},
    })
}

#[tokio::test]
async fn the_schema_refuses_a_time_that_cannot_be_read() {
    let rig = Rig::new().await;
    for at in [
        "9999-12-31T23:59:59Z",
        "9999-12-29T23:59:59-23:59",
        "2026-01-01T00:00:00+99:99",
        "2026-01-01T00:00:00.1234567891Z",
        "2026-01-01T00:00:00x1Z",
    ] {
        let refusal = rig.try_apply(&target("github.com-1", 1, at)).await.unwrap_err();
        assert!(refusal.to_string().contains("spec.queued.at"), "{at}: {refusal}");
    }
    for at in ["0000-01-01T00:00:00+23:59", "9999-12-28T23:59:59.999999999-23:59"] {
        rig.apply(&target("github.com-1", 1, at)).await;
        assert_eq!(rig.jobs_in(Phase::Waiting).await, [1]);
    }
}

#[tokio::test]
async fn odd_objects_are_named_and_the_rest_are_swept() {
    let rig = Rig::new().await.impatient();
    let [edited, ahead] = [rig.deliver_job().await, rig.deliver_job().await];
    let name = |job| format!("github.com-{job}");
    let mut managers = rig.get("scaletargets", &name(edited)).await.unwrap()["metadata"].take();
    managers["managedFields"][0]["time"] = "9999-12-31T23:59:59Z".into();
    // The API server ignores an edit of those times alone.
    managers["labels"] = json!({"edited": "yes"});
    rig.patch("scaletargets", &name(edited), &json!({"metadata": managers})).await;
    let reading = json!({"status": "queued", "at": "9999-01-01T00:00:00Z"});
    rig.patch("scaletargets", &name(ahead), &json!({"spec": {"reading": reading}})).await;
    rig.apply(&target("by-hand", 1, "2026-01-01T00:00:00Z")).await;
    rig.apply(&scale_set(&rig.github, "blank", json!({"labels": [" "]}))).await;
    let nested = (0..200).fold(json!({}), |inner, _| json!({"a": inner}));
    let deep = scale_set(&rig.github, "deep", json!({"template": nested}));
    let file = startline_harness::scratch_file("deep.json", deep.to_string());
    rig.kubectl(&["create", "--filename", file.to_str().unwrap()]).await.success();
    rig.meeting(Fate::Lose, |github| github.cancel(ahead)).await;
    let lost = rig.lose_job("acme/api").await;

    let off = rig.sweep().await["off"].to_string();
    for odd in [&name(edited), "by-hand", "blank"] {
        assert!(off.contains(&format!("{}/{odd} is ", rig.name)), "{odd} is not in {off}");
    }
    assert!(rig.get("scaletargets", &name(ahead)).await.unwrap()["spec"]["completed"].is_object());
    assert!(rig.get("scaletargets", &name(lost)).await.is_some());

    rig.webhook.refresh_sets().await;
    rig.meeting(Fate::Send, |github| github.cancel(edited)).await;
    assert!(rig.github.deliveries().pop().unwrap().reply.contains("stored"));
}

/// Replaces every number, every time or every other text under `value`.
fn spoil(value: &mut Value, with: &Value) {
    let is_time = |it: &Value| it.as_str().is_some_and(|it| it.parse::<jiff::Timestamp>().is_ok());
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, with)),
        Value::Object(fields) => fields.values_mut().for_each(|field| spoil(field, with)),
        Value::Number(_) if with.is_number() => *value = with.clone(),
        Value::String(_) if with.is_string() && is_time(value) == is_time(with) => {
            *value = with.clone()
        }
        _ => {}
    }
}

#[tokio::test]
async fn no_edit_of_the_stored_state_stops_the_sweeper() {
    let rig = Rig::new().await;
    rig.meeting(Fate::Fail(502), |github| github.queue("acme/api", &["someone-elses"])).await;
    rig.sweep().await;
    let stored = rig.get("configmaps", "startline-sweeper").await.unwrap();
    let stored: Value =
        serde_json::from_str(stored["data"]["state.json"].as_str().unwrap()).unwrap();
    let mut jobs = Vec::new();
    for (odd, is_named) in [
        (json!("9999-12-30T00:00:00Z"), true),
        (json!("-009999-01-03T00:00:00Z"), false),
        (json!(u64::MAX), true),
        (json!(-1), true),
        (json!("\n\u{0} é#"), false),
    ] {
        let mut state = stored.clone();
        spoil(&mut state, &odd);
        let patch = json!({"data": {"state.json": state.to_string()}});
        rig.patch("configmaps", "startline-sweeper", &patch).await;
        jobs.push(rig.lose_job("acme/api").await);
        let off = rig.sweep().await["off"].to_string();
        assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs, "{odd}");
        assert_eq!(off.contains("starts afresh"), is_named, "{odd}: {off}");
    }
}

#[tokio::test]
async fn odd_text_in_a_reply_or_a_logged_delivery_loses_no_job() {
    let mut rig = Rig::new().await;
    let name = format!("a\u{feff}b\u{0}\u{85}\u{2028}\u{ffff}HALF{}", "x".repeat(100_000));
    let (from, to) = ("HALF".into(), r"\ud83d".into());
    rig.github.fail("GET", "", usize::MAX, Fault::Rewrite { from, to });
    let mut jobs = Vec::new();
    for (fate, permission) in
        [(Fate::Lose, "actions:read"), (Fate::TimeOut, "organization_hooks:read")]
    {
        rig.use_token(&rig.github.fine_grained_token("acme", &[permission]));
        let spec = JobSpec::new(LINUX).named(&name);
        jobs.push(rig.meeting(fate, |github| github.queue_job("acme/api", spec)).await);
        rig.sweep().await;
        assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs);
    }
}
