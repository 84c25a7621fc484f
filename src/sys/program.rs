//! Finding a program, and saying why the kernel would not run it.

use super::{files, reason};
use nix::errno::Errno;
use nix::unistd::{self, AccessFlags};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Where `program` may be, in the order that a shell would try.
pub fn candidates(program: &OsStr, search_path: Option<&OsStr>) -> Vec<PathBuf> {
    if program.is_empty() || has_slash(program) {
        return vec![program.into()];
    }
    let folders = std::env::split_paths(search_path.unwrap_or(DEFAULT_PATH.as_ref()));
    folders.map(|folder| folder.join(program)).collect()
}

/// Whether a start from `workdir` would find `program`.
pub fn exists(program: &OsStr, search_path: Option<&OsStr>, workdir: &Path) -> bool {
    let mut paths = candidates(program, search_path).into_iter();
    paths.any(|path| workdir.join(path).is_file())
}

/// Whether the calling user could work in `folder`.
pub fn check_folder(folder: &Path) -> nix::Result<()> {
    unistd::access(&folder.join("."), AccessFlags::X_OK)
}

/// Why the calling user could not run `program` from `workdir`, as far as can be told without trying.
pub fn check(program: &OsStr, search_path: Option<&OsStr>, workdir: &Path) -> Result<(), String> {
    let mut first_cause = None;
    for path in candidates(program, search_path) {
        let path = workdir.join(path);
        let errno = match unistd::access(&path, AccessFlags::X_OK) {
            Err(Errno::ENOENT | Errno::ENOTDIR) => continue,
            Err(_) if !path.exists() && !has_slash(program) => continue,
            Err(errno) => errno,
            Ok(()) if path.is_dir() => Errno::EACCES,
            Ok(()) => return check_interpreter(&path, workdir),
        };
        first_cause.get_or_insert(diagnose(&path, errno));
    }
    Err(first_cause.unwrap_or_else(|| not_found(program).into()))
}

fn check_interpreter(path: &Path, workdir: &Path) -> Result<(), String> {
    let head = head(path);
    let Some(line) = first_line(&head).strip_prefix(b"#!") else {
        return Ok(());
    };
    let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    let Some(interpreter) = words.next() else {
        return Ok(());
    };
    let interpreter = workdir.join(OsStr::from_bytes(interpreter));
    unistd::access(&interpreter, AccessFlags::X_OK).map_err(|errno| diagnose(path, errno))
}

fn has_slash(program: &OsStr) -> bool {
    program.as_bytes().contains(&b'/')
}

pub(super) fn not_found(program: &OsStr) -> &'static str {
    if has_slash(program) { "not found" } else { "not found in PATH" }
}

fn head(path: &Path) -> Vec<u8> {
    if !path.is_file() {
        return Vec::new();
    }
    files::read_start(path, 4096).unwrap_or_default()
}

fn first_line(head: &[u8]) -> &[u8] {
    head.split(|&byte| byte == b'\n').next().unwrap_or(head)
}

/// A text file with no `#!` line, which shells and glibc hand to `/bin/sh`.
pub(super) fn is_bare_script(path: &Path) -> bool {
    let head = head(path);
    let marked = [ELF_MAGIC, b"#!", "\u{feff}#!".as_bytes()];
    !marked.iter().any(|mark| head.starts_with(mark)) && !first_line(&head).contains(&0)
}

const NOT_EXECUTABLE: &str =
    "permission denied; it needs execute permission, on a mount that allows it";
pub const CRLF: &str = "its #! line ends in CRLF; save the script with Unix line endings";

/// Some `#!` lines with a CR get past the kernel. Then `env bash` fails with 127, and `sh -e`
/// with 2. Returns the code to expect of `path`, if it has such a line.
pub(super) fn code_of_crlf(path: &Path) -> Option<u8> {
    let head = head(path);
    let line = first_line(&head).strip_prefix(b"#!")?.strip_suffix(b"\r")?;
    let holds = |telltale: &[u8; 4]| line.windows(4).any(|part| part == telltale);
    if holds(b"env ") {
        Some(127)
    } else if holds(b"sh -") {
        Some(2)
    } else {
        None
    }
}

/// Why `path`, which exists, failed to run with `errno`.
pub(super) fn diagnose(path: &Path, errno: Errno) -> String {
    let head = head(path);
    let line = first_line(&head);
    let interpreter = line.strip_prefix(b"#!").map(|rest| {
        let mut words = rest.trim_ascii().split(u8::is_ascii_whitespace);
        String::from_utf8_lossy(words.next().unwrap_or_default())
    });
    let is_executable = unistd::access(path, AccessFlags::X_OK).is_ok();

    match (errno, interpreter) {
        _ if path.is_dir() => "it is a folder".into(),
        (Errno::EACCES, _) if !is_executable => NOT_EXECUTABLE.into(),
        (_, Some(_)) if line.ends_with(b"\r") => CRLF.into(),
        (Errno::ENOENT, Some(name)) => format!("its interpreter \"{name}\" was not found"),
        (Errno::EACCES | Errno::ENOEXEC, Some(name)) => {
            format!("its interpreter \"{name}\" cannot be run")
        }
        (Errno::ENOENT, None) if head.starts_with(ELF_MAGIC) => {
            let mut strings = head.split(|&byte| byte == 0);
            let loader = match strings.find(|string| string.starts_with(b"/lib")) {
                Some(name) => format!(" \"{}\"", String::from_utf8_lossy(name)),
                None => String::new(),
            };
            format!("its dynamic loader{loader} was not found; it was linked for another system")
        }
        (Errno::ENOENT, None) => "it has no #! line, and /bin/sh was not found".into(),
        (Errno::ENOEXEC, _) if head.starts_with("\u{feff}".as_bytes()) => {
            "a byte-order mark comes before its #! line; save the script without one".into()
        }
        (Errno::ENOEXEC, _) => "it is not a program for this machine's architecture".into(),
        _ => reason(errno),
    }
}
