//! Entrypoint scripts with no options, under each shell that is installed.

use crate::support::{Place, Run, Scratch, processes};

/// It ends when it gets USR2, which lameduck forwards to those that handle it.
const JOB: &str = "actor as:job catch:USR2 up await:USR2 say:done";

/// Calls `check` with each run of `script`, once the actors `names` are up and the script waits.
fn each_shell(shells: &[&str], script: &str, names: &str, check: impl Fn(Run)) {
    for (shell, place) in
        shells.iter().flat_map(|shell| Place::both().into_iter().map(move |it| (shell, it)))
    {
        let scratch = Scratch::new();
        let mut run =
            scratch.write("script", script).run(place, &format!("lameduck -v {shell} script"));
        names.split(' ').for_each(|name| _ = run.expect(&format!("{name} up ")));
        run.settle();
        check(run);
    }
}

fn traps_are_left_to_their_work(shells: &[&str]) {
    let flag = format!("trap 'stop=1' TERM; until [ \"$stop\" ]; do {JOB}; done");
    each_shell(shells, &flag, "job", |mut run| {
        run.signal("TERM");
        run.expect("it is left to finish");
        run.signal("USR2");
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("job done"), 1);
    });
    let ordered = "trap 'actor as:dump sleep:400 say:done; kill $store; wait; exit 0' TERM
        actor as:store listen catch:TERM up await:TERM sleep:400 & store=$!; wait";
    each_shell(shells, ordered, "store", |mut run| {
        run.signal("TERM");
        run.ends("clean shutdown", 0);
        run.assert_order(&["dump done", "store got"]);
        assert_eq!(run.count("store got"), 1);
    });
    let leaves = "trap 'kill $!; exit 0' TERM
        actor catch:TERM up await:TERM exec actor sleep:600 say:done & wait";
    each_shell(shells, leaves, "actor", |mut run| {
        run.signal("TERM");
        run.ends("clean shutdown", 0);
        run.expect("actor done");
    });
}

fn the_foreground_stops_before_the_background(shells: &[&str]) {
    let script = "actor as:store listen catch:TERM up await:TERM &
        actor as:web listen catch:TERM up await:TERM sleep:400 say:done; true";
    each_shell(shells, script, "store web", |mut run| {
        run.signal("TERM");
        run.ends("clean shutdown", 0);
        run.assert_order(&["web done", "store got"]);
        assert_eq!(run.count("killed by"), 0);
    });
}

#[test]
fn under_sh_and_bash() {
    traps_are_left_to_their_work(&["sh", "bash"]);
    the_foreground_stops_before_the_background(&["sh", "bash"]);
}

#[test]
#[ignore = "needs busybox, mksh and zsh"]
fn under_other_shells() {
    traps_are_left_to_their_work(&["busybox ash", "mksh", "zsh"]);
    the_foreground_stops_before_the_background(&["busybox ash", "mksh", "zsh"]);
}

#[test]
fn a_pipes_reader_that_outlives_its_input_is_asked_a_second_later() {
    let script =
        "actor as:writer up hang | (read up; echo $up; exec actor catch:TERM up await:TERM)";
    each_shell(&["sh"], script, "writer actor", |mut run| {
        run.signal("TERM");
        run.exits(143).assert_order(&["it reads a pipe", "actor got SIGTERM"]);
        assert!(run.logged_time("failed shutdown after") >= 1.0);
        assert_eq!(run.count("last call"), 0);
    });
}

#[test]
fn a_reload_costs_no_worker_and_no_wrapper() {
    let script = "actor catch:HUP,USR2 [ exec actor as:worker up hang ] up await:HUP await:USR2; echo went on";
    each_shell(&["sh"], script, "actor worker", |mut run| {
        let worker = run.up("worker");
        run.signal("HUP");
        run.expect("actor got SIGHUP");
        assert!(processes::is_alive(worker));
        run.signal("USR2");
        run.exits(0).assert_order(&["went on", "\"actor\" with SIGTERM"]);
    });
    let mut run = Place::Wrapper.run("-g sh -c 'actor catch:HUP up await:HUP; true'");
    run.up("actor");
    run.signal("HUP");
    run.exits(129);
}

