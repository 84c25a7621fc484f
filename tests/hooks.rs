//! `--pre-stop` and `--post-stop`.

use crate::support::{Place, Scratch};

const TELL_CODE: &str = r#"--post-stop "sh -c 'echo told \$EXIT_CODE'""#;

#[test]
fn the_steps_come_in_order() {
    for place in Place::both() {
        let pre_stop = r#"--pre-stop "sh -c 'test -e ready || echo before'" --ready-file ready"#;
        let line = format!(
            "{pre_stop} {TELL_CODE} --pre-stop-delay 10ms --drain-port 1 actor catch:TERM up await:TERM"
        );
        let mut run = place.run(&line).stop_when_up("actor");
        run.ends("clean shutdown", 0);
        run.assert_order(&[
            "pre-stop hook",
            "before",
            "pre-stop delay",
            "drain",
            "got SIGTERM",
            "post-stop hook",
            "told 0",
        ]);
    }
}

#[test]
fn a_hook_is_words_not_a_script_and_runs_in_the_start_folder() {
    let scratch = Scratch::new();
    scratch.write_program("hook", "#!/bin/sh\nprintf '<%s>' \"$@\"; echo\n");
    let mut run =
        scratch.run(Place::Wrapper, r#"lameduck --post-stop "./hook 'a b' \$HOME ; *" true"#);
    assert_eq!(run.exits(0).lines, ["<a b><$HOME><;><*>"]);
}

#[test]
fn a_failed_missing_or_hung_pre_stop_hook_is_logged_and_the_stop_goes_on() {
    for place in Place::both() {
        for (hook, limit, why) in [
            ("actor exit:3", "1h", "code 3"),
            ("no-such-hook", "1h", "code 127"),
            ("actor ignore:TERM [ hang ] hang", "0.5", "limit of 500ms"),
        ] {
            let mut run = place
                .run(&format!("--pre-stop '{hook}' --hook-timeout {limit} actor listen up hang"))
                .stop_when_up("actor");
            run.ends("clean shutdown", 0);
            assert!(run.expect("pre-stop hook failed").contains(why));
        }
    }
}

#[test]
fn the_pre_stop_hook_is_not_waited_for_once_the_command_has_ended() {
    let mut run = Place::Wrapper
        .run("--pre-stop 'actor as:hook up hang' --hook-timeout 1h actor catch:USR1 up await:USR1")
        .stop_when_up("actor");
    run.up("hook");
    run.signal("USR1");
    run.ends("clean shutdown", 0);
    run.expect("pre-stop hook cut short");
}

#[test]
fn the_post_stop_hook_follows_every_ending_but_a_forced_one() {
    for place in Place::both() {
        place
            .run(&format!("{TELL_CODE} --pre-stop 'actor up' actor exit:3"))
            .exits(3)
            .expect("told 3");
        place.run(&format!("{TELL_CODE} no-such-program")).exits(127).expect("told 127");
        let mut run = place
            .run(&format!("{TELL_CODE} --shutdown-timeout 0 actor up hang"))
            .stop_when_up("actor");
        run.exits(137).expect("told 137");

        let mut run =
            place.run(&format!("{TELL_CODE} actor ignore:TERM up hang")).stop_when_up("actor");
        run.request_again("TERM");
        assert_eq!(run.exits(2).count("post-stop"), 0);
    }
}

#[test]
fn a_failed_missing_or_hung_post_stop_hook_turns_only_0_into_1() {
    for (hook, limit) in
        [("false", "1h"), ("no-such-hook", "1h"), ("actor listen [ setsid hang ] hang", "0.2")]
    {
        let options = format!("--post-stop '{hook}' --hook-timeout {limit}");
        Place::Wrapper
            .run(&format!("{options} actor listen up hang"))
            .stop_when_up("actor")
            .ends("failed shutdown", 1);
        Place::Wrapper.run(&format!("{options} actor exit:0")).exits(1);
        Place::Wrapper.run(&format!("{options} actor exit:3")).exits(3);
    }
}

#[test]
fn a_second_request_kills_a_running_hook() {
    for option in ["--pre-stop", "--post-stop"] {
        let mut run = Place::Wrapper
            .run(&format!("{option} 'actor as:hook up hang' --hook-timeout 1h actor up hang"))
            .stop_when_up("actor");
        run.up("hook");
        run.request_again("TERM");
        run.ends("forced shutdown", 2);
    }
}
