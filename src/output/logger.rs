//! The log's form: one line for each record, in text or JSON, written in one call.

use super::{backlog, json_line};
use crate::config::LogFormat;
use crate::sys::streams::{self, Stream};
use crate::types::{printable, shorten};
use log::kv::{self, VisitSource};
use log::{Level, LevelFilter, Log, Metadata, Record};
use serde_json::{Value, json};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

/// JSON's escapes can double a message, and the other fields need room too.
const MAX_MESSAGE: usize = (streams::MAX_LINE - 512) / 2;

const MAX_HELD_WARNINGS: usize = 100;

static HELD_WARNINGS: Mutex<Option<Vec<String>>> = Mutex::new(None);

fn held_warnings() -> MutexGuard<'static, Option<Vec<String>>> {
    HELD_WARNINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct LogSettings {
    pub format: LogFormat,
    pub level: LevelFilter,
    /// An env_logger filter, applied on top of `level`.
    pub filter: Option<String>,
}

/// env_logger only filters, because its own writing would first allocate from the C heap, where no
/// room is kept for a stop under a memory limit.
struct Logger {
    filter: env_logger::Logger,
    format: LogFormat,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.filter.enabled(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        if let Some(warnings) = held_warnings().as_mut() {
            if record.level() <= Level::Warn && warnings.len() < MAX_HELD_WARNINGS {
                warnings.push(record.args().to_string());
            }
            return;
        }
        if self.filter.matches(record) {
            backlog::write(Stream::Error, line(self.format, record).as_bytes());
        }
    }

    fn flush(&self) {}
}

pub fn install(settings: &LogSettings) {
    let filter = env_logger::Builder::new()
        .filter_level(settings.level)
        .parse_filters(settings.filter.as_deref().unwrap_or_default())
        .build();
    log::set_max_level(filter.filter());
    let _ = log::set_boxed_logger(Box::new(Logger { filter, format: settings.format }));
}

/// Keeps a forked child from writing any more lines, which would get mixed with lameduck's own
/// lines.
pub fn hold_warnings() {
    log::set_max_level(LevelFilter::Warn);
    *held_warnings() = Some(Vec::new());
}

pub fn take_warnings() -> Vec<String> {
    held_warnings().as_mut().map(std::mem::take).unwrap_or_default()
}

/// Says why lameduck is not starting. No filter hides it.
pub fn log_fatal(format: LogFormat, message: &str) {
    let mut record = Record::builder();
    let text = line(format, &record.level(Level::Error).args(format_args!("{message}")).build());
    backlog::write(Stream::Error, text.as_bytes());
}

fn line(format: LogFormat, record: &Record<'_>) -> String {
    // Names and arguments come from other processes, and must stay text.
    let mut message = printable(&record.args().to_string());
    shorten(&mut message, MAX_MESSAGE);
    if format == LogFormat::Text {
        return format!("lameduck: {message}\n");
    }

    let mut fields = Fields {
        object: json!({
            "logger": "lameduck",
            "time": timestamp().to_string(),
            "level": record.level().as_str().to_ascii_lowercase(),
            "message": message,
        }),
    };
    let _ = record.key_values().visit(&mut fields);
    json_line(&fields.object) + "\n"
}

pub fn timestamp() -> impl std::fmt::Display {
    humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH))
}

/// Adds a record's numbers and non-empty strings to a JSON object.
struct Fields {
    object: Value,
}

impl<'a> VisitSource<'a> for Fields {
    fn visit_pair(&mut self, key: kv::Key<'a>, value: kv::Value<'a>) -> Result<(), kv::Error> {
        if let Some(number) = value.to_u64() {
            self.object[key.as_str()] = number.into();
        } else if let Some(text) = value.to_borrowed_str().filter(|text| !text.is_empty()) {
            self.object[key.as_str()] = text.into();
        }
        Ok(())
    }
}
