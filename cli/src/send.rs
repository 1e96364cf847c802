//! `startline send`: a delivery, signed and posted by hand.

use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use crate::{
    Outcome,
    delivery::{self, Reply, SecretSource},
    explain::Repository,
    input,
    terminal::{self, BAD, DIM, Format, GOOD, Page, plain, span},
};

const SAMPLES: [(&str, &str); 5] = [
    ("ping", include_str!("../../events/github/ping.json")),
    ("waiting", include_str!("../../events/github/waiting.json")),
    ("queued", include_str!("../../events/github/queued.json")),
    ("in_progress", include_str!("../../events/github/in_progress.json")),
    ("completed", include_str!("../../events/github/completed.json")),
];
/// GitHub sends no larger event.
const LARGEST_MIB: u64 = 25;

#[derive(clap::Args)]
pub struct Options {
    /// The webhook's URL
    #[arg(value_parser = input::web_url)]
    url: Url,
    /// A sample (ping, waiting, queued, in_progress, completed), a JSON file, or - for standard
    /// input
    #[arg(default_value = "ping")]
    delivery: String,
    /// Change the job's repository
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<Repository>,
    /// Change the job's labels
    #[arg(long, value_name = "A,B")]
    labels: Vec<String>,
    /// Change the job's id
    #[arg(long, value_name = "ID")]
    job_id: Option<u64>,
    #[command(flatten)]
    secret: SecretSource,
}

pub async fn run(options: &Options, format: Format) -> Result<Outcome> {
    if options.delivery == "-" && options.secret.is_stdin() {
        bail!("standard input cannot hold both the delivery and the secret; put one in a file");
    }
    let secret = options.secret.read()?;
    let secret = secret.with_context(|| format!("there is no secret; {}", SecretSource::HOW))?;
    let sample = sample(&options.delivery)?;
    let opens_a_made_up_job = sample.as_ref().is_some_and(|it| it["action"] == "queued");
    let (event, mut payload) = unpack(sample.map_or_else(|| saved(&options.delivery), Ok)?)?;
    options.change(&mut payload)?;

    let reply = delivery::post(&options.url, &secret, &event, payload.to_string()).await?;
    let is_taken = reply.status < 300 && reply.outcome.is_some();
    terminal::answer(&reply, format, |Reply { status, outcome, message, .. }| {
        let (mut page, outcome) = (Page::default(), outcome.as_deref());
        let verdict =
            format!("{status} {}: ", outcome.unwrap_or("from something other than Startline"));
        page.line([span(if is_taken { GOOD } else { BAD }, verdict), plain(message)]);
        if opens_a_made_up_job && outcome == Some("stored") {
            page.line([span(DIM, "A runner now waits for this job. Send `completed` to end it.")]);
        }
        page
    })?;
    Ok(Outcome::success_if(is_taken))
}

/// The sample of that name, as if it happened now.
fn sample(name: &str) -> Result<Option<Value>> {
    let name = input::unwrapped(name).to_lowercase().replace('-', "_");
    let Some((_, text)) = SAMPLES.iter().find(|(known, _)| *known == name) else { return Ok(None) };
    let mut payload: Value = serde_json::from_str(text)?;
    let job = payload.get_mut("workflow_job").and_then(Value::as_object_mut);
    let times =
        job.into_iter().flatten().filter(|(key, at)| key.ends_with("_at") && at.is_string());
    times.for_each(|(_, at)| *at = json!(format!("{:.0}", Timestamp::now())));
    Ok(Some(payload))
}

fn saved(file: &str) -> Result<Value> {
    let file = Path::new(file);
    if file != "-" && !file.exists() {
        let samples = SAMPLES.map(|(name, _)| name).join(", ");
        bail!("{} is neither a file nor one of the samples: {samples}", file.display());
    }
    let text = input::read(file, LARGEST_MIB)?;
    serde_json::from_str(&text).with_context(|| format!("{} is not JSON", input::name(file)))
}

/// The event's name and payload, from a payload or from an entry of GitHub's deliveries API.
fn unpack(mut saved: Value) -> Result<(String, Value)> {
    if let (Some(event), true) = (saved["event"].as_str(), saved["request"]["payload"].is_object())
    {
        return Ok((event.to_owned(), saved["request"]["payload"].take()));
    }
    match (&saved["workflow_job"], &saved["zen"]) {
        (Value::Object(_), _) => Ok(("workflow_job".into(), saved)),
        (_, Value::String(_)) => Ok(("ping".into(), saved)),
        _ => bail!(
            "this is not a workflow_job or ping event; copy a payload from the hook's Recent Deliveries"
        ),
    }
}

impl Options {
    fn change(&self, payload: &mut Value) -> Result<()> {
        let is_changed = self.repo.is_some() || self.job_id.is_some() || !self.labels.is_empty();
        if is_changed && !(payload["workflow_job"].is_object() && payload["repository"].is_object())
        {
            bail!(
                "--repo, --labels and --job-id need a job's delivery, such as the sample `queued`"
            );
        }
        if let Some(Repository { host, name }) = &self.repo {
            payload["repository"]["full_name"] = json!(name);
            if let Some(host) = host {
                payload["repository"]["html_url"] = json!(format!("https://{host}/{name}"));
            }
        }
        if !self.labels.is_empty() {
            payload["workflow_job"]["labels"] = json!(input::labels(&self.labels));
        }
        if let Some(id) = self.job_id {
            payload["workflow_job"]["id"] = json!(id);
        }
        Ok(())
    }
}