#[test]
fn a_known_program_gets_its_own_signal_which_is_also_a_request() {
    for request in ["TERM", "QUIT"] {
        let script = "actor as:other catch:TERM,QUIT up await:TERM &
            actor comm:nginx catch:TERM,QUIT up await:QUIT; true";
        let mut run =
            Scratch::new().write("script", script).run(Place::Wrapper, "lameduck sh script");
        run.up("other");
        run.up("actor");
        run.settle();
        run.signal(request);
        run.ends("clean shutdown", 0);
        run.assert_order(&[
            "nginx stops best on SIGQUIT",
            "actor got SIGQUIT",
            "other got SIGTERM",
        ]);
        assert_eq!(run.count(" got "), 2);
    }
}

#[test]
fn a_tail_that_ends_by_itself_is_no_idler() {
    for waiting in ["tail -f /dev/null -s 0.05 --pid=$!", "tail -f -s 0.05 log | grep -q done"] {
        let script = format!("trap : TERM; : > log; ({JOB}; echo done >> log) & {waiting}");
        each_shell(&["sh", "bash"], &script, "job", |mut run| {
            run.signal("TERM");
            run.expect("it is left to finish");
            processes::kill(run.up("job"), "USR2");
            run.exits(0).expect("job done");
        });
    }
}

#[test]
fn a_trap_for_int_alone_has_its_job_finished() {
    let script = format!("trap 'stop=1' INT; until [ \"$stop\" ]; do {JOB}; done");
    each_shell(&["sh", "bash"], &script, "job", |mut run| {
        run.signal("INT");
        run.expect("it is left to finish");
        run.signal("USR2");
        run.exits(0).expect("job done");
    });
}

#[test]
fn a_server_beside_a_job_does_not_make_its_cutting_off_clean() {
    for job in ["exec actor up hang", "actor up hang & wait $!"] {
        let script = format!("actor as:cache listen up hang & {job}");
        each_shell(&["sh", "bash"], &script, "cache actor", |mut run| {
            run.signal("TERM");
            run.ends("failed shutdown", 143);
        });
    }
}

#[test]
fn a_server_that_replaces_the_shell_that_was_asked_is_asked() {
    let script = format!("trap : TERM; {JOB}; exec actor catch:TERM listen await:TERM");
    each_shell(&["sh", "bash"], &script, "job", |mut run| {
        run.signal("TERM");
        run.expect("it is left to finish");
        run.signal("USR2");
        run.ends("clean shutdown", 0);
    });
}

#[test]
fn wrappers_and_idlers_that_end_as_asked_end_cleanly() {
    let worker = "actor catch:TERM up await:TERM sleep:50";
    for script in [
        format!("exec flock lock {worker}"),
        format!("flock lock {worker}; true").replace("catch", "listen catch"),
        "set -e; trap : TERM; actor up; tail -f /dev/null; true".into(),
        "trap 'exit 0' TERM; sh -c 'actor up; sleep infinity & wait'; true".into(),
    ] {
        each_shell(&["sh", "bash"], &script, "actor", |mut run| {
            run.signal("TERM");
            run.ends("clean shutdown", 0);
        });
    }
}

#[test]
fn a_script_in_the_background_has_a_foreground_command_too() {
    use crate::support::{Place, Scratch};
    for shell in ["sh", "bash"] {
        let run = |inner: &str| {
            Scratch::new()
                .write("inner", inner)
                .run(Place::Wrapper, &format!("lameduck {shell} -c '{shell} inner & wait'"))
        };
        let store = "actor as:store listen catch:TERM up await:TERM &";
        let mut ordered = run(&format!(
            "{store}\nactor as:worker catch:TERM up await:TERM sleep:300 say:flushed\ntrue"
        ))
        .stop_when_settled("store worker");
        ordered.finish();
        ordered.assert_order(&["worker flushed", "store got SIGTERM"]);

        let mut trapped = run(
            "trap 'echo cleanup; exit 0' TERM\nactor as:server listen catch:TERM up await:TERM",
        )
        .stop_when_settled("server");
        trapped.finish();
        assert_eq!([trapped.count("cleanup"), trapped.count("last call")], [1, 0]);

        let forwards = "trap 'kill $!; wait; exit 0' TERM\nactor as:server listen catch:TERM up await:TERM sleep:1500 &\nwait";
        let mut once = run(forwards).stop_when_settled("server");
        once.finish();
        assert_eq!(once.count("server got SIGTERM"), 1);
    }
}
