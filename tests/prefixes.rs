//! `output = "prefixed"`.

use crate::support::services::{script, service, start};
use crate::support::{Place, Scratch, eventually, is_root};
use std::process::{Child, Stdio};

const STEP: &str = "once = true\noutput = 'prefixed'";

/// Its standard output is a pipe that nobody reads yet, and its log is the file `log`.
fn unread(scratch: &Scratch, services: &str, options: &str) -> Child {
    let mut command = scratch
        .write("services", services)
        .command(&format!("lameduck --config services {options}"));
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    command.stdout(Stdio::piped()).stderr(log).spawn().unwrap()
}

#[test]
fn lines_are_neither_mixed_nor_lost() {
    let in_pieces =
        "for n in $(seq 2000); do printf $n; printf -- -; echo $REPLICA; done; printf last";
    let mut run =
        start(Place::Wrapper, &[script("a", in_pieces, &format!("{STEP}\nreplicas = 3"))], "");
    run.exits(0).without_routine();
    for replica in 0..3 {
        let prefix = format!("a.{replica} | ");
        let lines = run.lines.iter().filter_map(|line| line.strip_prefix(&prefix));
        assert!(lines.eq((1..=2000).map(|n| format!("{n}-{replica}")).chain(["last".into()])));
    }
    assert_eq!(run.lines.len(), 3 * 2001);
}

#[test]
fn a_long_line_is_split_between_characters() {
    let mut run =
        start(Place::Wrapper, &[script("a", "yes € | head -n 5000 | tr -d '\\n'", STEP)], "");
    run.exits(0).without_routine();
    assert!(run.lines.iter().all(|line| line.len() < libc::PIPE_BUF));
    let pieces = run.lines.iter().map(|line| line.strip_prefix("a | ").unwrap());
    assert_eq!(pieces.collect::<String>(), "€".repeat(5000));
}

#[test]
fn a_slow_reader_gets_everything_and_each_stream_stays_its_own() {
    let scratch = Scratch::new();
    let mut child = unread(&scratch, &script("a", "echo began >&2; seq 200000", STEP), "--quiet");
    eventually("it has begun", || scratch.read("log") == "a | began\n");
    let output = std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
    assert!(output.lines().eq((1..=200000).map(|n| format!("a | {n}"))));
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_reader_that_never_reads_holds_up_no_stop_and_the_loss_is_told() {
    let scratch = Scratch::new();
    let flood =
        script("a", "seq 14000; touch full; exec yes", "output = 'prefixed'\nshutdown-timeout = 3");
    let mut child = unread(&scratch, &flood, "--report report");
    eventually("the pipes are full", || scratch.path("full").exists());
    crate::support::processes::kill(child.id() as i32, "TERM");
    let _kept_open = child.stdout.take();
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert!(scratch.read("log").contains("dropped"), "{}", scratch.read("log"));
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report")).unwrap();
    assert!(report["output_bytes_dropped"].as_u64().unwrap() > 0);
}

#[test]
fn a_services_user_can_reopen_its_output() {
    if is_root() {
        let services = [script(
            "a",
            "echo one > /dev/stdout; echo two > /dev/stderr",
            &format!("{STEP}\nuser = 4242"),
        )];
        let mut run = start(Place::Wrapper, &services, "");
        assert_eq!(run.exits(0).without_routine().lines, ["a | one", "a | two"]);
    }
}

#[test]
fn a_restart_does_not_join_two_lines() {
    let services = [
        script(
            "a",
            "printf cut; exit 1",
            &format!("{STEP}\nrestart = 'on-failure'\nmax-restarts = 1"),
        ),
        service("plain", -1, "say:as-is", "once = true"),
    ];
    assert_eq!(
        start(Place::Wrapper, &services, "-q")
            .exits(1)
            .lines
            .iter()
            .filter(|it| !it.starts_with("lameduck"))
            .collect::<Vec<_>>(),
        ["plain as-is", "a | cut", "a | cut"]
    );
}

#[test]
fn output_that_cannot_be_written_is_counted() {
    let mut run = Scratch::new()
        .write("services", script("a", "echo 12345", STEP))
        .run(Place::Wrapper, "sh -c 'exec lameduck --config services > /dev/full'");
    run.exits(0).assert_order(&["cannot be written", "dropped 6 bytes"]);
}

#[test]
fn restarts_behind_a_stalled_reader_pile_up_no_pipes_and_lose_no_line() {
    let scratch = Scratch::new();
    let crashing = "printf cut; echo >> runs; exit 1";
    let services = script("flood", "seq 15000", &format!("{STEP}\nphase = -1"))
        + &script("a", crashing, "output = 'prefixed'\nrestart = 'on-failure'\nmax-restarts = 9");
    let mut child = unread(&scratch, &services, "");
    let (pid, runs) =
        (child.id() as i32, || std::fs::read(scratch.path("runs")).unwrap_or_default().len());
    eventually("it has run five times", || runs() >= 5);
    let open = crate::support::processes::extra_descriptors(pid);
    assert!(open.iter().filter(|it| it.starts_with("pipe")).count() <= 10, "{open:?}");
    crate::support::processes::kill(pid, "TERM");
    let output = std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
    child.wait().unwrap();
    assert_eq!(output.lines().filter(|it| *it == "a | cut").count(), runs());
}

#[test]
fn in_a_json_log_each_line_is_an_object_and_its_bytes_stay_text() {
    let odd = r#"printf '{"level":"x"}\033[1m\377\n'; printf %09000d 7 >&2"#;
    let mut run = start(Place::Wrapper, &[script("a", odd, STEP)], "--quiet --log-format json");
    let lines =
        run.exits(0).without_routine().lines.iter().map(|it| serde_json::from_str(it).unwrap());
    let (output, errors): (Vec<serde_json::Value>, _) =
        lines.partition(|it: &serde_json::Value| it["stream"] == "stdout");
    assert_eq!((output.len(), &output[0]["service"]), (1, &"a".into()));
    assert_eq!(output[0]["message"], "{\"level\":\"x\"}\x1b[1m\u{fffd}");
    assert_eq!(
        errors.iter().map(|it| it["message"].as_str().unwrap()).collect::<String>(),
        format!("{:09000}", 7)
    );
    assert_eq!(Vec::from_iter(errors.iter().map(|it| it["partial"] == true)), [true, true, false]);
}

#[test]
fn on_a_terminal_prefixes_are_aligned_and_coloured_unless_no_color_is_set() {
    let scratch = Scratch::new();
    scratch.write("services", script("a", "echo one", STEP) + &script("long", "true", STEP));
    for (no_color, line) in [("", "\x1b[36ma    |\x1b[0m one"), ("1", "a    | one")] {
        let line_to_run =
            format!("env NO_COLOR={no_color} lameduck -q --config {:?}", scratch.path("services"));
        assert_eq!(crate::support::pty::Pty::start(&line_to_run).read_to("\r\n"), line);
    }
}

#[test]
fn errors_keep_a_default_prefix_when_the_output_goes_elsewhere() {
    for (keys, line) in [
        ("output = './w.log'", "w | oops"),
        ("output = 'discard'", "w | oops"),
        ("output = './w.log'\nerrors = 'plain'", "oops"),
        ("output = 'plain'", "oops"),
    ] {
        let defaults = "[defaults]\noutput = 'prefixed'\nonce = true\n".into();
        let mut run = start(Place::Wrapper, &[defaults, script("w", "echo oops >&2", keys)], "");
        assert_eq!(run.exits(0).expect("oops"), line, "{keys}");
    }
}
