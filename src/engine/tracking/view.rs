//! What one scan shows of one owner.

use super::units::KillTargets;
use crate::engine::traffic::in_flight as traffic;
use crate::types::process::{Coverage, Process, Snapshot};
use crate::types::socket::{Address, Socket};

#[derive(Clone, Copy)]
pub struct UnitView<'a> {
    pub members: &'a [&'a Process],
    pub handles: KillTargets,
    pub table: &'a Snapshot,
}

impl<'a> UnitView<'a> {
    pub fn listeners(self) -> Vec<&'a Address> {
        let mut all: Vec<&Address> = Vec::new();
        for address in self.members.iter().flat_map(|it| &it.details.listeners) {
            all.extend((!all.contains(&address)).then_some(address));
        }
        all
    }

    /// Those that its listeners have accepted. With no table, any connection may be its.
    pub fn connections(self) -> Vec<&'a Socket> {
        let all = self.table.connections.as_deref().unwrap_or_default();
        match self.table.coverage {
            Coverage::NoProc => all.iter().collect(),
            _ => traffic::accepted_by(&self.listeners(), all),
        }
    }

    /// Whether it is sure that no process of the owner is left.
    pub fn shows_nobody(self) -> bool {
        let could_be_unlisted = match self.table.coverage {
            Coverage::Complete => false,
            Coverage::Partial => true,
            Coverage::NoProc => self.handles.group.is_some(),
        };
        let could_be_the_child = self.handles.is_last && self.table.has_unlisted_child;
        self.members.is_empty()
            && self.handles.root.is_none()
            && !could_be_unlisted
            && !could_be_the_child
    }
}
