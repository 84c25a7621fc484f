//! What the command lines of a process and its child say about each other.

use crate::types::Process;

/// The words of the command line, without the empty ones.
pub fn words(process: &Process) -> Vec<&[u8]> {
    let words = process.details.cmdline.split(|&byte| byte == 0);
    words.filter(|word| !word.is_empty()).collect()
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Whether running `typed` would give a process with the words `actual`. For a script, the kernel
/// puts the interpreter and perhaps one option in front.
fn would_run(typed: &[&[u8]], actual: &[&[u8]]) -> bool {
    let Some((program, arguments)) = typed.split_first() else {
        return false;
    };
    let Some(before) = actual.strip_suffix(arguments) else {
        return false;
    };
    before.len() <= 3 && before.last().is_some_and(|path| file_name(path) == file_name(program))
}

/// Whether the parent's command line ends with the child's command line, as in `nice -n 5 COMMAND`.
pub fn is_wrapping(parent: &Process, child: &Process) -> bool {
    let parent = words(parent);
    let child = words(child);
    // A fork that has not run `exec` has its parent's words.
    let starts = parent.len().saturating_sub(child.len()).max(1)..parent.len();
    parent != child && starts.take(3).any(|start| would_run(&parent[start..], &child))
}

/// Whether `shell -c SCRIPT` has nothing left to run after `command`.
pub fn is_last_command(shell: &Process, command: &Process) -> bool {
    let words = words(shell);
    let mut after_options =
        words.iter().skip(1).skip_while(|word| !(word.starts_with(b"-") && word.contains(&b'c')));
    let Some(script) = after_options.nth(1).map(|word| String::from_utf8_lossy(word)) else {
        return false;
    };
    let script =
        script.replace(" 2>", ">").replace(">&", ">").replace("<&", "<").replace("||", ";");
    // Any of these could run the command as part of something more.
    if script.contains(['(', '`']) {
        return false;
    }
    let is_command = |text: &str| {
        let before_redirection = text.split(['|', '>', '<']).next().unwrap_or(text);
        let typed = shlex::split(before_redirection).unwrap_or_default();
        would_run(&Vec::from_iter(typed.iter().map(String::as_bytes)), &self::words(command))
    };
    let commands: Vec<&str> =
        script.split([';', '&', '\n']).filter(|text| !text.trim().is_empty()).collect();
    match commands.as_slice() {
        [] | [_] => true,
        [earlier @ .., last] => is_command(last) && !earlier.iter().copied().any(is_command),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(line: &str) -> Process {
        let mut process = Process::default();
        process.details.cmdline = shlex::split(line).unwrap().join("\0").into();
        process
    }

    #[test]
    fn a_wrappers_line_ends_with_the_line_of_its_child() {
        for (parent, child, expected) in [
            ("wrap -w node app.js", "node app.js", true),
            ("uv run python app.py", "/venv/bin/python app.py", true),
            ("wrap ./start.sh a", "/bin/sh -e ./start.sh a", true),
            ("wrap server", "server", true),
            ("python job.py", "python job.py", false),
            ("python job.py", "ssh -L 5432:db:5432 host", false),
            ("wrap server a", "server b", false),
        ] {
            assert_eq!(is_wrapping(&process(parent), &process(child)), expected, "{parent}");
        }
    }

    #[test]
    fn only_the_last_command_of_a_c_script_is_last() {
        for (shell, expected) in [
            ("sh -c 'work $A 2>&1 | tee log'", true),
            ("sh -ec 'cd /app && work a 2>&1;'", true),
            ("sh -c 'work a && load'", false),
            ("sh -c 'work a || load'", false),
            ("sh -c 'work a; work a'", false),
            ("sh -c 'for i in a b; do work $i; done'", false),
            ("sh -c 'load $(work a)'", false),
            ("sh script", false),
        ] {
            assert_eq!(is_last_command(&process(shell), &process("work a")), expected, "{shell}");
        }
    }
}
