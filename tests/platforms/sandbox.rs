//! A gVisor sandbox with no network, whose root holds only `lameduck`, `actor` and busybox.

use crate::support::programs::{STATIC_ACTOR, STATIC_LAMEDUCK, output_of, words};
use crate::support::{Run, Scratch};
use std::process::Command;

/// Unique on the host, because runsc names an abstract socket after it.
fn name(bundle: &Scratch) -> String {
    bundle.path("").file_name().unwrap().display().to_string()
}

fn runsc(bundle: &Scratch, verb: &str) -> Command {
    let mut command = Command::new("runsc");
    command
        .current_dir(bundle.path(""))
        .arg("--root")
        .arg(bundle.path("state"))
        .args(["--network=none", "--ignore-cgroups"])
        .args(words(verb))
        .arg(name(bundle));
    command
}

fn make_bundle(line: &str) -> Scratch {
    let bundle = Scratch::new();
    let bin = bundle.path("root/bin");
    std::fs::create_dir_all(&bin).unwrap();
    for (program, name) in [
        (STATIC_LAMEDUCK.as_path(), "lameduck"),
        (STATIC_ACTOR.as_path(), "actor"),
        ("/bin/busybox".as_ref(), "sh"),
    ] {
        // By another process, for the reason that `Scratch::write_program` gives.
        output_of(Command::new("install").arg(program).arg(bin.join(name)));
    }
    let configuration = serde_json::json!({
        "ociVersion": "1.0.0",
        "root": { "path": "root", "readonly": true },
        "process": { "args": words(line), "cwd": "/", "env": ["PATH=/bin"] },
    });
    bundle.write("config.json", configuration.to_string());
    bundle
}

pub struct Sandbox {
    /// The attached `runsc run`, whose exit code is PID 1's.
    pub run: Run,
    bundle: Scratch,
}

impl Sandbox {
    /// Runs the command `line` as PID 1.
    pub fn start(line: &str) -> Self {
        let bundle = make_bundle(line);
        // runsc changes the owner of its standard streams, so all three must be pipes: `Run` gives
        // it /dev/null as its input.
        let runsc = runsc(&bundle, "run");
        let mut command = Command::new("sh");
        command
            .current_dir(bundle.path(""))
            .args(["-c", r#"true | "$@""#, "sh"])
            .arg(runsc.get_program())
            .args(runsc.get_args());
        let run = Run::start(command);
        Self { run, bundle }
    }

    #[track_caller]
    pub fn signal_pid_1(&self, signal: &str) {
        output_of(runsc(&self.bundle, "kill").arg(signal));
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = runsc(&self.bundle, "delete --force").output();
    }
}
