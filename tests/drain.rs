//! Holding the stop signal until connections have closed.

use crate::support::http::{Kept, connect, free_port, get, listener};
use crate::support::{Place, Run, Scratch, cannot_run};
use std::net::{Shutdown, TcpListener, TcpStream};

#[test]
fn a_server_with_no_shutdown_code_loses_nothing() {
    for place in Place::available(&[Place::Wrapper, Place::Pid1, Place::Pid1WithoutProc]) {
        let port = free_port();
        let mut run = place
            .run(&format!("--drain-port {port} --drain-timeout 1h actor serve:{port} up hang"));
        run.up("actor");
        let request = std::thread::spawn(move || get(port, "/500"));
        run.expect("request began");
        run.signal("TERM");
        assert_eq!(request.join().unwrap(), (200, "done".into()));
        run.ends("clean shutdown", 0);
    }
}

fn drain(prefix: &str, ports: &str) -> Run {
    let line = format!("{prefix} lameduck --drain-port {ports} --drain-timeout 0.2 actor up hang");
    let mut run = Scratch::new().run(Place::Wrapper, &line).stop_when_up("actor");
    run.ends("clean shutdown", 0);
    run
}

#[test]
fn queued_and_half_closed_connections_count_and_running_out_is_no_failure() {
    let ((first, first_port), (_second, second_port)) = (listener(), listener());
    let half_closed = connect(first_port);
    let _served = first.accept().unwrap();
    half_closed.shutdown(Shutdown::Write).unwrap();
    let _queued = connect(second_port);
    // Without sockets the count comes from /proc.
    for prefix in ["", "actor deny:socket exec"] {
        let mut run = drain(prefix, &format!("{first_port} --drain-port {second_port}"));
        run.expect("connections still open: 2");
        assert!(run.logged_time("sending SIGTERM") >= 0.2);
    }
}

#[test]
fn ipv6_connections_count() {
    let Ok(listener) = TcpListener::bind("[::1]:0") else {
        return cannot_run("there is no IPv6 loopback");
    };
    let address = listener.local_addr().unwrap();
    let _client = TcpStream::connect(address).unwrap();
    drain("", &address.port().to_string()).expect("connections still open: 1");
}

#[test]
fn listeners_and_finished_connections_do_not_count() {
    let (listener, port) = listener();
    let _lingering_client = connect(port);
    drop(listener.accept());
    let run = drain("", &port.to_string());
    assert_eq!(run.count("ran out") + run.count("nothing listens"), 0);
}

#[test]
fn the_drain_ends_with_the_command() {
    let (_listener, port) = listener();
    let _client = connect(port);
    let mut run = Place::Wrapper
        .run(&format!("--drain-port {port} --drain-timeout 1h actor catch:USR1 up await:USR1"))
        .stop_when_up("actor");
    run.expect("drain");
    run.signal("USR1");
    run.ends("clean shutdown", 0);
}

#[test]
fn a_port_that_nobody_listens_on_gets_a_warning() {
    drain("", &free_port().to_string()).expect("nothing listens");
}

/// It catches SIGTERM only to exit at once, as node does, so nothing but a drain protects it.
fn abrupt(port: u16) -> String {
    format!("actor catch:TERM serve:{port} up await:TERM")
}

#[test]
fn drain_waits_for_requests_but_not_for_idle_connections() {
    for place in Place::available(&[Place::Wrapper, Place::Pid1]) {
        for shape in ["S", "sh -c 'S; true'"] {
            let port = free_port();
            let mut run = place
                .run(&format!("--drain --drain-timeout 1h {}", shape.replace('S', &abrupt(port))));
            run.up("actor");
            let _idle = [Kept::idle(port, 0), Kept::idle(port, 20)];
            let mut busy = Kept::idle(port, 20).asking(600);
            run.expect("request began");
            run.signal("TERM");
            assert!(busy.is_answered());
            run.ends("clean shutdown", 0);
            assert_eq!(run.count("cut"), 0);
        }
    }
}

#[test]
fn with_no_proc_it_waits_for_the_requests_of_every_listener() {
    for place in Place::available(&[Place::Pid1WithoutProc]) {
        let port = free_port();
        let mut run = place.run(&format!("--drain --drain-timeout 2 {}", abrupt(port)));
        run.up("actor");
        let mut busy = Kept::idle(port, 20).asking(600);
        run.expect("request began");
        run.signal("TERM");
        assert!(busy.is_answered());
        run.ends("clean shutdown", 0);
    }
}

#[test]
fn the_timeout_bounds_it_and_no_hold_follows() {
    let port = free_port();
    let mut run =
        Place::Wrapper.run(&format!("--drain --drain-timeout 0.2 actor serve:{port} up hang"));
    run.up("actor");
    let _busy = Kept::idle(port, 20).asking(60_000);
    run.expect("request began");
    run.signal("TERM");
    run.ends("failed shutdown", 143);
    run.assert_order(&[
        "requests still in flight: 1",
        "1 request in flight was cut (raise the drain's",
    ]);
    assert_eq!(run.count("holding"), 0);
}

#[test]
fn a_service_drains_in_its_own_turn() {
    let (scratch, port) = (Scratch::new(), free_port());
    let services =
        format!("[service.web]\ncommand = '{}'\ndrain = true\ndrain-timeout = '1h'", abrupt(port));
    scratch.write("services", services);
    let mut run =
        scratch.run(Place::Wrapper, "lameduck --config services actor as:last listen up hang");
    run.up("actor");
    let mut busy = Kept::idle(port, 20).asking(600);
    run.expect("request began");
    let mut run = run.stop_when_up("last");
    assert!(busy.is_answered());
    run.ends("clean shutdown", 0);
    run.assert_order(&[
        "SIGTERM to the command",
        "phase 0 (limit 1h 5s)",
        "drain: waiting until service \"web\"",
    ]);
    scratch
        .run(Place::Wrapper, "lameduck --drain --config services")
        .refuses(&["its own drain key"]);
}

#[test]
fn a_command_that_does_not_listen_gets_a_warning() {
    let mut run = Place::Wrapper.run("--drain actor up hang").stop_when_up("actor");
    run.exits(0).expect("listens on no socket");
}
