//! Work that a stop must let finish.

use super::*;
use crate::support::programs::ROOT;

const PSQL: &str = "psql --host /tmp --username postgres --set ON_ERROR_STOP=1";

#[test]
#[ignore = "needs Docker"]
fn postgresql_stops_at_once_on_its_images_signal_and_what_that_cut_is_reported() {
    let [tini, mut ours] = stop_both("--stop-signal INT", "./postgres.sh", |trial| {
        trial.container.run.expect("ready to accept connections");
        for sql in [
            "-c begin -c '\\echo client began' -c '\\! sleep 300'",
            "-c \"do 'begin raise notice ''client began''; perform pg_sleep(300); end'\"",
        ] {
            let mut client = trial.container.spawn(&format!("{PSQL} --port {} {sql}", trial.port));
            client.expect("client began");
        }
    });
    assert!(tini.said("database system is shut down") && ours.said("database system is shut down"));
    ours.ends("incomplete shutdown", 0);
    assert!(ours.said("2 requests in flight were cut") && !ours.said("early call"));
}

#[test]
#[ignore = "needs Docker"]
fn a_postgresql_session_may_pause_between_statements() {
    let pause = "until grep -q stopping /tmp/data/postmaster.pid; do sleep 0.05; done; sleep 2";
    let finish = "do 'begin raise log ''work %'', ''finished''; end'";
    let trials = stop_both("", "./postgres.sh", |trial| {
        trial.container.run.expect("ready to accept connections");
        let sql = format!("-c '\\echo client began' -c '\\! {pause}' -c \"{finish}\"");
        trial
            .container
            .spawn(&format!("{PSQL} --port {} {sql}", trial.port))
            .expect("client began");
    });
    both_finish(trials).ends_promptly();
}

#[test]
#[ignore = "needs Docker and bun"]
fn a_one_shot_handler_keeps_its_children() {
    let tools = format!("-v {ROOT}/target/tools:/tools:ro");
    for command in ["node once.js child", "node once.js cluster", "/tools/bin/bun run once"] {
        both_finish(stop_both(&tools, command, once_it_says("work began"))).ends_promptly();
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_server_with_no_shutdown_code_answers_its_request_whatever_its_runtime() {
    let go =
        script("sh", "exec webhook -ip 127.0.0.1 -port $PORT -hooks webhook.json -urlprefix ''");
    for command in ["node unaware.js", "ruby unaware.rb", &go, "./tomcat.sh"] {
        let path = if command == "./tomcat.sh" { "/slow.jsp?2800" } else { "/slow" };
        let [mut tini, mut ours] = stop_both("", command, with_request(path));
        // Tomcat gives a request two seconds.
        assert!(!tini.was_answered() || command == "./tomcat.sh", "{command}");
        assert!(ours.was_answered(), "{command}");
        ours.ends_promptly();
    }
}

#[test]
#[ignore = "needs Docker"]
fn bashs_traps_come_before_the_server() {
    let redis = "redis-server --port 0 --unixsocket /tmp/r --dir /tmp --save ''";
    let save =
        "sleep 0.2; redis-cli -s /tmp/r save && echo work finished; redis-cli -s /tmp/r shutdown";
    for text in [
        format!("trap '{save}; exit' TERM; {redis} <&0 & wait"),
        format!("trap '{save}' EXIT; {redis}"),
    ] {
        both_finish(stop_both("", &script("bash", &text), once_it_says("ready to accept")));
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_traps_job_finishes_although_its_helper_listens() {
    let job = r#"python3 -uc 'import subprocess, time, os
tunnel = subprocess.Popen(["python3", "-um", "http.server", "-b", "127.0.0.1", os.environ["PORT"]])
time.sleep(3); assert tunnel.poll() is None; print("work finished"); tunnel.kill()'"#;
    let text = format!("trap 'exit 0' TERM; {job}");
    both_finish(stop_both("", &script("sh", &text), once_it_says("Serving HTTP"))).ends_promptly();
}

#[test]
#[ignore = "needs Docker"]
fn a_sleep_that_ends_in_time_is_waited_for() {
    let text = "set -e; trap stop=1 TERM; echo asleep; sleep 8; echo work finished";
    both_finish(stop_both("", &script("sh", text), once_it_says("asleep")))
        .ends("clean shutdown", 0);
}

#[test]
#[ignore = "needs Docker"]
fn a_long_poll_leaves_tomcat_the_time_to_flush() {
    let mut ours =
        both_finish(stop_both("-e FLUSH_MS=4000", "./tomcat.sh", with_request("/slow.jsp?300000")));
    assert!(!ours.was_answered() && ours.seconds < 10.0 && !ours.said("clean shutdown"));
}

#[test]
#[ignore = "needs Docker"]
fn an_idle_websocket_leaves_a_server_four_fifths_of_the_limit() {
    for options in
        ["-e CLEAN_UP_MS=7100", "-e CLEAN_UP_MS=2500 -e FLY_MACHINE_ID=a --stop-timeout 5"]
    {
        both_finish(stop_both(options, "node cleans-up.js", with_request("/socket")));
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_drain_lets_a_stream_finish() {
    let mut ours =
        stop_ours("--drain env CLEAN_UP_MS=0 node cleans-up.js", with_request("/stream"));
    let (_, body) = ours.request.take().unwrap().join().unwrap();
    assert_eq!(body, ".".repeat(30) + "done");
    ours.ends("clean shutdown", 0);
}

#[test]
#[ignore = "needs Docker"]
fn uwsgi_that_is_set_to_drain_gets_the_signal_received() {
    let uwsgi = "exec uwsgi --plugin python3 --http-socket 127.0.0.1:$PORT --module web:app --master \
        --hook-master-start 'unix_signal:15 gracefully_kill_them_all'";
    let [mut tini, mut ours] =
        stop_both("-e SECONDS_TO_ANSWER=8.8", &script("sh", uwsgi), with_request("/slow"));
    assert!(tini.was_answered() && ours.was_answered());
    ours.ends("clean shutdown", 0);
}

#[test]
#[ignore = "needs Docker"]
fn an_app_behind_npm_gets_int() {
    let options = "--stop-signal INT -e NPM_CONFIG_UPDATE_NOTIFIER=false";
    both_finish(stop_both(options, "npm run drains-on-int", once_it_says("work began")))
        .ends_promptly();
    let mut ours = stop(
        &format!("{options} {} npm run behind-a-shell", *DEBIAN_IMAGE),
        once_it_says("work began"),
    );
    // npm's shell hides how the app ended.
    assert!(ours.said("work finished"));
    ours.ends("failed shutdown", 130);
}
