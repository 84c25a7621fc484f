//! Asks a name service from a child, since that may block, start threads and keep descriptors.

use super::poll::{Interest, PollSet};
use super::{exit, files, own_pid, signals};
use crate::types::{Pid, Signal};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, PipeReader, Read, Write};
use std::time::Duration;

/// For this long, no signal ends the wait. A signal stays pending, and is kept for the command.
const USUAL_WAIT: Duration = Duration::from_secs(1);

/// Waits for the answer, until a signal says to give up.
pub fn ask_child<T: Serialize + DeserializeOwned>(question: impl FnOnce() -> T) -> io::Result<T> {
    let (reader, mut writer) = io::pipe()?;
    let parent = own_pid();
    signals::restore_default(Signal::CHLD);
    // SAFETY: there is only one thread.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        signals::on_parent_death(Signal::KILL, parent);
        let _ = writer.write_all(&serde_json::to_vec(&question()).unwrap_or_default());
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

fn await_answer<T: DeserializeOwned>(mut reader: PipeReader) -> io::Result<T> {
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
