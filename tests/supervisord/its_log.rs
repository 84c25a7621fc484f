//! supervisord's own log. tests/supervisord/random_actions.py compares its words with supervisord's.

use super::{ctl, serve, with_links};
use crate::support::{Place, Run};

const PROGRAMS: &str = "[program:up]\ncommand=actor as:up up hang\nstartsecs=0\n\
    [program:crash]\ncommand=false\nstartretries=0\nstartsecs=600";

/// Without their times.
fn its_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let has_time = |line: &&str| {
        line.get(..23).is_some_and(|time| {
            jiff::civil::DateTime::strptime("%Y-%m-%d %H:%M:%S,%3f", time).is_ok()
        })
    };
    lines.filter(has_time).map(|line| &line[24..]).collect()
}

fn stop_when_fatal(mut run: Run) -> Run {
    run.expect("up up");
    crate::support::eventually("it gives up", || {
        ctl(run.scratch(), "status crash").finish().code() == Some(3)
    });
    run.signal("TERM");
    run.exits(0);
    run
}

#[test]
fn it_goes_to_standard_output_and_to_the_file_in_place_of_lameducks_lines() {
    let mut run = stop_when_fatal(serve(Place::Wrapper, PROGRAMS));
    run.ends("clean shutdown", 0);
    let file = run.scratch().read("supervisord.log");
    assert_eq!(its_lines(file.lines()), its_lines(run.lines.iter().map(String::as_str)));
    run.assert_order(&[
        "INFO supervisord started with pid",
        "INFO spawned: 'up' with pid",
        "INFO success: up entered RUNNING state",
        "WARN stopped: up (terminated by SIGTERM)",
    ]);
    run.assert_order(&[
        "WARN exited: crash (exit status 1; not expected)",
        "INFO gave up: crash entered FATAL state",
    ]);
    assert_eq!(its_lines(file.lines()).len(), 8);
    assert_eq!(run.count("service \"crash\""), 0);
}

#[test]
fn the_level_and_silent_decide_what_goes_where() {
    let run = stop_when_fatal(serve(
        Place::Wrapper,
        &format!("[supervisord]\nloglevel=WARN\nsilent=true\nlogfile=log\n{PROGRAMS}"),
    ));
    assert_eq!(run.lines.len(), 1);
    let file = run.scratch().read("log");
    assert_eq!(
        Vec::from_iter(its_lines(file.lines()).iter().map(|line| &line[..11])),
        ["WARN exited", "WARN receiv", "WARN stoppe"]
    );
}

#[test]
fn at_the_debug_level_it_has_the_output_that_goes_to_files() {
    let mut run = serve(
        Place::Wrapper,
        "[supervisord]\nloglevel=debug\n[program:a]\ncommand=actor say:hello hang\nstdout_logfile=a.log",
    );
    run.expect("actor hello");
    run.assert_order(&["DEBG 'a' stdout output:", "actor hello"]);
}

#[test]
fn a_file_that_cannot_be_opened_gets_only_a_warning() {
    let file = format!("[supervisord]\nlogfile=/no/such/folder/log\n{PROGRAMS}");
    let mut run = stop_when_fatal(serve(Place::Wrapper, &file));
    run.ends("clean shutdown", 0);
    run.assert_order(&[
        "cannot write the log file \"/no/such/folder/log\"",
        "entered RUNNING state",
    ]);
    for place in Place::available(&[Place::Pid1]) {
        let script = "sh -ec 'supervisord; supervisorctl pid; echo it runs'";
        with_links()
            .write("supervisord.conf", &file)
            .run(place, script)
            .exits(0)
            .assert_order(&["cannot write", "it runs"]);
    }
}

#[test]
fn maintail_reads_it_in_the_foreground_and_in_a_daemon() {
    let script = "until supervisorctl maintail | grep \"spawned: .up.\"; do sleep 0.02; done";
    for start in ["supervisord;", "supervisord -n >/dev/null &"] {
        for place in Place::available(&[Place::Pid1]) {
            with_links()
                .write("supervisord.conf", PROGRAMS)
                .run(place, &format!("sh -c '{start} {script}'"))
                .exits(0)
                .expect("INFO spawned");
        }
    }
}

#[test]
fn a_json_log_keeps_lameducks_lines_and_gets_no_others() {
    let run = with_links()
        .write("supervisord.conf", PROGRAMS)
        .run(Place::Wrapper, "env LAMEDUCK_LOG_FORMAT=json supervisord -n");
    let run = stop_when_fatal(run);
    assert!(run.lines.iter().all(|line| line.starts_with('{')));
    assert_eq!(run.count(r#""event":"gave-up""#), 1);
    assert!(run.scratch().read("supervisord.log").contains("gave up: crash"));
}
