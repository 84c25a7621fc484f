//! Services files, written and run.

use super::{Place, Run, Scratch};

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
