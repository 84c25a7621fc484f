//! `after`.

use crate::support::services::{await_state, order, service, start, status_of};
use crate::support::{Place, processes};

const SLOW: &str = "catch:TERM,USR2 up await:USR2 notify:READY=1 await:TERM say:stopped";
const PLAIN: &str = "catch:TERM,USR2 up await:TERM sleep:100 say:stopped";

#[test]
fn a_service_starts_once_its_own_are_ready_and_stops_before_them() {
    let services = [
        service("app", 0, PLAIN, "after = ['Migrate']\nreplicas = 2"),
        service("migrate", 0, "say:ran", "after = ['db', 'off']\nonce = true"),
        service("db", 0, SLOW, "ready-check = 'notify'"),
        service("unrelated", 0, PLAIN, ""),
        service("off", 0, "", "enabled = false"),
        service(
            "proxy",
            0,
            "catch:TERM,USR1 up await:TERM await:USR1 say:stopped",
            "after = 'app'",
        ),
    ];
    start(Place::Wrapper, &services, "--explain").exits(0).assert_order(&[
        "db, unrelated",
        "migrate (once; after db",
        "app.0 (after migrate), app.1",
        "proxy",
    ]);
    let mut run = start(Place::Wrapper, &services, "");
    run.up("db");
    run.up("unrelated");
    assert_eq!(status_of(&run, "migrate")["needs"][0], "db");
    run.signal("USR2");
    run.expect_times("app up", 2);
    let proxy = run.up("proxy");
    run.signal("TERM");
    run.expect("unrelated got SIGTERM");
    processes::kill(proxy, "USR1");
    run.ends("clean shutdown", 0);
    run.assert_order(&[
        "migrate ran",
        "app up",
        "unrelated got SIGTERM",
        "proxy stopped",
        "app got SIGTERM",
        "app stopped",
        "db got SIGTERM",
    ]);
}

#[test]
fn an_order_that_cannot_be_kept_is_refused_with_the_names() {
    let after =
        |name, phase, other: &str| service(name, phase, "up", &format!("after = ['{other}']"));
    for (services, why) in [
        (
            vec![after("x", 0, "a"), after("a", 0, "b"), after("b", 0, "c"), after("c", 0, "a")],
            "services:8: service.a.after: a cycle: a after b after c after a",
        ),
        (vec![after("a", 0, "a")], "a cycle: a after a"),
        (
            vec![after("a", 0, "nobody")],
            "services:4: service.a.after: no service is named \"nobody\"",
        ),
        (
            vec![after("a", 0, "b"), service("b", 1, "up", "")],
            "\"b\" is in a later phase than \"a\"",
        ),
    ] {
        start(Place::Wrapper, &services, "").refuses(&[why]);
    }
}

#[test]
fn a_chain_counts_towards_the_grace_and_unrelated_services_do_not() {
    let run = |keys: &str| {
        let services = [
            service("a", 0, "up", "shutdown-timeout = 5"),
            service("b", 0, "up", &format!("shutdown-timeout = 5\n{keys}")),
        ];
        start(Place::Wrapper, &services, "--grace 10 --explain")
    };
    run("").exits(0);
    run("after = 'a'").refuses(&["= 11s"]);
}

#[test]
fn a_service_that_is_not_essential_is_waited_for_only_until_it_has_failed() {
    let services = [
        service("cache", 0, "exit:1", "essential = false\nready-check = 'tcp:1'"),
        service("app", 0, "up hang", "after = 'cache'"),
    ];
    start(Place::Wrapper, &services, "").up("app");
}

#[test]
fn start_refuses_a_service_whose_own_are_down_unless_they_are_named_too() {
    let services = [
        service("db", 0, "up hang", "autostart = false"),
        service("app", 0, "up hang", "autostart = false\nafter = 'db'"),
    ];
    let mut run = start(Place::Wrapper, &services, "actor up hang");
    run.up("actor");
    order(&run, "--start app").exits(1).expect("comes after service \"db\", which is down");
    await_state(&run, "app", "stopped");
    order(&run, "--start app --start db")
        .exits(0)
        .assert_order(&["started service \"db\"", "started service \"app\""]);
    order(&run, "--stop db --stop app")
        .exits(0)
        .assert_order(&["stopped service \"app\"", "stopped service \"db\""]);
}
