//! Measures the static binary beside Debian's tini, dumb-init and catatonit. The inits take turns
//! within each figure, so that a noisy moment falls on all of them.
//!
//!     packaging/build.sh static && cargo bench --bench peers

mod figures;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use figures::{cpu_time, exit_watch, median, micros, take_turns};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use support::programs::{ROOT, STATIC_ACTOR, output_of, words};
use support::{Scratch, eventually, processes};

const ORPHANS: u32 = 2000;

struct Init {
    name: &'static str,
    program: PathBuf,
    /// tini warns unless it is PID 1 or told to adopt orphans.
    options: &'static [&'static str],
    is_static: bool,
}

/// An init that is running the actor, with the actor's output.
struct Running {
    child: Child,
    pid: i32,
    output: BufReader<ChildStdout>,
}

impl Init {
    fn command(&self, prefix: &[&str], options: &[&str]) -> Command {
        let mut command = Command::new(prefix.first().map_or(self.program.as_path(), Path::new));
        if let Some(rest) = prefix.get(1..) {
            command.args(rest).arg(&self.program);
        }
        command
            .args(self.options)
            .args(options)
            .arg("--")
            .env_clear()
            .stdin(Stdio::null());
        command
    }

    /// As PID 1, since dumb-init adopts orphans nowhere else.
    fn run(&self, options: &[&str], script: &str) -> Running {
        let namespace = [
            "/usr/bin/unshare",
            "--user",
            "--map-root-user",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ];
        let mut command = self.command(&namespace, options);
        let mut child = command
            .arg(&*STATIC_ACTOR)
            .args(words(script))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        let pid = processes::descendants(child.id() as i32)[0];
        eventually("the init sleeps", || processes::state(pid) == Some('S'));
        Running { child, pid, output }
    }
}

impl Running {
    fn await_line(&mut self) {
        assert_ne!(self.output.read_line(&mut String::new()).unwrap(), 0);
    }

    fn signal(&self, signal: i32) {
        // SAFETY: no memory is involved.
        unsafe { libc::kill(self.pid, signal) };
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        processes::kill_tree(&mut self.child);
    }
}

fn memory_kib(inits: &[Init], field: &str) -> Vec<f64> {
    take_turns(inits, 21, |init| {
        let mut running = init.run(&[], "catch:USR1 up hang");
        running.signal(libc::SIGUSR1);
        running.await_line();
        // Counted from the page tables. The figure in `status` is an estimate.
        processes::figure_in(running.pid, "smaps_rollup", field) as f64
    })
}

fn start_to_exit(inits: &[Init]) -> Vec<f64> {
    let scratch = Scratch::new();
    scratch.write("true.c", "int main(void) { return 0; }\n");
    output_of(
        Command::new("musl-gcc")
            .args(["-static", "-o", "true", "true.c"])
            .current_dir(scratch.path("")),
    );
    take_turns(inits, 3000, |init| {
        let mut command = init.command(&[], &[]);
        command.arg(scratch.path("true"));
        let began = Instant::now();
        assert!(command.status().unwrap().success());
        micros(began.elapsed())
    })
}

/// Where the scheduler puts a process decides much of this, so each turn starts afresh.
fn signal_to_reply(inits: &[Init]) -> Vec<f64> {
    take_turns(inits, 101, |init| {
        let mut running = init.run(&[], "catch:USR1 up hang");
        let round_trip = |_| {
            let began = Instant::now();
            running.signal(libc::SIGUSR1);
            running.await_line();
            micros(began.elapsed())
        };
        median((0..500).map(round_trip).collect())
    })
}

fn cpu_per_orphan(inits: &[Init]) -> Vec<f64> {
    take_turns(inits, 15, |init| {
        let mut running = init.run(
            &[],
            &format!("catch:USR1 up await:USR1 orphans:{ORPHANS} say:done hang"),
        );
        let before = cpu_time(running.pid);
        running.signal(libc::SIGUSR1);
        (0..2).for_each(|_| running.await_line());
        eventually("all are reaped", || {
            processes::descendants(running.pid).len() == 1
        });
        micros(cpu_time(running.pid) - before) / f64::from(ORPHANS)
    })
}

