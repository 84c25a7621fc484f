//! lameduck under the real systemd, kubelet and gVisor.

mod gvisor;
mod kubelet;
mod machine;
mod sandbox;
mod systemd;

use machine::Scenario;

/// The facts of `stop_during_a_slow_request`, in guest/lib/requests.sh.
#[track_caller]
fn assert_the_slow_request_survived(scenario: &Scenario) {
    assert_eq!(scenario.fact("readiness-before-stop"), "ready");
    assert_eq!(
        scenario.fact("response-when-stopping"),
        "",
        "the request was over before the stop began"
    );
    assert_eq!(scenario.fact("response"), "done 200");
}
