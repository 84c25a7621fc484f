//! What the file says of supervisord itself, and not of its programs.

use super::include::Document;
use super::program;
use crate::config::error::ConfigError;
use crate::config::load;
use crate::config::output::LogFile;
use crate::config::values::{self, Parsed};
use crate::types::User;
use log::LevelFilter;
use std::path::{Path, PathBuf};

/// `None` is what the file leaves open.
#[derive(Clone, Debug)]
pub struct Settings {
    pub stays_in_foreground: bool,
    pub is_silent: bool,
    pub user: Option<User>,
    pub directory: Option<PathBuf>,
    pub umask: Option<u32>,
    pub pid_file: Option<PathBuf>,
    pub log: LogFile,
    pub log_level: Option<LevelFilter>,
    pub identifier: Option<String>,
    pub min_descriptors: Option<u32>,
    pub min_processes: Option<u32>,
    /// Of `[unix_http_server]`.
    pub socket: Option<PathBuf>,
}

/// Where the file says that the server is.
#[derive(Default)]
pub struct ServerPlace {
    pub url: Option<String>,
    pub socket: Option<PathBuf>,
    /// Of `[inet_http_server]`, with any host.
    pub port: Option<String>,
    pub pid_file: Option<PathBuf>,
}

impl ServerPlace {
    /// A fault elsewhere in the file must not cut a client off from a server that is running.
    pub fn read(path: &Path) -> Result<Self, String> {
        let (document, _) = Document::read_up_to_fault(path, load::source(path)?);
        let text =
            |section: &str, key: &str| document.section(section).text(key).unwrap_or_default();
        let path = |section: &str, key: &str| {
            Some(document.section(section).optional_path(key).ok()??.path)
        };
        Ok(Self {
            url: text("supervisorctl", "serverurl"),
            socket: path("unix_http_server", "file"),
            port: text("inet_http_server", "port"),
            pid_file: path("supervisord", "pidfile"),
        })
    }
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self, String> {
        Document::read(path, load::source(path)?)
            .and_then(|it| Self::of(&it))
            .map_err(|it| it.to_string())
    }

    pub(super) fn of(document: &Document) -> Result<Self, ConfigError> {
        let own = document.section("supervisord");
        let variables = own.variables(own.text_expanded_twice("environment")?)?;
        let mut other = own.clone();
        other.environments.push(&variables);
        let log =
            own.optional_path("logfile")?.unwrap_or_else(|| own.path("logfile", "supervisord.log"));
        Ok(Self {
            stays_in_foreground: own.get("nodaemon", values::switch)?.unwrap_or(false),
            is_silent: own.get("silent", values::switch)?.unwrap_or(false),
            user: own.get("user", values::user)?,
            directory: own.optional_path("directory")?.map(|it| it.path),
            umask: own.get("umask", values::umask)?,
            pid_file: own.optional_path("pidfile")?.map(|it| it.path),
            log: program::log_file(&own, "logfile", log)?,
            log_level: own.get("loglevel", Self::log_level)?,
            identifier: own.text("identifier")?,
            min_descriptors: own.get("minfds", values::count)?,
            min_processes: own.get("minprocs", values::count)?,
            socket: other.at("unix_http_server").optional_path("file")?.map(|it| it.path),
        })
    }

    pub fn log_level(typed: &[u8]) -> Parsed<LevelFilter> {
        match values::keyword(typed).as_str() {
            "critical" => Ok(LevelFilter::Error),
            "blather" => Ok(LevelFilter::Trace),
            word => {
                word.parse().or(Err("not critical, error, warn, info, debug, trace or blather"))
            }
        }
    }
}
