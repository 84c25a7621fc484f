//! Signals other than the listed requests.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{Restart, Strategy};
use crate::engine::*;
use crate::types::{Coverage, Pgid, Process, Sender};

const HUP: Signal = Signal::HUP;
const QUIT: Signal = Signal::QUIT;
const WINCH: Signal = Signal::WINCH;

fn nginx(pid: i32, parent: i32) -> Process {
    catching(QUIT, catching(TERM, named(pid, parent, "nginx")))
}

#[test]
fn where_one_handles_a_reload_those_that_it_would_kill_are_spared() {
    let mut config = lone();
    let wrapped = [named(10, 1, "sh"), catching(HUP, job(11, 10)), job(12, 11)];
    let sent = |config: &Config, sender, signal| {
        running(config, wrapped.clone()).signal_from(sender, signal, None).sent()
    };
    assert_eq!(sent(&config, Sender::Other, HUP), [(11, HUP)]);
    assert_eq!(sent(&config, Sender::Kernel, HUP), [(-10, HUP)]);
    assert_eq!(sent(&config, Sender::Other, Signal::USR2), [(-10, Signal::USR2)]);
    let mut no_proc = running(&config, []);
    no_proc.coverage = Coverage::NoProc;
    assert_eq!(no_proc.signal(HUP).signal(Signal::ALRM).sent(), [(10, HUP), (-10, Signal::ALRM)]);
    config.options.strategy = Strategy::WholeGroup;
    assert_eq!(sent(&config, Sender::Other, HUP), [(-10, HUP)]);
}

#[test]
fn a_known_programs_signal_is_a_request_and_reaches_nobody_else() {
    let mut config = lone();
    let is_request = |config: &Config, processes: &[Process]| {
        running(config, processes).signal(QUIT).notes().contains(&LogEvent::ShutdownSignal(QUIT))
    };
    let java = catching(QUIT, server(10, 1));
    assert!(is_request(&config, &[nginx(10, 1)]));
    assert!(is_request(&config, &[trap(10, 1), background(nginx(11, 10))]));
    assert!(is_request(&config, &[job(10, 1), nginx(11, 1)]));
    assert!(!is_request(&config, &[java, nginx(11, 1)]));
    assert!(!is_request(&config, &[server(10, 1), nginx(11, 10)]));
    let sent = |shell: Process| running(&config, [shell, nginx(11, 10)]).signal(QUIT).sent();
    assert_eq!(sent(trap(10, 1)), [(10, TERM), (11, QUIT)]);
    assert_eq!(sent(catching(QUIT, trap(10, 1))), [(10, QUIT), (11, QUIT)]);
    config.options.stops_on_programs_signals = false;
    assert!(!is_request(&config, &[nginx(10, 1)]));

    let mut config = with_service(|_| {});
    assert!(!is_request(&config, &[nginx(10, 1), job(20, 1)]));
    config.services.pop();
    assert!(is_request(&config, &[nginx(10, 1)]));
}

#[test]
fn a_resize_is_no_request_and_does_not_stop_httpd() {
    let config = lone();
    let window = |is_sized| {
        Some(Tty {
            is_ours: true,
            is_sized,
            // Group 5 stands for lameduck's own group.
            foreground: Pgid(5),
            foreground_is_empty: false,
            command_group: None,
        })
    };
    let processes = [named(10, 1, "sh"), catching(WINCH, named(11, 10, "httpd"))];
    let sent =
        |sender, tty| running(&config, processes.clone()).signal_from(sender, WINCH, tty).sent();
    assert_eq!(sent(Sender::Kernel, window(true)), [(10, WINCH)]);
    assert_eq!(sent(Sender::Other, window(true)), [(-10, WINCH)]);
    assert_eq!(sent(Sender::Other, window(false)), [(10, TERM)]);
}

#[test]
fn a_services_leftovers_get_no_reload_but_the_commands_do() {
    let mut config = with_service(|service| service.restart = Restart::Always);
    config.services.pop();
    let mut driver = running(&config, [job(10, 1), server(11, 10)]);
    assert_eq!(driver.exit(10, KILLED).wait(0).signal(HUP).sent(), []);
    let config = lone();
    let mut driver = running(&config, [job(10, 1), server(11, 10)]);
    assert_eq!(driver.exit(10, KILLED).wait(0).signal(HUP).sent(), [(-10, HUP)]);
}

#[test]
fn a_reload_reaches_a_command_that_has_left_its_group_and_nobody_else_outside_it() {
    let config = lone();
    let processes =
        [catching(HUP, process(10, 1, 5)), job(11, 10), catching(HUP, process(12, 10, 12))];
    assert_eq!(running(&config, processes).signal(HUP).sent(), [(10, HUP)]);
}
