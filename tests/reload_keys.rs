//! For every key, a reload from A to B ends as a start from B does.

use crate::support::http::free_port;
use crate::support::services::{order, status, status_of};
use crate::support::{Place, Run, Scratch, eventually, is_root};
use lameduck::config::keys::KEYS;
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;

/// Says what it was started with, leaves a child, and stays. `$0` tells two commands apart.
const WITNESS: &str = r#"
echo "witness $$ out"
echo "witness $$ has $0 $(pwd) $(umask) $(id -g) $HOME $V $SUPERVISOR_ENABLED $LISTEN_FDS" >&2
echo "witness $$ reads $(readlink /proc/self/fd/0 | cut -d: -f1)" >&2
[ "$0" = ends ] || exec actor catch:TERM [ default:TERM comm:child hang ] comm:witness await:TERM
"#;

/// A key, the keys of the service before and after, and whether the difference shows in a [`look`].
type Case = (&'static str, &'static str, &'static str, bool);

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("command", "", "command = ['sh', '-c', '''WITNESS''', 'other']", true),
    ("phase", "", "phase = 3", true),
    ("after", "", "after = 'keeper'", false),
    ("once", "", "once = true\nENDS", true),
    ("timezone", "ENDS\nschedule = '0 3 1 7 *'\ntimezone = 'UTC0'", "ENDS\nschedule = '0 3 1 7 *'\ntimezone = 'JST-9'", true),
    ("schedule", "", "ENDS\nschedule = '0 3 1 7 *'", true),
    ("essential", "", "essential = false", false),
    ("sets-exit-code", "essential = false", "essential = false\nsets-exit-code = true", false),
    ("server", "", "server = false", false),
    ("autostart", "", "autostart = false", true),
    ("autostart", "autostart = false", "", true),
    ("restart", "", "restart = 'always'", false),
    ("max-restarts", "restart = 'always'", "restart = 'always'\nmax-restarts = 2", false),
    ("max-failures", "restart = 'always'", "restart = 'always'\nmax-failures = 2", false),
    ("ok-exit", "", "ok-exit = 3", false),
    ("expected-exit", "", "expected-exit = 3", false),
    ("min-uptime", "", "min-uptime = '10ms'", false),
    ("start-retries", "min-uptime = '10ms'", "min-uptime = '10ms'\nstart-retries = 7", false),
    ("keep-leftovers", "", "keep-leftovers = true", false),
    ("ready-check", "", "ready-check = 'exec:true'", false),
    ("live-check", "", "live-check = 'exec:true'", false),
    ("start-timeout", "", "start-timeout = '10m'", false),
    ("listen", "listen = ':PORT'", "listen = '127.0.0.1:PORT'", true),
    ("listen", "listen = '127.0.0.1:PORT'", "listen = 'DIR/socket'", true),
    ("listen", "listen = 'DIR/socket'", "", true),
    ("listen", "listen = './socket'", "listen = 'DIR/socket'", false),
    ("listen-mode", "listen = 'DIR/socket'", "listen = 'DIR/socket'\nlisten-mode = '600'", true),
    ("listen-mode", "listen = 'DIR/socket'\nlisten-mode = '600'", "listen = 'DIR/socket'", true),
    ("listen-owner", "listen = 'DIR/socket'", "listen = 'DIR/socket'\nlisten-owner = 'USER'", false),
    ("listen-owner", "listen = 'DIR/socket'\nlisten-owner = 'USER'", "listen = 'DIR/socket'", false),
    ("drain", "", "drain = true", false),
    ("drain-timeout", "drain = true", "drain = true\ndrain-timeout = '2s'", false),
    ("stop-signal", "", "stop-signal = 'HUP'", true),
    ("whole-group", "", "whole-group = true", true),
    ("shutdown-timeout", "", "shutdown-timeout = '10m'", false),
    ("user", "", "user = 'USER'", false),
    ("keep-home", "user = 'USER'", "user = 'USER'\nkeep-home = true", false),
    ("separate-streams", "", "separate-streams = true", false),
    ("supervisor-env", "", "supervisor-env = true", true),
    ("input", "", "input = 'open'", true),
    ("umask", "umask = '022'", "umask = '077'", true),
    ("output", "", "output = 'prefixed'", true),
    ("output", "output = 'DIR/a.log'", "output = 'DIR/b.log'", true),
    ("output", "output = 'DIR/a.log'", "", true),
    ("errors", "", "errors = 'DIR/b.log'", true),
    ("log-events", "output = 'prefixed'", "output = 'prefixed'\nlog-events = 'stdout'", false),
    ("events", "", "events = 'TICK_3600'", true),
    ("print-results", "events = 'TICK_3600'", "events = 'TICK_3600'\nprint-results = true", false),
    ("event-buffer", "events = 'TICK_3600'", "events = 'TICK_3600'\nevent-buffer = 3", false),
    ("env", "env.V = 'old'", "env.V = 'new'", true),
    ("env-file", "", "env-file = 'DIR/env'", true),
    ("workdir", "", "workdir = '/'", true),
];

