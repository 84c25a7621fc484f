//! Why a service is down, or when it runs next.

use super::whole_seconds;
use crate::control::status::{GaveUp, ServiceState, ServiceStatus};
use crate::types::Limit;

/// Empty if there is nothing to say, as of a service that is ready.
pub fn note(service: &ServiceStatus) -> String {
    let mut facts: Vec<String> = Vec::new();
    match service.state {
        ServiceState::Ready
        | ServiceState::Running
        | ServiceState::Stopping
        | ServiceState::Done => {}
        ServiceState::Waiting if !service.needs.is_empty() => {
            facts.push(format!("needs {}", service.needs.join(", ")));
        }
        ServiceState::Waiting if service.awaits_reload => {
            facts.push("a reload has not got as far as it".into());
        }
        ServiceState::Waiting => facts.push("an earlier phase is not ready".into()),
        ServiceState::Starting | ServiceState::Unready => {
            if service.state == ServiceState::Starting && service.has_last_run_failed {
                facts.extend(last_failure(service).map(|how| format!("the last run {how}")));
            } else if service.check_failure.is_none() {
                facts.push("it has not been seen to be ready".into());
            }
        }
        ServiceState::Restarting(_) | ServiceState::Ended => facts.extend(last_failure(service)),
        ServiceState::Failed => {
            facts.extend(last_failure(service));
            facts.extend(service.gave_up.map(|why| gave_up(why).into()));
        }
        ServiceState::Stopped if service.is_stopped_by_hand => facts.push("by an order".into()),
        ServiceState::Stopped if service.is_at_fault => {
            facts.push("an order has yet to start it".into())
        }
        ServiceState::Stopped => facts.push("it has autostart = false".into()),
        ServiceState::Scheduled if service.has_last_run_failed => {
            facts.extend(last_failure(service).map(|how| format!("the last run {how}")));
        }
        ServiceState::Scheduled => {}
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
