//! Finds the words of a command line that a shell will run as code, as in `sh -c SCRIPT`.

use crate::types::is_shell;

/// These take `-c SCRIPT` too, and allow it after other arguments.
const RUN_A_SHELL: [&str; 4] = ["su", "runuser", "flock", "script"];

/// What the next word may be.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Anything,
    ShellOption,
    /// As in `-o pipefail`.
    OptionName,
    SuOption,
    Script,
}

/// Says of each word whether it is a script. Each comes with whether a variable filled it in,
/// since such a word must not be trusted to be an option.
pub fn find<'a>(words: impl Iterator<Item = (&'a [u8], bool)>) -> impl Iterator<Item = bool> {
    let mut expected = Expected::Anything;
    words.map(move |(word, has_variable)| {
        let word = String::from_utf8_lossy(word);
        let is_option = word.starts_with(['-', '+']) && !has_variable;
        let is_c =
            (is_option && !word.starts_with("--") && word.contains('c')) || word == "--command";
        if (expected == Expected::Script && !is_option)
            || (expected == Expected::SuOption && word.starts_with("--command="))
        {
            expected = Expected::Anything;
            return true;
        }
        let program = word.rsplit('/').next().unwrap_or_default();
        expected = match expected {
            Expected::ShellOption | Expected::SuOption if is_c => Expected::Script,
            Expected::ShellOption if !is_option => Expected::Anything,
            Expected::ShellOption if word.ends_with(['o', 'O']) => Expected::OptionName,
            Expected::OptionName => Expected::ShellOption,
            Expected::Anything if is_shell(&word) => Expected::ShellOption,
            Expected::Anything if RUN_A_SHELL.contains(&program) => Expected::SuOption,
            same => same,
        };
        false
    })
}
