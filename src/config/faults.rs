//! All that is wrong with a configuration, so that one round of edits can mend it.

use super::error::ConfigError;
use crate::types::{printable, shorten};

const MAX_SHOWN: usize = 20;
/// Reading ends at this many faults, which bounds what a file of nothing but faults can cost.
const MAX_COUNTED: usize = 1000;
/// More than a line of the log holds.
const MAX_LENGTH: usize = 2048;

#[derive(Debug, Default)]
pub struct Faults {
    /// A file's faults are together, in the order of their lines.
    all: Vec<Fault>,
}

#[derive(Debug)]
struct Fault {
    file: Option<String>,
    line: Option<usize>,
    text: String,
}

impl Faults {
    pub(super) fn add(&mut self, error: ConfigError) {
        let text = error.to_string();
        self.insert(Fault { file: Some(error.file), line: error.line, text });
    }

    /// For a fault that is at no place in a file.
    pub(super) fn add_text(&mut self, text: String) {
        self.insert(Fault { file: None, line: None, text });
    }

    fn insert(&mut self, mut fault: Fault) {
        shorten(&mut fault.text, MAX_LENGTH);
        fault.text.shrink_to_fit();
        // Each service that inherits a bad default finds it again.
        if self.is_full() || self.all.iter().any(|other| other.text == fault.text) {
            return;
        }

        let is_later = |other: &Fault| other.file == fault.file && other.line > fault.line;
        let last_of_file = self.all.iter().rposition(|other| other.file == fault.file);
        let end = last_of_file.map_or(self.all.len(), |index| index + 1);
        let index = self.all.iter().position(is_later).unwrap_or(end);
        self.all.insert(index, fault);
    }

    pub(super) fn is_full(&self) -> bool {
        self.all.len() >= MAX_COUNTED
    }

    pub(super) fn into_result(self) -> Result<(), Self> {
        if self.all.is_empty() { Ok(()) } else { Err(self) }
    }

    /// A line for each of the first faults, and one that counts the others. No line holds a newline.
    pub fn lines(&self) -> Vec<String> {
        let shown = self.all.iter().take(MAX_SHOWN);
        let mut lines: Vec<String> = shown.map(|fault| printable(&fault.text)).collect();
        match self.all.len().saturating_sub(MAX_SHOWN) {
            0 => {}
            1 => lines.push("and 1 more fault".into()),
            more if self.is_full() => lines.push(format!("and at least {more} more faults")),
            more => lines.push(format!("and {more} more faults")),
        }
        lines
    }
}

impl From<String> for Faults {
    fn from(text: String) -> Self {
        Self { all: vec![Fault { file: None, line: None, text }] }
    }
}

impl From<&str> for Faults {
    fn from(text: &str) -> Self {
        String::from(text).into()
    }
}
