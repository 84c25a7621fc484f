//! Every entrypoint that one shell, one trap and one program make, stopped as Docker would stop it.

use super::dice::Dice;
use super::grammar::RELEASE;
use super::trial::{await_quiet, kill_after};
use crate::support::http::{self, free_port};
use crate::support::{Place, Scratch, processes};
use std::collections::BTreeSet;
use std::time::Duration;

const DOCKER_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trap {
    None,
    Forwarding,
    Flag,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Placement {
    Foreground,
    Background,
    Daemon,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Program {
    Job,
    Worker,
    /// Its handler runs only once, and then waits for a child.
    OneShotWorker,
    /// It has no shutdown code, and a request in flight.
    Server,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    shell: &'static str,
    trap: Trap,
    placement: Placement,
    program: Program,
    signal: &'static str,
}

pub struct Result {
    /// Of `program` and `trap`, those whose work was done.
    pub finished: BTreeSet<&'static str>,
    pub was_killed: bool,
    pub is_called_clean: bool,
    pub output: String,
}

/// In a seeded order, so that the first few are a fair sample.
pub fn all() -> Vec<Case> {
    let (mut cases, mut dice) = (Vec::new(), Dice(1));
    for shell in ["dash", "bash", "busybox ash"] {
        for trap in [Trap::None, Trap::Forwarding, Trap::Flag, Trap::Exit] {
            for placement in [Placement::Foreground, Placement::Background, Placement::Daemon] {
                for program in
                    [Program::Job, Program::Worker, Program::OneShotWorker, Program::Server]
                {
                    for signal in ["TERM", "INT"] {
                        cases.insert(
                            dice.roll(cases.len() + 1),
                            Case { shell, trap, placement, program, signal },
                        );
                    }
                }
            }
        }
    }
    cases
}

impl Case {
    /// The script kills and reaps a job itself, so lameduck never learns how that ended.
    pub fn kills_its_own_job(self) -> bool {
        self.program == Program::Job
            && self.trap != Trap::None
            && self.placement == Placement::Background
    }

    fn script(self, port: u16) -> String {
        let job = format!("catch:{RELEASE} up await:{RELEASE} sleep:700");
        let steps = match self.program {
            Program::Job => format!("as:job {job} as:program say:finished"),
            Program::Worker => {
                "catch:TERM,INT as:program up await:TERM,INT sleep:700 say:finished".into()
            }
            Program::OneShotWorker => format!(
                "catch:TERM,INT [ default:TERM,INT as:job {job} say:done ] as:program up await:TERM,INT default:TERM,INT wait say:finished"
            ),
            Program::Server => format!("as:program serve:{port} up hang"),
        };
        let stop = "sleep 0.2; [ -z $pid ] || { kill $pid; wait $pid; while kill -0 $pid; do sleep 0.1; done; } 2>/dev/null; echo trap finished";
        let trap = match self.trap {
            Trap::None => String::new(),
            Trap::Forwarding => format!("trap '{stop}; exit 0' TERM INT"),
            Trap::Flag => "trap stop=1 TERM INT".into(),
            Trap::Exit => format!("trap '{stop}' EXIT"),
        };
        let (start, wait) = match self.placement {
            Placement::Foreground => (String::new(), format!("actor {steps}")),
            Placement::Background => (format!("actor {steps} & pid=$!"), "wait".into()),
            Placement::Daemon => (
                format!("(actor setsid {steps} & echo $! >pid); read pid <pid"),
                "while [ -z $stop ]; do sleep 0.2; done".into(),
            ),
        };
        let after = if self.trap == Trap::Flag { stop } else { "true" };
        format!("pid= stop=\n{start}\n{trap}\necho script up $$\n{wait}\n{after}\n")
    }

    pub fn stop_under(self, init: &str) -> Result {
        let (scratch, port) = (Scratch::new(), free_port());
        scratch.write("script", self.script(port));
        let mut run = scratch.run(Place::Pid1, &format!("{init} -- {} script", self.shell));
        run.up("script");
        let job =
            matches!(self.program, Program::Job | Program::OneShotWorker).then(|| run.up("job"));
        if self.program != Program::Job {
            run.up("program");
        }
        let request = (self.program == Program::Server).then(|| {
            let request = std::thread::spawn(move || http::get(port, "/1500").0);
            run.expect("request began");
            request
        });
        let pid = run.pid();
        await_quiet(pid);
        processes::kill(pid, self.signal);
        job.into_iter().for_each(|job| processes::kill(job, RELEASE));
        let was_killed = kill_after(pid, DOCKER_LIMIT);
        run.finish();
        let is_done = match request {
            Some(request) => request.join().unwrap() == 200,
            None => {
                run.count("program finished") > 0
                    && (self.program != Program::OneShotWorker || run.count("job done") > 0)
            }
        };
        let finished =
            [is_done.then_some("program"), (run.count("trap finished") > 0).then_some("trap")];
        Result {
            finished: finished.into_iter().flatten().collect(),
            was_killed,
            is_called_clean: run.count("clean shutdown") > 0,
            output: format!(
                "{self:?}\n{}--- output\n{}\n",
                self.script(port),
                run.lines.join("\n")
            ),
        }
    }
}
