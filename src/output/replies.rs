//! A running lameduck's replies, as its client prints them: in words or in JSON.

use super::{json_line, status};
use crate::config::Kind;
use crate::control::client;
use crate::control::reply::{
    Failure, Objection, PlannedAction, PlannedChange, Refusal, Reply, ServiceOutcome, Setback,
    Subject, Success, Version,
};
use crate::types::{Limit, printable};
use serde_json::{Value, json};

const NOTHING_CHANGED: &str = "nothing has changed\n";

/// What the client prints. The client fails if there is any error.
#[derive(Debug, Default, PartialEq)]
pub struct ReplyText {
    pub output: String,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

pub fn text(reply: &Reply, as_json: bool) -> ReplyText {
    let output = match reply {
        Reply::Status(status) if as_json => json_line(&status::json(status)) + "\n",
        Reply::Status(status) => status::text(status),
        Reply::Outcomes(outcomes) => return of_outcomes(outcomes, as_json),
        Reply::Plan { changes, warnings } => {
            return ReplyText { warnings: warnings.clone(), ..of_plan(changes, as_json) };
        }
        Reply::Refused(why) => {
            let output = match why {
                Refusal::CannotStart(outcomes) if as_json => of_outcomes(outcomes, true).output,
                _ => String::new(),
            };
            return ReplyText { output, errors: refusal(why), ..ReplyText::default() };
        }
        // The code that asks for one of these replies also puts it into words.
        Reply::Logs(_)
        | Reply::LogPiece(_)
        | Reply::Readiness(_)
        | Reply::Definitions(_)
        | Reply::Changes(_)
        | Reply::Done
        | Reply::Busy => String::new(),
    };
    ReplyText { output, ..ReplyText::default() }
}

fn title(service: &Subject) -> String {
    if service.is_command { "the command".into() } else { format!("service \"{}\"", service.name) }
}

/// One line for each cause.
pub fn refusal(refusal: &Refusal) -> Vec<String> {
    let why = match refusal {
        Refusal::OtherNamespace => "lameduck takes requests only from inside its own PID namespace",
        Refusal::OtherUser => &client::refuses_other_users("lameduck"),
        Refusal::TooLong => "the request is longer than 256 KiB",
        Refusal::UnknownRequest => "the running lameduck does not know this request",
        Refusal::UnknownName { name, known } => {
            &format!("no service is named \"{name}\"; there are: {}", known.join(", "))
        }
        Refusal::Objection(service, why) => &format!("{} {}", title(service), objection(*why)),
        Refusal::NoFiles => "there is no services file that can be read again",
        Refusal::ShuttingDown => "there is no reload during a stop",
        Refusal::NoLog => "there is no such log",
        Refusal::BadLog(why) => why,
        Refusal::InputClosed => "its input is closed",
        Refusal::InputFull => "it has not read its earlier input",
        Refusal::BadFiles(faults) => return faults.lines().map(String::from).collect(),
        Refusal::CannotStart(outcomes) => {
            let line = |outcome: &ServiceOutcome| match &outcome.result {
                Err(Failure::CannotRun(why)) => would_not_start(&outcome.service, why),
                _ => sentence(outcome, false),
            };
            return outcomes.iter().map(line).chain(["nothing was changed".into()]).collect();
        }
    };
    vec![why.into()]
}

fn would_not_start(service: &Subject, why: &str) -> String {
    format!("{} would not start: {why}", title(service))
}

fn objection(objection: Objection) -> &'static str {
    match objection {
        Objection::RestartOfCommand => "cannot be restarted, since its end ends the run",
        Objection::OrderForCommand => "cannot be started or stopped, since its end ends the run",
        Objection::RestartOfStep => "is a step, which runs only once; --start runs it again",
        Objection::RestartOfSchedule => "has a schedule; --start runs it now",
        Objection::RestartDuringStop => "cannot be restarted during a stop",
        Objection::OrderDuringStop => "takes no such order during a stop",
        Objection::NotStartedYet => "has not been started yet",
        Objection::NotRunning => "is not running",
    }
}

fn of_outcomes(outcomes: &[ServiceOutcome], as_json: bool) -> ReplyText {
    let has_failure = outcomes.iter().any(|outcome| outcome.result.is_err());
    let mut text = ReplyText::default();
    for outcome in outcomes {
        let line = sentence(outcome, has_failure);
        match outcome.result {
            Ok(_) => text.output += &(printable(&line) + "\n"),
            Err(_) => text.errors.push(line),
        }
    }
    if as_json {
        text.output = services_json(outcomes.iter().map(outcome_json));
    } else if outcomes.is_empty() {
        text.output = NOTHING_CHANGED.into();
    }
    text
}

fn services_json(services: impl Iterator<Item = Value>) -> String {
    json_line(&json!({ "services": Vec::from_iter(services) })) + "\n"
}

