//! `--config`: finds the files, and chooses the reader for each.

use super::faults::Faults;
use super::formats::{Collector, toml};
use super::service::ServiceSpec;
use super::source::{MAX_FILE_SIZE, Source};
use crate::compat::supervisord::file::{self, Document, Role};
use crate::sys::{self, files};
use crate::types::{User, invisible_hint, path_name};
use std::io;
use std::path::{Path, PathBuf};

pub use crate::compat::supervisord::file::Settings;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Toml,
    Supervisord(Role),
}

/// What the files of `--config` hold.
#[derive(Default)]
pub struct Files {
    /// By rising phase.
    pub services: Vec<ServiceSpec>,
    /// What the files say beside the services, for the part that knows their format.
    pub settings: Settings,
}

/// `user` is the default for the services' `user` key. With no `format`, a file's name decides.
pub fn files(
    paths: &[PathBuf],
    user: Option<&User>,
    format: Option<Format>,
) -> Result<Files, Faults> {
    if paths.is_empty() {
        return Ok(Files::default());
    }
    let mut collector = Collector::new(user);
    let mut settings = Settings::default();
    for path in paths {
        match files_at(path) {
            Ok(files) => {
                for file in files {
                    read_file(&file, format, &mut collector, &mut settings);
                }
            }
            Err(error) => collector.note_unreadable(unreadable(path, error)),
        }
    }
    Ok(Files { services: collector.into_services()?, settings })
}

fn read_file(
    path: &Path,
    format: Option<Format>,
    collector: &mut Collector,
    settings: &mut Settings,
) {
    if collector.has_given_up() {
        return;
    }
    let source = match source(path) {
        Ok(source) => source,
        Err(why) => return collector.note_unreadable(why),
    };
    let read = match format.unwrap_or_else(|| format_of(path, &source)) {
        Format::Toml => toml::read(&source, collector),
        Format::Supervisord(role) => Document::read(path, source)
            .and_then(|document| file::read(&document, role, collector, settings)),
    };
    if let Err(error) = read {
        collector.note_unread_part(error);
    }
}

fn format_of(path: &Path, source: &Source) -> Format {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if (extension == "conf" || extension == "ini") && !toml::has_services(source) {
        Format::Supervisord(Role::Reader)
    } else {
        Format::Toml
    }
}

pub fn source(file: &Path) -> Result<Source, String> {
    let contents =
        files::read_start(file, MAX_FILE_SIZE + 1).map_err(|error| unreadable(file, error))?;
    Source::new(file.to_string_lossy().into(), &contents).map_err(|error| error.to_string())
}

fn unreadable(path: &Path, error: io::Error) -> String {
    let hint = invisible_hint(path.as_os_str().as_encoded_bytes());
    let path = path_name(path);
    let why = sys::reason(error);
    format!("cannot read --config {path}: {why}{hint}")
}

/// A folder stands for its `*.toml` files, sorted by name. Hidden files are skipped, because
/// editors and Kubernetes ConfigMaps keep copies under such names.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in std::fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name().as_encoded_bytes().to_ascii_lowercase();
        if name.ends_with(b".toml") && !name.starts_with(b".") {
            files.push(entry.path());
        }
    }
    if files.is_empty() {
        log::warn!("--config {} has no *.toml file", path_name(path));
    }
    files.sort();
    Ok(files)
}
