//! One `[service.NAME]` table, and the services that it stands for.

use crate::config::error::{ConfigError, Key, fault_at};
use crate::config::interpolate as variables;
use crate::config::interpolate::{Read, Template, Word};
use crate::config::{
    Argv, Check, DEFAULT_DRAIN_TIMEOUT, DEFAULT_START_TIMEOUT, Phase, Restart, Service,
    ShutdownTimeout, values,
};
use crate::types::process::User;
use std::cell::Cell;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use toml::de::{DeTable, DeValue};

pub const MOST_SERVICES: usize = 1000;

/// What a file's meaning depends on.
pub struct Context<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
    pub find_user: &'a dyn Fn(&[u8]) -> Result<User, String>,
    pub user: Option<User>,
    pub shutdown_timeout: ShutdownTimeout,
}

/// Each key, with a good value, in the order in which they are read.
const KEYS: [(&str, &str); 18] = [
    ("enabled", r#""${{RUN_WORKER:-false}}""#),
    ("replicas", "2"),
    ("command", r#""redis-server --port 6380""#),
    ("phase", "-10"),
    ("once", "true"),
    ("restart", r#""on-failure""#),
    ("max-restarts", "5"),
    ("ready-check", r#""tcp:6380""#),
    ("live-check", r#""http://localhost:8000/health""#),
    ("start-timeout", r#""60s""#),
    ("drain", "true"),
    ("drain-timeout", r#""10s""#),
    ("stop-signal", r#""QUIT""#),
    ("shutdown-timeout", r#""5s""#),
    ("user", r#""www-data""#),
    ("output", r#""prefixed""#),
    ("env", r#"{ PORT = "8080" }"#),
    ("workdir", r#""/srv/app""#),
];
const UNEXPANDED: &str =
    "no shell runs here, so $NAME stays as it is; for a variable write ${{NAME}}";

pub fn known_key(typed: &str) -> Option<(&'static str, &'static str)> {
    KEYS.into_iter()
        .find(|row| row.0.eq_ignore_ascii_case(typed))
}

pub struct Entry<'a> {
    pub name: &'a Key<'a>,
    table: &'a DeTable<'a>,
    context: &'a Context<'a>,
}

impl<'a> Entry<'a> {
    /// Checks the keys, but not yet their values.
    pub fn new(
        name: &'a Key<'a>,
        value: &'a DeValue<'a>,
        context: &'a Context<'a>,
    ) -> Result<Self, ConfigError> {
        let not_table =
            || format!("service.{name}: not a table; a service starts with [service.NAME]");
        let table = value
            .as_table()
            .ok_or_else(|| fault_at(name, not_table()))?;
        let entry = Self {
            name,
            table,
            context,
        };
        for key in table.keys() {
            let Some((known, _)) = known_key(key.get_ref()) else {
                let keys = KEYS.map(|row| row.0).join(", ");
                return Err(entry.fault(key, &format!("unknown key; the keys are {keys}")));
            };
            if entry.given(known).map(|given| given.0) != Some(key) {
                return Err(entry.fault(key, "given twice"));
            }
        }
        Ok(entry)
    }

    fn fault(&self, key: &Key<'_>, why: &str) -> ConfigError {
        fault_at(key, format!("service.{}.{key}: {why}", self.name))
    }

    fn given(&self, wanted: &str) -> Option<(&Key<'a>, &DeValue<'a>)> {
        let found = self
            .table
            .iter()
            .find(|(key, _)| key.get_ref().eq_ignore_ascii_case(wanted));
        found.map(|(key, value)| (key, value.get_ref()))
    }

    /// A service that is not enabled is read no further, since its variables may not be set.
    pub fn services(&self, warn: &dyn Fn(ConfigError)) -> Result<Vec<Service>, ConfigError> {
        let (mut is_enabled, mut replicas) = (true, None);
        self.read(&KEYS[..2], None, warn, &mut |key, value| {
            match key {
                "enabled" => is_enabled = value.switch()?,
                _ if is_enabled => replicas = Some(value.count()?),
                _ => {}
            }
            Ok(())
        })?;
        let count = if is_enabled {
            replicas.unwrap_or(1).min(MOST_SERVICES as u32 + 1)
        } else {
            0
        };
        let warn_once = |index: u32| {
            move |doubt: ConfigError| {
                if index == 0 {
                    warn(doubt)
                }
            }
        };
        let service = |index: u32| self.service(replicas.map(|_| index), &warn_once(index));
        (0..count).map(service).collect()
    }

    fn read(
        &self,
        keys: &[(&str, &str)],
        replica: Option<u32>,
        warn: &dyn Fn(ConfigError),
        accept: &mut dyn FnMut(&str, &Value<'_>) -> Read<()>,
    ) -> Result<(), ConfigError> {
        for &(known, example) in keys {
            let Some((key, toml)) = self.given(known) else {
                continue;
            };
            let value = Value {
                toml,
                context: self.context,
                replica,
                has_dollar_name: &Cell::new(false),
            };
            accept(known, &value).map_err(|why| match why.split_once("${{").is_some() {
                true => self.fault(key, &why),
                false => self.fault(key, &format!("{why}; try {known} = {example}")),
            })?;
            if value.has_dollar_name.get() {
                warn(self.fault(key, UNEXPANDED));
            }
        }
        Ok(())
    }

    fn service(
        &self,
        replica: Option<u32>,
        warn: &dyn Fn(ConfigError),
    ) -> Result<Service, ConfigError> {
        let name = self.name.get_ref();
        let mut service = Service {
            name: replica.map_or(name.to_string(), |index| format!("{name}.{index}")),
            is_replica: replica.is_some(),
            phase: Phase::Numbered(0),
            shutdown_timeout: self.context.shutdown_timeout,
            user: self.context.user.clone(),
            env: Vec::from_iter(replica.map(|index| ("REPLICA".into(), index.to_string().into()))),
            ..Service::command(Argv::new())
        };
        self.read(&KEYS[2..], replica, warn, &mut |key, value| {
            set(&mut service, key, value)
        })?;
        if !service.once && self.given("start-timeout").is_none() {
            service.start_timeout = Some(DEFAULT_START_TIMEOUT);
        }
        for (key, is_wrong, why) in [
            (
                "ready-check",
                service.once,
                "a `once` step is ready when it exits 0",
            ),
            (
                "live-check",
                service.once,
                "a `once` step is bounded by its start-timeout",
            ),
            (
                "restart",
                service.once && service.restart == Restart::Always,
                "a `once` step would never finish; try \"on-failure\"",
            ),
            (
                "max-restarts",
                service.restart == Restart::Never,
                "it is never restarted; add restart = \"on-failure\"",
            ),
            (
                "drain-timeout",
                self.given("drain").is_none(),
                "it has no drain; add drain = true",
            ),
        ] {
            if let Some((key, _)) = self.given(key).filter(|_| is_wrong) {
                return Err(self.fault(key, why));
            }
        }
        match service.words.is_empty() {
            true => Err(fault_at(
                self.name,
                format!("service.{name}.command: missing"),
            )),
            false => Ok(service),
        }
    }
}

fn set(service: &mut Service, key: &str, value: &Value<'_>) -> Read<()> {
    match key {
        "command" => service.words = value.command()?,
        "phase" => service.phase = Phase::Numbered(value.integer()?),
        "once" => service.once = value.toml.as_bool().ok_or("not true or false")?,
        "restart" => service.restart = values::restart(&value.text()?)?,
        "max-restarts" => service.max_restarts = Some(value.count()?),
        "ready-check" => service.ready_check = Some(value.check(values::check)?),
        "live-check" => service.live_check = Some(value.check(values::active_check)?),
        "start-timeout" => service.start_timeout = values::start_timeout(&value.scalar()?)?,
        "drain" => service.drain = value.switch()?.then_some(DEFAULT_DRAIN_TIMEOUT),
        "drain-timeout" => {
            service.drain = service.drain.and(Some(values::duration(&value.scalar()?)?))
        }
        "stop-signal" => service.stop_signal = Some(values::stop_signal(&value.scalar()?)?),
        "shutdown-timeout" => {
            service.shutdown_timeout = values::shutdown_timeout(&value.scalar()?)?
        }
        "user" => service.user = Some((value.context.find_user)(values::trim(&value.scalar()?))?),
        "output" => service.is_prefixed = values::is_prefixed(&value.text()?)?,
        "env" => service.env.extend(value.variables()?),
        _ => service.workdir = Some(values::path(&value.text()?)?),
    }
    Ok(())
}

/// A key's value, with what fills in its variables.
#[derive(Clone, Copy)]
struct Value<'a> {
    toml: &'a DeValue<'a>,
    context: &'a Context<'a>,
    replica: Option<u32>,
    has_dollar_name: &'a Cell<bool>,
}

impl Value<'_> {
    fn lookup(&self, name: &str) -> Option<OsString> {
        let replica = self.replica.filter(|_| name == "REPLICA");
        replica
            .map(|it| it.to_string().into())
            .or_else(|| (self.context.variable)(name))
    }

    fn template(&self) -> Read<Template<'_>> {
        match self.toml.as_str().ok_or("not a string")? {
            text if text.contains('\0') => Err("holds a NUL character".into()),
            text => Ok(Template::new(text)),
        }
    }

    fn word(&self) -> Read<Word> {
        self.template()?.fill(&|name| self.lookup(name))
    }

    fn text(&self) -> Read<Vec<u8>> {
        let word = self.word()?;
        self.has_dollar_name
            .set(self.has_dollar_name.get() || word.has_dollar_name);
        Ok(word.text)
    }

    fn integer(&self) -> Read<i64> {
        let number = self.toml.as_integer().ok_or("not a whole number")?;
        Ok(i64::from_str_radix(number.as_str(), number.radix()).or(Err("out of range"))?)
    }

    /// A string or a number, as it would be typed after a flag.
    fn scalar(&self) -> Read<Vec<u8>> {
        match self.toml {
            DeValue::String(_) => self.text(),
            DeValue::Integer(_) => Ok(self.integer()?.to_string().into()),
            DeValue::Float(number) => Ok(number.as_str().into()),
            _ => Err("not a string or a number".into()),
        }
    }

    fn switch(&self) -> Read<bool> {
        let by_text = || Ok(values::switch(&self.scalar()?)?);
        self.toml.as_bool().map_or_else(by_text, Ok)
    }

    fn count(&self) -> Read<u32> {
        Ok(values::count(&self.scalar()?)?)
    }

    fn finish(&self, words: Vec<Word>) -> Read<Argv> {
        let (words, has_dollar_name) = variables::command(words)?;
        self.has_dollar_name.set(has_dollar_name);
        Ok(words)
    }

    fn command(&self) -> Read<Argv> {
        self.finish(match self.toml {
            DeValue::String(_) => {
                let template = self.template()?;
                template.split(template.marked(), &|name| self.lookup(name))?
            }
            DeValue::Array(items) => {
                let word = |toml: &DeValue<'_>| Value { toml, ..*self }.word();
                items
                    .iter()
                    .map(|item| word(item.get_ref()))
                    .collect::<Read<_>>()?
            }
            _ => return Err("not a string or an array of strings".into()),
        })
    }

    fn check(&self, parse: fn(&[u8]) -> values::Parsed<Check>) -> Read<Check> {
        let template = self.template()?;
        match values::command_of_check(template.marked()) {
            Some(marked) => self
                .finish(template.split(marked, &|name| self.lookup(name))?)
                .map(Check::Exec),
            None => match parse(&self.text()?)? {
                Check::Exec(_) => {
                    Err("a variable cannot make a command; write exec: before ${{...}}".into())
                }
                check => Ok(check),
            },
        }
    }

    fn variables(&self) -> Read<Vec<(String, OsString)>> {
        let mut variables = Vec::new();
        for (name, toml) in self.toml.as_table().ok_or("not a table")? {
            let (name, toml) = (name.get_ref(), toml.get_ref());
            let text = match toml {
                _ if name.is_empty() || name.contains(['=', '\0']) => {
                    return Err("a name is empty or holds `=`".into());
                }
                DeValue::String(_) => Value { toml, ..*self }.text()?,
                DeValue::Integer(number) => number.to_string().into(),
                DeValue::Float(number) => number.to_string().into(),
                DeValue::Boolean(switch) => switch.to_string().into(),
                _ => return Err(format!("{name} is not a string, a number or a boolean").into()),
            };
            variables.push((name.to_string(), OsString::from_vec(text)));
        }
        Ok(variables)
    }
}
