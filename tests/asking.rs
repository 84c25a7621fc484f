//! Who gets the stop signal, and when.

use crate::support::{Place, Run, Scratch, cannot_run, eventually, processes};

/// It drains until it gets USR1.
const SERVER: &str = "as:server catch:TERM,USR1 up await:USR1 say:done";

fn let_server_finish(run: &mut Run) {
    let server = run.up("server");
    run.expect("server got");
    processes::kill(server, "USR1");
}

#[test]
fn a_program_that_drains_is_left_to_its_own_workers() {
    for place in Place::both() {
        let mut run = place
            .run(&format!("actor [ as:worker catch:TERM up await:TERM ] {SERVER}"))
            .stop_when_up("server worker");
        let_server_finish(&mut run);
        run.ends("clean shutdown", 0);
        run.assert_order(&["server got SIGTERM", "server done", "worker got SIGTERM"]);
    }
}

#[test]
fn so_is_one_that_blocks_the_signal_or_waits_for_it() {
    if !std::path::Path::new("/proc/self/wchan").exists() {
        return cannot_run("this kernel does not show where a process sleeps");
    }
    for place in Place::both() {
        let script = "[ as:worker catch:TERM up await:TERM ] block:TERM as:server up sigwait:TERM sleep:200 say:done";
        let mut run = place.run(&format!("actor {script}"));
        let server = run.up("server");
        // The kernel shows where a process sleeps only once it has left the run queue.
        eventually("it waits", || {
            std::fs::read(format!("/proc/{server}/wchan")).unwrap().starts_with(b"do_sig")
        });
        let mut run = run.stop_when_up("worker");
        run.ends("clean shutdown", 0);
        run.assert_order(&["server done", "worker got SIGTERM"]);
    }
}

#[test]
fn a_server_is_asked_once_through_shells_trap_or_not() {
    for place in Place::both() {
        for shell in [
            "sh -c 'S; true'",
            "sh -c 'trap true TERM; S; true'",
            "sh -c 'sh -c \"S; true\"; true'",
        ] {
            let mut run = place
                .run(&shell.replace('S', &format!("actor listen {SERVER}")))
                .stop_when_settled("server");
            let_server_finish(&mut run);
            run.ends("clean shutdown", 0);
            assert_eq!(run.count("server got SIGTERM"), 1);
        }
    }
}

#[test]
fn parents_are_asked_before_their_children() {
    let mut run =
        Place::Wrapper.run("-vv actor listen as:a [ as:b [ as:c up hang ] up hang ] up hang");
    let sends = ["a", "b", "c"].map(|name| format!("sent SIGTERM to pid {}", run.up(name)));
    run.signal("TERM");
    run.exits(0).assert_order(&sends.each_ref().map(String::as_str));
}

#[test]
fn what_a_trap_starts_is_not_asked() {
    for place in Place::both() {
        let script = "trap \"actor as:cleanup catch:TERM sleep:300 say:done; exit\" TERM; actor listen up hang";
        let mut run = place.run(&format!("sh -c '{script}'")).stop_when_settled("actor");
        run.exits(0).expect("cleanup done");
        assert_eq!(run.count("cleanup got"), 0);
    }
}

#[test]
fn adopted_processes_are_asked_once_the_command_ends_whatever_their_session() {
    for place in Place::both() {
        let daemon = "[ [ setsid as:daemon catch:TERM [ as:worker up await:TERM ] up await:TERM say:done ] ] wait";
        let mut run =
            place.run(&format!("actor {daemon} {SERVER}")).stop_when_up("server daemon worker");
        let_server_finish(&mut run);
        run.ends("clean shutdown", 0);
        run.assert_order(&[
            "server done",
            "daemon got SIGTERM",
            "daemon done",
            "worker got SIGTERM",
        ]);
    }
}

