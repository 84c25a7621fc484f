//! Stopping services and starting them as the files have them, with no checks and no way back.

use super::plan::Plan;
use crate::config::diff::ConfigDiff;
use crate::engine::Context;
use crate::engine::control::batch::Batch;
use crate::engine::control::orders::Subjects;
use crate::engine::control::task::{Launch, Needs, Op, Task};
use crate::engine::service::ServiceManager;
use crate::engine::service::state::Intent;
use crate::engine::service::trial::Trial;
use std::collections::HashSet;

/// The tasks of a replacement, and the services that they are about.
pub struct Replacement {
    pub batch: Batch,
    pub subjects: Subjects,
}

/// The services of `diff` begin anew as at start-up, whatever was done to them by hand.
pub fn plan(diff: ConfigDiff, services: &mut ServiceManager, cx: &mut Context) -> Replacement {
    let named: HashSet<&String> =
        diff.changed.iter().map(|spec| &spec.name).chain(&diff.removed).collect();
    let Plan { changes, graph } = Plan::new(&diff, services.set());
    let mut subjects = Subjects::new();
    let mut stops = Vec::new();
    let mut starts = Vec::new();
    for (id, change) in changes {
        let Some(spec) = change.spec().filter(|spec| named.contains(&spec.name)).cloned() else {
            continue;
        };
        subjects.insert(id, spec.clone());
        if change.new.is_none() {
            services.set_intent(id, Intent::Removed, cx);
            stops.push(Task::new(id, Op::Remove));
            continue;
        }
        if change.old.is_some() {
            stops.push(Task::new(id, Op::Stop));
        } else {
            services.add(spec.clone());
        }
        services.set_intent(id, Intent::AsConfigured, cx);
        let op = if spec.autostart {
            let launch = Launch {
                spec: Some(spec),
                needs: Needs::Awaited,
                is_awaited: false,
                is_by_hand: false,
                trial: Trial::default(),
            };
            Op::Start(launch)
        } else {
            Op::Update(spec)
        };
        starts.push(vec![Task::new(id, op)]);
    }

    let mut batch = Batch::default();
    batch.add_stops(stops, services.set().graph());
    batch.add_starts(starts, &graph);
    Replacement { batch, subjects }
}
