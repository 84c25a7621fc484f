//! What to run and how to stop it. Text goes in and a checked [`Config`] comes out. Nothing here
//! exits or starts anything.

pub mod budget;
mod check;
pub mod conflicts;
pub mod diff;
pub mod error;
pub mod events;
mod faults;
mod formats;
mod graph;
mod interpolate;
pub mod key_docs;
pub mod keys;
pub mod load;
mod options;
pub mod output;
pub mod platform;
mod policy;
pub mod schedule;
mod service;
mod shell_script;
pub mod source;
mod spelling;
mod top_level;
mod types;
mod value;
pub mod values;
pub mod zone;

pub use budget::{Budget, Stage};
pub use check::*;
pub use faults::Faults;
pub use formats::{Collector, MAX_SERVICES, too_many};
pub use graph::{ByEdge, Conflict, Edge, Graph, Rank, RankedSpecs, Walk};
pub use options::*;
pub use policy::*;
pub use service::*;
pub use top_level::Config;
pub use types::{Argv, ServiceId};
