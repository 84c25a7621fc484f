//! `--status`, which is answered after the next scan.

use super::Client;
use super::reply::{Reply, ServiceStatus, Status};
use crate::config::{Kind, ServiceId};
use crate::engine::service::ServiceManager;
use crate::engine::service::set::Readiness;
use crate::engine::service::state::State;
use crate::engine::tracking::ProcessesByUnit;
use crate::engine::{Context, Depth, Scan, Unit};
use crate::types::{Coverage, Time};
use std::rc::Rc;

/// The waiting clients, each with the services that it asks about.
#[derive(Debug, Default)]
pub struct StatusRequests(Vec<(Client, Vec<ServiceId>)>);

impl StatusRequests {
    pub fn add(&mut self, client: Client, ids: Vec<ServiceId>) {
        self.0.push((client, ids));
    }

    pub fn wanted_scan(&self) -> Option<Scan> {
        self.0.first().map(|_| Scan {
            units: self.0.iter().flat_map(|it| &it.1).map(|&id| Unit::Service(id)).collect(),
            depth: Depth::Full,
            ..Scan::default()
        })
    }

    pub fn on_scan(
        &mut self,
        by_unit: &ProcessesByUnit<'_>,
        readiness: Readiness,
        services: &ServiceManager,
        cx: &mut Context,
    ) {
        for (client, ids) in self.0.drain(..) {
            let status = Status {
                readiness,
                uptime: cx.now,
                has_proc: by_unit.snapshot.coverage != Coverage::NoProc,
                services: ids
                    .into_iter()
                    .filter_map(|id| of_service(id, by_unit, services, cx.now))
                    .collect(),
            };
            client.reply(Reply::Status(Rc::new(status)), cx);
        }
    }
}

fn of_service(
    id: ServiceId,
    by_unit: &ProcessesByUnit<'_>,
    services: &ServiceManager,
    now: Time,
) -> Option<ServiceStatus> {
    let (set, trees, unit) = (services.set(), &services.stops.trees, Unit::Service(id));
    let (service, to_stop, view) = (set.get(id)?, services.to_stop(id)?, trees.view(by_unit, unit));
    let has_run = service.starts() > 0;
    Some(ServiceStatus {
        state: service.word(trees.is_stopping(unit)),
        pid: view.targets.main,
        uptime: service.state().is_up().then(|| now.saturating_sub(service.started_at())),
        restarts: service.starts().saturating_sub(1)
            * u32::from(to_stop.spec.kind != Kind::Scheduled),
        last_exit: service.last_exit().map(|(status, at)| (status, now.saturating_sub(at))),
        retry_in: match service.state() {
            State::Due(at) | State::Cleaning(at) if has_run => Some(at.saturating_sub(now)),
            _ => None,
        },
        next_run: set.next_run(id),
        check_failure: services.checks().last_failure(id).map(String::from),
        is_suspended: view
            .processes
            .iter()
            .any(|it| Some(it.pid) == view.targets.main && it.state == 'T'),
        waits_for: set.specs(&Vec::from_iter(
            set.unmet_needs(id).filter(|_| service.state() == State::Waiting),
        )),
        processes: services.stops.forecast(&to_stop, view, now),
        spec: to_stop.spec,
    })
}
