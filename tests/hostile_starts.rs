//! Whatever lameduck inherits, and whatever it is denied.

use crate::support::{Place, Run, Scratch, await_full, eventually, http, processes};
use std::io::Read;
use std::process::Stdio;

const BLIND: [Place; 3] =
    [Place::WrapperWithoutProc, Place::Pid1WithoutProc, Place::Pid1WithOuterProc];

fn start(place: Place, line: &str) -> Run {
    Scratch::new().run(place, line)
}

#[test]
fn closed_streams_do_no_harm() {
    for place in Place::both() {
        let listen = format!("--health-listen 127.0.0.1:{}", http::free_port());
        let script = "readlink /proc/$$/fd/0 /proc/$$/fd/2 | cat >seen; echo lost >&2; kill $PPID; exec actor hang";
        let mut run = start(
            place,
            &format!("actor close:0 close:1 close:2 exec lameduck -vv {listen} sh -c '{script}'"),
        );
        assert_eq!(run.exits(0).scratch().read("seen"), "/dev/null\n/dev/null\n");
    }
}

#[test]
fn a_full_log_pipe_delays_nothing_and_stays_blocking() {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command =
        scratch.command("lameduck -vv --shutdown-timeout 0.2 actor ignore:TERM [ fill:2 ] hang");
    let mut child = command.stderr(writer.try_clone().unwrap()).spawn().unwrap();
    await_full(&writer);
    processes::kill(child.id() as i32, "TERM");
    assert_eq!(processes::exit_code(&mut child), Some(137));
    assert_eq!(nix::fcntl::fcntl(&writer, nix::fcntl::F_GETFL).unwrap() & libc::O_NONBLOCK, 0);
    drop(reader);
}

#[test]
fn a_log_pipe_that_fills_under_a_write_delays_nothing() {
    let scratch = Scratch::new();
    let line = "lameduck -vv --shutdown-timeout 0 actor ignore:HUP [ fill:2 ] [ fill:2 ] up hang";
    // Each round frees a little room, which lameduck and the two writers race for.
    for _ in 0..20 {
        let mut child =
            scratch.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        for _ in 0..200 {
            processes::kill(child.id() as i32, "HUP");
            child.stderr.as_mut().unwrap().read_exact(&mut [0; 4096]).unwrap();
        }
        processes::kill(child.id() as i32, "TERM");
        assert_eq!(processes::exit_code(&mut child), Some(137));
    }
}

#[test]
fn with_no_log_reader_nobody_gets_a_sigpipe() {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scratch
        .command("lameduck -vv actor catch:TERM,PIPE signal-parent:TERM await:TERM sleep:100");
    let output = command.stderr(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"actor got SIGTERM\n"[..]));
}

#[test]
fn inherited_masks_and_ignored_signals_are_not_passed_on() {
    for place in Place::both() {
        for (ignored, expected) in [("TERM,INT,PIPE,CHLD,TSTP,RTMIN", "0"), ("HUP,QUIT", "1")] {
            let line = format!(
                "actor block:TERM,CHLD,USR1,RTMIN ignore:{ignored} exec lameduck grep Sig /proc/self/status"
            );
            let mut run = start(place, &line);
            run.exits(0).expect("SigBlk:\t0000000000000000");
            run.expect(&format!("SigIgn:\t000000000000000{expected}"));
        }
    }
}

#[test]
fn an_ignored_sigchld_or_sigterm_does_no_harm() {
    for place in Place::both() {
        start(place, "actor ignore:CHLD exec lameduck actor exit:7").exits(7);
        start(place, "actor ignore:TERM,CHLD exec lameduck actor listen up hang")
            .stop_when_up("actor")
            .ends("clean shutdown", 0);
    }
}

#[test]
fn a_denied_kill_is_not_fatal() {
    let mut run =
        start(Place::Wrapper, "actor deny:kill exec lameduck --shutdown-timeout 0.1 actor up hang");
    let command = run.up("actor");
    run.signal("HUP");
    run.expect("cannot send SIGHUP");
    run.signal("TERM");
    assert_eq!(run.status().code(), Some(137));
    run.expect("no longer waiting");
    eventually("the kernel's parent-death signal ends it", || !processes::is_alive(command));
}

#[test]
fn a_command_that_leaves_its_group_still_gets_its_signals() {
    for options in ["", "-g"] {
        let mut run = Place::Wrapper.run(&format!(
            "{options} actor catch:HUP,TERM join-parent-group up await:HUP await:TERM"
        ));
        run.up("actor");
        run.signal("HUP");
        run.expect("got SIGHUP");
        run.signal("TERM");
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("actor got"), 2);
    }
}

#[test]
fn without_its_own_proc_the_group_is_asked_once_and_waited_for() {
    for place in Place::available(&BLIND) {
        let script = "catch:TERM [ as:worker up await:TERM sleep:200 say:done ] up await:TERM";
        let mut run = place.run(&format!("actor {script}")).stop_when_up("actor worker");
        run.ends("clean shutdown", 0);
        run.assert_order(&["worker done", "clean shutdown"]);
        assert_eq!(run.count("got SIGTERM"), 2);

        let wrapped = "sh -c 'actor catch:TERM,USR1 up await:USR1 exit:4; true'";
        let mut run = place.run(wrapped).stop_when_up("actor");
        let server = run.up("actor");
        run.expect("got SIGTERM");
        // A shell that is still there would reap the server, and take its code with it.
        eventually("the shell has gone", || processes::figure(server, "PPid") == run.pid() as u64);
        processes::kill(server, "USR1");
        run.ends("failed shutdown", 4);
        place
            .run("--shutdown-timeout 0.1 actor ignore:TERM [ hang ] up hang")
            .stop_when_up("actor")
            .ends("shutdown timed out", 137);
        place.run("actor [ hang ] exit:3").exits(3);
    }
}

