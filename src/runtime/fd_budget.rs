//! Shares out the descriptors, so that no client or check can take those that a stop needs.

use crate::config::output::Destination;
use crate::config::{Config, InputSource};
use crate::sys::descriptors;

/// The standard streams, the signals, and one for each option that keeps something open.
const KEPT_OPEN: usize = 10;
/// For scans, files and hooks.
const RESERVE: usize = 6;
/// A reload may add as many services as a file can have, each with pipes and sockets.
const FOR_RELOADS: usize = 8192;
/// Plain output can do without pipes, so those leave this many for clients, checks and starts.
const MIN_SPARE: usize = 32;
const MAX_CONCURRENT: usize = 256;
const MAX_CLIENTS: usize = 64;

#[derive(Clone, Copy)]
pub struct FdBudget {
    pub health_clients: usize,
    pub control_clients: usize,
    /// How many starts may be pending at once, and also how many checks.
    pub max_concurrent: usize,
    /// How many pipes there may be for plain output.
    pub plain_pipes: usize,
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
        let mut spare = limit.saturating_sub(needed);
        let room_for_plain = spare.saturating_sub(MIN_SPARE) / 2;
        let plain_pipes = plain_streams(config).min(room_for_plain);
        spare -= 2 * plain_pipes;
        let health_clients = (spare / 2).clamp(1, MAX_CLIENTS);
        let control_clients = (spare / 6).clamp(1, MAX_CLIENTS);
        let max_concurrent = (spare / 6).clamp(1, MAX_CONCURRENT);
        let for_reloads =
            spare.saturating_sub(health_clients + control_clients + 2 * max_concurrent);
        Ok(Self {
            health_clients,
            control_clients,
            max_concurrent,
            plain_pipes: plain_pipes + for_reloads.saturating_sub(MIN_SPARE) / 2,
            inherited_limit,
        })
    }
}

fn plain_streams(config: &Config) -> usize {
    let services = config.services.iter().filter(|spec| !spec.is_command());
    let outputs = services.flat_map(|spec| &spec.outputs);
    outputs.filter(|output| matches!(output, Destination::Plain(_))).count()
}
