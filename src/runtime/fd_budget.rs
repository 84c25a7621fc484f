//! Sharing out the descriptors, so that nothing can take those that a stop needs.

use crate::config::Config;
use crate::sys::descriptors;

/// The standard streams, the signals, and one for each option that keeps something open.
const KEPT_OPEN: usize = 10;
/// For scans, files and hooks.
const RESERVE: usize = 6;
const MOST_CLIENTS: usize = 64;

#[derive(Clone, Copy)]
pub struct FdBudget {
    pub health_clients: usize,
    pub control_clients: usize,
    /// Starts whose result is not yet known, and as many tries of checks.
    pub at_once: usize,
    /// The limit that lameduck was given, if it has had to raise it.
    pub inherited_limit: Option<usize>,
}

impl FdBudget {
    pub fn of(config: &Config) -> Result<Self, String> {
        // A start needs both ends for a moment.
        let prefixed = config.services.iter().filter(|it| it.is_prefixed).count();
        let pipes = 2 * (prefixed + prefixed.min(1));
        let inherited_limit = (pipes > 0).then(descriptors::limit);
        inherited_limit
            .iter()
            .for_each(|limit| descriptors::set_limit(limit + pipes));
        let (limit, needed) = (descriptors::limit(), KEPT_OPEN + RESERVE + pipes);
        if pipes > 0 && limit < needed {
            return Err(format!(
                "prefixed output needs {needed} descriptors, and the limit is {limit}"
            ));
        }
        let spare = limit.saturating_sub(needed);
        Ok(Self {
            health_clients: (spare / 2).clamp(1, MOST_CLIENTS),
            control_clients: (spare / 6).clamp(1, MOST_CLIENTS),
            at_once: (spare / 6).max(1),
            inherited_limit,
        })
    }
}
