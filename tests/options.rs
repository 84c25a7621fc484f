//! Flags and variables, as people type them.

use crate::support::programs::LAMEDUCK;
use crate::support::{Place, Run, Scratch};
use lameduck::cli::args::{definition, value_name};
use lameduck::cli::env::variable_name;
use lameduck::cli::error::example;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

fn with_variables(variables: &str, arguments: &str) -> Run {
    Scratch::new().run(Place::Wrapper, &format!("env {variables} lameduck {arguments}"))
}

#[test]
fn everything_after_the_first_word_reaches_the_command_byte_for_byte() {
    let arguments = [&b"-v"[..], b"--", b"--help", b"", b" a\r", b"\xff\xfe", b"--grace"];
    for options in [&[][..], &["-q", "--"]] {
        let mut command = std::process::Command::new(&*LAMEDUCK);
        command.args(options).args(["printf", "%s|"]).args(arguments.map(OsStr::from_bytes));
        assert_eq!(command.output().unwrap().stdout, b"-v|--|--help|| a\r|\xff\xfe|--grace|");
    }
}

#[test]
fn a_flag_beats_its_variable_and_an_empty_variable_is_unset() {
    for (variables, flags, limit) in [
        ("", "", "25s"),
        ("'LAMEDUCK_SHUTDOWN_TIMEOUT= 1M\r'", "", "1m"),
        ("LAMEDUCK_SHUTDOWN_TIMEOUT=None", "", "none"),
        ("LAMEDUCK_SHUTDOWN_TIMEOUT=", "", "25s"),
        ("'LAMEDUCK_SHUTDOWN_TIMEOUT=\r'", "", "25s"),
        ("LAMEDUCK_SHUTDOWN_TIMEOUT=nonsense", "--shutdown-timeout=7", "7s"),
        ("", "--shutdown-timeout 1 --shutdown-timeout '1m 30s'", "1m 30s"),
    ] {
        let mut run =
            with_variables(variables, &format!("{flags} actor listen signal-parent:TERM hang"));
        run.exits(0).expect(&format!("(limit {limit})"));
    }
}

#[test]
fn switches_take_yes_and_no_in_any_spelling() {
    for (value, code) in
        [("1", 143), ("TRUE", 143), ("' Yes\r'", 143), ("0", 0), ("false", 0), ("No", 0)]
    {
        with_variables(&format!("LAMEDUCK_BATCH={value}"), "actor listen signal-parent:TERM hang")
            .exits(code);
    }
}

#[test]
fn every_option_refuses_a_bad_value_by_name_and_shows_a_good_one() {
    for option in definition().get_arguments().filter(|it| !it.is_positional()) {
        let bad = match value_name(option) {
            Some("PATH" | "FILE" | "NAME") => continue,
            Some("COMMAND") => "\"'\"",
            Some("USER[:GROUP]") => "a/b",
            _ => "bogus",
        };
        let example = example(option);
        if value_name(option).is_some() {
            let flag = format!("--{}", option.get_long().unwrap());
            with_variables("", &format!("{flag} {bad} actor up"))
                .refuses(&[&format!("for {flag}:"), example]);
            with_variables("", &flag).refuses(&[&flag, example]);
        }
        if let Some(variable) = variable_name(option) {
            with_variables(&format!("{variable}={bad}"), "actor up")
                .refuses(&[&format!("try {variable}={example}")]);
        }
    }
}

#[test]
fn every_good_value_shown_is_accepted() {
    let needs_more = ["config", "probe", "start", "stop", "restart", "signal", "pid", "user"];
    for option in definition().get_arguments() {
        let long = option.get_long().filter(|it| !needs_more.contains(it));
        if let Some(long) = long.filter(|_| value_name(option).is_some()) {
            with_variables("", &format!("--explain --{long} {}", example(option))).exits(0);
        }
    }
}

