//! Zombies, and sleep.

use crate::support::{Place, eventually, http, processes};
use std::time::Duration;

#[test]
fn ten_thousand_orphans_leave_no_zombie() {
    for place in Place::both() {
        // In batches, so that a slow machine does not outlast the patience for one line.
        let batches = "orphans:500 say:made ".repeat(20);
        let mut run = place.run(&format!("actor listen {batches} up hang"));
        for count in 1..=20 {
            run.expect_times("made", count);
        }
        let command = run.up("actor");
        eventually("only the command is left", || processes::descendants(run.pid()) == [command]);
        run.signal("TERM");
        run.ends("clean shutdown", 0);
    }
}

#[test]
fn orphans_are_reaped_during_the_delay() {
    let mut run = Place::Wrapper
        .run("--pre-stop-delay 1h actor catch:USR1 up await:USR1 orphans:100 say:made hang");
    let command = run.up("actor");
    run.signal("TERM");
    run.expect("pre-stop delay");
    run.signal("USR1");
    run.expect("made");
    eventually("only the command is left", || processes::descendants(run.pid()) == [command]);
}

#[test]
fn an_idle_lameduck_never_wakes() {
    let listening = format!(
        "--health-listen 127.0.0.1:{} --ready-file r --drain-port 1 --report j",
        http::free_port()
    );
    for place in Place::both() {
        for options in ["", "--wait-all", &listening] {
            let mut run = place.run(&format!("-v {options} actor up hang"));
            run.expect("state: ready");
            run.up("actor");
            let lameduck = run.pid();
            // With no timeout, the call that it sleeps in can only end by an event.
            let sleeps_for_ever = || {
                let call = std::fs::read_to_string(format!("/proc/{lameduck}/syscall")).unwrap();
                let call: Vec<&str> = call.split(' ').collect();
                call[0] == libc::SYS_read.to_string()
                    || (call[0] == libc::SYS_ppoll.to_string() && call[3] == "0x0")
            };
            eventually("it sleeps with no timeout", sleeps_for_ever);
            let before = processes::wake_ups(lameduck);
            std::thread::sleep(Duration::from_millis(200));
            assert_eq!(processes::wake_ups(lameduck), before);
        }
    }
}
