//! Log files while others move them, swap them or read them late, and while their writer fails.

use crate::support::processes::{self, kill};
use crate::support::services::{order, script, start};
use crate::support::{Place, Run, Scratch, eventually, is_root};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

const NOBODY: u32 = 65534;
/// Says each word that is appended to the file `words`.
const ECHO: &str = "touch words; exec tail -s 0.02 -n +1 -f words";

fn run_in(scratch: &Scratch, services: &str) -> Run {
    scratch.write("services", services).run(Place::Wrapper, "lameduck --config services")
}

fn make_fifo(scratch: &Scratch, name: &str) {
    nix::unistd::mkfifo(&scratch.path(name), nix::sys::stat::Mode::S_IRWXU).unwrap();
}

fn say(scratch: &Scratch, word: &str) {
    use std::io::Write;
    let mut words = fs::File::options().create(true).append(true).open(scratch.path("words"));
    writeln!(words.as_mut().unwrap(), "{word}").unwrap();
}

#[track_caller]
fn say_and_await(scratch: &Scratch, word: &str, file: &str) {
    say(scratch, word);
    eventually(&format!("{word} is in {file}"), || {
        fs::read_to_string(scratch.path(file)).is_ok_and(|text| text.contains(word))
    });
}

/// The one child that has not run another program.
fn writer_of(run: &Run) -> i32 {
    let name = processes::status(run.pid(), "Name");
    let mut children = processes::descendants(run.pid()).into_iter();
    children.find(|&pid| processes::status(pid, "Name") == name).unwrap()
}

#[test]
fn a_file_that_is_rotated_or_moved_is_followed_by_one_with_its_owner_and_mode() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("log", "");
    std::os::unix::fs::chown(scratch.path("log"), Some(NOBODY), Some(4242)).unwrap();
    fs::set_permissions(scratch.path("log"), fs::Permissions::from_mode(0o640)).unwrap();
    let moves = "seq 100; until grep -qs 100 log; do sleep 0.02; done; mv log moved; echo last";
    let keys = "once = true\noutput = { file = 'log', max-size = 100 }";
    run_in(&scratch, &script("a", moves, keys)).exits(0);
    for name in ["log", "moved", "log.1", "log.2"] {
        let file = fs::metadata(scratch.path(name)).unwrap();
        assert_eq!((file.uid(), file.gid(), file.mode() & 0o7777), (NOBODY, 4242, 0o640), "{name}");
    }
}

#[test]
fn a_fifos_late_reader_gets_every_line_even_after_the_service_has_ended() {
    let scratch = Scratch::new();
    make_fifo(&scratch, "fifo");
    let mut run = run_in(&scratch, &script("a", "seq 101", "once = true\noutput = './fifo'"));
    run.expect("FIFO with no reader");
    run.expect("waiting for a reader or a log file");
    assert_eq!(scratch.read("fifo").lines().count(), 101);
    assert_eq!(run.exits(0).count("dropped"), 0);
}

#[test]
fn a_fifos_reader_sees_no_end_at_a_reload_and_the_next_reader_misses_nothing() {
    let scratch = Scratch::new();
    make_fifo(&scratch, "fifo");
    let to_fifo = script("a", ECHO, "output = './fifo'");
    let mut run = run_in(&scratch, &to_fifo);
    let read_fifo = || BufReader::new(fs::File::open(scratch.path("fifo")).unwrap()).lines();
    say(&scratch, "one");
    let mut first = read_fifo();
    assert_eq!(first.next().unwrap().unwrap(), "one");
    scratch.write("services", to_fifo + &script("b", "true", "once = true\noutput = './log'"));
    order(&run, "--reload").exits(0);
    say(&scratch, "two");
    assert_eq!(first.next().unwrap().unwrap(), "two");

    let warnings = run.count("no reader");
    drop(first);
    say(&scratch, "three");
    run.expect_times("no reader", warnings + 1);
    assert_eq!(read_fifo().next().unwrap().unwrap(), "three");
}

