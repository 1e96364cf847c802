//! What EKS and STS check in a bearer token.
//!
//! The signature is worked out here from the SigV4 specification, without AWS's signing crate,
//! so that a misuse of that crate cannot agree with itself.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};
use url::Url;

use crate::{ACCESS_KEY_ID, REGION, SECRET_ACCESS_KEY, SESSION_TOKEN};

const LIFE: SignedDuration = SignedDuration::from_mins(15);

type Query = BTreeMap<String, String>;

/// Whether the cluster named `cluster` would take `token` at `now`, and if not, why.
pub fn check(token: &str, cluster: &str, now: Timestamp) -> Result<()> {
    ensure!(token.len() <= 4096, "the token is too long");
    let encoded = token.strip_prefix("k8s-aws-v1.").context("the prefix is wrong")?;
    let url = Url::parse(str::from_utf8(&BASE64_URL_SAFE_NO_PAD.decode(encoded)?)?)?;
    let host = format!("sts.{REGION}.amazonaws.com");
    ensure!(url.as_str().starts_with(&format!("https://{host}/?")), "{url} is not STS");

    let mut query: Query = url.query_pairs().into_owned().collect();
    ensure!(query.len() == url.query_pairs().count(), "a parameter is repeated");
    let signature = query.remove("X-Amz-Signature").context("there is no signature")?;
    let date = query.get("X-Amz-Date").context("there is no date")?;
    let signed_at = DateTime::strptime("%Y%m%dT%H%M%SZ", date)?.to_zoned(TimeZone::UTC)?;
    ensure!(now.duration_since(signed_at.timestamp()).abs() <= LIFE, "the token has expired");

    let scope = format!("{}/{REGION}/sts/aws4_request", signed_at.strftime("%Y%m%d"));
    check_parameters(&query, &scope)?;
    let request = canonical_request(&query, &host, cluster);
    ensure!(signature == sign(&request, date, &scope), "the signature does not match");
    Ok(())
}

fn check_parameters(query: &Query, scope: &str) -> Result<()> {
    let expires: u32 = query.get("X-Amz-Expires").context("there is no expiry")?.parse()?;
    ensure!(expires <= 900, "X-Amz-Expires is over 900");
    let expected = [
        ("Action", "GetCallerIdentity"),
        ("Version", "2011-06-15"),
        ("X-Amz-Algorithm", "AWS4-HMAC-SHA256"),
        ("X-Amz-Credential", &format!("{ACCESS_KEY_ID}/{scope}")),
        ("X-Amz-Security-Token", SESSION_TOKEN),
        ("X-Amz-SignedHeaders", "host;x-k8s-aws-id"),
    ];
    for (name, value) in expected {
        ensure!(query.get(name).is_some_and(|it| it == value), "{name} is not {value}");
    }
    ensure!(query.len() == expected.len() + 2, "there is a parameter that EKS does not allow");
    Ok(())
}

fn canonical_request(query: &Query, host: &str, cluster: &str) -> String {
    let pairs: Vec<_> =
        query.iter().map(|(name, value)| format!("{name}={}", escape(value))).collect();
    let headers = format!("host:{host}\nx-k8s-aws-id:{cluster}\n");
    ["GET", "/", &pairs.join("&"), &headers, "host;x-k8s-aws-id", &sha256("")].join("\n")
}

fn sign(canonical_request: &str, date: &str, scope: &str) -> String {
    let secret = format!("AWS4{SECRET_ACCESS_KEY}").into_bytes();
    let key = scope.split('/').fold(secret, |key, part| hmac(&key, part));
    let text = ["AWS4-HMAC-SHA256", date, scope, &sha256(canonical_request)].join("\n");
    hex::encode(hmac(&key, &text))
}

fn escape(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Presigned by botocore for the cluster `ci`, with this crate's credentials.
    const URL: &str = "\
        https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15\
        &X-Amz-Algorithm=AWS4-HMAC-SHA256\
        &X-Amz-Credential=ASIADOUBLE%2F20260302%2Feu-west-1%2Fsts%2Faws4_request\
        &X-Amz-Date=20260302T091500Z\
        &X-Amz-Expires=60\
        &X-Amz-SignedHeaders=host%3Bx-k8s-aws-id\
        &X-Amz-Security-Token=double%2Fsession%2Btoken%3D%3D\
        &X-Amz-Signature=f4299d7a31455ccafab2367c1e5be88a6d0c9a3a6656cb9c3cd3c0e6690fc4b6";

    fn check_url(url: &str) -> Result<()> {
        let token = format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url));
        check(&token, "ci", "2026-03-02T09:29:00Z".parse()?)
    }

    #[test]
    fn another_signers_token_is_accepted() {
        check_url(URL).unwrap();
    }

    #[test]
    fn no_part_of_a_token_can_be_changed() {
        for (from, to) in [
            ("Expires=60", "Expires=61"),
            ("T091500Z", "T091501Z"),
            ("amazonaws.com", "example.com"),
            ("&Version", "&Extra=1&Version"),
            ("%3Bx-k8s-aws-id", ""),
        ] {
            assert!(check_url(&URL.replace(from, to)).is_err(), "{to}");
        }
    }
}
