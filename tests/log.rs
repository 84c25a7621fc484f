//! What the log says, and that it stays text.

use crate::support::{Place, Scratch};
use serde_json::Value;

#[test]
fn a_command_that_ends_by_itself_is_not_logged() {
    for (script, code) in [("exit:0", 0), ("exit:1", 1), ("raise:INT", 130), ("raise:PIPE", 141)] {
        assert!(Place::Wrapper.run(&format!("actor {script}")).exits(code).lines.is_empty());
    }
}

#[test]
fn a_fatal_signal_is_logged_and_a_foreign_sigkill_as_such() {
    let mut run = Place::Wrapper.run("actor raise:USR1");
    assert_eq!(run.exits(138).log(), ["the command was killed by SIGUSR1"]);
    Place::Wrapper.run("actor raise:KILL").exits(137).expect("which lameduck did not send");

    let mut run = Place::Wrapper
        .run("actor listen catch:TERM up await:TERM raise:KILL")
        .stop_when_up("actor");
    run.ends("failed shutdown", 137);
    run.expect("which lameduck did not send");
    let mut run =
        Place::Wrapper.run("--stop-signal KILL actor listen up hang").stop_when_up("actor");
    assert_eq!(run.exits(0).count("did not send"), 0);
}

#[test]
fn each_step_has_its_time_and_its_limit() {
    let mut run = Place::Wrapper
        .run("--pre-stop-delay 50ms --shutdown-timeout 90 actor up hang")
        .stop_when_up("actor");
    run.ends("clean shutdown", 0);
    let log = run.log();
    assert!(log[..log.len() - 1].iter().all(|line| line.starts_with('+')));
    run.assert_order(&[
        "pre-stop delay (limit 50ms)",
        "sending SIGTERM to the command (limit 1m 30s)",
    ]);
}

#[test]
fn a_timeout_names_the_first_ten_left() {
    for place in Place::both() {
        let mut run = place
            .run("--shutdown-timeout 0.2 actor comm:deaf ignore:TERM sleepers:14 up hang")
            .stop_when_up("actor");
        run.ends("shutdown timed out", 137);
        let pid = run.expect("actor up").replace("actor up ", "");
        let line = run.expect("sending SIGKILL");
        assert!(line.contains(&format!(": {pid} \"deaf\" (")) && line.ends_with(" and 5 more"));
        assert_eq!(line.matches("\"deaf\"").count(), 10);
        assert_eq!(run.count("did not send"), 0);
    }
}

#[test]
fn names_and_arguments_cannot_forge_a_line_or_reach_the_terminal() {
    for format in ["text", "json"] {
        let name = "'comm:\nlameduck:\x1b[m\u{9b}\"'";
        let mut run = Place::Wrapper
            .run(&format!("--log-format {format} --shutdown-timeout 0 actor {name} up hang"))
            .stop_when_up("actor");
        run.exits(137).expect("nlameduck:");
        let mut missing =
            Place::Wrapper.run(&format!("--log-format {format} 'x\nlameduck: y\x1b[2J\u{202e}'"));
        assert_eq!(missing.exits(127).lines.len(), 1);
        for line in run.lines[1..].iter().chain(&missing.lines) {
            assert!(line.is_ascii() && !line.contains(char::is_control));
            assert!(line.starts_with("lameduck: ") || serde_json::from_str::<Value>(line).is_ok());
        }
    }
}

#[test]
fn a_long_line_is_cut_to_fit_one_write() {
    let mut run = Place::Wrapper.run(&format!("--log-format json '{}'", "\"é".repeat(5000)));
    let line = run.exits(127).lines[0].clone();
    assert!(line.len() < 4096 && serde_json::from_str::<Value>(&line).is_ok());
}

#[test]
fn json_lines_end_with_the_outcome() {
    let mut run = Place::Wrapper
        .run("--log-format JSON actor catch:TERM up await:TERM exit:3")
        .stop_when_up("actor");
    run.exits(3);
    let own = run.lines.iter().filter(|line| !line.starts_with("actor "));
    let records: Vec<Value> = own.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        records
            .iter()
            .all(|record| record["logger"] == "lameduck" && record["elapsed_ms"].is_u64())
    );
    let last = records.last().unwrap();
    assert_eq!((&last["outcome"], &last["exit_code"]), (&"failed".into(), &3.into()));
    assert!(last["message"].as_str().unwrap().starts_with("failed shutdown"));
    assert_eq!(run.count("\"outcome\""), 1);
}

#[test]
fn the_log_goes_to_standard_error_alone() {
    let output =
        Scratch::new().command("lameduck -vv actor signal-parent:TERM hang").output().unwrap();
    assert!(output.stdout.is_empty());
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .lines()
            .all(|line| line.starts_with("lameduck: "))
    );
}

#[test]
fn verbosity_follows_the_flags_and_lameduck_log_but_not_rust_log() {
    for (prefix, debug, outcome) in [
        ("lameduck", 0, 1),
        ("lameduck -q", 0, 0),
        ("lameduck -v", 1, 1),
        ("LAMEDUCK_VERBOSE=yes lameduck", 1, 1),
        ("LAMEDUCK_QUIET=1 lameduck -v", 1, 1),
        ("LAMEDUCK_LOG=DEBUG lameduck", 1, 1),
        ("LAMEDUCK_LOG=off lameduck", 0, 0),
        ("LAMEDUCK_LOG=off lameduck -v", 1, 1),
        ("RUST_LOG=trace lameduck", 0, 1),
    ] {
        let mut run = Scratch::new()
            .run(Place::Wrapper, &format!("env {prefix} actor listen signal-parent:TERM hang"));
        run.exits(0);
        assert_eq!(
            (run.count("as pid"), run.count("clean shutdown")),
            (debug, outcome),
            "{prefix}"
        );
    }
}
