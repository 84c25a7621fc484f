//! `--help`. clap's renderer would add a tenth to the binary, mostly for subcommands.

use super::options::{SECTIONS, Takes};
use std::fmt::Write;

const OPENING: &str = "\
lameduck runs a command, forwards signals to it, and reaps zombies. On SIGTERM
or SIGINT it stops the command gracefully, skipping steps that are not set:

  not ready > pre-stop hook > delay > drain > stop signal > timeout > SIGKILL

Usage: lameduck [OPTIONS] [--] COMMAND [ARG]...

Examples:
  lameduck -- node server.js
  lameduck --grace 10s --user app -- ./entrypoint.sh
";

const CLOSING: &str = "
Values:
  DURATION  30 (seconds), 0.5, 500ms, 1m30s
  SIGNAL    TERM, sigterm, 15, RTMIN+3

Variables:
  Each setting has a variable, which its flag beats:
  LAMEDUCK_GRACE=8s, LAMEDUCK_DRAIN=true

Exit status:
  0         the command stopped cleanly when asked
  1         a hook, a service, a probe or an order failed
  2         a second request forced the exit
  137       the shutdown timeout ran out
  125       lameduck's own error; nothing was started
  126, 127  the command cannot be run, or was not found
  other     the command's own code, or 128+N if signal N killed it
";

pub fn text() -> String {
    let mut text = String::from(OPENING);
    for (heading, options) in SECTIONS {
        let _ = write!(text, "\n{heading}:\n");
        for option in *options {
            let short = option.short.map(|letter| format!("-{letter}, "));
            let _ = write!(text, "  {}--{}", short.unwrap_or_default(), option.long);
            if let Takes::One(value, _) | Takes::Many(value, _) = option.takes {
                let _ = write!(text, " {value}");
            }
            for line in option.help.lines() {
                let _ = write!(text, "\n      {line}");
            }
            text.push('\n');
        }
    }
    text + CLOSING
}
