//! The inits that run a lone command.

use crate::programs::{NAMESPACE, Programs};
use crate::support::programs::{STATIC_ACTOR, words};
use crate::support::{eventually, processes};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Init {
    pub name: &'static str,
    pub program: PathBuf,
    /// tini warns unless it is PID 1 or told to adopt orphans.
    options: &'static [&'static str],
    pub is_static: bool,
}

/// An init that is running the actor, with the actor's output.
pub struct Running {
    child: Child,
    pub pid: i32,
    pub output: BufReader<ChildStdout>,
}

impl Init {
    /// lameduck, the limit, then the peers.
    pub fn all(programs: &Programs) -> [Self; 5] {
        let init = |name, program, options, is_static| Self { name, program, options, is_static };
        let debian = |name| programs.copy(name, &Path::new("/usr/bin").join(name));
        [
            init("lameduck", programs.lameduck(), &[], true),
            init("The limit", programs.compile("least_init"), &[], true),
            init("tini-static", debian("tini-static"), &["-s"], true),
            init("dumb-init", debian("dumb-init"), &[], false),
            init("catatonit", debian("catatonit"), &[], true),
        ]
    }

    pub fn command(&self, prefix: &[&str], options: &[&str]) -> Command {
        let mut command = Command::new(prefix.first().map_or(self.program.as_path(), Path::new));
        if let Some(rest) = prefix.get(1..) {
            command.args(rest).arg(&self.program);
        }
        command.args(self.options).args(options).arg("--").env_clear().stdin(Stdio::null());
        command
    }

    /// As PID 1, since dumb-init adopts orphans nowhere else.
    pub fn run(&self, options: &[&str], script: &str) -> Running {
        let mut command = self.command(&NAMESPACE, options);
        let mut child =
            command.arg(&*STATIC_ACTOR).args(words(script)).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        let pid = processes::descendants(child.id() as i32)[0];
        eventually("the init sleeps", || processes::state(pid) == Some('S'));
        Running { child, pid, output }
    }
}

impl Running {
    pub fn await_line(&mut self) {
        assert_ne!(self.output.read_line(&mut String::new()).unwrap(), 0);
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: no memory is involved.
        unsafe { libc::kill(self.pid, signal) };
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // unshare takes the namespace with it. It complains if it sees its child killed first.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
