//! Runs with very many processes, each inside a PID namespace of its own.

use super::programs::{ACTOR, LAMEDUCK, output_of};
use super::{Place, Run, Scratch, processes};
use std::process::Command;

/// The end of PID 1 kills all that is left, so there they are counted just before it.
const COUNT_OTHERS: &str = r#"sh -c "set -- /proc/[0-9]*; echo others $(($# - 2))""#;

pub struct Crowd {
    pub run: Run,
    pub lameduck: i32,
    /// The namespace's PID 1, if that is not lameduck.
    init: Option<i32>,
}

impl Crowd {
    /// Runs `lameduck ARGUMENTS` until its actor is up. As a `Wrapper` it runs under an init that
    /// reaps nothing, so that whatever it leaves behind stays to be counted.
    pub fn start(place: Place, arguments: &str) -> Self {
        let scratch = Scratch::new();
        // Root is exempt from process limits, and another user may not reach the build folder.
        for (program, name) in [(&*LAMEDUCK, "bin/lameduck"), (&*ACTOR, "bin/actor")] {
            output_of(Command::new("cp").arg(program).arg(scratch.path(name)));
        }
        let line = match place {
            Place::Pid1 => format!("lameduck --post-stop '{COUNT_OTHERS}' {arguments}"),
            _ => format!("actor [ exec lameduck {arguments} ] hang"),
        };
        let mut run = scratch.run_as("actor not-root exec", Place::Pid1, &line);
        run.expect("actor up");
        let init = (place != Place::Pid1).then(|| run.pid());
        let lameduck = init.map_or(run.pid(), |init| processes::descendants(init)[0]);
        Self { run, lameduck, init }
    }

    /// Waits for the log's last line, and counts the processes that outlive lameduck.
    pub fn left_after(&mut self, outcome: &str) -> usize {
        self.run.expect(outcome);
        super::eventually("lameduck exits", || !processes::is_alive(self.lameduck));
        match self.init {
            Some(init) => processes::descendants(init).len() - 1,
            None => self.run.expect("others ")["others ".len()..].parse().unwrap(),
        }
    }
}
