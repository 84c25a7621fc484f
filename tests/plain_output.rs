//! The services' output that is passed on unchanged, each through a pipe of its own.

use crate::support::processes::{exit_code, kill};
use crate::support::services::{order, script, service, start};
use crate::support::{Place, Scratch, eventually};
use std::io::Read;
use std::process::Stdio;

#[test]
fn a_service_that_makes_its_output_nonblocking_changes_nobody_elses() {
    let services = [
        service("node", 0, "nonblocking notify:READY=1 hang", "ready-check = 'notify'"),
        service("worker", 1, "nonblocking?", "once = true"),
    ];
    let mut run = start(Place::Wrapper, &services, "actor as:command nonblocking?");
    assert_eq!(
        run.exits(0).without_routine().lines,
        ["worker nonblocking false", "command nonblocking false"]
    );
}

#[test]
fn a_new_run_gets_none_of_the_last_ones_flags() {
    let keys = "once = true\nrestart = 'on-failure'\nmax-restarts = 1";
    for place in Place::available(&[Place::Wrapper, Place::Pid1WithoutProc]) {
        for output in ["plain", "prefixed", "./log"] {
            let keys = format!("{keys}\noutput = '{output}'");
            let mut run =
                start(place, &[service("a", 0, "nonblocking? nonblocking exit:1", &keys)], "");
            let in_file = std::fs::read_to_string(run.exits(1).scratch().path("log"));
            let all = run.lines.concat() + &in_file.unwrap_or_default();
            assert_eq!(all.matches("a nonblocking false").count(), 2, "{output}");
        }
    }
}

#[test]
fn what_a_run_has_left_can_still_write_whatever_the_next_run_sets() {
    let runs = "if [ -e ran ]; then exec actor as:second nonblocking up hang; fi; touch ran; \
        exec actor [ as:left catch:USR1 up await:USR1 nonblocking? ] exit:1";
    let keys = "restart = 'on-failure'\nkeep-leftovers = true";
    let mut run = start(Place::Wrapper, &[script("a", runs, keys)], "");
    run.up("second");
    kill(run.up("left"), "USR1");
    assert_eq!(run.expect("left nonblocking"), "left nonblocking false");
}

#[test]
fn any_bytes_pass_unchanged_and_an_unfinished_line_does_not_wait_for_its_end() {
    let scratch = Scratch::new();
    let mut bytes: Vec<u8> = (0..600_000_u32).map(|n| (n * 7 % 251) as u8).collect();
    bytes.resize(1_300_000, b'x');
    scratch.write("bytes", &bytes).write("services", script("a", "cat bytes; exec sleep 99", ""));
    let mut command = scratch.command("lameduck -q --log-format json --config services");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut output = child.stdout.take().unwrap();
    let mut passed = vec![0; bytes.len()];
    output.read_exact(&mut passed).unwrap();
    assert!(passed == bytes);
    kill(child.id() as i32, "TERM");
    assert_eq!(exit_code(&mut child), Some(0));
    assert_eq!(std::io::read_to_string(output).unwrap(), "");
}

#[test]
fn lines_that_are_written_at_once_are_never_mixed() {
    // dd makes one write of each line, which has 4,096 bytes with its newline.
    let lines = "yes $(printf %04095d 0 | tr 0 $REPLICA) | dd bs=4096 count=500 iflag=fullblock status=none";
    let services = [
        script("own", lines, "once = true\nreplicas = 3"),
        script("by-path", lines, "once = true\nreplicas = 1\noutput = '/dev/stdout'"),
    ];
    let mut run = start(Place::Wrapper, &services, "");
    run.exits(0);
    for (digit, count) in [("0", 1000), ("1", 500), ("2", 500)] {
        let whole = digit.repeat(4095);
        assert_eq!(run.lines.iter().filter(|line| **line == whole).count(), count);
    }
}

#[test]
fn two_streams_that_lead_to_one_file_keep_their_order() {
    let in_turn = "for n in $(seq 1000); do echo $n out; echo $n err >&2; done";
    let mut run = start(Place::Wrapper, &[script("a", in_turn, "once = true")], "");
    let expected: Vec<String> =
        (1..=1000).flat_map(|n| [format!("{n} out"), format!("{n} err")]).collect();
    assert!(run.exits(0).without_routine().lines == expected);
}

#[test]
fn two_files_each_get_their_own_stream_also_after_a_reload_has_swapped_them() {
    let scratch = Scratch::new();
    let both = "echo out; echo err >&2; exec sleep 99";
    scratch.write("services", script("a", both, ""));
    let run = scratch.run(Place::Wrapper, "sh -c 'exec lameduck -q --config services >1 2>2'");
    let holds =
        |name, text| std::fs::read_to_string(scratch.path(name)).is_ok_and(|all| all == text);
    eventually("both are written", || holds("1", "out\n") && holds("2", "err\n"));
    scratch.write("services", script("a", both, "output = 'stderr'\nerrors = 'stdout'"));
    order(&run, "--reload").exits(0);
    eventually("they are swapped", || holds("1", "out\nerr\n") && holds("2", "err\nout\n"));
}

