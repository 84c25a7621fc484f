//! Who gets a signal that is no stop request.

use super::action::Actions;
use super::descendants::Descendants;
use super::event::Owner;
use super::stopper::View;
use crate::plan::{Plan, Reach};
use crate::process::{Coverage, Target};
use crate::signal::{Signal, SignalSet};

#[derive(Debug, Default)]
pub struct Forwarding {
    /// For what the command left behind, which may be in any group. Only a scan can tell which.
    awaiting_scan: SignalSet,
}

impl Forwarding {
    pub fn wants_scan(&self) -> bool {
        self.awaiting_scan != SignalSet::EMPTY
    }

    /// Sends `signal` to the command, or with no command to every service.
    pub fn forward(
        &mut self,
        plan: &Plan,
        signal: Signal,
        descendants: &Descendants,
        actions: &mut Actions,
    ) {
        for id in plan.command().unwrap_or(0)..plan.services.len() {
            let owner = Owner::Service(id);
            let has_leftovers = plan.command() == Some(id) && descendants.is_watching(owner);
            match (descendants.owners().root(owner), plan.reach) {
                (Some(root), Reach::SingleChild) => actions.send(Target::Process(root), signal),
                (Some(root), _) => actions.send(Target::Leader(root), signal),
                (None, _) if has_leftovers => self.awaiting_scan = self.awaiting_scan.with(signal),
                (None, _) => {}
            }
        }
    }

    /// Takes what a scan showed of the command.
    pub fn on_scan(&mut self, reach: Reach, view: View<'_>, actions: &mut Actions) {
        let mut targets: Vec<Target> = Vec::new();
        if view.table.coverage == Coverage::Blind {
            targets.extend(view.handles.group.map(Target::Group));
        }
        for adopted in view.members.iter().filter(|process| process.topmost) {
            let target = match reach {
                Reach::SingleChild => Target::Process(adopted.pid),
                _ => Target::Group(adopted.group),
            };
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        for signal in std::mem::take(&mut self.awaiting_scan).iter() {
            for &target in &targets {
                actions.send(target, signal);
            }
        }
    }
}
