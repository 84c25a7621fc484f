//! A service's output in files, discarded or joined.

use crate::support::services::{order, script, start};
use crate::support::{Place, Run, Scratch, eventually, is_root};
use std::fs;

fn run_in(scratch: &Scratch, services: &str) -> Run {
    scratch.write("services", services).run(Place::Wrapper, "lameduck --config services")
}

/// Oldest first.
fn rotated(scratch: &Scratch) -> Vec<String> {
    let names = (1..1000).rev().map(|number| format!("log.{number}")).chain(["log".into()]);
    names.filter_map(|name| fs::read_to_string(scratch.path(&name)).ok()).collect()
}

#[test]
fn a_rotation_loses_splits_and_reorders_no_line_of_any_writer() {
    let scratch = Scratch::new();
    let keys =
        "once = true\nreplicas = 2\noutput = { file = 'log', max-size = '20KB', backups = 999 }";
    run_in(&scratch, &script("a", "seq -f $REPLICA-%.0f 50000", keys)).exits(0);
    let files = rotated(&scratch);
    assert!(files.len() > 30 && files.iter().all(|it| it.len() <= 20 << 10 && it.ends_with('\n')));
    let all = files.concat();
    for replica in ["0-", "1-"] {
        let lines = all.lines().filter_map(|it| it.strip_prefix(replica));
        assert!(lines.eq((1..=50000).map(|it| it.to_string())));
    }
}

#[test]
fn only_so_many_backups_are_kept() {
    for backups in [0, 2] {
        let scratch = Scratch::new();
        let keys = format!(
            "once = true\noutput = {{ file = 'log', max-size = 100, backups = {backups} }}"
        );
        run_in(&scratch, &script("a", "seq 1000", &keys)).exits(0);
        let files = rotated(&scratch);
        assert_eq!(files.len(), backups + 1);
        assert!(files.concat().ends_with("999\n1000\n"));
    }
}

#[test]
fn each_stream_goes_to_a_file_or_nowhere_or_with_the_other() {
    let (scratch, both) = (Scratch::new(), "echo out; echo err >&2; printf last");
    let services = [
        script("apart", both, "once = true\noutput = './out'\nerrors = './err'"),
        script("joined", both, "once = true\noutput = './both'\nerrors = 'Joined'"),
        script("quiet", both, "once = true\noutput = 'discard'"),
    ];
    scratch.write("out", "before\n");
    assert_eq!(run_in(&scratch, &services.concat()).exits(0).without_routine().lines, ["err"]);
    assert_eq!(
        ["out", "err", "both"].map(|it| scratch.read(it)),
        ["before\nout\nlast", "err\n", "out\nerr\nlast"]
    );
}

#[test]
fn what_a_service_writes_as_it_stops_is_in_the_file_at_the_exit() {
    for place in Place::both() {
        let last_words =
            "trap 'seq 100000; exit 0' TERM; echo a up 0 >&2; while :; do sleep 0.05; done";
        let mut run =
            start(place, &[script("a", last_words, "output = './log'")], "").stop_when_up("a");
        run.ends("clean shutdown", 0);
        assert_eq!(run.scratch().read("log").lines().count(), 100000);
    }
}

#[test]
fn a_full_disk_holds_up_nothing_and_is_told() {
    let mut run = start(
        Place::Wrapper,
        &[script("a", "seq 100000", "once = true\noutput = '/dev/full'")],
        "",
    );
    run.exits(0).assert_order(&["cannot write the log file", "dropped 588895 bytes"]);
}

#[test]
fn a_stalled_file_holds_up_no_other_file_no_order_and_no_stop() {
    let scratch = Scratch::new();
    nix::unistd::mkfifo(&scratch.path("stalled"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let _never_read =
        fs::File::options().read(true).write(true).open(scratch.path("stalled")).unwrap();
    let services = script("a", "seq 20000; touch full; exec yes", "output = './stalled'")
        + &script(
            "b",
            "until [ -e full ]; do sleep 0.02; done; echo heard; exec sleep 99",
            "output = './log'",
        );
    scratch.write("services", services);
    let mut run = scratch.run(Place::Wrapper, "lameduck --config services --grace 5s");
    eventually("the other is written", || rotated(&scratch) == ["heard\n"]);
    eventually("the status shows the wait", || {
        order(&run, "--status").exits(0).count("a log file to take") == 1
    });
    run.signal("TERM");
    run.ends("incomplete shutdown", 0);
    run.assert_order(&["dropped", "some output could not be written, exit code 0"]);
}

#[test]
fn a_bad_destination_is_refused_before_anything_starts() {
    for (value, cause) in [
        ("'missing/log'", "cannot write the log file"),
        ("'prefixd'", "not plain, prefixed"),
        ("{ file = 'log', max-size = 'big' }", "max-size"),
    ] {
        start(Place::Wrapper, &[script("a", "echo ran", &format!("output = {value}"))], "")
            .refuses(&[cause]);
    }
}

#[test]
fn another_users_link_is_not_followed_at_the_start_or_at_a_rotation() {
    if !is_root() {
        return;
    }
    let (scratch, plant) =
        (Scratch::new(), "ln -s precious planted; chown -h 65534 planted; mv planted log");
    scratch.write("precious", "data");
    let late = format!("echo first; until [ -s log ]; do sleep 0.02; done; {plant}; seq 1000");
    let services =
        script("a", &late, "once = true\noutput = { file = 'log', max-size = 100, backups = 0 }");
    run_in(&scratch, &services).exits(0).expect("another user's link");
    run_in(&scratch, &services).refuses(&["another user's link"]);
    assert_eq!(scratch.read("precious"), "data");
}

#[test]
fn in_a_shared_file_long_lines_stay_whole_and_a_last_one_is_written_when_its_run_ends() {
    let scratch = Scratch::new();
    let long = "yes $(printf %040000d 0 | tr 0 $REPLICA) | head -n 200; printf last";
    let services =
        script("a", long, "once = true\nreplicas = 2") + &script("idle", "exec sleep 99", "");
    let _run = run_in(
        &scratch,
        &format!("[defaults]\noutput = {{ file = 'log', max-size = 0 }}\n{services}"),
    );
    eventually("both have ended", || rotated(&scratch).concat().matches("last\n").count() == 2);
    let mut lines = Vec::from_iter(scratch.read("log").lines().map(String::from));
    lines.sort();
    lines.dedup();
    assert!(lines == ["0".repeat(40000), "1".repeat(40000), "last".into()]);
}

#[test]
fn a_file_that_is_moved_is_made_anew() {
    let (scratch, moves) =
        (Scratch::new(), "echo one; until [ -s log ]; do sleep 0.02; done; mv log old; echo two");
    run_in(&scratch, &script("a", moves, "once = true\noutput = './log'")).exits(0);
    assert_eq!([scratch.read("old"), scratch.read("log")], ["one\n", "two\n"]);
}
