//! Servers that finish their work on SIGTERM, stopped with work in flight and no options.

use super::{request_began, stop_with_a_request_in_flight};
use crate::support::docker::{Container, DEBIAN_IMAGE, HARDENED};
use crate::support::http::free_port;

fn start(variables: &str, arguments: &str, ready: &str) -> Container {
    let mut container = Container::start(&format!(
        "{HARDENED} --tmpfs /tmp {variables} {} {arguments}",
        *DEBIAN_IMAGE
    ));
    container.run.expect(ready);
    container
}

#[test]
#[ignore = "needs Docker"]
fn node_through_npm_start() {
    let port = free_port();
    let mut container = start(
        &format!("-e PORT={port} -e NPM_CONFIG_UPDATE_NOTIFIER=false"),
        "npm start",
        "listening",
    );
    stop_with_a_request_in_flight(&mut container, port, request_began);
    container.run.expect("last line");
}

#[test]
#[ignore = "needs Docker"]
fn node_behind_a_shell_and_tee() {
    let port = free_port();
    let mut container =
        start(&format!("-e PORT={port}"), "sh -c 'node server.js | tee /tmp/log'", "listening");
    stop_with_a_request_in_flight(&mut container, port, request_began);
    container.run.expect("last line");
}

#[test]
#[ignore = "needs Docker"]
fn gunicorn_with_a_subprocess() {
    for wrap in ["G", "sh -c 'G; true'"] {
        let port = free_port();
        let gunicorn = format!("gunicorn --bind 127.0.0.1:{port} --workers 2 web:app");
        let mut container = start("", &wrap.replace('G', &gunicorn), "Booting worker");
        stop_with_a_request_in_flight(&mut container, port, request_began);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_celery_prefork_task() {
    let port = free_port();
    let _broker = start(
        "",
        &format!("redis-server --bind 127.0.0.1 --port {port} --save ''"),
        "Ready to accept",
    );
    let celery = "celery -A tasks worker --pool prefork --concurrency 2 --loglevel info";
    let mut worker = start(&format!("-e PORT={port}"), celery, "ready.");
    worker.exec("celery -A tasks call tasks.slow");
    worker.run.expect("task began");
    worker.docker("stop -t 60");
    worker.run.ends("clean shutdown", 0);
    worker.run.expect("task finished");
}
