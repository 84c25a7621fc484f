//! `--config`: finds the files and reads them.

use super::formats::{self, Collector};
use super::interpolate::Variables;
use super::source::{MAX_FILE_SIZE, Source};
use super::{ServiceSpec, Settings};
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
) -> Result<Files, String> {
    if paths.is_empty() {
        return Ok(Files::default());
    }
    let defaults = ServiceSpec { user: user.cloned(), ..ServiceSpec::named(String::new()) };
    let mut collector = Collector::new(defaults, Variables::new(std::env::vars_os()));
    for path in paths {
        for file in files_at(path).map_err(|error| unreadable(path, error))? {
            let source = source(&file)?;
            let read = if is_supervisord
                || (has_supervisords_name(&file) && !formats::toml::has_services(&source))
            {
                formats::supervisord::read(&file, source, is_supervisord, &mut collector)
            } else {
                formats::toml::read(&source, &mut collector)
            };
            read.map_err(|error| error.to_string())?;
        }
    }
    let settings = collector.settings.take();
    Ok(Files { services: collector.into_services()?, settings })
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
