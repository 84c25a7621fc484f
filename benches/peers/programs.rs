//! The programs that are measured, in one folder. All are copied there alike: how a file came
//! into the page cache changes the cost of mapping it.

use crate::support::Scratch;
use crate::support::programs::{LAMEDUCK, ROOT, output_of};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Runs the rest of its line as PID 1.
pub const NAMESPACE: [&str; 7] = [
    "/usr/bin/unshare",
    "--user",
    "--map-root-user",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
];

pub struct Programs(Scratch);

impl Programs {
    pub fn new() -> Self {
        // Not cargo's own build, whose size and memory are not those that users get.
        let built = match std::env::var_os("TEST_BINARY") {
            Some(_) => LAMEDUCK.clone(),
            None => Path::new(ROOT).join("dist/lameduck-linux-x86_64"),
        };
        assert!(built.exists(), "no {built:?}: run `packaging/build.sh static` first");
        let programs = Self(Scratch::new());
        programs.copy("lameduck", &built);
        programs
    }

    pub fn lameduck(&self) -> PathBuf {
        self.0.path("lameduck")
    }

    pub fn copy(&self, name: &str, program: &Path) -> PathBuf {
        output_of(Command::new("cp").arg(program).arg(self.0.path(name)));
        self.0.path(name)
    }

    /// Builds `c/NAME.c`, static on musl.
    pub fn compile(&self, name: &str) -> PathBuf {
        let built = self.0.path("a.out");
        output_of(
            Command::new("musl-gcc")
                .args(["-static", "-O2", "-s", "-Wall", "-Wextra", "-o"])
                .arg(&built)
                .arg(format!("{ROOT}/benches/peers/c/{name}.c")),
        );
        self.copy(name, &built)
    }
}
