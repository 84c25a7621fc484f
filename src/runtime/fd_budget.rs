//! Shares out the descriptors, so that no client or check can take those that a stop needs.

use crate::config::{Config, InputSource};
use crate::sys::descriptors;

/// The standard streams, the signals, and one for each option that keeps something open.
const KEPT_OPEN: usize = 10;
/// For scans, files and hooks.
const RESERVE: usize = 6;
/// A reload may add as many services as a file can have, each with pipes and sockets.
const FOR_RELOADS: usize = 8192;
const MAX_CLIENTS: usize = 64;

#[derive(Clone, Copy)]
pub struct FdBudget {
    pub health_clients: usize,
    pub control_clients: usize,
    /// How many starts may be pending at once, and also how many checks.
    pub max_concurrent: usize,
    /// The limit that lameduck was given, if it has had to raise it.
    pub inherited_limit: Option<usize>,
}

impl FdBudget {
    pub fn of(config: &Config) -> Result<Self, String> {
        // Both ends of a pipe for each stream, and what waits on them.
        let outputs = config.services.iter().flat_map(|it| &it.outputs);
        let captured = outputs.filter(|it| it.is_captured()).count();
        let inputs = config.services.iter().map(|it| {
            2 * usize::from(it.is_listener()) + usize::from(it.input == InputSource::Open)
        });
        let pipes = 2 * captured + 6 * captured.min(1) + inputs.sum::<usize>();
        let sockets: usize = config.services.iter().map(|it| it.listen.len()).sum();
        let inherited_limit = (!config.options.files.is_empty()).then(descriptors::limit);
        if let Some(limit) = inherited_limit {
            descriptors::set_limit(limit + sockets + FOR_RELOADS);
        }
        let (limit, needed) = (descriptors::limit(), KEPT_OPEN + RESERVE + pipes + sockets);
        if pipes > 0 && limit < needed {
            return Err(format!(
                "the services' output needs {needed} descriptors, and the limit is {limit}"
            ));
        }
        let spare = limit.saturating_sub(needed);
        Ok(Self {
            health_clients: (spare / 2).clamp(1, MAX_CLIENTS),
            control_clients: (spare / 6).clamp(1, MAX_CLIENTS),
            max_concurrent: (spare / 6).clamp(1, 256),
            inherited_limit,
        })
    }
}
