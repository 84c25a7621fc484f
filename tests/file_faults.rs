//! A services file with several faults: each is reported, and none causes another.

use crate::reload::{daemon, reload, running};
use crate::support::{Place, Scratch};
use lameduck::compat::supervisord::file::Role;
use lameduck::config::load;
use lameduck::config::load::Format;

/// The faults of these files, without their folder.
fn faults_of_files(files: &[(&str, &str)], is_supervisord: bool) -> Vec<String> {
    let scratch = Scratch::new();
    let mut paths = Vec::new();
    for (name, text) in files {
        paths.push(scratch.write(name, text).path(name));
    }
    let lines =
        load::files(&paths, None, is_supervisord.then_some(Format::Supervisord(Role::Server)))
            .err()
            .expect("no fault")
            .lines();
    lines.iter().map(|line| line.replace(scratch.path("").to_str().unwrap(), "")).collect()
}

fn faults(text: &str) -> Vec<String> {
    faults_of_files(&[("a", text)], false)
}

#[track_caller]
fn assert_starts(lines: &[String], starts: &[&str]) {
    assert_eq!(lines.len(), starts.len(), "{lines:#?}");
    for (line, start) in lines.iter().zip(starts) {
        assert!(line.starts_with(start), "{start}: {lines:#?}");
    }
}

#[test]
fn an_unknown_key_gets_the_one_that_was_meant() {
    for (typed, advice) in [
        ("ready_check", "did you mean ready-check?"),
        ("StopSignal", "did you mean stop-signal?"),
        ("restrat", "did you mean restart?"),
        ("replica", "did you mean replicas?"),
        ("depends_on", "did you mean after?"),
        ("colour", "see man lameduck-services"),
    ] {
        let lines = faults(&format!("[service.a]\ncommand = 'x'\n{typed} = 1"));
        assert_eq!(lines, [format!("a:3: service.a.{typed}: unknown key; {advice}")]);
    }
    let lines = faults("[service.a]\ncommand = 'x'\noutput = { file = 'f', max_size = 1 }");
    assert_eq!(lines, ["a:3: service.a.output: unknown key max_size; did you mean max-size?"]);
}

#[test]
fn all_come_at_once_in_the_order_of_files_and_lines() {
    let first = "[service.a]\nafter = ['x', 'c', 'y']\nrestart = 'often'\numask = 9\n\
                 [service.b]\ndrain-timeout = 1\nstart-retries = 1\nusr = 'x'";
    let second = "[service.c]\ncommand = 5";
    assert_starts(
        &faults_of_files(&[("a", first), ("b", second)], false),
        &[
            "a:1: service.a.command: missing",
            "a:2: service.a.after: no service is named \"x\"",
            "a:2: service.a.after: no service is named \"y\"",
            "a:3: service.a.restart",
            "a:4: service.a.umask",
            "a:5: service.b.command: missing",
            "a:6: service.b.drain-timeout",
            "a:7: service.b.start-retries",
            "a:8: service.b.usr",
            "b:2: service.c.command",
        ],
    );
}

#[test]
fn one_fault_causes_no_other() {
    for keys in [
        "restart = 'often'\nmax-restarts = 1",
        "restrat = 'always'\nmax-failures = 1",
        "schedule = 'never'\ntimezone = 'UTC'",
        "schedule = '@daily'\ntimezone = 'Nowhere'",
        "listen = 'x:y'\nlisten-mode = 600\ninput = 'socket'",
        "min_uptime = 1\nstart-retries = 1",
        "output = 'prefix'\nlog-events = 'stdout'",
        "enable = false\nworkdir = '${{UNSET}}'",
        "replicas = 3\numask = 9\n[service.b]\ncommand = 'x'\nafter = 'a.2'",
        "replica = 3\nworkdir = '${{REPLICA}}'\n[service.b]\ncommand = 'x'\nafter = 'a.2'",
        "replicas = 3\nafter = 'nobody'",
        "phase = 'x'\nafter = 'b'\n[service.b]\ncommand = 'x'\nphase = 1",
        "after = 'b'\n[services.b]\ncommand = 'x'",
        "max-restarts = 1\n[default]\nrestart = 'always'",
        "max-restarts = 1\n[defaults]\nrestrat = 'always'",
        "[service.b]\ncommand = 'x'\nreplicas = 2\n[defaults]\numask = 9",
        "replicas = 2000\n[service.b]\ncommand = 'x'",
    ] {
        let lines = faults(&format!("[service.a]\ncommand = 'x'\n{keys}"));
        assert_eq!(lines.len(), 1, "{keys}: {lines:#?}");
    }
    let files = [("a", "[service.a"), ("b", "[service.b]\ncommand = 'x'\nafter = 'a'")];
    assert_starts(&faults_of_files(&files, false), &["a:1: "]);
}

