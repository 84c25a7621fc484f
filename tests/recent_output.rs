//! `--logs`.

use crate::support::services::{await_state, order, script, service, start};
use crate::support::{Place, Run, Scratch, eventually, processes};

/// Without their times, once the last one ends in `last`.
fn logs(run: &Run, name: &str, last: &str) -> Vec<String> {
    let mut lines = Vec::new();
    eventually(&format!("{name} has said {last}"), || {
        lines = order(run, &format!("--logs {name}")).exits(0).lines.clone();
        lines.last().is_some_and(|line| line.ends_with(last))
    });
    let without_time = |line: &String| {
        let (time, rest) = line.split_once(' ').unwrap();
        humantime::parse_rfc3339(time).unwrap();
        rest.into()
    };
    lines.iter().map(without_time).collect()
}

#[test]
fn last_words_are_kept_across_restarts_wherever_they_went() {
    for output in ["plain", "prefixed", "./log"] {
        let play = "if mkdir ran 2>/dev/null; then printf 'last\\033 words'; exit 1; fi; echo back; exec actor hang";
        let keys = format!("restart = 'always'\noutput = '{output}'");
        let mut run = start(Place::Wrapper, &[script("w", play, &keys)], "");
        run.expect("restarted service");
        assert_eq!(logs(&run, "w", "back"), ["w | last\\u{1b} words", "w | back"], "{output}");
    }
}

#[test]
fn after_a_flood_the_last_64_kib_are_there() {
    for output in ["plain", "./log"] {
        let keys = format!("output = '{output}'");
        let services = script("w", "seq 300000; exec actor hang", &keys)
            + &service("a", 1, "up hang", "errors = 'joined'");
        let line = "sh -c 'exec lameduck --config services >/dev/null'";
        let mut run = Scratch::new().write("services", services).run(Place::Wrapper, line);
        run.expect("lameduck: ready");
        let lines = logs(&run, "w", "| 300000");
        let whole = Vec::from_iter(lines.iter().rev().take_while(|line| !line.contains("[...]")));
        assert!((9300..10_000).contains(&whole.len()), "{output}: {}", whole.len());
        assert!(
            whole
                .iter()
                .zip((1..=300_000).rev())
                .all(|(line, number)| **line == format!("w | {number}"))
        );
    }
}

#[test]
fn it_says_what_it_cannot_show() {
    let mut run = start(
        Place::Wrapper,
        &[service("quiet", 0, "hang", "output = 'discard'")],
        "actor up hang",
    );
    run.up("actor");
    order(&run, "--logs").exits(0).assert_order(&[
        "the output of \"quiet\" cannot be shown: the stream is discarded",
        "the output and errors of \"command\" cannot be shown",
    ]);
    order(&run, "--logs nobody").exits(1).expect("no service is named");

    let scratch = Scratch::new();
    scratch.write("services", script("a", "lameduck --pid $PPID --logs a", "once = true"));
    let line = format!("lameduck --config {:?}", scratch.path("services"));
    crate::support::pty::Pty::start(&line).read_to("the stream is a terminal");
}

#[test]
fn a_follower_gets_each_line_once_holds_nothing_up_and_ends_with_lameduck() {
    let play = "catch:USR1,TERM say:one await:USR1 say:two await:TERM";
    let mut run = start(Place::Wrapper, &[service("w", 0, play, "")], "");
    run.expect("w one");
    let [mut follower, mut stalled] =
        ["--logs w --follow --json", "--logs -f"].map(|flags| order(&run, flags));
    follower.expect("\"message\":\"w one\"");
    stalled.expect("w one");
    processes::kill(stalled.pid(), "STOP");
    order(&run, "--signal w:USR1").exits(0);
    follower.expect("w two");
    await_state(&run, "w", "ready");
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    assert_eq!([follower.exits(0).count("w one"), follower.count("w two")], [1, 1]);
}
