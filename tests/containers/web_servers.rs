//! Web servers that the signal from `docker stop` would cut short, with no options.

use super::assert_prompt;
use super::site::{HAPROXY, HTTP_SERVER, HTTPD, NGINX, Site};
use crate::support::docker::{DEBIAN_IMAGE, HARDENED, OWN_NETWORK};

fn hardened(command: &str) -> String {
    format!("{HARDENED} --tmpfs /tmp {} {command}", *DEBIAN_IMAGE)
}

/// With Docker's default capabilities, root cannot simply look into workers that have dropped root.
fn as_root(command: &str) -> String {
    format!("{} {command}", *DEBIAN_IMAGE)
}

#[track_caller]
fn stops_well_busy_or_idle(start: fn(&str) -> Site, line: &str) {
    assert_prompt(start(line).stop_busy());
    start(line).stop_idle();
}

#[test]
#[ignore = "needs Docker"]
fn nginx() {
    stops_well_busy_or_idle(Site::proxy, &hardened(NGINX));
}

#[test]
#[ignore = "needs Docker"]
fn apache_httpd() {
    for command in [HTTPD, "./httpd.sh prefork"] {
        stops_well_busy_or_idle(Site::proxy, &as_root(command));
    }
}

#[test]
#[ignore = "needs Docker"]
fn haproxy() {
    for command in [HAPROXY, "haproxy -db -f haproxy.cfg"] {
        stops_well_busy_or_idle(Site::proxy, &hardened(command));
    }
}

#[test]
#[ignore = "needs Docker"]
fn uwsgi() {
    let uwsgi = "uwsgi --plugin python3 --http-socket 127.0.0.1:$PORT --module web:app --master --processes 2";
    stops_well_busy_or_idle(Site::start, &hardened(uwsgi));
    let retitled = format!("{uwsgi} --auto-procname --uid www-data --gid www-data");
    stops_well_busy_or_idle(Site::start, &format!("{OWN_NETWORK} {}", as_root(&retitled)));
}

#[test]
#[ignore = "needs Docker"]
fn pythons_http_server() {
    stops_well_busy_or_idle(Site::start, &hardened(HTTP_SERVER));
}

#[test]
#[ignore = "needs Docker"]
fn gunicorn_stopped_with_int() {
    // One worker, which has answered: a second one could still be booting, and miss its signal.
    let line = hardened("gunicorn --bind 127.0.0.1:$PORT web:app");
    stops_well_busy_or_idle(Site::start, &format!("--stop-signal INT {line}"));
}
