//! `${{NAME}}` and `${{NAME:-default}}`. A value stays inside its word, and is never parsed again.

use super::{Argv, values};
use crate::types::names::is_shell;
use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

pub type Read<T> = Result<T, Cow<'static, str>>;

/// UTF-8 has no such byte. While a text is split into words, a pair of them with a number in
/// between stands for each variable.
const MARK: u8 = 0xff;
const AS_CODE: &str = "${{...}} in a shell's -c script would become code; \
    write \"$NAME\" there, which the shell takes from the environment";

/// A text, with marks in the place of its variables.
pub struct Template<'t> {
    marked: Vec<u8>,
    variables: Vec<(&'t str, Option<&'t str>)>,
}

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

impl<'t> Template<'t> {
    pub fn new(mut text: &'t str) -> Self {
        let (mut marked, mut variables) = (Vec::new(), Vec::new());
        while let Some((before, after)) = text.split_once("${{") {
            let unescaped = before.strip_suffix('$');
            marked.extend(unescaped.unwrap_or(before).bytes());
            text = after;
            match variable(after).filter(|_| unescaped.is_none()) {
                Some((variable, rest)) => {
                    marked.push(MARK);
                    marked.extend(variables.len().to_string().bytes().chain([MARK]));
                    variables.push(variable);
                    text = rest;
                }
                None => marked.extend(b"${{"),
            }
        }
        marked.extend(text.bytes());
        Self { marked, variables }
    }

    pub fn marked(&self) -> &[u8] {
        &self.marked
    }

    pub fn fill(&self, lookup: Lookup<'_>) -> Read<Word> {
        self.fill_word(&self.marked, lookup)
    }

    /// `marked` is this text, or its end.
    pub fn split(&self, marked: &[u8], lookup: Lookup<'_>) -> Read<Vec<Word>> {
        let words = values::words(marked)?;
        words
            .iter()
            .map(|it| self.fill_word(it.as_encoded_bytes(), lookup))
            .collect()
    }

    fn fill_word(&self, marked: &[u8], lookup: Lookup<'_>) -> Read<Word> {
        let mut text = Vec::new();
        for (index, piece) in marked.split(|&byte| byte == MARK).enumerate() {
            let number = str::from_utf8(piece)
                .ok()
                .and_then(|it| it.parse::<usize>().ok());
            let Some(&(name, default)) = number
                .filter(|_| index % 2 == 1)
                .and_then(|it| self.variables.get(it))
            else {
                text.extend(piece);
                continue;
            };
            if default.is_some_and(|it| it.split_once("${{").is_some()) {
                return Err("a default cannot hold another ${{...}}".into());
            }
            let value = lookup(name).filter(|value| !value.is_empty() || default.is_none());
            let unset = || {
                format!("the variable {name} is not set; set it, or write ${{{{{name}:-default}}}}")
            };
            text.extend(
                value
                    .or(default.map(Into::into))
                    .ok_or_else(unset)?
                    .into_vec(),
            );
        }
        Ok(Word {
            text,
            has_variable: marked.contains(&MARK),
            has_dollar_name: marked
                .split(|&byte| byte == b'$')
                .skip(1)
                .any(starts_with_name),
        })
    }
}

/// The name and the default that `text` starts with, and what follows their `}}`.
fn variable(text: &str) -> Option<((&str, Option<&str>), &str)> {
    let (inside, rest) = text.split_once("}}")?;
    let (name, default) = inside
        .split_once(":-")
        .map_or((inside, None), |it| (it.0, Some(it.1)));
    let is_of_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let is_name = name.bytes().all(is_of_name) && name.starts_with(|it: char| !it.is_ascii_digit());
    is_name.then_some(((name, default), rest))
}

/// `NAME`, `{NAME` or `{{ NAME`, as someone would write who expected it to be expanded.
fn starts_with_name(text: &[u8]) -> bool {
    let text = text
        .strip_prefix(b"{{ ")
        .or(text.strip_prefix(b"{"))
        .unwrap_or(text);
    let name = text
        .split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
        .next()
        .unwrap_or(text);
    // Perl's `$ENV{NAME}` is none.
    let is_table = text.get(name.len()) == Some(&b'{');
    !is_table
        && name.first().is_some_and(u8::is_ascii_uppercase)
        && !name.iter().any(u8::is_ascii_lowercase)
}

pub struct Word {
    pub text: Vec<u8>,
    has_variable: bool,
    /// It holds a `$NAME`, which only a shell would expand.
    pub has_dollar_name: bool,
}

/// The words of a command, and whether one has a `$NAME` that no shell will see.
pub fn command(words: Vec<Word>) -> Read<(Argv, bool)> {
    let (mut has_dollar_name, mut expected) = (false, Expected::Anything);
    for word in &words {
        let text = String::from_utf8_lossy(&word.text);
        let is_option = text.starts_with(['-', '+']) && !word.has_variable;
        let is_c =
            (is_option && !text.starts_with("--") && text.contains('c')) || text == "--command";
        let is_script = (expected == Expected::Script && !is_option)
            || (expected == Expected::OfSu && text.starts_with("--command="));
        if is_script && word.has_variable {
            return Err(AS_CODE.into());
        }
        has_dollar_name |= word.has_dollar_name && !is_script;
        expected = match expected {
            _ if is_script => Expected::Anything,
            Expected::OfShell | Expected::OfSu if is_c => Expected::Script,
            Expected::OfShell if is_option && text.ends_with(['o', 'O']) => Expected::OptionName,
            Expected::OptionName => Expected::OfShell,
            Expected::OfShell if !is_option => Expected::Anything,
            Expected::Anything if is_shell(&text) => Expected::OfShell,
            Expected::Anything
                if matches!(
                    text.rsplit('/').next(),
                    Some("su" | "runuser" | "flock" | "script")
                ) =>
            {
                Expected::OfSu
            }
            same => same,
        };
    }
    match words
        .first()
        .is_some_and(|program| !program.text.is_empty())
    {
        true => Ok((
            words
                .into_iter()
                .map(|it| OsString::from_vec(it.text))
                .collect(),
            has_dollar_name,
        )),
        false => Err("names no program".into()),
    }
}

/// What the next word of a command may be.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Anything,
    OfShell,
    /// As in `-o pipefail`.
    OptionName,
    OfSu,
    Script,
}
