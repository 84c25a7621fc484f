//! The log's form: one line for each record, in text or JSON, written in one call.

use super::{backlog, json_line};
use crate::config::{LogFormat, LogSettings};
use crate::sys::streams;
use crate::sys::streams::Stream;
use crate::types::text::{printable, shorten};
use log::kv::{Key, Source};
use log::{Level, Record};
use serde::Serialize;
use std::io::{self, Write};
use std::time::SystemTime;

/// JSON's escapes can double a message, and the other fields need room too.
const LONGEST_MESSAGE: usize = (streams::LONGEST_LINE - 512) / 2;

#[derive(Serialize)]
struct JsonLine<'a> {
    logger: &'a str,
    time: &'a str,
    level: &'a str,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    elapsed_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requests_cut: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<&'a str>,
}

struct Sink;

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        backlog::write(Stream::Error, line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn install(settings: &LogSettings) {
    let format = settings.format;
    let mut builder = env_logger::Builder::new();
    builder.filter_level(settings.level);
    if let Some(filter) = &settings.filter {
        builder.parse_filters(filter);
    }
    builder.format(move |out, record| out.write_all(line(format, record).as_bytes()));
    let _ = builder
        .target(env_logger::Target::Pipe(Box::new(Sink)))
        .try_init();
}

/// Says why lameduck is not starting. No filter hides it.
pub fn log_fatal(format: LogFormat, message: &str) {
    let mut record = Record::builder();
    let text = line(
        format,
        &record
            .level(Level::Error)
            .args(format_args!("{message}"))
            .build(),
    );
    backlog::write(Stream::Error, text.as_bytes());
}

fn line(format: LogFormat, record: &Record<'_>) -> String {
    // Names and arguments come from other processes, and must stay text.
    let mut message = printable(&record.args().to_string());
    shorten(&mut message, LONGEST_MESSAGE);
    if format == LogFormat::Text {
        return format!("lameduck: {message}\n");
    }
    let field = |name: &str| Source::get(record.key_values(), Key::from_str(name));
    let text = |name: &str| {
        field(name)?
            .to_borrowed_str()
            .filter(|text| !text.is_empty())
    };
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    json_line(&JsonLine {
        logger: "lameduck",
        time: &humantime::format_rfc3339_millis(now).to_string(),
        level: &record.level().as_str().to_ascii_lowercase(),
        message: &message,
        elapsed_ms: field("elapsed_ms").and_then(|value| value.to_u64()),
        outcome: text("outcome"),
        cause: text("cause"),
        service: text("service"),
        exit_code: field("exit_code").and_then(|value| value.to_u64()),
        requests_cut: field("requests_cut").and_then(|value| value.to_u64()),
    }) + "\n"
}
