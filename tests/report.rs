//! `--report`.

use crate::support::{Place, Run, Scratch, eventually, http, processes};
use serde_json::{Value, json};

fn report(run: &Run) -> Value {
    serde_json::from_str(&run.scratch().read("report")).unwrap()
}

#[test]
fn it_has_the_outcome_each_steps_time_and_who_was_killed() {
    let options = "--report report --pre-stop-delay 0.1 --shutdown-timeout 0.2 --post-stop true";
    let mut run = Place::Wrapper.run(&format!("{options} actor 'comm:a\"b' ignore:TERM up hang"));
    let pid = run.up("actor");
    processes::await_asleep(pid);
    run.signal("TERM");
    let report = report(run.exits(137));
    assert_eq!(
        [&report["outcome"], &report["exit_code"], &report["phase"]],
        [&json!("timed-out"), &json!(137), &json!("done")]
    );
    assert_eq!(report["killed"], json!([{"pid": pid, "name": "a\"b", "state": "S"}]));
    let steps = report["steps"].as_array().unwrap();
    assert_eq!(steps.len(), 3);
    for (step, (name, least)) in
        steps.iter().zip([("pre-stop-delay", 99), ("stop-signal", 199), ("post-stop-hook", 0)])
    {
        assert!(step["step"] == name && step["took_ms"].as_u64().unwrap() >= least, "{step}");
    }
}

#[test]
fn after_a_sigkill_it_names_the_step_that_was_cut() {
    let (_listener, port) = http::listener();
    let _client = http::connect(port);
    for (options, logged, phase) in [
        ("--pre-stop 'actor hang'", "pre-stop hook", "pre-stop-hook"),
        ("--pre-stop-delay 1h", "pre-stop delay", "pre-stop-delay"),
        (&format!("--drain-port {port} --drain-timeout 1h"), "drain", "drain"),
        ("--stop-signal WINCH", "sending SIGWINCH", "stop-signal"),
        ("--post-stop 'actor hang'", "post-stop hook", "post-stop-hook"),
    ] {
        let mut run = Place::Wrapper
            .run(&format!("--report report --hook-timeout 1h {options} actor up hang"))
            .stop_when_up("actor");
        run.expect(logged);
        eventually("the step is written", || {
            run.scratch().read("report").contains(&format!(r#""phase":"{phase}""#))
        });
        run.signal("KILL");
        run.finish();
        assert_eq!(
            [&report(&run)["phase"], &report(&run)["outcome"]],
            [&json!(phase), &Value::Null]
        );
    }
}

#[test]
fn a_command_that_ends_by_itself_is_reported_too() {
    let report = report(Place::Wrapper.run("--report report actor exit:3").exits(3));
    assert_eq!([&report["outcome"], &report["exit_code"]], [&json!("exited"), &json!(3)]);
}

#[test]
fn a_bad_path_is_refused_but_a_later_failure_blocks_no_stop() {
    Place::Wrapper
        .run("--report no/folder actor up")
        .refuses(&["--report no/folder", "No such file"]);
    let run = Place::Wrapper.run("--report report actor listen up hang");
    eventually("it runs", || {
        std::fs::read_to_string(run.scratch().path("report")).is_ok_and(|it| it.contains("running"))
    });
    std::fs::remove_file(run.scratch().path("report")).unwrap();
    nix::unistd::mkfifo(&run.scratch().path("report"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut run = run.stop_when_up("actor");
    run.ends("clean shutdown", 0);
    assert_eq!(run.count("cannot use --report"), 1);
}

#[test]
fn a_report_to_standard_output_does_not_overwrite_the_commands_file() {
    let mut run = Place::Wrapper.run("sh -c 'lameduck --report /dev/stdout echo precious >>out'");
    assert!(run.exits(0).scratch().read("out").lines().any(|line| line == "precious"));
}

#[test]
fn a_failed_hook_marks_its_step() {
    let report = report(Place::Wrapper.run("--report report --post-stop false true").exits(1));
    // The command was never signalled, so that is no step.
    let steps = report["steps"].as_array().unwrap();
    assert!(
        steps.len() == 1 && steps[0]["step"] == "post-stop-hook" && steps[0]["incomplete"] == true
    );
}

/// Two writers of one file can lose text, so the command's turn comes once lameduck has written.
fn let_it_write(run: &mut Run) {
    run.expect("ready to write");
    processes::await_asleep(run.pid());
    run.scratch().write("turn", "");
}

#[test]
fn what_the_command_wrote_to_the_same_file_is_kept_as_its_message() {
    for name in ["report", "termination-log"] {
        for (writes, message) in [
            ("echo 'queue \"a\" full' >F", "queue \"a\" full"),
            ("echo one >>F; echo two >>F", "one\ntwo"),
            ("echo '{\"a\":1}' 1<>F", "{\"a\":1}"),
        ] {
            // Before the stop, and during it.
            for script in [
                "w; exec actor listen up hang",
                "trap 'w; exit 0' TERM; sleep 600 & actor up; wait",
            ] {
                let scratch = Scratch::new();
                let writes = writes.replace('F', name);
                let awaits_turn = "echo ready to write; until test -e turn; do sleep 0.02; done";
                let line = format!("lameduck -v --report {name} sh script");
                scratch.write("script", format!("w() {{ {awaits_turn}; {writes}; }}; {script}"));
                let mut run = scratch.write(name, "").run(Place::Wrapper, &line);
                run.expect("state: ready");
                if script.starts_with("trap") {
                    run = run.stop_when_settled("actor");
                    let_it_write(&mut run);
                } else {
                    let_it_write(&mut run);
                    run = run.stop_when_up("actor");
                }
                run.exits(0);
                let report: Value = serde_json::from_str(&scratch.read(name)).unwrap();
                assert_eq!([&report["outcome"], &report["message"]], ["clean", message]);
            }
        }
    }
}

#[test]
fn the_termination_log_is_left_alone_unless_a_stop_is_requested() {
    let scratch = Scratch::new();
    let line = "lameduck --report termination-log --post-stop true sh -c 'test -s termination-log || exit 3'";
    scratch.write("termination-log", "").run(Place::Wrapper, line).exits(3);
    assert_eq!(scratch.read("termination-log"), "");
    scratch
        .run(Place::Wrapper, "lameduck --report no/termination-log true")
        .refuses(&["No such file"]);
}
