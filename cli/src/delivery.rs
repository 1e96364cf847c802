//! Posting to the webhook as GitHub does.

use std::{
    error::Error,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use startline_model::text::printable;
use startline_process::{settings, webhook_secret};
use url::Url;

use crate::{input, terminal::progress};

/// The webhook's timeout: as long as GitHub Enterprise Server waits.
const DEADLINE: Duration = Duration::from_secs(30);
const VARIABLE: &str = "STARTLINE_WEBHOOK_SECRET";

/// Where the webhook's secret comes from. It is never an argument, which other users can read.
#[derive(clap::Args)]
pub struct SecretSource {
    /// A file with the webhook's secret, or - for standard input [default:
    /// $STARTLINE_WEBHOOK_SECRET]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl SecretSource {
    pub const HOW: &str = "pass --secret-file, or set STARTLINE_WEBHOOK_SECRET";

    pub fn is_stdin(&self) -> bool {
        self.secret_file.as_deref() == Some(Path::new("-"))
    }

    pub fn read(&self) -> Result<Option<SecretString>> {
        match &self.secret_file {
            Some(file) => secret(&input::name(file), &input::read(file, 1)?).map(Some),
            None => settings::text(VARIABLE).map(|text| secret(VARIABLE, &text)).transpose(),
        }
    }
}

/// Parses a webhook secret as the function does. During a rotation, either of two will do.
pub fn secret(source: &str, text: &str) -> Result<SecretString> {
    let mut secrets = webhook_secret::parse(text).map_err(|cause| anyhow!("{source}: {cause}"))?;
    Ok(secrets.swap_remove(0))
}

/// The webhook's reply to a delivery.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_deserializing)]
    pub status: u16,
    /// `None` if it is not Startline that answered.
    pub outcome: Option<String>,
    pub message: String,
    /// In the reply to a probe: the namespaces that the function serves. Older releases omit it.
    #[serde(skip_serializing)]
    pub namespaces: Option<Vec<String>>,
}

impl Reply {
    /// A body without a `message` field is itself the message.
    pub fn read(status: u16, body: &str) -> Self {
        let reply: Self = serde_json::from_str(body).unwrap_or_default();
        let message = if reply.message.is_empty() { body } else { &reply.message };
        Self { status, message: printable(message.trim(), 500), ..reply }
    }
}

pub async fn post(url: &Url, secret: &SecretString, event: &str, body: String) -> Result<Reply> {
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes())?;
    let signature = hex::encode(mac.chain_update(&body).finalize().into_bytes());
    let request = (http_client()?.post(url.clone()))
        .header("content-type", "application/json")
        .header("x-github-event", event)
        .header("x-github-delivery", format!("startline-{}", random_text()?))
        .header("x-hub-signature-256", format!("sha256={signature}"))
        .body(body);
    let exchange = async {
        let reply = request.send().await?;
        Ok(Reply::read(reply.status().as_u16(), &reply.text().await?))
    };
    let reply = progress("Waiting for the webhook", exchange).await;
    reply.map_err(|error| unreachable(url, &error))
}

/// An HTTP client that, like GitHub, follows no redirect.
pub fn http_client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let user_agent = concat!("startline/", env!("CARGO_PKG_VERSION"));
    Ok(builder.timeout(DEADLINE).user_agent(user_agent).build()?)
}

fn unreachable(url: &Url, error: &reqwest::Error) -> anyhow::Error {
    let causes = std::iter::successors(Some(error as &dyn Error), |cause| (*cause).source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    anyhow!("cannot reach {}: {cause}", origin(url))
}

/// All of a URL that is safe to show: hooks often have a token in their path or query.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// 128 bits that no one can guess.
pub fn random_text() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("the system has no randomness: {error}"))?;
    Ok(hex::encode(bytes))
}
