//! Several processes: start by phase, restart, and stop in reverse.

use crate::support::http::{await_status, free_port, get};
use crate::support::services::{service, start};
use crate::support::{Place, Scratch, processes};

/// Says when it is asked, and takes a moment to go.
const POLITE: &str = "catch:TERM up await:TERM sleep:50 say:done";

#[test]
fn phases_start_in_order_once_ready_and_stop_in_reverse() {
    for place in Place::available(&[Place::Wrapper, Place::Pid1, Place::Pid1WithoutProc]) {
        let port = free_port();
        let services = [
            service("web", 5, POLITE, ""),
            service("setup", -1, "sleep:50 say:done", "once = true"),
            service(
                "store",
                -2,
                &format!("sleep:50 say:opening serve:{port} {POLITE}"),
                &format!("ready-check = 'tcp:{port}'"),
            ),
        ];
        let mut run =
            start(place, &services, &format!("actor {POLITE}")).stop_when_up("actor web store");
        run.ends("clean shutdown", 0);
        run.assert_order(&[
            "store opening",
            "setup done",
            "web up",
            "actor done",
            "web got",
            "web done",
            "store got",
        ]);
    }
}

#[test]
fn one_phases_services_start_and_stop_together_each_by_its_own_signal() {
    let services = [
        service(
            "a",
            0,
            "catch:QUIT,USR1 up await:USR1",
            "stop-signal = 'quit'\nready-check = 'exec:false'",
        ),
        service("b", 0, "catch:TERM,USR1 up await:USR1", ""),
    ];
    let mut run = start(Place::Wrapper, &services, "").stop_when_up("a b");
    run.expect("a got SIGQUIT");
    run.expect("b got SIGTERM");
    run.signal("USR1");
    run.ends("clean shutdown", 0);
}

#[test]
fn a_phase_is_gone_only_with_its_descendants() {
    for place in Place::both() {
        let services = [
            service(
                "store",
                0,
                &format!("[ [ as:helper {POLITE} ] ] [ [ setsid as:stray {POLITE} ] ] {POLITE}"),
                "",
            ),
            service("web", 1, &format!("[ setsid as:worker {POLITE} ] {POLITE}"), ""),
        ];
        let mut run = start(place, &services, "actor listen up hang");
        // Until they have been orphaned, they still hang below the store.
        let orphans = ["helper", "stray"].map(|name| run.up(name));
        let lameduck = run.pid().to_string();
        crate::support::eventually("they are adopted", || {
            orphans.iter().all(|&pid| processes::status(pid, "PPid").unwrap() == lameduck)
        });
        let mut run = run.stop_when_up("actor web worker store");
        run.ends("clean shutdown", 0);
        run.assert_order(&["web got", "worker done", "store got", "store done", "helper got"]);
        run.assert_order(&["store done", "stray got"]);
    }
}

#[test]
fn a_phase_that_had_to_be_killed_does_not_cost_the_next_its_turn() {
    for place in Place::both() {
        let services = [
            service("store", 0, POLITE, ""),
            service("deaf", 1, "ignore:TERM [ setsid hang ] up hang", "shutdown-timeout = 0.1"),
            service("slow", 1, "catch:TERM up await:TERM sleep:400 say:done", ""),
        ];
        let mut run = start(place, &services, "").stop_when_up("store deaf slow");
        run.ends("shutdown timed out", 137);
        run.assert_order(&[
            "SIGKILL to what is left of service \"deaf\"",
            "store got",
            "store done",
        ]);
        run.assert_order(&["slow done", "store got"]);
    }
}

#[test]
fn when_the_command_ends_the_services_stop_and_the_code_is_its_own() {
    let services = [service("store", 0, "catch:TERM up await:TERM exit:9", "")];
    let mut run = start(Place::Wrapper, &services, "actor catch:USR1 up await:USR1 exit:4");
    run.up("store");
    run.up("actor");
    run.signal("USR1");
    assert_eq!(
        run.exits(4).without_routine().log(),
        ["the command exited with code 4", "service \"store\" exited with code 9"]
    );
    assert_eq!((run.count("got SIGUSR1"), run.count("store got SIGTERM")), (1, 1));
}

