//! Reading the values of one section, with its `%(...)s` names filled in.

use super::allowance::{Allowance, Cost};
use super::expand::{Named, expand};
use super::ini::{Entry, Ini};
use super::words;
use crate::config::error::ConfigError;
use crate::config::values::Parsed;
use crate::types::FilePath;
use std::collections::HashMap;
use std::path::PathBuf;

pub type Environment = HashMap<String, String>;

#[derive(Clone)]
pub struct Section<'a> {
    pub ini: &'a Ini,
    pub allowance: &'a Allowance,
    pub name: &'a str,
    pub texts: Vec<(&'static str, &'a str)>,
    pub numbers: Vec<(&'static str, i64)>,
    /// A later one beats an earlier one.
    pub environments: Vec<&'a Environment>,
}

impl<'a> Section<'a> {
    /// Another section, with the same names.
    pub fn at(&self, name: &'a str) -> Self {
        Self { name, ..self.clone() }
    }

    /// At the key's line, or at the section's if the key is not given.
    pub fn error(&self, key: &str, why: &str) -> ConfigError {
        let (entry, section) = (self.ini.get(self.name, key), self.ini.section(self.name));
        let message = format!("[{}] {key}: {why}", self.name);
        match entry.map(|it| &it.place).or(section.map(|it| &it.place)) {
            Some(place) => place.error(&message),
            None => ConfigError { file: "supervisord".into(), line: None, message },
        }
    }

    pub fn warn(&self, key: &str, why: &str) {
        log::warn!("{}", self.error(key, why));
    }

    fn expand(&self, key: &str, entry: &Entry, text: &str) -> Result<String, ConfigError> {
        let find = |name: &str| match name.strip_prefix("ENV_") {
            Some(name) => {
                self.environments.iter().rev().find_map(|it| it.get(name)).map(|it| Named::Text(it))
            }
            None if name == "here" => Some(Named::Text(&entry.place.file.here)),
            None => (self.texts.iter().find(|it| it.0 == name).map(|it| Named::Text(it.1)))
                .or(self.numbers.iter().find(|it| it.0 == name).map(|it| Named::Number(it.1))),
        };
        let expanded = expand(text, find).map_err(|why| self.error(key, &why))?;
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
        self.ini.get(self.name, key).map(|it| self.expand(key, it, &it.value)).transpose()
    }

    /// supervisord does so with a few keys.
    pub fn text_expanded_twice(&self, key: &str) -> Result<Option<String>, ConfigError> {
        let twice =
            |entry: &Entry| self.expand(key, entry, &self.expand(key, entry, &entry.value)?);
        self.ini.get(self.name, key).map(twice).transpose()
    }

    pub fn get<T>(
        &self,
        key: &str,
        parse: impl Fn(&[u8]) -> Parsed<T>,
    ) -> Result<Option<T>, ConfigError> {
        self.text(key)?
            .map(|it| parse(it.as_bytes()).map_err(|why| self.error(key, why)))
            .transpose()
    }

    pub fn required(&self, key: &str) -> Result<String, ConfigError> {
        self.text(key)?.ok_or_else(|| self.error(key, "missing"))
    }

    /// `text` is the value of `environment`.
    pub fn variables(&self, text: Option<String>) -> Result<Environment, ConfigError> {
        let variables = words::environment(&text.unwrap_or_default());
        Ok(Environment::from_iter(variables.map_err(|why| self.error("environment", why))?))
    }

    /// `text` is the value of `key`. A `~` in front is the home folder.
    pub fn path(&self, key: &str, text: &str) -> FilePath {
        let in_home = text.trim().strip_prefix("~/").zip(std::env::var_os("HOME"));
        FilePath {
            path: in_home.map_or(text.trim().into(), |(rest, home)| PathBuf::from(home).join(rest)),
            has_variable: self
                .ini
                .get(self.name, key)
                .is_some_and(|it| it.value.contains("%(ENV_")),
        }
    }

    /// An empty value is no path.
    pub fn optional_path(&self, key: &str) -> Result<Option<FilePath>, ConfigError> {
        Ok(self.text(key)?.filter(|it| !it.is_empty()).map(|it| self.path(key, &it)))
    }
}
