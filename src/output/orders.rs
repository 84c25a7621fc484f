//! The replies to control clients, in words and in JSON.

use super::{json_line, status};
use crate::config::ServiceSpec;
use crate::control::protocol::{ReplyText, Response};
use crate::engine::{Done, Failure, Reply, Setback};
use crate::types::{Limit, printable};
use serde_json::json;
use std::rc::Rc;

/// `awaiting_reader` is how many bytes of the services' output are held up.
pub fn response(reply: &Reply, as_json: bool, awaiting_reader: usize) -> Response {
    Some(match reply {
        Reply::Status(status) if as_json => ReplyText {
            output: json_line(&status::json(status, awaiting_reader)) + "\n",
            ..ReplyText::default()
        },
        Reply::Status(status) => {
            ReplyText { output: status::text(status, awaiting_reader), ..ReplyText::default() }
        }
        Reply::Done(results) => done(results, as_json),
        Reply::Refused(spec, why) => ReplyText::error(format!("{} {why}", spec.title())),
        Reply::Unknown(name, specs) => {
            let names = Vec::from_iter(specs.iter().map(|it| it.name.as_str())).join(", ");
            ReplyText::error(format!("no service is named \"{name}\"; there are: {names}"))
        }
        Reply::Busy => return None,
    })
}

fn done(results: &[(Rc<ServiceSpec>, Done)], as_json: bool) -> ReplyText {
    let mut reply = ReplyText::default();
    for (spec, done) in results {
        match done {
            Done::Failed(_) => reply.errors.push(sentence(spec, done)),
            _ => reply.output += &(printable(&sentence(spec, done)) + "\n"),
        }
    }
    if as_json {
        let each =
            results.iter().map(|(spec, done)| json!({ "name": spec.name, "result": word(done) }));
        reply.output = json_line(&json!({ "services": Vec::from_iter(each) })) + "\n";
    } else if results.is_empty() {
        reply.output = "nothing has changed\n".into();
    }
    reply
}

fn word(done: &Done) -> &'static str {
    match done {
        Done::Started => "started",
        Done::WasRunning => "was-running",
        Done::Stopped => "stopped",
        Done::WasDown => "was-down",
        Done::Restarted => "restarted",
        Done::Updated => "updated",
        Done::Added => "added",
        Done::Removed => "removed",
        Done::Signalled(_) => "signalled",
        Done::Failed(_) => "failed",
    }
}

fn sentence(spec: &ServiceSpec, done: &Done) -> String {
    let title = spec.title();
    match done {
        Done::Started if spec.is_step() => format!("{title} is done"),
        Done::WasRunning => format!("{title} was running already"),
        Done::WasDown => format!("{title} was down already"),
        Done::Signalled(signal) => format!("sent {signal} to {title}"),
        Done::Failed(Failure::Setback(Setback::Ended(status))) => {
            format!("{title} failed: it {status}")
        }
        Done::Failed(Failure::Setback(Setback::MissedStart)) => {
            format!(
                "{title} was not ready within its start-timeout of {}",
                Limit(spec.start_timeout)
            )
        }
        Done::Failed(Failure::CannotRun(why)) => format!("{title} failed: {why}"),
        Done::Failed(Failure::Needs(need)) if need.is_step() => {
            format!("{title} comes after {}, which is not done", need.title())
        }
        Done::Failed(Failure::Needs(need)) => {
            format!("{title} comes after {}, which is down", need.title())
        }
        Done::Failed(Failure::Skipped) => {
            format!("{title} was left as it is, since the replica before it failed")
        }
        Done::Failed(Failure::Cancelled) => format!("{title} was stopped or removed meanwhile"),
        Done::Failed(Failure::Shutdown) => {
            format!("{title} did not come back, and everything is stopping")
        }
        _ => format!("{} {title}", word(done)),
    }
}
