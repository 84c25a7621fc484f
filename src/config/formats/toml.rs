//! lameduck's own format. It is read from toml's spanned tree, so each error has a line and a key.

use super::{Collector, nesting};
use crate::config::error::{ConfigError, ValueError};
use crate::config::interpolate::{Scope, Template};
use crate::config::service::{KEYS, ServiceSpec};
use crate::config::source::Source;
use crate::config::value::{Input, Value};
use crate::config::values;
use std::collections::HashMap;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

type TomlKey<'a> = Spanned<DeString<'a>>;

const ENABLED: (&str, &str) = ("enabled", r#""${{RUN_WORKER:-false}}""#);
const REPLICAS: (&str, &str) = ("replicas", "2");

pub fn read(source: &Source, collector: &mut Collector) -> Result<(), ConfigError> {
    if let Some((offset, why)) = nesting::find_excess(&source.text) {
        return Err(source.error(offset, why));
    }
    let document = DeTable::parse(&source.text).map_err(|error| syntax_error(source, &error))?;
    let mut entries = Vec::new();
    for (key, value) in document.get_ref() {
        let is_service = key.get_ref().eq_ignore_ascii_case("service");
        let Some(table) = value.get_ref().as_table().filter(|_| is_service) else {
            let message = format!("{key}: the file holds only [service.NAME] tables");
            return Err(source.error(key.span().start, &message));
        };
        for (name, value) in table {
            let entry = Entry::new(source, name, value.get_ref())?;
            collector.claim(name.get_ref(), &source.name).map_err(|why| entry.error(&why))?;
            entries.push(entry);
        }
    }
    entries.iter().try_for_each(|entry| entry.add_to(collector))
}

fn key_names() -> impl Iterator<Item = &'static str> {
    let of_spec = KEYS.iter().map(|key| key.name);
    [ENABLED.0, REPLICAS.0].into_iter().chain(of_spec)
}

fn known_key(typed: &str) -> Option<&'static str> {
    key_names().find(|name| name.eq_ignore_ascii_case(typed))
}

/// A syntax error has no key of its own, so it takes the one that its line starts with.
fn syntax_error(source: &Source, error: &toml::de::Error) -> ConfigError {
    let offset = error.span().map_or(0, |span| span.start);
    let first_word = source.line_at(offset).1.split('=').next();
    // Anything but a known key may be a secret.
    match known_key(first_word.unwrap_or_default().trim()) {
        Some(key) => source.error(offset, &format!("{key}: {}", error.message())),
        None => source.error(offset, error.message()),
    }
}

fn convert(value: &DeValue<'_>) -> Value {
    match value {
        DeValue::Boolean(value) => Value::Boolean(*value),
        DeValue::Integer(number) => {
            let value = i64::from_str_radix(number.as_str(), number.radix());
            Value::Number(number.to_string(), value.ok())
        }
        DeValue::Float(number) => Value::Number(number.to_string(), None),
        DeValue::String(text) => Value::Text(Template::new(text)),
        DeValue::Array(items) => {
            Value::List(items.iter().map(|it| convert(it.get_ref())).collect())
        }
        DeValue::Table(table) => {
            let entries = table.iter();
            Value::Table(entries.map(|it| (it.0.to_string(), convert(it.1.get_ref()))).collect())
        }
        DeValue::Datetime(_) => Value::Other,
    }
}

/// One `[service.NAME]` table.
struct Entry<'a> {
    source: &'a Source,
    name: &'a TomlKey<'a>,
    keys: HashMap<&'static str, (&'a TomlKey<'a>, Value)>,
}

impl<'a> Entry<'a> {
    /// Checks the keys, but not yet their values.
    fn new(
        source: &'a Source,
        name: &'a TomlKey<'a>,
        value: &'a DeValue<'a>,
    ) -> Result<Self, ConfigError> {
        let keys = HashMap::new();
        let mut entry = Self { source, name, keys };
        let Some(table) = value.as_table() else {
            return Err(entry.error("not a table; a service starts with [service.NAME]"));
        };
        for (key, value) in table {
            let Some(known) = known_key(key.get_ref()) else {
                let keys = Vec::from_iter(key_names()).join(", ");
                return Err(entry.error_at(key, &format!("unknown key; the keys are {keys}")));
            };
            if entry.keys.insert(known, (key, convert(value.get_ref()))).is_some() {
                return Err(entry.error_at(key, "given twice"));
            }
        }
        Ok(entry)
    }

    fn error(&self, why: &str) -> ConfigError {
        let message = format!("service.{}: {why}", self.name);
        self.source.error(self.name.span().start, &message)
    }

    fn error_at(&self, key: &TomlKey<'_>, why: &str) -> ConfigError {
        let message = format!("service.{}.{key}: {why}", self.name);
        self.source.error(key.span().start, &message)
    }

    /// Passes the key's value to `parse`, if the key is given.
    fn read<T>(
        &self,
        (name, example): (&str, &str),
        scope: Scope<'_>,
        parse: impl FnOnce(Input<'_>) -> Result<T, ValueError>,
    ) -> Result<Option<T>, ConfigError> {
        let Some((key, value)) = self.keys.get(name) else {
            return Ok(None);
        };
        let scope = &scope;
        let parsed = parse(Input { value, scope }).map_err(|error| {
            if error.has_advice {
                return self.error_at(key, &error.why);
            }
            self.error_at(key, &format!("{}; try {name} = {example}", error.why))
        })?;
        if scope.has_dollar_name() {
            let why = "no shell runs here, so $NAME stays as it is; for a variable write ${{NAME}}";
            log::warn!("{}", self.error_at(key, why));
        }
        Ok(Some(parsed))
    }

    fn add_to(&self, collector: &mut Collector) -> Result<(), ConfigError> {
        let scope = || collector.variables.scope(None);
        // The other keys of a disabled service are not read, since their variables may be unset.
        if self.read(ENABLED, scope(), |it| it.switch())? == Some(false) {
            return Ok(());
        }
        let replicas = self.read(REPLICAS, scope(), |it| it.scalar(values::count))?;
        for index in 0..replicas.unwrap_or(1) {
            let spec = self.spec(collector, replicas.map(|_| index))?;
            if replicas.is_some() {
                let claimed = collector.claim(&spec.name, &self.source.name);
                claimed.map_err(|why| self.error(&format!("{}: {why}", spec.name)))?;
            }
            collector.add(spec).map_err(|why| self.error(&why))?;
        }
        Ok(())
    }

    fn spec(
        &self,
        collector: &Collector,
        replica: Option<u32>,
    ) -> Result<ServiceSpec, ConfigError> {
        let (name, scope) = (self.name, || collector.variables.scope(replica));
        let mut spec = ServiceSpec {
            name: replica.map_or(name.to_string(), |index| format!("{name}.{index}")),
            replica,
            ..collector.defaults.clone()
        };
        scope().charge(spec.name.len()).map_err(|error| self.error(&error.why))?;
        for key in KEYS {
            self.read((key.name, key.example), scope(), |it| (key.set)(&mut spec, it))?;
        }
        for (name, (key, _)) in key_names().filter_map(|it| self.keys.get_key_value(it)) {
            if let Some(why) = spec.conflict(name, |other| self.keys.contains_key(other)) {
                return Err(self.error_at(key, why));
            }
        }
        if spec.argv.is_empty() {
            let message = format!("service.{name}.command: missing");
            return Err(self.source.error(name.span().start, &message));
        }
        Ok(spec)
    }
}
