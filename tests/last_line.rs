//! The last line of a failed shutdown gives its reason.

use crate::support::services::{service, start};
use crate::support::{Place, Run};

#[track_caller]
fn assert_reason(mut run: Run, reason: &str, code: i32) {
    run.ends("failed shutdown", code);
    let last = *run.log().last().unwrap();
    assert!(last.ends_with(&format!("{reason}, exit code {code}")), "{last}");
}

#[test]
fn after_a_request() {
    for (arguments, reason, code) in [
        (
            "actor catch:TERM up await:TERM exit:3",
            ": while stopping, the command exited with code 3",
            3,
        ),
        ("actor up hang", ": the command was stopped before its end", 143),
        (
            "sh -c 'actor catch:TERM up await:TERM; echo next'",
            ": the command was stopped in the middle of a script",
            143,
        ),
        (
            "sh -c 'actor catch:TERM up await:TERM exit:4; true'",
            "\"actor\" of the command exited with code 4",
            4,
        ),
        (
            "--post-stop false actor catch:TERM up await:TERM",
            ": the post-stop hook did not succeed",
            1,
        ),
    ] {
        assert_reason(Place::Wrapper.run(arguments).stop_when_up("actor"), reason, code);
    }
    let step = start(Place::Wrapper, &[service("a", 0, "up hang", "once = true")], "");
    assert_reason(step.stop_when_up("a"), ": service \"a\" was stopped before its end", 143);
}

#[test]
fn after_a_service_has_gone_down() {
    for (script, keys, reason, code) in [
        ("exit:3", "", "ended without being asked to", 3),
        ("exit:3", "restart = 'always'\nmax-restarts = 1", "used up its max-restarts", 3),
        (
            "hang",
            "ready-check = 'exec:false'\nstart-timeout = '100ms'",
            "missed its start-timeout",
            1,
        ),
    ] {
        let run = start(Place::Wrapper, &[service("a", 0, script, keys)], "");
        assert_reason(run, &format!(": service \"a\" {reason}"), code);
    }
}
