//! The services file. It is read from toml's spanned tree, so that each error has a line and a key.

pub mod toml;

pub use toml::Context;

use super::Service;
use super::error::{ConfigError, Key, fault_at};
use crate::types::text::invisible_hint;
use ::toml::de::DeTable;
use toml::{Entry, MOST_SERVICES};

pub const LARGEST_FILE: usize = 1 << 20;

/// The services of all the files that have been read.
#[derive(Default)]
pub struct Collection {
    /// By rising phase, and then in the order written.
    services: Vec<Service>,
    /// Each name, and the file that has it.
    names: Vec<(String, String)>,
}

impl Collection {
    pub fn into_services(self) -> Vec<Service> {
        self.services
    }

    pub fn add(
        &mut self,
        file: &str,
        contents: &[u8],
        context: &Context<'_>,
    ) -> Result<(), String> {
        if contents.len() > LARGEST_FILE {
            return Err(format!("{file}: larger than 1 MiB"));
        }
        let locate = |text: &[u8], ConfigError { offset, message }: ConfigError| {
            let before = text.iter().take(offset);
            let line = 1 + before.filter(|&&byte| byte == b'\n').count();
            let mut lines = text.split(|&byte| byte == b'\n');
            format!(
                "{file}:{line}: {message}{}",
                lines.nth(line - 1).map_or("", invisible_hint)
            )
        };
        let text = str::from_utf8(contents).map_err(|error| {
            let message = "not UTF-8 text; save the file as UTF-8".into();
            let offset = error.valid_up_to();
            locate(contents, ConfigError { offset, message })
        })?;
        // toml would keep the CR inside a multi-line string.
        let text = text.replace("\r\n", "\n");
        let warn = &|doubt: ConfigError| log::warn!("{}", locate(text.as_bytes(), doubt));
        let read = self.read(file, &text, context, warn);
        read.map_err(|fault| locate(text.as_bytes(), fault))
    }

    fn read(
        &mut self,
        file: &str,
        text: &str,
        context: &Context<'_>,
        warn: &dyn Fn(ConfigError),
    ) -> Result<(), ConfigError> {
        let document = DeTable::parse(text).map_err(|error| syntax_fault(text, &error))?;
        let mut entries: Vec<Entry<'_>> = Vec::new();
        for (key, value) in document.get_ref() {
            let is_service = key.get_ref().eq_ignore_ascii_case("service");
            let Some(table) = value.get_ref().as_table().filter(|_| is_service) else {
                let message = format!("{key}: the file holds only [service.NAME] tables");
                return Err(fault_at(key, message));
            };
            for (name, value) in table {
                self.claim(name, name.get_ref(), file)?;
                entries.push(Entry::new(name, value.get_ref(), context)?);
            }
        }
        for entry in entries {
            for service in entry.services(warn)? {
                if service.name != **entry.name.get_ref() {
                    self.claim(entry.name, &service.name, file)?;
                }
                if self.services.len() == MOST_SERVICES {
                    return Err(too_many(entry.name));
                }
                let place = self
                    .services
                    .partition_point(|it| it.phase <= service.phase);
                self.services.insert(place, service);
            }
        }
        Ok(())
    }

    fn claim(&mut self, key: &Key<'_>, name: &str, file: &str) -> Result<(), ConfigError> {
        let why = match self.names.iter().find(|known| known.0 == name) {
            _ if self.names.len() > 2 * MOST_SERVICES => return Err(too_many(key)),
            _ if name.is_empty() => "the name is empty".into(),
            Some((_, other)) => format!("the name is given twice; it is also in {other}"),
            None => {
                self.names.push((name.into(), file.into()));
                return Ok(());
            }
        };
        Err(fault_at(key, format!("service.{name}: {why}")))
    }
}

fn too_many(name: &Key<'_>) -> ConfigError {
    fault_at(
        name,
        format!("service.{name}: more than {MOST_SERVICES} services"),
    )
}

/// A syntax error has no key of its own, so it takes the one that its line starts with.
fn syntax_fault(text: &str, error: &::toml::de::Error) -> ConfigError {
    let offset = error.span().map_or(0, |span| span.start);
    let before = text.get(..offset).unwrap_or(text);
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    // Anything but a known key may be a secret.
    let key = toml::known_key(line.split('=').next().unwrap_or_default().trim());
    let message = key.map_or(String::new(), |row| format!("{}: ", row.0)) + error.message();
    ConfigError { offset, message }
}
