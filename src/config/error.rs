//! A fault in the file, and its place.

use toml::Spanned;
use toml::de::DeString;

pub type Key<'a> = Spanned<DeString<'a>>;

/// What is wrong, or doubtful, and at which byte of the file.
pub struct ConfigError {
    pub offset: usize,
    pub message: String,
}

pub fn fault_at(key: &Key<'_>, message: String) -> ConfigError {
    let offset = key.span().start;
    ConfigError { offset, message }
}
