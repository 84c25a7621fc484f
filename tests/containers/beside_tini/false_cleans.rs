//! Stops that cut work short, and so must not exit 0.

use super::*;

#[track_caller]
fn is_cut_off(command: &str) {
    stop_ours(command, once_it_says("work began")).ends("failed shutdown", 143);
}

#[test]
#[ignore = "needs Docker"]
fn a_job_with_a_metrics_port() {
    let metrics = "import socket; s = socket.create_server(('127.0.0.1', 0))";
    is_cut_off(&script("python3 -u", &format!("{metrics}; print('work began')\nwhile True: pass")));
    let query = "import os; c = socket.create_connection(('127.0.0.1', int(os.environ['DATABASE']))); c.send(b'?')";
    let (_database, port) = http::listener();
    let job = script("python3 -u", &format!("{metrics}; {query}; print('work began'); c.recv(1)"));
    stop(&format!("-e DATABASE={port} {} {job}", *DEBIAN_IMAGE), once_it_says("work began"))
        .ends("failed shutdown", 143);
    is_cut_off(
        "node -e \"require('net').createServer().listen(0, '127.0.0.1', () => { console.log('work began'); for (;;); })\"",
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_job_beside_an_idler() {
    let job = "perl -le '$| = 1; sleep 1; print q(work began); sleep'";
    is_cut_off(&script("sh", &format!("{job} & tail -f /dev/null")));
    is_cut_off(&script("sh", &format!("{job} & exec tail -f /dev/null")));
}

#[test]
#[ignore = "needs Docker"]
fn a_script_that_pauses_beside_its_database() {
    let redis = "redis-server --port 0 --unixsocket /tmp/r --dir /tmp --save '' &";
    for pause in ["sleep 30", "sleep 30 & wait $!"] {
        let text = format!(
            "{redis} until redis-cli -s /tmp/r ping; do sleep 0.1; done; echo work began; {pause}; echo next"
        );
        is_cut_off(&script("bash", &text));
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_job_with_the_name_of_a_known_program() {
    let text = "cd /tmp; echo \"console.log('work began'); setTimeout(() => {}, 300000)\" >cron.js; exec node cron";
    is_cut_off(&script("sh", text));
}

#[test]
#[ignore = "needs Docker"]
fn a_request_that_outlasts_its_hold() {
    let mut trial = stop_ours("python3 slow_http.py", with_request("/300000"));
    trial.ends("failed shutdown", 143);
    assert!(trial.said("1 request in flight was cut"));
}
