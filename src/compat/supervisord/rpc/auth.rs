//! HTTP's basic authentication.

use crate::compat::supervisord::file::Credentials;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha1::{Digest, Sha1};

const SCHEME: &str = "Basic";

/// Only hashes are compared, so the time that a check takes tells nothing of the password.
pub struct Password {
    username_hash: String,
    password_hash: String,
}

impl Password {
    pub fn new(credentials: &Credentials) -> Self {
        let password_hash = match credentials.password.strip_prefix("{SHA}") {
            Some(hash) => hash.to_ascii_lowercase(),
            None => hash(credentials.password.as_bytes()),
        };
        Self { username_hash: hash(credentials.username.as_bytes()), password_hash }
    }

    /// `header` is the value of `Authorization`.
    pub fn admits(&self, header: &[u8]) -> bool {
        let Some(given) = decode(header) else {
            return false;
        };
        let Some((username, password)) = crate::config::values::split_once(&given, b':') else {
            return false;
        };
        let expected = [self.username_hash.as_str(), &self.password_hash].join(":");
        let found = [hash(username), hash(password)].join(":");
        // Hashed again, so that the time does not tell the stored hash either.
        hash(expected.as_bytes()) == hash(found.as_bytes())
    }
}

fn decode(header: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
    if !scheme.eq_ignore_ascii_case(SCHEME) {
        return None;
    }
    BASE64_STANDARD.decode(encoded.trim()).ok()
}

pub fn header_for(credentials: &Credentials) -> String {
    let plain = format!("{}:{}", credentials.username, credentials.password);
    format!("{SCHEME} {}", BASE64_STANDARD.encode(plain))
}

fn hash(bytes: &[u8]) -> String {
    Sha1::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
