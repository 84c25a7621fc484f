//! From the options to a request for a running lameduck.

use super::args::Args;
use crate::control::protocol::{Command, Processes, Query, Reconfigure, Request, SignalScope};
use crate::types::Pid;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches};
use std::path::PathBuf;

const ORDERS: &str =
    "--status, --health, --logs, --start, --stop, --restart, --reload and --signal";
/// The flags that mean something beside any order.
const WITH_ANY_ORDER: [&str; 5] = ["pid", "json", "log-format", "verbose", "quiet"];

pub struct ClientTask {
    pub server: Server,
    pub job: Job,
    pub as_json: bool,
}

pub enum Server {
    Pid(Pid),
    /// The lameduck that was given these files. With no files, the default lameduck.
    With(Vec<PathBuf>),
}

pub enum Job {
    Request(Request),
    Health { names: Vec<String> },
    Logs { names: Vec<String>, follows: bool },
}

struct Order {
    flag: &'static str,
    job: Job,
}

/// Whether this run talks to another process, and supervises nothing.
pub fn is_client(args: &Args) -> bool {
    has_order(args)
        || args.ready.probe.is_some()
        || args.control.json
        || args.control.follow
        || args.control.pid.is_some()
}

pub fn has_order(args: &Args) -> bool {
    !orders(args).is_empty()
}

fn orders(args: &Args) -> Vec<Order> {
    let control = &args.control;
    let mut orders = Vec::new();
    let names = || args.command.iter().map(|name| name.to_string_lossy().into()).collect();
    if control.health {
        orders.push(Order { flag: "health", job: Job::Health { names: names() } });
    }
    if control.logs {
        orders.push(Order {
            flag: "logs",
            job: Job::Logs { names: names(), follows: control.follow },
        });
    }

    let mut add = |flag: &'static str, request: Request| {
        orders.push(Order { flag, job: Job::Request(request) })
    };
    if args.common.status {
        let is_detailed = control.json || args.output.verbose > 0 || !args.command.is_empty();
        let processes = if is_detailed { Processes::Yes } else { Processes::IfOfInterest };
        add("status", Request::Query(Query::Status { names: names(), processes }));
    }
    if !control.start.is_empty() {
        add("start", Request::Command(Command::Start { names: control.start.clone() }));
    }
    if !control.stop_names.is_empty() {
        add("stop", Request::Command(Command::Stop { names: control.stop_names.clone() }));
    }
    if !control.restart.is_empty() {
        add(
            "restart",
            Request::Command(Command::Restart { names: control.restart.clone(), rolling: true }),
        );
    }
    if !control.signal.is_empty() {
        let signals = control.signal.clone();
        add("signal", Request::Command(Command::Signal { signals, scope: SignalScope::Service }));
    }
    if control.reload && args.output.explain {
        add("reload", Request::Query(Query::ReloadPlan));
    } else if control.reload {
        add("reload", Request::Reconfigure(Reconfigure::Reload));
    }
    orders
}

/// The long names of the flags on the command line. Variables do not count.
pub fn given_flags(definition: &clap::Command, matches: &ArgMatches) -> Vec<String> {
    let is_given = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
    let given = definition.get_arguments().filter(|arg| is_given(arg.get_id().as_str()));
    given.filter_map(Arg::get_long).map(String::from).collect()
}

pub fn task(args: &Args, given_flags: &[String]) -> Result<ClientTask, String> {
    let mut orders = orders(args);
    let Some(Order { flag, job }) = orders.pop() else {
        if args.control.follow {
            return Err("--follow goes with --logs".into());
        }
        if args.control.json {
            return Err(
                "--json goes with --status or an order; for the log, use --log-format json".into(),
            );
        }
        return Err(format!("--pid goes with one of {ORDERS}"));
    };
    if !orders.is_empty() {
        return Err(format!("give only one of {ORDERS}"));
    }
    if !args.command.is_empty() && !args.takes_names() {
        return Err("an order takes no command; repeat its flag for each service".into());
    }

    let is_used = |given: &str| match given {
        "explain" => flag == "reload",
        "follow" => flag == "logs",
        "config" => true,
        _ => given == flag || WITH_ANY_ORDER.contains(&given),
    };
    if let Some(ignored) = given_flags.iter().find(|given| !is_used(given)) {
        return Err(format!("--{ignored} does not go with --{flag}, which would ignore it"));
    }

    let server = match args.control.pid {
        Some(_) if !args.common.config.is_empty() => {
            return Err("--pid and --config each choose the lameduck to ask; give one".into());
        }
        Some(pid) => Server::Pid(pid),
        None => Server::With(args.common.config.clone()),
    };
    Ok(ClientTask { server, job, as_json: args.control.json })
}
