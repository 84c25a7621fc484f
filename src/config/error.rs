//! What is wrong with a services file.

use std::fmt;

/// An error, or a warning, with its place in a file.
#[derive(Clone, Debug)]
pub struct ConfigError {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}: {}", self.file, self.message),
            None => write!(out, "{}: {}", self.file, self.message),
        }
    }
}

/// What is wrong with one value. The caller knows where it is.
#[derive(Clone, Debug)]
pub struct ValueError {
    pub why: String,
    /// `why` already says what to do, so an example would not help.
    pub has_advice: bool,
}

impl ValueError {
    pub fn with_advice(why: impl Into<String>) -> Self {
        Self { why: why.into(), has_advice: true }
    }
}

impl<T: Into<String>> From<T> for ValueError {
    fn from(why: T) -> Self {
        Self { why: why.into(), has_advice: false }
    }
}
