//! The steps of a stop, and what counts as a request.

use crate::support::{Place, eventually, processes};

#[test]
fn the_command_runs_unsignalled_through_the_delay() {
    for place in Place::both() {
        let mut run = place
            .run("--pre-stop-delay 300ms actor catch:TERM up await:TERM")
            .stop_when_up("actor");
        run.ends("clean shutdown", 0);
        run.assert_order(&["stop requested", "pre-stop delay", "sending SIGTERM", "got SIGTERM"]);
        assert!(run.logged_time("sending SIGTERM") >= 0.3);
    }
}

#[test]
fn the_delay_ends_with_the_command() {
    for place in Place::both() {
        for (script, outcome, code) in
            [("exit:0", "clean shutdown", 0), ("exit:6", "failed shutdown", 6)]
        {
            let mut run = place
                .run(&format!("--pre-stop-delay 1h actor catch:USR1 up await:USR1 {script}"))
                .stop_when_up("actor");
            run.expect("pre-stop delay");
            run.signal("USR1");
            run.ends(outcome, code);
        }
    }
}

#[test]
fn sigkill_waits_for_the_timeout() {
    for place in Place::both() {
        let mut run =
            place.run("--shutdown-timeout 300ms actor ignore:TERM up hang").stop_when_up("actor");
        run.ends("shutdown timed out", 137);
        assert!(run.logged_time("sending SIGKILL") >= 0.3);
    }
}

#[test]
fn a_timeout_of_zero_kills_without_asking() {
    for place in Place::both() {
        let mut run =
            place.run("--shutdown-timeout 0 actor catch:TERM up hang").stop_when_up("actor");
        run.ends("shutdown timed out", 137);
        assert_eq!(run.count("got SIGTERM"), 0);
    }
}

#[test]
fn the_stop_signal_is_the_one_received_unless_one_is_given() {
    for (options, request, sent) in [
        ("", "INT", "INT"),
        ("--stop-signal quit", "TERM", "QUIT"),
        ("--stop-signal QUIT", "QUIT", "QUIT"),
        ("--stop-signal WINCH", "WINCH", "WINCH"),
        ("--stop-on hup,USR1", "USR1", "USR1"),
    ] {
        let mut run = Place::Wrapper.run(&format!("{options} actor catch:{sent} up await:{sent}"));
        run.up("actor");
        run.signal(request);
        run.ends("clean shutdown", 0);
        run.expect(&format!("got SIG{sent}"));
    }
}

#[test]
fn a_signal_left_out_of_stop_on_is_only_forwarded() {
    let mut run = Place::Wrapper.run("--stop-on HUP actor up hang").stop_when_up("actor");
    assert_eq!(run.exits(143).count("shutdown"), 0);
}

#[test]
fn requests_that_come_together_are_one() {
    for place in Place::both() {
        let mut run = place.run("actor catch:TERM,INT,RTMIN up await:RTMIN");
        run.up("actor");
        // From here, since PID 1 ignores a SIGSTOP from its own namespace.
        run.signal("STOP");
        eventually("lameduck is frozen", || processes::state(run.pid()) == Some('T'));
        for signal in ["INT", "TERM", "CONT"] {
            run.signal(signal);
        }
        run.expect("actor got SIGINT");
        run.signal("RTMIN");
        run.ends("clean shutdown", 0);
        assert_eq!([run.count("got SIGINT"), run.count("got SIGTERM")], [1, 0]);
    }
}

#[test]
fn a_second_request_can_be_ignored() {
    for place in Place::both() {
        let mut run = place
            .run("--second-signal ignore actor catch:TERM,USR1 up await:USR1")
            .stop_when_up("actor");
        run.request_again("TERM");
        run.expect("ignored");
        run.signal("USR1");
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("got SIGTERM"), 1);
    }
}

#[test]
fn a_second_request_cuts_the_delay_short() {
    let mut run = Place::Wrapper.run("--pre-stop-delay 1h actor up hang").stop_when_up("actor");
    run.request_again("TERM");
    run.ends("forced shutdown", 2);
}

#[test]
fn wait_all_keeps_a_daemon_until_it_is_stopped() {
    for place in Place::both() {
        let mut run = place
            .run("-v --wait-all --stop-signal QUIT actor catch:TERM,QUIT [ setsid up await:QUIT ]");
        run.expect("the command exited");
        let mut run = run.stop_when_up("actor");
        run.ends("clean shutdown", 0);
        run.assert_order(&["stop requested", "actor got"]);
    }
}

#[test]
fn wait_all_gives_the_launchers_failure_or_else_the_daemons_code() {
    for place in Place::both() {
        for (launcher, daemon, code) in [(0, 0, 0), (0, 5, 5), (3, 0, 3)] {
            let mut run = place.run(&format!("-v --wait-all actor catch:USR1 [ setsid up await:USR1 exit:{daemon} ] exit:{launcher}"));
            run.expect("the command exited");
            processes::kill(run.up("actor"), "USR1");
            run.exits(code);
        }
    }
}

#[test]
fn in_a_stop_wait_all_gives_the_worst_of_the_daemons() {
    for (options, first, code) in
        [("", "catch:TERM up await:TERM exit:4", 4), ("--batch", "up hang", 143)]
    {
        let last = "as:last catch:TERM up await:TERM sleep:100";
        let mut run = Place::Wrapper
            .run(&format!("-v --wait-all {options} actor [ setsid {first} ] [ setsid {last} ]"));
        run.expect("the command exited");
        let mut run = run.stop_when_up("actor last");
        run.ends("failed shutdown", code);
        run.expect("sending SIGTERM to the command (limit 25s)");
    }
}
