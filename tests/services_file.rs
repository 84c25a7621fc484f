//! Reading the services file.

use crate::support::{Place, Run, Scratch};

/// `A` is empty, and `B` has 100,000 bytes.
const EXPLAIN_WITH_VARIABLES: &str =
    "sh -c 'A= B=$(printf %0100000d 0) exec lameduck --config a --explain'";

fn read(contents: impl AsRef<[u8]>, arguments: &str) -> Run {
    Scratch::new()
        .write("a.toml", contents)
        .run(Place::Wrapper, &format!("lameduck --config a.toml {arguments}"))
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let clean = "[service.a]\ncommand = '''\nprintf \\\n  '<%s>\\n' 'x\ny'\n'''\nonce = true\nshutdown-timeout = \"7s\"\nstop-signal = \"QUIT\"\n";
    for contents in [
        clean.into(),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace("\"7s\"", "7"),
        clean.replace("\"7s\"", "7.0"),
        clean.replace("\"7s\"", "' 7S '"),
        clean.replace("\"QUIT\"", "3"),
        clean.replace("QUIT", "sigquit").replace("once", "Once").replace("service", "Service"),
    ] {
        assert_eq!(
            read(&contents, "").exits(0).without_routine().lines,
            ["<x", "y>"],
            "{contents:?}"
        );
        read(&contents, "--explain").exits(0).expect("| 10s 500ms, SIGQUIT to a");
    }
}

#[test]
fn a_fault_gets_file_line_and_key_and_starts_nothing() {
    let good = "[service.good]\ncommand = 'actor up'\nphase = -1\n\n[service.bad]\n";
    for (keys, place, why) in [
        ("comand = 'x'", "6: service.bad.comand", "unknown key"),
        ("phase = 1", "5: service.bad.command", "missing"),
        ("command = 5", "6: service.bad.command", "not a string"),
        ("command = ['x', 5]", "6: service.bad.command", "not a string"),
        ("command = []", "6: service.bad.command", "names no program"),
        ("command = \"x 'y\"", "6: service.bad.command", "quote"),
        ("command = \"x\\u0000\"", "6: service.bad.command", "NUL"),
        ("command = 'x'\nphase = '1.5'", "7: service.bad.phase", "try phase = -10"),
        ("command = 'x'\nonce = 'maybe'", "7: service.bad.once", "yes nor no"),
        ("command = 'x'\nrestart = 'often'", "7: service.bad.restart", "on-failure"),
        ("command = 'x'\nready-check = 'tcp:1.2.3:1'", "7: service.bad.ready-check", "IP address"),
        ("command = 'x'\nshutdown-timeout = -1", "7: service.bad.shutdown-timeout", "negative"),
        ("command = 'x'\nstop-signal = 'NOPE'", "7: service.bad.stop-signal", "not a signal"),
        ("command = 'x'\nenv = { A = [] }", "7: service.bad.env", "A is not a string"),
        ("command = 'x'\nenv = 'A=1'", "7: service.bad.env", "not a table"),
        ("command = 'x'\n[Service.good]\ncommand = 'x'", "7: service.good", "twice"),
        (
            "command = 'x'\nonce = true\nrestart = 'always'",
            "8: service.bad.restart",
            "never finish",
        ),
        (
            "command = 'x'\nonce = true\nready-check = 'tcp:1'",
            "8: service.bad.ready-check",
            "exits 0",
        ),
        ("command = 'x'\ncommand = 'y'", "7: command", "duplicate"),
        ("command = 'x'\nCOMMAND = 'y'", "7: service.bad.COMMAND", "twice"),
        ("command = x", "6: command", "quot"),
        ("command = 'x'\n[settings]", "7: settings", "only [service.NAME]"),
    ] {
        for newline in ["\n", "\r\n"] {
            read(format!("{good}{keys}\n").replace('\n', newline), "actor up")
                .refuses(&[&format!("a.toml:{place}"), why]);
        }
    }
}

#[test]
fn a_file_that_is_missing_empty_huge_or_not_text_is_refused() {
    let many = |count| {
        (0..count).map(|index| format!("[service.s{index}]\ncommand = 'x'\n")).collect::<String>()
    };
    Place::Wrapper.run("--config none.toml actor up").refuses(&["none.toml", "No such file"]);
    Place::Wrapper.run("--config /dev/zero actor up").refuses(&["1 MiB"]);
    read("# nothing\n", "").refuses(&["names no [service.NAME]"]);
    read("# nothing\n", "actor exit:3").exits(3);
    read(b"\n\xff\xfe[", "").refuses(&["a.toml:2", "UTF-8"]);
    read(format!("a = {}", "[".repeat(100_000)), "").refuses(&["a.toml:1"]);
    read(many(1001), "").refuses(&["more than 1000"]);
    read(many(1000), "--explain").exits(0);
}

#[test]
fn the_largest_files_that_0_1_opened_still_open() {
    let service = |index| {
        let words = vec!["'ab'"; 130].join(",");
        format!("[service.s{index}]\ncommand = [{words}]\n")
    };
    let one_command = format!("[service.a]\ncommand = ['x'{}]", ",''".repeat(340_000));
    let variables = (0..70_000).map(|index| format!("env.A{index}=1\n"));
    let one_env = format!("[service.a]\ncommand = 'x'\n{}", String::from_iter(variables));
    for file in [(0..1000).map(service).collect(), one_command, one_env] {
        read(file, "--explain").exits(0);
    }
}

#[test]
fn variables_cost_no_more_than_what_they_expand_to() {
    // The files are so large that work which grows with their square takes many minutes.
    let explain = |keys: String| {
        let file = format!("[service.a]\n{keys}");
        Scratch::new().write("a", file).run(Place::Wrapper, EXPLAIN_WITH_VARIABLES)
    };
    for unclosed in ["${{", "${{A:-"] {
        explain(format!("command = 'x {}'", unclosed.repeat(150_000))).exits(0);
    }
    let empties = "${{A}}".repeat(100_000) + "${{REPLICA}}";
    explain(format!("replicas = 1000\ncommand = 'x {empties}'")).exits(0);
    explain(format!("command = 'x {}'", "${{B}}".repeat(100_000))).refuses(&["2 MiB"]);
}

#[test]
fn replicas_count_towards_what_variables_may_expand_to() {
    let scratch = Scratch::new();
    scratch.write("a", "[service.a]\nreplicas = 1000\ncommand = 'x ${{B}} ${{B}}'");
    // With no limit on the wait, since a debug build is slow to fill 128 MiB.
    let output = scratch.command(EXPLAIN_WITH_VARIABLES).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(output.stdout.is_empty() && error.lines().count() == 1, "{error}");
    assert!(error.starts_with("lameduck: ") && error.contains("128 MiB"), "{error}");
}
