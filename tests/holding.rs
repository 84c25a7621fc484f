//! A server with no shutdown code is signalled between requests.

use crate::support::http::{Kept, connect, free_port, get};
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
            let (mut run, port) = serving(place, prefix, "--grace 1h");
            let request = std::thread::spawn(move || get(port, "/gate"));
            run.expect("request began");
            run.signal("TERM");
            run.expect("holding SIGTERM");
            run.scratch().write("gate", "");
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
    let (mut run, port) = serving(Place::Wrapper, "", "--shutdown-timeout 4");
    let mut client = connect(port);
    std::io::Write::write_all(&mut client, b"GET /60000 HTTP/1.0\r\n\r\n").unwrap();
    run.expect("request began");
    run.signal("TERM");
    run.ends("failed shutdown", 143);
    assert!(run.logged_time("sending SIGTERM") >= 2.0);
}

/// Stops a server that catches the signal and never ends, with a request in flight.
fn stop_busy(place: Place, scratch: &Scratch, port: u16, line: &str) -> (Run, Kept) {
    let mut run = scratch.run(place, line);
    run.up("actor");
    let request = Kept::idle(port, 20).asking(300_000);
    run.expect("request began");
    run.signal("TERM");
    (run, request)
}

#[test]
fn a_server_that_catches_the_signal_is_held_for_a_fifth_of_the_platforms_limit() {
    for (variables, limit) in [
        ("", "2s"),
        ("FLY_MACHINE_ID=a", "1s"),
        ("NOMAD_ALLOC_ID=a", "1s"),
        ("KUBERNETES_SERVICE_HOST=a", "3s"),
        ("FLY_MACHINE_ID=a LAMEDUCK_GRACE=12s", "1s 400ms"),
        ("LAMEDUCK_SHUTDOWN_TIMEOUT=1m", "2s"),
    ] {
        for place in Place::available(&[Place::Pid1]) {
            let port = free_port();
            let line = format!(
                "env -u KUBERNETES_SERVICE_HOST {variables} lameduck actor catch:TERM serve:{port} up hang"
            );
            let (mut run, _request) = stop_busy(place, &Scratch::new(), port, &line);
            assert!(run.expect("holding").ends_with(&format!("(limit {limit})")), "{variables}");
        }
    }
}

#[test]
fn a_request_that_is_over_ten_seconds_old_holds_nothing() {
    let port = free_port();
    let mut run = Place::Wrapper.run(&format!(
        "actor catch:TERM,USR1 serve:{port} up await:USR1 sleep:10100 say:aged await:TERM"
    ));
    run.up("actor");
    let _long_poll = Kept::idle(port, 20).asking(300_000);
    run.expect("request began");
    run.signal("USR1");
    run.expect("actor aged");
    run.signal("TERM");
    run.ends("incomplete shutdown", 0);
    assert_eq!(run.count("holding"), 0);
}

#[test]
fn a_written_timeout_runs_from_the_held_signal() {
    for arguments in ["--shutdown-timeout 2 ACTOR", "--config a.toml", "--config a.conf"] {
        let port = free_port();
        let actor = format!("actor catch:TERM serve:{port} up hang");
        let scratch = Scratch::new();
        scratch.write("a.toml", format!("[service.a]\ncommand = '{actor}'\nshutdown-timeout = 2"));
        scratch.write(
            "a.conf",
            format!("[program:a]\ncommand={actor}\nstopwaitsecs=2\nstdout_logfile=/dev/stdout"),
        );
        let line = format!("lameduck {}", arguments.replace("ACTOR", &actor));
        let (mut run, _request) = stop_busy(Place::Wrapper, &scratch, port, &line);
        run.ends("shutdown timed out", 137);
        // Half of the timeout for the hold, and then all of it.
        assert!(run.logged_time("sending SIGKILL") >= 2.99, "{arguments}");
    }
}
