//! A supervisor in a PID namespace of its own. It is not PID 1 there: runsvdir exits before its
//! services do, and the end of PID 1 would kill them.

use crate::programs::NAMESPACE;
use crate::support::programs::{STATIC_ACTOR, words};
use crate::support::{Scratch, processes};
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Stage {
    child: Child,
    init: i32,
    /// When the supervisor was started. The namespace was made before.
    pub began: Instant,
    pub output: BufReader<ChildStdout>,
    _folder: Scratch,
}

impl Stage {
    pub fn start(folder: Scratch, line: &str) -> Self {
        // The end of PID 1 ends the output, so no wait for a line outlasts `timeout`.
        let mut child = Command::new("timeout")
            .args(["--foreground", "--signal=KILL", "60"])
            .args(NAMESPACE)
            .arg(&*STATIC_ACTOR)
            .args(words(&format!("catch:USR1 up await:USR1 [ exec {line} ] wait say:gone")))
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir(folder.path(""))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        let init = processes::descendants(child.id() as i32)[1];
        let began = Instant::now();
        processes::kill(init, "USR1");
        let mut stage = Self { child, init, began, output, _folder: folder };
        stage.expect("actor got SIGUSR1", 1);
        stage
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str, times: usize) {
        for _ in 0..times {
            let mut line = String::new();
            self.output.read_line(&mut line).unwrap();
            assert_eq!(line.trim_end(), text);
        }
    }

    /// The supervisor first, then all below it.
    pub fn processes(&self) -> Vec<i32> {
        processes::descendants(self.init)
    }

    /// The time from `signal` until each idle service has been asked, and no process is left.
    pub fn stop(mut self, signal: &str, services: usize) -> Duration {
        let supervisor = self.processes()[0];
        let began = Instant::now();
        processes::kill(supervisor, signal);
        self.expect("down", services);
        self.expect("actor gone", 1);
        began.elapsed()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        processes::kill_tree(&mut self.child);
    }
}
