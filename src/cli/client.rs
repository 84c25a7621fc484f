//! From the options to a request for a running lameduck.

use super::args::Args;
use crate::control::protocol::{Command, NamedSignal, Query, Reconfigure, Request, SignalScope};
use crate::types::Pid;
use clap::ArgMatches;
use clap::parser::ValueSource;

const ORDERS: &str = "--status, --start, --stop, --restart, --reload and --signal";
/// The flags that mean something beside any order.
const WITH_ANY_ORDER: [&str; 5] = ["pid", "json", "log-format", "verbose", "quiet"];

pub struct ClientTask {
    pub server: Pid,
    pub request: Request,
    pub as_json: bool,
}

struct Order {
    flag: &'static str,
    request: Request,
}

/// Whether this run talks to another process, and supervises nothing.
pub fn is_client(args: &Args) -> bool {
    !orders(args).is_empty()
        || args.ready.probe.is_some()
        || args.control.json
        || args.control.pid.is_some()
}

pub fn has_order(args: &Args) -> bool {
    !orders(args).is_empty()
}

fn orders(args: &Args) -> Vec<Order> {
    let control = &args.control;
    let mut orders = Vec::new();
    let mut add = |flag: &'static str, request: Request| orders.push(Order { flag, request });
    if args.common.status {
        let names = args.command.iter().map(|name| name.to_string_lossy().into()).collect();
        add("status", Request::Query(Query::Status { names, with_processes: true }));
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
        let signals = control
            .signal
            .iter()
            .cloned()
            .map(|(name, signal)| NamedSignal { name, signal })
            .collect();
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
    given.filter_map(|arg| Some(arg.get_long()?.into())).collect()
}

pub fn task(args: &Args, given_flags: &[String]) -> Result<ClientTask, String> {
    let mut orders = orders(args);
    let Some(Order { flag, request }) = orders.pop() else {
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
    if !args.command.is_empty() && !args.common.status {
        return Err("an order takes no command; repeat its flag for each service".into());
    }
    let is_used = |given: &str| {
        given == flag || WITH_ANY_ORDER.contains(&given) || (flag == "reload" && given == "explain")
    };
    if let Some(ignored) = given_flags.iter().find(|given| !is_used(given)) {
        return Err(format!("--{ignored} does not go with --{flag}, which would ignore it"));
    }
    Ok(ClientTask {
        server: args.control.pid.unwrap_or(Pid::INIT),
        request,
        as_json: args.control.json,
    })
}
