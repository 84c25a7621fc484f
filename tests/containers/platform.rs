//! What Docker sees: health, its own grace period, and the report that is left.

use crate::support::docker::{self, Container, HARDENED, Name, SCRATCH_IMAGE};
use crate::support::http::free_port;
use crate::support::programs::{example, output_of, words};
use crate::support::{Scratch, eventually};
use std::os::unix::fs::PermissionsExt;

/// With no `PATH` of its own, and lameduck where the manual puts it.
const AS_IN_THE_MANUAL: &str =
    "FROM scratch\nCOPY lameduck /usr/local/bin/lameduck\nCOPY actor /\nENTRYPOINT [\"lameduck\"]";
const HEALTH: &str = "inspect --format '{{.State.Health.Status}}'";

#[test]
#[ignore = "needs Docker"]
fn a_scratch_image_is_healthy_by_its_own_probe() {
    let port = free_port();
    let dockerfile = format!(
        "{AS_IN_THE_MANUAL}\nENV LAMEDUCK_HEALTH_LISTEN=127.0.0.1:{port} LAMEDUCK_PRE_STOP_DELAY=1h\n\
         HEALTHCHECK --interval=200ms --retries=1 CMD [\"lameduck\", \"--probe\", \"http://localhost:{port}/readyz\"]\n"
    );
    let image = docker::build("lameduck-test-healthcheck", &dockerfile, &[]);
    let mut container = Container::start(&format!("{HARDENED} {image} /actor up hang"));
    container.run.expect("actor up");
    eventually("it is healthy", || container.docker(HEALTH) == "healthy");
    container.docker("kill -s TERM");
    container.run.expect("stop requested");
    eventually("it is unhealthy", || container.docker(HEALTH) == "unhealthy");
}

/// Stops a deaf command with `docker stop -t 3`, and returns the container and its report.
fn stop_in_three_seconds(options: &str) -> (Container, serde_json::Value) {
    let scratch = Scratch::new();
    let report = scratch.write("report", "").path("report");
    std::fs::set_permissions(&report, std::fs::Permissions::from_mode(0o666)).unwrap();
    let mount = format!("--volume {}:/dev/termination-log", report.display());
    let arguments = format!("--report /dev/termination-log {options} /actor ignore:TERM up hang");
    let mut container =
        Container::start(&format!("{HARDENED} {mount} {} {arguments}", *SCRATCH_IMAGE));
    container.run.expect("actor up");
    container.docker("stop -t 3");
    container.run.exits(137);
    (container, serde_json::from_str(&scratch.read("report")).unwrap())
}

#[test]
#[ignore = "needs Docker"]
fn with_too_short_a_grace_the_report_names_the_step_that_was_cut() {
    let (container, report) = stop_in_three_seconds("--pre-stop-delay 30");
    assert!(report["phase"] == "pre-stop-delay" && report["outcome"].is_null(), "{report}");
    assert_eq!(container.run.count("shutdown"), 0);
}

#[test]
#[ignore = "needs Docker"]
fn with_grace_lameduck_exits_before_dockers_sigkill() {
    let hooks = "--pre-stop '/actor hang' --post-stop '/actor hang' --hook-timeout 0.3 --pre-stop-delay 0.3";
    for options in ["", hooks] {
        let (mut container, report) = stop_in_three_seconds(&format!("--grace 3 {options}"));
        container.run.ends("shutdown timed out", 137);
        assert_eq!(report["outcome"], "timed-out");
    }
}

#[test]
#[ignore = "needs Docker and docker-compose"]
fn the_compose_example_becomes_healthy_and_stops_cleanly() {
    let (scratch, name) = (Scratch::new(), Name::new());
    let image = docker::build("lameduck-test-compose", AS_IN_THE_MANUAL, &[]);
    let ours = format!("image: {image}\n    network_mode: none\n    container_name: {}", name.0);
    let file = example("compose.yaml")
        .replace("image: web", &ours)
        .replace("[/server]", "[/actor, 'serve:8080', hang]");
    let compose = |verb: &str| {
        output_of(
            std::process::Command::new("docker-compose")
                .args(words(verb))
                .current_dir(scratch.path("")),
        )
    };
    scratch.write("compose.yaml", file);
    compose("up --detach");
    eventually("it is healthy", || docker::docker(&format!("{HEALTH} {}", name.0)) == "healthy");
    compose("stop");
    assert_eq!(
        docker::docker(&format!("inspect --format '{{{{.State.ExitCode}}}}' {}", name.0)),
        "0"
    );
}
