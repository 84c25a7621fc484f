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
        if is_found {
            self.has_dollar_name.set(true);
        }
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
    /// The word holds a `$NAME`, which only a shell would expand.
    pub has_dollar_name: bool,
}

struct Variable {
    name: String,
    default: Option<String>,
}

/// A string with variables, which is either filled in whole or split into words first.
pub struct Template {
    marked: Vec<u8>,
    variables: Vec<Variable>,
    /// The words with all but `REPLICA` filled in, so that each replica costs only its own size.
    words: OnceCell<Result<Vec<Word>, ValueError>>,
}

impl Template {
    pub fn new(mut text: &str) -> Self {
        let mut marked = Vec::new();
        let mut variables = Vec::new();
        // Without this, each unclosed variable would search the rest of the text for its end.
        let after_last_end = text.rsplit("}}").next().map_or(0, str::len);
        while let Some((before, after)) = text.split_once("${{") {
            let unescaped = before.strip_suffix('$');
            marked.extend(unescaped.unwrap_or(before).bytes());
            let may_be_variable = unescaped.is_none() && after.len() > after_last_end;
            text = after;
            if may_be_variable && let Some(variable) = take_variable(&mut text) {
                marked.push(MARK);
                marked.extend(variables.len().to_string().bytes());
                marked.push(MARK);
                variables.push(variable);
            } else {
                marked.extend(b"${{");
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
            if self.has_nul() {
                return Err("holds a NUL character".into());
            }
            split()?.iter().map(|word| self.substitute(word, scope)).collect()
        });
        let words = words.as_ref().map_err(ValueError::clone)?;

        let number = scope.replica.unwrap_or(0).to_string();
        let mut numbered = Vec::new();
        for word in words {
            let pieces: Vec<&[u8]> = word.text.split(|&byte| byte == REPLICA).collect();
            let text = pieces.join(number.as_bytes());
            scope.charge(text.len())?;
            numbered.push(Word { text, ..*word });
        }
        Ok(numbered)
    }

    fn has_nul(&self) -> bool {
        let mut defaults = self.variables.iter().filter_map(|variable| variable.default.as_ref());
        self.marked.contains(&0) || defaults.any(|default| default.contains('\0'))
    }

    /// The variable whose index is written in `digits`.
    fn variable_at(&self, digits: &[u8]) -> Option<&Variable> {
        let index: usize = str::from_utf8(digits).ok()?.parse().ok()?;
        self.variables.get(index)
    }

    fn substitute(&self, marked: &[u8], scope: &Scope<'_>) -> Result<Word, ValueError> {
        let mut text = Vec::new();
        for (position, mut piece) in marked.split(|&byte| byte == MARK).enumerate() {
            let is_between_marks = position % 2 == 1;
            if is_between_marks && let Some(variable) = self.variable_at(piece) {
                piece = variable.value(scope)?;
            }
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
        let name = &self.name;
        let default = self.default.as_deref();
        if default.is_some_and(|default| default.contains("${{")) {
            return Err(ValueError::with_advice("a default cannot hold another ${{...}}"));
        }
        if name == "REPLICA" && scope.replica.is_some() {
            return Ok(&[REPLICA]);
        }

        match (scope.variables.values.get(OsStr::new(name)), default) {
            (Some(value), Some(default)) if value.is_empty() => Ok(default.as_bytes()),
            (Some(value), _) => Ok(value.as_encoded_bytes()),
            (None, Some(default)) => Ok(default.as_bytes()),
            (None, None) => Err(ValueError::with_advice(format!(
                "the variable {name} is not set; set it, or write ${{{{{name}:-default}}}}"
            ))),
        }
    }
}

/// Takes a variable and its `}}` off the start of `text`. With no variable there, `text` stays.
fn take_variable(text: &mut &str) -> Option<Variable> {
    let (name, after_name) = text.split_at(name_length(text.as_bytes()));
    if !name.starts_with(|letter: char| !letter.is_ascii_digit()) {
        return None;
    }
    if let Some(after_dash) = after_name.strip_prefix(":-") {
        let (default, rest) = after_dash.split_once("}}")?;
        *text = rest;
        return Some(Variable { name: name.into(), default: Some(default.into()) });
    }
    *text = after_name.strip_prefix("}}")?;
    Some(Variable { name: name.into(), default: None })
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
