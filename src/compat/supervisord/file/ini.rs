//! The lines of the file, as Python's `configparser` reads them.
//!
//! No INI crate keeps line numbers, or can be set to its rules for comments and continuation.

use crate::config::error::ConfigError;
use crate::config::source::Source;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

pub const DEFAULT: &str = "DEFAULT";
const MAX_SECTIONS: usize = 20_000;
const MAX_KEYS: usize = 200_000;
/// Of a section or a key. Each is compared at every look-up, and repeated in every message.
const MAX_NAME: usize = 1024;

pub struct File {
    pub source: Source,
    /// The folder that it is in.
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
        self.by_name.get(name).map(|&it| &self.sections[it])
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&Entry> {
        let own = self.section(section)?.entries.get(key);
        own.or_else(|| self.section(DEFAULT)?.entries.get(key))
    }

    pub fn add(&mut self, file: Rc<File>) -> Result<(), ConfigError> {
        let (mut section, mut key) = (None::<usize>, None::<String>);
        let (mut offset, mut key_indent, mut blank_lines) = (0, 0, 0);
        for line in file.source.text.split_inclusive('\n') {
            let place = Place { file: file.clone(), offset };
            offset += line.len();
            let line = line.trim_start_matches('\u{feff}');
            let text = line[..comment_start(line)].trim();
            if text.is_empty() {
                blank_lines += usize::from(line.trim().is_empty());
                continue;
            }
            let indent = line.chars().take_while(|it| it.is_whitespace()).count();
            let newlines = 1 + std::mem::take(&mut blank_lines);
            let continued = section.zip(key.as_ref()).filter(|_| indent > key_indent);
            if let Some(entry) = continued.and_then(|it| self.sections[it.0].entries.get_mut(it.1))
            {
                entry.value.extend(["\n".repeat(newlines), text.into()]);
                continue;
            }
            key_indent = indent;
            let header = text.strip_prefix('[').and_then(|it| it.rsplit_once(']'));
            if let Some((name, _)) = header.filter(|it| !it.0.is_empty()) {
                (section, key) = (Some(self.open_section(name, place)?), None);
                continue;
            }
            let index = section
                .ok_or_else(|| place.error("a line before any section such as [program:NAME]"))?;
            let (name, value) =
                text.split_once(['=', ':']).filter(|it| !it.0.is_empty()).ok_or_else(|| {
                    place.error("not KEY=VALUE; to continue a value, indent the line")
                })?;
            let name = name.trim_end();
            check_length(name, &place)?;
            self.key_count += 1;
            if self.key_count > MAX_KEYS {
                return Err(place.error("more than 200,000 keys"));
            }
            let name = key.insert(name.to_lowercase()).clone();
            self.sections[index].entries.insert(name, Entry { value: value.trim().into(), place });
        }
        Ok(())
    }

    fn open_section(&mut self, name: &str, place: Place) -> Result<usize, ConfigError> {
        check_length(name, &place)?;
        let index = *self.by_name.entry(name.into()).or_insert(self.sections.len());
        if index == MAX_SECTIONS {
            return Err(place.error("more than 20,000 sections"));
        } else if index == self.sections.len() {
            self.sections.push(Section { name: name.into(), place, entries: BTreeMap::new() });
        }
        Ok(index)
    }
}

fn check_length(name: &str, place: &Place) -> Result<(), ConfigError> {
    if name.len() > MAX_NAME {
        return Err(place.error("the name of a section or a key has more than 1,024 bytes"));
    }
    Ok(())
}

/// Python looks at the first `;` and the first `#`, then at the second of each, and so on.
fn comment_start(line: &str) -> usize {
    let mut marks = [';', '#'].map(|mark| line.match_indices(mark).map(|it| it.0));
    let starts_comment =
        |&at: &usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let rounds = std::iter::from_fn(|| {
        Some(marks.each_mut().map(Iterator::next)).filter(|it| *it != [None; 2])
    });
    let mut starts =
        rounds.filter_map(|round| round.into_iter().flatten().filter(starts_comment).min());
    starts.next().unwrap_or(line.len())
}
