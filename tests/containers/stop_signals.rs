//! Images whose `STOPSIGNAL` is their server's own, with Docker's default capabilities.

use super::site::{HAPROXY, HTTPD, NGINX, Site};
use crate::support::Place;
use crate::support::docker::{Name, debian_image_stopped_by, docker};
use crate::support::http::{self, await_status, free_port};
use crate::support::pty::Pty;

#[track_caller]
fn is_a_stop_request(signal: &str, docker_options: &str, command: &str) {
    let image = debian_image_stopped_by(signal);
    Site::proxy(&format!("{docker_options} {image} {command}"))
        .stop_busy()
        .assert_order(&[&format!("stop requested by SIG{signal}"), "clean shutdown"]);
}

#[test]
#[ignore = "needs Docker"]
fn quit_stops_nginx() {
    is_a_stop_request("QUIT", "", NGINX);
}

#[test]
#[ignore = "needs Docker"]
fn winch_stops_apache_httpd() {
    is_a_stop_request("WINCH", "", HTTPD);
}

#[test]
#[ignore = "needs Docker"]
fn usr1_stops_haproxy() {
    is_a_stop_request("USR1", "", HAPROXY);
}

#[test]
#[ignore = "needs Docker"]
fn winch_from_docker_stop_is_a_request_even_at_a_terminal() {
    // Without -onlcr, every line would end in a carriage return.
    is_a_stop_request("WINCH", "--tty", &format!("sh -c 'stty -onlcr; exec {HTTPD}'"));
}

/// Docker's client both resizes the container's terminal and, unless told not to, sends its own
/// SIGWINCH on to PID 1, just as `docker stop` would.
#[track_caller]
fn a_resize_is_no_request(docker_options: &str) {
    let (port, upstream_port, name) = (free_port(), free_port(), Name::new());
    let mut upstream = Place::Wrapper.run(&format!("actor serve:{upstream_port} up hang"));
    upstream.up("actor");
    // In a session of its own, since httpd stops if it hears the terminal itself.
    let script = format!(
        "until stty size | grep -q 97; do sleep 0.1; done; setsid {HTTPD} & trap \"stty size\" WINCH; trap exit TERM; echo trapped; while :; do sleep 0.1; done"
    );
    let mut pty = Pty::start(&format!(
        "docker run -it {docker_options} --network host --name {} -e PORT={port} -e UPSTREAM={upstream_port} {} sh -c '{script}'",
        name.0,
        debian_image_stopped_by("WINCH")
    ));
    // A window has a size from the start, which a new pty has not.
    let mut screen = pty.resize(30, 97).read_to("trapped");
    await_status(port, "/", 200);
    for rows in [31, 32, 33] {
        screen += &pty.resize(rows, 97).read_to(&format!("{rows} 97"));
        // Slow, so that the second SIGWINCH has arrived before the next resize.
        assert_eq!(http::get(port, "/400").0, 200);
    }
    docker(&format!("kill -s TERM {}", name.0));
    screen += &pty.read_to("stop requested by SIGTERM");
    assert!(!screen.contains("stop requested"));
}

#[test]
#[ignore = "needs Docker"]
fn a_resize_of_the_terminal_is_a_resize() {
    a_resize_is_no_request("--sig-proxy=false");
}

#[test]
#[ignore = "needs Docker"]
fn a_resize_that_dockers_client_also_signals_is_a_resize() {
    a_resize_is_no_request("");
}
