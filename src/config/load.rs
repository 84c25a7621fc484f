//! `--config`: finding the files, and reading them.

use super::Service;
use super::formats::{Collection, Context, LARGEST_FILE};
use crate::sys;
use crate::sys::files;
use crate::types::text::{invisible_hint, path_name};
use std::io;
use std::path::{Path, PathBuf};

pub fn services(paths: &[PathBuf], context: &Context<'_>) -> Result<Vec<Service>, String> {
    let mut collection = Collection::default();
    for path in paths {
        for file in files_at(path).map_err(|error| unreadable(path, &error))? {
            let contents = files::read_start(&file, LARGEST_FILE + 1);
            let contents = contents.map_err(|error| unreadable(&file, &error))?;
            let name = file.to_string_lossy();
            collection.add(&name, &contents, context)?;
        }
    }
    let mut services = collection.into_services();
    for service in &mut services {
        // Some programs trust the variable, as a shell would have kept it true.
        if let (Some(workdir), Ok(here)) = (&service.workdir, std::env::current_dir()) {
            service
                .env
                .insert(0, ("PWD".into(), here.join(workdir).into()));
        }
    }
    Ok(services)
}

fn unreadable(path: &Path, error: &io::Error) -> String {
    let hidden = invisible_hint(path.as_os_str().as_encoded_bytes());
    format!(
        "cannot read --config {}: {}{hidden}",
        path_name(path),
        sys::reason(error)
    )
}

/// Of a folder, its `*.toml` by name. Hidden ones are editors' copies, or a ConfigMap's innards.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut names: Vec<std::ffi::OsString> = Vec::new();
    for entry in std::fs::read_dir(path)? {
        let name = entry?.file_name();
        let lower_case = name.as_encoded_bytes().to_ascii_lowercase();
        if lower_case.ends_with(b".toml") && !lower_case.starts_with(b".") {
            names.insert(names.partition_point(|other| *other < name), name);
        }
    }
    if names.is_empty() {
        log::warn!("--config {} has no *.toml file", path_name(path));
    }
    Ok(names.iter().map(|name| path.join(name)).collect())
}
