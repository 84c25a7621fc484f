//! Every process is stopped with what it came from.

use crate::support::services::{service, start};
use crate::support::{Place, Scratch, eventually, processes};

const DAEMONISES: &str = "sh -c '(setsid sleep 300 &); touch left; exec sleep 300'";

#[test]
fn wait_all_does_not_wait_for_the_orphans_of_services_hooks_or_checks() {
    for place in Place::both() {
        for other in ["--config services", &format!("--ready-check \"exec:{DAEMONISES}\"")] {
            let scratch = Scratch::new();
            scratch.write("services", format!("[service.a]\ncommand = \"{DAEMONISES}\""));
            let command = "sh -c 'until test -e left; do sleep 0.02; done'";
            let line = format!("lameduck --wait-all --shutdown-timeout none {other} {command}");
            assert!(scratch.run(place, &line).exits(0).without_routine().log().is_empty());
        }
        let hook = "--pre-stop 'actor [ setsid as:left catch:TERM up await:TERM exit:4 ]'";
        let mut run = place
            .run(&format!("--wait-all {hook} --pre-stop-delay 1h actor catch:USR1 up await:USR1"))
            .stop_when_up("actor");
        run.up("left");
        run.signal("USR1");
        run.ends("clean shutdown", 0);
        run.expect("left got SIGTERM");
    }
}

#[test]
fn a_daemon_stops_with_the_phase_that_started_it() {
    let daemon = "[ [ setsid as:daemon catch:TERM up await:TERM ] ] wait";
    for place in Place::both() {
        for rest in ["hang'", "'\nonce = true"] {
            let services = format!(
                "[service.store]\ncommand = 'actor {daemon} {rest}\n[service.web]\nphase = 1\n\
                 command = 'actor as:web catch:TERM up await:TERM sleep:400 say:done'"
            );
            let mut run = (Scratch::new().write("services", services))
                .run(place, "lameduck --config services")
                .stop_when_up("daemon web");
            run.ends("clean shutdown", 0);
            run.assert_order(&["web done", "stopping phase 0", "daemon got SIGTERM"]);
        }
    }
}

#[test]
fn an_orphan_that_cannot_be_traced_is_still_asked_and_still_counts() {
    let adopted = "no known service will stop with service \"a\"";
    let stop = |place, stray: &str, keys| {
        let script = format!("[ [ setsid limit-locks:9 as:stray {stray} ] ] wait up hang");
        let services = [service("b", -1, "hang", ""), service("a", 0, &script, keys)];
        start(place, &services, "").stop_when_up("stray a")
    };
    for place in Place::both() {
        let mut polite = stop(place, "catch:TERM up await:TERM", "");
        polite.ends("clean shutdown", 0);
        polite.assert_order(&[adopted, "stray got SIGTERM"]);

        let mut deaf = stop(place, "ignore:TERM up hang", "shutdown-timeout = 2");
        deaf.ends("shutdown timed out", 137);
        deaf.expect(adopted);
    }
}

#[test]
fn a_check_leaves_nothing_behind() {
    let check =
        "exec:sh -c 'setsid sleep 300 & echo $! >>pids; until test -e /proc/$!/fd; do :; done'";
    let mut run = Place::Wrapper
        .run(&format!("--ready-interval 10ms --ready-check \"{check}\" actor up hang"));
    run.up("actor");
    let pids = || std::fs::read_to_string(run.scratch().path("pids")).unwrap_or_default();
    eventually("it has been tried ten times", || pids().lines().count() >= 10);
    for pid in pids().lines().take(9) {
        assert!(!processes::is_alive(pid.parse().unwrap()));
    }
    // The daemon holds the output open, so its end shows that the daemon has gone.
    Place::Wrapper
        .run("--probe 'exec:actor catch:USR1 [ setsid signal-parent:USR1 hang ] await:USR1'")
        .exits(0);
}

#[test]
fn a_finished_step_gives_up_its_group() {
    // The store's daemon gets the step's old pid, and founds a group with it.
    let reuse = "echo $(($(cat step) - 1)) >/proc/sys/kernel/ns_last_pid; \
                 actor limit-locks:9 setsid as:daemon catch:TERM up await:TERM &";
    let services = "[service.step]\ncommand = \"sh -c 'echo $$ >step'\"\nonce = true\n\
                    [service.store]\nphase = 1\ncommand = 'sh store'";
    for place in Place::available(&[Place::Pid1]) {
        let scratch = Scratch::new();
        scratch.write("services", services);
        scratch.write("store", format!("({reuse}); exec actor up hang"));
        let mut run =
            (scratch.run(place, "lameduck --config services")).stop_when_up("daemon actor");
        run.ends("clean shutdown", 0);
        let step = scratch.read("step");
        assert_eq!(run.expect("daemon up"), format!("daemon up {}", step.trim()));
        run.assert_order(&["no known service", "daemon got SIGTERM", "stopping phase 0"]);
    }
}
