//! A server with no shutdown code is signalled between requests.

use crate::support::http::{connect, free_port, get};
use crate::support::{Place, Run, Scratch};

fn serving(place: Place, prefix: &str, options: &str) -> (Run, u16) {
    let (scratch, port) = (Scratch::new(), free_port());
    let line = format!("{prefix} lameduck {options} actor serve:{port} up hang");
    let mut run = scratch.run(place, &line);
    run.up("actor");
    (run, port)
}

#[test]
fn a_request_in_flight_finishes() {
    for place in Place::both() {
        for prefix in ["", "actor deny:netlink exec"] {
            let (mut run, port) = serving(place, prefix, "");
            let request = std::thread::spawn(move || get(port, "/500"));
            run.expect("request began");
            run.signal("TERM");
            assert_eq!(request.join().unwrap(), (200, "done".into()));
            run.ends("clean shutdown", 0);
            run.assert_order(&["holding SIGTERM", "sending SIGTERM"]);
        }
    }
}

#[test]
fn an_idle_server_is_not_held() {
    let (mut run, port) = serving(Place::Wrapper, "", "");
    assert_eq!(get(port, "/1").0, 200);
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    assert_eq!(run.count("holding"), 0);
}

#[test]
fn the_hold_takes_half_the_timeout_at_most() {
    let (mut run, port) = serving(Place::Wrapper, "", "--shutdown-timeout 1");
    let mut client = connect(port);
    std::io::Write::write_all(&mut client, b"GET /60000 HTTP/1.0\r\n\r\n").unwrap();
    run.expect("request began");
    run.signal("TERM");
    run.ends("failed shutdown", 143);
    assert!(run.logged_time("sending SIGTERM") >= 0.5);
}
