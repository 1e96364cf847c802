//! Tokens, Apps and what each may do.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use rcgen::{KeyPair, PKCS_RSA_SHA256};
use serde_json::Value;

use crate::{
    Github, Scope,
    accounts::owner_of,
    api::Reply,
    world::{World, random_text},
};

/// Every permission of an App or fine-grained token that the double knows.
pub const ALL_PERMISSIONS: &[&str] = &[
    "actions:read",
    "administration:write",
    "contents:read",
    "organization_hooks:write",
    "organization_self_hosted_runners:write",
    "repository_hooks:write",
];

/// Who made a call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    /// No credential, or one that was refused.
    Unknown,
    Pat(String),
    /// An App itself, with a JWT.
    App(u64),
    Installation(u64),
}

#[derive(Clone, Debug)]
pub struct App {
    pub id: u64,
    pub client_id: String,
    /// The private key as GitHub hands it out: PKCS#1.
    pub pem: String,
    pub pkcs8_pem: String,
    pub(crate) public_key: Vec<u8>,
    pub(crate) permissions: Vec<String>,
}

pub(crate) struct Installation {
    pub app: u64,
    pub on: Scope,
}

enum Pat {
    Classic(Vec<String>),
    FineGrained { on: Scope, permissions: Vec<String> },
}

/// What a call asks for.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    Metadata,
    Contents,
    Actions { write: bool },
    Runners { write: bool },
    Hooks { write: bool },
}

impl Need {
    fn classic_scope(self, scope: &Scope) -> &'static str {
        match (self, scope) {
            (Self::Runners { .. }, Scope::Org(_)) => "admin:org",
            (Self::Runners { .. }, Scope::Enterprise(_)) => "manage_runners:enterprise",
            (Self::Hooks { .. }, Scope::Org(_)) => "admin:org_hook",
            _ => "repo",
        }
    }

    fn met_by(self, permissions: &[String], scope: &Scope) -> bool {
        let (name, write) = match (self, scope) {
            (_, Scope::Enterprise(_)) => return false,
            (Self::Metadata, _) => return true,
            (Self::Contents, _) => ("contents", false),
            (Self::Actions { write }, _) => ("actions", write),
            (Self::Runners { write }, Scope::Repo(_)) => ("administration", write),
            (Self::Runners { write }, _) => ("organization_self_hosted_runners", write),
            (Self::Hooks { write }, Scope::Repo(_)) => ("repository_hooks", write),
            (Self::Hooks { write }, _) => ("organization_hooks", write),
        };
        let has = |level: &str| permissions.contains(&format!("{name}:{level}"));
        has("write") || (!write && has("read"))
    }
}

#[derive(Default)]
pub(crate) struct Credentials {
    pats: BTreeMap<String, Pat>,
    pub apps: BTreeMap<u64, App>,
    pub installations: BTreeMap<u64, Installation>,
    tokens: BTreeMap<String, (u64, Timestamp)>,
}

/// Whether something granted on `on` reaches `scope`.
pub(crate) fn reaches(on: &Scope, scope: &Scope) -> bool {
    match (on, scope) {
        (Scope::Org(org), Scope::Repo(repo)) => org == owner_of(repo),
        (Scope::Repo(repo), Scope::Org(org)) => org == owner_of(repo),
        _ => on == scope,
    }
}

impl World {
    pub fn authenticate(&self, authorization: Option<&str>) -> Result<Caller, Reply> {
        let refuse = |message| Reply::error(401, message);
        let (scheme, token) = authorization
            .and_then(|value| value.split_once(' '))
            .ok_or_else(|| refuse("Requires authentication"))?;
        let bearer = scheme.eq_ignore_ascii_case("bearer");
        if bearer && token.starts_with("eyJ") {
            return self.verify_jwt(token).map(Caller::App).map_err(refuse);
        }
        match self.credentials.tokens.get(token) {
            _ if !bearer && !scheme.eq_ignore_ascii_case("token") => Err(refuse("Bad credentials")),
            Some(&(installation, expires)) if self.now() < expires => {
                Ok(Caller::Installation(installation))
            }
            _ if self.credentials.pats.contains_key(token) => Ok(Caller::Pat(token.into())),
            _ => Err(refuse("Bad credentials")),
        }
    }

    fn verify_jwt(&self, token: &str) -> Result<u64, &'static str> {
        const UNDECODABLE: &str = "A JSON web token could not be decoded";
        let claims = jsonwebtoken::dangerous::insecure_decode::<Value>(token)
            .map_err(|_| UNDECODABLE)?
            .claims;
        let issuer = claims["iss"].as_str().map_or_else(|| claims["iss"].to_string(), String::from);
        let mut apps = self.credentials.apps.values();
        let app = apps
            .find(|app| app.client_id == issuer || app.id.to_string() == issuer)
            .ok_or(UNDECODABLE)?;

        let mut signature_only = Validation::new(Algorithm::RS256);
        signature_only.validate_exp = false;
        jsonwebtoken::decode::<Value>(
            token,
            &DecodingKey::from_rsa_der(&app.public_key),
            &signature_only,
        )
        .map_err(|_| UNDECODABLE)?;

