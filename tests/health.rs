//! The status's rows, `--health`, and what `/readyz` makes of the services.

use crate::reload::{daemon, running};
use crate::support::http::{await_status, free_port, get};
use crate::support::services::{await_state, order, script, service, start, status_of};
use crate::support::{Place, Run, Scratch, eventually};

const OPTIONAL: &str = "essential = false";

fn row(run: &Run, name: &str) -> Vec<String> {
    let line = order(run, "--status").exits(0).expect(&format!("{name}  "));
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(String::from).collect()
}

#[test]
fn the_status_has_a_row_for_each_service_and_says_why_one_is_down() {
    let services = [
        daemon("web", 0, "restart = 'always'"),
        service("broken", 0, "exit:3", OPTIONAL),
        service("nightly", 0, "", "schedule = '0 3 1 7 *'"),
        daemon("manual", 0, "autostart = false"),
        daemon("later", 0, "after = 'manual'\nessential = false"),
    ];
    let mut run = running(&services, 1);
    await_state(&run, "broken", "ended");
    order(&run, "--restart web").exits(0);
    assert_eq!(row(&run, "web")[4..], ["0"]);
    order(&run, "--signal web:KILL").exits(0);
    run.expect("service \"web\" is ready again");
    let web = row(&run, "web");
    assert_eq!((web[1].as_str(), &web[4..]), ("ready", &["1".to_owned()][..]));
    assert!(row(&run, "broken")[5].starts_with("exited with code 3, "));
    assert!(row(&run, "nightly")[5].starts_with("next run at "));
    assert_eq!(row(&run, "manual")[5], "it has autostart = false");
    assert_eq!(row(&run, "later")[5], "needs manual");

    let mut all = order(&run, "--status");
    all.exits(0).expect("2 services are down");
    let column = all.expect("NAME").find("STATE").unwrap();
    assert!(
        all.lines[3..]
            .iter()
            .all(|line| line[..column].ends_with("  ") && !line[column..].starts_with(' '))
    );
    assert_eq!(all.count("PHASE") + all.count("AT A STOP"), 0);
    order(&run, "--status -v").exits(0).expect("AT A STOP");
    order(&run, "--status web").exits(0).assert_order(&[
        "AT A STOP",
        "1 crash so far",
        "web | web up",
    ]);
}

#[test]
fn phases_are_shown_if_there_are_any_and_a_stop_shows_the_processes() {
    let slow = service("slow", 1, "catch:TERM up await:TERM hang", "");
    let mut run = running(&[slow], 1);
    assert_eq!(row(&run, "slow")[1], "1");
    run.signal("TERM");
    run.expect("slow got SIGTERM");
    order(&run, "--status").exits(0).expect("AT A STOP");
    order(&run, "--health").exits(1).expect("everything is stopping");
}

#[test]
fn health_counts_what_is_not_essential_but_not_what_is_meant_to_be_down() {
    let services = [
        daemon("web", 0, ""),
        daemon("side", 0, OPTIONAL),
        daemon("other", 0, OPTIONAL),
        service("step", 0, "", "once = true"),
        service("one-off", 0, "", OPTIONAL),
    ];
    let run = running(&services, 3);
    eventually("it is healthy", || order(&run, "--health").finish().success());
    order(&run, "--signal side:KILL --signal other:KILL").exits(0);
    for name in ["side", "other"] {
        await_state(&run, name, "ended");
    }
    let mut reply = order(&run, "--health");
    reply.exits(1).assert_order(&["\"side\": ended: was killed by SIGKILL", "\"other\": ended"]);
    assert_eq!(reply.lines.len(), 2);
    order(&run, "--health web step --json").exits(0).expect("\"healthy\":true");
    order(&run, "--health nobody").exits(1).expect("no service is named");
    order(&run, "--stop side --stop other --stop web").exits(0);
    assert_eq!(order(&run, "--health").exits(0).lines, ["healthy"]);
}

#[test]
fn readiness_fails_while_programs_are_fatal_and_none_runs() {
    let program = |name: &str, command: &str, keys: &str| {
        format!("[program:{name}]\ncommand={command}\nstartretries=0\n{keys}\n")
    };
    let file = program("bad", "actor exit:1", "startsecs=1000")
        + &program("short", "actor", "startsecs=1000")
        + &program("good", "actor hang", "autostart=false\nstartsecs=0");
    let port = free_port();
    let line = format!("lameduck --config s.conf --health-listen 127.0.0.1:{port}");
    let mut run = Scratch::new().write("s.conf", file).run(Place::Wrapper, &line);
    run.expect_times("going on without", 2);
    assert_eq!(get(port, "/readyz").0, 503);
    let mut reply = order(&run, "--health");
    reply.exits(1).expect("\"bad\": failed: exited with code 1");
    assert_eq!(reply.count("short"), 0);
    order(&run, "--start good").exits(0);
    assert_eq!(get(port, "/readyz").0, 200);
}

#[test]
fn once_all_replicas_have_been_ready_one_is_enough() {
    let port = free_port();
    let play = "catch:USR1 up await:USR1 notify:READY=1 hang";
    let replicas = service("w", 0, play, "replicas = 2\nready-check = 'notify'");
    let mut run = start(Place::Wrapper, &[replicas], &format!("--health-listen 127.0.0.1:{port}"));
    run.expect_times("w up", 2);
    order(&run, "--signal w.0:USR1").exits(0);
    await_state(&run, "w.0", "ready");
    assert_eq!(get(port, "/readyz").0, 503);
    order(&run, "--signal w.1:USR1").exits(0);
    await_status(port, "/readyz", 200);
    let _restart = order(&run, "--restart w");
    run.expect_times("w up", 3);
    assert_eq!(get(port, "/readyz").0, 200);
    order(&run, "--health").exits(1).expect("\"w.0\": starting");
    order(&run, "--stop w.1").exits(0);
    assert_eq!(get(port, "/readyz").0, 503);
}

#[test]
fn a_failed_check_shows_the_end_of_what_it_printed() {
    let scratch = Scratch::new();
    scratch.write_program(
        "bin/check",
        "#!/bin/sh\nseq 100000; printf 'no\\033[2J\\nroute\\n' >&2; exit 2",
    );
    scratch.write("services", script("web", "exec actor up hang", "ready-check = 'exec:check'"));
    let mut run = scratch.run(Place::Wrapper, "lameduck --config services");
    run.up("actor");
    let mut why = String::new();
    eventually("it has failed", || {
        why = status_of(&run, "web")["check_failure"].as_str().unwrap_or_default().into();
        why.starts_with("exit code 2: ")
    });
    assert!(why.len() < 300 && why.ends_with("100000\nno\x1b[2J\nroute"), "{why}");
    order(&run, "--health").exits(1).expect(r"100000\nno\u{1b}[2J\nroute");
}

#[test]
fn a_schedule_does_not_make_up_for_dead_daemons() {
    let port = free_port();
    let services =
        [service("web", 0, "exit:1", OPTIONAL), service("job", 0, "", "schedule = '@daily'")];
    let mut run = start(Place::Wrapper, &services, &format!("--health-listen 127.0.0.1:{port}"));
    run.expect("going on without");
    assert_eq!(get(port, "/readyz").0, 503);
}
