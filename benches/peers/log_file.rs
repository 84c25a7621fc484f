//! How fast a service's lines get into a rotated file.

use crate::figures::{heading, take_turns};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::{Scratch, eventually};
use crate::{supervisor, table};
use std::time::Instant;

/// As in `c/lines.c`.
const WIDTH: u64 = 80;

pub fn table(programs: &Programs) {
    let producer = programs.compile("lines");
    let names = ["lameduck", "supervisord", "cat"];
    let title = "Thousands of lines a second, to a file";
    heading(&[&[title], &names[..], &["Ratio to supervisord", "Ratio to cat"]].concat());
    for (title, count, size) in
        [("A write for each line", 1_000_000, WIDTH), ("Writes of 4 KiB", 3_000_000, 4096)]
    {
        let command = format!("{producer:?} {count} {size}");
        let figures = take_turns(&names, 5, |&name| {
            let folder = Scratch::new();
            let log = folder.path("bin/log").display().to_string();
            let _stage = match name {
                "lameduck" => supervisor::lameduck(programs, &command, 1, |_| {
                    format!("output = {{ file = '{log}', max-size = '10MB', backups = 99 }}")
                }),
                "supervisord" => supervisor::supervisord_with(
                    &command,
                    1,
                    &format!(
                        "stdout_logfile={log}\nstdout_logfile_maxbytes=10MB\nstdout_logfile_backups=99"
                    ),
                ),
                // It never rotates, and shows the limit that the writer and its pipe set.
                _ => Stage::start(Scratch::new(), &format!("sh -c '{command} | cat > {log}'")),
            };
            let written = || -> u64 {
                let files = std::fs::read_dir(folder.path("bin")).unwrap();
                files.filter_map(|it| Some(it.ok()?.metadata().ok()?.len())).sum()
            };
            eventually("the first line is written", || written() > 0);
            let began = Instant::now();
            eventually("the last line is written", || written() == count * WIDTH);
            count as f64 / began.elapsed().as_secs_f64() / 1e3
        });
        table::row(title, &figures, &figures[1..]);
    }
}
