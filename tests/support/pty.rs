//! A real terminal, with a person's keys going in and the screen's text coming out.

use super::{PATIENCE, Scratch, eventually, processes};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Child;
use std::sync::mpsc::{self, Receiver};

pub const CTRL_C: &str = "\x03";
pub const CTRL_Z: &str = "\x1a";
const PROMPT: &str = "prompt> ";

pub struct Pty {
    pub scratch: Scratch,
    child: Child,
    keys: File,
    incoming: Receiver<String>,
    screen: String,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
}

/// Not `openpty`, whose descriptors would leak into processes that other tests start.
pub fn open() -> (File, File) {
    use nix::fcntl::OFlag;
    use std::os::unix::fs::OpenOptionsExt;
    let master =
        nix::pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
    nix::pty::unlockpt(&master).unwrap();
    let name = nix::pty::ptsname_r(&master).unwrap();
    let slave =
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(name).unwrap();
    (OwnedFd::from(master).into(), slave)
}

impl Pty {
    /// Runs `line` as the leader of a session on a new terminal.
    pub fn start(line: &str) -> Self {
        let (scratch, (keys, slave)) = (Scratch::new(), open());
        let mut command = scratch.command(&format!("actor take-terminal exec {line}"));
        command
            .env("PS1", PROMPT)
            .env("TERM", "vt100")
            .env("HISTFILE", "/dev/null")
            .env_remove("ENV")
            .env_remove("PROMPT_COMMAND");
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        let child = command.spawn().unwrap();
        let (sender, incoming) = mpsc::channel();
        let mut output = keys.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                let _ = sender.send(String::from_utf8_lossy(&piece[..length]).into_owned());
            }
        });
        Self { scratch, child, keys, incoming, screen: String::new(), seen: 0 }
    }

    /// An interactive shell, at its prompt.
    pub fn shell(line: &str) -> Self {
        let mut pty = Self::start(line);
        pty.prompt();
        pty
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.press(&format!("{line}\n"))
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the request reads one `winsize`, which outlives the call.
        let result = unsafe { libc::ioctl(self.keys.as_raw_fd(), libc::TIOCSWINSZ, &size) };
        assert_eq!(result, 0);
        self
    }

    /// Waits for `text` after whatever was last expected, and returns what came between.
    #[track_caller]
    pub fn read_to(&mut self, text: &str) -> String {
        loop {
            if let Some(offset) = self.screen[self.seen..].find(text) {
                let between = self.screen[self.seen..][..offset].to_owned();
                self.seen += offset + text.len();
                return between;
            }
            let piece = self.incoming.recv_timeout(PATIENCE);
            self.screen += &piece.unwrap_or_else(|_| panic!("the screen never showed {text:?}"));
        }
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        self.read_to(text);
        self
    }

    #[track_caller]
    pub fn prompt(&mut self) -> &mut Self {
        self.expect(PROMPT)
    }

    /// Waits for the actor `name` to be up, and returns its pid.
    #[track_caller]
    pub fn up(&mut self, name: &str) -> i32 {
        // The terminal also echoes the command line, which holds the same words.
        loop {
            self.expect(&format!("{name} up "));
            if let Ok(pid) = self.read_to("\r").parse() {
                return pid;
            }
        }
    }

    /// The shell's `$?`, once it prompts again.
    #[track_caller]
    pub fn last_code(&mut self) -> i32 {
        let code = self.prompt().enter("echo code''=$?").expect("code=").read_to("\r");
        self.prompt();
        code.parse().unwrap()
    }

    pub fn foreground_group(&self) -> i32 {
        nix::unistd::tcgetpgrp(&self.keys).unwrap().as_raw()
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the session ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        processes::kill_tree(&mut self.child);
        if std::thread::panicking() {
            self.screen.extend(self.incoming.try_iter());
            eprintln!("the screen:\n{}", self.screen.replace('\x1b', "^["));
        }
    }
}
