//! Known programs, as data, and telling what a process is by its name and arguments.

use crate::types::names::{bare_name, is_shell};
use crate::types::process::Process;
use crate::types::signal::Signal;
use std::time::Duration;

#[derive(Debug, PartialEq)]
pub struct Program {
    pub title: &'static str,
    /// Separated by spaces, without any version number.
    names: &'static str,
    /// The signal on which it finishes its work. `None` is the one that everyone gets.
    pub signal: Option<Signal>,
    traits: u8,
}

/// It never ends by itself.
pub const SERVER: u8 = 1;
/// Even its own signal cuts requests, so that is held back until none is in flight.
pub const HELD: u8 = 2;
/// It replaces its standard input, and so looks like a shell's background command.
pub const HIDES_INPUT: u8 = 4;
/// It only runs something else, whose result is the one that counts.
pub const WRAPPER: u8 = 8;
/// It exits 1 as soon as it has passed the signal on.
pub const QUITS_WITH_1: u8 = 16;
/// What it runs are jobs, which are left to finish.
pub const SCHEDULER: u8 = 32;
/// It waits for idle clients too, so INT follows once there are no others.
pub const WAITS_FOR_POOLS: u8 = 64;
/// Its child is asked in its place. `su` would kill that two seconds later, `sudo` would pass on
/// the wrong signal, and the others would die and lose its result.
pub const STANDS_ASIDE: u8 = 128;

impl Program {
    pub fn has(&self, wanted: u8) -> bool {
        self.traits & wanted != 0
    }
}

const fn row(
    title: &'static str,
    names: &'static str,
    signal: Option<Signal>,
    traits: u8,
) -> Program {
    Program {
        title,
        names,
        signal,
        traits,
    }
}

const QUIT: Option<Signal> = Some(Signal::QUIT);
const TERM: Option<Signal> = Some(Signal::TERM);
const INT: Option<Signal> = Some(Signal::INT);

#[rustfmt::skip]
static PROGRAMS: [Program; 25] = [
    row("nginx",         "nginx openresty nginx-debug", QUIT,                SERVER),
    row("Unicorn",       "unicorn unicorn_rails",       QUIT,                SERVER),
    row("Resque",        "resque",                      QUIT,                SERVER),
    row("gitlab-runner", "gitlab-runner",               QUIT,                SERVER),
    row("Apache httpd",  "httpd apache",                Some(Signal::WINCH), SERVER),
    row("HAProxy",       "haproxy",                     Some(Signal::USR1),  SERVER),
    row("lighttpd",      "lighttpd",                    INT,                 SERVER | HIDES_INPUT),
    row("PgBouncer",     "pgbouncer",                   INT,                 SERVER),
    row("PostgreSQL",    "postgres postmaster",         TERM,                SERVER | WAITS_FOR_POOLS),
    row("php-fpm",       "php-fpm",                     QUIT,                SERVER | HELD | HIDES_INPUT),
    row("uWSGI",         "uwsgi uwsgi-core uwsgi_python", INT,               SERVER | HELD | HIDES_INPUT),
    row("Tomcat",        TOMCAT,                        TERM,                SERVER | HELD),
    row("Varnish",       "varnishd",                    TERM,                SERVER | HELD | HIDES_INPUT),
    row("Envoy",         "envoy",                       TERM,                SERVER | HELD),
    row("MySQL",         "mysqld mariadbd",             TERM,                SERVER | HELD | HIDES_INPUT),
    row("gunicorn",      "gunicorn",                    TERM,                SERVER),
    row("Celery",        "celery celeryd",              TERM,                SERVER),
    row("RQ",            "rq rqworker",                 TERM,                SERVER),
    row("Sidekiq",       "sidekiq",                     TERM,                SERVER),
    row("Puma",          "puma",                        TERM,                SERVER),
    row("npm",           "npm npm-cli.js",              TERM,                WRAPPER),
    row("yarn",          "yarn yarn.js yarnpkg",        TERM,                WRAPPER | QUITS_WITH_1),
    row("cron",          "cron crond",                  TERM,                SERVER | SCHEDULER | HIDES_INPUT),
    row("su",            "su runuser",                  None,                WRAPPER | STANDS_ASIDE),
    row("sudo",          "sudo flock time",             None,                WRAPPER | STANDS_ASIDE),
];

