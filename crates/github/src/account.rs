//! Authentication as a GitHub App, and as one of its installations.

use std::{sync::Arc, time::Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use startline_model::Reason;

use crate::{
    Error, Reply, Request, credential::App, diagnosis, limiter::Limiter, needs_operator,
    transport::Transport,
};

const RENEW_AHEAD: SignedDuration = SignedDuration::from_mins(5);

/// An App that authenticates as itself, with a JWT.
pub(crate) struct AppAccount {
    app: Arc<App>,
    pub limiter: Limiter,
    drift: Mutex<SignedDuration>,
}

impl AppAccount {
    pub fn new(app: Arc<App>) -> Self {
        Self { app, limiter: Limiter::default(), drift: Mutex::default() }
    }

    pub async fn call(&self, transport: &Transport, request: &Request) -> Result<Reply, Error> {
        let assumed = *self.drift.lock();
        let mut reply = self.attempt(transport, request, assumed).await?;
        // A JWT is refused if our clock is off. The refusal tells GitHub's time.
        if reply.status == 401 && reply.drift() != assumed {
            *self.drift.lock() = reply.drift();
            reply = self.attempt(transport, request, reply.drift()).await?;
        }
        if reply.status == 401 {
            let fix =
                "check that github_app_private_key is a current key of the App in github_app_id";
            let message = format!("GitHub rejected the App's key ({}): {fix}", reply.summary());
            return Err(needs_operator(Reason::CredentialRejected, message));
        }
        Ok(reply)
    }

    async fn attempt(
        &self,
        transport: &Transport,
        request: &Request,
        drift: SignedDuration,
    ) -> Result<Reply, Error> {
        self.limiter.check()?;
        let now = Timestamp::now();
        let jwt = self.app.jwt(now.checked_add(drift).unwrap_or(now));
        let jwt = jwt.map_err(|error| needs_operator(Reason::SecretInvalid, error.to_string()))?;
        self.limiter.observe(transport.send(request, &jwt).await?)
    }
}

/// An installation's token, shared by all of its clients.
pub(crate) struct Installation {
    id: u64,
    app: Arc<AppAccount>,
    token: Mutex<Option<Token>>,
    /// Held while minting. It keeps the last failure, for those who waited on that attempt.
    minting: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

#[derive(Clone)]
pub(crate) struct Token {
    pub secret: SecretString,
    pub minted: Instant,
    renew_at: Timestamp,
    expires_at: Timestamp,
}

impl Installation {
    pub fn new(app: Arc<AppAccount>, id: u64) -> Self {
        Self { id, app, token: Mutex::default(), minting: tokio::sync::Mutex::default() }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub async fn token(&self, transport: &Transport) -> Result<Token, Error> {
        let asked = Instant::now();
        if let Some(fresh) = self.token_before(|token| token.renew_at) {
            return Ok(fresh);
        }
        let mut failure = self.minting.lock().await;
        if let Some(fresh) = self.token_before(|token| token.renew_at) {
            return Ok(fresh);
        }
        let error = match failure.as_ref().filter(|(failed, _)| *failed > asked) {
            Some((_, error)) => error.clone(),
            None => match self.mint(transport).await {
                Ok(token) => return Ok(self.token.lock().insert(token).clone()),
                Err(error) => failure.insert((Instant::now(), error)).1.clone(),
            },
        };
        self.token_before(|token| token.expires_at).ok_or(error)
    }

    /// Forgets a token that GitHub refused, unless someone has replaced it already.
    pub fn discard(&self, refused: &SecretString) {
        self.token.lock().take_if(|token| token.secret.expose_secret() == refused.expose_secret());
    }

    fn token_before(&self, end: impl Fn(&Token) -> Timestamp) -> Option<Token> {
        self.token.lock().as_ref().filter(|token| Timestamp::now() < end(token)).cloned()
    }

    async fn mint(&self, transport: &Transport) -> Result<Token, Error> {
        #[derive(Deserialize)]
        struct Minted {
            token: SecretString,
            expires_at: Timestamp,
        }
        let id = self.id;
        let reply = self
            .app
            .call(
                transport,
                &Request::post(format!("/app/installations/{id}/access_tokens"), json!({})),
            )
            .await?;
        let Minted { token, expires_at } = match reply.status {
            201 => reply.json()?,
            404 | 410 => {
                let fix = "install it again, and correct or remove github_app_installation_id";
                return Err(needs_operator(
                    Reason::AppNotInstalled,
                    format!("the App has no installation {id}: {fix}"),
                ));
            }
            403 | 422 | 451 => {
                let fix = "check that it is not suspended, and that any IP allow list admits us";
                let message =
                    format!("GitHub gives installation {id} no token ({}): {fix}", reply.summary());
                return Err(needs_operator(Reason::PermissionDenied, message));
            }
            _ if reply.is_redirect() => return Err(diagnosis::redirected(&reply)),
            _ => return Err(reply.unexpected()),
        };
        let expires_at = reply.our_time(expires_at).max(reply.received);
        let renew_at = expires_at - RENEW_AHEAD.min(expires_at.duration_since(reply.received) / 2);
        Ok(Token { secret: token, minted: Instant::now(), renew_at, expires_at })
    }
}
