//! The services file. It is read from toml's spanned tree, so that each error has a line and a key.

use super::values::{self, Parsed};
use super::{DEFAULT_DRAIN_TIMEOUT, Phase, Restart, Service, ShutdownTimeout, Words};
use crate::text::hidden_cause;
use std::time::Duration;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

pub const LARGEST_FILE: usize = 1 << 20;
/// The parser takes over a kilobyte for each table, and a hostile file can name half a million.
pub const MOST_MEMORY: usize = 44 << 20;
const MOST_SERVICES: usize = 1000;
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// Each key of a service, with a good value.
const KEYS: [(&str, &str); 12] = [
    ("command", r#""redis-server --port 6380""#),
    ("phase", "-10"),
    ("once", "true"),
    ("restart", r#""on-failure""#),
    ("ready-check", r#""tcp:6380""#),
    ("start-timeout", r#""60s""#),
    ("drain", "true"),
    ("drain-timeout", r#""10s""#),
    ("stop-signal", r#""QUIT""#),
    ("shutdown-timeout", r#""5s""#),
    ("env", r#"{ PORT = "8080" }"#),
    ("workdir", r#""/srv/app""#),
];

type Key<'a> = Spanned<DeString<'a>>;

/// What is wrong, and at which byte of the file.
struct Fault {
    offset: usize,
    message: String,
}

fn fault_at(key: &Key<'_>, message: String) -> Fault {
    let offset = key.span().start;
    Fault { offset, message }
}

/// The services in `contents`, by rising phase and then in the file's order.
pub fn parse(file_name: &str, contents: &[u8]) -> Result<Vec<Service>, String> {
    if contents.len() > LARGEST_FILE {
        return Err(format!("{file_name}: larger than 1 MiB"));
    }
    let locate = |text: &[u8], Fault { offset, message }: Fault| {
        let before = text.iter().take(offset);
        let line = 1 + before.filter(|&&byte| byte == b'\n').count();
        let hidden = text
            .split(|&byte| byte == b'\n')
            .nth(line - 1)
            .map_or("", hidden_cause);
        format!("{file_name}:{line}: {message}{hidden}")
    };
    let text = str::from_utf8(contents).map_err(|error| {
        let message = "not UTF-8 text; save the file as UTF-8".into();
        let offset = error.valid_up_to();
        locate(contents, Fault { offset, message })
    })?;
    // toml would keep the CR inside a multi-line string.
    let text = text.replace("\r\n", "\n");
    read_services(&text).map_err(|fault| locate(text.as_bytes(), fault))
}

fn read_services(text: &str) -> Result<Vec<Service>, Fault> {
    let document = DeTable::parse(text).map_err(|error| syntax_fault(text, &error))?;
    let mut placed: Vec<((Phase, usize), Service)> = Vec::new();
    for (key, value) in document.get_ref() {
        let is_service = key.get_ref().eq_ignore_ascii_case("service");
        let Some(table) = value.get_ref().as_table().filter(|_| is_service) else {
            let message = format!("{key}: the file holds only [service.NAME] tables");
            return Err(fault_at(key, message));
        };
        for (name, entry) in table {
            if placed.len() == MOST_SERVICES {
                let message = format!("service.{name}: more than {MOST_SERVICES} services");
                return Err(fault_at(name, message));
            }
            if name.get_ref().is_empty()
                || placed.iter().any(|other| other.1.name == *name.get_ref())
            {
                return Err(fault_at(
                    name,
                    format!("service.{name}: the name is empty or given twice"),
                ));
            }
            let service = read_service(name, entry.get_ref())?;
            let place = (service.phase, name.span().start);
            let index = placed.partition_point(|other| other.0 < place);
            placed.insert(index, (place, service));
        }
    }
    Ok(placed.into_iter().map(|(_, service)| service).collect())
}

/// A syntax error has no key of its own, so it takes the one that its line starts with.
fn syntax_fault(text: &str, error: &toml::de::Error) -> Fault {
    let offset = error.span().map_or(0, |span| span.start);
    let before = text.get(..offset).unwrap_or(text);
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    // Anything but a known key may be a secret.
    let start = line.split('=').next().unwrap_or_default().trim();
    let key = KEYS.iter().find(|row| row.0.eq_ignore_ascii_case(start));
    let message = key.map_or(String::new(), |row| format!("{}: ", row.0)) + error.message();
    Fault { offset, message }
}

fn read_service(name: &Key<'_>, entry: &DeValue<'_>) -> Result<Service, Fault> {
    let Some(table) = entry.as_table() else {
        let message = format!("service.{name}: not a table; a service starts with [service.NAME]");
        return Err(fault_at(name, message));
    };
    let mut service = Service {
        name: name.get_ref().to_string(),
        phase: Phase::Numbered(0),
        shutdown_timeout: ShutdownTimeout::After(DEFAULT_SHUTDOWN_TIMEOUT),
        ..Service::command(Words::new())
    };
    let refuse = |key: &Key<'_>, why: &str| fault_at(key, format!("service.{name}.{key}: {why}"));
    let given = |wanted: &str| {
        let mut keys = table.keys();
        keys.find(|key| key.get_ref().eq_ignore_ascii_case(wanted))
    };
    for (key, value) in table {
        let known = KEYS
            .iter()
            .find(|row| key.get_ref().eq_ignore_ascii_case(row.0));
        let Some(&(known, example)) = known else {
            let keys = KEYS.map(|row| row.0).join(", ");
            return Err(refuse(key, &format!("unknown key; the keys are {keys}")));
        };
        if given(known) != Some(key) {
            return Err(refuse(key, "given twice"));
        }
        if let ("env", Some(variables)) = (known, value.get_ref().as_table()) {
            for (variable, value) in variables {
                let refuse =
                    |why| fault_at(variable, format!("service.{name}.{key}.{variable}: {why}"));
                service
                    .env
                    .push(read_variable(variable.get_ref(), value.get_ref()).map_err(refuse)?);
            }
            continue;
        }
        set(&mut service, known, value.get_ref())
            .map_err(|why| refuse(key, &format!("{why}; try {known} = {example}")))?;
    }
    if service.words.is_empty() {
        return Err(fault_at(name, format!("service.{name}.command: missing")));
    }
    if !service.once && given("start-timeout").is_none() {
        service.start_timeout = Some(DEFAULT_START_TIMEOUT);
    }
    match (service.once, given("ready-check"), given("restart")) {
        (true, Some(key), _) => Err(refuse(key, "a `once` step is ready when it exits 0")),
        (true, _, Some(key)) if service.restart == Restart::Always => Err(refuse(
            key,
            "a `once` step would never finish; try \"on-failure\"",
        )),
        _ => Ok(service),
    }
}

fn set(service: &mut Service, key: &str, value: &DeValue<'_>) -> Parsed<()> {
    match key {
        "command" => service.words = command(value)?,
        "phase" => service.phase = Phase::Numbered(integer(value)?),
        "once" => service.once = value.as_bool().ok_or("not true or false")?,
        "restart" => service.restart = values::restart(string(value)?.as_bytes())?,
        "ready-check" => service.ready_check = Some(values::check(string(value)?.as_bytes())?),
        "start-timeout" => service.start_timeout = values::start_timeout(&scalar(value)?)?,
        "drain" => {
            service.drain = value
                .as_bool()
                .ok_or("not true or false")?
                .then_some(service.drain.unwrap_or(DEFAULT_DRAIN_TIMEOUT))
        }
        "drain-timeout" => {
            service.drain =
                Some(values::duration(&scalar(value)?)?).filter(|_| service.drain.is_some())
        }
        "stop-signal" => service.stop_signal = Some(values::stop_signal(&scalar(value)?)?),
        "shutdown-timeout" => service.shutdown_timeout = values::shutdown_timeout(&scalar(value)?)?,
        "env" => return Err("not a table"),
        "workdir" => service.workdir = Some(values::path(string(value)?.as_bytes())?),
        _ => return Err("unknown key"),
    }
    Ok(())
}

fn string<'a>(value: &'a DeValue<'_>) -> Parsed<&'a str> {
    match value.as_str().ok_or("not a string")? {
        text if text.contains('\0') => Err("holds a NUL character"),
        text => Ok(text),
    }
}

fn integer(value: &DeValue<'_>) -> Parsed<i64> {
    let number = value.as_integer().ok_or("not a whole number")?;
    i64::from_str_radix(number.as_str(), number.radix()).or(Err("out of range"))
}

/// A string or a number, as it would be typed after a flag.
fn scalar(value: &DeValue<'_>) -> Parsed<Vec<u8>> {
    match value {
        DeValue::String(_) => string(value).map(Vec::from),
        DeValue::Integer(_) => integer(value).map(|number| number.to_string().into()),
        DeValue::Float(number) => Ok(number.as_str().into()),
        _ => Err("not a string or a number"),
    }
}

fn command(value: &DeValue<'_>) -> Parsed<Words> {
    let words = match value {
        DeValue::String(_) => return values::words(string(value)?.as_bytes()),
        DeValue::Array(words) => words,
        _ => return Err("not a string or an array of strings"),
    };
    let word = |item: &Spanned<DeValue<'_>>| match item.get_ref() {
        DeValue::String(_) => string(item.get_ref()).map(Into::into),
        _ => Err("an item is not a string"),
    };
    let words: Words = words.iter().map(word).collect::<Parsed<_>>()?;
    match words.first() {
        Some(program) if !program.is_empty() => Ok(words),
        _ => Err("names no program"),
    }
}

fn read_variable(name: &str, value: &DeValue<'_>) -> Parsed<(String, String)> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err("the name is empty or holds `=`");
    }
    let text = match value {
        DeValue::String(_) => string(value)?.into(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(switch) => switch.to_string(),
        _ => return Err("not a string, a number or a boolean"),
    };
    Ok((name.into(), text))
}