#[test]
fn an_orphan_that_arrives_with_no_sigchld_is_asked() {
    for place in Place::both() {
        let script = "catch:TERM,USR1 [ [ as:middle [ as:orphan up await:TERM ] up await:USR1 ] as:server up await:USR1 ]";
        let mut run = place
            .run(&format!("--shutdown-timeout none actor {script} up await:TERM"))
            .stop_when_up("actor server middle orphan");
        let middle = run.up("middle");
        run.expect("server got SIGTERM");
        processes::kill(middle, "USR1");
        run.expect("orphan got SIGTERM");
        let_server_finish(&mut run);
        run.ends("clean shutdown", 0);
    }
}

#[test]
fn with_no_request_leftovers_get_term_and_are_waited_for() {
    for place in Place::both() {
        let mut run = place.run(
            "--stop-signal USR1 actor catch:TERM,USR1 [ await:TERM sleep:100 say:done ] exit:5",
        );
        run.exits(5).assert_order(&["got SIGTERM", "done"]);
        assert!(run.log().is_empty());
    }
}

#[test]
fn the_last_call_asks_and_names_everyone_not_yet_asked() {
    // The last call leads SIGKILL by a tenth of the timeout, and the worker has to act in between.
    let script = "catch:TERM [ as:worker comm:slowpoke up await:TERM ] as:server up wait";
    let stop = |place: Place| {
        place.run(&format!("--shutdown-timeout 20 actor {script}")).stop_when_up("server worker")
    };
    let runs: Vec<Run> = Place::both().into_iter().map(stop).collect();
    for mut run in runs {
        run.ends("shutdown timed out", 137);
        assert!(run.expect("last call").contains("\"slowpoke\""));
        assert!(run.logged_time("last call") >= 18.0);
        assert_eq!((run.count("server got"), run.count("worker got")), (1, 1));
    }
}

#[test]
fn a_stopped_process_is_continued_so_that_it_can_act() {
    for place in Place::both() {
        let mut run = place.run("actor catch:TERM up raise:STOP await:TERM");
        let command = run.up("actor");
        eventually("it stops", || processes::state(command) == Some('T'));
        run.signal("TERM");
        run.ends("clean shutdown", 0);
    }
}

#[test]
fn others_get_term_where_they_would_ignore_the_stop_signal_or_dump_core() {
    for place in Place::both() {
        for signal in ["QUIT", "WINCH"] {
            let children = format!(
                "[ as:plain catch:TERM up await:TERM ] [ as:knows catch:TERM,{signal} up await:{signal} ]"
            );
            let mut run = place
                .run(&format!("--stop-signal {signal} actor ignore:QUIT {children} up wait"))
                .stop_when_up("actor plain knows");
            run.ends("clean shutdown", 0);
            assert_eq!((run.count("plain got SIGTERM"), run.count("knows got SIGTERM")), (1, 0));
        }
    }
}

#[test]
fn one_that_ignored_the_group_signal_counts_as_not_asked() {
    for place in Place::both() {
        let mut run = place.run("-g actor listen [ ignore:INT catch:TERM up await:TERM ] hang");
        run.up("actor");
        run.signal("INT");
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("got SIGTERM"), 1);
    }
}

#[test]
fn a_pipelines_reader_gets_the_last_lines() {
    for place in Place::both() {
        let mut run = place
            .run("sh -c 'actor catch:TERM up await:TERM sleep:300 say:goodbye | cat'")
            .stop_when_settled("actor");
        run.ends("clean shutdown", 0);
        run.expect("goodbye");
    }
}

#[test]
fn a_process_that_reads_lameducks_own_pipe_is_no_pipeline_reader() {
    let line = "sh -c \"true | lameduck --shutdown-timeout none sh -c 'actor catch:TERM up await:TERM 2>&1'\"";
    let mut run = Scratch::new().run(Place::Wrapper, line);
    run.up("actor");
    let mut candidates = processes::descendants(run.pid()).into_iter();
    let lameduck =
        candidates.find(|&pid| processes::status(pid, "Name").as_deref() == Some("lameduck"));
    processes::kill(lameduck.unwrap(), "TERM");
    run.ends("clean shutdown", 0);
}