fn outcome_json(outcome: &ServiceOutcome) -> Value {
    let result = match outcome.result {
        Ok(success) => success_word(success),
        Err(_) => "failed",
    };
    let mut fields = json!({ "name": outcome.service.name, "result": result });
    if let Err(why) = &outcome.result {
        fields["why"] = failure(&outcome.service, why).into();
    }
    if let Some(version) = outcome.version {
        fields["version"] = match version {
            Version::Old => "old".into(),
            Version::New => "new".into(),
            Version::Neither => Value::Null,
        };
    }
    fields
}

fn success_word(success: Success) -> &'static str {
    match success {
        Success::Started => "started",
        Success::WasRunning => "was-running",
        Success::Stopped => "stopped",
        Success::WasDown => "was-down",
        Success::Restarted => "restarted",
        Success::Updated => "updated",
        Success::Added => "added",
        Success::Removed => "removed",
        Success::Signalled(_) => "signalled",
    }
}

/// With `names_version`, the sentence also says what the service runs after a reload.
fn sentence(outcome: &ServiceOutcome, names_version: bool) -> String {
    let service = &outcome.service;
    let title = title(service);
    let sentence = match &outcome.result {
        Ok(Success::Started | Success::Restarted) if service.kind == Kind::Step => {
            format!("{title} is done")
        }
        Ok(Success::WasRunning) => format!("{title} was running already"),
        Ok(Success::WasDown) => format!("{title} was down already"),
        Ok(Success::Signalled(signal)) => format!("sent {signal} to {title}"),
        Ok(success) => format!("{} {title}", success_word(*success)),
        Err(why) => failure(service, why),
    };
    if !names_version {
        return sentence;
    }

    let version = match outcome.version {
        Some(Version::Old) => "; it runs its old version",
        Some(Version::New | Version::Neither) if service.kind == Kind::Step => "",
        Some(Version::New) => "; it runs its new version",
        Some(Version::Neither) => "; it is not running",
        None => "",
    };
    sentence + version
}

fn failure(service: &Subject, failure: &Failure) -> String {
    let what = match failure {
        Failure::Setback(Setback::Ended(status)) => &format!("failed: it {status}"),
        Failure::Setback(Setback::MissedStart) => {
            let what = if service.kind == Kind::Daemon {
                "was not ready within"
            } else {
                "ran for longer than"
            };
            &format!("{what} its start-timeout of {}", Limit(service.start_timeout))
        }
        Failure::CannotRun(why) => &format!("failed: {why}"),
        Failure::Needs(need) if need.kind == Kind::Step => {
            &format!("comes after {}, which is not done", title(need))
        }
        Failure::Needs(need) => &format!("comes after {}, which is down", title(need)),
        Failure::ComesAfter(culprit) => {
            &format!("comes after {}, which has failed", title(culprit))
        }
        Failure::OtherReplica => "was left as it is, since another replica did not come up",
        Failure::TakenBack => "was taken back, since another replica did not come up",
        Failure::KeptBack => "is kept, since the reload has failed",
        Failure::Cancelled => "was stopped or removed meanwhile",
        Failure::Shutdown => "did not come back, and everything is stopping",
    };
    format!("{} {what}", title(service))
}

fn of_plan(changes: &[PlannedChange], as_json: bool) -> ReplyText {
    let output = if as_json {
        services_json(changes.iter().map(change_json))
    } else if changes.is_empty() {
        NOTHING_CHANGED.into()
    } else {
        changes.iter().map(|change| printable(&change_sentence(change)) + "\n").collect()
    };

    let mut errors = Vec::new();
    for change in changes {
        if let Some(fault) = &change.fault {
            errors.push(would_not_start(&change.service, fault));
        }
    }
    ReplyText { output, errors, ..ReplyText::default() }
}

fn action_word(action: PlannedAction) -> &'static str {
    match action {
        PlannedAction::Add => "add",
        PlannedAction::Remove => "remove",
        PlannedAction::Start => "start",
        PlannedAction::Stop => "stop",
        PlannedAction::Restart => "restart",
        PlannedAction::Update => "update",
    }
}

fn change_json(change: &PlannedChange) -> Value {
    json!({
        "name": change.service.name,
        "action": action_word(change.action),
        "keys": change.keys,
        "checked_later": change.is_checked_later,
        "fault": change.fault,
    })
}

fn change_sentence(change: &PlannedChange) -> String {
    let mut sentence = format!("would {} {}", action_word(change.action), title(&change.service));
    if !change.keys.is_empty() {
        sentence += &format!(" (changed: {})", change.keys.join(", "));
    }
    if change.is_checked_later {
        sentence += ", and check it once the steps before it are done";
    }
    sentence
}
