//! Asking GitHub about a job, with a set's credential or the user's own token.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use startline_github::{Client, Clients, Credential, Network, routes};
use startline_model::{Fact, GithubUrl, Job};
use startline_observe::connection::{Connection, Opener};
use startline_process::settings;
use url::Url;

use crate::{cluster::Cluster, terminal::progress, view::View};

/// The timeout for GitHub. It is short, since the cluster's answer can be shown without it.
const DEADLINE: Duration = Duration::from_secs(10);

pub struct Lookup<'a> {
    pub cluster: &'a Cluster,
    pub view: &'a View,
    pub repository: GithubUrl,
    pub enterprise: Option<String>,
    pub api_url: Option<&'a Url>,
}

impl Lookup<'_> {
    /// What GitHub says of the job now, and the client that could read it.
    pub async fn job(&self, id: u64) -> Result<(Fact, Client)> {
        let asked = progress("Asking GitHub", tokio::time::timeout(DEADLINE, self.try_all(id)));
        asked.await.unwrap_or_else(|_| bail!("GitHub did not answer within {DEADLINE:?}"))
    }

    async fn try_all(&self, id: u64) -> Result<(Fact, Client)> {
        let (clients, variables) = (Clients::default(), self.token_variables());
        let mut failure = anyhow!("no set's credential covers the repository");
        for connection in self.connections() {
            match self.read(self.sets_client(&clients, connection).await, id).await {
                Ok(found) => return Ok(found),
                Err(error) => failure = error,
            }
        }
        match variables.into_iter().find_map(settings::text) {
            Some(token) => self.read(self.own_client(&clients, token).await, id).await,
            None => bail!("{failure}; set {} to a token that may read its Actions", variables[0]),
        }
    }

    fn connections(&self) -> Vec<&Connection> {
        let repository = self.repository.scope.to_string();
        let job = Job { repository, enterprise: self.enterprise.clone(), ..Job::default() };
        let mut found = Vec::new();
        for parts in self.view.sets.iter().filter_map(|set| set.parts.as_ref()) {
            let covers = parts.set.route.url.covers(&self.repository.host, &job);
            if let Some(connection) =
                parts.connection.as_ref().filter(|it| covers && !found.contains(it))
            {
                found.push(connection);
            }
        }
        found
    }

    async fn sets_client(&self, github: &Clients, connection: &Connection) -> Result<Client> {
        let Cluster { client: kube, namespace, .. } = self.cluster;
        let opener = Opener { kube, namespace, github };
        let network = opener.network(connection).await?;
        Ok(opener.client(connection, &connection.secrets[0], &network).await?)
    }

    /// The variables with the user's token, as `gh` names them. A token for github.com goes to no
    /// other host.
    fn token_variables(&self) -> [&'static str; 2] {
        match &self.repository.host {
            host if host == "github.com" || host.ends_with(".ghe.com") => {
                ["GH_TOKEN", "GITHUB_TOKEN"]
            }
            _ => ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
        }
    }

    /// A client with the user's token. It never uses a set's `githubApiUrl`, or whoever can write a
    /// set could collect users' tokens.
    async fn own_client(&self, github: &Clients, token: String) -> Result<Client> {
        let credential = Credential::from_secret(&[("github_token".into(), token.into())].into())?;
        let api = self.api_url.map_or(self.repository.api_url(), Url::to_string);
        Ok(github.get(&api, &self.repository, &credential, &Network::default()).await?)
    }

    async fn read(&self, client: Result<Client>, id: u64) -> Result<(Fact, Client)> {
        let (client, GithubUrl { host, scope, .. }) = (client?, &self.repository);
        let response = client.get(&routes::job(&scope.to_string(), id)).await?;
        let Some(job) = response.ok()? else {
            bail!("GitHub shows no job {id} in {scope} ({})", response.summary());
        };
        Ok((job.as_read(host, &scope.to_string(), self.enterprise.as_deref()), client))
    }
}