fn idle_wake_ups(inits: &[Init]) -> Vec<f64> {
    let running: Vec<Running> = inits.iter().map(|init| init.run(&[], "up hang")).collect();
    let count = || {
        running
            .iter()
            .map(|running| processes::wake_ups(running.pid))
            .collect::<Vec<_>>()
    };
    let before = count();
    std::thread::sleep(Duration::from_secs(10));
    count()
        .iter()
        .zip(before)
        .map(|(after, before)| (after - before) as f64)
        .collect()
}

/// From the stop request to the end of the command's output, less the timeout.
fn sigkill_lateness(lameduck: &Init) -> f64 {
    let timeout = Duration::from_secs(1);
    let once = |_| {
        let mut running = lameduck.run(
            &["--quiet", "--shutdown-timeout", "1"],
            "ignore:TERM up hang",
        );
        let command = processes::descendants(running.pid)[0];
        let ended = exit_watch(command);
        let began = Instant::now();
        running.signal(libc::SIGTERM);
        let late = ended() - began - timeout;
        running.output.read_to_end(&mut Vec::new()).unwrap();
        micros(late)
    };
    median((0..11).map(once).collect())
}

fn exit_delay(lameduck: &Init) -> f64 {
    let once = |_| {
        let script = "catch:TERM [ up await:TERM sleep:20 say:last ] await:TERM";
        let mut running = lameduck.run(&["--quiet"], script);
        let ended = exit_watch(running.pid);
        running.signal(libc::SIGTERM);
        (0..3).for_each(|_| running.await_line());
        let last_words = Instant::now();
        micros(ended() - last_words)
    };
    median((0..51).map(once).collect())
}

fn row(title: &str, figures: &[f64], counts: impl Fn(usize) -> bool) {
    let best = (1..figures.len())
        .filter(|&peer| counts(peer))
        .map(|peer| figures[peer])
        .fold(f64::MAX, f64::min);
    let ratio = if best > 0.0 {
        format!("{:.2}x", figures[0] / best)
    } else {
        "".into()
    };
    let cell = |figure: &f64| {
        format!(
            "{figure:.*}",
            usize::from(figure.fract() != 0.0 && *figure < 100.0)
        )
    };
    println!(
        "| {title} | {} | {ratio} |",
        figures.iter().map(cell).collect::<Vec<_>>().join(" | ")
    );
}

fn main() {
    let built = Path::new(ROOT).join("dist/lameduck-linux-x86_64");
    assert!(built.exists(), "run `packaging/build.sh static` first");
    // All are copied alike: how a file came into the page cache changes the cost of mapping it.
    let copies = Scratch::new();
    let init = |name, program: &Path, options, is_static| {
        output_of(Command::new("cp").arg(program).arg(copies.path(name)));
        Init {
            name,
            program: copies.path(name),
            options,
            is_static,
        }
    };
    let inits = [
        init("lameduck", &built, &[], true),
        init(
            "tini-static",
            Path::new("/usr/bin/tini-static"),
            &["-s"],
            true,
        ),
        init("dumb-init", Path::new("/usr/bin/dumb-init"), &[], false),
        init("catatonit", Path::new("/usr/bin/catatonit"), &[], true),
    ];
    let names = inits.each_ref().map(|init| init.name).join(" | ");
    println!("| Figure | {names} | Ratio to the best peer |\n|---|---|---|---|---|---|");
    let sizes = inits
        .each_ref()
        .map(|init| (init.program.metadata().unwrap().len() as f64 / 1024.0).round());
    row("File size, KiB", &sizes, |peer| inits[peer].is_static);
    row("Resident memory, KiB", &memory_kib(&inits, "Rss"), |_| true);
    row("Of that, private", &memory_kib(&inits, "Anonymous"), |_| {
        true
    });
    row("Start to exit, µs", &start_to_exit(&inits), |_| true);
    row("Signal in to reply, µs", &signal_to_reply(&inits), |_| {
        true
    });
    row("CPU for each orphan, µs", &cpu_per_orphan(&inits), |_| {
        true
    });
    row(
        "Wake-ups in 10 idle seconds",
        &idle_wake_ups(&inits),
        |_| true,
    );
    println!(
        "\nFrom the deadline to the command's death: {:.0} µs",
        sigkill_lateness(&inits[0])
    );
    println!(
        "From the last process's last output to lameduck's exit: {:.0} µs",
        exit_delay(&inits[0])
    );
}
