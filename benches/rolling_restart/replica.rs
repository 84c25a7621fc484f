//! A node server under an init that is PID 1, as in a container, but with no engine's delays.

use crate::figures::exit_watch;
use crate::support::http::free_port;
use crate::support::{Place, Run, processes};
use crate::traffic::server_folder;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub enum Init {
    Tini,
    Lameduck,
}

pub struct Replica {
    line: String,
    run: Run,
    pub port: u16,
    /// Where the balancer asks for `/readyz`.
    pub check_port: u16,
}

impl Replica {
    pub fn start(init: Init) -> Self {
        let (port, health) = (free_port(), free_port());
        let (check_port, init) = match init {
            Init::Tini => (port, "tini-static".into()),
            Init::Lameduck => (
                health,
                format!(
                    "lameduck --health-listen 127.0.0.1:{health} --ready-check tcp:{port} --pre-stop-delay 0.8s --drain"
                ),
            ),
        };
        let line = format!("{init} -- node server.js {port}");
        Self { run: launch(&line), line, port, check_port }
    }

    /// Returns how long the stop took.
    pub fn restart(&mut self) -> Duration {
        let init = self.run.pid();
        let (ended, began) = (exit_watch(init), Instant::now());
        processes::kill(init, "TERM");
        let took = ended() - began;
        self.run = launch(&self.line);
        took
    }
}

fn launch(line: &str) -> Run {
    let mut run = server_folder().run(Place::Pid1, line);
    run.expect("server listens");
    run
}
