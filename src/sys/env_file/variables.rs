//! The variables that an env file can see, and the limits on what it makes of them.

use super::fault::Fault;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// A few lines can multiply a value without end. The kernel takes 6 MiB of environment at most.
const MAX_TOTAL: usize = 16 << 20;

pub struct Variables {
    inherited: HashMap<OsString, OsString>,
    assigned: HashMap<String, OsString>,
    /// The most bytes in one `NAME=value`.
    longest: usize,
    /// The bytes of every assignment so far, replaced ones too.
    total: usize,
}

impl Variables {
    pub fn new(inherited: HashMap<OsString, OsString>, longest: usize) -> Self {
        Self { inherited, assigned: HashMap::new(), longest, total: 0 }
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        let value = self.assigned.get(name).or_else(|| self.inherited.get(OsStr::new(name)))?;
        Some(value.as_bytes())
    }

    pub fn check_length(&self, length: usize) -> Result<(), Fault> {
        if length > self.longest {
            return Err(Fault::VariableTooLong(self.longest));
        }
        Ok(())
    }

    pub fn assign(&mut self, name: &str, value: Vec<u8>) -> Result<(), Fault> {
        let length = name.len() + "=".len() + value.len();
        self.check_length(length)?;
        self.total += length;
        if self.total > MAX_TOTAL {
            return Err(Fault::TooMuchInAll);
        }
        self.assigned.insert(name.into(), OsString::from_vec(value));
        Ok(())
    }

    pub fn into_assigned(self) -> HashMap<String, OsString> {
        self.assigned
    }
}
