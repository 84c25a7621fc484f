//! `max-restarts`, workers that recycle themselves, and live checks.

use crate::support::http::{await_status, free_port, get};
use crate::support::services::{script, service, start};
use crate::support::{Place, Run, eventually, processes};

fn report(run: &Run) -> (String, String) {
    let report: serde_json::Value = serde_json::from_str(&run.scratch().read("report")).unwrap();
    let field = |name: &str| report[name].as_str().unwrap_or_default().to_string();
    (field("cause"), field("service"))
}

#[test]
fn the_last_restart_ends_the_run_with_the_services_code() {
    let services = [service("a", 0, "say:ran exit:7", "restart = 'on-failure'\nmax-restarts = 2")];
    let mut run = start(Place::Wrapper, &services, "--report report --log-format json sleep 600");
    run.exits(7).expect(r#""cause":"max-restarts","service":"a""#);
    assert_eq!(run.count("a ran"), 3);
    assert_eq!(report(&run), ("max-restarts".into(), "a".into()));
}

#[test]
fn a_worker_that_recycles_itself_is_back_at_once_and_stays_ready() {
    let (health, keys) =
        (free_port(), "restart = 'always'\nmax-restarts = 0\nready-check = 'exec:true'");
    let services = [script("a", "sleep 1.05; echo >> runs", keys)];
    let mut run =
        start(Place::Wrapper, &services, &format!("-v --health-listen 127.0.0.1:{health}"));
    await_status(health, "/readyz", 200);
    eventually("it has run three times", || {
        assert_eq!(get(health, "/readyz").0, 200);
        std::fs::read(run.scratch().path("runs")).is_ok_and(|runs| runs.len() >= 3)
    });
    run.signal("TERM");
    assert_eq!(run.exits(0).count("restarting in"), 0, "{:?}", run.lines);
}

#[test]
fn a_service_that_hangs_is_stopped_and_its_restart_rule_applies() {
    let port = free_port();
    let keys = format!("live-check = 'http://127.0.0.1:{port}/0'\nrestart = 'on-failure'");
    let services = [service(
        "a",
        0,
        &format!("serve:{port} up hang"),
        &format!("{keys}\nready-check = 'tcp:{port}'"),
    )];
    let mut run = start(Place::Wrapper, &services, "--ready-interval 20ms actor listen up hang");
    run.up("actor");
    let hung = run.up("a");
    processes::kill(hung, "STOP");
    run.expect_times("a up", 2);
    assert!(!processes::is_alive(hung));
    run.stop_when_up("actor").ends("clean shutdown", 0);
}

#[test]
fn a_command_that_hangs_never_ends_well() {
    // Failures count only after a pass, so none does before the command has its handler.
    let check = r#"--live-check "exec:sh -c 'test -e up && echo >> checks && mkdir passed'""#;
    let mut run = Place::Wrapper.run(&format!(
        "{check} --ready-interval 20ms --report report actor catch:TERM up await:TERM"
    ));
    run.up("actor");
    run.scratch().write("up", "");
    run.exits(1);
    assert_eq!(run.scratch().read("checks").len(), 4);
    assert_eq!(report(&run), ("live-check".into(), "command".into()));
}

#[test]
fn a_slow_start_is_no_hang() {
    let check = r#"--live-check "exec:sh -c 'echo >> checks; false'""#;
    let run = Place::Wrapper.run(&format!("{check} --ready-interval 10ms actor listen up hang"));
    eventually("it has failed often", || {
        std::fs::read(run.scratch().path("checks")).is_ok_and(|it| it.len() > 6)
    });
    run.stop_when_up("actor").ends("clean shutdown", 0);
}

#[test]
fn the_report_names_what_ended_the_run() {
    for (service, code, cause, name) in [
        (service("a", 0, "exit:3", ""), 3, "exited", "a"),
        (
            service("a", 0, "hang", "ready-check = 'exec:false'\nstart-timeout = 0.1"),
            1,
            "start-timeout",
            "a",
        ),
        (service("a", 0, "", "once = true"), 0, "steps-done", ""),
        (service("a", 0, "signal-parent:TERM hang", ""), 0, "request", ""),
    ] {
        let mut run = start(Place::Wrapper, &[service], "--report report");
        assert_eq!(report(run.exits(code)), (cause.into(), name.into()));
    }
}

#[test]
fn a_service_that_ends_in_a_stop_that_the_command_began_is_not_blamed() {
    let services = [
        service("asked", 0, "catch:TERM up await:TERM", "restart = 'always'"),
        service("early", 0, "catch:USR1 up await:USR1", "restart = 'always'"),
        service("first", 1, "catch:TERM,USR1 up await:TERM await:USR1", ""),
    ];
    let mut run = start(Place::Wrapper, &services, "-v actor catch:USR1 up await:USR1");
    let [_, early, first, _] = ["asked", "early", "first", "actor"].map(|name| run.up(name));
    run.signal("USR1");
    run.expect("first got SIGTERM");
    processes::kill(early, "USR1");
    run.expect("service \"early\" exited with code 0");
    processes::kill(first, "USR1");
    run.exits(0).expect("service \"asked\" exited with code 0");
    assert_eq!(run.count("exited with code 0;"), 0);
}
