//! The users that lameduck's own process needs to know. It never asks a name service itself.
//!
//! At the start, a child looks each one up. At a reload, the child that reads the files hands over
//! its answers, so the loop does not wait. A service's user is looked up anew at each start.

use super::Account;
use super::lookup::{ASKS_C_LIBRARY, look_up};
use crate::sys::poll::{Interest, PollSet};
use crate::sys::{exit, files, own_pid, reason, signals};
use crate::types::{Pid, Signal, User};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, PipeReader, Read, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A signal that comes during a quicker answer is kept for the command.
const USUAL_WAIT: Duration = Duration::from_secs(1);

type Answer = Result<Account, String>;

static KNOWN: Mutex<BTreeMap<User, Answer>> = Mutex::new(BTreeMap::new());

fn known() -> MutexGuard<'static, BTreeMap<User, Answer>> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All that one process has found out.
#[derive(Serialize, Deserialize)]
pub struct Answers(Vec<(User, Answer)>);

impl Answers {
    /// Leaves nothing known.
    pub fn take() -> Self {
        Self(std::mem::take(&mut *known()).into_iter().collect())
    }

    /// These beat what was known of the same users.
    pub fn adopt(self) {
        let Self(answers) = self;
        known().extend(answers);
    }
}

/// Waits only for a user that is not yet known.
pub fn find(user: &User) -> Result<Account, String> {
    if let Some(answer) = known().get(user) {
        return answer.clone();
    }
    let answer = if ASKS_C_LIBRARY {
        ask_child(user).unwrap_or_else(|error| {
            Err(format!("cannot look up user \"{}\": {}", user.name, reason(error)))
        })
    } else {
        look_up(user)
    };
    known().insert(user.clone(), answer.clone());
    answer
}

fn ask_child(user: &User) -> io::Result<Answer> {
    let (reader, mut writer) = io::pipe()?;
    let parent = own_pid();
    signals::restore_default(Signal::CHLD);
    // SAFETY: there is only one thread.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        signals::on_parent_death(Signal::KILL, parent);
        let _ = writer.write_all(&serde_json::to_vec(&look_up(user)).unwrap_or_default());
        exit(0)
    };
    drop(writer);
    let answer = await_answer(reader);
    if answer.is_ok() {
        let _ = waitpid(child, None);
    } else {
        let _ = signals::send_to_process(Pid(child.as_raw()), Signal::KILL);
    }
    answer
}

fn await_answer(mut reader: PipeReader) -> io::Result<Answer> {
    let mut poll_set = PollSet::default();
    poll_set.add(&reader, Interest::Read);
    poll_set.wait(Some(USUAL_WAIT));
    if !poll_set.is_ready(&reader) {
        files::await_input(&reader, "the answer")?;
    }
    let mut text = Vec::new();
    reader.read_to_end(&mut text)?;
    serde_json::from_slice(&text).map_err(|_| io::Error::other("the name service crashed"))
}
