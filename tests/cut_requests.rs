//! The count of requests that a stop left unanswered.

use crate::support::Place;
use crate::support::http::{Kept, free_port};
use serde_json::Value;

/// Stops a server with three requests of `millis` in flight, beside idle connections.
fn cut(place: Place, options: &str, ending: &str, millis: u32) -> (u64, String) {
    let port = free_port();
    let mut run =
        place.run(&format!("--report report {options} actor catch:TERM serve:{port} up {ending}"));
    run.up("actor");
    let _idle = [Kept::idle(port, 0), Kept::idle(port, 20)];
    let _busy = [20, 20, 0].map(|first| Kept::idle(port, first).asking(millis));
    run.expect_times("request began", 3);
    run.signal("TERM");
    run.finish();
    let report: Value = serde_json::from_str(&run.scratch().read("report")).unwrap();
    (report["requests_cut"].as_u64().unwrap(), run.lines.last().unwrap().clone())
}

#[test]
fn a_server_that_exits_at_once_cuts_its_requests_and_the_last_line_says_so() {
    for place in Place::both() {
        let (count, last_line) = cut(place, "", "await:TERM", 60_000);
        assert_eq!(count, 3);
        assert!(last_line.ends_with("3 requests in flight were cut (use --drain), exit code 0"));
    }
}

#[test]
fn so_does_sigkill() {
    for timeout in ["0", "0.2"] {
        let (count, last_line) =
            cut(Place::Wrapper, &format!("--shutdown-timeout {timeout}"), "hang", 60_000);
        assert!(count == 3 && last_line.contains("raise the shutdown timeout"), "{last_line}");
    }
}

#[test]
fn a_graceful_server_cuts_none() {
    for place in Place::both() {
        let (count, last_line) = cut(place, "", "await:TERM finish-requests", 600);
        assert!(count == 0 && !last_line.contains("cut"), "{last_line}");
    }
}
