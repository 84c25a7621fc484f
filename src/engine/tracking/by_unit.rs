//! The processes of a table, by who is in charge of them.

use crate::engine::event::Unit;
use crate::types::process::{Process, Snapshot};

pub struct ProcessesByUnit<'t> {
    table: &'t Snapshot,
    /// In the order of the owners' tags.
    shares: Vec<(u32, Vec<&'t Process>)>,
}

impl<'t> ProcessesByUnit<'t> {
    /// `owners` has one entry for each process.
    pub fn new(
        table: &'t Snapshot,
        units: Vec<Option<Unit>>,
        in_charge_of: &dyn Fn(Unit) -> Unit,
    ) -> Self {
        let mut shares: Vec<(u32, Vec<&Process>)> = Vec::new();
        for (process, unit) in table.processes.iter().zip(units) {
            let Some(unit) = unit else { continue };
            let key = in_charge_of(unit).tag().0;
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

    pub fn of(&self, unit: Unit) -> &[&'t Process] {
        let place = (self.shares).binary_search_by_key(&unit.tag().0, |share| share.0);
        place.map_or(&[], |place| &self.shares[place].1)
    }
}
