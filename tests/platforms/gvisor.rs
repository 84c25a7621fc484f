//! lameduck as PID 1 under gVisor, whose `/proc` does not show which signals a process handles.

use super::sandbox::Sandbox;

/// Requests a stop once the actors `names` are up.
fn stop_when_up(command: &str, names: &[&str]) -> Sandbox {
    let mut sandbox = Sandbox::start(&format!("lameduck -- {command}"));
    for name in names {
        sandbox.run.expect(&format!("{name} up "));
    }
    sandbox.signal_pid_1("TERM");
    sandbox
}

#[test]
#[ignore = "needs root and runsc"]
fn a_server_finishes_before_its_worker_is_signalled() {
    let server =
        "actor [ as:worker catch:TERM up await:TERM ] catch:TERM up await:TERM sleep:300 say:done";
    let run = &mut stop_when_up(server, &["actor", "worker"]).run;
    run.ends("clean shutdown", 0);
    run.assert_order(&["actor got SIGTERM", "actor done", "worker got SIGTERM"]);
}

#[test]
#[ignore = "needs root and runsc"]
fn a_scripts_background_child_is_left_to_its_trap() {
    // The trap pauses, so that a signal from lameduck would come first.
    let script = r#"trap "actor sleep:300; kill -USR1 \$!; wait; exit 0" TERM
        actor as:child catch:TERM,USR1 up await:USR1 &
        actor as:script up
        wait"#;
    let run = &mut stop_when_up(&format!("sh -c '{script}'"), &["child", "script"]).run;
    run.ends("clean shutdown", 0);
    assert_eq!((run.count("got SIGUSR1"), run.count("got SIGTERM")), (1, 0));
}

#[test]
#[ignore = "needs root and runsc"]
fn a_server_behind_a_shell_with_no_trap_is_asked() {
    let command = "sh -c 'actor catch:TERM up await:TERM say:done; true'";
    let run = &mut stop_when_up(command, &["actor"]).run;
    // The script's last line is skipped.
    run.ends("failed shutdown", 143);
    run.assert_order(&["actor got SIGTERM", "actor done"]);
    assert_eq!(run.count("last call"), 0);
}

#[test]
#[ignore = "needs root and runsc"]
fn the_status_can_be_asked_for() {
    let mut sandbox = Sandbox::start("lameduck -- lameduck --status");
    sandbox.run.exits(0).expect("SIGTERM at once");
}
