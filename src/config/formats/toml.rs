//! lameduck's own format. It is read from toml's spanned tree, so each error has a line and a key.

use super::{Collector, nesting};
use crate::config::ServiceSpec;
use crate::config::error::{ConfigError, ValueError};
use crate::config::interpolate::Template;
use crate::config::keys::{self, KEYS};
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
    let (mut entries, mut defaults) = (Vec::new(), None);
    for (key, value) in document.get_ref() {
        let is = |name: &str| key.get_ref().eq_ignore_ascii_case(name);
        let Some(table) = value
            .get_ref()
            .as_table()
            .filter(|_| is("service") || (is("defaults") && defaults.is_none()))
        else {
            let message =
                format!("{key}: the file holds only [service.NAME] tables and one [defaults]");
            return Err(source.error(key.span().start, &message));
        };
        if is("defaults") {
            // A value remembers how it was filled in, which differs for services with replicas.
            let new = || Table::new(source, key, "defaults".into(), value.get_ref());
            defaults = Some([new()?, new()?]);
            continue;
        }
        for (name, value) in table {
            let entry = Table::new(source, name, format!("service.{name}"), value.get_ref())?;
            collector.claim(name.get_ref(), &source.name).map_err(|why| entry.error(&why))?;
            entries.push(entry);
        }
    }
    entries.iter().try_for_each(|own| Entry { own, defaults: defaults.as_ref() }.add_to(collector))
}

/// Whether `source` is in this format, whatever its name says.
pub fn has_services(source: &Source) -> bool {
    let has_service =
        |table: &DeTable<'_>| table.keys().any(|it| it.get_ref().eq_ignore_ascii_case("service"));
    nesting::find_excess(&source.text).is_none()
        && DeTable::parse(&source.text).is_ok_and(|it| has_service(it.get_ref()))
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

/// One `[service.NAME]` table, or `[defaults]`.
struct Table<'a> {
    source: &'a Source,
    name: &'a TomlKey<'a>,
    title: String,
    keys: HashMap<&'static str, (&'a TomlKey<'a>, Value)>,
}

impl<'a> Table<'a> {
    /// Checks the keys, but not yet their values.
    fn new(
        source: &'a Source,
        name: &'a TomlKey<'a>,
        title: String,
        value: &'a DeValue<'a>,
    ) -> Result<Self, ConfigError> {
        let mut this = Self { source, name, title, keys: HashMap::new() };
        let Some(table) = value.as_table() else {
            return Err(this.error("not a table; a service starts with [service.NAME]"));
        };
        for (key, value) in table {
            let Some(known) = known_key(key.get_ref()) else {
                let keys = Vec::from_iter(key_names()).join(", ");
                return Err(this.error_at(key, &format!("unknown key; the keys are {keys}")));
            };
            if this.keys.insert(known, (key, convert(value.get_ref()))).is_some() {
                return Err(this.error_at(key, "given twice"));
            }
        }
        Ok(this)
    }

    fn error(&self, why: &str) -> ConfigError {
        self.source.error(self.name.span().start, &format!("{}: {why}", self.title))
    }

    fn error_at(&self, key: &TomlKey<'_>, why: &str) -> ConfigError {
        self.source.error(key.span().start, &format!("{}.{key}: {why}", self.title))
    }

    /// Passes the key's value to `parse`, if the key is given.
    fn read<T>(
        &self,
        (name, example): (&str, &str),
        collector: &Collector,
        replica: Option<u32>,
        parse: impl FnOnce(Input<'_>) -> Result<T, ValueError>,
    ) -> Result<Option<T>, ConfigError> {
        let Some((key, value)) = self.keys.get(name) else {
            return Ok(None);
        };
        let scope = &collector.variables.scope(replica);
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
}

/// A service's table, and what it inherits.
struct Entry<'a> {
    own: &'a Table<'a>,
    /// For a service without replicas, and for one with them.
    defaults: Option<&'a [Table<'a>; 2]>,
}

