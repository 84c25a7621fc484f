//! Tells what a process is from its name and arguments.

use super::programs::{Interpreter, PROGRAMS, Program, Role};
use crate::types::{Process, bare_name, is_shell};
use std::time::Duration;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Shell {
        /// Its `wait` builtin sleeps in `sigsuspend`, which waiting for a foreground command never does.
        waits_in_sigsuspend: bool,
    },
    Known(&'static Program),
    /// `sleep`, with its whole duration.
    Sleep(Duration),
    /// It only keeps a container alive: `tail -f`, or a `sleep` of a day or more.
    Idler,
    /// `head` or `grep -q`, which ends its pipeline once it has read enough.
    EndsPipeline,
    Other,
}

impl Kind {
    pub fn of(process: &Process) -> Self {
        let text = String::from_utf8_lossy(&process.details.cmdline);
        // A program that has set its own title has spaces between the words.
        let is_title = !text.trim_end_matches('\0').contains('\0');
        let words = text.split(|c| c == '\0' || (is_title && c == ' '));
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let first = bare_name(words.first().copied().unwrap_or(&process.name));
        let interpreter = interpreter(first);
        let name = interpreter.map_or(first, |it| bare_name(script(it, &words)));
        // A title may not name the program, but the kernel's name for the process still does.
        let names = [name, bare_name(&process.name)];
        if interpreter.is_none_or(|it| it == Interpreter::Busybox)
            && let Some(kind) = utility(names, &words)
        {
            return kind;
        }
        let is_it = |program: &&Program| {
            let is_required = |word: &&str| {
                let mut required = program.required_words.iter();
                required.any(|it| bare_name(word) == *it || word.starts_with(&format!("{it}:")))
            };
            names.iter().any(|name| program.names.contains(name))
                && interpreter.is_none_or(|_| interpreter == program.interpreter)
                && (program.required_words.is_empty() || words.iter().any(is_required))
        };
        PROGRAMS.iter().find(is_it).map_or(Self::Other, Self::Known)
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

fn interpreter(name: &str) -> Option<Interpreter> {
    Some(match name {
        "busybox" => Interpreter::Busybox,
        "java" => Interpreter::Java,
        "node" | "nodejs" => Interpreter::Node,
        "python" | "pypy" => Interpreter::Python,
        "ruby" => Interpreter::Ruby,
        "perl" | "php" | "bun" | "deno" | "lua" => Interpreter::Other,
        _ => return None,
    })
}

/// The script, module or class that an interpreter runs. Empty if it runs none.
fn script<'a>(interpreter: Interpreter, words: &[&'a str]) -> &'a str {
    // The options whose value is the next word, and those whose value is code.
    let (with_value, with_code) = match interpreter {
        Interpreter::Python => ("-W -X --check-hash-based-pycs", "-c"),
        Interpreter::Ruby => ("-r -I -C -E --enable --disable --encoding", "-e"),
        Interpreter::Node => (
            "-r -C --require --import --loader --conditions --env-file --title",
            "-e -p --eval --print",
        ),
        Interpreter::Java => (
            "-cp -classpath --class-path --module-path --add-opens --add-exports --add-modules",
            "-jar",
        ),
        Interpreter::Busybox | Interpreter::Other => ("", ""),
    };
    let mut words = words.iter().skip(1);
    while let Some(word) = words.next() {
        // Single letters may be clustered, as in `ruby -wr time`.
        let is_cluster =
            interpreter != Interpreter::Java && word.len() <= 4 && !word.starts_with("--");
        let is = |option: &str| {
            *word == option || (is_cluster && option.len() == 2 && word.ends_with(&option[1..]))
        };
        if !word.starts_with('-') {
            return word;
        } else if with_code.split_whitespace().any(is) {
            break;
        } else if with_value.split_whitespace().any(is) {
            words.next();
        } else if let Some(module) = word.strip_prefix("-m").filter(|it| !it.is_empty())
            && interpreter == Interpreter::Python
        {
            return module;
        }
    }
    ""
}

