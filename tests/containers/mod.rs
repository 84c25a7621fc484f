//! lameduck as the entrypoint of real containers.

mod interactive;
mod platform;
mod scratch_image;
mod servers;
mod stack;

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
