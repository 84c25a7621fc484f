//! Finds the words of a command line that a shell will run as code, as in `sh -c SCRIPT`.

use super::interpolate::Word;
use crate::types::is_shell;

/// These programs take `-c SCRIPT` too, and allow it after other arguments.
const RUN_A_SHELL: [&str; 4] = ["su", "runuser", "flock", "script"];

/// What the next word may be.
#[derive(Clone, Copy, Default)]
enum Expected {
    #[default]
    Anything,
    ShellOption,
    /// As in `-o pipefail`.
    OptionName,
    SuOption,
    Script,
}

/// The caller passes it the words of one command line, in order.
#[derive(Default)]
pub struct ScriptFinder {
    expected: Expected,
}

impl ScriptFinder {
    pub fn is_script(&mut self, word: &Word) -> bool {
        let text = String::from_utf8_lossy(&word.text);
        // A word that a variable has filled in must not be trusted to be an option.
        let is_option = text.starts_with(['-', '+']) && !word.has_variable;
        let is_script = match self.expected {
            Expected::Script => !is_option,
            Expected::SuOption => text.starts_with("--command="),
            Expected::Anything | Expected::ShellOption | Expected::OptionName => false,
        };
        if is_script {
            self.expected = Expected::Anything;
            return true;
        }

        let is_short_option = is_option && !text.starts_with("--");
        let announces_script = (is_short_option && text.contains('c')) || text == "--command";
        let program = text.rsplit('/').next().unwrap_or_default();
        self.expected = match self.expected {
            Expected::Anything if is_shell(&text) => Expected::ShellOption,
            Expected::Anything if RUN_A_SHELL.contains(&program) => Expected::SuOption,
            Expected::ShellOption | Expected::SuOption if announces_script => Expected::Script,
            Expected::ShellOption if !is_option => Expected::Anything,
            Expected::ShellOption if text.ends_with(['o', 'O']) => Expected::OptionName,
            Expected::OptionName => Expected::ShellOption,
            Expected::Anything | Expected::ShellOption | Expected::SuOption | Expected::Script => {
                self.expected
            }
        };
        false
    }
}
