//! Containers. They share the host's network, so that all their traffic stays on loopback.

use super::programs::{ROOT, STATIC_ACTOR, STATIC_LAMEDUCK, output_of, words};
use super::{Run, Scratch};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// As locked down as a container gets.
pub const HARDENED: &str =
    "--read-only --user 65534:65534 --cap-drop ALL --security-opt no-new-privileges";

#[track_caller]
pub fn docker(line: &str) -> String {
    output_of(Command::new("docker").args(words(line)))
}

/// Builds `dockerfile` with `lameduck`, `actor` and `files` as its context.
pub fn build(tag: &str, dockerfile: &str, files: &[&Path]) -> String {
    let context = Scratch::new();
    std::fs::copy(&*STATIC_LAMEDUCK, context.path("lameduck")).unwrap();
    std::fs::copy(&*STATIC_ACTOR, context.path("actor")).unwrap();
    for file in files {
        std::fs::copy(file, context.path(file.file_name().unwrap().to_str().unwrap())).unwrap();
    }
    context.write("Dockerfile", dockerfile);
    output_of(
        Command::new("docker").args(["build", "--quiet", "--tag", tag]).arg(context.path(".")),
    );
    tag.into()
}

pub static SCRATCH_IMAGE: LazyLock<String> = LazyLock::new(|| {
    build(
        "lameduck-test-scratch",
        "FROM scratch\nCOPY lameduck actor /\nENTRYPOINT [\"/lameduck\"]\n",
        &[],
    )
});

/// Debian with the servers that the tests stop.
pub static DEBIAN_BASE: LazyLock<String> = LazyLock::new(|| {
    output_of(&mut Command::new(format!("{ROOT}/tests/containers/debian-image.sh")))
});

/// The end of a `docker run` line: that image, with lameduck as its entrypoint, in the fixtures.
pub static DEBIAN_IMAGE: LazyLock<String> = LazyLock::new(|| in_the_fixtures(&DEBIAN_BASE));

/// The same, with tini as the entrypoint.
pub static TINI_IMAGE: LazyLock<String> =
    LazyLock::new(|| DEBIAN_IMAGE.replace("--entrypoint lameduck", "--entrypoint tini") + " --");

/// The same as [`DEBIAN_IMAGE`], for an image whose `STOPSIGNAL` is `signal`.
pub fn debian_image_stopped_by(signal: &str) -> String {
    let tag = format!("lameduck-test-stopsignal:{signal}");
    let dockerfile = format!("FROM {}\nSTOPSIGNAL SIG{signal}\n", *DEBIAN_BASE);
    in_the_fixtures(&build(&tag, &dockerfile, &[]))
}

fn in_the_fixtures(image: &str) -> String {
    let (lameduck, actor) = (STATIC_LAMEDUCK.display(), STATIC_ACTOR.display());
    format!(
        "-v '{lameduck}:/usr/bin/lameduck:ro' -v '{actor}:/usr/bin/actor:ro' \
         -v '{ROOT}/tests/containers/fixtures:/app:ro' --workdir /app --env HOME=/tmp --entrypoint lameduck {image}"
    )
}

/// The name of a container, which is removed when this is dropped.
pub struct Name(pub String);

impl Name {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(format!(
            "lameduck-test-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        ))
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["rm", "--force", &self.0]).output();
    }
}

pub struct Container {
    name: Name,
    /// The attached `docker run`, whose exit code is the container's.
    pub run: Run,
}

impl Container {
    /// `line` is the rest of a `docker run` command.
    pub fn start(line: &str) -> Self {
        let name = Name::new();
        let mut command = Command::new("docker");
        command.args(["run", "--network", "host", "--name", &name.0]).args(words(line));
        Self { name, run: Run::start(command) }
    }

    /// Runs `docker VERB NAME`.
    #[track_caller]
    pub fn docker(&self, verb: &str) -> String {
        docker(&format!("{verb} {}", self.name.0))
    }

    #[track_caller]
    pub fn exec(&self, line: &str) -> String {
        docker(&format!("exec {} {line}", self.name.0))
    }

    /// Like `exec`, but does not wait.
    pub fn spawn(&self, line: &str) -> Run {
        let mut command = Command::new("docker");
        command.args(["exec", &self.name.0]).args(words(line));
        Run::start(command)
    }
}
