//! A program has all of its `stopwaitsecs`, as it does under supervisord.

use super::*;
use crate::support::Scratch;

/// Stops one `[program]` under supervisord and under lameduck, with Docker's limit raised.
fn stop_program(keys: &str, prepare: impl Fn(&mut Trial) + Sync) -> [Trial; 2] {
    let scratch = Scratch::new();
    let file = format!(
        "[supervisord]\nnodaemon=true\nlogfile=/tmp/log\npidfile=/tmp/pid\n[program:a]\n{keys}\n\
         redirect_stderr=true\nstdout_logfile=/dev/stdout\nstdout_logfile_maxbytes=0\n"
    );
    let file = scratch.write("a.conf", file).path("a.conf");
    let options = format!("--stop-timeout 90 -v {}:/a.conf:ro", file.display());
    let supervisord = format!("{options} {} supervisord -c /a.conf", *TINI_IMAGE);
    let lameduck = format!("{options} {} --config /a.conf", *DEBIAN_IMAGE);
    thread::scope(|scope| {
        let prepare = &prepare;
        let trials = [supervisord, lameduck].map(|line| scope.spawn(move || stop(&line, prepare)));
        trials.map(|trial| trial.join().unwrap())
    })
}

#[test]
#[ignore = "needs Docker"]
fn a_flush_after_a_hold() {
    let keys = "command=node cleans-up.js\nenvironment=CLEAN_UP_MS=8000\nstopwaitsecs=10";
    assert!(both_finish(stop_program(keys, with_request("/socket"))).said("holding SIGTERM"));
}

#[test]
#[ignore = "needs Docker"]
fn a_transaction_that_outlasts_the_early_call() {
    let pause = "until grep -q stopping /tmp/data/postmaster.pid; do sleep 0.05; done; sleep 10";
    let finish = "do 'begin raise log ''work %'', ''finished''; end'";
    let sql =
        format!(r#"-c begin -c '\echo client began' -c '\! {pause}' -c "{finish}" -c commit"#);
    let trials = stop_program("command=/app/postgres.sh\nstopwaitsecs=60", |trial| {
        trial.container.run.expect("ready to accept connections");
        let psql = format!("psql --host /tmp --username postgres --port {} {sql}", trial.port);
        trial.container.spawn(&psql).expect("client began");
    });
    both_finish(trials).ends("clean shutdown", 0);
}
