//! The stop of very many descendants that obey, beside a bare `kill(-1)` and wait.

use crate::figures::{heading, millis, take_turns};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::Scratch;
use crate::support::programs::STATIC_ACTOR;
use crate::table;
use std::io::{BufRead, Read};

pub fn table(programs: &Programs) {
    let inits = [
        format!("{:?} --quiet --", programs.lameduck()),
        format!("{:?} 1", programs.compile("least_supervisor")),
    ];
    heading(&["Request to exit, ms", "lameduck", "The limit", "Ratio to the limit"]);
    // With a listener in the network namespace, each process's sockets have to be listed.
    for (count, listen) in [(50, ""), (500, ""), (5000, ""), (5000, "listen")] {
        let figures = take_turns(&inits, 7, |init| {
            let mut stage = Stage::start(
                Scratch::new(),
                &format!(
                    "unshare --net {init} {:?} sleepers:{count} {listen} up hang",
                    *STATIC_ACTOR
                ),
            );
            stage.output.by_ref().lines().find(|it| it.as_ref().unwrap().contains(" up "));
            millis(stage.stop("TERM", 0))
        });
        table::row(
            &format!(
                "{count} descendants{}",
                if listen.is_empty() { "" } else { ", whose parent listens" }
            ),
            &figures,
            &figures[1..],
        );
    }
}
