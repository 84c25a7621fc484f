//! The options, defined once for the parser, `--help`, the man page and the completions.

use clap::{Arg, ArgAction, Command, ValueHint, value_parser};
use std::ffi::OsString;

/// What follows an option's name.
#[derive(Clone, Copy)]
pub enum Takes {
    Nothing,
    /// Nothing, and it may be repeated.
    Count,
    /// The value's name, and a good value for error messages.
    One(&'static str, &'static str),
    Many(&'static str, &'static str),
}

pub struct Opt {
    pub long: &'static str,
    pub short: Option<char>,
    pub takes: Takes,
    pub help: &'static str,
}

impl Opt {
    pub fn example(&self) -> &'static str {
        match self.takes {
            Takes::Nothing => "true",
            Takes::Count => "2",
            Takes::One(_, example) | Takes::Many(_, example) => example,
        }
    }

    /// Options that do something other than supervise have none: it would replace every run.
    pub fn variable(&self) -> Option<String> {
        let name = self.long.to_ascii_uppercase().replace("-", "_");
        let tasks = [
            &PROBE, &EXPLAIN, &HELP, &VERSION, &STATUS, &JSON, &RESTART, &SIGNAL, &PID,
        ];
        (tasks.iter().all(|task| task.long != self.long)).then(|| format!("LAMEDUCK_{name}"))
    }
}

/// Declares a static for each option, and `SECTIONS`, which lists them under their headings.
macro_rules! options {
    ($($heading:literal { $($name:ident $long:literal $($short:literal)?, $takes:expr, $help:literal;)* })*) => {
        $($(pub static $name: Opt = Opt {
            long: $long,
            short: options!(@short $($short)?),
            takes: $takes,
            help: $help,
        };)*)*
        pub static SECTIONS: &[(&str, &[&Opt])] = &[$(($heading, &[$(&$name),*])),*];
    };
    (@short) => { None };
    (@short $short:literal) => { Some($short) };
}

use Takes::{Count, Many, Nothing, One};