        let now = self.now().as_second();
        match (claims["iat"].as_i64(), claims["exp"].as_i64()) {
            (_, Some(exp)) if exp > now + 600 => {
                Err("'Expiration time' claim ('exp') is too far in the future")
            }
            (Some(iat), Some(exp)) if iat <= now && now < exp => Ok(app.id),
            (Some(iat), _) if iat <= now => Err(
                "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires",
            ),
            _ => Err(
                "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued",
            ),
        }
    }

    pub fn authorize(&self, caller: &Caller, scope: &Scope, need: Need) -> Result<(), Reply> {
        let granted = |on, permissions| reaches(on, scope).then(|| need.met_by(permissions, scope));
        let (allowed, kind) = match caller {
            Caller::Pat(token) => match &self.credentials.pats[token] {
                Pat::Classic(scopes) => (
                    Some(scopes.iter().any(|has| has == need.classic_scope(scope))),
                    "personal access token",
                ),
                Pat::FineGrained { on, permissions } => {
                    (granted(on, permissions), "personal access token")
                }
            },
            Caller::Installation(id) => {
                let installation = &self.credentials.installations[id];
                (
                    granted(
                        &installation.on,
                        &self.credentials.apps[&installation.app].permissions,
                    ),
                    "integration",
                )
            }
            Caller::App(_) | Caller::Unknown => return Err(Reply::error(401, "Bad credentials")),
        };
        match allowed.filter(|_| self.accounts.exists(scope)) {
            Some(true) => Ok(()),
            Some(false) if !self.options.quirks.hides_forbidden => {
                Err(Reply::error(403, &format!("Resource not accessible by {kind}")))
            }
            _ => Err(Reply::not_found()),
        }
    }

    pub fn add_app(&mut self, key: &KeyPair, permissions: Vec<String>) -> App {
        let app = App {
            id: self.next_id(),
            client_id: format!("Iv23li{}", random_text(14)),
            pem: pkcs1_pem(key),
            pkcs8_pem: key.serialize_pem(),
            public_key: key.public_key_raw().to_vec(),
            permissions,
        };
        self.credentials.apps.insert(app.id, app.clone());
        app
    }

    pub fn mint_token(&mut self, installation: u64) -> (String, Timestamp) {
        let app = self.credentials.installations[&installation].app;
        let token = if self.options.quirks.long_tokens {
            format!("ghs_{app}_{}.{}.{}", random_text(36), random_text(380), random_text(86))
        } else {
            format!("ghs_{}", random_text(36))
        };
        let expires = self.now() + self.options.quirks.token_lifetime;
        self.credentials.tokens.insert(token.clone(), (installation, expires));
        (token, expires)
    }
}

impl Github {
    /// A new classic token that may do everything. Each token has a rate budget of its own.
    pub fn admin_token(&self) -> String {
        self.classic_token(&["repo", "admin:org", "admin:org_hook", "manage_runners:enterprise"])
    }

    pub fn classic_token(&self, scopes: &[&str]) -> String {
        self.add_pat("ghp", Pat::Classic(owned(scopes)))
    }

    /// A token for one organization or repository, with permissions such as `actions:read`.
    pub fn fine_grained_token(&self, on: &str, permissions: &[&str]) -> String {
        self.add_pat(
            "github_pat",
            Pat::FineGrained { on: on.into(), permissions: owned(permissions) },
        )
    }

    fn add_pat(&self, prefix: &str, pat: Pat) -> String {
        let token = format!("{prefix}_{}", random_text(36));
        self.shared.update(|world| world.credentials.pats.insert(token.clone(), pat));
        token
    }

    pub fn revoke(&self, token: &str) {
        self.shared.update(|world| world.credentials.pats.remove(token));
    }

    pub fn revoke_installation_tokens(&self) {
        self.shared.update(|world| world.credentials.tokens.clear());
    }

    /// Registers an App with a fresh RSA key. See [`ALL_PERMISSIONS`].
    pub fn add_app(&self, permissions: &[&str]) -> App {
        let key = rsa_key();
        self.shared.update(|world| world.add_app(&key, owned(permissions)))
    }

    pub fn set_permissions(&self, app: &App, permissions: &[&str]) {
        let changed = App { permissions: owned(permissions), ..app.clone() };
        self.shared.update(|world| world.credentials.apps.insert(app.id, changed));
    }

    /// Installs the App on an organization, one repository or an enterprise. Returns the installation's id.
    pub fn install(&self, app: &App, on: &str) -> u64 {
        self.shared.update(|world| {
            let id = world.next_id();
            world.credentials.installations.insert(id, Installation { app: app.id, on: on.into() });
            id
        })
    }

    pub fn uninstall(&self, installation: u64) {
        self.shared.update(|world| {
            world.credentials.installations.remove(&installation);
            world.credentials.tokens.retain(|_, (owner, _)| *owner != installation);
        });
    }
}

pub(crate) fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.into()).collect()
}

pub(crate) fn rsa_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_RSA_SHA256).expect("generate an RSA key")
}

pub(crate) fn pkcs1_der(key: &KeyPair) -> &[u8] {
    // PKCS#8 wraps the PKCS#1 key in a header whose length is fixed for RSA-2048.
    const PKCS8_HEADER: usize = 26;
    &key.serialized_der()[PKCS8_HEADER..]
}

fn pkcs1_pem(key: &KeyPair) -> String {
    let lines: Vec<_> =
        pkcs1_der(key).chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    let label = "RSA PRIVATE KEY";
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}