#[test]
fn a_mistyped_option_before_many_arguments_is_still_named() {
    // So many that parsing the line once for each of them would take many minutes.
    let line = "sh -c 'exec lameduck --garce 10s true $(seq 50000)'";
    Scratch::new().run(Place::Wrapper, line).refuses(&["did you mean --grace?"]);
}

#[test]
fn the_config_variable_is_a_list_and_the_flag_is_one_path() {
    let step = |name| format!("[service.{name}]\nonce = true\ncommand = 'echo {name}'");
    let scratch = Scratch::new();
    scratch.write("a", step("a")).write("b", step("b")).write("a,b", step("c"));
    let line = "env LAMEDUCK_CONFIG=a,b lameduck";
    let mut run = scratch.run(Place::Wrapper, line);
    run.exits(0).without_routine().lines.sort();
    assert_eq!(run.lines, ["a", "b"]);
    let mut run = scratch.run(Place::Wrapper, &format!("{line} --config a,b"));
    assert_eq!(run.exits(0).without_routine().lines, ["c"]);
}

#[test]
fn mistakes_give_125_and_never_2() {
    for (arguments, texts) in [
        ("", &["no command"][..]),
        (
            "--shutdown-timout 5 actor up",
            &["--shutdown-timout", "did you mean --shutdown-timeout?"],
        ),
        ("--timeout 5 actor up", &["did you mean --shutdown-timeout?"]),
        ("--stop-signal -TERM actor up", &["for --stop-signal"]),
        ("--shutdown-timeout never actor up", &["none"]),
        ("-x actor up", &["'-x'"]),
        ("--grace=5x actor -version", &["bad value for --grace"]),
        ("--drain-timout=5 actor -config x", &["did you mean --drain-timeout?"]),
        ("-grace=10s actor up", &["did you mean --grace?"]),
        ("--garce 10s actor up", &["did you mean --grace?"]),
        ("--grace -- actor up", &["--grace", "missing"]),
        ("--shutdown-timeout -5 actor up", &["negative"]),
        ("--pre-stop-delay 366d actor up", &["365 days"]),
        ("--stop-on KILL actor up", &["cannot be caught"]),
        ("--ready-file '' actor up", &["--ready-file", "empty"]),
        ("--user nemo actor up", &["no such user \"nemo\""]),
        ("--user 0:crew actor up", &["no such group \"crew\""]),
        ("'--grace 5' actor up", &["two words"]),
        ("--batch=1 actor up", &["--batch takes no value"]),
        ("-g -c actor up", &["--whole-group", "--single-child"]),
    ] {
        with_variables("", arguments).refuses(texts);
    }
    with_variables("LAMEDUCK_LOG=a=b=c", "actor up").refuses(&["LAMEDUCK_LOG"]);
    with_variables("LAMEDUCK_LOG=off", "--grace x actor up").refuses(&["--grace"]);
}

#[test]
fn errors_obey_the_log_format() {
    for (variables, arguments) in [
        ("", "--log-format json --grace x true"),
        ("", "--grace x --log-format json true"),
        ("LAMEDUCK_LOG_FORMAT=json", "--bogus true"),
    ] {
        let mut run = with_variables(variables, arguments);
        let record: serde_json::Value = serde_json::from_str(&run.exits(125).lines[0]).unwrap();
        assert_eq!(record["level"], "error");
    }
}

#[test]
fn an_unknown_variable_gets_a_warning() {
    let mut run = with_variables("LAMEDUCK_TIMEOUT=5 LAMEDUCK_EXPLAIN=1", "actor up");
    run.exits(0).assert_order(&[
        "LAMEDUCK_TIMEOUT is not one of",
        "LAMEDUCK_EXPLAIN is not one of",
        "actor up",
    ]);
}

#[test]
fn help_fits_a_terminal_and_has_examples() {
    let mut run = with_variables("", "--help");
    run.exits(0).assert_order(&["Usage:", "Examples:", "--shutdown-timeout", "Exit status:"]);
    assert!(run.lines.iter().all(|line| line.len() <= 80));
    with_variables("", "--version").exits(0).expect(env!("CARGO_PKG_VERSION"));
}
