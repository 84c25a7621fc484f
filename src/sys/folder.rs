//! Folders: the one that lameduck was started in, and the numbered ones of `/proc`.

use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::unistd;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

/// The folder that lameduck was started in. lameduck moves to `/`, so as to keep no mount busy,
/// and holds on to the folder only if it has something left to do there.
#[derive(Default)]
pub struct StartFolder {
    handle: Option<OwnedFd>,
}

impl StartFolder {
    pub fn leave(&mut self, will_return: bool) {
        if will_return {
            let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            self.handle = fcntl::open(c".", flags, Mode::empty()).ok();
        }
        // A folder that cannot be opened could not be come back to.
        if !will_return || self.handle.is_some() {
            let _ = unistd::chdir(c"/");
        }
    }

    pub(super) fn enter(&self) -> io::Result<()> {
        if let Some(handle) = &self.handle {
            unistd::fchdir(handle)?;
        }
        Ok(())
    }

    /// Absolute, unless the folder has been removed.
    pub fn path(&self) -> PathBuf {
        self.visit(std::env::current_dir).unwrap_or_default()
    }

    /// Runs `action` in the folder.
    pub fn visit<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.enter()?;
        let result = action();
        if self.handle.is_some() {
            let _ = unistd::chdir(c"/");
        }
        result
    }
}

/// The entries of `folder` that are numbers.
pub(super) fn numbers_in(folder: &str) -> io::Result<Vec<i32>> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let name = entry?.file_name();
        numbers.try_reserve(1)?;
        if let Some(number) = name.to_str().and_then(|name| name.parse().ok()) {
            numbers.push(number);
        }
    }
    Ok(numbers)
}
