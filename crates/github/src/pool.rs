//! What clients share: connections, tokens and rate state.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use startline_model::GithubUrl;
use tokio::sync::OnceCell;

use crate::{
    Client, Credential, Error, Network,
    account::{AppAccount, Installation},
    limiter::Limiter,
    network::parse_api_url,
    transport::Transport,
};

/// How long an unused entry is kept: longer than a token or a rate limit lasts.
const KEEP_UNUSED: Duration = Duration::from_hours(2);
const LONGEST_LOOKUP: Duration = Duration::from_secs(35);

#[derive(Default)]
pub struct Clients {
    clients: Cache<OnceCell<Client>>,
    transports: Cache<OnceCell<Arc<Transport>>>,
    accounts: Arc<Accounts>,
}

#[derive(Default)]
pub(crate) struct Accounts {
    pub apps: Cache<AppAccount>,
    pub installations: Cache<Installation>,
    pub limiters: Cache<Limiter>,
}

impl Clients {
    /// The cached client, or a new one. Only a new App client calls GitHub, to find its
    /// installation.
    pub async fn get(
        &self,
        api_url: &str,
        scope: &GithubUrl,
        credential: &Credential,
        network: &Network,
    ) -> Result<Client, Error> {
        let api = parse_api_url(api_url)?;
        let network_key = format!("{api} {}", network.fingerprint());
        let client = self
            .clients
            .get(format!("{network_key} {scope} {}", credential.fingerprint()), OnceCell::new);
        let transport = self.transports.get(network_key, OnceCell::new);
        let connect = client.get_or_try_init(|| async {
            let transport = transport
                .get_or_try_init(|| async { Transport::new(&api, network).map(Arc::new) })
                .await?;
            Client::connect(transport.clone(), self.accounts.clone(), scope, credential).await
        });
        let late = |_| Error::Retry(format!("{api} did not name the App's installation in time"));
        tokio::time::timeout(LONGEST_LOOKUP, connect).await.map_err(late)?.cloned()
    }
}

/// Values by key, each made once and kept for as long as it is in use.
pub(crate) struct Cache<T>(Mutex<HashMap<String, (Instant, Arc<T>)>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Cache<T> {
    pub fn get(&self, key: String, make: impl FnOnce() -> T) -> Arc<T> {
        let mut entries = self.0.lock();
        let (used, value) =
            entries.entry(key).or_insert_with(|| (Instant::now(), Arc::new(make())));
        *used = Instant::now();
        let value = value.clone();
        entries.retain(|_, (used, value)| {
            Arc::strong_count(value) > 1 || used.elapsed() < KEEP_UNUSED
        });
        value
    }
}
