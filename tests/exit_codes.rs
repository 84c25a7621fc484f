//! Each row of the exit table, as PID 1 and not.

use crate::support::{Place, Scratch, eventually, processes};

/// Stops `arguments` once its actor is up.
#[track_caller]
fn stopping(arguments: &str, outcome: &str, code: i32) {
    for place in Place::both() {
        let mut run = place.run(arguments);
        run.expect("actor up ");
        // A listener that is still waiting for the CPU would look like a job.
        eventually("every process sleeps", || {
            let is_busy = |pid| matches!(processes::state(pid), Some('R' | 'D'));
            !processes::descendants(run.pid()).into_iter().any(is_busy)
        });
        run.signal("TERM");
        run.ends(outcome, code);
    }
}

#[test]
fn a_server_that_stops_when_asked_gives_0() {
    stopping("actor listen up hang", "clean shutdown", 0);
    stopping("actor listen catch:TERM up await:TERM exit:0", "clean shutdown", 0);
    stopping("actor listen catch:TERM up await:TERM exit:143", "clean shutdown", 0);
    stopping("--stop-signal RTMIN+3 actor listen up hang", "clean shutdown", 0);
}

#[test]
fn a_job_that_is_cut_off_keeps_its_code() {
    for job in
        ["actor up hang", "actor catch:TERM up await:TERM exit:143", "sh -c 'actor up hang; true'"]
    {
        stopping(job, "failed shutdown", 143);
        for option in ["-e 143", "--pre-stop-delay 1ms", "--ready-file ready"] {
            stopping(&format!("{option} {job}"), "clean shutdown", 0);
        }
    }
    stopping("sh -c 'true; actor catch:TERM up await:TERM'", "clean shutdown", 0);
}

#[test]
fn a_script_whose_later_lines_never_ran_is_not_clean() {
    let step = "actor catch:TERM up await:TERM";
    for script in [format!("{step} && echo loaded"), format!("for i in 1 2; do {step}; done")] {
        let mut run = Place::Wrapper.run(&format!("sh -c '{script}'")).stop_when_up("actor");
        run.ends("failed shutdown", 143);
        run.expect("lines of it may have been skipped");
    }
}

#[test]
fn under_wait_all_a_daemons_failure_counts_while_the_command_runs_too() {
    let script =
        "actor as:daemon catch:TERM up await:TERM exit:7 & exec actor catch:TERM up await:TERM";
    for (option, outcome, code) in
        [("--wait-all", "failed shutdown", 7), ("", "incomplete shutdown", 0)]
    {
        let mut run =
            Place::Wrapper.run(&format!("{option} sh -c '{script}'")).stop_when_up("daemon actor");
        run.ends(outcome, code);
        run.expect("exited with code 7");
    }
}

#[test]
fn an_idler_is_no_job() {
    for idler in ["exec sleep 600", "exec tail -f /dev/null", "sleep infinity; true"] {
        let mut run = Place::Wrapper.run(&format!("sh -c '{idler}'"));
        eventually("it idles", || {
            let name =
                |pid| processes::status(pid, "Name").filter(|_| processes::state(pid) == Some('S'));
            processes::descendants(run.pid())
                .into_iter()
                .filter_map(name)
                .any(|name| name == "sleep" || name == "tail")
        });
        run.signal("TERM");
        run.ends("clean shutdown", 0);
    }
}

#[test]
fn a_command_that_fails_while_stopping_keeps_its_code() {
    stopping("actor catch:TERM up await:TERM exit:3", "failed shutdown", 3);
    stopping("actor catch:TERM up await:TERM exit:2", "failed shutdown", 2);
    stopping("actor catch:TERM up await:TERM raise:USR1", "failed shutdown", 138);
}

#[test]
fn a_timeout_gives_137() {
    stopping("--shutdown-timeout 0.1 actor ignore:TERM up hang", "shutdown timed out", 137);
    stopping(
        "--shutdown-timeout 0.1 actor [ ignore:TERM up hang ] hang",
        "shutdown timed out",
        137,
    );
}

#[test]
fn needing_the_last_call_gives_137() {
    stopping(
        "--shutdown-timeout 2 actor catch:TERM [ up await:TERM ] wait",
        "shutdown timed out",
        137,
    );
}

#[test]
fn the_commands_failure_outranks_a_timeout() {
    let arguments =
        "--shutdown-timeout 5 actor catch:TERM [ ignore:TERM up hang ] await:TERM exit:3";
    stopping(arguments, "failed shutdown", 3);
}

#[test]
fn a_failure_after_the_last_call_is_a_timeout() {
    let arguments = "--shutdown-timeout 2 actor catch:TERM [ up await:TERM ] wait exit:3";
    stopping(arguments, "shutdown timed out", 137);
}

#[test]
fn the_server_behind_a_wrapper_shell_gives_the_code() {
    stopping("sh -c 'actor listen catch:TERM up await:TERM exit:4; true'", "failed shutdown", 4);
    stopping("sh -c 'actor listen catch:TERM up await:TERM exit:143; true'", "clean shutdown", 0);
}

#[test]
fn so_does_one_that_the_wrapper_ran_under_timeout() {
    stopping(
        "sh -c 'timeout 600 actor catch:TERM up await:TERM exit:4; true'",
        "failed shutdown",
        4,
    );
}

#[test]
fn a_shell_that_passes_on_the_code_of_a_substitute_term_stopped_cleanly() {
    stopping("--stop-signal QUIT bash -c 'trap : QUIT; actor listen up hang'", "clean shutdown", 0);
}

