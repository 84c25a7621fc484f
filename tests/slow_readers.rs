//! Captured output while its reader is slow, or has stalled.

use crate::support::processes::{await_asleep, descendants, exit_code, figure, kill, status};
use crate::support::services::script;
use crate::support::{Place, Scratch, eventually};
use std::io::{BufRead, BufReader, PipeReader};
use std::process::Child;

const PREFIXED: &str = "output = 'prefixed'";

/// Both its streams are one pipe, which nobody reads yet.
fn unread(scratch: &Scratch, services: &str, options: &str) -> (Child, BufReader<PipeReader>) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = scratch
        .write("services", services)
        .command(&format!("lameduck --config services {options}"));
    let child = command
        .env("LAMEDUCK_LOG", "warn")
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    (child, BufReader::with_capacity(4096, reader))
}

fn ask(child: &Child, arguments: &str) -> String {
    Place::Wrapper.run(&format!("--pid {} {arguments}", child.id())).exits(0).lines.join("\n")
}

fn length(scratch: &Scratch, name: &str) -> usize {
    std::fs::read(scratch.path(name)).unwrap_or_default().len()
}

#[test]
fn busy_writers_get_equal_shares_however_many_are_idle() {
    let scratch = Scratch::new();
    let services = script("short", "exec yes", PREFIXED)
        + &script("long", "exec yes $(printf %0200d)", PREFIXED)
        + &script("idle", "exec sleep 99", &format!("{PREFIXED}\nreplicas = 30"));
    let (mut child, reader) = unread(&scratch, &services, "");
    let mut lines = reader.lines().map(Result::unwrap);
    for name in ["short", "long"] {
        lines.find(|it| it.starts_with(name)).unwrap();
    }
    let is_writer = |&pid: &i32| status(pid, "Name").is_some_and(|name| name == "yes");
    let writers: Vec<i32> = descendants(child.id() as i32).into_iter().filter(is_writer).collect();
    let mut shares = [0, 0];
    while shares[0] + shares[1] < 4 << 20 {
        // The reader is so slow that both always have a full pipe.
        writers.iter().copied().for_each(await_asleep);
        let enough = shares[0] + shares[1] + (16 << 10);
        while shares[0] + shares[1] < enough {
            let line = lines.next().unwrap();
            shares[usize::from(line.starts_with("long"))] += line.len() + 1;
        }
    }
    kill(child.id() as i32, "TERM");
    lines.for_each(drop);
    assert_eq!(exit_code(&mut child), Some(0));
    assert!(shares.iter().all(|&it| it > 3 << 19), "{shares:?}");
}

#[test]
fn every_line_of_lameducks_own_log_is_written_or_counted() {
    let (scratch, name) = (Scratch::new(), "crash".repeat(200));
    let crash = "essential = false\nreplicas = 100";
    let services = script("flood", "seq 12000; touch full; exec yes", PREFIXED)
        + &script(
            "wait",
            "until [ -e full ]; do sleep 0.02; done",
            "once = true\noutput = 'discard'",
        )
        + &script(&name, "echo >> runs; exit 3", &format!("{crash}\nafter = 'wait'"));
    let (mut child, reader) = unread(&scratch, &services, "");
    eventually("all have crashed", || {
        length(&scratch, "runs") == 100 && ask(&child, "--status").matches(" ended ").count() == 100
    });
    let (mut lines, mut written, mut flooded) = (reader.lines().map(Result::unwrap), 0, 0);
    let dropped: usize = loop {
        let line = lines.next().unwrap();
        if let Some(rest) = line.strip_prefix("lameduck: dropped ") {
            break rest.split(' ').next().unwrap().parse().unwrap();
        }
        written += usize::from(line.contains(&name));
        flooded += if line.starts_with("flood") { line.len() } else { 0 };
    };
    kill(child.id() as i32, "TERM");
    written += lines.filter(|it| it.contains(&name)).count();
    exit_code(&mut child);
    assert!(dropped > 0 && (written + dropped).is_multiple_of(100), "{written} and {dropped}");
    assert!(flooded < 200_000, "the log waited behind {flooded} bytes");
}

#[test]
fn after_the_command_has_ended_it_answers_while_it_waits_for_the_reader() {
    let scratch = Scratch::new();
    let services = script("a", "seq 15000", &format!("{PREFIXED}\nonce = true"));
    let (mut child, reader) = unread(&scratch, &services, "--shutdown-timeout none touch ended");
    eventually("the command has ended", || scratch.path("ended").exists());
    assert!(ask(&child, "--status").contains("waiting for a reader"));
    assert_eq!(
        reader.lines().filter(|line| line.as_ref().unwrap().starts_with("a | ")).count(),
        15000
    );
    assert_eq!(exit_code(&mut child), Some(0));
}

#[test]
fn a_reader_that_takes_nothing_for_the_timeout_is_given_up_on_with_the_count() {
    let scratch = Scratch::new();
    let services = script("a", "seq 15000", &format!("{PREFIXED}\nonce = true"));
    let (mut child, reader) =
        unread(&scratch, &services, "--shutdown-timeout 3 --report report true");
    assert_eq!(exit_code(&mut child), Some(0));
    let taken: usize =
        reader.lines().filter_map(|it| Some(it.unwrap().strip_prefix("a | ")?.len() + 1)).sum();
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report")).unwrap();
    assert_eq!(report["output_bytes_dropped"], 78894 - taken);
}

#[test]
fn a_service_that_enlarges_its_pipe_costs_no_more_at_each_restart() {
    let scratch = Scratch::new();
    let enlarge = "echo >> runs; actor enlarge-pipe; timeout 0.1 yes; exit 1";
    let (mut child, reader) =
        unread(&scratch, &script("a", enlarge, &format!("{PREFIXED}\nrestart = 'always'")), "");
    let memory_after = |runs| {
        eventually("it has run", || length(&scratch, "runs") >= runs);
        figure(child.id() as i32, "RssAnon")
    };
    let (early, late) = (memory_after(2), memory_after(5));
    drop(reader);
    kill(child.id() as i32, "TERM");
    exit_code(&mut child);
    assert!(late < early + 256, "from {early} to {late} KiB");
}
