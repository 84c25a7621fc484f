//! The options and variables of tini, dumb-init and catatonit.

use crate::support::{Place, Scratch, eventually, processes};

#[test]
fn their_command_lines_run_the_command() {
    for line in [
        "lameduck -- actor exit:7",
        "lameduck -s -g -vvv -w -p SIGKILL -e 143 -- actor exit:7",
        "lameduck -sgp SIGTERM -- actor exit:7",
        "lameduck --single-child --rewrite 15:3 --rewrite=2:0 --verbose actor exit:7",
        "env TINI_SUBREAPER= TINI_VERBOSITY=3 TINI_KILL_PROCESS_GROUP=1 DUMB_INIT_DEBUG=1 lameduck actor exit:7",
    ] {
        Scratch::new().run(Place::Wrapper, line).exits(7);
    }
}

#[test]
fn their_variables_choose_who_is_signalled_unless_a_flag_does() {
    for (prefix, forwarded_to, asked) in [
        ("lameduck", "process group", "pid"),
        ("TINI_KILL_PROCESS_GROUP=1 lameduck", "process group", "process group"),
        ("TINI_KILL_PROCESS_GROUP=0 lameduck", "process group", "pid"),
        ("DUMB_INIT_SETSID=0 lameduck", "pid", "pid"),
        ("DUMB_INIT_SETSID=1 lameduck", "process group", "pid"),
        ("DUMB_INIT_SETSID=0 lameduck -g", "process group", "process group"),
        ("LAMEDUCK_WHOLE_GROUP=1 lameduck -c", "pid", "pid"),
    ] {
        let line = format!(
            "env {prefix} -vv actor listen ignore:ALRM signal-parent:ALRM signal-parent:TERM hang"
        );
        let mut run = Scratch::new().run(Place::Wrapper, &line);
        run.exits(0).assert_order(&[
            &format!("sent SIGALRM to {forwarded_to}"),
            &format!("sent SIGTERM to {asked}"),
        ]);
    }
}

#[test]
fn ok_exit_turns_codes_into_0() {
    for (script, code) in [("exit:3", 0), ("exit:4", 0), ("exit:5", 5), ("raise:USR1", 0)] {
        Place::Wrapper.run(&format!("-e 3 --ok-exit 4,138 actor {script}")).exits(code);
    }
    Place::Wrapper
        .run("-e 3 actor catch:TERM up await:TERM exit:3")
        .stop_when_up("actor")
        .ends("clean shutdown", 0);
    Place::Wrapper
        .run("-e 137 --shutdown-timeout 0 actor up hang")
        .stop_when_up("actor")
        .ends("shutdown timed out", 137);
}

#[test]
fn rewrite_changes_forwarded_signals_and_the_stop_signal() {
    let mut run = Place::Wrapper.run("-r HUP:USR1 -r 15:3 actor catch:USR1,QUIT up await:QUIT");
    run.up("actor");
    run.signal("HUP");
    run.expect("got SIGUSR1");
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    run.expect("got SIGQUIT");
}

#[test]
fn rewrite_to_0_drops_even_a_stop_request() {
    let mut run =
        Place::Wrapper.run("-r TERM:0 actor catch:RTMIN up await:RTMIN").stop_when_up("actor");
    run.signal("RTMIN");
    assert!(run.exits(0).log().is_empty());
}

#[test]
fn the_parents_death_can_request_a_stop() {
    let mut run = Scratch::new()
        .run(Place::Wrapper, "actor listen [ exec lameduck -p TERM actor listen up hang ] hang");
    run.up("actor");
    run.signal("KILL");
    run.expect("clean shutdown");
}

#[test]
fn warn_on_reap_logs_each_orphan() {
    let mut run = Place::Wrapper.run("-w actor listen orphans:3 hang");
    run.expect_times("reaped orphan", 3);
    run.signal("TERM");
    assert_eq!(run.exits(0).count("reaped orphan"), 3);
}

#[test]
fn pause_reaps_until_a_request() {
    for place in Place::both() {
        let mut run = Scratch::new().run(place, "actor [ up hang ] exec lameduck -v -P");
        let child = run.up("actor");
        run.expect("state: ready");
        processes::kill(child, "KILL");
        eventually("it is reaped", || processes::state(child).is_none());
        run.signal("HUP");
        run.signal("TERM");
        run.ends("clean shutdown", 0);
    }
    Place::Wrapper.run("-P actor up").refuses(&["--pause"]);
}
