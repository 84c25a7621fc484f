//! The programs under test, and the `PATH` that finds them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Names another build of lameduck to test, such as the static one.
const OVERRIDE: &str = "TEST_BINARY";
const STATICALLY: [&str; 4] = ["--release", "--", "-C", "target-feature=+crt-static"];

fn chosen() -> Option<PathBuf> {
    std::env::var_os(OVERRIDE).map(|path| Path::new(ROOT).join(path))
}

pub static LAMEDUCK: LazyLock<PathBuf> =
    LazyLock::new(|| chosen().unwrap_or(env!("CARGO_BIN_EXE_lameduck").into()));
pub static ACTOR: LazyLock<PathBuf> =
    LazyLock::new(|| cargo(&["build", "--example", "actor"], &[]));
pub static STATIC_LAMEDUCK: LazyLock<PathBuf> = LazyLock::new(|| {
    chosen().unwrap_or_else(|| cargo(&["rustc", "--bin", "lameduck"], &STATICALLY))
});
pub static STATIC_ACTOR: LazyLock<PathBuf> =
    LazyLock::new(|| cargo(&["rustc", "--example", "actor"], &STATICALLY));

fn cargo(what: &[&str], how: &[&str]) -> PathBuf {
    let mut command = Command::new(env!("CARGO"));
    command
        .current_dir(ROOT)
        .args(what)
        .args(["--quiet", "--message-format=json-render-diagnostics"])
        .args(how);
    let messages = output_of(command.stderr(Stdio::inherit()));
    let executable = |line: &str| {
        Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into())
    };
    messages.lines().rev().find_map(executable).expect("cargo built no program")
}

/// Fills `folder` with links named `lameduck` and `actor`, and returns a `PATH` that starts there.
pub fn search_path(folder: &Path) -> OsString {
    for (name, program) in [("lameduck", &*LAMEDUCK), ("actor", &*ACTOR)] {
        let _ = std::os::unix::fs::symlink(program, folder.join(name));
    }
    let inherited = std::env::var_os("PATH").unwrap();
    std::env::join_paths([folder.to_owned()].into_iter().chain(std::env::split_paths(&inherited)))
        .unwrap()
}

/// Runs a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

#[track_caller]
pub fn words(line: &str) -> Vec<String> {
    shlex::split(line).expect("an unclosed quote")
}

/// The text of a file under packaging/examples.
pub fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/packaging/examples/{name}")).unwrap()
}
