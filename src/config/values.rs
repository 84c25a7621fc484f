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

const MALFORMED: &str = "not a duration";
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
    choices.iter().find(|it| it.0 == word).map(|it| it.1)
}

pub fn switch(typed: &[u8]) -> Parsed<bool> {
    match keyword(typed).as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("neither yes nor no"),
    }
}

pub fn duration(typed: &[u8]) -> Parsed<Duration> {
    const TOO_LONG: &str = "longer than 365 days";
    let mut text = keyword(typed);
    if text.starts_with('-') {
        return Err("negative");
    }
    // humantime would read "1 5s" as 15 seconds.
    let words: Vec<&str> = text.split_whitespace().collect();
    let numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let splits_number = |pair: &[&str]| pair[0].ends_with(numeric) && pair[1].starts_with(numeric);
    if text.is_empty() || words.windows(2).any(splits_number) {
        return Err(MALFORMED);
    }
    if text.chars().all(numeric) {
        // humantime refuses a fraction finer than a nanosecond.
        text.truncate(text.find('.').map_or(usize::MAX, |point| point + 10));
        text.push('s');
    }
    if text.starts_with('.') {
        text.insert(0, '0');
    }
    // humantime panics on a sum within a second of overflow, which takes numbers this long.
    let whole_part = |number: &str| number.split('.').next().map_or(0, str::len);
    if text.split(|c| !numeric(c)).any(|n| whole_part(n) > 11) || text.len() > 64 {
        return Err(TOO_LONG);
    }
    match humantime::parse_duration(&text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err(TOO_LONG),
        Err(_) => Err(MALFORMED),
    }
}

pub fn positive_duration(typed: &[u8]) -> Parsed<Duration> {
    let long_enough = |duration: &Duration| duration.as_millis() > 0;
    Some(duration(typed)?).filter(long_enough).ok_or("shorter than 1ms")
}

fn or_none(typed: &[u8], parse: fn(&[u8]) -> Parsed<Duration>) -> Parsed<Option<Duration>> {
    match parse(typed) {
        _ if keyword(typed) == "none" => Ok(None),
        Err(MALFORMED) => Err("neither a duration nor none"),
        parsed => parsed.map(Some),
    }
}

pub fn start_timeout(typed: &[u8]) -> Parsed<Option<Duration>> {
    or_none(typed, positive_duration)
}

pub fn shutdown_timeout(typed: &[u8]) -> Parsed<ShutdownTimeout> {
    Ok(or_none(typed, duration)?.map_or(ShutdownTimeout::Never, ShutdownTimeout::After))
}

pub fn signal(typed: &[u8]) -> Parsed<Signal> {
    let name = keyword(typed).to_ascii_uppercase();
    match name.parse() {
        Ok(number) => Signal::new(number),
        Err(_) => Signal::named(name.strip_prefix("SIG").unwrap_or(&name)),
    }
    .ok_or("not a signal")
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
    choice(typed, &Stream::BOTH.map(|it| (it.name(), it))).ok_or("neither stdout nor stderr")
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
    let number = number.trim().parse::<f64>().ok().filter(|it| *it >= 0.0).ok_or(MALFORMED)?;
    Ok(Some((number * (1u64 << shift) as f64).ceil() as u64).filter(|&it| it > 0))
}

pub fn count(typed: &[u8]) -> Parsed<u32> {
    keyword(typed).parse().or(Err("not a whole number from 0 up"))
}

pub fn positive_count(typed: &[u8]) -> Parsed<u32> {
    count(typed).ok().filter(|&it| it > 0).ok_or("not a whole number from 1 up")
}

pub fn integer(typed: &[u8]) -> Parsed<i64> {
    keyword(typed).parse().or(Err("not a whole number"))
}

pub fn umask(typed: &[u8]) -> Parsed<u32> {
    let mask = u32::from_str_radix(keyword(typed).trim_start_matches("0o"), 8).ok();
    mask.filter(|&it| it <= 0o777).ok_or("not an octal number up to 777")
}

pub fn pid(typed: &[u8]) -> Parsed<Pid> {
    let number = keyword(typed).parse().ok().filter(|&number| number > 0);
    number.map(Pid).ok_or("not a pid")
}

