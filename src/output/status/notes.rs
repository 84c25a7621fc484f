//! Why a service is down, or when it runs next.

use super::whole_seconds;
use crate::control::status::{GaveUp, ServiceState, ServiceStatus};
use crate::types::Limit;

/// Empty if there is nothing to say, as of a service that is ready.
pub fn note(service: &ServiceStatus) -> String {
    let mut facts = Vec::new();
    if let Some(why) = why_in_state(service) {
        facts.push(why);
    }
    if let (ServiceState::Failed, Some(why)) = (service.state, service.gave_up) {
        facts.push(gave_up(why).into());
    }
    if let Some(why) = &service.check_failure {
        facts.push(format!("its check fails: {why}"));
    }
    if service.is_suspended {
        facts.push("suspended".into());
    }
    if let Some(pause) = service.retry_in {
        facts.push(format!("next try in {}", Limit(Some(pause))));
    }
    if let Some(time) = &service.next_run {
        facts.push(format!("next run at {time}"));
    }
    facts.join("; ")
}

fn why_in_state(service: &ServiceStatus) -> Option<String> {
    match service.state {
        ServiceState::Ready
        | ServiceState::Running
        | ServiceState::Stopping
        | ServiceState::Done => None,
        ServiceState::Waiting if !service.needs.is_empty() => {
            Some(format!("needs {}", service.needs.join(", ")))
        }
        ServiceState::Waiting if service.awaits_reload => {
            Some("a reload has not got as far as it".into())
        }
        ServiceState::Waiting => Some("an earlier phase is not ready".into()),
        ServiceState::Starting | ServiceState::Scheduled if service.has_last_run_failed => {
            last_failure(service).map(|how| format!("the last run {how}"))
        }
        ServiceState::Starting | ServiceState::Unready if service.check_failure.is_none() => {
            Some("it has not been seen to be ready".into())
        }
        ServiceState::Starting | ServiceState::Unready | ServiceState::Scheduled => None,
        ServiceState::Restarting(_) | ServiceState::Ended | ServiceState::Failed => {
            last_failure(service)
        }
        ServiceState::Stopped if service.is_stopped_by_hand => Some("by an order".into()),
        ServiceState::Stopped if service.is_at_fault => Some("an order has yet to start it".into()),
        ServiceState::Stopped => Some("it has autostart = false".into()),
    }
}

fn last_failure(service: &ServiceStatus) -> Option<String> {
    let exit = service.last_exit?;
    let how = match (&service.cannot_run, &service.stopped_for) {
        (Some(error), _) => format!("could not start ({})", error.message),
        (None, Some(why)) => format!("was stopped ({why})"),
        (None, None) => exit.status.to_string(),
    };
    Some(format!("{how}, {} ago", whole_seconds(exit.ago)))
}

fn gave_up(why: GaveUp) -> &'static str {
    match why {
        GaveUp::MaxRestarts => "it has had its max-restarts",
        GaveUp::MaxFailures => "it failed too often in a row",
        GaveUp::InReload => "it did not come up in a reload",
    }
}
