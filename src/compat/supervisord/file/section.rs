//! Reading the values of one section, with its `%(...)s` names filled in.

use super::allowance::{Allowance, Cost};
use super::expand::{Named, expand};
use super::ini::{Entry, Ini};
use super::words;
use crate::config::error::ConfigError;
use crate::config::values::Parsed;
use crate::types::FilePath;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

pub type Environment = HashMap<String, String>;

#[derive(Clone)]
pub struct Section<'a> {
    pub ini: &'a Ini,
    pub allowance: &'a Allowance,
    pub name: &'a str,
    /// What names such as `%(program_name)s` stand for.
    pub texts: BTreeMap<&'static str, &'a str>,
    /// What names such as `%(process_num)d` stand for.
    pub numbers: BTreeMap<&'static str, i64>,
    /// Where `%(ENV_NAME)s` is looked up. A later environment beats an earlier one.
    pub environments: Vec<&'a Environment>,
}

impl<'a> Section<'a> {
    /// Another section, in which the `%(...)s` names stand for the same values.
    pub fn at(&self, name: &'a str) -> Self {
        Self { name, ..self.clone() }
    }

    /// The `NAME` of `[KIND:NAME]`.
    pub fn name_after_kind(&self) -> &'a str {
        self.name.split_once(':').map_or("", |(_kind, name)| name.trim())
    }

    /// The key as it is written, here or in `[DEFAULT]`.
    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.ini.get(self.name, key)
    }

    /// An error at the key's line, or at the section's header if the key is not given.
    pub fn error(&self, key: &str, why: &str) -> ConfigError {
        let message = format!("[{}] {key}: {why}", self.name);
        let place = match self.entry(key) {
            Some(entry) => Some(&entry.place),
            None => self.ini.section(self.name).map(|section| &section.place),
        };
        match place {
            Some(place) => place.error(&message),
            None => ConfigError { file: "supervisord".into(), line: None, message },
        }
    }

    pub fn warn(&self, key: &str, why: &str) {
        log::warn!("{}", self.error(key, why));
    }

    /// What `%(name)s` stands for in the value of `entry`.
    fn look_up(&self, name: &str, entry: &'a Entry) -> Option<Named<'a>> {
        if let Some(variable) = name.strip_prefix("ENV_") {
            let mut latest_first = self.environments.iter().rev();
            let value = latest_first.find_map(|&environment| environment.get(variable))?;
            return Some(Named::Text(value));
        }
        if name == "here" {
            return Some(Named::Text(&entry.place.file.here));
        }
        if let Some(text) = self.texts.get(name) {
            return Some(Named::Text(text));
        }
        self.numbers.get(name).copied().map(Named::Number)
    }

    fn expand(&self, key: &str, entry: &'a Entry, text: &str) -> Result<String, ConfigError> {
        let expanded =
            expand(text, |name| self.look_up(name, entry)).map_err(|why| self.error(key, &why))?;
        if expanded.contains('\0') {
            return Err(self.error(key, "it holds a NUL character"));
        }
        self.charge(key, Cost::of_value(text, &expanded))?;
        Ok(expanded)
    }

    pub fn charge(&self, key: &str, cost: Cost) -> Result<(), ConfigError> {
        self.allowance.charge(cost).map_err(|why| self.error(key, why))
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, ConfigError> {
        let Some(entry) = self.entry(key) else {
            return Ok(None);
        };
        self.expand(key, entry, &entry.value).map(Some)
    }

    /// supervisord expands a few keys twice.
    pub fn text_expanded_twice(&self, key: &str) -> Result<Option<String>, ConfigError> {
        let Some(entry) = self.entry(key) else {
            return Ok(None);
        };
        let once = self.expand(key, entry, &entry.value)?;
        self.expand(key, entry, &once).map(Some)
    }

    pub fn get<T>(
        &self,
        key: &str,
        parse: impl Fn(&[u8]) -> Parsed<T>,
    ) -> Result<Option<T>, ConfigError> {
        let Some(text) = self.text(key)? else {
            return Ok(None);
        };
        parse(text.as_bytes()).map(Some).map_err(|why| self.error(key, why))
    }

    pub fn required(&self, key: &str) -> Result<String, ConfigError> {
        self.text(key)?.ok_or_else(|| self.error(key, "missing"))
    }

    /// Parses `text`, the value of `environment`, into variables.
    pub fn variables(&self, text: Option<String>) -> Result<Environment, ConfigError> {
        words::environment(&text.unwrap_or_default()).map_err(|why| self.error("environment", why))
    }

    /// Makes a path of `text`, the value of `key`. A `~` in front is the home folder.
    pub fn path(&self, key: &str, text: &str) -> FilePath {
        let text = text.trim();
        let path = match (text.strip_prefix("~/"), std::env::var_os("HOME")) {
            (Some(rest), Some(home)) => PathBuf::from(home).join(rest),
            _ => text.into(),
        };
        let has_variable = self.entry(key).is_some_and(|entry| entry.value.contains("%(ENV_"));
        FilePath { path, has_variable }
    }

    /// An empty value is no path.
    pub fn optional_path(&self, key: &str) -> Result<Option<FilePath>, ConfigError> {
        match self.text(key)? {
            Some(text) if !text.is_empty() => Ok(Some(self.path(key, &text))),
            Some(_) | None => Ok(None),
        }
    }
}
