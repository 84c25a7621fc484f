//! Flags and variables, as people type them.

use crate::support::programs::LAMEDUCK;
use crate::support::{Place, Run, Scratch};
use lameduck::cli::options;
use lameduck::cli::options::Takes;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

fn with_variables(variables: &str, arguments: &str) -> Run {
    Scratch::new().run(
        Place::Wrapper,
        &format!("env {variables} lameduck {arguments}"),
    )
}

#[test]
fn everything_after_the_first_word_reaches_the_command_byte_for_byte() {
    let arguments = [
        &b"-v"[..],
        b"--",
        b"--help",
        b"",
        b" a\r",
        b"\xff\xfe",
        b"--grace",
    ];
    for options in [&[][..], &["-q", "--"]] {
        let mut command = std::process::Command::new(&*LAMEDUCK);
        command
            .args(options)
            .args(["printf", "%s|"])
            .args(arguments.map(OsStr::from_bytes));
        assert_eq!(
            command.output().unwrap().stdout,
            b"-v|--|--help|| a\r|\xff\xfe|--grace|"
        );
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
        (
            "LAMEDUCK_SHUTDOWN_TIMEOUT=nonsense",
            "--shutdown-timeout=7",
            "7s",
        ),
        (
            "",
            "--shutdown-timeout 1 --shutdown-timeout '1m 30s'",
            "1m 30s",
        ),
    ] {
        let mut run = with_variables(
            variables,
            &format!("{flags} actor listen signal-parent:TERM hang"),
        );
        run.exits(0).expect(&format!("(limit {limit})"));
    }
}

#[test]
fn switches_take_yes_and_no_in_any_spelling() {
    for (value, code) in [
        ("1", 143),
        ("TRUE", 143),
        ("' Yes\r'", 143),
        ("0", 0),
        ("false", 0),
        ("No", 0),
    ] {
        with_variables(
            &format!("LAMEDUCK_BATCH={value}"),
            "actor listen signal-parent:TERM hang",
        )
        .exits(code);
    }
}

#[test]
fn every_option_refuses_a_bad_value_by_name_and_shows_a_good_one() {
    for option in options::all() {
        let bad = match option.takes {
            Takes::One("PATH" | "FILE", _) | Takes::Many("PATH" | "FILE", _) => continue,
            _ if ["user", "restart"].contains(&option.long) => continue,
            Takes::One("COMMAND", _) => "\"'\"",
            _ => "bogus",
        };
        let example = option.example();
        if matches!(option.takes, Takes::One(..) | Takes::Many(..)) {
            let flag = format!("--{}", option.long);
            with_variables("", &format!("{flag} {bad} actor up"))
                .refuses(&[&format!("for {flag}:"), example]);
            with_variables("", &flag).refuses(&[&flag, example]);
        }
        if let Some(variable) = option.variable() {
            with_variables(&format!("{variable}={bad}"), "actor up")
                .refuses(&[&format!("try {variable}={example}")]);
        }
    }
}

#[test]
fn every_good_value_shown_is_accepted() {
    let needs_more = ["config", "probe", "restart", "signal", "pid", "user"];
    for option in options::all().filter(|option| !needs_more.contains(&option.long)) {
        if let Takes::One(_, example) | Takes::Many(_, example) = option.takes {
            with_variables("", &format!("--explain --{} {example}", option.long)).exits(0);
        }
    }
}

#[test]
fn mistakes_give_125_and_never_2() {
    for (arguments, texts) in [
        ("", &["no command"][..]),
        (
            "--shutdown-timout 5 actor up",
            &["--shutdown-timout", "did you mean --shutdown-timeout?"],
        ),
        (
            "--timeout 5 actor up",
            &["did you mean --shutdown-timeout?"],
        ),
        ("--stop-signal -TERM actor up", &["for --stop-signal"]),
        ("--shutdown-timeout never actor up", &["none"]),
        ("-x actor up", &["'-x'"]),
        ("-grace=10s actor up", &["did you mean --grace?"]),
        ("--garce 10s actor up", &["did you mean --grace?"]),
        ("--grace -- actor up", &["--grace", "missing"]),
        ("--shutdown-timeout -5 actor up", &["negative"]),
        ("--pre-stop-delay 366d actor up", &["365 days"]),
        ("--stop-on KILL actor up", &["cannot be caught"]),
        ("--ready-file '' actor up", &["--ready-file", "empty"]),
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
    run.exits(0)
        .assert_order(&["Usage:", "Examples:", "--shutdown-timeout", "Exit status:"]);
    assert!(run.lines.iter().all(|line| line.len() <= 80));
    with_variables("", "--version")
        .exits(0)
        .expect(env!("CARGO_PKG_VERSION"));
}
