//! `--health`: a line for each cause, in words or in JSON.

use super::json_line;
use super::replies::ReplyText;
use super::status::note;
use crate::control::status::{Readiness, ServiceStatus, Status};
use serde_json::{Value, json};

pub fn text(status: &Status, as_json: bool) -> ReplyText {
    let at_fault = Vec::from_iter(status.services.iter().filter(|service| service.is_at_fault));
    let errors = if status.readiness == Readiness::Stopping {
        vec!["everything is stopping".into()]
    } else {
        at_fault.iter().map(|service| cause(service)).collect()
    };
    let output = if as_json {
        let services = Vec::from_iter(at_fault.into_iter().map(service_json));
        json_line(&json!({ "healthy": errors.is_empty(), "services": services })) + "\n"
    } else if errors.is_empty() {
        "healthy\n".into()
    } else {
        String::new()
    };
    ReplyText { output, errors, ..ReplyText::default() }
}

fn service_json(service: &ServiceStatus) -> Value {
    json!({ "name": service.name, "state": service.state.word(), "note": note(service) })
}

fn cause(service: &ServiceStatus) -> String {
    let mut line = format!("\"{}\": {}", service.name, service.state.word());
    let note = note(service);
    if !note.is_empty() {
        line += &format!(": {note}");
    }
    line
}
