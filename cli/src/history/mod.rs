//! The commands that ask the history, which they reach through a port-forward. So the cluster's RBAC
//! is its login.

pub mod jobs;
mod tunnel;
pub mod ui;
pub mod usage;

use std::{fmt, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Serialize, de::DeserializeOwned};
use startline_cluster::{names::TEAM, teams};
use startline_report::{Notices, Query};
use url::Url;

use crate::{
    cluster::{self, Cluster},
    input,
    terminal::{self, Page, WARNING, span},
};

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Address {
    /// Where the history listens, in place of a port-forward to its pod
    #[arg(long, value_name = "URL", env = "STARTLINE_HISTORY_ADDRESS", value_parser = local_url)]
    history: Option<Url>,
}

/// Which jobs a command is about.
#[derive(clap::Args)]
pub struct Scope {
    /// Only this repository's jobs
    #[arg(long, alias = "repository", value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Only this workflow's, by its name
    #[arg(long)]
    workflow: Option<String>,
    /// Only this set's
    #[arg(long)]
    set: Option<String>,
    /// Only this namespace's [default: all that the install serves, or the team's that -n names]
    #[arg(long, value_name = "NAMESPACE")]
    team: Option<String>,
    /// Jobs that ended from then on: an age like 7d, or a time in UTC like 2026-12-24
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    since: Option<String>,
    /// Jobs that ended before then. A date includes its day
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    until: Option<String>,
    /// All teams, whatever -n says
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

/// The install has none.
#[derive(Debug)]
pub struct NoHistory(String);

impl fmt::Display for NoHistory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "namespace {} has no history; set history.enabled in the startline chart", self.0)
    }
}

pub struct History {
    url: Url,
    client: reqwest::Client,
    /// The namespace that was asked for, if it is a team's.
    team: Option<String>,
}

fn local_url(text: &str) -> Result<Url, String> {
    let text = input::unwrapped(text);
    input::web_url(&if text.contains("://") { text.into() } else { format!("http://{text}") })
}

impl Scope {
    /// Checked here, so that a mistake needs no cluster to be told.
    fn query(&self, rest: Query) -> Result<Query> {
        let text = |text: &Option<String>| {
            input::unwrapped(text.as_deref().unwrap_or_default()).to_owned()
        };
        let query = Query {
            repository: text(&self.repo),
            workflow: self.workflow.clone().unwrap_or_default(),
            set: text(&self.set),
            team: text(&self.team),
            since: text(&self.since),
            until: text(&self.until),
            ..rest
        };
        query.read(jiff::Timestamp::now(), None).map_err(|cause| anyhow!(cause))?;
        Ok(query)
    }

    fn narrow(&self, query: &mut Query, history: &History) {
        if query.team.is_empty() && !self.all_namespaces {
            query.team = history.team.clone().unwrap_or_default();
        }
    }
}

impl Address {
    /// `port` is the local one of the port-forward, or 0 for any.
    async fn connect(&self, options: &cluster::Options, port: u16) -> Result<History> {
        if let Some(url) = &self.history {
            return History::at(url.clone(), None);
        }
        let cluster = options.find_install().await?;
        let map = cluster::if_allowed(cluster.get::<ConfigMap>(TEAM)).await?.flatten();
        let install = map.and_then(|map| Some(teams::membership(&map).ok()?.install));
        let team = install.as_ref().map(|_| cluster.namespace.clone());
        let release = cluster.in_namespace(install.as_ref().unwrap_or(&cluster.namespace));
        History::at(tunnel::open(release, port).await?, team)
    }

    pub async fn connect_to(&self, release: Cluster) -> Result<History> {
        match &self.history {
            Some(url) => History::at(url.clone(), None),
            None => History::at(tunnel::open(release, 0).await?, None),
        }
    }
}

impl History {
    fn at(url: Url, team: Option<String>) -> Result<Self> {
        // It is plain HTTP on loopback, so there is no need to read the system's certificates.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE);
        Ok(Self { url, client: client.redirect(reqwest::redirect::Policy::none()).build()?, team })
    }

    pub async fn ask<T: DeserializeOwned>(&self, path: &str, query: &Query) -> Result<T> {
        let mut url = self.url.join(path)?;
        url.query_pairs_mut().extend_pairs(query.pairs());
        let unreachable =
            "cannot reach the history; check its address, or its pod startline-history-0";
        let reply = terminal::progress("Asking the history", self.client.get(url).send()).await;
        let reply = reply.map_err(reqwest::Error::without_url).context(unreachable)?;
        if reply.status().is_success() {
            return reply.json().await.context("that is not the history's answer; check --history");
        }
        let (status, said) = (reply.status(), reply.text().await.unwrap_or_default());
        let said = startline_model::text::printable(said.trim(), 500);
        Err(if matches!(status.as_u16(), 400 | 503) {
            anyhow!(said)
        } else {
            anyhow!("the history answered {status}; check --history")
        })
    }
}

/// Prints rows as CSV, and what they cannot vouch for beside them.
fn print_csv<'a, T: Serialize + Default + 'a>(
    rows: impl IntoIterator<Item = &'a T>,
    notices: &Notices,
) -> Result<()> {
    let mut page = Page::default();
    add_notices(&mut page, notices);
    page.aside();
    terminal::write(&startline_report::csv(rows)?)
}

fn add_notices(page: &mut Page, notices: &Notices) {
    notices.sentences().into_iter().for_each(|sentence| page.line([span(WARNING, sentence)]));
}