/// Some user that this test may run a service as.
fn user() -> String {
    if is_root() {
        // Another user may not be able to reach the actor.
        return "0:65534".into();
    }
    format!("{}:{}", nix::unistd::getuid(), nix::unistd::getgid())
}

fn write_file(scratch: &Scratch, keys: &str, port: u16) {
    let mut keys = keys.replace("ENDS", "command = ['sh', '-c', '''WITNESS''', 'ends']");
    if !keys.contains("command =") {
        keys += "\ncommand = ['sh', '-c', '''WITNESS''', 'stays']";
    }
    let keys = keys
        .replace("PORT", &port.to_string())
        .replace("USER", &user())
        .replace("DIR", scratch.path("").to_str().unwrap())
        .replace("WITNESS", WITNESS);
    let keeper = "[service.keeper]\ncommand = 'actor catch:TERM up await:TERM'";
    scratch.write("services", format!("{keeper}\n[service.subject]\n{keys}\n"));
}

fn start(keys: &str, port: u16) -> Run {
    let scratch = Scratch::new();
    scratch.write("env", "V=from a file");
    write_file(&scratch, keys, port);
    let mut run = scratch.run(Place::Wrapper, "lameduck --config services");
    run.up("actor");
    await_settled(&run);
    run
}

fn await_settled(run: &Run) {
    eventually("the subject has settled", || {
        let subject = status_of(run, "subject");
        let processes = subject["processes"].as_array().unwrap();
        let has = |name: &str| processes.iter().any(|process| process["name"] == name);
        match subject["state"].as_str().unwrap() {
            "ready" => has("witness") && has("child"),
            state => ["done", "scheduled", "stopped"].contains(&state),
        }
    });
}

/// A connection would show the same, but would hold up the stop.
fn addresses_listening_on(port: u16) -> Vec<String> {
    let read =
        |name: &str| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    let tables = read("tcp") + &read("tcp6");
    let rows = tables.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    let listening = rows.filter(|row| row[1].ends_with(&format!(":{port:04X}")) && row[3] == "0A");
    std::collections::BTreeSet::from_iter(listening.map(|row| row[1].to_owned()))
        .into_iter()
        .collect()
}

/// All that can be seen of the subject and of its stop, without pids and paths.
fn look(mut run: Run, port: u16) -> Value {
    let scratch = run.scratch().clone();
    let subject = status_of(&run, "subject");
    let mut processes: Vec<Value> = subject["processes"].as_array().unwrap().clone();
    for process in &mut processes {
        *process = json!([process["name"], process["signal"], process["when"]]);
    }
    let socket = std::fs::metadata(scratch.path("socket")).ok();
    let mut seen = json!({
        "whole": status(&run, Place::Wrapper)["state"],
        "subject": [subject["state"], subject["phase"], subject["needs"], subject["next_run"]],
        "processes": processes,
        "socket": socket.map(|file| [file.mode(), file.uid(), file.gid()]),
        "bound": addresses_listening_on(port),
    });
    run.signal("TERM");
    seen["exit code"] = run.finish().code().into();
    let log = |name: &str| std::fs::read_to_string(scratch.path(name)).unwrap_or_default();
    let tag = format!("witness {} ", subject["pid"]);
    for (place, text) in [("own", run.lines.join("\n")), ("a", log("a.log")), ("b", log("b.log"))] {
        let text = text.replace(scratch.path("").to_str().unwrap().trim_end_matches('/'), "DIR");
        let of_last_run = text.lines().filter(|line| line.contains(&tag));
        let mut lines: Vec<String> = of_last_run.map(|line| line.replace(&tag, "")).collect();
        lines.sort();
        seen[place] = lines.into();
    }
    seen
}

fn compare(&(key, before, after, shows): &Case) {
    let port = free_port();
    let fresh = look(start(after, port), port);
    if shows {
        assert_ne!(look(start(before, port), port), fresh, "{key} makes no difference");
    }
    let run = start(before, port);
    write_file(run.scratch(), after, port);
    let mut plan = order(&run, "--reload --explain --json");
    let plan: Value = serde_json::from_str(&plan.exits(0).lines[0]).unwrap();
    assert!(plan["services"][0]["keys"].as_array().unwrap().contains(&key.into()), "{key}: {plan}");
    order(&run, "--reload").exits(0);
    assert_eq!(order(&run, "--reload --explain").exits(0).lines, ["nothing has changed"], "{key}");
    await_settled(&run);
    assert_eq!(look(run, port), fresh, "{key}: from {before:?} to {after:?}");
}

#[test]
fn every_key_has_a_case() {
    for key in KEYS {
        assert!(CASES.iter().any(|case| case.0 == key.name), "{} has no case", key.name);
    }
}

#[test]
fn a_reload_ends_as_a_fresh_start_does() {
    std::thread::scope(|scope| {
        for share in CASES.chunks(CASES.len().div_ceil(6)) {
            scope.spawn(|| share.iter().for_each(compare));
        }
    });
}
