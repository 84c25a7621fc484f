//! Values as people type them, for flags, variables and the services file alike.
//! An error says what is wrong; the caller says where, and shows a good value.

use super::check::{Addresses, Check, Endpoint, Listen};
use super::policy::{InputSource, LogFormat, Restart, Rewrite, SecondSignal, ShutdownTimeout};
use super::types::Argv;
use crate::sys::streams::Stream;
use crate::types::{Pid, Signal, SignalSet, User};
use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

pub type Parsed<T> = Result<T, &'static str>;

const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Drops surrounding space, CR and a byte-order mark.
pub fn trim(typed: &[u8]) -> &[u8] {
    let unmarked = typed.strip_prefix("\u{feff}".as_bytes()).unwrap_or(typed);
    unmarked.trim_ascii()
}

/// The trimmed value in lower case.
pub fn keyword(typed: &[u8]) -> String {
    String::from_utf8_lossy(trim(typed)).to_ascii_lowercase()
}

/// Splits at the first `separator`.
pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// One or more items, separated by commas or spaces.
pub fn list<T>(typed: &[u8], parse: fn(&[u8]) -> Parsed<T>) -> Parsed<Vec<T>> {
    let items = trim(typed).split(|&byte| byte == b',' || byte.is_ascii_whitespace());
    let items: Vec<&[u8]> = items.filter(|item| !item.is_empty()).collect();
    if items.is_empty() {
        return Err("empty");
    }
    items.into_iter().map(parse).collect()
}

fn choice<T: Copy>(typed: &[u8], choices: &[(&str, T)]) -> Option<T> {
    let word = keyword(typed);
    let &(_, value) = choices.iter().find(|&&(name, _)| name == word)?;
    Some(value)
}

pub fn switch(typed: &[u8]) -> Parsed<bool> {
    match keyword(typed).as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("neither yes nor no"),
    }
}

#[derive(Clone, Copy)]
enum DurationError {
    Malformed,
    Negative,
    TooShort,
    TooLong,
}

impl DurationError {
    fn text(self) -> &'static str {
        match self {
            Self::Malformed => "not a duration",
            Self::Negative => "negative",
            Self::TooShort => "shorter than 1ms",
            Self::TooLong => "longer than 365 days",
        }
    }
}

pub fn duration(typed: &[u8]) -> Parsed<Duration> {
    read_duration(typed).map_err(DurationError::text)
}

pub fn positive_duration(typed: &[u8]) -> Parsed<Duration> {
    read_positive_duration(typed).map_err(DurationError::text)
}

fn read_duration(typed: &[u8]) -> Result<Duration, DurationError> {
    let mut text = keyword(typed);
    if text.starts_with('-') {
        return Err(DurationError::Negative);
    }

    // humantime would read "1 5s" as 15 seconds.
    let words: Vec<&str> = text.split_whitespace().collect();
    let numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let splits_number = |pair: &[&str]| pair[0].ends_with(numeric) && pair[1].starts_with(numeric);
    if text.is_empty() || words.windows(2).any(splits_number) {
        return Err(DurationError::Malformed);
    }

    if text.chars().all(numeric) {
        // humantime refuses a fraction finer than a nanosecond.
        if let Some(point) = text.find('.') {
            text.truncate(point + 10);
        }
        text.push('s');
    }
    if text.starts_with('.') {
        text.insert(0, '0');
    }

    // humantime panics on a sum within a second of overflow, which takes numbers this long.
    let whole_part = |number: &str| number.split('.').next().map_or(0, str::len);
    let mut numbers = text.split(|letter| !numeric(letter));
    if numbers.any(|number| whole_part(number) > 11) || text.len() > 64 {
        return Err(DurationError::TooLong);
    }
    match humantime::parse_duration(&text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err(DurationError::TooLong),
        Err(_) => Err(DurationError::Malformed),
    }
}

fn read_positive_duration(typed: &[u8]) -> Result<Duration, DurationError> {
    let duration = read_duration(typed)?;
    if duration.as_millis() == 0 {
        return Err(DurationError::TooShort);
    }
    Ok(duration)
}

