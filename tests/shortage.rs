//! Too few descriptors, signals or bytes, and readers and writers that are slow.

use crate::support::docker::{Container, DEBIAN_IMAGE};
use crate::support::http::{connect, free_port, get};
use crate::support::{Place, Scratch, await_full, eventually, processes};
use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

#[test]
fn idle_health_clients_cannot_take_the_descriptors_that_a_stop_needs() {
    for limit in [64, 24] {
        let (scratch, port) = (Scratch::new(), free_port());
        let options =
            format!("--health-listen 127.0.0.1:{port} --ready-file r --report j --pre-stop true");
        let command = "sh -c 'trap true TERM; actor listen catch:TERM up await:TERM'";
        let mut run = scratch.run(
            Place::Wrapper,
            &format!("actor limit-files:{limit} exec lameduck {options} {command}"),
        );
        run.up("actor");
        run.settle();
        let _clients: Vec<_> = (0..limit).map(|_| connect(port)).collect();
        assert_eq!(get(port, "/readyz").0, 200);
        run.signal("TERM");
        run.ends("clean shutdown", 0);
        assert_eq!((run.count("actor got SIGTERM"), run.count("cannot")), (1, 0));
    }
}

#[test]
fn nor_can_many_starts_or_checks() {
    let (listener, port) = crate::support::http::listener();
    // The checks repeat, and would fill the queue of a listener that accepts nothing.
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let service =
        |index| format!("[service.s{index}]\ncommand = 'sleep 600'\nready-check = 'tcp:{port}'\n");
    let scratch = Scratch::new();
    scratch.write("services", (0..100).map(service).collect::<String>());
    let mut run =
        scratch.run(Place::Wrapper, "actor limit-files:16 exec lameduck --config services true");
    assert_eq!(
        (run.exits(0).without_routine().lines.len(), run.count("the limit on descriptors")),
        (1, 1)
    );
}

#[test]
fn with_no_room_for_pending_signals_a_full_log_does_not_hang_the_exit() {
    // A terminal that nobody reads. Unlike a pipe, it polls as ready with room for half a line.
    let (scratch, (_screen, terminal)) = (Scratch::new(), crate::support::pty::open());
    let line =
        "actor limit-signals:0 exec lameduck -w --grace 30 actor listen orphans:3000 up hang";
    let mut child = scratch.command(line).stdout(Stdio::piped()).stderr(terminal).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    processes::kill(child.id() as i32, "TERM");
    assert_eq!(processes::exit_code(&mut child), Some(0));
}

#[test]
fn the_outcome_waits_for_a_slow_reader() {
    let scratch = Scratch::new();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let line = "lameduck actor listen [ fill:2 ] [ fill:2 ] hang";
    let mut child = scratch.command(line).stderr(writer.try_clone().unwrap()).spawn().unwrap();
    await_full(&writer);
    drop(writer);
    processes::kill(child.id() as i32, "TERM");
    let (mut log, mut piece) = (Vec::new(), [0; 4096]);
    loop {
        // This is what makes the reader slow.
        std::thread::sleep(Duration::from_millis(50));
        match reader.read(&mut piece).unwrap() {
            0 => break,
            length => log.extend(&piece[..length]),
        }
    }
    assert!(String::from_utf8(log).unwrap().ends_with("exit code 0\n"));
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_file_of_countless_tables_is_refused_within_64_mib() {
    let keys = (0..6000).map(|line| format!("k{line}{} = 1\n", ".a".repeat(70)));
    for file in [keys.collect(), "a={}\n".repeat(200_000)] {
        let line = "sh -c 'ulimit -v 65536; exec lameduck --config a.toml'";
        Scratch::new()
            .write("a.toml", file)
            .run(Place::Wrapper, line)
            .refuses(&["a.toml", "than a services file"]);
    }
}

#[test]
fn a_fifos_writer_is_waited_for_until_a_signal_comes() {
    let scratch = Scratch::new();
    nix::unistd::mkfifo(&scratch.path("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let waiting = || {
        let run = scratch.run(Place::Wrapper, "lameduck --config fifo actor say:last");
        let has_opened =
            || processes::extra_descriptors(run.pid()).iter().any(|it| it.contains("signalfd"));
        eventually("it waits", has_opened);
        run
    };
    let mut run = waiting();
    let mut writer = std::fs::File::create(scratch.path("fifo")).unwrap();
    writer.write_all(b"[service.a]\nonce = true\ncommand = 'actor say:first'").unwrap();
    drop(writer);
    assert_eq!(run.exits(0).without_routine().lines, ["actor first", "actor last"]);

    let mut run = waiting();
    run.signal("TERM");
    run.refuses(&["fifo", "writer"]);
}

#[test]
fn with_no_memory_for_a_scan_the_command_and_its_group_are_still_stopped() {
    for (place, spare) in Place::both().into_iter().zip([0, 128 * 1024]) {
        let mut run = place.run("actor sleepers:1500 catch:TERM up await:TERM");
        run.up("actor");
        processes::await_asleep(run.pid());
        let limit = processes::figure(run.pid(), "VmSize") * 1024 + spare;
        let mut prlimit = std::process::Command::new("prlimit");
        prlimit.args([format!("--pid={}", run.pid()), format!("--as={limit}")]);
        crate::support::programs::output_of(&mut prlimit);
        run.signal("TERM");
        run.ends("incomplete shutdown", 0);
        run.assert_order(&["too little memory", "actor got SIGTERM"]);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_live_check_that_cannot_be_forked_gives_no_verdict() {
    let mut container = Container::start(&format!(
        "--pids-limit 40 {} --live-check exec:true --ready-interval 20ms perl -le '{}'",
        *DEBIAN_IMAGE,
        r"$| = 1; $SIG{TERM} = sub { exit }; for (1..150) { $p = fork; sleep if defined $p && !$p; select undef, undef, undef, 0.01 } print q(still here); sleep"
    ));
    container.run.expect("neither passed nor failed");
    container.run.expect("still here");
    container.docker("stop");
    container.run.exits(0).expect("stop requested");
}