#[test]
fn a_log_that_is_swapped_for_a_full_fifo_holds_up_no_other_at_a_reload() {
    let scratch = Scratch::new();
    make_fifo(&scratch, "fifo");
    let _never_read =
        fs::File::options().read(true).write(true).open(scratch.path("fifo")).unwrap();
    let swaps = "echo first; until [ -s swapped ]; do sleep 0.02; done; mv fifo swapped; exec yes";
    let services =
        script("a", swaps, "output = './swapped'") + &script("b", ECHO, "output = './log'");
    let run = run_in(&scratch, &services);
    eventually("the FIFO is full", || {
        scratch.path("log").exists()
            && order(&run, "--status").exits(0).count("a log file to take") == 1
    });
    scratch.write("services", services + &script("c", "echo new", "once = true\noutput = './new'"));
    order(&run, "--reload").exits(0);
    say_and_await(&scratch, "heard", "log");
    say_and_await(&scratch, "new", "new");
}

#[test]
fn a_link_to_standard_output_that_a_step_makes_is_followed() {
    let services = [
        script("step", "mkdir logs; ln -s /dev/stdout logs/log", "once = true"),
        script("a", "echo heard", "once = true\nafter = 'step'\noutput = 'logs/log'"),
    ];
    assert_eq!(start(Place::Wrapper, &services, "").exits(0).without_routine().lines, ["heard"]);
}

#[test]
fn a_killed_writer_is_logged_and_replaced() {
    let scratch = Scratch::new();
    let mut run = run_in(&scratch, &script("a", ECHO, "output = './log'"));
    say_and_await(&scratch, "before", "log");
    kill(writer_of(&run), "KILL");
    run.expect("the writer of the log files was killed by SIGKILL");
    say_and_await(&scratch, "after", "log");
    run.signal("TERM");
    run.ends("clean shutdown", 0);
}

#[test]
fn at_the_process_limit_files_are_still_reopened_and_a_missing_writer_is_logged() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    let program = fs::read(&*crate::support::programs::LAMEDUCK).unwrap();
    scratch.write("words", "").write_program("supervisord", program);
    scratch.write(
        "a.conf",
        "[program:a]\ncommand=tail -s 0.02 -n +1 -f words\nstdout_logfile=log\nredirect_stderr=true",
    );
    // The limit does not bind root.
    let mut run = scratch.run(Place::Wrapper, "actor not-root exec ./supervisord -n -c a.conf");
    let set_limit = |run: &Run, limit: &str| {
        let line = format!("actor not-root exec prlimit --pid {} --nproc={limit}:", run.pid());
        scratch.run(Place::Wrapper, &line).exits(0);
    };
    say_and_await(&scratch, "first", "log");
    set_limit(&run, "1");
    fs::rename(scratch.path("log"), scratch.path("old")).unwrap();
    run.signal("USR2");
    say_and_await(&scratch, "second", "log");

    kill(writer_of(&run), "KILL");
    run.expect("cannot start the writer of the log files");
    say(&scratch, "third");
    let limits = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NPROC);
    set_limit(&run, &limits.unwrap().1.to_string());
    run.expect("being written again");
    eventually("nothing is lost", || scratch.read("log") == "second\nthird\n");
}

#[test]
#[ignore = "needs Debian's logrotate"]
fn logrotate_makes_each_new_file_and_no_line_is_lost() {
    let scratch = Scratch::new();
    let counts = "n=0; until [ -e enough ]; do n=$((n + 1)); echo $n; done; echo $n >count";
    let mut run = run_in(
        &scratch,
        &script("a", counts, "once = true\noutput = { file = 'log', max-size = 0 }"),
    );
    scratch.write("rules", format!("{:?} {{\nrotate 300\ncreate 600\n}}\n", scratch.path("log")));
    eventually("there is a file", || scratch.path("log").exists());
    let rotates = "sh -ec 'for n in $(seq 300); do /usr/sbin/logrotate -f -s state rules; done; touch enough'";
    assert_eq!(scratch.run(Place::Wrapper, rotates).exits(0).without_routine().lines, [""; 0]);
    run.exits(0);
    let names = (1..=300).rev().map(|number| format!("log.{number}")).chain(["log".into()]);
    let all: String = names.map(|name| scratch.read(&name)).collect();
    let count: u32 = scratch.read("count").trim().parse().unwrap();
    assert!(all.lines().eq((1..=count).map(|n| n.to_string())));
}
