//! Warnings for the sections and keys that have no effect.

use super::ini::{DEFAULT, Ini, Section};
use crate::config::error::ConfigError;

const PROGRAM: &str = "command process_name numprocs numprocs_start priority autostart startsecs startretries \
    autorestart exitcodes stopsignal stopwaitsecs stopasgroup killasgroup user redirect_stderr \
    stdout_logfile stdout_logfile_maxbytes stdout_logfile_backups stdout_capture_maxbytes \
    stdout_events_enabled stdout_syslog stderr_logfile stderr_logfile_maxbytes \
    stderr_logfile_backups stderr_capture_maxbytes stderr_events_enabled stderr_syslog \
    environment directory umask serverurl";
/// supervisord-dependent-startup reads these keys from the same file.
const OF_PLUG_INS: &str =
    "dependent_startup dependent_startup_wait_for dependent_startup_inherit_priority";
const SUPERVISORD: &str = "logfile logfile_maxbytes logfile_backups loglevel pidfile umask nodaemon silent minfds \
    minprocs nocleanup childlogdir user directory strip_ansi environment identifier";

/// A kind of section.
struct Kind {
    name: &'static str,
    /// Lists of keys, with spaces between. With no list, any key is let through.
    keys: &'static [&'static str],
}

const KINDS: [Kind; 12] = [
    Kind { name: "program:", keys: &[PROGRAM, OF_PLUG_INS] },
    Kind {
        name: "eventlistener:",
        keys: &[PROGRAM, OF_PLUG_INS, "events buffer_size result_handler"],
    },
    Kind {
        name: "fcgi-program:",
        keys: &[PROGRAM, OF_PLUG_INS, "socket socket_backlog socket_owner socket_mode"],
    },
    Kind { name: "group:", keys: &["programs priority"] },
    Kind { name: "supervisord", keys: &[SUPERVISORD] },
    Kind { name: "include", keys: &["files"] },
    Kind { name: "unix_http_server", keys: &["file chmod chown username password"] },
    Kind { name: "inet_http_server", keys: &["port username password"] },
    Kind { name: "supervisorctl", keys: &[] },
    Kind { name: "rpcinterface:", keys: &[] },
    Kind { name: "ctlplugin:", keys: &[] },
    Kind { name: DEFAULT, keys: &[] },
];
const MAX_WARNINGS: usize = 100;
const MAIN_INTERFACE: &str = "supervisor.rpcinterface:make_main_rpcinterface";

pub fn warn(ini: &Ini) {
    for warning in ini.sections.iter().flat_map(warnings).take(MAX_WARNINGS) {
        log::warn!("{warning}");
    }
}

fn warnings(section: &Section) -> Vec<ConfigError> {
    let name = section.name.as_str();
    let about_section = |why: &str| vec![section.place.error(&format!("[{name}]: {why}"))];
    let kind = name.split_inclusive(':').next().unwrap_or(name);
    // The sections of the servers may have a name, or none.
    let kind = if kind.ends_with("_http_server:") { kind.trim_end_matches(':') } else { kind };
    let Some(Kind { keys, .. }) = KINDS.iter().find(|known| known.name == kind) else {
        let kinds = KINDS.iter().map(|known| known.name);
        return about_section(&format!("unknown section, ignored{}", suggestion(kind, kinds)));
    };

    let factory = section.entries.get("supervisor.rpcinterface_factory");
    let is_main_interface = factory.is_none_or(|entry| entry.value == MAIN_INTERFACE);
    if kind == "ctlplugin:" || (kind == "rpcinterface:" && !is_main_interface) {
        return about_section("this extension is Python, and is not run");
    }

    let known = || keys.iter().flat_map(|keys| keys.split(' '));
    let is_unknown = |key: &str| !keys.is_empty() && !known().any(|known| known == key);
    let mut warnings = Vec::new();
    let unknown = section.entries.iter().filter(|(key, _)| is_unknown(key));
    for (key, entry) in unknown.take(MAX_WARNINGS) {
        // Only the first word is shown: a line meant to continue a value may hold a secret.
        let mut words =
            key.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
        let shown = words.next().unwrap_or_default();
        let message = format!("[{name}] {shown}: unknown key, ignored{}", suggestion(key, known()));
        warnings.push(entry.place.error(&message));
    }
    warnings
}

fn suggestion<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> String {
    let typed = String::from_iter(typed.chars().take(64)).to_lowercase();
    let likeness = |name: &str| strsim::jaro(&typed, name);
    let closest = known
        .filter(|name| likeness(name) > 0.8)
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
    match closest {
        Some(name) => format!("; did you mean {}?", name.trim_end_matches(':')),
        None => String::new(),
    }
}
