//! Containers. Most share the host's network, and all their traffic stays on loopback.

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
    _visit: Option<NetworkVisit>,
}

/// For a server that hides its descriptors from root. On the host's network, lameduck would have to
/// take other tests' listeners for its own. The thread that starts it joins its network.
pub const OWN_NETWORK: &str = "--network none";

/// Has the network namespace to go back to.
struct NetworkVisit(std::fs::File);

impl NetworkVisit {
    fn to(name: &Name) -> Self {
        let (home, mut pid) = (std::fs::File::open("/proc/thread-self/ns/net").unwrap(), 0);
        super::eventually("the container runs", || {
            let state = Command::new("docker")
                .args(["inspect", "-f", "{{.State.Pid}}", &name.0])
                .output()
                .unwrap();
            pid = String::from_utf8_lossy(&state.stdout).trim().parse().unwrap_or(0);
            pid > 0
        });
        Self::enter(&std::fs::File::open(format!("/proc/{pid}/ns/net")).unwrap());
        Self(home)
    }

    fn enter(namespace: &std::fs::File) {
        // SAFETY: no memory is involved.
        let result =
            unsafe { libc::setns(std::os::fd::AsRawFd::as_raw_fd(namespace), libc::CLONE_NEWNET) };
        assert_eq!(result, 0);
    }
}

impl Drop for NetworkVisit {
    fn drop(&mut self) {
        Self::enter(&self.0);
    }
}

impl Container {
    /// `line` is the rest of a `docker run` command.
    pub fn start(line: &str) -> Self {
        let name = Name::new();
        let mut command = Command::new("docker");
        let is_apart = line.contains(OWN_NETWORK);
        let network = if is_apart { &[][..] } else { &["--network", "host"] };
        command.arg("run").args(network).args(["--name", &name.0]).args(words(line));
        let run = Run::start(command);
        Self { _visit: is_apart.then(|| NetworkVisit::to(&name)), name, run }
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