/// `USER[:GROUP]`. Errors will show these names, so anything that cannot be one is refused unseen.
pub fn user(text: &[u8]) -> Parsed<User> {
    let text = String::from_utf8_lossy(trim(text));
    let (name, group) = text.split_once(':').map_or((&*text, ""), |it| (it.0.trim(), it.1.trim()));
    let is_name = |text: &str| {
        !text.contains(|it: char| it.is_control() || it.is_whitespace() || ":/=,".contains(it))
    };
    if name.is_empty() || !is_name(name) || !is_name(group) {
        return Err("not a user's name or number, with an optional group");
    }
    Ok(User { name: name.into(), group: (!group.is_empty()).then(|| group.into()) })
}

pub fn name(typed: &[u8]) -> Parsed<String> {
    let name = Some(trim(typed)).filter(|name| !name.is_empty());
    Ok(String::from_utf8_lossy(name.ok_or("names no service")?).into())
}

pub fn name_and_signal(typed: &[u8]) -> Parsed<(String, Signal)> {
    let colon = typed.iter().rposition(|&byte| byte == b':');
    let colon = colon.ok_or("not NAME:SIGNAL")?;
    Ok((name(&typed[..colon])?, signal(&typed[colon + 1..])?))
}

pub fn log_format(typed: &[u8]) -> Parsed<LogFormat> {
    let choices = [("text", LogFormat::Text), ("json", LogFormat::Json)];
    choice(typed, &choices).ok_or("neither text nor json")
}

pub fn verbosity(typed: &[u8]) -> Parsed<u8> {
    let count = keyword(typed).parse().or(switch(typed).map(u8::from));
    count.or(Err("not a count"))
}

pub fn exit_code(typed: &[u8]) -> Parsed<u8> {
    keyword(typed).parse().or(Err("not a number from 0 to 255"))
}

pub fn port(typed: &[u8]) -> Parsed<u16> {
    let port = keyword(typed).parse().ok().filter(|&port| port != 0);
    port.ok_or("not a port from 1 to 65535")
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
        marked.extend(line.ends_with(b"\\\n").then_some(0));
    }
    let mut words = shlex::bytes::split(&marked).ok_or("a quote is not closed")?;
    words.retain(|word| word.is_empty() || word.iter().any(|&byte| byte != 0));
    words.iter_mut().for_each(|word| word.retain(|&byte| byte != 0));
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
    match trim(typed).strip_prefix(b"unix:").or(Some(typed).filter(|it| it.contains(&b'/'))) {
        Some(typed) => socket_path(typed).map(Listen::Unix),
        None => listen(typed).map(Listen::Tcp),
    }
}

fn socket_path(typed: &[u8]) -> Parsed<PathBuf> {
    let path = path(typed.strip_prefix(b"//").unwrap_or(typed))?;
    Some(path)
        .filter(|it| it.as_os_str().len() < 108)
        .ok_or("a socket's path has 107 bytes at most")
}

/// Any check but `notify`, which lameduck cannot run.
pub fn active_check(typed: &[u8]) -> Parsed<Check> {
    let is_active = |check: &Check| *check != Check::Notify;
    Some(check(typed)?).filter(is_active).ok_or("notify is only for a ready check")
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
    let command = rest.trim_ascii_start().strip_prefix(b":");
    command.filter(|_| scheme.eq_ignore_ascii_case(b"exec"))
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
    let with_port = format!("{host}{}", if has_port { "" } else { ":80" });
    let endpoint = endpoint(&with_port)?;
    let named_host = if host.starts_with(':') { "localhost" } else { "" };
    Ok(Check::Http {
        endpoint,
        host: format!("{named_host}{host}"),
        path: format!("{}{path}", if path.starts_with('/') { "" } else { "/" }),
    })
}

/// Both, because a server told to listen on `localhost` picks either.
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Like [`addresses`], but the host may be a name.
fn endpoint(text: &str) -> Parsed<Endpoint> {
    let (host, port_text) = text.rsplit_once(':').unwrap_or(("", text));
    let is_name = host.len() <= 253
        && host.contains(|it: char| it.is_ascii_alphabetic())
        && host.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
    if is_name && host != "localhost" {
        return Ok(Endpoint::Name(host.into(), port(port_text.as_bytes())?));
    }
    addresses(text, LOOPBACK).map(Endpoint::Addresses)
}

/// Reads `[HOST:]PORT`. With no host it is each of `unnamed`.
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
