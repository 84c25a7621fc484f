//! The known programs, as data.

use crate::types::Signal;

#[derive(Debug, PartialEq)]
pub struct Program {
    pub title: &'static str,
    /// Without any version number.
    pub names: &'static [&'static str],
    /// The interpreter that runs it. Under any other, a script of this name is not this program.
    pub interpreter: Option<Interpreter>,
    /// If not empty, one of these must be among its arguments.
    pub required_words: &'static [&'static str],
    pub role: Role,
    /// The signal on which it finishes its work. `None` is the one that everyone gets.
    pub signal: Option<Signal>,
    /// What it gets if it is still running at the last call.
    pub follow_up: Option<Signal>,
    /// Even its own signal cuts requests, so the signal is held until none is in flight.
    pub cuts_requests: bool,
    /// It reopens its standard input, and so looks like a shell's background command.
    pub reopens_stdin: bool,
    /// It exits 1 as soon as it has passed the signal on.
    pub exits_1_on_signal: bool,
    /// It waits for idle clients too, so the follow-up goes out once only those are left.
    pub waits_for_idle_clients: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It never exits by itself.
    Server,
    /// A server whose children are jobs, which are left to finish.
    Scheduler,
    /// It only runs another program, whose result is the one that counts.
    Wrapper,
    /// A wrapper whose child is signalled in its place. `su` would kill the child two seconds
    /// later, `sudo` would pass on the wrong signal, and the others would die and lose its result.
    BypassedWrapper,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpreter {
    Busybox,
    Java,
    Node,
    Python,
    Ruby,
    /// One that runs no known program.
    Other,
}

const INT: Option<Signal> = Some(Signal::INT);
const QUIT: Option<Signal> = Some(Signal::QUIT);
const TERM: Option<Signal> = Some(Signal::TERM);
const BUSYBOX: Option<Interpreter> = Some(Interpreter::Busybox);
const JAVA: Option<Interpreter> = Some(Interpreter::Java);
const NODE: Option<Interpreter> = Some(Interpreter::Node);
const PYTHON: Option<Interpreter> = Some(Interpreter::Python);
const RUBY: Option<Interpreter> = Some(Interpreter::Ruby);

/// A server that stops on `signal`, with TERM as the follow-up to any other.
const fn server(
    title: &'static str,
    names: &'static [&'static str],
    signal: Option<Signal>,
) -> Program {
    Program {
        title,
        names,
        interpreter: None,
        required_words: &[],
        role: Role::Server,
        signal,
        follow_up: if matches!(signal, TERM | None) { None } else { TERM },
        cuts_requests: false,
        reopens_stdin: false,
        exits_1_on_signal: false,
        waits_for_idle_clients: false,
    }
}

const fn wrapper(
    title: &'static str,
    names: &'static [&'static str],
    signal: Option<Signal>,
) -> Program {
    Program { role: Role::Wrapper, ..server(title, names, signal) }
}

/// Celery and RQ are also the tools that talk to their workers.
const WORKER: &[&str] = &["worker", "worker-pool", "beat", "rqworker", "celeryd", "rq:worker"];

#[rustfmt::skip]
pub static PROGRAMS: &[Program] = &[
    server("nginx", &["nginx", "openresty", "nginx-debug"], QUIT),
    server("gitlab-runner", &["gitlab-runner"], QUIT),
    server("Apache httpd", &["httpd", "apache"], Some(Signal::WINCH)),
    server("HAProxy", &["haproxy"], Some(Signal::USR1)),
    server("PgBouncer", &["pgbouncer"], INT),
    Program { reopens_stdin: true, ..server("lighttpd", &["lighttpd"], INT) },
    Program { follow_up: INT, waits_for_idle_clients: true, ..server("PostgreSQL", &["postgres", "postmaster"], TERM) },
    Program { cuts_requests: true, reopens_stdin: true, ..server("php-fpm", &["php-fpm"], QUIT) },
    Program { cuts_requests: true, reopens_stdin: true, ..server("uWSGI", &["uwsgi", "uwsgi-core", "uwsgi_python"], INT) },
    Program { cuts_requests: true, reopens_stdin: true, ..server("Varnish", &["varnishd"], TERM) },
    Program { cuts_requests: true, reopens_stdin: true, ..server("MySQL", &["mysqld", "mariadbd"], TERM) },
    Program { cuts_requests: true, ..server("Envoy", &["envoy"], TERM) },
    Program { interpreter: JAVA, required_words: &["start"], cuts_requests: true,
        ..server("Tomcat", &["org.apache.catalina.startup.Bootstrap"], TERM) },
    Program { interpreter: PYTHON, ..server("gunicorn", &["gunicorn"], TERM) },
    Program { interpreter: PYTHON, required_words: WORKER, ..server("Celery", &["celery", "celeryd"], TERM) },
    Program { interpreter: PYTHON, required_words: WORKER, ..server("RQ", &["rq", "rqworker"], TERM) },
    Program { interpreter: RUBY, ..server("Unicorn", &["unicorn", "unicorn_rails"], QUIT) },
    Program { interpreter: RUBY, ..server("Resque", &["resque"], QUIT) },
    Program { interpreter: RUBY, ..server("Sidekiq", &["sidekiq"], TERM) },
    Program { interpreter: RUBY, ..server("Puma", &["puma"], TERM) },
    Program { interpreter: BUSYBOX, role: Role::Scheduler, reopens_stdin: true, ..server("cron", &["cron", "crond"], TERM) },
    Program { interpreter: NODE, ..wrapper("npm", &["npm", "npm-cli.js"], TERM) },
    Program { interpreter: NODE, exits_1_on_signal: true, ..wrapper("yarn", &["yarn", "yarn.js", "yarnpkg"], TERM) },
    Program { interpreter: BUSYBOX, role: Role::BypassedWrapper,
        ..wrapper("su", &["su", "runuser", "sudo", "flock", "time"], None) },
];
