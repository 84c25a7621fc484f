//! Real programs under tini and under lameduck, with no options and Docker's SIGKILL at 10 s.

mod false_cleans;
mod late_ends;
mod lost_work;
mod pgbouncer;
mod services;
mod stopwaitsecs;

use crate::support::docker::{Container, DEBIAN_IMAGE, TINI_IMAGE};
use crate::support::http::{self, await_status, free_port};
use std::thread::{self, JoinHandle};
use std::time::Instant;

/// One container, with a free `$PORT` and a free `$OTHER_PORT`.
struct Trial {
    container: Container,
    port: u16,
    other_port: u16,
    request: Option<JoinHandle<(u16, String)>>,
    seconds: f64,
    code: i32,
}

/// Starts `command` under tini and under lameduck, lets `prepare` give each its work, and runs
/// `docker stop`.
fn stop_both(
    docker_options: &str,
    command: &str,
    prepare: impl Fn(&mut Trial) + Sync,
) -> [Trial; 2] {
    thread::scope(|scope| {
        let prepare = &prepare;
        let trials = [&*TINI_IMAGE, &*DEBIAN_IMAGE].map(|image| {
            scope.spawn(move || stop(&format!("{docker_options} {image} {command}"), prepare))
        });
        trials.map(|it| it.join().unwrap())
    })
}

/// `line` is the rest of a `docker run` command.
fn stop(line: &str, prepare: impl Fn(&mut Trial)) -> Trial {
    let (port, other_port) = (free_port(), free_port());
    let container = Container::start(&format!("-e PORT={port} -e OTHER_PORT={other_port} {line}"));
    let mut trial = Trial { container, port, other_port, request: None, seconds: 0.0, code: 0 };
    prepare(&mut trial);
    let began = Instant::now();
    trial.container.docker("stop");
    trial.seconds = began.elapsed().as_secs_f64();
    trial.code = trial.container.run.finish().code().unwrap();
    trial
}

/// Under lameduck alone.
fn stop_ours(command: &str, prepare: impl Fn(&mut Trial)) -> Trial {
    stop(&format!("{} {command}", *DEBIAN_IMAGE), prepare)
}

fn script(shell: &str, text: &str) -> String {
    format!("{shell} -c {}", shlex::try_quote(text).unwrap())
}

fn once_it_says(text: &'static str) -> impl Fn(&mut Trial) + Sync {
    move |trial| _ = trial.container.run.expect(text)
}

fn with_request(path: &'static str) -> impl Fn(&mut Trial) + Sync {
    move |trial| trial.request(path)
}

impl Trial {
    /// Returns once the server has begun to work on it.
    fn request(&mut self, path: &'static str) {
        let port = self.port;
        await_status(port, "/", 200);
        self.request = Some(thread::spawn(move || http::get(port, path)));
        self.container.run.expect("request began");
    }

    fn was_answered(&mut self) -> bool {
        self.request.take().unwrap().join().unwrap() == (200, "done".into())
    }

    fn said(&self, text: &str) -> bool {
        self.container.run.count(text) > 0
    }

    #[track_caller]
    fn ends(&mut self, outcome: &str, code: i32) {
        self.container.run.ends(outcome, code);
    }

    /// It did not take the early call.
    #[track_caller]
    fn ends_promptly(&mut self) {
        self.ends("clean shutdown", 0);
        assert!(!self.said("early call"));
    }
}

/// The work was done under tini, and under lameduck too.
#[track_caller]
fn both_finish([tini, ours]: [Trial; 2]) -> Trial {
    assert_eq!([tini.said("work finished"), ours.said("work finished")], [true; 2]);
    ours
}
