//! Work that cron and supervisord do not wait for, with no options.

use super::site::{HTTP_SERVER, Site};
use super::{assert_prompt, stop_idle};
use crate::support::docker::{Container, DEBIAN_IMAGE};
use crate::support::eventually;

fn supervised(server: &str) -> Site {
    Site::start(&format!("-e 'SERVER={server}' {} supervisord -c supervisord.conf", *DEBIAN_IMAGE))
}

#[test]
#[ignore = "needs Docker"]
fn a_running_cron_job_finishes() {
    let mut container = Container::start(&format!("{} ./cron.sh", *DEBIAN_IMAGE));
    container.run.expect("job began");
    container.docker("stop -t 60");
    container.run.expect("job finished");
    container.run.ends("clean shutdown", 0);
    assert_prompt(&container.run);
}

#[test]
#[ignore = "needs Docker"]
fn cron_with_no_job() {
    let script = "echo starting; exec cron -f";
    let mut container = Container::start(&format!("{} sh -c '{script}'", *DEBIAN_IMAGE));
    container.run.expect("starting");
    eventually("cron is up", || container.spawn("test -s /run/crond.pid").finish().success());
    stop_idle(&mut container);
}

#[test]
#[ignore = "needs Docker"]
fn a_graceful_server_that_supervisord_left_is_asked() {
    let mut site = supervised("node server.js");
    let run = site.stop_busy();
    run.expect("last line");
    assert_prompt(run);
}

#[test]
#[ignore = "needs Docker"]
fn an_unaware_server_that_supervisord_left_is_held() {
    assert_prompt(supervised(HTTP_SERVER).stop_busy());
    supervised(HTTP_SERVER).stop_idle();
}
