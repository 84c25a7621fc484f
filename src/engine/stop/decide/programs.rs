//! The known programs, as data.
//!
//! `engine/mod.rs` defines "last call", "follow-up" and "own signal".

use crate::types::Signal;

#[derive(Debug, PartialEq)]
pub struct Program {
    pub title: &'static str,
    /// The program's process names, without any version number.
    pub names: &'static [&'static str],
    /// The runtime that the program needs. Under any other, a namesake is not this program.
    pub runtime: Option<Runtime>,
    /// If not empty, one of these must be among its arguments.
    pub required_words: &'static [&'static str],
    /// A signal that the process must be seen to catch. This tells its version from the version in
    /// a later row.
    pub required_handler: Option<Signal>,
    pub role: Role,
    /// The signal on which the program finishes its work. `None` means the common stop signal.
    pub signal: Option<Signal>,
    /// A signal that also stops the program safely, but sooner. The program gets this signal first
    /// if lameduck received it, and otherwise as the follow-up.
    pub fast_signal: Option<Signal>,
    pub hold: Hold,
    /// The program exits at once on its own signal, but may be set up to drain on the one received.
    pub is_abrupt: bool,
    /// The program's own signal does not close idle connections, so an open one may well be idle.
    pub keeps_idle_clients: bool,
    /// Each child serves one client, and its title says whether the client is idle.
    pub shows_idle_clients: bool,
    /// The program reopens its standard input, and so looks like a shell's background command.
    pub reopens_stdin: bool,
    /// A wrapper that passes signals on to more than its direct child.
    pub forwards_to_group: bool,
    /// The code that the program exits with when it obeys the signal, if that is neither 0 nor
    /// 128+N.
    pub exit_on_signal: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A program that never exits by itself.
    Server,
    /// A server whose follow-up signal would abort a long job, and so waits for the last call.
    JobRunner,
    /// A server whose children are jobs, which are left to finish.
    Scheduler,
    /// A program that only runs another, whose result is the one that counts.
    Wrapper,
    /// A wrapper whose child is signalled in its place. `su` and `doas` would kill the child two
    /// seconds later, `sudo` would pass on the wrong signal, and the others would not pass it on.
    BypassedWrapper,
}

/// How long a server's signal is held while a request is in flight.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Hold {
    /// The server drains by itself.
    None,
    /// The server needs time after the signal too.
    Short,
    /// The server exits at once on the signal.
    Long,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    Bun,
    Busybox,
    Go,
    Java,
    Node,
    Python,
    Ruby,
    /// An interpreter that runs no known program.
    Other,
}

const INT: Option<Signal> = Some(Signal::INT);
const QUIT: Option<Signal> = Some(Signal::QUIT);
const TERM: Option<Signal> = Some(Signal::TERM);
const BUN: Option<Runtime> = Some(Runtime::Bun);
const BUSYBOX: Option<Runtime> = Some(Runtime::Busybox);
const GO: Option<Runtime> = Some(Runtime::Go);
const JAVA: Option<Runtime> = Some(Runtime::Java);
const NODE: Option<Runtime> = Some(Runtime::Node);
const PYTHON: Option<Runtime> = Some(Runtime::Python);
const RUBY: Option<Runtime> = Some(Runtime::Ruby);

/// A server that drains on `signal`.
const fn server(
    title: &'static str,
    names: &'static [&'static str],
    signal: Option<Signal>,
) -> Program {
    Program {
        title,
        names,
        runtime: None,
        required_words: &[],
        required_handler: None,
        role: Role::Server,
        signal,
        fast_signal: None,
        hold: Hold::None,
        is_abrupt: false,
        keeps_idle_clients: false,
        shows_idle_clients: false,
        reopens_stdin: false,
        forwards_to_group: false,
        exit_on_signal: None,
    }
}

const fn job_runner(
    title: &'static str,
    names: &'static [&'static str],
    signal: Option<Signal>,
) -> Program {
    Program { role: Role::JobRunner, ..server(title, names, signal) }
}

