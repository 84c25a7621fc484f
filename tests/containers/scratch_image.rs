//! An image with nothing but lameduck and its command: read-only, not root, no capabilities.

use super::{request_began, stop_with_a_request_in_flight};
use crate::support::docker::{Container, HARDENED, SCRATCH_IMAGE};
use crate::support::http::free_port;

fn start(docker_options: &str, arguments: &str) -> Container {
    let mut container =
        Container::start(&format!("{HARDENED} {docker_options} {} {arguments}", *SCRATCH_IMAGE));
    container.run.expect("actor up");
    container
}

#[test]
#[ignore = "needs Docker"]
fn docker_stop_lets_a_slow_request_finish() {
    let port = free_port();
    let mut container =
        start("", &format!("/actor catch:TERM serve:{port} up await:TERM finish-requests"));
    stop_with_a_request_in_flight(&mut container, port, request_began);
}

#[test]
#[ignore = "needs Docker"]
fn a_deaf_command_gives_137_at_lameducks_timeout() {
    let mut container = start("--env LAMEDUCK_SHUTDOWN_TIMEOUT=1", "-- /actor ignore:TERM up hang");
    container.docker("stop -t 60");
    container.run.ends("shutdown timed out", 137);
    assert!(container.run.logged_time("sending SIGKILL") >= 1.0);
}

#[test]
#[ignore = "needs Docker"]
fn a_second_docker_kill_gives_2() {
    let mut container = start("", "/actor ignore:TERM up hang");
    container.docker("kill -s TERM");
    container.run.outlast_duplicates();
    container.docker("kill -s TERM");
    container.run.ends("forced shutdown", 2);
}
