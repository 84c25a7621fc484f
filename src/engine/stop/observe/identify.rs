//! Tells what a process is from its name and arguments.

use crate::engine::stop::decide::programs::{PROGRAMS, Program, Role, Runtime};
use crate::types::{Details, Process, Signal, SignalSet, bare_name, is_shell};
use std::time::Duration;

/// The Go runtime catches nearly every signal, and nothing else catches this many.
const MIN_CAUGHT_BY_GO: u32 = 48;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessKind {
    Shell {
        /// The shell sleeps in `sigsuspend` in its `wait` builtin, but never for a foreground
        /// command.
        waits_in_sigsuspend: bool,
    },
    Known(&'static Program),
    /// `sleep`, with its whole duration.
    Sleep(Duration),
    /// A command that only keeps a container alive: `tail -f`, or a `sleep` of a day or more.
    Idler,
    /// `head`, `grep -q` or the like, which ends its pipeline once it has read enough.
    EndsPipeline,
    Other,
}

impl ProcessKind {
    pub fn of(process: &Process) -> Self {
        let text = String::from_utf8_lossy(&process.details.cmdline);
        // A program that has set its own title has spaces between the words.
        let is_title = !text.trim_end_matches('\0').contains('\0');
        let words = text
            .trim_end_matches('\0')
            .split(|letter| letter == '\0' || (is_title && letter == ' '));
        let words: Vec<&str> = words.filter(|word| !(is_title && word.is_empty())).collect();
        let first = bare_name(words.first().copied().unwrap_or(&process.name));
        let interpreter = interpreter(first);
        let name = interpreter.map_or(first, |runtime| bare_name(script(runtime, &words)));
        // A title may not name the program, but the kernel's name for the process still does.
        let names = [name, bare_name(&process.name)];
        if matches!(interpreter, None | Some(Runtime::Busybox))
            && let Some(kind) = utility(names, &words)
        {
            return kind;
        }
        let runtime = match interpreter {
            None if is_go(&process.details) => Some(Runtime::Go),
            other => other,
        };
        let known = PROGRAMS.iter().find(|program| {
            names.iter().any(|name| program.names.contains(name))
                && (runtime.is_none() || runtime == program.runtime)
                && has_handlers_of(program, &process.details)
                && has_words_of(program, &words)
        });
        known.map_or(Self::Other, Self::Known)
    }

    pub fn is_shell(self) -> bool {
        matches!(self, Self::Shell { .. })
    }

    pub fn program(self) -> Option<&'static Program> {
        match self {
            Self::Known(program) => Some(program),
            _ => None,
        }
    }

    pub fn role(self) -> Option<Role> {
        self.program().map(|program| program.role)
    }

    pub fn has(self, property: fn(&Program) -> bool) -> bool {
        self.program().is_some_and(property)
    }
}

/// Whether the process is a known program. With no signal masks read, this goes by the name alone.
pub fn is_known_program(process: &Process) -> bool {
    ProcessKind::of(process).program().is_some()
}

pub fn is_shell_process(process: &Process) -> bool {
    ProcessKind::of(process).is_shell()
}

fn is_go(details: &Details) -> bool {
    details.caught.is_some_and(|SignalSet(bits)| bits.count_ones() >= MIN_CAUGHT_BY_GO)
}

/// Whether a process takes the signals that `program` would.
fn has_handlers_of(program: &Program, details: &Details) -> bool {
    let takes =
        |own: Signal| own == Signal::TERM || details.catches(own) || details.blocked.contains(own);
    let surely_catches = |signal| details.caught.is_some_and(|caught| caught.contains(signal));
    program.signal.is_none_or(takes) && program.required_handler.is_none_or(surely_catches)
}

/// Whether `words` has one of the words that `program` requires, if it requires any.
fn has_words_of(program: &Program, words: &[&str]) -> bool {
    let has_word = |required: &str| {
        words
            .iter()
            .any(|word| bare_name(word) == required || word.starts_with(&format!("{required}:")))
    };
    program.required_words.is_empty() || program.required_words.iter().copied().any(has_word)
}

fn interpreter(name: &str) -> Option<Runtime> {
    Some(match name {
        "bun" => Runtime::Bun,
        "busybox" => Runtime::Busybox,
        "java" => Runtime::Java,
        "node" | "nodejs" => Runtime::Node,
        "python" | "pypy" => Runtime::Python,
        "ruby" => Runtime::Ruby,
        "perl" | "php" | "deno" | "lua" => Runtime::Other,
        _ => return None,
    })
}