#[test]
fn a_request_after_the_commands_own_exit_is_not_called_clean_if_a_service_then_fails() {
    for (end, keys, outcome, code) in [
        ("exit:9", "", "failed shutdown", 9),
        ("hang", "shutdown-timeout = 0.1", "shutdown timed out", 137),
    ] {
        let services = [
            service("store", 0, &format!("catch:TERM up await:TERM {end}"), keys),
            // It keeps the store's turn from coming before the request.
            service("gate", 1, "catch:TERM,USR1 up await:USR1", ""),
        ];
        let mut run = start(Place::Wrapper, &services, "actor catch:USR1 up await:USR1");
        run.up("store");
        let gate = run.up("gate");
        processes::kill(run.up("actor"), "USR1");
        run.expect("gate got SIGTERM");
        run.signal("TERM");
        run.expect("stop requested");
        processes::kill(gate, "USR1");
        run.ends(outcome, code);
    }
}

#[test]
fn when_a_service_ends_for_good_everything_stops_with_its_code_or_1() {
    for (script, keys, code) in [
        ("exit:6", "", 6),
        ("exit:0", "", 1),
        ("exit:0", "restart = 'on-failure'", 1),
        ("raise:KILL", "", 137),
    ] {
        let services = [service("store", 0, &format!("catch:USR1 up await:USR1 {script}"), keys)];
        let mut run = start(
            Place::Wrapper,
            &services,
            "--pre-stop-delay 1h --stop-signal QUIT actor catch:QUIT up await:QUIT",
        );
        run.up("actor");
        processes::kill(run.up("store"), "USR1");
        run.ends("failed shutdown", code);
        run.assert_order(&["service \"store\" is down", "actor got SIGQUIT"]);
    }
}

#[test]
fn a_failed_step_or_a_missed_start_keeps_later_phases_from_starting() {
    for (first, code, why) in [
        (service("setup", 1, "exit:5", "once = true"), 5, "exited with code 5"),
        (
            service("setup", 1, "hang", "once = true\nstart-timeout = 0.1"),
            1,
            "start-timeout of 100ms",
        ),
        (
            service(
                "db",
                1,
                "exit:5",
                "restart = 'always'\nready-check = 'exec:false'\nstart-timeout = 0.5",
            ),
            1,
            "start-timeout",
        ),
        ("[service.lost]\ncommand = 'no-such-program'\nphase = 1\n".into(), 127, "not found"),
        (service("lost", 1, "hang", "workdir = 'nowhere'"), 126, "workdir \"nowhere\""),
    ] {
        let mut run = start(Place::Wrapper, &[service("base", 0, "hang", ""), first], "actor up");
        run.ends("failed shutdown", code);
        run.assert_order(&[why, "sending SIGTERM to service \"base\""]);
        assert_eq!(run.count("actor up"), 0);
    }
}

#[test]
fn a_service_that_fails_during_a_requested_stop_fails_it() {
    let services = [service("store", 0, "catch:TERM up await:TERM exit:8", "restart = 'always'")];
    let mut run = start(Place::Wrapper, &services, "actor up hang").stop_when_up("store actor");
    run.ends("failed shutdown", 8);
    assert_eq!(run.count("store up"), 1);
}

#[test]
fn restarts_back_off_and_end_with_the_request() {
    let mut run = start(
        Place::Wrapper,
        &[service("flaky", 0, "up exit:1", "restart = 'on-failure'")],
        "actor listen up hang",
    );
    run.up("actor");
    run.expect("restarting it in 800ms");
    // A run that began just before the request would say "up" after it. So the request comes in a
    // pause that has seconds to go.
    run.expect("restarting it in 3s 200ms");
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    run.assert_order(&["in 100ms", "in 200ms", "in 400ms"]);
    let mut after = run.lines.iter().skip_while(|line| !line.contains("stop requested"));
    assert!(!after.any(|line| line.contains("flaky up")));
}

#[test]
fn a_crashed_instances_leftovers_are_stopped_before_the_restart() {
    let script = "catch:TERM say:began [ await:TERM sleep:300 say:left ] exit:1";
    let mut run = start(Place::Wrapper, &[service("flaky", 0, script, "restart = 'always'")], "");
    run.expect_times("began", 2);
    assert_eq!(run.count("flaky left"), 1);
}

#[test]
fn ready_needs_every_long_running_service() {
    let (health, port) = (free_port(), free_port());
    let script = format!("catch:USR1 up await:USR1 serve:{port} hang");
    let services =
        [service("db", 0, &script, &format!("restart = 'always'\nready-check = 'tcp:{port}'"))];
    let mut run = start(Place::Wrapper, &services, &format!("--health-listen 127.0.0.1:{health}"));
    let first = run.up("db");
    assert_eq!(get(health, "/readyz"), (503, "starting".into()));
    run.signal("USR1");
    await_status(health, "/readyz", 200);
    processes::kill(first, "KILL");
    run.expect_times("db up", 2);
    assert_eq!(get(health, "/readyz"), (503, "unready".into()));
    run.signal("USR1");
    await_status(health, "/readyz", 200);
}

