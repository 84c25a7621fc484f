//! The status. A request that lists the processes is answered after the next scan.

use crate::config::{Kind, ServiceId};
use crate::control::reply::Reply;
use crate::control::status::{GaveUp, PastExit, ProcessStatus, ServiceStatus, Status, When};
use crate::engine::exit::code::Cause;
use crate::engine::service::ServiceManager;
use crate::engine::service::readiness;
use crate::engine::service::state::{Idle, Intent, State, Wait};
use crate::engine::stop::decision::Verdict;
use crate::engine::stop::forecast::Forecast;
use crate::engine::tracking::ProcessesByUnit;
use crate::engine::{Action, Context, Depth, RequestId, Scan, Unit};
use crate::types::{Coverage, Time};
use std::time::SystemTime;

#[derive(Debug, Default)]
pub struct StatusRequests {
    awaiting_scan: Vec<StatusRequest>,
}

#[derive(Debug)]
struct StatusRequest {
    client: RequestId,
    ids: Vec<ServiceId>,
}

impl StatusRequests {
    pub fn add(&mut self, client: RequestId, ids: Vec<ServiceId>) {
        self.awaiting_scan.push(StatusRequest { client, ids });
    }

    pub fn wanted_scan(&self) -> Option<Scan> {
        if self.awaiting_scan.is_empty() {
            return None;
        }
        let ids = self.awaiting_scan.iter().flat_map(|request| &request.ids);
        let units = ids.map(|&id| Unit::Service(id)).collect();
        Some(Scan { units, depth: Depth::Full, ..Scan::default() })
    }

    pub fn on_scan(
        &mut self,
        by_unit: &ProcessesByUnit<'_>,
        services: &ServiceManager,
        cx: &mut Context,
    ) {
        for StatusRequest { client, ids } in self.awaiting_scan.drain(..) {
            let status = status(ids, Some(by_unit), services, cx.now);
            cx.push(Action::Reply(client, Reply::Status(status)));
        }
    }
}

/// The runtime adds what only it knows: the wall clock, the files, and the output that is held up
/// or lost.
pub fn status(
    mut ids: Vec<ServiceId>,
    scan: Option<&ProcessesByUnit<'_>>,
    services: &ServiceManager,
    now: Time,
) -> Status {
    // Under `--pause` the command runs nothing, and is of interest only for the orphans that it
    // owns.
    if scan.is_none() {
        ids.retain(|&id| services.set().spec(id).is_some_and(|spec| !spec.is_pause()));
    }
    ids.sort_by_key(|&id| services.set().spec(id).map(|spec| spec.phase));
    let has_phases =
        services.set().specs().any(|spec| spec.phase.number().is_some_and(|phase| phase != 0));
    Status {
        readiness: services.readiness(),
        uptime: now,
        started: SystemTime::UNIX_EPOCH,
        files: Vec::new(),
        output_bytes_waiting: 0,
        has_proc: scan.is_none_or(|by_unit| by_unit.snapshot.coverage != Coverage::NoProc),
        lists_processes: scan.is_some(),
        has_phases,
        services: ids.into_iter().filter_map(|id| of_service(id, scan, services, now)).collect(),
    }
}

fn of_service(
    id: ServiceId,
    scan: Option<&ProcessesByUnit<'_>>,
    services: &ServiceManager,
    now: Time,
) -> Option<ServiceStatus> {
    let set = services.set();
    let service = set.get(id)?;
    let spec = service.spec();
    let state = service.state();
    let history = service.history();
    let pid = services.stops.trees.tracker.main(Unit::Service(id));
    let forecasts = match scan {
        Some(by_unit) => {
            let view = services.stops.trees.view(by_unit, Unit::Service(id));
            services.stops.forecast(&services.to_stop(id)?, view, now)
        }
        None => Vec::new(),
    };
    let needs = if matches!(state, State::Waiting(_)) { set.unmet_needs(id) } else { Vec::new() };
    let retry = state.next_run().filter(|next| next.reason.is_some());
    let is_suspended = forecasts
        .iter()
        .any(|forecast| Some(forecast.process.pid) == pid && forecast.process.state == 'T');

    Some(ServiceStatus {
        id,
        kind: spec.kind,
        is_at_fault: readiness::is_at_fault(service),
        is_stopped_by_hand: service.intent() == Intent::Stopped,
        awaits_reload: state == State::Waiting(Wait::Reload),
        gave_up: match state.idle() {
            Some(Idle::Failed(Some(Cause::MaxRestarts))) => Some(GaveUp::MaxRestarts),
            Some(Idle::Failed(Some(Cause::MaxFailures))) => Some(GaveUp::MaxFailures),
            Some(Idle::Failed(None)) => Some(GaveUp::InReload),
            _ => None,
        },
        crashes: history.crashes,
        has_last_run_failed: history.has_last_run_failed,
        stopped_for: history.stopped_for.clone(),
        started_at: if history.starts > 0 { Some(history.started_at) } else { None },
        succeeded_at: history.succeeded_at,
        dropped_bytes: 0,
        log_files: [None, None],
        name: spec.name.clone(),
        group: spec.group().into(),
        phase: spec.phase.number(),
        state: service.summary(),
        pid,
        uptime: if state.is_up() { Some(now.saturating_sub(history.started_at)) } else { None },
        restarts: if spec.kind == Kind::Scheduled { 0 } else { history.starts.saturating_sub(1) },
        last_exit: history
            .last_exit
            .map(|exit| PastExit { status: exit.status, ago: now.saturating_sub(exit.at) }),
        cannot_run: history.cannot_run.clone(),
        retry_in: retry.map(|next| next.at.saturating_sub(now)),
        next_run: set.next_run(id).map(|time| spec.local_time(time)),
        check_failure: services.checks().last_failure(id).map(String::from),
        is_suspended,
        needs: needs.into_iter().filter_map(|need| Some(set.spec(need)?.name.clone())).collect(),
        processes: forecasts.into_iter().map(of_process).collect(),
    })
}

fn of_process(forecast: Forecast) -> ProcessStatus {
    let Forecast { process, parent, depth, ports, decision, may_be_held } = forecast;
    let is_pending = matches!(decision.verdict, Verdict::Now | Verdict::Next | Verdict::Later);
    ProcessStatus {
        pid: process.pid,
        parent,
        name: process.name,
        depth,
        ports: ports.into_iter().collect(),
        signal: decision.signal,
        when: match decision.verdict {
            Verdict::Now | Verdict::FollowUp | Verdict::Soon => When::AtOnce,
            Verdict::Sent => When::Sent,
            Verdict::Hold => When::Held,
            Verdict::Next => When::Next,
            Verdict::Later => When::Later,
            Verdict::Bypass | Verdict::LastCall => When::LastCall,
        },
        rule: decision.rule.into(),
        why: decision.explanation(),
        may_be_held: may_be_held && is_pending,
    }
}
