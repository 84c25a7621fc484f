//! The lines of the file, as Python's `configparser` reads them.
//!
//! No INI crate keeps line numbers, or can be set to Python's rules for comments and continuation.

use crate::config::error::ConfigError;
use crate::config::source::Source;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

pub const DEFAULT: &str = "DEFAULT";
const MAX_SECTIONS: usize = 20_000;
const MAX_KEYS: usize = 200_000;
/// The name of a section or a key is compared at every look-up, and repeated in every message.
const MAX_NAME: usize = 1024;

pub struct File {
    pub source: Source,
    /// The folder that the file is in.
    pub here: String,
}

#[derive(Clone)]
pub struct Place {
    pub file: Rc<File>,
    offset: usize,
}

impl Place {
    pub fn error(&self, message: &str) -> ConfigError {
        self.file.source.error(self.offset, message)
    }
}

pub struct Entry {
    pub value: String,
    pub place: Place,
}

pub struct Section {
    pub name: String,
    pub place: Place,
    /// By key, in lower case.
    pub entries: BTreeMap<String, Entry>,
}

/// A repeated section is merged, and of a repeated key the last wins.
#[derive(Default)]
pub struct Ini {
    pub sections: Vec<Section>,
    by_name: HashMap<String, usize>,
    key_count: usize,
}

impl Ini {
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.by_name.get(name).map(|&index| &self.sections[index])
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&Entry> {
        let own = self.section(section)?.entries.get(key);
        own.or_else(|| self.section(DEFAULT)?.entries.get(key))
    }

    pub fn add(&mut self, file: Rc<File>) -> Result<(), ConfigError> {
        let mut section: Option<usize> = None;
        let mut key: Option<String> = None;
        let mut key_indent = 0;
        let mut blank_lines = 0;
        let mut offset = 0;
        for line in file.source.text.split_inclusive('\n') {
            let place = Place { file: file.clone(), offset };
            offset += line.len();
            let line = line.trim_start_matches('\u{feff}');
            let text = line[..comment_start(line)].trim();
            if text.is_empty() {
                // A value keeps its blank lines, but not those that hold a comment.
                if line.trim().is_empty() {
                    blank_lines += 1;
                }
                continue;
            }

            let indent = line.chars().take_while(|letter| letter.is_whitespace()).count();
            let newlines = 1 + std::mem::take(&mut blank_lines);
            let continued = match (section, &key) {
                (Some(index), Some(key)) if indent > key_indent => {
                    self.sections[index].entries.get_mut(key)
                }
                _ => None,
            };
            if let Some(entry) = continued {
                entry.value += &"\n".repeat(newlines);
                entry.value += text;
                continue;
            }

            key_indent = indent;
            if let Some(name) = section_name(text) {
                section = Some(self.open_section(name, place)?);
                key = None;
                continue;
            }

            let Some(index) = section else {
                return Err(place.error("a line before any section such as [program:NAME]"));
            };
            key = Some(self.add_entry(index, text, place)?);
        }
        Ok(())
    }

    /// Adds the line `KEY=VALUE` to a section, and returns the key.
    fn add_entry(
        &mut self,
        section: usize,
        line: &str,
        place: Place,
    ) -> Result<String, ConfigError> {
        let (key, value) = match line.split_once(['=', ':']) {
            Some((key, value)) if !key.is_empty() => (key.trim_end(), value.trim()),
            _ => return Err(place.error("not KEY=VALUE; to continue a value, indent the line")),
        };
        check_length(key, &place)?;
        self.key_count += 1;
        if self.key_count > MAX_KEYS {
            return Err(place.error("more than 200,000 keys"));
        }

        let key = key.to_lowercase();
        self.sections[section].entries.insert(key.clone(), Entry { value: value.into(), place });
        Ok(key)
    }

    fn open_section(&mut self, name: &str, place: Place) -> Result<usize, ConfigError> {
        check_length(name, &place)?;
        let index = *self.by_name.entry(name.into()).or_insert(self.sections.len());
        if index == MAX_SECTIONS {
            return Err(place.error("more than 20,000 sections"));
        }
        if index == self.sections.len() {
            self.sections.push(Section { name: name.into(), place, entries: BTreeMap::new() });
        }
        Ok(index)
    }
}

/// The name in a line such as `[NAME]`.
fn section_name(line: &str) -> Option<&str> {
    let (name, _rest) = line.strip_prefix('[')?.rsplit_once(']')?;
    if name.is_empty() { None } else { Some(name) }
}

fn check_length(name: &str, place: &Place) -> Result<(), ConfigError> {
    if name.len() > MAX_NAME {
        return Err(place.error("the name of a section or a key has more than 1,024 bytes"));
    }
    Ok(())
}

/// Python looks at the first `;` and the first `#`, then at the second of each, and so on.
fn comment_start(line: &str) -> usize {
    let mut semicolons = line.match_indices(';').map(|(at, _)| at);
    let mut hashes = line.match_indices('#').map(|(at, _)| at);
    let starts_comment =
        |&at: &usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    loop {
        let marks = [semicolons.next(), hashes.next()];
        if marks == [None, None] {
            return line.len();
        }
        if let Some(start) = marks.into_iter().flatten().filter(starts_comment).min() {
            return start;
        }
    }
}