const TOMCAT: &str = "org.apache.catalina.startup.Bootstrap";
/// These run the program that their next word names.
const LAUNCHERS: &str = "busybox python pypy ruby node nodejs";
/// Celery and RQ are also the tools that talk to their workers.
const WORKER_WORDS: &str = "worker worker-pool beat rqworker celeryd";
const A_DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// With whether its `wait` sleeps in `sigsuspend`, and a foreground command never does.
    Shell {
        waits_apart: bool,
    },
    Known(&'static Program),
    /// `sleep`, for this long in all.
    Sleep(Duration),
    /// `tail -f`, or a `sleep` of a day or more.
    Idler,
    /// `head` or `grep -q`, which ends a pipeline once it has seen enough.
    Seeker,
    Other,
}

impl Kind {
    pub fn of(process: &Process) -> Self {
        let text = String::from_utf8_lossy(&process.details.cmdline);
        // A program that has retitled itself has spaces between its words.
        let separator = if text.trim_end_matches('\0').contains('\0') {
            '\0'
        } else {
            ' '
        };
        let words: Vec<&str> = text
            .split(['\0', separator])
            .filter(|it| !it.is_empty())
            .collect();
        let first = bare_name(words.first().copied().unwrap_or(&process.name));
        let launched = words.iter().skip(1).find(|word| !word.starts_with('-'));
        let name = launched
            .filter(|_| lists(LAUNCHERS, first))
            .map_or(first, |word| bare_name(word));
        let has = |wanted: &str| words.iter().any(|word| lists(wanted, bare_name(word)));
        let is_named = |program: &&Program| {
            lists(program.names, name) || lists(program.names, bare_name(&process.name))
        };
        match name {
            _ if is_shell(name) => Self::Shell {
                waits_apart: lists("sh ash dash", name),
            },
            _ if name == "sleep" || process.name == "sleep" => sleep(&words),
            "tail" if words.iter().any(|word| word.starts_with("--pid")) => Self::Other,
            "head" => Self::Seeker,
            "grep" if has_flag(&words, "qm", ["quiet", "max-count"]) => Self::Seeker,
            _ if (name == "tail" || process.name == "tail")
                && has_flag(&words, "fF", ["follow"; 2]) =>
            {
                Self::Idler
            }
            "celery" | "rq" if !has(WORKER_WORDS) && !text.starts_with("rq:worker") => Self::Other,
            "java" if has(TOMCAT) && has("start") => known(|program| program.names == TOMCAT),
            _ => known(is_named),
        }
    }

    pub fn is_shell(self) -> bool {
        matches!(self, Self::Shell { .. })
    }

    pub fn has(self, wanted: u8) -> bool {
        self.program().is_some_and(|program| program.has(wanted))
    }

    pub fn program(self) -> Option<&'static Program> {
        match self {
            Self::Known(program) => Some(program),
            _ => None,
        }
    }
}

