//! `--grace` and `--explain`.

use crate::support::services::{service, start};
use crate::support::{Place, Scratch};

#[test]
fn steps_that_do_not_fit_are_refused_with_their_sum() {
    let steps = "--pre-stop true --pre-stop-delay 3 --drain-port 80 --post-stop true --hook-timeout 5 --drain-timeout 10";
    let sum = "pre-stop hook 5s + pre-stop delay 3s + drain 10s + shutdown timeout 7s + post-stop hook 5s + margin 1s = 31s";
    Place::Wrapper
        .run(&format!("{steps} --shutdown-timeout 7 --grace 30 actor up"))
        .refuses(&[sum]);
    Place::Wrapper.run(&format!("{steps} --shutdown-timeout 6 --grace 30 true")).exits(0);
    Place::Wrapper.run("--shutdown-timeout none --grace 30 actor up").refuses(&["no limit"]);
}

#[test]
fn limits_that_were_not_given_shrink_to_fit() {
    Place::Wrapper.run("--explain --grace 10 --drain").exits(0).assert_order(&["| 8s", "| 1s"]);
    let mut run =
        Place::Wrapper.run("--explain --grace 10 --drain --pre-stop true --post-stop true");
    run.exits(0).assert_order(&["| 2s", "| 4s", "Seconds: 10"]);
}

#[test]
fn the_grace_must_leave_the_command_a_second() {
    Place::Wrapper.run("--pre-stop-delay 8.5 --grace 10 actor up").refuses(&["= 10s 500ms"]);
    Place::Wrapper.run("--pre-stop-delay 8 --grace 10 true").exits(0);
}

#[test]
fn the_shutdown_timeout_is_what_earlier_steps_left() {
    let mut run = Place::Wrapper.run("--grace 50 --drain-port 1 --drain-timeout 30 --pre-stop-delay 0.5 --post-stop true actor up hang").stop_when_up("actor");
    run.ends("clean shutdown", 0);
    let line = run.expect("sending SIGTERM");
    let limit = humantime::parse_duration(
        line.split(['(', ')']).nth(1).unwrap().trim_start_matches("limit "),
    )
    .unwrap();
    let sum = run.logged_time("sending SIGTERM") + limit.as_secs_f64();
    assert!(sum >= 43.99 && limit.as_secs_f64() <= 43.5, "{line}");
}

#[test]
fn explain_draws_to_scale_and_runs_nothing() {
    let mut run = Place::Wrapper.run("--explain --pre-stop-delay 5 --drain-port 80 --shutdown-timeout 2.4 --ready-file r --report j touch ran");
    run.exits(0);
    run.expect("pre-stop delay   |##########                              | 5s");
    run.expect("drain            |          #####################         | 10s");
    run.expect("shutdown timeout |                               #######  | 3s 600ms, including up to 1s 200ms for a held signal");
    run.assert_order(&[
        "terminationGracePeriodSeconds: 20",
        "--stop-timeout 20",
        "stop_grace_period: 20s",
        "\"stopTimeout\": 20",
        "TimeoutStopSec=20",
    ]);
    assert!(!["ran", "r", "j"].iter().any(|name| run.scratch().path(name).exists()));
}

#[test]
fn explain_says_when_nothing_covers_the_stop() {
    Place::Wrapper.run("--explain --shutdown-timeout none").exits(0).expect("no platform setting");
    Place::Wrapper.run("--explain --grace 3m").exits(0).expect("over Fargate's limit");
}

#[test]
fn a_refusal_adds_up_phases_that_are_too_many_to_list() {
    let service = |phase| {
        format!("[service.s{phase}]\ncommand = 'x'\nphase = {phase}\nshutdown-timeout = 2\n")
    };
    let scratch = Scratch::new();
    scratch.write("services", (0..300).map(service).collect::<String>());
    scratch
        .run(Place::Wrapper, "lameduck --grace 30 --config services")
        .refuses(&["300 phases 10m + margin 1s = 10m 1s; raise the grace"]);
}

#[test]
fn a_timeout_that_is_not_written_is_the_rest_of_the_grace() {
    // However late its turn came, the limit reaches to the deadline and no further.
    let assert_deadline = |run: &mut crate::support::Run, name: &str, deadline: f64| {
        let text = format!("to service \"{name}\" (limit ");
        let line = run.expect(&text);
        let (_, limit) = line.trim_end_matches(')').split_once(&text).unwrap();
        let limit = humantime::parse_duration(limit).unwrap().as_secs_f64();
        assert!(limit <= deadline && run.logged_time(&text) + limit >= deadline - 0.01, "{line}");
    };
    let [step, store, web] =
        [("step", 0, "", "once = true"), ("store", 1, "up hang", ""), ("web", 2, "up hang", "")]
            .map(|(name, phase, script, keys)| service(name, phase, script, keys));
    let mut run =
        start(Place::Wrapper, &[step.clone(), web.clone()], "--grace 10s").stop_when_up("web");
    assert_deadline(run.exits(0), "web", 9.0);
    // They share one deadline.
    let mut run =
        start(Place::Wrapper, &[step, store, web], "--grace 60s").stop_when_up("store web");
    assert_deadline(run.exits(0), "web", 59.0);
    assert_deadline(&mut run, "store", 59.0);
}
