//! `${{NAME}}` and `${{NAME:-default}}`. A value stays inside its word, and is never parsed again.

use super::error::ValueError;
use super::values;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};

/// Variables and replicas multiply a file's text, so the result needs a limit of its own.
const MAX_EXPANDED: usize = 128 << 20;
/// Far more than the kernel takes as one argument, and more than a file can hold.
const MAX_WORD: usize = 2 << 20;
/// A variable becomes MARK, its index, MARK, so that it survives the splitting into words.
/// UTF-8 has no such byte.
const MARK: u8 = 0xff;
/// Stands for the replica's number until the very end. No word or variable can hold a NUL.
const REPLICA: u8 = 0;

/// The environment, and how much text has been made from it.
pub struct Variables {
    values: HashMap<OsString, OsString>,
    expanded: Cell<usize>,
}

impl Variables {
    pub fn new(values: impl Iterator<Item = (OsString, OsString)>) -> Self {
        Self { values: values.collect(), expanded: Cell::new(0) }
    }

    pub fn is_used_up(&self) -> bool {
        self.expanded.get() > MAX_EXPANDED
    }

    pub fn scope(&self, replica: Option<u32>) -> Scope<'_> {
        Scope { variables: self, replica, has_dollar_name: Cell::new(false) }
    }
}

/// What fills in one key of one replica.
pub struct Scope<'a> {
    variables: &'a Variables,
    replica: Option<u32>,
    has_dollar_name: Cell<bool>,
}

