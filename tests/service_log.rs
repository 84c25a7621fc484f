//! The log's lines for the life of a service.

use crate::reload::daemon;
use crate::support::Place;
use crate::support::services::{order, script, service, start};
use serde_json::{Value, json};

#[test]
fn each_change_is_one_line_with_fields_and_the_log_ends_on_ready() {
    let services = [
        daemon("web", 0, "restart = 'always'\nmax-restarts = 1\noutput = 'discard'"),
        service("tick", 0, "", "schedule = '@every 10ms'"),
    ];
    let mut run = start(Place::Wrapper, &services, "--log-format json");
    for round in 1..=2 {
        run.expect_times("lameduck-ready", round);
        order(&run, "--signal web:KILL").finish();
    }
    run.exits(137);
    let lines: Vec<Value> =
        run.lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let is_wanted = |line: &&Value| line["event"].is_string() && line["event"] != "skipped";
    let events = Vec::from_iter(lines.iter().filter(is_wanted));
    let seen = events.iter().map(|line| {
        json!([line["event"], line["service"], line["pid"].is_u64(), line["exit_code"]])
    });
    let expected = json!([
        ["started", "web", true, null],
        ["ready", "web", true, null],
        ["lameduck-ready", null, false, null],
        ["exited", "web", true, 137],
        ["lameduck-unready", "web", true, null],
        ["restarted", "web", true, null],
        ["recovered", "web", true, null],
        ["lameduck-ready", null, false, null],
        ["exited", "web", true, 137],
        ["gave-up", "web", true, 137],
    ]);
    assert_eq!(Value::from_iter(seen.take(10)), expected);
}

#[test]
fn a_job_that_takes_too_long_is_said_to_have_done_so() {
    let job = service("job", 0, "hang", "schedule = '@every 10ms'\nstart-timeout = '50ms'");
    let mut run = start(Place::Wrapper, &[job], "");
    run.expect("service \"job\" ran for longer than its start-timeout of 50ms");
}

#[test]
fn a_line_of_the_log_does_not_go_on_from_a_services_unfinished_one() {
    let mut run = start(Place::Wrapper, &[script("a", "printf half; exit 3", "")], "");
    assert!(run.exits(3).lines.contains(&"half".into()));
}