/// Shells, and the few tools that scripts use to wait.
fn utility(names: [&str; 2], words: &[&str]) -> Option<Kind> {
    let has_option = |letters: &[char], longs: &[&str]| {
        words.iter().any(|word| match word.strip_prefix("--") {
            Some(long) => longs.iter().any(|name| long.starts_with(name)),
            None => word.starts_with('-') && word.contains(letters),
        })
    };
    Some(match names {
        [name, _] if is_shell(name) => {
            Kind::Shell { waits_in_sigsuspend: matches!(name, "sh" | "ash" | "dash") }
        }
        ["sleep", _] | [_, "sleep"] => sleep(words),
        ["tail", _] | [_, "tail"]
            if has_option(&['f', 'F'], &["follow"]) && !has_option(&[], &["pid"]) =>
        {
            Kind::Idler
        }
        ["head", _] => Kind::EndsPipeline,
        ["grep", _] if has_option(&['q', 'm'], &["quiet", "max-count"]) => Kind::EndsPipeline,
        _ => return None,
    })
}

/// `sleep` adds up its arguments. Each is a floating-point number with an optional unit.
fn sleep(words: &[&str]) -> Kind {
    let seconds = |word: &&str| {
        let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', DAY.as_secs_f64())];
        let with_unit =
            units.into_iter().find_map(|(suffix, unit)| Some((word.strip_suffix(suffix)?, unit)));
        let (number, unit) = with_unit.unwrap_or((word, 1.0));
        number.replace(',', ".").parse::<f64>().map_or(0.0, |it| it.max(0.0) * unit)
    };
    match Duration::try_from_secs_f64(words.iter().map(seconds).sum()) {
        Ok(length) if length < DAY => Kind::Sleep(length),
        _ => Kind::Idler,
    }
}

/// Whether a PostgreSQL backend's client is idle. `None` if the process serves no client.
pub fn is_idle_client(backend: &Process) -> Option<bool> {
    let title = String::from_utf8_lossy(&backend.details.cmdline);
    let title = title.trim_end_matches(['\0', ' ']);
    let has_peer = title.contains(" [local]") || title.split(' ').any(|word| word.ends_with(')'));
    let is_replica = title.contains(" walsender ") && !title.contains(" sending backup");
    // The title of a process that is waiting for the disk is not read, so it counts as busy.
    (title.is_empty() || (has_peer && !is_replica)).then(|| title.ends_with(" idle"))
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
            ("node", "node|--require|npm|app.js|", ""),
            ("node", "node|cron|", ""),
            ("python3", "python3|-m|envoy|", ""),
            ("time", "/usr/bin/python3|/app/time|", ""),
            ("time", "/usr/bin/perl|/app/time|", ""),
            ("celery", "python|/usr/bin/celery|call|task|", ""),
            ("java", "java|-jar|app.jar|start|", ""),
            ("grep", "grep|nginx|", ""),
            ("nginx", "/bin/sh|/usr/local/bin/nginx|", ""),
        ] {
            let found = Kind::of(&process(name, arguments)).program();
            assert_eq!(found.map_or("", |program| program.title), title, "{arguments}");
        }
    }

    #[test]
    fn so_are_shells_and_idlers() {
        let sleep = |millis| Kind::Sleep(Duration::from_millis(millis));
        let shell = |waits_in_sigsuspend| Kind::Shell { waits_in_sigsuspend };
        for (arguments, kind) in [
            ("sh|-c|x|", shell(true)),
            ("/bin/busybox|ash|", shell(true)),
            ("-zsh|", shell(false)),
            ("/bin/ksh93|./run|", shell(false)),
            ("ssh|", Kind::Other),
            ("/bin/sh/server|", Kind::Other),
            ("sleep|0.5|", sleep(500)),
            ("sleep|0.5m|", sleep(30_000)),
            ("sleep|.25h|", sleep(900_000)),
            ("sleep|1e2|", sleep(100_000)),
            ("sleep|0,5m|", sleep(30_000)),
            ("sleep|1.5d|", Kind::Idler),
            ("sleep|INF|", Kind::Idler),
            ("python3|-m|sleep|60|", Kind::Other),
            ("node|sh|", Kind::Other),
            ("sleep|1h|2m|3.5s|", sleep(3_723_500)),
            ("sleep|1d|", Kind::Idler),
            ("sleep|99999999999|", Kind::Idler),
            ("busybox|sleep|infinity|", Kind::Idler),
            ("tail|-qF|log|", Kind::Idler),
            ("tail|--follow=name|log|", Kind::Idler),
            ("tail|-n|5|file|", Kind::Other),
            ("tail|-f|log|--pid=7|", Kind::Other),
            ("grep|-m1|done|", Kind::EndsPipeline),
            ("grep|-v|noise|", Kind::Other),
        ] {
            assert_eq!(Kind::of(&process("a", arguments)), kind, "{arguments}");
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
