//! Warnings for the sections and keys that supervisord passes over in silence.

use super::ini::{DEFAULT, Ini};

const PROGRAM: &str = "command process_name numprocs numprocs_start priority autostart startsecs startretries \
    autorestart exitcodes stopsignal stopwaitsecs stopasgroup killasgroup user redirect_stderr \
    stdout_logfile stdout_logfile_maxbytes stdout_logfile_backups stdout_capture_maxbytes \
    stdout_events_enabled stdout_syslog stderr_logfile stderr_logfile_maxbytes \
    stderr_logfile_backups stderr_capture_maxbytes stderr_events_enabled stderr_syslog \
    environment directory umask serverurl";
const SUPERVISORD: &str = "logfile logfile_maxbytes logfile_backups loglevel pidfile umask nodaemon silent minfds \
    minprocs nocleanup childlogdir user directory strip_ansi environment identifier";

/// Each kind of section, and its keys. With none listed, any key is let through.
const SECTIONS: [(&str, &[&str]); 12] = [
    ("program:", &[PROGRAM]),
    ("eventlistener:", &[PROGRAM, "events buffer_size result_handler"]),
    ("fcgi-program:", &[PROGRAM, "socket socket_backlog socket_owner socket_mode"]),
    ("group:", &["programs priority"]),
    ("supervisord", &[SUPERVISORD]),
    ("include", &["files"]),
    ("unix_http_server", &[]),
    ("inet_http_server", &[]),
    ("supervisorctl", &[]),
    ("rpcinterface:", &[]),
    ("ctlplugin:", &[]),
    (DEFAULT, &[]),
];
const MAX_WARNINGS: usize = 100;

pub fn warn(ini: &Ini) {
    let warnings = ini.sections.iter().flat_map(|section| {
        let name = section.name.as_str();
        let kind = name.split_inclusive(':').next().unwrap_or(name);
        let keys = SECTIONS.iter().find(|it| it.0 == kind).map(|it| it.1);
        let of_section = match keys {
            None => Some(format!(
                "unknown section, ignored{}",
                suggestion(kind, SECTIONS.iter().map(|it| it.0))
            )),
            Some(_) => (kind == "inet_http_server")
                .then(|| "there is no web page and no XML-RPC, so nothing listens there".into()),
        };
        let known = move || keys.into_iter().flatten().flat_map(|it| it.split(' '));
        let unknown = section
            .entries
            .iter()
            .filter(move |(key, _)| known().next().is_some() && !known().any(|it| it == *key));
        let of_keys = unknown.map(move |(key, entry)| {
            // A line that was meant to continue a value may hold a secret.
            let shown = key
                .split(|it: char| !it.is_alphanumeric() && !"_-".contains(it))
                .next()
                .unwrap_or_default();
            entry.place.error(&format!(
                "[{name}] {shown}: unknown key, ignored{}",
                suggestion(key, known())
            ))
        });
        of_section
            .map(|why| section.place.error(&format!("[{name}]: {why}")))
            .into_iter()
            .chain(of_keys)
    });
    warnings.take(MAX_WARNINGS).for_each(|it| log::warn!("{it}"));
}

fn suggestion<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> String {
    let typed = String::from_iter(typed.chars().take(64)).to_lowercase();
    let likeness = known.map(|it| (strsim::jaro(&typed, it), it)).filter(|it| it.0 > 0.8);
    likeness
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(String::new(), |it| format!("; did you mean {}?", it.1.trim_end_matches(':')))
}
