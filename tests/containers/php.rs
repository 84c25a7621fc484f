//! php-fpm behind nginx, both started by one script, with no options.

use super::assert_prompt;
use super::site::Site;
use crate::support::docker::DEBIAN_IMAGE;
use crate::support::http::free_port;

/// `exit` keeps the shell from replacing itself with its last command.
const NGINX_IN_FRONT: [&str; 2] =
    ["./php-fpm.sh & ./nginx.sh; exit", "./php-fpm.sh & exec ./nginx.sh"];
const PHP_FPM_IN_FRONT: [&str; 2] =
    ["./nginx.sh & ./php-fpm.sh; exit", "./nginx.sh & exec ./php-fpm.sh"];
const UNIX_SOCKET: &str = "unix:/tmp/php.sock";

fn tcp() -> String {
    format!("127.0.0.1:{}", free_port())
}

#[track_caller]
fn stop_well_busy_or_idle(scripts: [&str; 2], address: &str) {
    for script in scripts {
        let line = format!("-e FASTCGI={address} {} sh -c '{script}'", *DEBIAN_IMAGE);
        assert_prompt(Site::start(&line).stop_busy());
        Site::start(&line).stop_idle();
    }
}

#[test]
#[ignore = "needs Docker"]
fn nginx_in_the_foreground_over_tcp() {
    stop_well_busy_or_idle(NGINX_IN_FRONT, &tcp());
}

#[test]
#[ignore = "needs Docker"]
fn nginx_in_the_foreground_over_a_unix_socket() {
    stop_well_busy_or_idle(NGINX_IN_FRONT, UNIX_SOCKET);
}

#[test]
#[ignore = "needs Docker"]
fn php_fpm_in_the_foreground_over_tcp() {
    stop_well_busy_or_idle(PHP_FPM_IN_FRONT, &tcp());
}

#[test]
#[ignore = "needs Docker"]
fn php_fpm_in_the_foreground_over_a_unix_socket() {
    stop_well_busy_or_idle(PHP_FPM_IN_FRONT, UNIX_SOCKET);
}
