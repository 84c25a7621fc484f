//! `essential = false`.

use crate::support::http::{await_status, free_port, get};
use crate::support::services::{await_state, script, service, start, status_of};
use crate::support::{Place, eventually};

#[test]
fn its_crashes_and_its_end_leave_the_container_ready_and_the_code_alone() {
    let port = free_port();
    let services = [
        service("looping", 0, "up exit:3", "essential = false\nrestart = 'always'"),
        service(
            "limited",
            0,
            "up exit:4",
            "essential = false\nrestart = 'always'\nmax-failures = 2",
        ),
        service("deaf", 0, "up hang", "essential = false\nready-check = 'tcp:1'"),
        service("step", 0, "exit:5", "essential = false\nonce = true"),
        service("site", 1, "up hang", ""),
    ];
    let mut run = start(Place::Wrapper, &services, &format!("--health-listen 127.0.0.1:{port}"));
    await_status(port, "/readyz", 200);
    for times in 2..5 {
        run.expect_times("looping up", times);
        assert_eq!(get(port, "/readyz").0, 200);
    }
    await_state(&run, "limited", "failed");
    assert_eq!(status_of(&run, "limited")["last_exit"], 4);
    eventually("its check has run", || !status_of(&run, "deaf")["check_failure"].is_null());
    assert_eq!(status_of(&run, "deaf")["check_failure"], "Connection refused");
    let mut run = run.stop_when_up("site");
    run.exits(0).expect("going on without service \"step\"");
    assert_eq!(run.count("limited up"), 2);
}

#[test]
fn a_bad_stop_of_it_is_incomplete_and_gives_no_code() {
    for (steps, keys) in
        [("catch:TERM up await:TERM exit:7", ""), ("ignore:TERM up hang", "shutdown-timeout = 0.2")]
    {
        let services = [service("extra", 0, steps, &format!("essential = false\n{keys}"))];
        start(Place::Wrapper, &services, "").stop_when_up("extra").ends("incomplete shutdown", 0);
    }
}

#[test]
fn the_next_phase_waits_for_such_a_step_to_end_but_not_to_succeed() {
    let services =
        [script("seed", "sleep 0.2; echo seeded; exit 1", "essential = false\nonce = true")];
    start(Place::Wrapper, &services, "echo served").exits(0).assert_order(&["seeded", "served"]);
}

#[test]
fn the_log_names_an_essential_service_that_makes_the_container_unready() {
    let services = [service("app", 0, "catch:USR2 up await:USR2 exit:1", "restart = 'always'")];
    let mut run = start(Place::Wrapper, &services, "");
    run.up("app");
    await_state(&run, "app", "ready");
    run.signal("USR2");
    run.expect("not ready, because of service \"app\"");
}
