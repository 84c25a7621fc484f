//! Reading the file and those that its `[include]` names. Nested includes are not followed.

use super::allowance::Allowance;
use super::ini::{File, Ini};
use super::section::{Environment, Section};
use super::wildcards::Search;
use crate::config::error::ConfigError;
use crate::config::source::{MAX_FILE_SIZE, Source};
use crate::sys::{self, files};
use crate::types::path_name;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

const MAX_FILES: usize = 2000;
const MAX_TOTAL_SIZE: usize = 16 << 20;

/// The file with all its includes, and what is the same for each of its sections.
pub struct Document {
    ini: Ini,
    allowance: Allowance,
    host: String,
    environment: Environment,
    pub warnings: Vec<ConfigError>,
}

impl Document {
    pub fn read(path: &Path, source: Source) -> Result<Self, ConfigError> {
        let mut document = Self::empty();
        document.add_with_includes(path, source)?;
        Ok(document)
    }

    /// Keeps what comes before the first fault, and ignores the fault.
    pub fn read_up_to_fault(path: &Path, source: Source) -> Self {
        let mut document = Self::empty();
        let _ = document.add_with_includes(path, source);
        document
    }

    fn empty() -> Self {
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        Self {
            ini: Ini::default(),
            allowance: Allowance::default(),
            host: sys::host_name(),
            environment: std::env::vars_os()
                .map(|(name, value)| (lossy(name), lossy(value)))
                .collect(),
            warnings: Vec::new(),
        }
    }

    fn add_with_includes(&mut self, path: &Path, source: Source) -> Result<(), ConfigError> {
        self.add(path, source)?;
        if self.ini.section("include").is_some() {
            self.include(&folder_of(path))?;
        }
        Ok(())
    }

    pub(super) fn section<'a>(&'a self, name: &'a str) -> Section<'a> {
        Section {
            ini: &self.ini,
            allowance: &self.allowance,
            name,
            texts: BTreeMap::from([("host_node_name", self.host.as_str())]),
            numbers: BTreeMap::new(),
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
        let patterns = section.required("files")?;
        let ConfigError { file, line, .. } = section.error("files", "");
        let error = |why: &str| ConfigError {
            file: file.clone(),
            line,
            message: format!("[include] files: {why}"),
        };

        let mut search = Search::default();
        let mut count = 0;
        let mut size = 0;
        for pattern in patterns.split_whitespace() {
            let paths = search.files(&folder.join(pattern)).map_err(error)?;
            if paths.is_empty() {
                let why = format!("no file matches {}", path_name(pattern.as_ref()));
                self.warnings.push(error(&why));
            }
            for path in paths {
                let contents = match files::read_start(&path, MAX_FILE_SIZE + 1) {
                    Ok(contents) => contents,
                    Err(cause) => {
                        let why = format!("skipping {}: {}", path_name(&path), sys::reason(cause));
                        self.warnings.push(error(&why));
                        continue;
                    }
                };
                count += 1;
                size += contents.len();
                if count > MAX_FILES || size > MAX_TOTAL_SIZE {
                    return Err(error("more than 2,000 files, or 16 MiB in all"));
                }
                self.add(&path, Source::new(path.to_string_lossy().into(), &contents)?)?;
            }
        }
        Ok(())
    }
}

/// The file's folder as an absolute path. As in Python, each `..` goes by name and not through
/// links.
fn folder_of(file: &Path) -> PathBuf {
    let mut folder = PathBuf::new();
    for part in std::path::absolute(file).unwrap_or_default().components() {
        if part == Component::ParentDir {
            folder.pop();
        } else {
            folder.push(part);
        }
    }
    folder.pop();
    folder
}
