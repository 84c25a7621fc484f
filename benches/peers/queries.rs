//! How long an operator's questions take, from the client's start to its exit.

use crate::figures::{heading, millis, take_turns};
use crate::support::programs::LAMEDUCK;
use crate::support::services::script;
use crate::support::{Place, Scratch};
use std::process::{Command, Stdio};
use std::time::Instant;

const QUESTIONS: [&str; 5] = ["--version", "--status", "--health", "--logs s.7", "--status s.7"];

pub fn report() {
    heading(&[&["Services, each with 64 KiB of output"], &QUESTIONS[..]].concat());
    for count in [10, 100, 1000] {
        let play = "yes $(printf %079d) | head -n 820; exec sleep 1000";
        let scratch = Scratch::new();
        scratch.write("services", script("s", play, &format!("replicas = {count}")));
        let mut run =
            scratch.run(Place::Wrapper, "sh -c 'exec lameduck --config services >/dev/null'");
        run.expect("lameduck: ready");
        run.settle();
        let times = take_turns(&QUESTIONS, 51, |question| {
            let mut client = Command::new(&*LAMEDUCK);
            client.args(["--pid", &run.pid().to_string()]).args(question.split(' '));
            let began = Instant::now();
            assert!(client.stdout(Stdio::null()).status().unwrap().success());
            millis(began.elapsed())
        });
        let cells = Vec::from_iter(times.iter().map(|time| format!("{time:.1} ms")));
        println!("| {count} | {} |", cells.join(" | "));
    }
}
