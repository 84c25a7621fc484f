//! Replies that are streamed with pauses.

use crate::support::http::{connect, free_port, get};
use crate::support::{Place, Run};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::{self, JoinHandle};

/// Requests a stop once a stream is over half a second old. The thread gives the stream's body.
fn stop_streaming(place: Place, options: &str, script: &str) -> (Run, JoinHandle<String>) {
    let port = free_port();
    let mut run = place.run(&format!("--report report {options} actor serve:{port} {script}"));
    run.up("actor");
    let body = thread::spawn(move || {
        let (_, body) = get(port, "/stream");
        body
    });
    run.expect_times("sent a dot", 3);
    run.signal("TERM");
    (run, body)
}

/// Lets the stream end, once it has sent this many more times.
fn finish_stream(run: &mut Run, dots: usize) {
    run.expect_times("sent a dot", run.count("sent a dot") + dots);
    run.scratch().write("gate", "");
}

#[test]
fn drains_and_holds_wait_for_a_stream() {
    for place in Place::both() {
        for (options, wait) in [("--drain --grace 1h", "drain: waiting"), ("--grace 1h", "holding")]
        {
            let (mut run, body) = stop_streaming(place, options, "up hang");
            run.expect(wait);
            finish_stream(&mut run, 3);
            assert!(body.join().unwrap().ends_with("done"));
            run.ends("clean shutdown", 0);
        }
    }
}

#[test]
fn one_that_outlasts_them_makes_the_stop_incomplete_and_leaves_the_code_alone() {
    for (options, script) in [
        ("--drain --drain-timeout 2", "up hang"),
        ("--shutdown-timeout 4", "up hang"),
        ("", "catch:TERM up await:TERM"),
    ] {
        let (mut run, body) = stop_streaming(Place::Wrapper, options, script);
        run.ends("incomplete shutdown", 0);
        assert!(!body.join().unwrap().ends_with("done"));
        run.expect("1 request in flight was cut");
        assert!(run.scratch().read("report").contains(r#""requests_cut":1"#));
    }
}

#[test]
fn a_server_that_finishes_its_stream_after_the_signal_and_runs_on_stops_cleanly() {
    let script = "catch:TERM up await:TERM finish-requests sleep:3000";
    let (mut run, body) = stop_streaming(Place::Wrapper, "", script);
    run.expect("got SIGTERM");
    finish_stream(&mut run, 8);
    assert!(body.join().unwrap().ends_with("done"));
    run.ends("clean shutdown", 0);
}

/// Starts a server, and asks it for a reply that never ends.
fn start_endless(place: Place, options: &str, script: &str, path: &str) -> (Run, TcpStream) {
    let port = free_port();
    let mut run = place.run(&format!("{options} actor serve:{port} {script}"));
    run.up("actor");
    let mut client = connect(port);
    write!(client, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    (run, client)
}

#[test]
fn a_download_to_a_client_that_is_not_reading_is_cut() {
    for place in Place::both() {
        for options in ["--drain --drain-timeout 2", "--shutdown-timeout 4"] {
            let (mut run, _client) = start_endless(place, options, "up hang", "/download");
            run.expect("the queue is full");
            run.signal("TERM");
            run.ends("incomplete shutdown", 0);
            run.expect("1 request in flight was cut");
        }
    }
}

#[test]
fn a_fast_stream_is_cut_by_a_server_that_takes_a_moment_to_exit() {
    let script = "catch:TERM up await:TERM sleep:500";
    let (mut run, mut client) = start_endless(Place::Wrapper, "", script, "/tokens");
    // Sixty tokens take over half a second, which makes it a stream.
    client.read_exact(&mut [0; 60]).unwrap();
    run.signal("TERM");
    client.read_to_end(&mut Vec::new()).unwrap();
    drop(client);
    run.ends("incomplete shutdown", 0);
    run.expect("1 request in flight was cut");
}