#[test]
fn without_proc_pid_1_still_asks_other_sessions() {
    for place in Place::available(&BLIND[1..]) {
        let mut run = place
            .run("-e 143 actor [ setsid catch:TERM up await:TERM ] hang")
            .stop_when_up("actor");
        run.ends("clean shutdown", 0);
        run.expect("got SIGTERM");
    }
}

#[test]
fn when_it_cannot_be_a_subreaper_it_still_waits_for_the_group() {
    let line = "actor deny:prctl exec lameduck sh -c 'actor listen catch:TERM up await:TERM sleep:200 say:done; true'";
    let mut run = start(Place::Wrapper, line).stop_when_up("actor");
    run.ends("clean shutdown", 0);
    run.assert_order(&["done", "clean shutdown"]);
}

#[test]
fn children_from_before_the_exec_are_reaped_but_left_alone() {
    for place in Place::available(&[Place::Wrapper, Place::WrapperWithoutProc]) {
        let earlier = "[ as:brief up ] [ as:elder catch:TERM,USR1 up await:USR1 [ as:orphan up await:USR1 ] ]";
        let mut run = start(
            place,
            &format!(
                "actor {earlier} [ setsid as:apart catch:TERM up hang ] exec lameduck -e 143 actor up hang"
            ),
        );
        let [brief, elder, apart, _] =
            ["brief", "elder", "apart", "actor"].map(|name| run.up(name));
        eventually("it is reaped", || processes::state(brief).is_none());
        processes::kill(elder, "USR1");
        let orphan = run.up("orphan");
        eventually("it is reaped", || processes::state(elder).is_none());
        run.signal("TERM");
        assert_eq!(run.status().code(), Some(0));
        for survivor in [orphan, apart] {
            assert!(processes::is_alive(survivor));
            processes::kill(survivor, "KILL");
        }
        assert_eq!(run.exits(0).count("got SIGTERM"), 0);
    }
}

#[test]
fn as_pid_1_children_from_before_the_exec_are_stopped_too() {
    for place in Place::available(&[Place::Pid1]) {
        let mut run = start(
            place,
            "actor listen [ as:elder catch:TERM up await:TERM ] exec lameduck actor listen up hang",
        )
        .stop_when_up("elder actor");
        run.exits(0).expect("elder got SIGTERM");
    }
}

#[test]
fn passed_sockets_become_the_commands_alone() {
    for denial in ["", "deny:close_range"] {
        let command = "echo pids $$ $LISTEN_PID $WATCHDOG_PID; echo passed >&3; echo passed >&9; pwd; exec actor up hang";
        let scratch = Scratch::new();
        scratch.write("command", command);
        let line = format!(
            "sh -c 'LISTEN_PID=$$ WATCHDOG_PID=$$ exec actor {denial} exec lameduck -v sh command 3>&1 9>&1'"
        );
        let mut run = scratch.run(Place::Wrapper, &line);
        let pid = run.up("actor");
        run.expect("state: ready");
        run.expect(&format!("pids {pid} {pid} {pid}"));
        run.expect(scratch.path("").to_str().unwrap().trim_end_matches('/'));
        assert_eq!(run.count("passed"), 2);
        assert_eq!(processes::extra_descriptors(run.pid()), ["anon_inode:[signalfd]"]);
        assert_eq!(
            std::fs::read_link(format!("/proc/{}/cwd", run.pid())).unwrap().as_os_str(),
            "/"
        );
    }
}

#[test]
fn a_listen_pid_that_names_another_process_is_kept() {
    start(Place::Wrapper, "env LISTEN_PID=1 lameduck sh -c 'exit $LISTEN_PID'").exits(1);
}

#[test]
fn if_lameduck_is_killed_the_command_gets_term() {
    let mut run = Place::Wrapper.run("actor catch:TERM up await:TERM");
    run.up("actor");
    run.signal("KILL");
    run.expect("got SIGTERM");
}

#[test]
fn a_request_from_before_the_exec_is_not_lost() {
    for place in Place::both() {
        start(place, "actor block:TERM raise:TERM exec lameduck -e 143 actor hang")
            .ends("clean shutdown", 0);
    }
}

#[test]
fn a_request_at_any_instant_of_start_up_stops_it() {
    let scratch = Scratch::new();
    for step in 0..150 {
        // Blocked beforehand, as a runtime's would be lost or fatal before lameduck's first act.
        let mut command = scratch.command("actor block:TERM up exec lameduck -q -e 143 actor hang");
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = child.stdout.take().unwrap();
        output.read_exact(&mut [0]).unwrap();
        std::thread::sleep(std::time::Duration::from_micros(step * 25));
        processes::kill(child.id() as i32, "TERM");
        assert_eq!(processes::exit_code(&mut child), Some(0));
        output.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn it_needs_no_path_and_no_working_folder() {
    start(Place::Wrapper, "sh -c 'exec env -i \"$(command -v lameduck)\" sh -c \"exit 4\"'")
        .exits(4);
    start(
        Place::Wrapper,
        "sh -c 'mkdir gone; cd gone; rmdir ../gone; exec lameduck --post-stop true actor exit:4'",
    )
    .exits(4);
}
