//! `--ready-file`: an empty file that is there exactly while lameduck is ready.

use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::reason;
use crate::sys::safe_path::{SafePath, is_kind};
use crate::types::{Time, cannot_use};
use nix::fcntl::OFlag;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct ReadyFile {
    path: PathBuf,
    is_wanted: bool,
    /// When to create or remove the file next.
    due: Option<Time>,
    /// Reports the file's removal, so that an idle lameduck need not poll.
    inotify: Option<Inotify>,
    has_warned: bool,
}

impl ReadyFile {
    /// Checks that the file could be kept, and changes nothing.
    pub fn check(path: PathBuf) -> Result<Self, String> {
        let file = Self { path, is_wanted: false, due: None, inotify: None, has_warned: false };
        file.check_path().map_err(|error| file.error(error))?;
        Ok(file)
    }

    fn check_path(&self) -> io::Result<()> {
        let path = self.find()?;
        is_there(&path).and(path.check_folder())
    }

    fn find(&self) -> io::Result<SafePath> {
        SafePath::find(&self.path, false)
    }

    pub fn remove_stale(&mut self) -> Result<(), String> {
        self.sync().map(drop).map_err(|error| self.error(error))
    }

    fn error(&self, error: io::Error) -> String {
        cannot_use("--ready-file", &self.path, &reason(error))
    }

    pub fn set_wanted(&mut self, is_wanted: bool) {
        if self.is_wanted != is_wanted {
            self.is_wanted = is_wanted;
            self.due = Some(Time::ZERO);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.due
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let Some(inotify) = &self.inotify {
            poll_set.add(inotify, Interest::Read);
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet) {
        let Some(inotify) = &self.inotify else {
            return;
        };
        if !poll_set.is_ready(inotify) {
            return;
        }
        let _ = nix::unistd::read(inotify, &mut [0; 512]);
        if self.is_wanted && self.due.is_none() {
            self.due = Some(Time::ZERO);
        }
    }

    pub fn flush(&mut self, folder: &StartFolder, now: Time) {
        if self.due.take_if(|due| now >= *due).is_none() {
            return;
        }
        match folder.visit(|| self.sync()) {
            Ok(needs_no_polling) => {
                self.has_warned = false;
                if !needs_no_polling {
                    self.due = Some(now + RETRY_INTERVAL);
                }
            }
            Err(error) => {
                self.due = Some(now + RETRY_INTERVAL);
                if !self.has_warned {
                    self.has_warned = true;
                    log::warn!("{}", self.error(error));
                }
            }
        }
    }

    /// Creates or removes the file. Returns false if it has to be polled, for want of inotify.
    fn sync(&mut self) -> io::Result<bool> {
        let path = match self.find() {
            Err(error) if !self.is_wanted && error.kind() == io::ErrorKind::NotFound => {
                return Ok(true);
            }
            path => path?,
        };

        // lameduck's own file is removed even if somebody has written to it, because otherwise a
        // probe would still pass.
        let is_own = self.inotify.is_some()
            && path.status()?.is_some_and(|status| is_kind(&status, libc::S_IFREG));
        let exists = is_own || is_there(&path)?;

        if !self.is_wanted {
            if exists {
                path.remove()?;
            }
            return Ok(true);
        }
        if !exists {
            path.open(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
        }
        Ok(self.watch())
    }

    /// Returns whether inotify will report the file's removal.
    fn watch(&mut self) -> bool {
        if self.inotify.is_none() {
            self.inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok();
        }
        let (Some(inotify), Some(folder)) = (&self.inotify, self.path.parent()) else {
            return false;
        };

        let events = AddWatchFlags::IN_ATTRIB
            | AddWatchFlags::IN_DELETE_SELF
            | AddWatchFlags::IN_MOVE_SELF
            | AddWatchFlags::IN_DONT_FOLLOW;
        let _ = inotify.add_watch(folder, AddWatchFlags::IN_MOVE_SELF);
        inotify.add_watch(&self.path, events).is_ok()
    }
}

/// Whether the file exists. Anything but an empty file belongs to somebody else, and is an error.
fn is_there(path: &SafePath) -> io::Result<bool> {
    let why = match path.status()? {
        None => return Ok(false),
        Some(found) if is_kind(&found, libc::S_IFLNK) => "it is a link",
        Some(found) if !is_kind(&found, libc::S_IFREG) => "it is not a plain file",
        Some(found) if found.st_size > 0 => "it is not empty",
        Some(_) => return Ok(true),
    };
    Err(io::Error::other(why))
}
