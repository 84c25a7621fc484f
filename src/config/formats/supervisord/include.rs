//! Reading the file and those that its `[include]` names. Their own includes are not followed.

use super::ini::{File, Ini};
use super::section::{Environment, Section};
use crate::config::error::ConfigError;
use crate::config::source::{MAX_FILE_SIZE, Source};
use crate::sys::{self, files};
use crate::types::path_name;
use glob::{MatchOptions, Pattern};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

const MAX_FILES: usize = 2000;
const MAX_TOTAL_SIZE: usize = 16 << 20;
const MAX_LISTED: usize = 100_000;

/// The file with all its includes, and what is the same for each of its sections.
pub struct Document {
    ini: Ini,
    host: String,
    environment: Environment,
    pub warnings: Vec<ConfigError>,
}

impl Document {
    pub fn read(path: &Path, source: Source) -> Result<Self, ConfigError> {
        let (document, result) = Self::read_up_to_fault(path, source);
        result.map(|()| document)
    }

    pub fn read_up_to_fault(path: &Path, source: Source) -> (Self, Result<(), ConfigError>) {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut document = Self {
            ini: Ini::default(),
            host: sys::host_name(),
            environment: std::env::vars_os().map(|it| (lossy(it.0), lossy(it.1))).collect(),
            warnings: Vec::new(),
        };
        let mut result = document.add(path, source);
        if result.is_ok() && document.ini.section("include").is_some() {
            result = document.include(&folder_of(path));
        }
        (document, result)
    }

    pub fn section<'a>(&'a self, name: &'a str) -> Section<'a> {
        let texts = vec![("host_node_name", self.host.as_str())];
        Section {
            ini: &self.ini,
            name,
            texts,
            numbers: Vec::new(),
            environments: vec![&self.environment],
        }
    }

    fn add(&mut self, path: &Path, source: Source) -> Result<(), ConfigError> {
        // Python takes a lone CR for a newline too.
        let source = Source::new(source.name, source.text.replace('\r', "\n").as_bytes())?;
        self.ini.add(Rc::new(File { source, here: folder_of(path).to_string_lossy().into() }))
    }

    fn include(&mut self, folder: &Path) -> Result<(), ConfigError> {
        let section = self.section("include");
        let (patterns, start) = (section.required("files")?, section.error("files", ""));
        let error = |why: &str| ConfigError {
            location: start.location.clone(),
            message: format!("[include] files: {why}"),
        };
        let (mut listed, mut count, mut size) = (0, 0, 0);
        for pattern in patterns.split_whitespace() {
            let paths = matches(&folder.join(pattern), &mut listed);
            let paths =
                paths.ok_or_else(|| error("more than 100,000 names would have to be looked at"))?;
            if paths.is_empty() {
                self.warnings
                    .push(error(&format!("no file matches {}", path_name(pattern.as_ref()))));
            }
            for path in paths {
                let contents = match files::read_start(&path, MAX_FILE_SIZE + 1) {
                    Ok(contents) => contents,
                    Err(why) => {
                        self.warnings.push(error(&format!(
                            "skipping {}: {}",
                            path_name(&path),
                            sys::reason(why)
                        )));
                        continue;
                    }
                };
                (count, size) = (count + 1, size + contents.len());
                if count > MAX_FILES || size > MAX_TOTAL_SIZE {
                    return Err(error("more than 2,000 files, or 16 MiB in all"));
                }
                self.add(&path, Source::new(path.to_string_lossy().into(), &contents)?)?;
            }
        }
        Ok(())
    }
}

/// Absolute, and with each `..` taken by name and not through links, as Python has it.
fn folder_of(file: &Path) -> PathBuf {
    let mut folder = PathBuf::new();
    for part in std::path::absolute(file).unwrap_or_default().components() {
        if part == Component::ParentDir { _ = folder.pop() } else { folder.push(part) }
    }
    folder.pop();
    folder
}

/// The ordinary files that match, sorted. The `glob` crate's own walk could not be bounded.
fn matches(pattern: &Path, listed: &mut usize) -> Option<Vec<PathBuf>> {
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let mut letters = Vec::from_iter(part.to_string_lossy().chars());
        // To Python, `**` is only a `*`.
        letters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let wildcard = Some(String::from_iter(letters)).filter(|it| it.contains(['*', '?', '[']));
        let Some(wildcard) = wildcard.and_then(|it| Pattern::new(&it).ok()) else {
            paths.iter_mut().for_each(|it| it.push(part));
            continue;
        };
        for entry in
            std::mem::take(&mut paths).iter().flat_map(std::fs::read_dir).flatten().flatten()
        {
            *listed = Some(*listed + 1).filter(|&it| it <= MAX_LISTED)?;
            paths.extend(
                wildcard
                    .matches_with(&entry.file_name().to_string_lossy(), options)
                    .then(|| entry.path()),
            );
        }
    }
    *listed = Some(*listed + 1).filter(|&it| it <= MAX_LISTED)?;
    paths.retain(|it| it.is_file());
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Some(paths)
}