#[test]
fn whole_group_asks_the_workers_of_a_draining_server_once() {
    for place in Place::both() {
        let mut run = place
            .run(&format!("-g actor [ as:worker catch:TERM up await:TERM sleep:300 ] {SERVER}"))
            .stop_when_up("server worker");
        run.expect("worker got SIGTERM");
        let_server_finish(&mut run);
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("worker got"), 1);
    }
}

#[test]
fn single_child_leaves_a_scripts_children_to_its_trap() {
    for place in Place::both() {
        let script = "trap \"kill -USR1 \\$!; wait; exit 0\" TERM; actor catch:TERM,USR1 up await:USR1 & wait";
        let mut run = place.run(&format!("-c sh -c '{script}'")).stop_when_up("actor");
        run.ends("clean shutdown", 0);
        assert_eq!((run.count("got SIGUSR1"), run.count("got SIGTERM")), (1, 0));
    }
}

#[test]
fn single_child_asks_each_adopted_process_alone() {
    for place in Place::both() {
        let mut run = place.run("-vv -c actor listen [ ignore:TERM [ as:below catch:TERM up await:TERM ] as:deaf up hang ] hang");
        let deaf = run.up("deaf");
        let mut run = run.stop_when_up("below");
        run.expect("with SIGTERM: it was left behind");
        // Forwarded after a survey, which has by then asked all whom it was going to.
        run.signal("URG");
        run.expect("sent SIGURG");
        assert_eq!(run.count("sent SIGTERM"), 1);
        processes::kill(deaf, "KILL");
        run.ends("clean shutdown", 0);
        run.expect("below got SIGTERM");
    }
}

#[test]
fn a_bystander_is_never_signalled() {
    for place in Place::available(&[Place::Pid1]) {
        let lameduck = "exec lameduck --shutdown-timeout 0.1 actor ignore:TERM [ setsid hang ] signal-parent:TERM hang";
        let bystander = "as:bystander catch:TERM,CONT up hang";
        let mut run =
            Scratch::new().run(place, &format!("actor [ {bystander} ] [ {lameduck} ] hang"));
        let bystander = run.up("bystander");
        run.expect("shutdown timed out");
        assert!(processes::is_alive(bystander));
        assert_eq!(run.count("bystander got"), 0);
    }
}

#[test]
fn a_script_that_ignores_the_stop_signal_gets_term_instead_of_going_on() {
    for place in Place::both() {
        let script = "bash -c 'actor listen up hang; actor listen as:next up hang'";
        let mut run = place.run(&format!("--stop-signal QUIT {script}")).stop_when_settled("actor");
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("next up"), 0);
        place
            .run(&format!("--batch --stop-signal WINCH {script}"))
            .stop_when_settled("actor")
            .ends("failed shutdown", 143);
    }
}

#[test]
fn a_pipe_that_had_no_writer_before_the_stop_is_no_pipeline() {
    for place in Place::both() {
        for script in ["actor listen up hang <<<secret; true", "true | actor listen read up hang"] {
            place
                .run(&format!("bash -c '{script}'"))
                .stop_when_settled("actor")
                .ends("clean shutdown", 0);
        }
    }
}

#[test]
fn a_reader_is_left_to_finish_after_its_writer_ends_by_itself() {
    let reader = "exec actor ignore:HUP as:reader read sleep:300 read";
    let mut run =
        Place::Wrapper.run(&format!("bash -c 'exec actor catch:HUP up await:HUP > >({reader})'"));
    run.expect("reader read");
    run.signal("HUP");
    run.exits(0).expect("actor got SIGHUP");
}

#[test]
fn a_traps_endless_foreground_is_asked_through_timeout_but_not_its_background() {
    let script = "trap exit TERM; actor as:daemon catch:TERM up await:TERM & timeout 600 actor listen catch:TERM up await:TERM sleep:100 say:done";
    let mut run =
        Place::Wrapper.run(&format!("sh -c '{script}'")).stop_when_settled("daemon actor");
    run.ends("clean shutdown", 0);
    run.assert_order(&["actor done", "daemon got"]);
}
