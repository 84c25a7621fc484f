//! How fast a service's lines get through to a reader on a pipe.

use crate::figures::{heading, take_turns};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::Scratch;
use crate::{supervisor, table};
use std::io::{BufRead, Read};
use std::time::Instant;

/// As in `c/lines.c`.
const WIDTH: usize = 80;
const DIGITS: usize = 10;

pub fn table(programs: &Programs) {
    let producer = programs.compile("lines");
    let names = ["lameduck", "lameduck, plain", "supervisord", "cat"];
    heading(
        &[&["Thousands of lines a second"], &names[..], &["Ratio to supervisord", "Ratio to cat"]]
            .concat(),
    );
    // As a logger writes, and as buffered standard output does, which splits lines.
    for (title, count, size) in
        [("A write for each line", 500_000, WIDTH), ("Writes of 4 KiB", 3_000_000, 4096)]
    {
        let command = format!("{producer:?} {count} {size}");
        let figures = take_turns(&names, 5, |&name| {
            let prefixed = |_| "output = 'prefixed'".into();
            let (stage, prefix) = match name {
                "lameduck" => (supervisor::lameduck(programs, &command, 1, prefixed), "s0 | "),
                "lameduck, plain" => {
                    (supervisor::lameduck(programs, &command, 1, |_| String::new()), "")
                }
                "supervisord" => (supervisor::supervisord(&command, 1), ""),
                _ => (Stage::start(Scratch::new(), &format!("sh -c '{command} | cat'")), ""),
            };
            lines_a_second(stage, prefix, count) / 1e3
        });
        table::row(title, &figures, &figures[2..]);
    }
}

/// From the first byte to the last. Every line must come whole and in order.
fn lines_a_second(mut stage: Stage, prefix: &str, count: u32) -> f64 {
    let mut expected = format!("{prefix}{:.<1$}\n", "0".repeat(DIGITS), WIDTH - 1).into_bytes();
    let mut line = expected.clone();
    stage.output.fill_buf().unwrap();
    let began = Instant::now();
    for number in 0..count {
        stage.output.read_exact(&mut line).unwrap();
        assert!(line == expected, "line {number} is {:?}", String::from_utf8_lossy(&line));
        for digit in expected[prefix.len()..][..DIGITS].iter_mut().rev() {
            *digit = if *digit == b'9' { b'0' } else { *digit + 1 };
            if *digit != b'0' {
                break;
            }
        }
    }
    f64::from(count) / began.elapsed().as_secs_f64()
}
