//! `--config`: finds the files and reads them.

use super::formats::{self, Collector};
use super::interpolate::Variables;
use super::source::{MAX_FILE_SIZE, Source};
use super::{Faults, ServiceSpec, Settings};
use crate::sys::{self, files};
use crate::types::{User, invisible_hint, path_name};
use std::io;
use std::path::{Path, PathBuf};

/// What the files of `--config` hold.
#[derive(Default)]
pub struct Files {
    /// By rising phase.
    pub services: Vec<ServiceSpec>,
    /// Of the last file in supervisord's format.
    pub settings: Option<Settings>,
}

/// `user` is the default for the services' key. With `is_supervisord`, a file of any name has
/// supervisord's format.
pub fn files(
    paths: &[PathBuf],
    user: Option<&User>,
    is_supervisord: bool,
) -> Result<Files, Faults> {
    if paths.is_empty() {
        return Ok(Files::default());
    }
    let defaults = ServiceSpec { user: user.cloned(), ..ServiceSpec::named(String::new()) };
    let mut collector = Collector::new(defaults, Variables::new(std::env::vars_os()));
    for path in paths {
        match files_at(path) {
            Ok(files) => {
                for file in files {
                    read_file(&file, is_supervisord, &mut collector);
                }
            }
            Err(error) => collector.note_unreadable(unreadable(path, error)),
        }
    }
    let settings = collector.settings.take();
    Ok(Files { services: collector.into_services()?, settings })
}

fn read_file(file: &Path, is_supervisord: bool, collector: &mut Collector) {
    if collector.has_given_up() {
        return;
    }
    let source = match source(file) {
        Ok(source) => source,
        Err(why) => return collector.note_unreadable(why),
    };
    let is_toml =
        !is_supervisord && (!has_supervisords_name(file) || formats::toml::has_services(&source));
    let read = if is_toml {
        formats::toml::read(&source, collector)
    } else {
        formats::supervisord::read(file, source, is_supervisord, collector)
    };
    if let Err(error) = read {
        collector.note_unread_part(error);
    }
}

fn has_supervisords_name(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("conf") || it.eq_ignore_ascii_case("ini"))
}

pub(super) fn source(file: &Path) -> Result<Source, String> {
    let contents =
        files::read_start(file, MAX_FILE_SIZE + 1).map_err(|error| unreadable(file, error))?;
    Source::new(file.to_string_lossy().into(), &contents).map_err(|error| error.to_string())
}

fn unreadable(path: &Path, error: io::Error) -> String {
    let hint = invisible_hint(path.as_os_str().as_encoded_bytes());
    let (path, why) = (path_name(path), sys::reason(error));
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