/// The script, module or class that an interpreter runs. Empty if it runs none.
fn script<'a>(interpreter: Runtime, words: &[&'a str]) -> &'a str {
    // The letters that take no value, the options whose value is the next word, and those whose
    // value is code.
    let (switches, with_value, with_code) = match interpreter {
        Runtime::Python => ("bBdEiIOPqsSuvx", "-W -X --check-hash-based-pycs", "-c"),
        Runtime::Ruby => ("acdlnpsSUvwy", "-r -I -C -E --enable --disable --encoding", "-e"),
        Runtime::Node => (
            "",
            "-r -C --require --import --loader --conditions --env-file --title",
            "-e -p --eval --print",
        ),
        Runtime::Java => (
            "",
            "-cp -classpath --class-path --module-path --add-opens --add-exports --add-modules",
            "-jar",
        ),
        Runtime::Bun => return if runs_package_script(words) { "bun run" } else { "" },
        Runtime::Busybox | Runtime::Go | Runtime::Other => ("", "", ""),
    };
    let mut words = words.iter().skip(1);
    while let Some(word) = words.next() {
        // Switches may be clustered before an option, as in `ruby -wr time`.
        let clustered = word
            .strip_prefix('-')
            .map(|letters| letters.trim_start_matches(|letter| switches.contains(letter)));
        let is_option = |option: &str| {
            *word == option || (option.len() == 2 && clustered == Some(&option[1..]))
        };
        if !word.starts_with('-') {
            return word;
        } else if with_code.split_whitespace().any(is_option) {
            break;
        } else if with_value.split_whitespace().any(is_option) {
            words.next();
        } else if let Some(module) = word.strip_prefix("-m").filter(|name| !name.is_empty())
            && interpreter == Runtime::Python
        {
            return module;
        }
    }
    ""
}

/// Bun runs a file by itself, and a package's script as a child.
fn runs_package_script(words: &[&str]) -> bool {
    let is_code = |word: &&str| match word.rsplit_once('.') {
        Some((_, extension)) => {
            ["js", "ts", "mjs", "mts", "cjs", "cts", "jsx", "tsx"].contains(&extension)
        }
        None => ["-e", "--eval"].contains(word),
    };
    words.len() > 1 && !words.iter().any(is_code)
}

/// The limit that `timeout` was given.
pub fn timeout_of(process: &Process) -> Option<Duration> {
    if process.name != "timeout" {
        return None;
    }
    let text = String::from_utf8_lossy(&process.details.cmdline);
    let words = Vec::from_iter(text.split('\0'));
    // The limit is the first word that is neither an option nor an option's value.
    let is_operand = |pair: &&[&str]| {
        !pair[1].starts_with('-') && !["-s", "-k", "--signal", "--kill-after"].contains(&pair[0])
    };
    match sleep(&words.windows(2).find(is_operand)?[1..]) {
        ProcessKind::Sleep(limit) if !limit.is_zero() => Some(limit),
        _ => None,
    }
}

/// Shells, and the few tools that scripts use to wait.
fn utility(names: [&str; 2], words: &[&str]) -> Option<ProcessKind> {
    let has_option = |letters: &[char], longs: &[&str]| {
        words.iter().any(|word| match word.strip_prefix("--") {
            Some(long) => longs.iter().any(|name| long.starts_with(name)),
            None => word.starts_with('-') && word.contains(letters),
        })
    };
    Some(match names {
        [name, _] if is_shell(name) => {
            ProcessKind::Shell { waits_in_sigsuspend: matches!(name, "sh" | "ash" | "dash") }
        }
        ["sleep", _] | [_, "sleep"] => sleep(words),
        ["tail", _] | [_, "tail"]
            if has_option(&['f', 'F'], &["follow"]) && !has_option(&[], &["pid"]) =>
        {
            ProcessKind::Idler
        }
        ["sed", _]
            if words
                .iter()
                .any(|word| word.trim_end_matches(['}', ';', ' ']).ends_with(['q', 'Q'])) =>
        {
            ProcessKind::EndsPipeline
        }
        ["awk" | "gawk" | "mawk", _] if words.iter().any(|word| word.contains("exit")) => {
            ProcessKind::EndsPipeline
        }
        ["head", _] => ProcessKind::EndsPipeline,
        ["grep", _] if has_option(&['q', 'm'], &["quiet", "max-count"]) => {
            ProcessKind::EndsPipeline
        }
        _ => return None,
    })
}

