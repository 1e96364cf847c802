//! Authenticated calls for one repository, organization or enterprise.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use secrecy::SecretString;
use startline_model::{GithubUrl, Rate, Reason, Scope, text::digest};

use crate::{
    Credential, Error, Reply, Request,
    account::{AppAccount, Installation},
    credential::Kind,
    diagnosis,
    limiter::Limiter,
    needs_operator,
    pool::Accounts,
    routes::{self, Response, Route},
    transport::Transport,
};

/// A client for one scope and credential. Cheap to clone.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    connector: Connector,
    /// Replaced when the App turns out to have been installed anew.
    identity: Mutex<Arc<Identity>>,
}

/// What is needed to look up the [`Identity`], at first and after an App is reinstalled.
struct Connector {
    transport: Arc<Transport>,
    accounts: Arc<Accounts>,
    url: GithubUrl,
    credential: Credential,
}

/// Whom calls are authenticated as, and the rate limit that they count against.
struct Identity {
    budget_id: String,
    limiter: Arc<Limiter>,
    bearer: Bearer,
}

enum Bearer {
    Token(SecretString),
    App { app: Arc<AppAccount>, installation: Arc<Installation> },
}

impl Client {
    pub(crate) async fn connect(
        transport: Arc<Transport>,
        accounts: Arc<Accounts>,
        url: &GithubUrl,
        credential: &Credential,
    ) -> Result<Self, Error> {
        let connector =
            Connector { transport, accounts, url: url.clone(), credential: credential.clone() };
        let identity = Mutex::new(connector.identify().await?.into());
        Ok(Self(Arc::new(Inner { connector, identity })))
    }

    pub fn url(&self) -> &GithubUrl {
        &self.0.connector.url
    }

    pub fn is_app(&self) -> bool {
        self.0.connector.credential.is_app()
    }

    /// Equal for clients that draw on the same rate budget. Safe to log.
    pub fn budget_id(&self) -> String {
        self.identity().budget_id.clone()
    }

    pub fn rate(&self) -> Rate {
        self.identity().limiter.rate()
    }

    /// Calls one of [`routes`]. It fails as [`Client::call`] does.
    pub async fn get<T>(&self, route: &Route<T>) -> Result<Response<T>, Error> {
        let request = &route.request;
        let reply =
            if route.as_app { self.call_as_app(request).await } else { self.call(request).await };
        Ok(route.response(reply?))
    }

    /// An untyped call. A rate limit, a 401 and a 5xx are errors; any other status is returned.
    pub async fn call(&self, request: &Request) -> Result<Reply, Error> {
        let (connector, identity) = (&self.0.connector, self.identity());
        match identity.call(&connector.transport, request).await {
            Err(Error::NeedsOperator(problem)) if problem.reason == Reason::AppNotInstalled => {
                let found = Arc::new(connector.identify().await?);
                if found.budget_id == identity.budget_id {
                    return Err(problem.into());
                }
                *self.0.identity.lock() = found.clone();
                found.call(&connector.transport, request).await
            }
            outcome => outcome,
        }
    }

    /// Like [`Client::call`], but as the App itself, which the routes under `/app` need.
    pub async fn call_as_app(&self, request: &Request) -> Result<Reply, Error> {
        match &self.identity().bearer {
            Bearer::App { app, .. } => app.call(&self.0.connector.transport, request).await,
            Bearer::Token(_) => Err(needs_operator(
                Reason::PermissionDenied,
                "only a GitHub App can do this, not a token",
            )),
        }
    }

    /// The budget of [`Client::call_as_app`], which is not the installation's.
    pub fn app_rate(&self) -> Rate {
        match &self.identity().bearer {
            Bearer::App { app, .. } => app.limiter.rate(),
            Bearer::Token(_) => Rate::default(),
        }
    }

    /// Like [`Client::budget_id`], for [`Client::app_rate`].
    pub fn app_budget_id(&self) -> String {
        match &self.0.connector.credential.0 {
            Kind::App { app, .. } => format!(
                "app-{}",
                digest([&self.0.connector.transport.api, &app.fingerprint].map(String::as_str), 8)
            ),
            Kind::Token(_) => self.budget_id(),
        }
    }

    fn identity(&self) -> Arc<Identity> {
        self.0.identity.lock().clone()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({}, {})", self.url(), self.budget_id())
    }
}

impl Connector {
    async fn identify(&self) -> Result<Identity, Error> {
        let api = self.transport.api.as_str();
        let (budget_id, bearer) = match &self.credential.0 {
            Kind::Token(token) => (
                format!("token-{}", digest([api, &self.credential.fingerprint()], 8)),
                Bearer::Token(token.clone()),
            ),
            Kind::App { .. } if matches!(self.url.scope, Scope::Enterprise(_)) => {
                return Err(diagnosis::app_on_enterprise());
            }
            Kind::App { app, installation } => {
                // By key, so that a set with a wrong key cannot borrow another's token.
                let key = format!("{api} {}", app.fingerprint);
                let app = self.accounts.apps.get(key.clone(), || AppAccount::new(app.clone()));
                let id = match installation {
                    Some(id) => *id,
                    None => self.find_installation(&app).await?,
                };
                let installation = self
                    .accounts
                    .installations
                    .get(format!("{key} {id}"), || Installation::new(app.clone(), id));
                (
                    format!("installation-{id}-{}", digest([api], 4)),
                    Bearer::App { app, installation },
                )
            }
        };
        Ok(Identity {
            limiter: self.accounts.limiters.get(budget_id.clone(), Limiter::default),
            budget_id,
            bearer,
        })
    }

    async fn find_installation(&self, app: &AppAccount) -> Result<u64, Error> {
        let route = routes::installation(&self.url.scope);
        let response = route.response(app.call(&self.transport, &route.request).await?);
        match response.ok()? {
            Some(installation) => Ok(installation.id),
            None if response.status == 404 => Err(diagnosis::not_installed(&self.url)),
            None => Err(diagnosis::refusal(&response, &self.url)),
        }
    }
}

impl Identity {
    async fn call(&self, transport: &Transport, request: &Request) -> Result<Reply, Error> {
        let mut reply = self.attempt(transport, request).await?;
        // A refused call had no effect, so even a POST may go again with the next token.
        if reply.status == 401 && matches!(self.bearer, Bearer::App { .. }) {
            reply = self.attempt(transport, request).await?;
        }
        match (reply.status, &self.bearer) {
            // GitHub's replicas can lag behind a token that it has just minted.
            (401, Bearer::App { .. }) => Err(reply.unexpected()),
            (401, Bearer::Token(_)) => Err(diagnosis::token_rejected(&reply)),
            _ => Ok(reply),
        }
    }

    async fn attempt(&self, transport: &Transport, request: &Request) -> Result<Reply, Error> {
        self.limiter.check()?;
        let token = match &self.bearer {
            Bearer::Token(token) => token.clone(),
            Bearer::App { installation, .. } => installation.token(transport).await?,
        };
        // A limit may have been hit while we waited for the token.
        self.limiter.check()?;
        let reply = transport.send(request, &token).await?;
        if let (401, Bearer::App { installation, .. }) = (reply.status, &self.bearer) {
            installation.discard(&token);
            return Ok(reply);
        }
        self.limiter.observe(reply)
    }
}