#[test]
fn a_request_during_start_up_stops_what_has_started_with_no_delay() {
    for (options, outcome, code) in [("", "clean shutdown", 0), ("--batch", "failed shutdown", 143)]
    {
        let services = [
            service("store", 0, POLITE, ""),
            service("setup", 1, POLITE, "once = true"),
            service("web", 2, "up", ""),
        ];
        let mut run =
            start(Place::Wrapper, &services, &format!("{options} --pre-stop-delay 1h actor up"))
                .stop_when_up("store setup");
        run.ends(outcome, code);
        run.assert_order(&["setup done", "store got"]);
        assert_eq!(run.count("web up") + run.count("actor up"), 0);
    }
}

#[test]
fn steps_alone_run_to_their_end() {
    let steps =
        [service("a", 0, "say:done", "once = true"), service("b", 1, "say:done", "once = true")];
    assert_eq!(
        start(Place::Wrapper, &steps, "").exits(0).without_routine().lines,
        ["a done", "b done"]
    );
}

#[test]
fn a_service_has_its_own_variables_and_folder_and_no_input() {
    let scratch = Scratch::new();
    let file = r#"
        [service.probe]
        command = ["./show"]
        once = true
        workdir = "bin"
        env = { WORD = "a b", NUMBER = 5 }
    "#;
    scratch.write_program("bin/show", "#!/bin/sh\necho \"$WORD $NUMBER $KEPT ${PWD##*/}\" $(readlink /proc/$$/fd/0 /proc/$$/fd/7)\n");
    let line = r#"sh -c "echo | KEPT=yes WORD=old lameduck --config services sh -c 'echo \$WORD \$NUMBER >&7' 7>&1""#;
    assert_eq!(
        scratch.write("services", file).run(Place::Wrapper, line).exits(0).without_routine().lines,
        ["a b 5 yes bin /dev/null", "old"]
    );
}

#[test]
fn grace_and_explain_count_every_phase() {
    let services = [
        service("a", -3, "up", "shutdown-timeout = 2"),
        service("b", -3, "up", ""),
        service("c", 1, "up", "once = true"),
    ];
    start(Place::Wrapper, &services, "--grace 3 actor up")
        .refuses(&["shutdown timeout 1s + phase -3 2s + margin 1s = 4s"]);
    let mut run = start(Place::Wrapper, &services, "--explain actor up");
    run.exits(0).assert_order(&[
        "a, b",
        "c (once)",
        "the command",
        "shutdown timeout |",
        "phase 1          |",
        "phase -3         |",
        "Seconds: 51",
    ]);
}

#[test]
fn a_hundred_services_start_and_stop() {
    let services: Vec<String> =
        (0..100).map(|index| service(&format!("s{index}"), index % 10, "up hang", "")).collect();
    let mut run = start(Place::Wrapper, &services, "");
    run.expect_times(" up ", 100);
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    assert_eq!(run.count("was killed by SIGTERM"), 100);
}

#[test]
fn under_batch_a_step_that_was_cut_off_is_not_done() {
    let steps = [service("job", 0, "up hang", "once = true")];
    start(Place::Wrapper, &steps, "--batch").stop_when_up("job").ends("failed shutdown", 143);
}

#[test]
fn likely_mistakes_are_named() {
    for (mistake, hint) in [
        (service("step", 0, "exit:0", ""), "once = true"),
        ("[service.a]\ncommand = 'true && seed'\n".into(), "without a shell"),
    ] {
        start(Place::Wrapper, &[mistake], "").exits(1).expect(hint);
    }
    let mistyped_check = service("db", 0, "hang", "ready-check = 'exec:./typo'");
    start(Place::Wrapper, &[mistyped_check], "").expect("\"./typo\": not found");
}

#[test]
fn pwd_follows_workdir() {
    let mut run = start(
        Place::Wrapper,
        &["[service.a]\ncommand = 'printenv PWD'\nonce = true\nworkdir = 'bin'".into()],
        "",
    );
    let expected = run.scratch().path("bin");
    assert_eq!(run.exits(0).without_routine().lines, [expected.to_str().unwrap()]);
}
