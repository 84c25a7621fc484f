//! PgBouncer, whose SIGTERM exits at once before version 1.23, and since then waits for its clients.

use super::*;
use crate::support::docker::{DEBIAN_BASE, OWN_NETWORK};
use crate::support::programs::{ROOT, output_of};
use std::process::Command;
use std::sync::LazyLock;

static NEW_BASE: LazyLock<String> = LazyLock::new(|| {
    output_of(&mut Command::new(format!("{ROOT}/tests/containers/new-pgbouncer-image.sh")))
});

const BEGAN: &str = r"-c '\echo client began'";
const FINISH: &str = r#"-c "do 'begin raise log ''work %'', ''finished''; end'""#;

/// Stops PgBouncer once a client has begun. `sql` is that client's arguments.
fn stop_with_client(init: &str, base: &str, sql: &str) -> Trial {
    let image = init.replace(&*DEBIAN_BASE, base);
    stop(&format!("{OWN_NETWORK} {image} ./pgbouncer.sh"), |trial| {
        trial.container.run.expect("process up");
        let psql = format!("psql -h 127.0.0.1 -p {} -U postgres --set ON_ERROR_STOP=1", trial.port);
        trial.container.spawn(&format!("{psql} {sql}")).expect("client began");
    })
}

/// Says nothing until `seconds` after PgBouncer has had its first signal.
fn pause(seconds: u32) -> String {
    format!(
        r"-c '\! until grep -q got.SIG /tmp/pgbouncer.log; do sleep 0.05; done; sleep {seconds}'"
    )
}

#[test]
#[ignore = "needs Docker"]
fn a_new_one_lets_a_client_pause_between_statements() {
    for sql in [
        format!("-c 'select 1' {BEGAN} {} {FINISH}", pause(2)),
        format!("-c begin {BEGAN} {} {FINISH} -c commit", pause(5)),
    ] {
        let trials =
            [&*TINI_IMAGE, &*DEBIAN_IMAGE].map(|init| stop_with_client(init, &NEW_BASE, &sql));
        both_finish(trials).ends("clean shutdown", 0);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_new_one_reports_the_client_that_its_follow_up_drops() {
    let sql = format!("-c 'select 1' {BEGAN} -c 'select pg_sleep(300)'");
    let ours = stop_with_client(&format!("--stop-timeout 60 {}", *DEBIAN_IMAGE), &NEW_BASE, &sql);
    assert!(ours.said("got SIGINT while shutting down"));
    // The other is the same query, which PostgreSQL is still running.
    assert!(ours.said("2 requests in flight were cut"));
}

#[test]
#[ignore = "needs Docker"]
fn an_old_one_lets_a_transaction_finish() {
    let sql = format!("-c begin {BEGAN} {} {FINISH} -c commit", pause(2));
    let mut ours = stop_with_client(&DEBIAN_IMAGE, &DEBIAN_BASE, &sql);
    assert!(ours.said("work finished") && !ours.said("got SIGTERM"));
    ours.ends("clean shutdown", 0);
}

#[test]
#[ignore = "needs Docker"]
fn neither_waits_for_ever_for_an_idle_client() {
    for base in [&*DEBIAN_BASE, &*NEW_BASE] {
        stop_with_client(&DEBIAN_IMAGE, base, "-f idle-client.sql").ends("clean shutdown", 0);
    }
}
