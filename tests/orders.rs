//! `--start`, `--stop`, and `--restart` where it rolls or fails.

use crate::support::http::{await_status, free_port, get};
use crate::support::services::{await_state, order, script, service, start, status_of};
use crate::support::{Place, Run, processes};

#[test]
fn a_stopped_service_stays_down_and_ends_nothing() {
    let port = free_port();
    let services = [
        service("app", 0, "catch:TERM up await:TERM exit:9", "restart = 'always'"),
        service("manual", 0, "up hang", "autostart = false"),
    ];
    let mut run = start(Place::Wrapper, &services, &format!("--health-listen 127.0.0.1:{port}"));
    run.up("app");
    await_status(port, "/readyz", 200);
    order(&run, "--start manual").exits(0).expect("started service \"manual\"");
    order(&run, "--start manual").exits(0).expect("was running already");
    run.up("manual");
    order(&run, "--stop manual").exits(0);
    assert_eq!(get(port, "/readyz").0, 200);
    order(&run, "--stop app").exits(0).expect("stopped service \"app\"");
    order(&run, "--stop app").exits(0).expect("was down already");
    let status = status_of(&run, "app");
    assert_eq!(
        (&status["state"], &status["last_exit"], get(port, "/readyz").0),
        (&"stopped".into(), &9.into(), 503)
    );
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    assert_eq!((run.count("app up"), run.count("manual up")), (1, 1));
}

#[test]
fn a_step_runs_on_request_and_its_result_is_the_callers() {
    let services = [script("task", "echo ran; test -e ok", "once = true\nautostart = false")];
    let mut run = start(Place::Wrapper, &services, "actor up hang");
    run.up("actor");
    order(&run, "--start task").exits(1).expect("it exited with code 1");
    run.scratch().write("ok", "");
    order(&run, "--start task").exits(0).expect("is done");
    run.expect_times("ran", 2);
}

/// Replicas that die at their start if there is a file named `bad`.
fn workers(keys: &str) -> Run {
    let worker = "test ! -e bad && exec actor as:w$REPLICA catch:TERM up sleep:100 notify:READY=1 say:ready await:TERM say:stopped";
    let mut run = start(
        Place::Wrapper,
        &[script("worker", worker, &format!("replicas = 3\nready-check = 'notify'\n{keys}"))],
        "",
    );
    run.expect_times(" ready", 3);
    for replica in 0..3 {
        await_state(&run, &format!("worker.{replica}"), "ready");
    }
    run
}

#[test]
fn replicas_restart_one_at_a_time() {
    let mut run = workers("");
    run.lines.clear();
    assert_eq!(order(&run, "--restart worker").exits(0).count("restarted"), 3);
    run.expect("w2 got SIGTERM");
    run.assert_order(&["w0 stopped", "w0 up", "w1 got SIGTERM", "w1 up", "w2 got SIGTERM"]);
}

#[test]
fn a_restart_that_fails_halts_and_is_the_callers_trouble() {
    for keys in ["", "restart = 'always'\nmax-restarts = 1"] {
        let mut run = workers(keys);
        run.scratch().write("bad", "");
        let mut reply = order(&run, "--restart worker");
        reply.exits(1).assert_order(&[
            "\"worker.0\" failed: it exited with code 1",
            "\"worker.1\" was left as it is",
        ]);
        assert_eq!(reply.count("restarted"), 0);
        run.expect("going on without service \"worker.0\"");
        std::fs::remove_file(run.scratch().path("bad")).unwrap();
        order(&run, "--restart worker.0").exits(0);
        assert_eq!(status_of(&run, "worker.1")["restarts"], 0);
    }
}

#[test]
fn one_that_dies_at_once_is_not_called_restarted_although_it_has_no_check() {
    let services = [script(
        "app",
        "if test -e ran; then sleep 0.3; exit 3; fi; touch ran; exec actor up hang",
        "",
    )];
    let mut run = start(Place::Wrapper, &services, "");
    run.up("actor");
    order(&run, "--restart app").exits(1).expect("it exited with code 3");
    run.signal("TERM");
    run.exits(0);
}

#[test]
fn a_stop_does_not_wait_behind_a_restart() {
    let app =
        "test -e ran && exec actor as:stuck up hang; touch ran; exec actor notify:READY=1 up hang";
    let mut run = start(Place::Wrapper, &[script("app", app, "ready-check = 'notify'")], "");
    run.up("actor");
    let mut restart = order(&run, "--restart app");
    run.up("stuck");
    order(&run, "--stop app").exits(0);
    restart.exits(1).expect("was stopped or removed meanwhile");
}

#[test]
fn each_flag_names_a_service_and_no_waiting_client_is_dropped() {
    let services = ["a", "b"].map(|name| service(name, 0, "up hang", ""));
    let mut run = start(Place::Wrapper, &services, "");
    run.expect_times(" up ", 2);
    assert_eq!(order(&run, "--restart a --restart b").exits(0).count("restarted"), 2);
    let clients = Vec::from_iter((0..100).map(|_| order(&run, "--restart a")));
    order(&run, "--status").exits(0);
    for mut client in clients {
        client.exits(0).expect("restarted");
    }
}

#[test]
fn the_status_says_why() {
    let services = [
        service("app", 0, "up hang", "restart = 'always'"),
        service("looping", 0, "exit:3", "restart = 'always'"),
    ];
    let mut run = start(Place::Wrapper, &services, "");
    processes::kill(run.up("app"), "STOP");
    crate::support::eventually("it is suspended", || status_of(&run, "app")["suspended"] == true);
    order(&run, "--signal app:KILL").exits(0);
    run.expect_times("app up", 2);
    assert!(!run.expect("killed by SIGKILL").contains("memory"));
    assert_eq!(status_of(&run, "app")["last_exit"], 137);
    crate::support::eventually("the retry is shown", || {
        order(&run, "--status looping")
            .exits(0)
            .lines
            .iter()
            .any(|it| it.contains("exited with code 3") && it.contains("next try in"))
    });
}

#[test]
fn json_escapes_every_control_character() {
    let services = ["[service.\"a\\u007f\\u009b\\u202e\"]\ncommand = 'actor up hang'".to_string()];
    let mut run = start(Place::Wrapper, &services, "");
    run.up("actor");
    order(&run, "--status --json").exits(0).expect(r#""name":"a\u007f\u009b\u202e""#);
}
