//! One run of the real binary, with its output as a stream of events.

use super::programs::{self, words};
use super::{PATIENCE, cannot_run, eventually, processes};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;
use std::{fs, thread};

const NAMESPACE: &str = "unshare --user --map-root-user --pid --fork --kill-child";
pub const OUTCOMES: [&str; 5] = [
    "clean shutdown",
    "incomplete shutdown",
    "failed shutdown",
    "forced shutdown",
    "shutdown timed out",
];

/// Where lameduck runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Wrapper,
    Pid1,
    WrapperWithoutProc,
    Pid1WithoutProc,
    Pid1WithOuterProc,
}

impl Place {
    pub fn both() -> Vec<Self> {
        Self::available(&[Self::Wrapper, Self::Pid1])
    }

    pub fn available(places: &[Self]) -> Vec<Self> {
        static HAS_NAMESPACES: LazyLock<bool> = LazyLock::new(|| {
            let line = words(&format!("{} true", Place::Pid1.prefix()));
            Command::new(&line[0])
                .args(&line[1..])
                .output()
                .is_ok_and(|output| output.status.success())
        });
        let can_run = |&place: &Self| place == Self::Wrapper || *HAS_NAMESPACES;
        if !places.iter().all(can_run) {
            cannot_run("`unshare` cannot make a user and PID namespace here");
        }
        places.iter().copied().filter(can_run).collect()
    }

    pub fn prefix(self) -> String {
        let hide_proc = r#"--mount sh -c 'mount -t tmpfs none /proc && exec "$@"' sh"#;
        match self {
            Self::Wrapper => String::new(),
            Self::Pid1 => format!("{NAMESPACE} --mount-proc"),
            Self::WrapperWithoutProc => format!("unshare --user --map-root-user {hide_proc}"),
            Self::Pid1WithoutProc => format!("{NAMESPACE} {hide_proc}"),
            Self::Pid1WithOuterProc => NAMESPACE.into(),
        }
    }

    pub fn is_pid_1(self) -> bool {
        !matches!(self, Self::Wrapper | Self::WrapperWithoutProc)
    }

    /// Runs `lameduck ARGUMENTS` in an empty folder.
    pub fn run(self, arguments: &str) -> Run {
        Scratch::new().run(self, &format!("lameduck {arguments}"))
    }
}

/// A folder to run in, removed with its last user.
#[derive(Clone)]
pub struct Scratch(Arc<Folder>);

struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Scratch {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let parent = std::env::temp_dir().canonicalize().unwrap();
        loop {
            let number = COUNT.fetch_add(1, Ordering::Relaxed);
            let path = parent.join(format!("lameduck-test-{}-{number}", std::process::id()));
            match fs::create_dir(&path) {
                // An interrupted run that had the same pid left it behind.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                result => result.unwrap(),
            }
            fs::create_dir(path.join("bin")).unwrap();
            return Self(Arc::new(Folder(path)));
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.0.join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Copied into place by another process. If this one had it open for writing while another
    /// test forked, running it could fail with "text file busy".
    pub fn write_program(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        self.write(".source", contents);
        programs::output_of(Command::new("cp").arg(self.path(".source")).arg(self.path(name)));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// `line` as a command in a new session, with no terminal and none of lameduck's variables.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&*programs::ACTOR);
        command.args(["setsid", "exec"]).args(words(line));
        command.current_dir(&self.0.0).env("PATH", programs::search_path(&self.path("bin")));
        for (name, _) in std::env::vars_os() {
            if ["LAMEDUCK_", "TINI_", "DUMB_INIT_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
    }

    /// Runs `line`, which must end up as lameduck by `exec` if it is to be signalled.
    pub fn run(&self, place: Place, line: &str) -> Run {
        self.run_as("", place, line)
    }

    /// The same, with `outermost` wrapped around it all.
    pub fn run_as(&self, outermost: &str, place: Place, line: &str) -> Run {
        let mut run = Run::start(self.command(&format!("{outermost} {} {line}", place.prefix())));
        (run.place, run.scratch) = (place, Some(self.clone()));
        run
    }
}

pub struct Run {
    child: Child,
    place: Place,
    /// Finding it reads all of `/proc`, which is too slow to do before each signal.
    pid_1: OnceLock<i32>,
    scratch: Option<Scratch>,
    incoming: Receiver<String>,
    /// Standard output and error, in the order written.
    pub lines: Vec<String>,
}

impl Run {
    pub fn start(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.spawn().unwrap();
        let (sender, incoming) = mpsc::channel();
        thread::spawn(move || {
            let lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            lines.for_each(|line| _ = sender.send(String::from_utf8_lossy(&line).into_owned()));
        });
        Self {
            child,
            place: Place::Wrapper,
            pid_1: OnceLock::new(),
            scratch: None,
            incoming,
            lines: Vec::new(),
        }
    }

    pub fn scratch(&self) -> &Scratch {
        self.scratch.as_ref().unwrap()
    }

    /// lameduck's pid, as seen from here.
    pub fn pid(&self) -> i32 {
        let started = self.child.id() as i32;
        if !self.place.is_pid_1() {
            return started;
        }
        *self.pid_1.get_or_init(|| {
            let mut below = Vec::new();
            eventually("PID 1 starts", || {
                below = processes::descendants(started);
                !below.is_empty()
            });
            below[0]
        })
    }

    /// Waits until no process has anything left to do. A shell may start a command that says "up",
    /// and itself get no further for a long time.
    #[track_caller]
    pub fn settle(&self) {
        let lameduck = self.pid();
        let is_busy = |&pid: &i32| matches!(processes::state(pid), Some('R' | 'D'));
        eventually("every process waits", || {
            let tree = processes::descendants(lameduck);
            // One of them may have forked before it went to sleep.
            !tree.iter().any(is_busy) && processes::descendants(lameduck) == tree
        });
    }

    /// Waits for the actor `name` to be up, and returns its pid as seen from here.
    #[track_caller]
    pub fn up(&mut self, name: &str) -> i32 {
        let line = self.expect(&format!("{name} up "));
        let inner = line.rsplit(' ').next().unwrap().parse().unwrap();
        let mut candidates =
            self.place.is_pid_1().then(|| processes::descendants(self.pid())).into_iter().flatten();
        let outer = candidates.find(|&pid| processes::inner_pid(pid) == Some(inner));
        // 0 is no process, so that a pid from the namespace is never used out here.
        if self.place.is_pid_1() { outer.unwrap_or(0) } else { inner }
    }

    pub fn signal(&self, signal: &str) {
        processes::kill(self.pid(), signal);
    }

    /// Returns once a further stop request would no longer be a duplicate of the first.
    pub fn outlast_duplicates(&mut self) {
        self.expect("stop requested");
        processes::outlast_duplicates(self.pid());
    }

    pub fn request_again(&mut self, signal: &str) {
        self.outlast_duplicates();
        self.signal(signal);
    }

    /// Returns false at the end of the output.
    #[track_caller]
    fn read_line(&mut self, until: Instant, awaited: &str) -> bool {
        match self.incoming.recv_timeout(until.saturating_duration_since(Instant::now())) {
            Ok(line) => self.lines.push(line),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => panic!("timed out waiting for {awaited:?}"),
        }
        true
    }

    /// `None` at the end of the output.
    #[track_caller]
    pub fn next_line(&mut self) -> Option<&String> {
        let has_line = self.read_line(Instant::now() + PATIENCE, "another line");
        if has_line { self.lines.last() } else { None }
    }

    /// Waits for a line that holds `text`, unless there has been one.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        self.expect_times(text, 1);
        self.lines[self.position(text)].clone()
    }

    #[track_caller]
    pub fn expect_times(&mut self, text: &str, times: usize) {
        let until = Instant::now() + PATIENCE;
        let mut seen = self.count(text);
        while seen < times {
            assert!(self.read_line(until, text), "the output ended without {text:?}");
            seen += usize::from(self.lines.last().unwrap().contains(text));
        }
    }

    pub fn count(&self, text: &str) -> usize {
        self.lines.iter().filter(|line| line.contains(text)).count()
    }

    #[track_caller]
    fn position(&self, text: &str) -> usize {
        let position = self.lines.iter().position(|line| line.contains(text));
        position.unwrap_or_else(|| panic!("no line holds {text:?}"))
    }

    /// The first line with each text comes in this order.
    #[track_caller]
    pub fn assert_order(&self, texts: &[&str]) {
        let positions: Vec<usize> = texts.iter().map(|text| self.position(text)).collect();
        assert!(positions.is_sorted(), "not in the order {texts:?}");
    }

    /// Drops the log's lines about services that start, are ready, and end well.
    pub fn without_routine(&mut self) -> &mut Self {
        let is_routine = |line: &str| {
            line.starts_with("started ")
                || line == "ready"
                || [" is ready", " exited with code 0", " was killed by SIGTERM"]
                    .iter()
                    .any(|end| line.ends_with(end))
        };
        self.lines.retain(|line| !line.strip_prefix("lameduck: ").is_some_and(is_routine));
        self
    }

    pub fn log(&self) -> Vec<&str> {
        self.lines.iter().filter_map(|line| line.strip_prefix("lameduck: ")).collect()
    }

    /// The time since the request that the log gives for the line with `text`.
    #[track_caller]
    pub fn logged_time(&self, text: &str) -> f64 {
        let mut numbers = self.lines[self.position(text)].split(['+', ' ', ',', ':']);
        numbers.find_map(|word| word.strip_suffix('s')?.parse().ok()).unwrap()
    }

    /// Waits for lameduck alone.
    pub fn status(&mut self) -> ExitStatus {
        eventually("lameduck exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Waits for the end of the output too, which shows that no process is left to hold it open.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        let until = Instant::now() + PATIENCE;
        while self.read_line(until, "the end of the output") {}
        self.status()
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        assert_eq!(self.finish().code(), Some(code));
        self
    }

    /// It exits with `code`, and the log's last line alone names an outcome: this one.
    #[track_caller]
    pub fn ends(&mut self, outcome: &str, code: i32) {
        self.exits(code);
        assert_eq!(OUTCOMES.iter().map(|text| self.count(text)).sum::<usize>(), 1);
        let last = *self.log().last().unwrap();
        assert!(last.starts_with(outcome) && last.ends_with(&format!("exit code {code}")));
    }

    /// Requests a stop once the actors `names` are up.
    #[track_caller]
    pub fn stop_when_up(mut self, names: &str) -> Self {
        names.split(' ').for_each(|name| _ = self.expect(&format!("{name} up ")));
        self.signal("TERM");
        self
    }

    /// The same, but only once the scripts that started them are waiting too.
    #[track_caller]
    pub fn stop_when_settled(mut self, names: &str) -> Self {
        for name in names.split(' ') {
            self.expect(&format!("{name} up "));
        }
        self.settle();
        self.signal("TERM");
        self
    }

    /// It refuses to start, in one line that holds each of `texts`.
    #[track_caller]
    pub fn refuses(&mut self, texts: &[&str]) {
        self.exits(125);
        assert_eq!((self.lines.len(), self.log().len()), (1, 1));
        texts.iter().for_each(|text| _ = self.position(text));
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        processes::kill_tree(&mut self.child);
        if thread::panicking() {
            self.lines.extend(self.incoming.try_iter());
            let tail = &self.lines[self.lines.len().saturating_sub(60)..];
            eprintln!("output as {:?}:\n{}", self.place, tail.join("\n"));
        }
    }
}