impl Scope<'_> {
    pub fn note_dollar_name(&self, is_found: bool) {
        self.has_dollar_name.set(self.has_dollar_name.get() || is_found);
    }

    /// Whether the value holds a `$NAME` that no shell will expand. Only one replica reports it.
    pub fn has_dollar_name(&self) -> bool {
        self.has_dollar_name.get() && self.replica.unwrap_or(0) == 0
    }

    /// Counts a string of `bytes` towards the limit.
    pub fn charge(&self, bytes: usize) -> Result<(), ValueError> {
        let expanded = &self.variables.expanded;
        expanded.set(expanded.get() + bytes + size_of::<OsString>());
        if self.variables.is_used_up() {
            let why = "variables and replicas expand to more than 128 MiB";
            return Err(ValueError::with_advice(why));
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Word {
    pub text: Vec<u8>,
    pub has_variable: bool,
    /// It holds a `$NAME`, which only a shell would expand.
    pub has_dollar_name: bool,
}

struct Variable {
    name: String,
    default: Option<String>,
}

/// A string with variables. It is either filled in whole, or split into words first.
pub struct Template {
    marked: Vec<u8>,
    variables: Vec<Variable>,
    /// The words with all but `REPLICA` filled in, so that each replica costs only its own size.
    words: OnceCell<Result<Vec<Word>, ValueError>>,
}

impl Template {
    pub fn new(mut text: &str) -> Self {
        let (mut marked, mut variables) = (Vec::new(), Vec::new());
        // Without this, each unclosed variable would search the rest of the text for its end.
        let after_last_end = text.rsplit("}}").next().map_or(0, str::len);
        while let Some((before, after)) = text.split_once("${{") {
            let unescaped = before.strip_suffix('$');
            marked.extend(unescaped.unwrap_or(before).bytes());
            let may_be_variable = unescaped.is_none() && after.len() > after_last_end;
            if let Some((variable, rest)) = may_be_variable.then(|| variable(after)).flatten() {
                marked.push(MARK);
                marked.extend(variables.len().to_string().bytes().chain([MARK]));
                variables.push(variable);
                text = rest;
            } else {
                marked.extend(b"${{");
                text = after;
            }
        }
        marked.extend(text.bytes());
        Self { marked, variables, words: OnceCell::new() }
    }

    pub fn is_one_variable(&self) -> bool {
        self.marked.trim_ascii() == [MARK, b'0', MARK]
    }

    pub fn fill(&self, scope: &Scope<'_>) -> Result<Word, ValueError> {
        let mut words = self.words(scope, || Ok(vec![self.marked.clone()]))?;
        words.pop().ok_or("empty".into())
    }

    pub fn split(&self, scope: &Scope<'_>) -> Result<Vec<Word>, ValueError> {
        self.words(scope, || values::split_words(&self.marked))
    }

    /// `None` if the text does not start with `exec:`.
    pub fn split_after_exec(&self, scope: &Scope<'_>) -> Option<Result<Vec<Word>, ValueError>> {
        let command = values::command_of_check(&self.marked)?;
        Some(self.words(scope, || values::split_words(command)))
    }

    fn words(
        &self,
        scope: &Scope<'_>,
        split: impl FnOnce() -> values::Parsed<Vec<Vec<u8>>>,
    ) -> Result<Vec<Word>, ValueError> {
        let words = self.words.get_or_init(|| {
            let defaults = self.variables.iter().filter_map(|it| it.default.as_ref());
            if self.marked.contains(&0) || defaults.flat_map(|it| it.bytes()).any(|it| it == 0) {
                return Err("holds a NUL character".into());
            }
            split()?.iter().map(|it| self.substitute(it, scope)).collect()
        });
        let number = scope.replica.unwrap_or(0).to_string();
        let numbered = |word: &Word| {
            let pieces: Vec<&[u8]> = word.text.split(|&byte| byte == REPLICA).collect();
            let text = pieces.join(number.as_bytes());
            scope.charge(text.len()).map(|()| Word { text, ..*word })
        };
        words.as_ref().map_err(Clone::clone)?.iter().map(numbered).collect()
    }

    fn substitute(&self, marked: &[u8], scope: &Scope<'_>) -> Result<Word, ValueError> {
        let mut text = Vec::new();
        for (position, piece) in marked.split(|&byte| byte == MARK).enumerate() {
            let index = str::from_utf8(piece).ok().and_then(|it| it.parse().ok());
            let variable = index.and_then(|index: usize| self.variables.get(index));
            let piece = match variable.filter(|_| position % 2 == 1) {
                Some(variable) => variable.value(scope)?,
                None => piece,
            };
            scope.charge(piece.len())?;
            if text.len() + piece.len() > MAX_WORD {
                return Err(ValueError::with_advice(
                    "variables expand one word to more than 2 MiB",
                ));
            }
            text.extend(piece);
        }
        text.shrink_to_fit();
        let mut after_dollars = marked.split(|&byte| byte == b'$').skip(1);
        Ok(Word {
            text,
            has_variable: marked.contains(&MARK),
            has_dollar_name: after_dollars.any(starts_with_name),
        })
    }
}

impl Variable {
    fn value<'a>(&'a self, scope: &Scope<'a>) -> Result<&'a [u8], ValueError> {
        let (name, default) = (&self.name, self.default.as_deref());
        if default.is_some_and(|it| it.contains("${{")) {
            return Err(ValueError::with_advice("a default cannot hold another ${{...}}"));
        }
        if name == "REPLICA" && scope.replica.is_some() {
            return Ok(&[REPLICA]);
        }
        let value = scope.variables.values.get(OsStr::new(name));
        value
            .map(|it| it.as_encoded_bytes())
            .filter(|value| !value.is_empty() || default.is_none())
            .or(default.map(str::as_bytes))
            .ok_or_else(|| {
                ValueError::with_advice(format!(
                    "the variable {name} is not set; set it, or write ${{{{{name}:-default}}}}"
                ))
            })
    }
}

/// The variable that `text` starts with, and what follows its `}}`.
fn variable(text: &str) -> Option<(Variable, &str)> {
    let (name, rest) = text.split_at(name_length(text.as_bytes()));
    if !name.starts_with(|c: char| !c.is_ascii_digit()) {
        return None;
    }
    let (default, rest) = match rest.strip_prefix(":-") {
        Some(rest) => rest.split_once("}}").map(|it| (Some(it.0.into()), it.1))?,
        None => (None, rest.strip_prefix("}}")?),
    };
    let name = name.into();
    Some((Variable { name, default }, rest))
}

fn name_length(text: &[u8]) -> usize {
    let is_of_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    text.iter().take_while(is_of_name).count()
}

/// Whether `text`, which follows a `$`, looks like a variable that its writer expected to expand:
/// `NAME`, `{NAME` or `{{ NAME`.
fn starts_with_name(text: &[u8]) -> bool {
    let text = text.strip_prefix(b"{{ ").or(text.strip_prefix(b"{")).unwrap_or(text);
    let (name, rest) = text.split_at(name_length(text));
    // Perl's `$ENV{NAME}` is not one.
    !rest.starts_with(b"{")
        && name.first().is_some_and(u8::is_ascii_uppercase)
        && !name.iter().any(u8::is_ascii_lowercase)
}
