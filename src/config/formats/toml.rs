//! lameduck's own format, read from toml's spanned tree so that each error has a line and a key.

use super::collector::Collector;
use super::nesting::{self, Excess};
use crate::config::error::{ConfigError, ValueError};
use crate::config::faults::Faults;
use crate::config::interpolate::Template;
use crate::config::keys::{self, ENABLED, KEYS, REPLICAS};
use crate::config::output::Destination;
use crate::config::service::ServiceSpec;
use crate::config::source::Source;
use crate::config::value::{Field, Input, Value};
use crate::config::{spelling, values};
use crate::sys::streams::Stream;
use std::collections::{HashMap, HashSet};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

type TomlKey<'a> = Spanned<DeString<'a>>;

/// Returns a fault that keeps the whole file from being read. Other faults go to `collector`.
pub fn read(source: &Source, collector: &mut Collector) -> Result<(), ConfigError> {
    if let Some(Excess { offset, why }) = nesting::find_excess(&source.text) {
        return Err(source.error(offset, why));
    }
    let document = DeTable::parse(&source.text).map_err(|error| syntax_error(source, &error))?;

    let mut services = Vec::new();
    let mut defaults = None;
    let mut may_lack_defaults = false;
    for (key, value) in document.get_ref() {
        if collector.has_given_up() {
            return Ok(());
        }
        let is = |name: &str| key.get_ref().eq_ignore_ascii_case(name);
        match value.get_ref().as_table() {
            Some(table) if is("service") => services.extend(claim_all(source, table, collector)),
            Some(table) if is("defaults") && defaults.is_none() => {
                let mut new =
                    || Table::new(source, key, "defaults".into(), table, &mut collector.faults);
                defaults = Some(Defaults { without_replicas: new(), with_replicas: new() });
            }
            _ => {
                let meant = spelling::closest(key.get_ref(), ["service", "defaults"].into_iter());
                let advice = match meant {
                    Some(meant) if !is(meant) => format!("; did you mean {meant}?"),
                    _ => String::new(),
                };
                let message = format!(
                    "{key}: the file holds only [service.NAME] tables and one [defaults]{advice}"
                );
                collector.note_unread_part(source.error(key.span().start, &message));
                if meant == Some("defaults") || known_key(key.get_ref()).is_some() {
                    may_lack_defaults = true;
                }
            }
        }
    }

    for own in &services {
        if collector.has_given_up() {
            break;
        }
        let entry = Entry { own, defaults: defaults.as_ref(), may_lack_defaults };
        entry.add_to(collector);
    }
    Ok(())
}

/// The tables in `[service]` whose names are free.
fn claim_all<'a>(
    source: &'a Source,
    services: &'a DeTable<'a>,
    collector: &mut Collector,
) -> Vec<Table<'a>> {
    let mut tables = Vec::new();
    for (name, value) in services {
        if collector.has_given_up() {
            break;
        }
        let title = format!("service.{name}");
        let Some(table) = value.get_ref().as_table() else {
            let message = format!("{title}: not a table; a service starts with [service.NAME]");
            collector.note_unread_part(source.error(name.span().start, &message));
            continue;
        };
        let table = Table::new(source, name, title, table, &mut collector.faults);
        match collector.claim(name.get_ref(), &source.name) {
            Ok(()) => tables.push(table),
            Err(why) => collector.faults.add(table.error(&why)),
        }
    }
    tables
}

/// Whether `source` is in this format, whatever its name says.
pub fn has_services(source: &Source) -> bool {
    if nesting::find_excess(&source.text).is_some() {
        return false;
    }
    let Ok(document) = DeTable::parse(&source.text) else {
        return false;
    };
    document.get_ref().keys().any(|key| key.get_ref().eq_ignore_ascii_case("service"))
}

fn known_key(typed: &str) -> Option<&'static str> {
    keys::names().find(|name| name.eq_ignore_ascii_case(typed))
}

/// A syntax error has no key of its own, so it takes the one that its line starts with.
fn syntax_error(source: &Source, error: &toml::de::Error) -> ConfigError {
    let offset = error.span().map_or(0, |span| span.start);
    let first_word = source.line_at(offset).text.split('=').next();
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
            Value::List(items.iter().map(|item| convert(item.get_ref())).collect())
        }
        DeValue::Table(table) => {
            let fields = table.iter().map(|(name, value)| Field {
                name: name.to_string(),
                value: convert(value.get_ref()),
            });
            Value::Table(fields.collect())
        }
        DeValue::Datetime(_) => Value::Other,
    }
}

/// One `[service.NAME]` table, or `[defaults]`.
struct Table<'a> {
    source: &'a Source,
    name: &'a TomlKey<'a>,
    title: String,
    keys: HashMap<&'static str, Setting<'a>>,
    /// The keys that the table's unknown keys were probably meant to be.
    misspelt: HashSet<&'static str>,
}

/// A key as it is written in a table, and its value.
struct Setting<'a> {
    key: &'a TomlKey<'a>,
    value: Value,
}

