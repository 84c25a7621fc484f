//! lameduck as PID 1 of a pod's container, under the kubelet and containerd.

use super::{Scenario, assert_the_slow_request_survived};
use serde_json::Value;

#[track_caller]
fn on_a_working_node(name: &'static str) -> Scenario {
    Scenario::finished("kubelet/node");
    Scenario::finished(name)
}

/// containerd leaves a status of 0 out of the event.
fn exit_code(scenario: &Scenario) -> u64 {
    let event = scenario.json("exit-event");
    event["exit_status"].as_u64().unwrap_or(0)
}

/// The exit code and the message that the kubelet shows.
fn termination(scenario: &Scenario) -> (u64, String) {
    let state = &scenario.json("status")["state"]["terminated"];
    (state["exitCode"].as_u64().unwrap(), state["message"].as_str().unwrap_or_default().into())
}

#[test]
#[ignore = "needs root and qemu"]
fn the_example_lets_a_slow_request_finish_and_leaves_its_report() {
    let scenario = on_a_working_node("kubelet/example");
    assert_eq!(scenario.json("status")["ready"], true);
    assert_the_slow_request_survived(&scenario);
    assert_eq!(exit_code(&scenario), 0);
    let report = scenario.json("termination-log");
    assert_eq!(report["outcome"], "clean");
    assert_eq!(report["exit_code"], 0);
}

#[test]
#[ignore = "needs root and qemu"]
fn the_report_keeps_the_commands_own_termination_message() {
    let scenario = on_a_working_node("kubelet/message-after-stop");
    let (code, message) = termination(&scenario);
    assert_eq!(code, 0);
    let report: Value = serde_json::from_str(&message).unwrap();
    assert_eq!(report["outcome"], "clean");
    assert_eq!(report["message"].as_str().map(str::trim_end), Some(r#"queue "mail" is empty"#));
}

#[test]
#[ignore = "needs root and qemu"]
fn after_an_exit_that_nobody_requested_the_message_falls_back_to_the_log() {
    let scenario = on_a_working_node("kubelet/message-after-crash");
    assert_eq!(scenario.fact("termination-log"), "");
    let (code, message) = termination(&scenario);
    assert_eq!(code, 3);
    assert!(message.contains("actor no-database"));
}

#[test]
#[ignore = "needs root and qemu"]
fn the_term_that_follows_a_restart_of_containerd_does_not_force_the_exit() {
    let scenario = on_a_working_node("kubelet/containerd-restart");
    assert!(scenario.lameduck_logged(&["second stop request", "ignored"]));
    scenario.assert_log_order(&["second stop request", "worker finished"]);
    assert_eq!(scenario.fact("log").matches("got SIGTERM").count(), 1);
    assert_eq!(exit_code(&scenario), 0);
}
