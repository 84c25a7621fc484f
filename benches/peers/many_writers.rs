//! How long a quiet service's line and a health probe take beside 200 services that write without a pause.

use crate::figures::{heading, millis};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::services::script;
use crate::support::{Scratch, http};
use std::io::{BufRead, Write};
use std::time::{Duration, Instant};

const TRIES: usize = 100;

pub fn report(programs: &Programs) {
    let (folder, port) = (Scratch::new(), http::free_port());
    nix::unistd::mkfifo(&folder.path("say"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut say = std::fs::File::options().read(true).write(true).open(folder.path("say")).unwrap();
    let noisy = script("noisy", "exec yes $(printf %079d)", "replicas = 200");
    let quiet = script("quiet", "exec cat say", "phase = 1");
    folder.write("services", format!("[defaults]\noutput = 'prefixed'\n{noisy}{quiet}"));
    let line = format!(
        "{:?} --quiet --config services --health-listen 127.0.0.1:{port}",
        programs.lameduck()
    );
    let mut stage = Stage::start(folder, &line);
    let (sender, heard) = std::sync::mpsc::channel();
    let [mut lines, mut probes] = [Vec::new(), Vec::new()];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut line = Vec::new();
            for _ in 0..=TRIES {
                while !line.starts_with(b"quiet") {
                    line.clear();
                    assert!(stage.output.read_until(b'\n', &mut line).unwrap() > 0);
                }
                line.clear();
                sender.send(Instant::now()).unwrap();
            }
        });
        writeln!(say, "up").unwrap();
        heard.recv().unwrap();
        for _ in 0..TRIES {
            std::thread::sleep(Duration::from_millis(20));
            let began = Instant::now();
            assert_eq!(http::get(port, "/readyz").0, 200);
            let said = Instant::now();
            writeln!(say, "line").unwrap();
            probes.push(said - began);
            lines.push(heard.recv().unwrap() - said);
        }
    });
    heading(&["Beside 200 writers", "Median", "Longest"]);
    for (title, mut times) in [("A quiet service's line", lines), ("A health probe", probes)] {
        times.sort();
        println!(
            "| {title} | {:.1} ms | {:.1} ms |",
            millis(times[TRIES / 2]),
            millis(times[TRIES - 1])
        );
    }
}
