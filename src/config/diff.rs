//! Which groups of services the files have changed, and taking only some of those changes.

use super::ServiceSpec;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Change {
    Removed,
    Changed,
    Added,
}

type Groups<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a ServiceSpec>>;

fn groups<'a>(specs: impl Iterator<Item = &'a ServiceSpec>) -> Groups<'a> {
    let mut groups = Groups::new();
    for spec in specs.filter(|it| !it.is_command()) {
        groups.entry(spec.group()).or_default().insert(&spec.name, spec);
    }
    groups
}

pub fn changes<'a>(
    old: impl Iterator<Item = &'a ServiceSpec>,
    new: &'a [ServiceSpec],
) -> BTreeMap<String, Change> {
    let (old, new) = (groups(old), groups(new.iter()));
    let change = |name: &&str| match (old.get(name), new.get(name)) {
        (None, _) => Some(Change::Added),
        (_, None) => Some(Change::Removed),
        (old, new) => (old != new).then_some(Change::Changed),
    };
    old.keys()
        .chain(new.keys())
        .filter_map(|name| Some((name.to_string(), change(name)?)))
        .collect()
}

/// Leaves `new` with its own services of the `chosen` groups, and the `old` ones of all others.
pub fn limit_to<'a>(
    chosen: &[String],
    old: impl Iterator<Item = &'a ServiceSpec>,
    new: &mut Vec<ServiceSpec>,
) {
    let is_chosen =
        |spec: &ServiceSpec| !spec.is_command() && chosen.iter().any(|it| it == spec.group());
    new.retain(is_chosen);
    new.extend(old.filter(|it| !is_chosen(it)).cloned());
    new.sort_by_key(|it| it.phase);
}