fn known(matches: impl FnMut(&&'static Program) -> bool) -> Kind {
    PROGRAMS
        .iter()
        .find(matches)
        .map_or(Kind::Other, Kind::Known)
}

fn has_flag(words: &[&str], letters: &str, names: [&str; 2]) -> bool {
    words.iter().any(|word| match word.strip_prefix("--") {
        Some(long) => names.iter().any(|name| long.starts_with(name)),
        None => word.starts_with('-') && word.bytes().any(|it| letters.as_bytes().contains(&it)),
    })
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

fn sleep(words: &[&str]) -> Kind {
    let seconds = |word: &&str| {
        let whole = word.split(|letter: char| !letter.is_ascii_digit()).next();
        let unit = match word.bytes().last() {
            _ if word.starts_with("inf") => return A_DAY.as_secs(),
            Some(b'm') => 60,
            Some(b'h') => 60 * 60,
            Some(b'd') => A_DAY.as_secs(),
            _ => 1,
        };
        let number = whole
            .filter(|it| !it.is_empty())
            .map(|it| it.parse().unwrap_or(u32::MAX));
        u64::from(number.unwrap_or(0)) * unit
    };
    match Duration::from_secs(words.iter().map(seconds).sum()) {
        length if length >= A_DAY => Kind::Idler,
        length => Kind::Sleep(length),
    }
}

/// Whether a child of PostgreSQL's serves a client and, if so, whether that client is idle.
pub fn is_idle_client(backend: &Process) -> Option<bool> {
    let title = String::from_utf8_lossy(&backend.details.cmdline);
    let title = title.trim_end_matches(['\0', ' ']);
    let has_peer = title.contains(" [local]") || title.split(' ').any(|word| word.ends_with(')'));
    let is_replica = title.contains(" walsender ") && !title.contains(" sending backup");
    // A process that is waiting for the disk shows no title.
    (title.is_empty() || (has_peer && !is_replica)).then(|| title.ends_with(" idle"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(name: &str, arguments: &str) -> Process {
        let mut process = Process {
            name: name.into(),
            ..Process::default()
        };
        process.details.cmdline = arguments.replace('|', "\0").into();
        process
    }

    #[test]
    fn programs_are_known_however_they_were_started() {
        for (name, arguments, title) in [
            (
                "nginx",
                "nginx: master process /usr/sbin/nginx -g daemon off;|||",
                "nginx",
            ),
            (
                "php-fpm8.2",
                "php-fpm: master process (/etc/php-fpm.conf)",
                "php-fpm",
            ),
            ("apache2", "/usr/sbin/apache2|-DFOREGROUND|", "Apache httpd"),
            ("uwsgi", "uWSGI master||", "uWSGI"),
            (
                "python3",
                "/usr/bin/python3.11|-u|-m|gunicorn|web:app|",
                "gunicorn",
            ),
            (
                "celery",
                "python|/usr/bin/celery|-A|tasks|worker|",
                "Celery",
            ),
            (
                "[celeryd: celer",
                "[celeryd: celery@a:MainProcess] -active- (worker)",
                "Celery",
            ),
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
            ("celery", "python|/usr/bin/celery|call|task|", ""),
            ("java", "java|-jar|app.jar|start|", ""),
            ("grep", "grep|nginx|", ""),
            ("nginx", "/bin/sh|/usr/local/bin/nginx|", ""),
        ] {
            let found = Kind::of(&process(name, arguments)).program();
            assert_eq!(
                found.map_or("", |program| program.title),
                title,
                "{arguments}"
            );
        }
    }

    #[test]
    fn so_are_shells_and_idlers() {
        let sleep = |seconds| Kind::Sleep(Duration::from_secs(seconds));
        let shell = |waits_apart| Kind::Shell { waits_apart };
        for (arguments, kind) in [
            ("sh|-c|x|", shell(true)),
            ("/bin/busybox|ash|", shell(true)),
            ("-zsh|", shell(false)),
            ("/bin/ksh93|./run|", shell(false)),
            ("ssh|", Kind::Other),
            ("/bin/sh/server|", Kind::Other),
            ("sleep|0.5|", sleep(0)),
            ("sleep|1h|2m|3.5s|", sleep(3723)),
            ("sleep|1d|", Kind::Idler),
            ("sleep|99999999999|", Kind::Idler),
            ("busybox|sleep|infinity|", Kind::Idler),
            ("tail|-qF|log|", Kind::Idler),
            ("tail|--follow=name|log|", Kind::Idler),
            ("tail|-n|5|file|", Kind::Other),
            ("tail|-f|log|--pid=7|", Kind::Other),
            ("grep|-m1|done|", Kind::Seeker),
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
            (
                "postgres: app db 10.0.0.1(4480) idle in transaction",
                Some(false),
            ),
            ("postgres: app db [local] SELECT", Some(false)),
            (
                "postgres: walsender app 10.0.0.1(4480) sending backup",
                Some(false),
            ),
            ("postgres: walsender app 10.0.0.1(4480) streaming 0/1", None),
            ("postgres: checkpointer ", None),
            ("", Some(false)),
        ] {
            assert_eq!(
                is_idle_client(&process("postgres", title)),
                expected,
                "{title}"
            );
        }
    }
}
