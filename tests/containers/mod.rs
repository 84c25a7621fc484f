//! lameduck as the entrypoint of real containers.

mod beside_tini;
mod interactive;
mod left_behind;
mod operating;
mod php;
mod platform;
mod postgres;
mod recipes;
mod scratch_image;
mod scripts;
mod servers;
mod site;
mod stack;
mod stop_signals;
mod web_servers;

use crate::support::Run;
use crate::support::docker::Container;
use crate::support::http;

/// Runs `docker stop` while a request is in flight. The request finishes, and the code is 0.
#[track_caller]
fn stop_with_a_request_in_flight(
    container: &mut Container,
    port: u16,
    began: impl FnOnce(&mut Container),
) {
    let request = std::thread::spawn(move || http::get(port, "/1500"));
    began(container);
    container.docker("stop -t 60");
    assert_eq!(request.join().unwrap(), (200, "done".into()));
    container.run.ends("clean shutdown", 0);
}

fn request_began(container: &mut Container) {
    container.run.expect("request began");
}

/// Runs `docker stop` with no work in flight. Nothing is held back, and the code is 0.
#[track_caller]
fn stop_idle(container: &mut Container) {
    container.docker("stop -t 60");
    container.run.ends("clean shutdown", 0);
    assert_eq!(container.run.count("holding"), 0);
    assert_prompt(&container.run);
}

/// The stop took far less than the default timeout, so no process had to wait for the last call.
#[track_caller]
fn assert_prompt(run: &Run) {
    let seconds = run.logged_time(run.log().last().unwrap());
    assert!(seconds < 10.0, "the stop took {seconds}s");
}