fn or_none(
    typed: &[u8],
    read: fn(&[u8]) -> Result<Duration, DurationError>,
) -> Parsed<Option<Duration>> {
    if keyword(typed) == "none" {
        return Ok(None);
    }
    match read(typed) {
        Ok(duration) => Ok(Some(duration)),
        Err(DurationError::Malformed) => Err("neither a duration nor none"),
        Err(error) => Err(error.text()),
    }
}

pub fn start_timeout(typed: &[u8]) -> Parsed<Option<Duration>> {
    or_none(typed, read_positive_duration)
}

pub fn shutdown_timeout(typed: &[u8]) -> Parsed<ShutdownTimeout> {
    match or_none(typed, read_duration)? {
        Some(timeout) => Ok(ShutdownTimeout::After(timeout)),
        None => Ok(ShutdownTimeout::Never),
    }
}

pub fn signal(typed: &[u8]) -> Parsed<Signal> {
    let name = keyword(typed).to_ascii_uppercase();
    let signal = match name.parse() {
        Ok(number) => Signal::new(number),
        Err(_) => Signal::named(name.strip_prefix("SIG").unwrap_or(&name)),
    };
    signal.ok_or("not a signal")
}

pub fn stop_signal(typed: &[u8]) -> Parsed<Signal> {
    match signal(typed)? {
        Signal::STOP | Signal::CONT | Signal::CHLD => Err("that signal cannot end a program"),
        signal => Ok(signal),
    }
}

fn receivable_signal(typed: &[u8]) -> Parsed<Signal> {
    match signal(typed)? {
        Signal::KILL | Signal::STOP => Err("KILL and STOP cannot be caught"),
        Signal::CHLD => Err("CHLD is how lameduck learns of its children"),
        signal => Ok(signal),
    }
}

pub fn stop_on(typed: &[u8]) -> Parsed<SignalSet> {
    if keyword(typed) == "none" {
        return Ok(SignalSet::EMPTY);
    }
    let signals = list(typed, receivable_signal)?.into_iter();
    Ok(signals.fold(SignalSet::EMPTY, SignalSet::with))
}

pub fn rewrite(typed: &[u8]) -> Parsed<Rewrite> {
    let text = keyword(typed);
    let (from, to) = text.split_once(':').ok_or("not FROM:TO")?;
    Ok(Rewrite {
        from: receivable_signal(from.as_bytes())?,
        to: match to {
            "0" => None,
            _ => Some(signal(to.as_bytes())?),
        },
    })
}

pub fn second_signal(typed: &[u8]) -> Parsed<SecondSignal> {
    let choices = [("force", SecondSignal::Force), ("ignore", SecondSignal::Ignore)];
    choice(typed, &choices).ok_or("neither force nor ignore")
}

pub fn restart(typed: &[u8]) -> Parsed<Restart> {
    let choices = [
        ("never", Restart::Never),
        ("on-failure", Restart::OnFailure),
        ("always", Restart::Always),
    ];
    choice(typed, &choices).ok_or("not never, on-failure or always")
}

pub fn input(typed: &[u8]) -> Parsed<InputSource> {
    let choices =
        [("null", InputSource::Null), ("open", InputSource::Open), ("socket", InputSource::Socket)];
    choice(typed, &choices).ok_or("not null, open or socket")
}

pub fn stream(typed: &[u8]) -> Parsed<Stream> {
    choice(typed, &Stream::BOTH.map(|stream| (stream.name(), stream)))
        .ok_or("neither stdout nor stderr")
}

/// Bytes, or KB, MB or GB of 1,024 each. Both 0 and `none` are no limit.
pub fn size(typed: &[u8]) -> Parsed<Option<u64>> {
    const MALFORMED: &str = "not a size such as 500KB, 10MB or none";
    let text = keyword(typed);
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.trim_end_matches("ib").trim_end_matches('b') {
        "none" => return Ok(None),
        "" => 0,
        "k" => 10,
        "m" => 20,
        "g" => 30,
        _ => return Err(MALFORMED),
    };
    let bytes = match number.trim().parse::<f64>() {
        Ok(number) if number >= 0.0 => (number * (1u64 << shift) as f64).ceil() as u64,
        _ => return Err(MALFORMED),
    };
    Ok(if bytes == 0 { None } else { Some(bytes) })
}

