//! The stop of very many descendants that obey, beside a bare `kill(-1)` and wait.

use crate::figures::{heading, millis, take_turns};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::Scratch;
use crate::support::programs::STATIC_ACTOR;
use crate::table;
use std::io::BufRead;

pub fn table(programs: &Programs) {
    let inits = [
        format!("{:?} --quiet --", programs.lameduck()),
        format!("{:?} 1", programs.compile("least_supervisor")),
    ];
    heading(&["Request to exit, ms", "lameduck", "The limit", "Ratio to the limit"]);
    for count in [50, 500, 5000] {
        let figures = take_turns(&inits, 7, |init| {
            let mut stage = Stage::start(
                Scratch::new(),
                &format!("{init} {:?} sleepers:{count} up hang", *STATIC_ACTOR),
            );
            stage.output.read_line(&mut String::new()).unwrap();
            millis(stage.stop("TERM", 0))
        });
        table::row(&format!("{count} descendants"), &figures, &figures[1..]);
    }
}