/// `[defaults]`, twice. A value remembers how it was filled in, and that differs with replicas.
struct Defaults<'a> {
    without_replicas: Table<'a>,
    with_replicas: Table<'a>,
}

impl<'a> Table<'a> {
    /// Checks the keys, but not yet their values.
    fn new(
        source: &'a Source,
        name: &'a TomlKey<'a>,
        title: String,
        table: &'a DeTable<'a>,
        faults: &mut Faults,
    ) -> Self {
        let mut this = Self { source, name, title, keys: HashMap::new(), misspelt: HashSet::new() };
        for (key, value) in table {
            if faults.is_full() {
                break;
            }
            let Some(known) = known_key(key.get_ref()) else {
                let meant = keys::meant_by(key.get_ref());
                let advice = match meant {
                    Some(meant) => format!("did you mean {meant}?"),
                    None => "see man lameduck-services".into(),
                };
                faults.add(this.error_at(key, &format!("unknown key; {advice}")));
                if let Some(meant) = meant {
                    this.misspelt.insert(meant);
                }
                continue;
            };
            let setting = Setting { key, value: convert(value.get_ref()) };
            if this.keys.insert(known, setting).is_some() {
                faults.add(this.error_at(key, "given twice"));
            }
        }
        this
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
        name: &str,
        example: &str,
        collector: &Collector,
        replica: Option<u32>,
        parse: impl FnOnce(Input<'_>) -> Result<T, ValueError>,
    ) -> Result<Option<T>, ConfigError> {
        let Some(Setting { key, value }) = self.keys.get(name) else {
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
    defaults: Option<&'a Defaults<'a>>,
    /// The file has something that was probably meant as its `[defaults]`.
    may_lack_defaults: bool,
}

/// A service as far as it could be read.
struct Draft {
    spec: ServiceSpec,
    faults: Vec<ConfigError>,
    /// The keys whose values a fault hides. Nothing is concluded from their absence.
    hidden: HashSet<&'static str>,
}

/// A key that makes no sense beside the others.
struct KeyConflict {
    key: &'static str,
    why: &'static str,
}

impl<'a> Entry<'a> {
    /// The table that gives `key`.
    fn table_of(&self, key: &str, replica: Option<u32>) -> &'a Table<'a> {
        match self.defaults_for(replica) {
            Some(defaults) if !self.is_own(key) => defaults,
            _ => self.own,
        }
    }

    fn defaults_for(&self, replica: Option<u32>) -> Option<&'a Table<'a>> {
        let defaults = self.defaults?;
        match replica {
            Some(_) => Some(&defaults.with_replicas),
            None => Some(&defaults.without_replicas),
        }
    }

    fn is_own(&self, key: &str) -> bool {
        self.own.keys.contains_key(key)
    }

    fn is_given(&self, key: &str) -> bool {
        self.table_of(key, None).keys.contains_key(key)
    }

    /// Whether the value that was meant for `key` is probably under another name.
    fn is_misspelt(&self, key: &str) -> bool {
        if self.is_own(key) {
            return false;
        }
        let in_defaults = self.table_of(key, None).misspelt.contains(key) && !self.is_given(key);
        self.own.misspelt.contains(key) || in_defaults
    }

    fn add_to(&self, collector: &mut Collector) {
        let is_whole = match self.add_replicas(collector) {
            Ok(is_whole) => is_whole,
            Err(error) => {
                collector.faults.add(error);
                false
            }
        };
        if !is_whole {
            collector.unfinished.insert(self.own.name.get_ref().to_ascii_lowercase());
        }
    }

    /// Returns whether all replicas were added. Stops at a faulty one, since the rest would only
    /// repeat its faults.
    fn add_replicas(&self, collector: &mut Collector) -> Result<bool, ConfigError> {
        let own = self.own;
        // The other keys of a disabled service are not read, since their variables may be unset.
        if self.is_misspelt(ENABLED.name) {
            return Ok(false);
        }
        let table = self.table_of(ENABLED.name, None);
        let is_enabled =
            table.read(ENABLED.name, ENABLED.example, collector, None, |input| input.switch())?;
        if is_enabled == Some(false) {
            return Ok(true);
        }

        let table = self.table_of(REPLICAS.name, None);
        let count = table.read(REPLICAS.name, REPLICAS.example, collector, None, |input| {
            input.scalar(values::count)
        });
        let mut is_count_known = !self.is_misspelt(REPLICAS.name);
        let replicas = match count {
            Ok(replicas) if is_count_known => replicas,
            // One replica is enough to check the other keys, which may use its number.
            Ok(_) => Some(1),
            Err(error) => {
                collector.faults.add(error);
                is_count_known = false;
                Some(1)
            }
        };

        let after = self.table_of("after", None);
        let place_of_after = after.keys.get("after").map(|setting| after.error_at(setting.key, ""));
        let mut unsuited = Vec::new();
        for index in 0..replicas.unwrap_or(1) {
            let replica = if replicas.is_some() { Some(index) } else { None };
            let Draft { spec, faults, hidden } =
                self.suited_draft(collector, replica, &mut unsuited)?;
            let is_faulty = !faults.is_empty();
            for fault in faults {
                collector.faults.add(fault);
            }
            if hidden.contains("phase") {
                collector.lacks_phases = true;
            }

            if replicas.is_some() {
                let claimed = collector.claim(&spec.name, &own.source.name);
                claimed.map_err(|why| own.error(&format!("{}: {why}", spec.name)))?;
            }
            // A faulty service is added too, so that its `after` is checked.
            collector.add(spec, place_of_after.clone()).map_err(|why| own.error(&why))?;
            if is_faulty {
                return Ok(false);
            }
        }
        Ok(is_count_known)
    }

    /// A default that makes no sense for this service is left out, and joins `unsuited`.
    fn suited_draft(
        &self,
        collector: &Collector,
        replica: Option<u32>,
        unsuited: &mut Vec<&'static str>,
    ) -> Result<Draft, ConfigError> {
        loop {
            let mut draft = self.draft(collector, replica, unsuited)?;
            if collector.variables.is_used_up() {
                return Ok(draft);
            }
            let conflicts = self.conflicts(&draft, unsuited);
            if let Some(inherited) = conflicts.iter().find(|conflict| !self.is_own(conflict.key)) {
                unsuited.push(inherited.key);
                continue;
            }

            for KeyConflict { key, why } in conflicts {
                let written = self.own.keys[key].key;
                draft.faults.push(self.own.error_at(written, why));
            }
            if draft.spec.argv.is_empty() && !draft.hidden.contains("command") {
                let message = format!("{}.command: missing", self.own.title);
                draft.faults.push(self.own.source.error(self.own.name.span().start, &message));
            }
            if !self.is_own("after") {
                let own_name = self.own.name.get_ref();
                draft.spec.after.retain(|name| !name.eq_ignore_ascii_case(own_name));
            }
            return Ok(draft);
        }
    }

    fn conflicts(&self, draft: &Draft, unsuited: &[&str]) -> Vec<KeyConflict> {
        let is_given = |key: &str| self.is_given(key) && !unsuited.contains(&key);
        let is_hidden = |key: &str| draft.hidden.contains(key);
        let mut conflicts = Vec::new();
        for key in keys::names() {
            let needs_hidden = keys::prerequisites(key).iter().any(|other| is_hidden(other));
            if !is_given(key) || is_hidden(key) || needs_hidden {
                continue;
            }
            if let Some(why) = keys::conflict(&draft.spec, key, is_given) {
                conflicts.push(KeyConflict { key, why });
            }
        }
        conflicts
    }

    fn draft(
        &self,
        collector: &Collector,
        replica: Option<u32>,
        unsuited: &[&str],
    ) -> Result<Draft, ConfigError> {
        let name = match replica {
            Some(index) => format!("{}.{index}", self.own.name),
            None => self.own.name.to_string(),
        };
        let mut spec = ServiceSpec { name, replica, ..collector.defaults.clone() };
        let scope = collector.variables.scope(replica);
        scope.charge(spec.name.len()).map_err(|error| self.own.error(&error.why))?;

        let mut faults = Vec::new();
        let mut hidden = HashSet::new();
        for key in KEYS.iter().filter(|key| !unsuited.contains(&key.name)) {
            if self.is_misspelt(key.name) || (self.may_lack_defaults && !self.is_given(key.name)) {
                hidden.insert(key.name);
                continue;
            }
            // A service's own variables add to the default ones.
            let adds_up = key.name == "env" && self.is_own("env");
            let below = if adds_up { self.defaults_for(replica) } else { None };
            for table in below.into_iter().chain([self.table_of(key.name, replica)]) {
                let set = |input: Input<'_>| (key.set)(&mut spec, input);
                if let Err(error) = table.read(key.name, key.example, collector, replica, set) {
                    faults.push(error);
                    hidden.insert(key.name);
                    if collector.variables.is_used_up() {
                        return Ok(Draft { spec, faults, hidden });
                    }
                }
            }
        }

        if self.keeps_prefix_on_errors(&spec, collector) {
            spec.outputs[Stream::Error.index()] = Destination::Prefixed(Stream::Error);
        }
        Ok(Draft { spec, faults, hidden })
    }

    /// If a service sends only its output away from a prefixed log, its errors keep the prefix.
    fn keeps_prefix_on_errors(&self, spec: &ServiceSpec, collector: &Collector) -> bool {
        let output = &spec.outputs[Stream::Output.index()];
        let is_elsewhere = matches!(output, Destination::File(_) | Destination::Discard);
        if !is_elsewhere || !self.is_own("output") || self.is_given("errors") {
            return false;
        }
        let defaults = self.defaults_for(spec.replica);
        let Some(Setting { value, .. }) = defaults.and_then(|table| table.keys.get("output"))
        else {
            return false;
        };
        // A default that the service overrides need not be valid for it.
        let input = Input { value, scope: &collector.variables.scope(spec.replica) };
        matches!(Destination::parse(input, Stream::Output), Ok(Destination::Prefixed(_)))
    }
}