pub fn count(typed: &[u8]) -> Parsed<u32> {
    keyword(typed).parse().or(Err("not a whole number from 0 up"))
}

pub fn positive_count(typed: &[u8]) -> Parsed<u32> {
    match count(typed) {
        Ok(count) if count > 0 => Ok(count),
        _ => Err("not a whole number from 1 up"),
    }
}

pub fn integer(typed: &[u8]) -> Parsed<i64> {
    keyword(typed).parse().or(Err("not a whole number"))
}

pub fn umask(typed: &[u8]) -> Parsed<u32> {
    match u32::from_str_radix(keyword(typed).trim_start_matches("0o"), 8) {
        Ok(mask) if mask <= 0o777 => Ok(mask),
        _ => Err("not an octal number up to 777"),
    }
}

pub fn pid(typed: &[u8]) -> Parsed<Pid> {
    match keyword(typed).parse() {
        Ok(number) if number > 0 => Ok(Pid(number)),
        _ => Err("not a pid"),
    }
}

/// `USER[:GROUP]`. Errors will show these names, so anything that cannot be a name is refused
/// without being shown.
pub fn user(text: &[u8]) -> Parsed<User> {
    let text = String::from_utf8_lossy(trim(text));
    let (name, group) = match text.split_once(':') {
        Some((name, group)) => (name.trim(), group.trim()),
        None => (&*text, ""),
    };
    let is_forbidden =
        |letter: char| letter.is_control() || letter.is_whitespace() || ":/=,".contains(letter);
    if name.is_empty() || name.contains(is_forbidden) || group.contains(is_forbidden) {
        return Err("not a user's name or number, with an optional group");
    }
    let group = if group.is_empty() { None } else { Some(group.into()) };
    Ok(User { name: name.into(), group })
}

pub fn name(typed: &[u8]) -> Parsed<String> {
    match trim(typed) {
        [] => Err("names no service"),
        name => Ok(String::from_utf8_lossy(name).into()),
    }
}

pub fn log_format(typed: &[u8]) -> Parsed<LogFormat> {
    let choices = [("text", LogFormat::Text), ("json", LogFormat::Json)];
    choice(typed, &choices).ok_or("neither text nor json")
}

pub fn verbosity(typed: &[u8]) -> Parsed<u8> {
    if let Ok(count) = keyword(typed).parse() {
        return Ok(count);
    }
    switch(typed).map(u8::from).or(Err("not a count"))
}

pub fn exit_code(typed: &[u8]) -> Parsed<u8> {
    keyword(typed).parse().or(Err("not a number from 0 to 255"))
}

pub fn port(typed: &[u8]) -> Parsed<u16> {
    match keyword(typed).parse() {
        Ok(port) if port != 0 => Ok(port),
        _ => Err("not a port from 1 to 65535"),
    }
}

pub fn path(typed: &[u8]) -> Parsed<PathBuf> {
    match trim(typed) {
        [] => Err("empty"),
        path => Ok(OsString::from_vec(path.to_vec()).into()),
    }
}

pub fn argv(typed: &[u8]) -> Parsed<Argv> {
    Ok(split_words(typed)?.into_iter().map(OsString::from_vec).collect())
}

/// Splits a command line into words as a shell would.
pub fn split_words(typed: &[u8]) -> Parsed<Vec<Vec<u8>>> {
    // shlex takes a line continuation between spaces for an empty word. A NUL, which no argument
    // can hold, marks each continuation so that such words can be dropped.
    let mut marked = Vec::new();
    for line in trim(typed).split_inclusive(|&byte| byte == b'\n') {
        marked.extend(line);
        if line.ends_with(b"\\\n") {
            marked.push(0);
        }
    }

    let mut words = shlex::bytes::split(&marked).ok_or("a quote is not closed")?;
    words.retain(|word| word.is_empty() || word.iter().any(|&byte| byte != 0));
    for word in &mut words {
        word.retain(|&byte| byte != 0);
    }
    if words.first().is_none_or(Vec::is_empty) {
        return Err("names no program");
    }
    Ok(words)
}

pub fn listen(typed: &[u8]) -> Parsed<Addresses> {
    let everywhere = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    addresses(&keyword(typed), everywhere)
}

