//! Nothing that lameduck starts or reads can hold up its loop.

use crate::support::http::{await_status, free_port, listener};
use crate::support::{Place, Run, Scratch, eventually, processes};
use std::io::Write;

/// Makes `./stalled` a program whose `execve` hangs, as on a dead volume, while the result lives.
fn stall(scratch: &Scratch) -> Run {
    scratch.write_program("stalled", std::fs::read("/bin/true").unwrap());
    let mut holder = scratch.run(Place::Wrapper, "actor ignore:IO lease:stalled up hang");
    holder.up("actor");
    holder
}

#[test]
fn a_hung_execve_holds_up_no_reaping_no_probe_and_no_stop() {
    let (scratch, port) = (Scratch::new(), free_port());
    let _holder = stall(&scratch);
    let services = "[service.a]\ncommand = 'actor catch:USR1 up await:USR1 orphans:10 say:made hang'\n\
                    [service.b]\ncommand = './stalled'\nenv = { A = 1 }";
    let line = format!("lameduck -w --config services --health-listen 127.0.0.1:{port}");
    let mut run = scratch.write("services", services).run(Place::Wrapper, &line);
    processes::kill(run.up("actor"), "USR1");
    run.expect_times("reaped orphan", 10);
    await_status(port, "/readyz", 503);
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    run.expect("service \"b\" was killed by SIGTERM");
}

#[test]
fn so_it_is_with_the_command_a_hook_and_a_check() {
    let scratch = Scratch::new();
    let _holder = stall(&scratch);
    let mut run = scratch.run(Place::Wrapper, "lameduck --pre-stop-delay 1ms ./stalled");
    eventually("it forks", || !processes::descendants(run.pid()).is_empty());
    run.signal("TERM");
    run.ends("clean shutdown", 0);

    let others = "--ready-check exec:./stalled --pre-stop ./stalled --hook-timeout 0.1";
    let line = format!("lameduck {others} actor up hang");
    let mut run = scratch.run(Place::Wrapper, &line).stop_when_up("actor");
    run.ends("clean shutdown", 0);
    run.expect("pre-stop hook failed: it was killed at its limit");
}

#[test]
fn a_request_is_heard_while_hundreds_of_services_start() {
    for phases in [1, 400] {
        let service = |index: usize| {
            format!("[service.s{index}]\ncommand = 'actor hang'\nphase = {}\n", index % phases)
        };
        let services: String = (0..400).map(service).collect();
        let scratch = Scratch::new();
        // The request is there from the outset, so it cannot come too late for the starts.
        let line = "actor block:TERM raise:TERM exec lameduck -v --config services";
        let mut run = scratch.write("services", services).run(Place::Wrapper, line);
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("started service"), 1);
        assert_eq!(run.count("everything has been started"), 0);
    }
}

#[test]
fn endless_interim_replies_fail_a_check_on_a_small_stack() {
    let (listener, port) = listener();
    let line = format!("sh -c 'ulimit -s 256; exec lameduck --probe http://127.0.0.1:{port}/'");
    let mut run = Scratch::new().run(Place::Wrapper, &line);
    let (mut stream, _) = listener.accept().unwrap();
    let _ = stream.write_all("HTTP/1.1 100\r\n\r\n".repeat(1000).as_bytes());
    run.exits(1).expect("probe failed");
}
