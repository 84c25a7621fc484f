//! Finding the files that `[include]` names. The `glob` crate's own walk could not be bounded.

use crate::config::values::Parsed;
use glob::{MatchOptions, Pattern};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const MAX_NAMES: usize = 100_000;
/// Work is counted in bytes that are copied or compared. This allows 1 KiB for each name.
const MAX_WORK: usize = MAX_NAMES << 10;

/// The work that all the patterns of one file have caused.
#[derive(Default)]
pub struct Search {
    names: usize,
    work: usize,
}

impl Search {
    /// The ordinary files that match, sorted.
    pub fn files(&mut self, pattern: &Path) -> Parsed<Vec<PathBuf>> {
        self.count_name()?;
        let mut paths = vec![PathBuf::new()];
        for part in pattern {
            if let Some(wildcard) = wildcard(part) {
                paths = self.entries(&paths, &wildcard)?;
                continue;
            }
            for path in &mut paths {
                self.count_work(part.len() + size_of::<PathBuf>())?;
                path.push(part);
            }
        }
        paths.retain(|path| path.is_file());
        paths.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
        Ok(paths)
    }

    fn entries(&mut self, folders: &[PathBuf], wildcard: &Pattern) -> Parsed<Vec<PathBuf>> {
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let mut paths = Vec::new();
        for folder in folders {
            let Ok(entries) = std::fs::read_dir(folder) else {
                continue;
            };
            for entry in entries.flatten() {
                let name = entry.file_name();
                self.count_name()?;
                // After a `*`, the rest of the wildcard is tried at each letter of the name.
                self.count_work(folder.as_os_str().len() + wildcard.as_str().len() * name.len())?;
                if wildcard.matches_with(&name.to_string_lossy(), options) {
                    paths.push(entry.path());
                }
            }
        }
        Ok(paths)
    }

    fn count_name(&mut self) -> Parsed<()> {
        self.names += 1;
        if self.names > MAX_NAMES {
            return Err("more than 100,000 names would have to be looked at");
        }
        Ok(())
    }

    fn count_work(&mut self, bytes: usize) -> Parsed<()> {
        self.work = self.work.saturating_add(bytes);
        if self.work > MAX_WORK {
            return Err("the patterns are too long for the number of names that they reach");
        }
        Ok(())
    }
}

fn wildcard(part: &OsStr) -> Option<Pattern> {
    let text = part.to_string_lossy();
    if !text.contains(['*', '?', '[']) {
        return None;
    }
    // To Python, `**` is only a `*`.
    let mut letters = Vec::from_iter(text.chars());
    letters.dedup_by(|next, previous| *next == '*' && *previous == '*');
    Pattern::new(&String::from_iter(letters)).ok()
}
