//! A token or an App's key, read from a Secret with ARC's keys.

use std::{collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use startline_model::text::{decode, digest, tidy};

const TOKEN: &str = "github_token";
const APP_ID: &str = "github_app_id";
const PRIVATE_KEY: &str = "github_app_private_key";
const INSTALLATION_ID: &str = "github_app_installation_id";
/// Several times the longest real value, a 4096-bit key in base64.
const LONGEST_VALUE: usize = 32 * 1024;

/// Why a Secret holds no usable credential. It names the key and the fix, and never a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCredential {
    #[error("it holds no credential: set {TOKEN}, or {APP_ID} and {PRIVATE_KEY}")]
    Empty,
    #[error("{0} is missing or empty: a GitHub App needs both {APP_ID} and {PRIVATE_KEY}")]
    HalfAnApp(&'static str),
    #[error("it holds both {TOKEN} and a GitHub App: remove the one that is not to be used")]
    Ambiguous,
    #[error("{key} {fault}")]
    Invalid { key: &'static str, fault: &'static str },
}

#[derive(Clone)]
pub struct Credential(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Token(SecretString),
    App { app: Arc<App>, installation: Option<u64> },
}

pub(crate) struct App {
    /// An App id as a number, which old Enterprise Servers insist on, or a client id.
    issuer: Value,
    key: EncodingKey,
    pub fingerprint: String,
}

impl Credential {
    pub fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Result<Self, BadCredential> {
        let value = |key| value(data, key);
        let kind = match (value(TOKEN)?, value(APP_ID)?, value(PRIVATE_KEY)?) {
            (Some(_), Some(_), Some(_)) => return Err(BadCredential::Ambiguous),
            (Some(token), _, _) => Kind::Token(parse_token(&token)?),
            (None, Some(id), Some(key)) => Kind::App {
                app: App::new(&id, &key)?.into(),
                installation: value(INSTALLATION_ID)?.map(parse_installation).transpose()?,
            },
            (None, Some(_), None) => return Err(BadCredential::HalfAnApp(PRIVATE_KEY)),
            (None, None, key) if key.is_some() || value(INSTALLATION_ID)?.is_some() => {
                return Err(BadCredential::HalfAnApp(APP_ID));
            }
            (None, None, _) => return Err(BadCredential::Empty),
        };
        Ok(Self(kind))
    }

    /// Changes when the credential does, but not with its spelling. Safe to log.
    pub fn fingerprint(&self) -> String {
        match &self.0 {
            Kind::Token(token) => digest([TOKEN, token.expose_secret()], 16),
            Kind::App { app, installation } => {
                digest([&app.fingerprint, &format!("{installation:?}")].map(String::as_str), 16)
            }
        }
    }

    pub fn is_app(&self) -> bool {
        matches!(self.0, Kind::App { .. })
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credential({})", self.fingerprint())
    }
}

impl App {
    fn new(id: &str, pem: &str) -> Result<Self, BadCredential> {
        let issuer = parse_issuer(id)?;
        let pem = restore_pem(pem).ok_or(BAD_KEY)?;
        let key = EncodingKey::from_rsa_pem(pem.as_bytes()).map_err(|_| BAD_KEY)?;
        let fingerprint = digest(
            [issuer.to_string(), BASE64_STANDARD.encode(key.inner())]
                .each_ref()
                .map(String::as_str),
            16,
        );
        let app = Self { issuer, key, fingerprint };
        // Only signing shows that this is a private key, and a whole one.
        app.jwt(Timestamp::UNIX_EPOCH).map(|_| app)
    }

    /// A JWT that is valid at `now`, with a minute's allowance for drift either way.
    pub fn jwt(&self, now: Timestamp) -> Result<SecretString, BadCredential> {
        let claims =
            json!({"iss": self.issuer, "iat": now.as_second() - 60, "exp": now.as_second() + 540});
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key)
            .map(Into::into)
            .map_err(|_| BAD_KEY)
    }
}

const BAD_KEY: BadCredential = BadCredential::Invalid {
    key: PRIVATE_KEY,
    fault: "is not an unencrypted RSA private key: store the whole .pem file from the App's settings, with its BEGIN and END lines",
};

fn value(
    data: &BTreeMap<String, Vec<u8>>,
    key: &'static str,
) -> Result<Option<String>, BadCredential> {
    let invalid = |fault| BadCredential::Invalid { key, fault };
    let bytes = data.get(key).map_or(&[][..], Vec::as_slice);
    if bytes.len() > LONGEST_VALUE {
        return Err(invalid("is over 32 KiB: store only the value that GitHub gave you"));
    }
    let text = decode(bytes).map_err(|_| invalid("is not UTF-8 text: save it as UTF-8"))?;
    let text = tidy(&text);
    let unquoted =
        ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    Ok(Some(unquoted.map_or(text, tidy)).filter(|text| !text.is_empty()).map(Into::into))
}

fn parse_token(text: &str) -> Result<SecretString, BadCredential> {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(text.into());
    }
    let fault =
        "has spaces, line breaks or other characters that no token has: store the token alone";
    Err(BadCredential::Invalid { key: TOKEN, fault })
}

fn parse_issuer(text: &str) -> Result<Value, BadCredential> {
    let is_client_id = text.starts_with("Iv")
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
    match text.parse::<u64>() {
        Ok(id) => Ok(id.into()),
        Err(_) if is_client_id => Ok(text.into()),
        Err(_) => Err(BadCredential::Invalid {
            key: APP_ID,
            fault: "is neither an App ID (digits) nor a Client ID (Iv...): copy one from the App's settings, and quote it in YAML",
        }),
    }
}

fn parse_installation(text: String) -> Result<u64, BadCredential> {
    text.parse().map_err(|_| BadCredential::Invalid {
        key: INSTALLATION_ID,
        fault: "is not a whole number: quote it in YAML, or leave it out to have it looked up",
    })
}

/// Undoes what consoles and templates do to a PEM file: escaped or lost line breaks, indentation,
/// base64.
fn restore_pem(text: &str) -> Option<String> {
    let squeeze = |text: &str| {
        text.replace("\\n", "").replace("\\r", "").split_whitespace().collect::<String>()
    };
    let bytes = BASE64_STANDARD.decode(squeeze(text)).ok();
    let decoded = bytes.as_deref().and_then(|bytes| decode(bytes).ok());
    let (_, rest) = decoded.as_deref().unwrap_or(text).split_once("-----BEGIN ")?;
    let (label, rest) = rest.split_once("-----")?;
    let (body, _) = rest.split_once("-----END ")?;
    Some(format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", squeeze(body)))
}
