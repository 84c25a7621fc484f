//! Services files, written and run.

use super::{Place, Run, Scratch, eventually};
use serde_json::Value;

/// A service that is an actor of the same name.
pub fn service(name: &str, phase: i32, script: &str, keys: &str) -> String {
    format!("[service.{name}]\ncommand = \"actor as:{name} {script}\"\nphase = {phase}\n{keys}\n")
}

/// A service that is a shell script.
pub fn script(name: &str, script: &str, keys: &str) -> String {
    format!("[service.{name}]\ncommand = ['sh', '-c', '''{script} ''']\n{keys}\n")
}

pub fn start(place: Place, services: &[String], arguments: &str) -> Run {
    Scratch::new()
        .write("services", services.concat())
        .run(place, &format!("lameduck --config services {arguments}"))
}

/// From inside its namespaces, as `docker exec` would.
pub fn ask(run: &Run, place: Place, arguments: &str) -> Run {
    let line = match place.is_pid_1() {
        true => format!("nsenter -U -p --preserve-credentials -t {} lameduck", run.pid()),
        false => format!("lameduck --pid {}", run.pid()),
    };
    Scratch::new().run(Place::Wrapper, &format!("{line} {arguments}"))
}

pub fn status(run: &Run, place: Place) -> Value {
    serde_json::from_str(&ask(run, place, "--status --json").exits(0).lines[0]).unwrap()
}

/// What `--status NAME --json` says of one service of a lameduck that is not PID 1.
pub fn status_of(run: &Run, name: &str) -> Value {
    let reply: Value =
        serde_json::from_str(&order(run, &format!("--status {name} --json")).exits(0).lines[0])
            .unwrap();
    assert_eq!(reply["services"].as_array().unwrap().len(), 1);
    reply["services"][0].clone()
}

#[track_caller]
pub fn await_state(run: &Run, name: &str, state: &str) {
    eventually(&format!("{name} is {state}"), || status_of(run, name)["state"] == state);
}

pub fn order(run: &Run, arguments: &str) -> Run {
    ask(run, Place::Wrapper, arguments)
}
