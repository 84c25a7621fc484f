//! `--reload`: from the services that the files now have, to what must be done.

use super::plan;
use super::reply::Done;
use super::task::{Op, Task};
use crate::config::{Graph, Kind, ServiceId, ServiceSpec};
use crate::engine::service::ServiceManager;
use crate::engine::service::state::{Desired, Service, State};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reload {
    /// What the files now have.
    pub specs: Vec<ServiceSpec>,
    /// The groups that begin anew as at start-up, whether they have changed or not.
    pub replaced: BTreeSet<String>,
}

/// Adds the new services, as yet down.
pub fn plan(Reload { specs, replaced }: Reload, services: &mut ServiceManager) -> Vec<Task> {
    let of_files = services.set().iter().filter(|it| !it.1.spec().is_command());
    let mut old: HashMap<String, ServiceId> =
        of_files.map(|(id, it)| (it.spec().name.clone(), id)).collect();
    let (mut tasks, mut all) = (Vec::new(), Vec::new());
    for spec in specs.into_iter().map(Rc::new) {
        let known = old.remove(&spec.name);
        let id = known.unwrap_or_else(|| services.add(spec.clone()));
        all.push((id, spec.clone()));
        match services.set().get(id) {
            Some(service) if replaced.contains(spec.group()) => {
                let mut stop = Task::new(id, Op::Stop, service.spec().clone());
                let mut start =
                    Task::new(id, if spec.autostart { Op::Start } else { Op::Keep }, spec);
                (stop.success, start.may_wait, start.is_awaited) = (None, true, false);
                tasks.extend([stop, start]);
            }
            Some(service) if known.is_none() => {
                // During start-up it waits for its turn like any other.
                let op = if spec.autostart && service.state() == State::Down {
                    Op::Start
                } else {
                    Op::Keep
                };
                let mut task = Task::new(id, op, spec);
                task.may_wait = true;
                if op == Op::Keep {
                    task.success = Some(Done::Added);
                }
                tasks.push(task);
            }
            Some(service) if *service.spec() != spec || service.has_failed_trial() => {
                tasks.push(Task::new(id, op_for_change(service, &spec), spec))
            }
            _ => {}
        }
    }
    let mut gone = Vec::from_iter(old.into_values());
    gone.sort();
    tasks.extend(
        gone.into_iter()
            .filter_map(|id| Some(Task::new(id, Op::Remove, services.set().spec(id)?.clone()))),
    );
    services.on_changed();
    plan::sequence(tasks, services.set(), &Graph::new(all.iter().map(|it| (it.0, &*it.1))))
}

fn op_for_change(service: &Service, new: &ServiceSpec) -> Op {
    let old = service.spec();
    let is_wanted = match service.desired() {
        Desired::Stopped => new.autostart && !old.autostart,
        Desired::Up if service.state() != State::Done => true,
        Desired::Up | Desired::Ended(_) => new.autostart,
    };
    let keeps_schedule = old.kind == Kind::Scheduled
        && new.kind == Kind::Scheduled
        && service.desired() == Desired::Up;
    if is_wanted && !keeps_schedule && service.state() != State::Waiting {
        Op::Restart
    } else {
        Op::Keep
    }
}