/// One argument of `sleep`: a floating-point number with an optional unit. Any other word is zero.
fn seconds(word: &str) -> f64 {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', DAY.as_secs_f64())];
    let with_unit =
        units.into_iter().find_map(|(suffix, unit)| Some((word.strip_suffix(suffix)?, unit)));
    let (number, unit) = with_unit.unwrap_or((word, 1.0));

    let hex = number.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
    let count = match hex {
        Some(count) => f64::from(count),
        None => number.trim_start().replace(',', ".").parse().unwrap_or(0.0),
    };
    count.max(0.0) * unit
}

/// `sleep` adds up its arguments.
fn sleep(words: &[&str]) -> ProcessKind {
    match Duration::try_from_secs_f64(words.iter().copied().map(seconds).sum()) {
        Ok(length) if length < DAY => ProcessKind::Sleep(length),
        _ => ProcessKind::Idler,
    }
}

/// Whether a PostgreSQL backend's client is idle. `None` if the process serves no client.
pub fn is_idle_client(backend: &Process) -> Option<bool> {
    let title = String::from_utf8_lossy(&backend.details.cmdline);
    let title = title.trim_end_matches(['\0', ' ']);
    let has_peer = title.contains(" [local]") || title.split(' ').any(|word| word.ends_with(')'));
    let is_replica = title.contains(" walsender ") && !title.contains(" sending backup");
    // The title of a process that is waiting for the disk is not read, so it counts as busy.
    let serves_client = title.is_empty() || (has_peer && !is_replica);
    if serves_client { Some(title.ends_with(" idle")) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(name: &str, arguments: &str) -> Process {
        let mut process = Process { name: name.into(), ..Process::default() };
        process.details.cmdline = arguments.replace('|', "\0").into();
        process
    }

    #[test]
    fn programs_are_known_however_they_were_started() {
        for (name, arguments, title) in [
            ("nginx", "nginx: master process /usr/sbin/nginx -g daemon off;|||", "nginx"),
            ("php-fpm8.2", "php-fpm: master process (/etc/php-fpm.conf)", "php-fpm"),
            ("apache2", "/usr/sbin/apache2|-DFOREGROUND|", "Apache httpd"),
            ("uwsgi", "uWSGI master||", "uWSGI"),
            ("python3", "/usr/bin/python3.11|-u|-m|gunicorn|web:app|", "gunicorn"),
            ("celery", "python|/usr/bin/celery|-A|tasks|worker|", "Celery"),
            ("[celeryd: celer", "[celeryd: celery@a:MainProcess] -active- (worker)", "Celery"),
            ("rq:worker:1", "rq:worker:1: Listening on default", "RQ"),
            ("bundle", "puma 6.4.2 (tcp://0.0.0.0:3000) [app]", "Puma"),
            ("ruby", "resque-2.6.0: Waiting for mail", "Resque"),
            (
                "java",
                "/opt/java/bin/java|-Da=b c|org.apache.catalina.startup.Bootstrap|start|",
                "Tomcat",
            ),
            ("npm start", "npm start||", "npm"),
            ("node", "node|/opt/yarn/bin/yarn.js|start|", "yarn"),
            ("busybox", "busybox|crond|-f|", "cron"),
            ("postgres", "", "PostgreSQL"),
            ("ruby", "ruby|-r|json|-I|lib|/usr/bin/sidekiq|", "Sidekiq"),
            ("python3", "python3|-W|ignore|-mgunicorn|web:app|", "gunicorn"),
            ("ruby", "ruby|-r|time|app.rb|", ""),
            ("ruby", "ruby|-r|puma|app.rb|", ""),
            ("ruby", "ruby|-wr|puma|app.rb|", ""),
            ("ruby", "ruby|-e|puma|", ""),
            ("ruby", "ruby|-wwwI|unicorn|app.rb|", ""),
            ("ruby", "ruby|-Ke|bin/unicorn|", "Unicorn"),
            ("ruby", "ruby|-I||bin/unicorn|", "Unicorn"),
            ("node", "node|--require|npm|app.js|", ""),
            ("node", "node|cron|", ""),
            ("bun", "bun|run|start|", "bun run"),
            ("bun", "bun|run|--cwd|/app|start|", "bun run"),
            ("bun", "bun|run|server.ts|", ""),
            ("run", "./run|", ""),
            ("busybox", "busybox|httpd|-f|", ""),
            ("python3", "python3|-m|envoy|", ""),
            ("time", "/usr/bin/python3|/app/time|", ""),
            ("time", "/usr/bin/perl|/app/time|", ""),
            ("celery", "python|/usr/bin/celery|call|task|", ""),
            ("java", "java|-jar|app.jar|start|", ""),
            ("grep", "grep|nginx|", ""),
            ("nginx", "/bin/sh|/usr/local/bin/nginx|", ""),
        ] {
            let found = ProcessKind::of(&process(name, arguments)).program();
            assert_eq!(found.map_or("", |program| program.title), title, "{arguments}");
        }
    }

    #[test]
    fn a_name_alone_makes_no_known_program() {
        let kind = |caught| {
            let mut process = process("httpd", "httpd|");
            process.details.caught = Some(caught);
            ProcessKind::of(&process)
        };
        let term = SignalSet::EMPTY.with(Signal::TERM);
        assert_eq!(kind(term), ProcessKind::Other);
        let caught_by_go = SignalSet(0xffff_fffd_7fc1_feff);
        assert_eq!(kind(caught_by_go), ProcessKind::Other);
        assert!(kind(term.with(Signal::WINCH)).program().is_some());
    }

    #[test]
    fn shells_and_idlers_are_known_however_they_were_started() {
        let sleep = |millis| ProcessKind::Sleep(Duration::from_millis(millis));
        let shell = |waits_in_sigsuspend| ProcessKind::Shell { waits_in_sigsuspend };
        for (arguments, kind) in [
            ("sh|-c|x|", shell(true)),
            ("/bin/busybox|ash|", shell(true)),
            ("-zsh|", shell(false)),
            ("/bin/ksh93|./run|", shell(false)),
            ("ssh|", ProcessKind::Other),
            ("/bin/sh/server|", ProcessKind::Other),
            ("sleep|0.5|", sleep(500)),
            ("sleep|0.5m|", sleep(30_000)),
            ("sleep|.25h|", sleep(900_000)),
            ("sleep|0x20| 1|", sleep(33_000)),
            ("sleep|1e2|", sleep(100_000)),
            ("sleep|0,5m|", sleep(30_000)),
            ("sleep|1.5d|", ProcessKind::Idler),
            ("sleep|INF|", ProcessKind::Idler),
            ("python3|-m|sleep|60|", ProcessKind::Other),
            ("node|sh|", ProcessKind::Other),
            ("sleep|1h|2m|3.5s|", sleep(3_723_500)),
            ("sleep|1d|", ProcessKind::Idler),
            ("sleep|99999999999|", ProcessKind::Idler),
            ("busybox|sleep|infinity|", ProcessKind::Idler),
            ("tail|-qF|log|", ProcessKind::Idler),
            ("tail|--follow=name|log|", ProcessKind::Idler),
            ("tail|-n|5|file|", ProcessKind::Other),
            ("tail|-f|log|--pid=7|", ProcessKind::Other),
            ("grep|-m1|done|", ProcessKind::EndsPipeline),
            ("sed|/done/q|", ProcessKind::EndsPipeline),
            ("sed|s/^/log: /|", ProcessKind::Other),
            ("grep|-v|noise|", ProcessKind::Other),
        ] {
            assert_eq!(ProcessKind::of(&process("a", arguments)), kind, "{arguments}");
        }
    }

    #[test]
    fn only_a_client_that_is_between_transactions_is_idle() {
        for (title, expected) in [
            ("postgres: app db [local] idle||", Some(true)),
            ("postgres: 15/main: app db 10.0.0.1(4480) idle ", Some(true)),
            ("postgres: app db 10.0.0.1(4480) idle in transaction", Some(false)),
            ("postgres: app db [local] SELECT", Some(false)),
            ("postgres: walsender app 10.0.0.1(4480) sending backup", Some(false)),
            ("postgres: walsender app 10.0.0.1(4480) streaming 0/1", None),
            ("postgres: checkpointer ", None),
            ("", Some(false)),
        ] {
            assert_eq!(is_idle_client(&process("postgres", title)), expected, "{title}");
        }
    }
}
