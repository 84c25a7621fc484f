//! lameduck as the main process of a systemd service.

use super::{Scenario, assert_the_slow_request_survived};

#[track_caller]
fn assert_stopped_cleanly(scenario: &Scenario) {
    assert_eq!(scenario.after("stopped", "ActiveState="), "inactive");
    assert_eq!(scenario.after("stopped", "Result="), "success");
    assert!(scenario.lameduck_logged(&["clean shutdown", "exit code 0"]));
}

#[test]
#[ignore = "needs root and qemu"]
fn the_example_lets_a_slow_request_finish() {
    let scenario = Scenario::finished("systemd/example");
    assert_the_slow_request_survived(&scenario);
    assert_stopped_cleanly(&scenario);
    assert!(!scenario.lameduck_logged(&["KillMode"]));
}

#[test]
#[ignore = "needs root and qemu"]
fn a_commands_readiness_status_and_pings_reach_systemd() {
    let scenario = Scenario::finished("systemd/notify");
    assert_eq!(scenario.after("running", "ActiveState="), "active");
    assert_eq!(scenario.after("running", "StatusText="), "open for business");
}

#[test]
#[ignore = "needs root and qemu"]
fn a_command_that_claims_mainpid_does_not_take_the_stop_away() {
    let scenario = Scenario::finished("systemd/notify");
    assert_eq!(scenario.fact("main-process"), "lameduck");
    scenario.assert_log_order(&[
        "stop requested",
        "pre-stop delay",
        "notifier got SIGTERM",
        "clean shutdown",
    ]);
    assert_stopped_cleanly(&scenario);
}

#[test]
#[ignore = "needs root and qemu"]
fn a_command_that_stops_pinging_is_killed_by_the_watchdog() {
    let scenario = Scenario::finished("systemd/watchdog");
    assert_eq!(scenario.after("running", "ActiveState="), "active");
    scenario.assert_log_order(&["notifier fell silent", "Watchdog timeout"]);
    assert_eq!(scenario.after("stopped", "Result="), "watchdog");
}

#[test]
#[ignore = "needs root and qemu"]
fn a_notify_unit_starts_once_the_ready_check_passes() {
    let scenario = Scenario::finished("systemd/ready-check");
    assert_eq!(scenario.after("before-listening", "ActiveState="), "activating");
    assert_eq!(scenario.after("listening", "ActiveState="), "active");
}

#[test]
#[ignore = "needs root and qemu"]
fn an_activated_command_gets_the_socket() {
    let scenario = Scenario::finished("systemd/socket-activation");
    assert_eq!(scenario.after("before-request", "ActiveState="), "inactive");
    assert_eq!(scenario.after("log", "LISTEN_PID="), scenario.after("log", "proxy up "));
    assert_eq!(scenario.fact("response"), "done 200");
    assert_stopped_cleanly(&scenario);
}

#[test]
#[ignore = "needs root and qemu"]
fn a_delay_lost_to_the_default_kill_mode_is_logged_with_the_remedy() {
    let scenario = Scenario::finished("systemd/kill-mode");
    assert!(scenario.lameduck_logged(&["KillMode=mixed"]));
}