impl<'a> Entry<'a> {
    /// The table that gives `key`.
    fn table_of(&self, key: &str, replica: Option<u32>) -> &'a Table<'a> {
        let defaults = self.defaults.filter(|_| !self.own.keys.contains_key(key));
        defaults.map_or(self.own, |it| &it[usize::from(replica.is_some())])
    }

    fn add_to(&self, collector: &mut Collector) -> Result<(), ConfigError> {
        let own = self.own;
        // The other keys of a disabled service are not read, since their variables may be unset.
        if self.table_of(ENABLED.0, None).read(ENABLED, collector, None, |it| it.switch())?
            == Some(false)
        {
            return Ok(());
        }
        let replicas = self
            .table_of(REPLICAS.0, None)
            .read(REPLICAS, collector, None, |it| it.scalar(values::count))?;
        let after = self.table_of("after", None);
        let place_of_after = after.keys.get("after").map(|it| after.error_at(it.0, "").to_string());
        let mut unsuited = Vec::new();
        for index in 0..replicas.unwrap_or(1) {
            let spec = self.suited_spec(collector, replicas.map(|_| index), &mut unsuited)?;
            if replicas.is_some() {
                let claimed = collector.claim(&spec.name, &own.source.name);
                claimed.map_err(|why| own.error(&format!("{}: {why}", spec.name)))?;
            }
            collector.add(spec, place_of_after.clone()).map_err(|why| own.error(&why))?;
        }
        Ok(())
    }

    /// A default that makes no sense for this service is left out, and joins `unsuited`.
    fn suited_spec(
        &self,
        collector: &Collector,
        replica: Option<u32>,
        unsuited: &mut Vec<&'static str>,
    ) -> Result<ServiceSpec, ConfigError> {
        loop {
            let mut spec = self.spec(collector, replica, unsuited)?;
            let is_own = |key: &str| self.own.keys.contains_key(key);
            let is_given = |key: &str| {
                self.table_of(key, None).keys.contains_key(key) && !unsuited.contains(&key)
            };
            let conflicts = key_names()
                .filter(|it| is_given(it))
                .filter_map(|it| Some((it, keys::conflict(&spec, it, is_given)?)));
            match conflicts.min_by_key(|it| is_own(it.0)) {
                Some((key, why)) if is_own(key) => {
                    return Err(self.own.error_at(self.own.keys[key].0, why));
                }
                Some((key, _)) => unsuited.push(key),
                None if spec.argv.is_empty() => {
                    let message = format!("{}.command: missing", self.own.title);
                    return Err(self.own.source.error(self.own.name.span().start, &message));
                }
                None => {
                    spec.after.retain(|it| {
                        is_own("after") || !it.eq_ignore_ascii_case(self.own.name.get_ref())
                    });
                    return Ok(spec);
                }
            }
        }
    }

    fn spec(
        &self,
        collector: &Collector,
        replica: Option<u32>,
        unsuited: &[&str],
    ) -> Result<ServiceSpec, ConfigError> {
        let name = self.own.name;
        let mut spec = ServiceSpec {
            name: replica.map_or(name.to_string(), |index| format!("{name}.{index}")),
            replica,
            ..collector.defaults.clone()
        };
        collector
            .variables
            .scope(replica)
            .charge(spec.name.len())
            .map_err(|error| self.own.error(&error.why))?;
        for key in KEYS.iter().filter(|it| !unsuited.contains(&it.name)) {
            // Its own variables add to the default ones.
            let below =
                self.defaults.filter(|_| key.name == "env" && self.own.keys.contains_key("env"));
            for table in below
                .map(|it| &it[usize::from(replica.is_some())])
                .into_iter()
                .chain([self.table_of(key.name, replica)])
            {
                table.read((key.name, key.example), collector, replica, |it| {
                    (key.set)(&mut spec, it)
                })?;
            }
        }
        Ok(spec)
    }
}
