//! Entrypoint scripts, put together from the shapes that published ones have.
//!
//! Each piece of work has a name, and ends by saying `NAME finished`. None ends before the stop.

use super::dice::Dice;
use crate::support::http::free_port;
use std::fmt;

/// Lets a job go on to its end. It is sent just after the stop request.
pub const RELEASE: &str = "USR2";
const DEEPEST: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Trap {
    None,
    Ignore,
    ForwardAndWait,
    ForwardAndLeave,
    WaitOnly,
    OrderedWork,
    Flag,
}

pub struct Entrypoint {
    pub command: String,
    /// Each script's name and text.
    pub files: Vec<(String, String)>,
    /// Everything that says `NAME up` as it starts.
    pub names: Vec<String>,
    /// Those that wait for `RELEASE`.
    pub jobs: Vec<String>,
    /// How many `&` lie between the command and what is being written.
    ampersands: u32,
    dice: Dice,
}

impl Entrypoint {
    pub fn generate(seed: u64) -> Self {
        let mut this = Self {
            command: String::new(),
            files: Vec::new(),
            names: Vec::new(),
            jobs: Vec::new(),
            ampersands: 0,
            dice: Dice(seed),
        };
        this.command = this.script(0);
        this
    }

    fn name(&mut self, kind: &str) -> String {
        let name = format!("{kind}{}", self.names.len());
        self.names.push(name.clone());
        name
    }

    /// Work with an end of its own, which SIGTERM would kill.
    fn job(&mut self) -> String {
        let name = self.name("job");
        self.jobs.push(name.clone());
        // A trap runs when the foreground job ends. A background job that ended then would race it.
        let millis = 300 + 350 * self.ampersands;
        format!("actor as:{name} catch:{RELEASE} up await:{RELEASE} sleep:{millis} say:finished")
    }

    /// Runs until SIGTERM. Then it takes a time that no job does, so that the two do not race.
    fn graceful(&mut self, kind: &str) -> String {
        format!("actor as:{} catch:TERM up await:TERM sleep:800 say:finished", self.name(kind))
    }

    fn worker(&mut self) -> String {
        match self.dice.roll(5) {
            0 | 1 => self.graceful("graceful"),
            // It keeps its handler. The trial discards its work if it was asked twice.
            2 => self.graceful("strict"),
            // `exec` drops the handler, so a second SIGTERM kills it.
            3 => {
                let name = self.name("fragile");
                format!(
                    "actor as:{name} catch:TERM up await:TERM exec actor as:{name} sleep:800 say:finished"
                )
            }
            _ => format!("actor as:{} up hang", self.name("unaware")),
        }
    }

    /// Writes a script, and returns the command that runs it.
    fn script(&mut self, depth: usize) -> String {
        use Trap::*;
        let (name, shell) = (self.name("script"), self.dice.pick(&["dash", "bash", "ash"]));
        let trap = self.dice.pick(&[
            None,
            None,
            Ignore,
            ForwardAndWait,
            ForwardAndWait,
            ForwardAndLeave,
            WaitOnly,
            OrderedWork,
            OrderedWork,
            Flag,
        ]);
        let mut lines = vec!["pids=".to_owned()];
        self.ampersands += 1;
        for _ in 0..self.dice.roll(3) {
            lines.push(format!("{} & pids=\"$pids $!\"", self.background(depth)));
        }
        self.ampersands -= 1;
        lines.extend(self.trap(trap, &name));
        lines.push(format!("echo {name} up $$"));
        lines.push(match trap {
            Flag => format!("until [ \"$stop\" ]; do {}; done", self.foreground(depth)),
            _ => self.body(depth),
        });
        lines.push(format!("echo {name} finished"));
        self.files.push((name.clone(), lines.join("\n")));
        format!("{shell} {name}")
    }

    fn trap(&mut self, trap: Trap, script: &str) -> Vec<String> {
        let (mut lines, done) = (Vec::new(), format!("echo {script}-trap finished"));
        let action = match trap {
            Trap::None => return lines,
            Trap::Ignore => String::new(),
            Trap::ForwardAndWait => {
                let pause = self.dice.pick(&["", "sleep 0.1; "]);
                let leave = self.dice.pick(&["", "; exit"]);
                format!("{pause}kill $pids; wait $pids; {done}{leave}")
            }
            Trap::ForwardAndLeave => format!("kill $pids; {done}; exit"),
            Trap::WaitOnly => format!("wait; {done}; exit"),
            Trap::OrderedWork => {
                let (server, port) = (self.name("server"), free_port());
                lines.push(format!("actor as:{server} serve:{port} up hang & pids=\"$pids $!\""));
                let dump =
                    format!("busybox wget -q -Y off -O /dev/null http://127.0.0.1:{port}/100");
                format!("sleep 0.1 && {dump} && {done}; kill $pids; wait $pids; exit")
            }
            Trap::Flag => "stop=1".into(),
        };
        lines.push(format!("trap '{action}' {}", self.dice.pick(&["TERM", "TERM INT"])));
        lines
    }

    fn background(&mut self, depth: usize) -> String {
        match self.dice.roll(9) {
            0 => self.job(),
            1 => format!("{} | cat", self.job()),
            2 => format!("(cd . && exec {})", self.worker()),
            // Graceful only: timeout itself may deliver the signal once or twice.
            3 => format!("timeout 60 {}", self.graceful("graceful")),
            4 | 5 if depth < DEEPEST => self.script(depth + 1),
            _ => self.worker(),
        }
    }

    /// A command that the shell has to wait for before it can run a trap.
    fn foreground(&mut self, depth: usize) -> String {
        match self.dice.roll(7) {
            0 => format!("{} | cat", self.job()),
            1 => format!("timeout 60 {}", self.job()),
            2 => {
                let job = self.job();
                format!("({job} && echo {}-sequel finished)", self.jobs.last().unwrap())
            }
            3 | 4 if depth < DEEPEST => self.script(depth + 1),
            _ => self.job(),
        }
    }

    /// What the script is doing when the request comes.
    fn body(&mut self, depth: usize) -> String {
        match self.dice.roll(12) {
            0 | 1 => "sleep 300 & pids=\"$pids $!\"; wait".into(),
            2 => "while :; do sleep 0.2; done".into(),
            3 => "while :; do sleep 0.2 & wait $!; done".into(),
            4 | 5 => format!("{} & pids=\"$pids $!\"; wait $!", self.worker()),
            6 => format!("exec {}", self.worker()),
            7 if depth < DEEPEST => format!("exec {}", self.script(depth + 1)),
            _ => self.foreground(depth),
        }
    }
}

impl fmt::Display for Entrypoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "--- command\n{}", self.command)?;
        self.files.iter().rev().try_for_each(|(name, text)| writeln!(out, "--- {name}\n{text}"))
    }
}
