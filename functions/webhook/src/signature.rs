//! GitHub's `X-Hub-Signature-256`: an HMAC-SHA256 of the body's raw bytes.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

pub struct Signature([u8; 32]);

/// A body that GitHub signed. Only this module can make one, so nothing unsigned is ever parsed.
pub struct Verified<'a>(&'a [u8]);

impl Signature {
    pub fn parse(header: &str) -> Option<Self> {
        let mut digest = [0; 32];
        hex::decode_to_slice(header.trim().strip_prefix("sha256=")?, &mut digest).ok()?;
        Some(Self(digest))
    }

    /// Checks `body` against each secret, in constant time.
    pub fn verify<'a>(&self, body: &'a [u8], secrets: &[SecretString]) -> Option<Verified<'a>> {
        let signed_with = |secret: &SecretString| {
            Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes())
                .is_ok_and(|mac| mac.chain_update(body).verify_slice(&self.0).is_ok())
        };
        secrets.iter().any(signed_with).then_some(Verified(body))
    }
}

impl<'a> Verified<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The test vector in GitHub's documentation.
    const SECRET: &str = "It's a Secret to Everybody";
    const HEADER: &str = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

    fn verifies(body: &str, secrets: &[&str]) -> bool {
        let secrets: Vec<SecretString> = secrets.iter().map(|&it| it.into()).collect();
        Signature::parse(HEADER).unwrap().verify(body.as_bytes(), &secrets).is_some()
    }

    #[test]
    fn either_of_two_secrets_will_do() {
        assert!(verifies("Hello, World!", &[SECRET, "other"]));
        assert!(verifies("Hello, World!", &["other", SECRET]));
    }

    #[test]
    fn another_body_or_secret_fails() {
        assert!(!verifies("Hello, World!\n", &[SECRET]));
        assert!(!verifies("Hello, World!", &["other"]));
        assert!(!verifies("Hello, World!", &[]));
    }

    #[test]
    fn only_a_whole_sha256_digest_is_a_signature() {
        let sha1 = HEADER.replace("sha256", "sha1");
        for header in ["", "sha256=", &HEADER[..69], &HEADER[7..], &format!("{HEADER}00"), &sha1] {
            assert!(Signature::parse(header).is_none(), "{header}");
        }
    }
}
