//! `startline doctor`: the whole path from GitHub to a runner, checked without changing anything.

mod credentials;
mod finding;
mod hooks;
mod image;
mod install;
mod ping;
mod rights;
mod spec;

use anyhow::Result;
use secrecy::SecretString;
use startline_github::Client;
use url::Url;

use crate::{
    Outcome,
    cause::Cause,
    cluster::{self, Cluster},
    delivery::SecretSource,
    input,
    terminal::{self, Format, progress},
    view::View,
};
use finding::{Finding, Level, Report};

#[derive(clap::Args)]
pub struct Options {
    /// The webhook's URL [default: the one that GitHub sends jobs to]
    #[arg(long, value_name = "URL", value_parser = input::web_url)]
    webhook_url: Option<Url>,
    #[command(flatten)]
    secret: SecretSource,
}

pub async fn run(options: &Options, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let secret = options.secret.read()?;
    let cluster = cluster.find_install().await?;
    let mut findings = vec![install::crds(&cluster).await?];
    if findings[0].cause != Some(Cause::CrdsMissing) {
        findings.extend(examine(&cluster, options.webhook_url.as_ref(), secret).await?);
    }
    let report = Report { namespace: cluster.namespace, findings };
    terminal::answer(&report, format, Report::page)?;
    Ok(Outcome::success_if(report.count(Level::Failed) == 0))
}

async fn examine(
    cluster: &Cluster,
    webhook_url: Option<&Url>,
    secret: Option<SecretString>,
) -> Result<Vec<Finding>> {
    let view = View::read(cluster).await?;
    let mut findings = vec![install::agent(&view)];
    findings.extend(view.unreadable.iter().map(install::unreadable));
    findings.extend(progress("Checking rights", rights::check(cluster, &view.agent)).await);

    let github = progress("Trying the credentials", credentials::check(cluster, &view)).await;
    findings.extend(github.findings.iter().cloned());
    findings.extend(progress("Checking the sets", install::sets(&view, &github)).await);

    let clients = github.one_for_each_scope();
    let hook_reports = clients.into_iter().map(|client| hooks::check(client, webhook_url));
    let hook_reports = progress("Reading the hooks", futures::future::join_all(hook_reports)).await;
    let mut urls = Vec::from_iter(webhook_url.cloned());
    for report in hook_reports {
        extend_unique(&mut findings, report.findings);
        extend_unique(&mut urls, report.urls);
    }
    findings.push(ping::check(cluster, &urls, secret).await);
    findings.push(install::sweeper(cluster).await);
    Ok(findings)
}

/// What keeps GitHub's deliveries from arriving, as far as this client can see.
pub async fn hook_problem(client: &Client) -> Option<String> {
    let report = progress("Reading the hooks", hooks::check(client, None)).await;
    report.findings.into_iter().find(|finding| finding.cause.is_some()).map(|it| it.message)
}

/// Appends the items that are new. Sets share credentials and hooks, and each gets only one line.
fn extend_unique<T: PartialEq>(all: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}
