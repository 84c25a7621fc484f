//! The processes of a table, by who is in charge of them.

use crate::engine::event::Owner;
use crate::types::process::{Process, Snapshot};

pub struct Shares<'t> {
    table: &'t Snapshot,
    /// In the order of the owners' tags.
    shares: Vec<(u32, Vec<&'t Process>)>,
}

impl<'t> Shares<'t> {
    /// `owners` has one entry for each process.
    pub fn new(
        table: &'t Snapshot,
        owners: Vec<Option<Owner>>,
        in_charge_of: &dyn Fn(Owner) -> Owner,
    ) -> Self {
        let mut shares: Vec<(u32, Vec<&Process>)> = Vec::new();
        for (process, owner) in table.processes.iter().zip(owners) {
            let Some(owner) = owner else { continue };
            let key = in_charge_of(owner).tag().0;
            match shares.binary_search_by_key(&key, |share| share.0) {
                Ok(place) => shares[place].1.push(process),
                Err(place) => shares.insert(place, (key, vec![process])),
            }
        }
        Self { table, shares }
    }

    pub fn table(&self) -> &'t Snapshot {
        self.table
    }

    pub fn of(&self, owner: Owner) -> &[&'t Process] {
        let place = (self.shares).binary_search_by_key(&owner.tag().0, |share| share.0);
        place.map_or(&[], |place| &self.shares[place].1)
    }
}
