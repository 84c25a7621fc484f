//! What differs between the services that there are and those that the files now have.

use super::keys::KEYS;
use super::service::ServiceSpec;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

#[derive(Clone, Debug, Default)]
pub struct ConfigDiff {
    /// The services that are new, or have other keys, in the order of the files.
    pub changed: Vec<Rc<ServiceSpec>>,
    /// The names of the services that are gone.
    pub removed: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GroupChange {
    Removed,
    Changed,
    Added,
}

impl ConfigDiff {
    pub fn between(old: &[&ServiceSpec], new: Vec<ServiceSpec>) -> Self {
        let mut unmatched: HashMap<&str, &ServiceSpec> =
            old.iter().map(|&spec| (spec.name.as_str(), spec)).collect();
        let mut changed = Vec::new();
        for spec in new {
            let old_spec = unmatched.remove(spec.name.as_str());
            if old_spec != Some(&spec) {
                changed.push(Rc::new(spec));
            }
        }
        let names = old.iter().map(|spec| &spec.name);
        let removed = names.filter(|name| unmatched.contains_key(name.as_str())).cloned().collect();
        Self { changed, removed }
    }

    /// Counts every service of the chosen groups as changed, and leaves all others as they are.
    pub fn replacing(
        is_chosen: impl Fn(&str) -> bool,
        old: &[&ServiceSpec],
        mut new: Vec<ServiceSpec>,
    ) -> Self {
        new.retain(|spec| is_chosen(spec.group()));
        let kept: BTreeSet<&String> = new.iter().map(|spec| &spec.name).collect();
        let gone = old.iter().filter(|spec| is_chosen(spec.group()) && !kept.contains(&spec.name));
        let removed = gone.map(|spec| spec.name.clone()).collect();
        Self { changed: new.into_iter().map(Rc::new).collect(), removed }
    }

    /// The groups that differ from those of `old`.
    pub fn by_group(&self, old: &[&ServiceSpec]) -> BTreeMap<String, GroupChange> {
        let removed: BTreeSet<&String> = self.removed.iter().collect();
        let (gone, kept): (Vec<&ServiceSpec>, Vec<&ServiceSpec>) =
            old.iter().partition(|spec| removed.contains(&spec.name));
        let changed = || self.changed.iter().map(|spec| spec.group());
        let old_groups: BTreeSet<&str> = old.iter().map(|spec| spec.group()).collect();
        let new_groups: BTreeSet<&str> =
            kept.iter().map(|spec| spec.group()).chain(changed()).collect();

        let mut changes = BTreeMap::new();
        for group in gone.iter().map(|spec| spec.group()).chain(changed()) {
            let change = match (old_groups.contains(group), new_groups.contains(group)) {
                (false, _) => GroupChange::Added,
                (_, false) => GroupChange::Removed,
                (true, true) => GroupChange::Changed,
            };
            changes.insert(group.into(), change);
        }
        changes
    }
}

/// The names of the keys whose values differ. The values themselves may be secrets.
pub fn changed_keys(old: &ServiceSpec, new: &ServiceSpec) -> Vec<&'static str> {
    let mut names: Vec<&str> =
        KEYS.iter().filter(|key| (key.differs)(old, new)).map(|key| key.name).collect();
    if old.replica != new.replica {
        names.push("replicas");
    }
    names
}