#[test]
fn twenty_are_shown_and_the_rest_counted() {
    for (count, last) in [
        (20, "a:22: service.a.zz19: unknown key; see man lameduck-services"),
        (21, "and 1 more fault"),
        (25, "and 5 more faults"),
        (50_000, "and at least 980 more faults"),
    ] {
        let keys: String = (0..count).map(|index| format!("zz{index} = 1\n")).collect();
        let lines = faults(&format!("[service.a]\ncommand = 'x'\n{keys}"));
        assert_eq!(lines.len(), count.min(21));
        assert_eq!(lines.last().unwrap(), last);
    }
}

#[test]
fn each_of_supervisords_programs_gets_its_fault_and_a_path_is_named() {
    let file = "[supervisord]\n[program:c]\ncommand=x\nstartsecs=soon\n[program:b]\n\
                [program:a]\ncommand=x\nstdout_logfile=/missing/%(program_name)s.log\n";
    assert_starts(
        &faults_of_files(&[("a", file)], true),
        &[
            "a:4: [program:c] startsecs",
            "a:5: [program:b] command",
            "a:8: [program:a] stdout_logfile: cannot write the log file \"/missing/a.log\"",
        ],
    );
}

#[test]
fn every_log_file_that_cannot_be_written_is_named_once() {
    let file = "[service.a]\ncommand = 'x'\nreplicas = 2\noutput = 'no/out'\nerrors = 'no/err'";
    let mut run = Scratch::new().write("a", file).run(Place::Wrapper, "lameduck --config a");
    let log = run.exits(125).lines.concat();
    for path in ["\"no/out\"", "\"no/err\""] {
        assert_eq!(log.matches(path).count(), 1, "{log}");
    }
}

/// The second has a newline in its key, which must not start a line.
const TWO_FAULTS: &str = "[service.a]\ncommand = 'x'\numask = 9\n\"new\\nline\" = 1\n";

#[test]
fn each_is_a_record_of_its_own_in_both_log_formats() {
    let scratch = Scratch::new();
    scratch.write("a", TWO_FAULTS);
    for task in ["", "--explain", "--print-config"] {
        let mut text = scratch.run(Place::Wrapper, &format!("lameduck --config a {task}"));
        assert_starts(&text.exits(125).lines, &["lameduck: a:3: ", "lameduck: a:4: "]);

        let line = format!("lameduck --config a --log-format json {task}");
        let mut messages = Vec::new();
        for line in &scratch.run(Place::Wrapper, &line).exits(125).lines {
            let record: serde_json::Value = serde_json::from_str(line).unwrap();
            messages.push(record["message"].as_str().unwrap().to_owned());
        }
        assert_starts(&messages, &["a:3: ", "a:4: "]);
    }
}

#[test]
fn a_reload_is_refused_with_a_line_for_each() {
    let run = running(&[daemon("a", 0, "")], 1);
    let mut reply = reload(&run, &[TWO_FAULTS.into()]);
    assert_starts(&reply.exits(1).lines, &["lameduck: services:3: ", "lameduck: services:4: "]);
}