#[test]
fn a_services_last_words_come_before_the_line_about_its_exit() {
    let mut run = start(Place::Wrapper, &[script("a", "seq 5000; exit 3", "")], "");
    run.exits(3).without_routine();
    assert!(run.lines[..5000].iter().cloned().eq((1..=5000).map(|n| n.to_string())));
}

#[test]
fn the_command_inherits_and_on_a_terminal_so_do_the_services() {
    let scratch = Scratch::new();
    scratch.write("services", script("a", "test -t 1 && echo terminal", "once = true"));
    let line = format!("lameduck -q --config {:?}", scratch.path("services"));
    assert_eq!(crate::support::pty::Pty::start(&line).read_to("\r\n"), "terminal");

    scratch.write("services", script("a", "test -p /dev/stdout", "once = true"));
    let to_file = "sh -c 'exec lameduck --config services test -f /dev/stdout >file'";
    scratch.run(Place::Wrapper, to_file).exits(0);
}

#[test]
fn with_no_room_for_their_pipes_services_inherit_and_the_log_says_so() {
    let scratch = Scratch::new();
    scratch.write("services", script("a", "echo ran", "once = true\nreplicas = 60"));
    let mut run =
        scratch.run(Place::Wrapper, "actor limit-files:64 exec lameduck --config services");
    run.exits(0);
    assert_eq!((run.count("ran"), run.count("the limit on descriptors")), (60, 1));
}

#[test]
#[ignore = "needs Debian's nodejs, python3 and supervisor"]
fn python_loses_no_line_beside_node_as_under_supervisord() {
    let program = |name, command| {
        format!(
            "[program:{name}]\ncommand={command}\nstdout_logfile=/dev/stdout\n\
            stdout_logfile_maxbytes=0\nautorestart=false\nstartsecs=0\n"
        )
    };
    for (server, option) in
        [("supervisord -c", ""), ("lameduck -q --config", ""), ("lameduck -q --config", "-u")]
    {
        let scratch = Scratch::new();
        let file = "[supervisord]\nnodaemon=true\nsilent=true\n".to_owned()
            + &program("node", "node idle.js".into())
            + &program("worker", format!("python3 {option} work.py"));
        scratch
            .write("a.conf", file)
            .write("idle.js", "console.log('up'); require('fs').writeFileSync('up', ''); setInterval(() => {}, 1e6)")
            .write("work.py", WORKER);
        let mut command = scratch.command(&format!("{server} a.conf"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = child.stdout.take().unwrap();
        // Nothing is read until the worker has had time to fill the pipe.
        eventually("the worker is stuck", || scratch.path("stuck").exists());
        let reader = std::thread::spawn(move || std::io::read_to_string(output).unwrap());
        eventually("the worker has ended", || scratch.path("ended").exists());
        kill(child.id() as i32, "TERM");
        exit_code(&mut child);
        let all = reader.join().unwrap();
        assert_eq!(all.matches("of the worker\n").count(), 20_000, "{server} {option}");
    }
}

const WORKER: &str = r#"
import os, sys, threading, time
while not os.path.exists("up"):
    time.sleep(0.01)
threading.Timer(0.5, lambda: open("stuck", "w")).start()
try:
    for number in range(20000):
        print("line", number, "of the worker")
    sys.stdout.flush()
finally:
    open("ended", "w")
"#;

#[test]
fn behind_a_slow_reader_a_finished_steps_output_still_comes_before_what_follows_it() {
    let first = script("first", "seq 20000; touch written", "once = true");
    let failing = script("first", "seq 20000; touch written; exit 3", "once = true");
    let second = script("second", "echo next", "once = true\nafter = 'first'");
    for (services, command, next) in [
        (first.clone(), "echo next", "next"),
        (first + &second, "", "next"),
        (failing, "", "lameduck: service \"first\" exited with code 3"),
    ] {
        let scratch = Scratch::new();
        let (reader, writer) = std::io::pipe().unwrap();
        let mut lameduck = scratch
            .write("services", services)
            .command(&format!("lameduck --config services {command}"));
        let mut child =
            lameduck.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        drop(lameduck);
        eventually("the step has ended", || {
            let ask = format!("--pid {} --status first", child.id());
            scratch.path("written").exists()
                && Place::Wrapper.run(&ask).exits(0).count(": running") == 0
        });
        let output = std::io::read_to_string(reader).unwrap();
        let is_routine = |line: &&str| line.starts_with("lameduck: ") && !line.ends_with("code 3");
        let mut lines = output.lines().filter(|line| !is_routine(line));
        assert!(lines.nth(20000).unwrap().starts_with(next), "{next}");
        exit_code(&mut child);
    }
}

#[test]
fn a_service_gets_sigpipe_once_the_reader_has_gone() {
    let scratch = Scratch::new();
    scratch.write("services", script("a", "exec yes", ""));
    let line = "sh -c '{ lameduck -q --config services; echo code $? >&2; } | head -n 1'";
    scratch.run(Place::Wrapper, line).exits(0).expect("code 141");
}
