//! Entrypoint scripts, run by root with Docker's default capabilities and no options.

use super::assert_prompt;
use super::site::{HTTP_SERVER, Site};
use crate::support::docker::{Container, DEBIAN_IMAGE};

const SHELLS: [&str; 2] = ["dash", "bash"];
const AS_NOBODY: &str = "setpriv --reuid nobody --regid nogroup --clear-groups";

fn line(shell: &str, script: &str) -> String {
    let script = shlex::try_quote(script).unwrap();
    format!("{} {shell} -c {script}", *DEBIAN_IMAGE)
}

/// Runs `docker stop` once `script` has said each of `ready`, and waits for the end.
#[track_caller]
fn stop(shell: &str, script: &str, ready: &[&str]) -> Container {
    let mut container = Container::start(&line(shell, script));
    ready.iter().for_each(|text| _ = container.run.expect(text));
    container.docker("stop -t 60");
    container.run.finish();
    assert_prompt(&container.run);
    container
}

#[test]
#[ignore = "needs Docker"]
fn a_trap_still_has_its_server() {
    let script = "cd /tmp; redis-server --port 0 --unixsocket r --save '' &
        trap 'sleep 0.1; redis-cli -s r save && echo work finished; redis-cli -s r shutdown; exit' TERM
        echo trapped; wait";
    for shell in SHELLS {
        let mut container = stop(shell, script, &["trapped", "ready to accept"]);
        container.run.expect("work finished");
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_trap_that_sets_a_flag_finishes_its_round() {
    let script = r#"trap 'stop=1' TERM
        until [ "$stop" ]; do perl -le '$| = 1; print "round began"; sleep 2; print "round finished"'; done"#;
    for shell in SHELLS {
        let run = &mut stop(shell, script, &["round began"]).run;
        assert_eq!(run.count("round finished"), run.count("round began"));
        run.ends("clean shutdown", 0);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_trap_that_forwards_is_the_only_one_to_ask() {
    let script = r#"perl -le '$| = 1; $SIG{TERM} = sub { exit 1 if $n++ }; print "work began";
            sleep 1 until $n; sleep 1; print "work finished"' &
        trap 'sleep 0.1; kill $!; wait' TERM; echo trapped; wait"#;
    for shell in SHELLS {
        let mut container = stop(shell, script, &["trapped", "work began"]);
        container.run.expect("work finished");
    }
}

#[test]
#[ignore = "needs Docker"]
fn su_does_not_get_to_kill_its_child() {
    let script = r#"exec su nobody -s /bin/sh -c 'exec perl -le "\$| = 1;
        \$SIG{TERM} = sub { sleep 3; print q(work finished); exit }; print q(work began); sleep"'"#;
    let mut container = stop("sh", script, &["work began"]);
    container.run.expect("work finished");
    container.run.ends("clean shutdown", 0);
}

#[test]
#[ignore = "needs Docker"]
fn another_users_server_is_held() {
    for shell in SHELLS {
        let line = line(shell, &format!("{AS_NOBODY} {HTTP_SERVER}; exit"));
        assert_prompt(Site::start(&line).stop_busy());
        Site::start(&line).stop_idle();
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_trap_runs_after_another_users_server() {
    let script = format!("trap 'echo trap ran; exit 0' TERM; {AS_NOBODY} {HTTP_SERVER}");
    for shell in SHELLS {
        let mut site = Site::start(&line(shell, &script));
        let run = site.stop_busy();
        run.expect("trap ran");
        assert_prompt(run);
    }
}
