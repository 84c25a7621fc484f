//! The orders that are under way. One waits for any earlier order that has a service in common with
//! it, except that a stop never waits.

use super::reply::{Failure, Reply};
use super::task::{Op, Task};
use super::{Client, Reload, plan, reload};
use crate::config::ServiceId;
use crate::engine::Context;
use crate::engine::service::ServiceManager;
use std::collections::BTreeSet;

/// Clients that give up leave their orders behind, so these need a limit of their own.
const MAX_WAITING: usize = 256;

/// Oldest first.
#[derive(Debug, Default)]
pub struct Orders(Vec<Pending>);

#[derive(Debug)]
struct Pending {
    clients: Vec<Client>,
    /// `None` for a reload, which may concern any service.
    subject: Option<(Op, Vec<ServiceId>)>,
    /// A reload's tasks are worked out only when its turn comes.
    reload: Reload,
    tasks: Option<Vec<Task>>,
    /// The tasks before this one are over.
    first_open: usize,
    /// The services that a later order has stopped.
    stopped: BTreeSet<ServiceId>,
}

impl Orders {
    pub fn add(&mut self, client: Client, op: Op, ids: Vec<ServiceId>, cx: &mut Context) {
        if op == Op::Stop {
            self.0.iter_mut().for_each(|it| it.on_stopped(&ids));
        }
        let (subject, count) =
            (Some((op, ids)), self.0.iter().map(|it| it.clients.len()).sum::<usize>());
        let is_same = |it: &&mut Pending| {
            it.subject == subject && it.tasks.is_none() && it.stopped.is_empty()
        };
        match self.0.iter_mut().rfind(is_same) {
            _ if count >= MAX_WAITING && op != Op::Stop => client.reply(Reply::Busy, cx),
            Some(same) => same.clients.push(client),
            None => self.0.push(Pending::new(vec![client], subject, Reload::default())),
        }
    }

    pub fn add_unanswered_stop(&mut self, ids: Vec<ServiceId>) {
        if self.0.len() < MAX_WAITING {
            self.0.iter_mut().for_each(|it| it.on_stopped(&ids));
            self.0.push(Pending::new(Vec::new(), Some((Op::Stop, ids)), Reload::default()));
        }
    }

    pub fn add_reload(&mut self, client: Client, reload: Reload) {
        self.0.push(Pending::new(vec![client], None, reload));
    }

    /// Returns whether it has done anything.
    pub fn advance(&mut self, services: &mut ServiceManager, cx: &mut Context) -> bool {
        let mut has_advanced = false;
        for index in 0..self.0.len() {
            let (earlier, rest) = self.0.split_at_mut(index);
            let order = &mut rest[0];
            if order.tasks.is_some()
                || services.stops.is_shutting_down()
                || !earlier.iter().any(|it| order.waits_for(it))
            {
                has_advanced |= order.advance(services, cx);
            }
        }
        for order in self
            .0
            .extract_if(.., |it| it.tasks.as_ref().is_some_and(|all| all.len() == it.first_open))
        {
            let results = Vec::from_iter(order.tasks.iter().flatten().filter_map(Task::result));
            if order.subject.is_none() {
                services.on_changed();
            }
            order.clients.iter().for_each(|it| it.reply(Reply::Done(results.clone()), cx));
            has_advanced = true;
        }
        has_advanced
    }
}

impl Pending {
    fn new(clients: Vec<Client>, subject: Option<(Op, Vec<ServiceId>)>, reload: Reload) -> Self {
        Self { clients, subject, reload, tasks: None, first_open: 0, stopped: BTreeSet::new() }
    }

    fn waits_for(&self, earlier: &Self) -> bool {
        match (&self.subject, &earlier.subject) {
            (Some((Op::Stop, _)), _) => false,
            (Some((_, ids)), Some((_, others))) => {
                ids.iter().any(|id| others.binary_search(id).is_ok())
            }
            _ => true,
        }
    }

    fn on_stopped(&mut self, ids: &[ServiceId]) {
        let is_concerned =
            |id: &&ServiceId| self.subject.as_ref().is_none_or(|it| it.1.binary_search(id).is_ok());
        self.stopped.extend(Vec::from_iter(ids.iter().filter(is_concerned)));
    }

    fn plan(&mut self, services: &mut ServiceManager) -> Vec<Task> {
        let set = services.set();
        match &self.subject {
            Some((op, ids)) => {
                let tasks =
                    ids.iter().filter_map(|&id| Some(Task::new(id, *op, set.spec(id)?.clone())));
                plan::sequence(tasks.collect(), set, set.graph())
            }
            None => reload::plan(std::mem::take(&mut self.reload), services),
        }
    }

    fn advance(&mut self, services: &mut ServiceManager, cx: &mut Context) -> bool {
        let mut tasks = self.tasks.take().unwrap_or_else(|| self.plan(services));
        let stopped = std::mem::take(&mut self.stopped);
        if !stopped.is_empty() {
            tasks.iter_mut().filter(|it| stopped.contains(&it.id)).for_each(Task::cancel_start);
        }
        if services.stops.is_shutting_down() {
            tasks.iter_mut().for_each(|it| it.fail(Failure::Shutdown));
        }
        let (mut has_advanced, mut last_round) = (false, usize::MAX);
        for index in self.first_open..tasks.len() {
            let before =
                tasks[index].follows.map(|it| (tasks[it].is_over(), tasks[it].has_failed()));
            let task = &mut tasks[index];
            if task.round > last_round && !task.has_begun() {
                break;
            }
            match before {
                _ if task.has_begun() => has_advanced |= task.poll(services),
                Some((false, _)) => {}
                Some((true, true)) if task.op == Op::Restart => task.fail(Failure::Skipped),
                _ => {
                    task.begin(services, cx);
                    has_advanced = true;
                }
            }
            if !task.lets_next_round_begin(services) {
                last_round = last_round.min(task.round);
            }
        }
        self.first_open += tasks[self.first_open..].iter().take_while(|it| it.is_over()).count();
        self.tasks = Some(tasks);
        has_advanced
    }
}