/// `[IP]:PORT`, or the path of a Unix socket.
pub fn socket(typed: &[u8]) -> Parsed<Listen> {
    if let Some(path) = trim(typed).strip_prefix(b"unix:") {
        socket_path(path).map(Listen::Unix)
    } else if typed.contains(&b'/') {
        socket_path(typed).map(Listen::Unix)
    } else {
        listen(typed).map(Listen::Tcp)
    }
}

fn socket_path(typed: &[u8]) -> Parsed<PathBuf> {
    let path = path(typed.strip_prefix(b"//").unwrap_or(typed))?;
    if path.as_os_str().len() > 107 {
        return Err("a socket's path has 107 bytes at most");
    }
    Ok(path)
}

/// Any check but `notify`, which lameduck cannot run.
pub fn active_check(typed: &[u8]) -> Parsed<Check> {
    let check = check(typed)?;
    if check == Check::Notify {
        return Err("notify is only for a ready check");
    }
    Ok(check)
}

pub fn check(typed: &[u8]) -> Parsed<Check> {
    const UNKNOWN: &str = "does not start with tcp:, unix:, http:// or exec:";
    if keyword(typed) == "notify" {
        return Ok(Check::Notify);
    }
    let (scheme, rest) = split_once(trim(typed), b':').ok_or(UNKNOWN)?;
    match keyword(scheme).as_str() {
        "exec" => argv(rest).map(Check::Exec),
        "tcp" => endpoint(keyword(rest).trim_start_matches("//")).map(Check::Tcp),
        "unix" => socket_path(rest).map(Check::Unix),
        "http" => http_check(&String::from_utf8_lossy(rest.strip_prefix(b"//").ok_or(UNKNOWN)?)),
        "https" => Err("https is not supported"),
        _ => Err(UNKNOWN),
    }
}

/// What follows `exec:`.
pub fn command_of_check(typed: &[u8]) -> Option<&[u8]> {
    let (scheme, rest) = trim(typed).split_at_checked("exec".len())?;
    if !scheme.eq_ignore_ascii_case(b"exec") {
        return None;
    }
    rest.trim_ascii_start().strip_prefix(b":")
}

fn http_check(url: &str) -> Parsed<Check> {
    let url = url.split('#').next().unwrap_or(url);
    let (host, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
    if !url.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("a URL cannot hold spaces, control or non-ASCII characters");
    }
    if host.contains('@') {
        return Err("a URL cannot hold a user or a password");
    }

    let host = host.to_ascii_lowercase();
    let has_port = host.contains(':') && !host.ends_with(']');
    let with_port = if has_port { host.clone() } else { format!("{host}:80") };
    Ok(Check::Http {
        endpoint: endpoint(&with_port)?,
        host: if host.starts_with(':') { format!("localhost{host}") } else { host },
        path: if path.starts_with('/') { path.into() } else { format!("/{path}") },
    })
}

/// Both addresses, because a server told to listen on `localhost` picks either.
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Like [`addresses`], but the host may be a name.
fn endpoint(text: &str) -> Parsed<Endpoint> {
    let (host, port_text) = text.rsplit_once(':').unwrap_or(("", text));
    let is_name = host.len() <= 253
        && host.contains(|letter: char| letter.is_ascii_alphabetic())
        && host.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    if is_name && host != "localhost" {
        return Ok(Endpoint::Name(host.into(), port(port_text.as_bytes())?));
    }
    addresses(text, LOOPBACK).map(Endpoint::Addresses)
}

/// Reads `[HOST:]PORT`. With no host, returns that port on each address in `unnamed`.
fn addresses(text: &str, unnamed: [IpAddr; 2]) -> Parsed<Addresses> {
    let (host, port_text) = text.rsplit_once(':').unwrap_or(("", text));
    let port = port(port_text.as_bytes())?;
    let ips = match host.trim_start_matches('[').trim_end_matches(']') {
        "" => unnamed.to_vec(),
        "localhost" => LOOPBACK.to_vec(),
        ip => vec![ip.parse().or(Err("the host is not an IP address or localhost"))?],
    };
    Ok(ips.iter().map(|&ip| SocketAddr::new(ip, port)).collect())
}

#[cfg(test)]
mod tests;