const fn wrapper(title: &'static str, names: &'static [&'static str]) -> Program {
    Program { role: Role::Wrapper, ..server(title, names, None) }
}

/// Celery and RQ are also the tools that talk to their workers.
const WORKER: &[&str] = &["worker", "worker-pool", "beat", "rqworker", "celeryd", "rq:worker"];

#[rustfmt::skip]
pub static PROGRAMS: &[Program] = &[
    server("nginx", &["nginx", "openresty", "nginx-debug"], QUIT),
    server("Apache httpd", &["httpd", "apache"], Some(Signal::WINCH)),
    server("Redis", &["redis-server", "valkey-server"], None),
    Program { keeps_idle_clients: true, ..server("HAProxy", &["haproxy"], Some(Signal::USR1)) },
    // Version 1.23 made TERM wait for the clients, and moved the exit at once to QUIT.
    Program { required_handler: QUIT, fast_signal: INT, keeps_idle_clients: true, ..server("PgBouncer", &["pgbouncer"], TERM) },
    Program { keeps_idle_clients: true, exit_on_signal: Some(1), ..server("PgBouncer", &["pgbouncer"], INT) },
    Program { fast_signal: INT, shows_idle_clients: true, ..server("PostgreSQL", &["postgres", "postmaster"], TERM) },
    Program { reopens_stdin: true, ..server("lighttpd", &["lighttpd", "lighttpd-angel"], INT) },
    Program { hold: Hold::Long, reopens_stdin: true, ..server("php-fpm", &["php-fpm"], QUIT) },
    Program { hold: Hold::Long, is_abrupt: true, reopens_stdin: true, exit_on_signal: Some(30),
        ..server("uWSGI", &["uwsgi", "uwsgi-core", "uwsgi_python"], INT) },
    Program { hold: Hold::Long, is_abrupt: true, ..server("Squid", &["squid"], INT) },
    Program { hold: Hold::Long, reopens_stdin: true, ..server("Varnish", &["varnishd"], TERM) },
    Program { hold: Hold::Long, ..server("Envoy", &["envoy"], TERM) },
    Program { hold: Hold::Short, reopens_stdin: true, ..server("MySQL", &["mysqld", "mariadbd"], TERM) },
    Program { runtime: JAVA, required_words: &["start"], hold: Hold::Short,
        ..server("Tomcat", &["org.apache.catalina.startup.Bootstrap"], TERM) },
    Program { runtime: PYTHON, ..server("gunicorn", &["gunicorn"], TERM) },
    Program { runtime: PYTHON, ..server("uvicorn", &["uvicorn"], None) },
    Program { runtime: PYTHON, ..server("supervisord", &["supervisord"], None) },
    Program { runtime: RUBY, ..server("Unicorn", &["unicorn", "unicorn_rails"], QUIT) },
    Program { runtime: RUBY, ..server("Puma", &["puma"], TERM) },
    Program { runtime: PYTHON, required_words: WORKER, ..job_runner("Celery", &["celery", "celeryd"], TERM) },
    Program { runtime: PYTHON, required_words: WORKER, ..job_runner("RQ", &["rq", "rqworker"], TERM) },
    Program { runtime: RUBY, ..job_runner("Resque", &["resque"], QUIT) },
    Program { runtime: RUBY, ..job_runner("Sidekiq", &["sidekiq"], TERM) },
    Program { runtime: GO, ..job_runner("gitlab-runner", &["gitlab-runner"], QUIT) },
    Program { runtime: BUSYBOX, role: Role::Scheduler, reopens_stdin: true, ..server("cron", &["cron", "crond"], TERM) },
    Program { runtime: NODE, ..wrapper("npm", &["npm", "npm-cli.js", "npx", "npx-cli.js", "pnpm", "pnpm.cjs"]) },
    Program { runtime: NODE, exit_on_signal: Some(1), ..wrapper("yarn", &["yarn", "yarn.js", "yarnpkg"]) },
    Program { runtime: BUN, ..wrapper("bun run", &["bun run"]) },
    wrapper("tini", &["tini", "tini-static", "docker-init", "catatonit"]),
    Program { runtime: BUSYBOX, forwards_to_group: true, ..wrapper("timeout", &["timeout", "dumb-init"]) },
    Program { runtime: BUSYBOX, role: Role::BypassedWrapper,
        ..wrapper("su", &["su", "runuser", "sudo", "doas", "flock", "time", "setsid", "unshare"]) },
];
