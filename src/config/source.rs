//! A file's text, and the line that each offset in it is on.

use super::error::ConfigError;
use crate::types::invisible_hint;

pub const MAX_FILE_SIZE: usize = 1 << 20;

pub struct Source {
    pub name: String,
    pub text: String,
    newlines: Vec<usize>,
}

pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub text: &'a str,
}

impl Source {
    pub fn new(name: String, contents: &[u8]) -> Result<Self, ConfigError> {
        if contents.len() > MAX_FILE_SIZE {
            return Err(ConfigError {
                file: name,
                line: None,
                message: "larger than 1 MiB".into(),
            });
        }
        match str::from_utf8(contents) {
            // toml would keep the CR inside a multi-line string.
            Ok(text) => Ok(Self::index(name, text.replace("\r\n", "\n"))),
            Err(error) => {
                let start = String::from_utf8_lossy(&contents[..error.valid_up_to()]);
                let message = "not UTF-8 text; save the file as UTF-8";
                Err(Self::index(name, start.into()).error(error.valid_up_to(), message))
            }
        }
    }

    fn index(name: String, text: String) -> Self {
        let newlines = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Self { name, text, newlines }
    }

    /// The line that holds `offset`.
    pub fn line_at(&self, offset: usize) -> Line<'_> {
        let index = self.newlines.partition_point(|&newline| newline < offset);
        let start = if index == 0 { 0 } else { self.newlines[index - 1] + 1 };
        let end = self.newlines.get(index).copied().unwrap_or(self.text.len());
        Line { number: index + 1, text: &self.text[start..end] }
    }

    pub fn error(&self, offset: usize, message: &str) -> ConfigError {
        const MAX_HINTED_LINE: usize = 4096;
        let Line { number, text } = self.line_at(offset);
        let line = &text.as_bytes()[..text.len().min(MAX_HINTED_LINE)];
        ConfigError {
            file: self.name.clone(),
            line: Some(number),
            message: format!("{message}{}", invisible_hint(line)),
        }
    }
}
