//! The two small types that the rest of the configuration is built on.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// A program and its arguments.
pub type Argv = Vec<OsString>;

/// Names a service for the whole run. No id is ever used for another service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceId(pub u32);
