//! `--ready-file`: an empty file that is there exactly while lameduck is ready.

use crate::engine::Time;
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::reason;
use crate::sys::safe_path::{SafePath, is_kind};
use crate::types::text::cannot_use;
use nix::fcntl::OFlag;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::time::Duration;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct ReadyFile<'p> {
    path: &'p Path,
    is_wanted: bool,
    /// When to make the file match, if it may not.
    due: Option<Time>,
    /// Tells of its removal, so that an idle lameduck need not look.
    guard: Option<Inotify>,
    has_complained: bool,
}

impl<'p> ReadyFile<'p> {
    /// Checks that the file could be kept, and changes nothing.
    pub fn check(path: &'p Path) -> io::Result<Self> {
        let place = SafePath::find(path, false)?;
        is_there(&place)?;
        place.check_folder()?;
        Ok(Self {
            path,
            is_wanted: false,
            due: None,
            guard: None,
            has_complained: false,
        })
    }

    pub fn want(&mut self, is_wanted: bool) {
        if std::mem::replace(&mut self.is_wanted, is_wanted) != is_wanted {
            self.due = Some(Time::ZERO);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.due
    }

    pub fn watch(&self, poll_set: &mut PollSet) {
        if let Some(guard) = &self.guard {
            poll_set.add(guard.as_fd().as_raw_fd(), Interest::Read);
        }
    }

    pub fn listen(&mut self, poll_set: &PollSet) {
        if let Some(guard) = self
            .guard
            .as_ref()
            .filter(|it| poll_set.is_ready(it.as_fd().as_raw_fd()))
        {
            let _ = nix::unistd::read(guard, &mut [0; 512]);
            self.due = self.due.or(self.is_wanted.then_some(Time::ZERO));
        }
    }

    pub fn flush(&mut self, folder: &StartFolder, now: Time) {
        if self.due.take_if(|due| now >= *due).is_none() {
            return;
        }
        let result = folder.visit(|| self.make_match());
        if !matches!(result, Ok(true)) {
            self.due = Some(now + RETRY_INTERVAL);
        }
        let had_complained = std::mem::replace(&mut self.has_complained, result.is_err());
        if let (Err(error), false) = (result, had_complained) {
            log::warn!("{}", cannot_use("--ready-file", self.path, &reason(&error)));
        }
    }

    /// Returns whether it will stay so, or a change will be heard of.
    pub fn make_match(&mut self) -> io::Result<bool> {
        let place = match SafePath::find(self.path, false) {
            Err(error) if !self.is_wanted && error.kind() == io::ErrorKind::NotFound => {
                return Ok(true);
            }
            place => place?,
        };
        // What somebody has since written into lameduck's own file must not keep a probe passing.
        let is_own = self.guard.is_some()
            && place
                .status()?
                .is_some_and(|it| is_kind(&it, libc::S_IFREG));
        match (is_own || is_there(&place)?, self.is_wanted) {
            (true, false) => place.remove()?,
            (false, true) => drop(place.open(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?),
            _ => {}
        }
        Ok(!self.is_wanted || self.guard().is_some())
    }

    fn guard(&mut self) -> Option<()> {
        let open = || Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok();
        self.guard = self.guard.take().or_else(open);
        let events = AddWatchFlags::IN_ATTRIB
            | AddWatchFlags::IN_DELETE_SELF
            | AddWatchFlags::IN_MOVE_SELF
            | AddWatchFlags::IN_DONT_FOLLOW;
        let (guard, folder) = (self.guard.as_ref()?, self.path.parent()?);
        let _ = guard.add_watch(folder, AddWatchFlags::IN_MOVE_SELF);
        guard.add_watch(self.path, events).ok().map(drop)
    }
}

/// Anything there but an empty file is somebody's, and is an error.
fn is_there(place: &SafePath) -> io::Result<bool> {
    let fault = match place.status()? {
        None => return Ok(false),
        Some(found) if is_kind(&found, libc::S_IFLNK) => "it is a link",
        Some(found) if !is_kind(&found, libc::S_IFREG) => "it is not a plain file",
        Some(found) if found.st_size > 0 => "it is not empty",
        Some(_) => return Ok(true),
    };
    Err(io::Error::other(fault))
}
