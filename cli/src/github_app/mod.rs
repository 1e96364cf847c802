//! `startline github-app create`: GitHub's manifest flow.
//!
//! The browser posts a manifest to GitHub, the user confirms it there, and GitHub sends the browser
//! back with a code that buys the App's key, once.

mod browser;
mod manifest;
mod store;

use std::path::PathBuf;

use anyhow::{Result, bail};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use startline_model::GithubUrl;
use startline_observe::connection::object_name;
use url::Url;

use crate::{
    News, cluster, delivery, input,
    terminal::{self, BOLD, Format, GOOD, Page, plain, span},
};
use manifest::Manifest;
use store::{Kept, Store};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create an App with just the permissions that Startline needs, and store its key
    Create(Options),
}

#[derive(clap::Args)]
pub struct Options {
    /// The organization or repository whose jobs are to run, like https://github.com/acme
    #[arg(value_name = "URL")]
    url: GithubUrl,
    /// Where the App's hook sends jobs [default: no hook; the organization's or repository's does]
    #[arg(long, value_name = "URL", value_parser = input::web_url)]
    webhook_url: Option<Url>,
    /// The App's name, which GitHub lets you change [default: Startline for OWNER]
    #[arg(long)]
    name: Option<String>,
    /// The repository is your own, not an organization's
    #[arg(long)]
    personal: bool,
    /// The Secret to create; a hook's secret goes into NAME-webhook [default: github, or none with --dir]
    #[arg(long, value_name = "NAME", value_parser = secret_name)]
    secret: Option<String>,
    /// Write files for AWS Secrets Manager into this folder
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Only print the link, as for a browser at the other end of an SSH tunnel
    #[arg(long)]
    no_browser: bool,
    /// The loopback port for the browser [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

fn secret_name(text: &str) -> Result<String, &'static str> {
    object_name("", text).map_err(|_| "use letters, digits, dots and dashes")
}

/// A new App, as GitHub describes it this one time.
#[derive(Deserialize)]
struct App {
    id: u64,
    name: String,
    html_url: String,
    pem: SecretString,
    webhook_secret: Option<SecretString>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Created {
    id: u64,
    name: String,
    install_url: String,
    #[serde(flatten)]
    kept: Kept,
}

pub async fn run(command: &Command, cluster: &cluster::Options, format: Format) -> Result<News> {
    let Command::Create(options) = command;
    let manifest = Manifest::new(options)?;
    // GitHub shows the key only once, so the place for it has to be sure beforehand.
    let store = Store::prepare(options, cluster).await?;

    let visit = browser::await_code(&manifest, options).await?;
    let created = async {
        let app = convert(&options.url, &visit.code).await?;
        let kept = store.keep(&app, &options.url).await?;
        let install_url = format!("{}/installations/new", app.html_url);
        anyhow::Ok(Created { id: app.id, name: app.name, install_url, kept })
    }
    .await;
    visit.end(created.as_ref().map(|created| created.install_url.as_str())).await;

    terminal::answer(&created?, format, Created::page)?;
    Ok(News::Good)
}

async fn convert(github: &GithubUrl, code: &str) -> Result<App> {
    let url: Url = format!("{}/app-manifests/{code}/conversions", github.api_url()).parse()?;
    let request = delivery::http_client()?.post(url.clone()).body("");
    let reply = request.header("accept", "application/vnd.github+json").send().await;
    let cause = match reply {
        Ok(reply) if reply.status() == 201 => match reply.json().await {
            Ok(app) => return Ok(app),
            // Not serde's own message, which may quote the key.
            Err(_) => "its reply was not the JSON of an App".into(),
        },
        Ok(reply) => format!("it answered {}", reply.status()),
        Err(error) => delivery::unreachable(&url, &error).to_string(),
    };
    bail!(
        "GitHub did not hand over the App's key: {cause}; delete the App in its settings, and try again"
    )
}

impl Created {
    fn page(&self) -> Page {
        let mut page = Page::default();
        page.line([span(GOOD.bold(), format!("Created the App {} (id {}).", self.name, self.id))]);
        for place in self.kept.secrets.iter().chain(&self.kept.files) {
            page.line([plain(format!("  Stored {place}"))]);
        }
        if !self.kept.commands.is_empty() {
            page.gap();
            page.line([span(BOLD, "Put the files into Secrets Manager, then delete them:")]);
            self.kept.commands.iter().for_each(|command| page.line([plain("  "), plain(command)]));
        }
        page.gap();
        page.line([span(BOLD, "Install it on the repositories whose jobs are to run:")]);
        page.line([plain("  "), plain(&self.install_url)]);
        page
    }
}