#[test]
fn a_dying_wrapper_never_swallows_the_code() {
    for _ in 0..100 {
        let run = Place::Wrapper
            .run("sh -c 'sh -c \"actor catch:TERM up await:TERM exit:4; true\"; true'");
        run.stop_when_up("actor").ends("failed shutdown", 4);
    }
}

#[test]
fn a_leftovers_failure_is_never_clean_but_gives_no_code_from_another_session() {
    stopping(
        "sh -c 'actor [ setsid listen catch:TERM up await:TERM exit:4 ]; exec sleep inf'",
        "failed shutdown",
        143,
    );
    stopping(
        "actor catch:TERM [ up await:TERM exit:4 ] await:TERM exit:0",
        "incomplete shutdown",
        0,
    );
}

#[test]
fn batch_keeps_cut_off_work_from_counting_as_done() {
    stopping("--batch actor listen up hang", "failed shutdown", 143);
    stopping("--batch actor catch:TERM up await:TERM exit:143", "failed shutdown", 143);
    stopping("--batch actor catch:TERM up await:TERM exit:0", "clean shutdown", 0);
}

#[test]
fn a_second_request_gives_2() {
    for place in Place::both() {
        let mut run =
            place.run("actor ignore:TERM,INT [ setsid up hang ] hang").stop_when_up("actor");
        run.request_again("INT");
        run.ends("forced shutdown", 2);
    }
}

#[test]
fn with_no_request_the_code_is_the_commands_own() {
    for place in Place::both() {
        for (script, code) in
            [("exit:0", 0), ("exit:255", 255), ("raise:TERM", 143), ("raise:RTMIN+3", 165)]
        {
            place.run(&format!("actor {script}")).exits(code);
        }
    }
}

#[test]
fn killing_leftovers_does_not_change_the_code() {
    for place in Place::both() {
        place.run("--shutdown-timeout 0.1 actor ignore:TERM [ hang ] exit:0").exits(0);
        place.run("--shutdown-timeout 0.1 actor ignore:TERM [ hang ] exit:7").exits(7);
    }
}

#[test]
fn a_command_that_is_not_found_gives_127() {
    for place in Place::both() {
        for name in ["no-such-program", "./no/such/program", ""] {
            place
                .run(&format!("-- '{name}'"))
                .exits(127)
                .expect(&format!("cannot run \"{name}\": not found"));
        }
    }
}

#[test]
fn a_command_that_cannot_run_gives_126_and_the_cause() {
    let scratch = Scratch::new();
    let mut foreign_loader = std::fs::read("/bin/sh").unwrap();
    let loader = foreign_loader.windows(4).position(|bytes| bytes == b"/ld-").unwrap();
    foreign_loader[loader + 1] = b'X';
    scratch.write("plain", "#!/bin/sh\n");
    scratch
        .write_program("lost", "#!/no/such/python -u\n")
        .write_program("crlf", "#!/bin/sh\r\necho hi\r\n");
    scratch.write_program("bom", "\u{feff}#!/bin/sh\n").write_program("alien", b"\x7fELF\0\0\0\0");
    scratch.write_program("foreign", foreign_loader);
    for place in Place::both() {
        for (name, cause) in [
            ("plain", "execute permission"),
            ("bin", "it is a folder"),
            ("lost", "interpreter \"/no/such/python\" was not found"),
            ("crlf", "CRLF"),
            ("bom", "byte-order mark"),
            ("alien", "architecture"),
            ("foreign", "dynamic loader \"/lib"),
        ] {
            scratch.run(place, &format!("lameduck ./{name}")).exits(126).expect(cause);
        }
    }
}

#[test]
fn crlf_is_named_when_the_interpreter_trips_on_it() {
    let scratch = Scratch::new();
    scratch.write_program("script", "#!/usr/bin/env sh\r\n");
    scratch.run(Place::Wrapper, "lameduck ./script").exits(127).expect("CRLF");
    scratch.write_program("strict", "#!/bin/sh -e\r\n");
    scratch.run(Place::Wrapper, "lameduck ./strict").exits(2).expect("CRLF");
}

#[test]
fn a_script_with_no_interpreter_line_runs_in_sh() {
    let scratch = Scratch::new();
    scratch.write_program("script", "exit $1\n");
    scratch.run(Place::Wrapper, "lameduck ./script 9").exits(9);
}

#[test]
fn an_accepted_code_hides_no_other_daemons_failure() {
    for (first, second) in [(3, 7), (7, 3)] {
        let daemon = |name, until, code| {
            format!("[ as:{name} catch:TERM,USR1 up await:{until} exit:{code} ]")
        };
        let (a, b) = (daemon("a", "TERM", first), daemon("b", "USR1", second));
        let mut run = Place::Wrapper.run(&format!("-v --wait-all -e 3 actor {a} {b}"));
        let (a, b) = (run.up("a"), run.up("b"));
        run.expect("the command exited");
        run.signal("TERM");
        crate::support::eventually("the first is reaped", || {
            crate::support::processes::state(a).is_none()
        });
        crate::support::processes::kill(b, "USR1");
        run.ends("failed shutdown", 7);
    }
}

#[test]
fn an_accepted_code_does_not_forgive_a_step() {
    use crate::support::services::{service, start};
    let step = [service("step", 0, "up hang", "once = true")];
    let mut run = start(Place::Wrapper, &step, "-e 143 true").stop_when_up("step");
    run.ends("failed shutdown", 143);
    assert_eq!(run.count("-e 143"), 0);
}
