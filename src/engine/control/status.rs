//! `--status`, which is answered after the next scan.

use super::reply::{Reply, ServiceStatus, Status};
use crate::engine::service::ServiceManager;
use crate::engine::service::set::{Readiness, ServiceSet};
use crate::engine::tracking::ProcessesByUnit;
use crate::engine::{Action, Context, Depth, RequestId, Scan, Unit};
use crate::types::Coverage;
use std::rc::Rc;

/// The waiting clients, each with whether it wants JSON.
#[derive(Debug, Default)]
pub struct StatusRequests(Vec<(RequestId, bool)>);

impl StatusRequests {
    pub fn add(&mut self, id: RequestId, as_json: bool) {
        self.0.push((id, as_json));
    }

    pub fn wanted_scan(&self, services: &ServiceSet) -> Option<Scan> {
        self.0.first().map(|_| Scan {
            units: services.iter().map(|it| Unit::Service(it.0)).collect(),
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
        if self.0.is_empty() {
            return;
        }
        let each = services.set().iter().filter_map(|(id, service)| {
            let (unit, to_stop) = (Unit::Service(id), services.to_stop(id)?);
            Some(ServiceStatus {
                summary: service.summary(services.stops.trees.is_stopping(unit), cx.now),
                processes: services.stops.forecast(
                    &to_stop,
                    services.stops.trees.view(by_unit, unit),
                    cx.now,
                ),
                spec: to_stop.spec,
            })
        });
        let status = Rc::new(Status {
            readiness,
            uptime: cx.now,
            has_proc: by_unit.snapshot.coverage != Coverage::NoProc,
            services: each.collect(),
        });
        for (id, as_json) in self.0.drain(..) {
            let status = status.clone();
            cx.push(Action::Reply(id, Reply::Status { status, as_json }));
        }
    }
}