options! {
    "Most used" {
        GRACE "grace", One("DURATION", "30s"),
            "The platform's own limit. Refuse to start unless every step fits in\n\
             it with 1s to spare. The shutdown timeout defaults to what is left";
        PRE_STOP_DELAY "pre-stop-delay", One("DURATION", "5s"),
            "Keep the command running, unsignalled, this long after a stop\n\
             request, so that load balancers can catch up. Default: 0s";
        HEALTH_LISTEN "health-listen", One("[IP]:PORT", ":8081"),
            "Serve /readyz and /livez over HTTP. :PORT is every address";
        DRAIN "drain", Nothing,
            "After the delay, hold the stop signal until the command has no\n\
             request in flight. Idle connections do not count";
        USER "user", One("USER[:GROUP]", "65534:65534"),
            "Run the command, the hooks and by default the services as this user";
        CONFIG "config", Many("FILE", "/etc/lameduck.toml"),
            "Run the services in this TOML file, or in a folder's *.toml, beside\n\
             the command or without one. Repeatable";
        STATUS "status", Nothing,
            "Ask a running lameduck for each service's state, and what a stop\n\
             would do to each process";
    }
    "Stopping" {
        SHUTDOWN_TIMEOUT "shutdown-timeout", One("DURATION|none", "30s"),
            "Time from the stop signal to SIGKILL. 0 kills at once. Default: 25s";
        STOP_ON "stop-on", One("SIGNAL,...|none", "TERM,INT"),
            "Signals that request a stop. All others are forwarded.\n\
             Default: TERM, INT, the --stop-signal, and a known program's own";
        STOP_SIGNAL "stop-signal", One("SIGNAL", "QUIT"),
            "What the command is sent. Default: a known program's own signal,\n\
             or else the one that was received";
        SECOND_SIGNAL "second-signal", One("force|ignore", "ignore"),
            "What a second request does, 100ms or more after the first.\n\
             Default: force, which kills everything and exits 2. A repeat of the\n\
             same signal is ignored under Kubernetes and on Heroku";
        WHOLE_GROUP "whole-group" 'g', Nothing,
            "Send every signal to the command's whole process group at once";
        SINGLE_CHILD "single-child" 'c', Nothing,
            "Send every signal to the command alone, not to its process group";
        WAIT_ALL "wait-all", Nothing,
            "Keep running while the command has descendants, for programs that\n\
             daemonise";
        BATCH "batch", Nothing,
            "Exit 128+N if the stop signal ends the command, even one that listens";
    }
    "Readiness and draining" {
        READY_FILE "ready-file", One("PATH", "/tmp/ready"),
            "Keep an empty file at PATH exactly while ready";
        READY_CHECK "ready-check", One("CHECK", "tcp:8080"),
            "Be ready only while CHECK passes: tcp:PORT, tcp:IP:PORT,\n\
             http://IP:PORT/path, exec:COMMAND or notify";
        LIVE_CHECK "live-check", One("CHECK", "tcp:8080"),
            "Stop the command once CHECK has failed three times in a row";
        READY_INTERVAL "ready-interval", One("DURATION", "1s"),
            "Time between checks once one has passed. Default: 1s";
        PROBE "probe", One("CHECK", "http://localhost:8081/readyz"),
            "Run CHECK once and exit 0 or 1: a HEALTHCHECK without curl";
        DRAIN_PORT "drain-port", Many("PORT", "8080"),
            "Hold the stop signal until no connection at all to this local port\n\
             is open. Repeatable";
        DRAIN_TIMEOUT "drain-timeout", One("DURATION", "10s"),
            "The longest that a drain waits. Default: 10s";
    }
    "Hooks" {
        PRE_STOP "pre-stop", One("COMMAND", "\"deregister --now\""),
            "Run COMMAND, without a shell, when a stop is requested";
        POST_STOP "post-stop", One("COMMAND", "\"flush-metrics --all\""),
            "Run COMMAND, without a shell, after every ending but a forced one,\n\
             with EXIT_CODE set";
        HOOK_TIMEOUT "hook-timeout", One("DURATION", "5s"),
            "Kill a hook after this long. Default: 5s";
    }
    "Talking to a running lameduck" {
        JSON "json", Nothing,
            "Show the --status as JSON";
        RESTART "restart", One("NAME", "worker"),
            "Stop this service and start it again, and wait until it is ready";
        SIGNAL "signal", One("NAME:SIGNAL", "nginx:HUP"),
            "Send SIGNAL to this service, or to \"command\"";
        PID "pid", One("PID", "1"),
            "The lameduck to talk to. Default: 1";
    }
    "Output" {
        EXPLAIN "explain", Nothing,
            "Run nothing: draw the stop's timeline, and print the setting that\n\
             covers it on each platform";
        REPORT "report", One("PATH", "/dev/termination-log"),
            "Keep a JSON account of the stop at PATH";
        LOG_FORMAT "log-format", One("text|json", "json"),
            "The form of the log on standard error. Default: text";
        VERBOSE "verbose" 'v', Count,
            "Log more. Twice, log every signal sent";
        QUIET "quiet" 'q', Nothing,
            "Log only errors";
        HELP "help" 'h', Nothing,
            "Print a summary of the options";
        VERSION "version" 'V', Nothing,
            "Print the version";
    }
    "Terminal and other inits" {
        FOREGROUND "foreground", Nothing,
            "Give the command the terminal from the start, Ctrl-C included";
        OK_EXIT "ok-exit" 'e', Many("CODE", "143"),
            "Exit 0 when the command's code is CODE. Repeatable";
        REWRITE "rewrite" 'r', Many("FROM:TO", "TERM:QUIT"),
            "Send signal TO when FROM is received. A TO of 0 drops it. Repeatable";
        PARENT_DEATH_SIGNAL "parent-death-signal" 'p', One("SIGNAL", "TERM"),
            "Have lameduck receive SIGNAL when its parent dies";
        WARN_ON_REAP "warn-on-reap" 'w', Nothing,
            "Log each orphan that is reaped";
        PAUSE "pause" 'P', Nothing,
            "Run no command: reap orphans until a stop request, then exit 0";
        SUBREAPER "subreaper" 's', Nothing,
            "Accepted for tini's sake. lameduck always adopts orphans";
    }
}

pub fn all() -> impl Iterator<Item = &'static Opt> {
    SECTIONS.iter().flat_map(|section| section.1).copied()
}

pub const COMMAND: &str = "COMMAND";

/// The command line. clap checks only its shape: values are read later, the same way for flags
/// and variables.
pub fn definition(is_wanted: &dyn Fn(&Opt) -> bool) -> Command {
    let command = Arg::new(COMMAND)
        .help("The program to run, and its arguments")
        .num_args(1..)
        .trailing_var_arg(true)
        .value_hint(ValueHint::CommandWithArguments)
        .value_parser(value_parser!(OsString));
    let under_heading = |&(heading, options): &(&'static str, &'static [&'static Opt])| {
        options
            .iter()
            .filter(|option| is_wanted(option))
            .map(move |option| argument(option).help_heading(heading))
    };
    Command::new("lameduck")
        .about("run a command as PID 1 and stop it gracefully")
        .disable_help_flag(true)
        .args_override_self(true)
        .arg(command)
        .args(SECTIONS.iter().flat_map(under_heading))
}

fn argument(option: &'static Opt) -> Arg {
    let argument = Arg::new(option.long)
        .long(option.long)
        .short(option.short)
        .help(option.help);
    let (action, name) = match option.takes {
        Nothing => return argument.action(ArgAction::SetTrue),
        Count => return argument.action(ArgAction::Count),
        One(name, _) => (ArgAction::Set, name),
        Many(name, _) => (ArgAction::Append, name),
    };
    let is_path = matches!(name, "PATH" | "FILE");
    argument
        .action(action)
        .value_name(name)
        .value_hint(if is_path {
            ValueHint::FilePath
        } else {
            ValueHint::Other
        })
        // `-5` or `-TERM` then gets the error for a bad value. Free text must not swallow a flag.
        .allow_hyphen_values(!is_path && name != "COMMAND")
        .value_parser(value_parser!(OsString))
}
