//! A key's value as a file gave it, and the ways to read one.

use super::check::{Check, CheckLimits};
use super::error::ValueError;
use super::interpolate::{Scope, Template, Word};
use super::types::Argv;
use super::values::{self, Parsed};
use super::{shell_script, spelling};
use crate::types::FilePath;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

pub enum Value {
    Boolean(bool),
    /// As written, and as a number if it is a whole one that fits.
    Number(String, Option<i64>),
    Text(Template),
    List(Vec<Value>),
    Table(Vec<(String, Value)>),
    /// A kind of value that no key takes, such as a date.
    Other,
}

/// A value, with the scope that fills in its variables.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub value: &'a Value,
    pub scope: &'a Scope<'a>,
}

impl<'a> Input<'a> {
    fn with(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    fn template(self) -> Result<&'a Template, ValueError> {
        match self.value {
            Value::Text(template) => Ok(template),
            _ => Err("not a string".into()),
        }
    }

    pub fn text(self) -> Result<Vec<u8>, ValueError> {
        Ok(self.word()?.text)
    }

    fn word(self) -> Result<Word, ValueError> {
        let word = self.template()?.fill(self.scope)?;
        self.scope.note_dollar_name(word.has_dollar_name);
        Ok(word)
    }

    pub fn string<T>(self, parse: fn(&[u8]) -> Parsed<T>) -> Result<T, ValueError> {
        Ok(parse(&self.text()?)?)
    }

    /// A string or a number, parsed as if it were typed after a flag.
    pub fn scalar<T, E: Into<String>>(
        self,
        parse: fn(&[u8]) -> Result<T, E>,
    ) -> Result<T, ValueError> {
        let text = match self.value {
            Value::Text(_) => self.text()?,
            Value::Number(_, Some(number)) => number.to_string().into(),
            Value::Number(written, None) => written.clone().into(),
            _ => return Err("not a string or a number".into()),
        };
        // Replicas multiply a list of numbers too. A string has been counted already.
        if let Value::Number(..) = self.value {
            self.scope.charge(text.len())?;
        }
        Ok(parse(&text)?)
    }

    /// `027` is no TOML number, and `0o27` and `27` mean the same.
    pub fn umask(self) -> Result<u32, ValueError> {
        match self.value {
            Value::Number(written, _) => Ok(values::umask(written.as_bytes())?),
            _ => self.string(values::umask),
        }
    }

    pub fn path(self) -> Result<FilePath, ValueError> {
        let word = self.word()?;
        Ok(FilePath { path: values::path(&word.text)?, has_variable: word.has_variable })
    }

    /// One item, or an array of them.
    pub fn list<T>(
        self,
        item: impl Fn(Self) -> Result<T, ValueError>,
    ) -> Result<Vec<T>, ValueError> {
        match self.value {
            Value::List(items) => items.iter().map(|it| item(self.with(it))).collect(),
            _ => Ok(vec![item(self)?]),
        }
    }

    /// The values of a table's `keys`, which are all that it may have.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> Result<[Option<Self>; N], ValueError> {
        let (Value::Table(entries), mut fields) = (self.value, [None; N]) else {
            return Err("not a table".into());
        };
        for (name, value) in entries {
            let index = keys.iter().position(|it| it.eq_ignore_ascii_case(name));
            let unknown = || {
                let advice = match spelling::closest(name, keys.into_iter()) {
                    Some(meant) => format!("did you mean {meant}?"),
                    None => format!("the keys are {}", keys.join(", ")),
                };
                ValueError::with_advice(format!("unknown key {name}; {advice}"))
            };
            fields[index.ok_or_else(unknown)?] = Some(self.with(value));
        }
        Ok(fields)
    }

    /// A boolean, or a word such as `yes`, which a variable can give.
    pub fn switch(self) -> Result<bool, ValueError> {
        match self.value {
            Value::Boolean(value) => Ok(*value),
            _ => self.scalar(values::switch),
        }
    }

    pub fn argv(self) -> Result<Argv, ValueError> {
        self.command(match self.value {
            Value::Text(template) => template.split(self.scope)?,
            Value::List(items) => items
                .iter()
                .map(|item| self.with(item).template()?.fill(self.scope))
                .collect::<Result<_, _>>()?,
            Value::Table(_) => return self.split_variable(),
            _ => return Err("not a string or an array of strings".into()),
        })
    }

    /// `{ split = "${{NAME}}" }`. The variable is the whole command, so nothing is spliced into code.
    fn split_variable(self) -> Result<Argv, ValueError> {
        let [variable] = self.fields(["split"])?;
        match variable.filter(|it| it.template().is_ok_and(Template::is_one_variable)) {
            Some(variable) => Ok(values::argv(&variable.template()?.fill(self.scope)?.text)?),
            None => Err(ValueError::with_advice(
                r#"split takes one variable and nothing else, as in { split = "${{NAME}}" }"#,
            )),
        }
    }

    /// A string, or a table with that string and the check's own limits.
    pub fn check(
        self,
        parse: fn(&[u8]) -> Parsed<Check>,
    ) -> Result<(Check, CheckLimits), ValueError> {
        if !matches!(self.value, Value::Table(_)) {
            return Ok((self.plain_check(parse)?, CheckLimits::default()));
        }
        let [check, interval, timeout, failures] =
            self.fields(["check", "interval", "timeout", "failures"])?;
        let missing =
            || ValueError::with_advice(r#"the table needs a key such as check = "tcp:8080""#);
        let limits = CheckLimits {
            interval: field("interval", interval, values::positive_duration)?,
            timeout: field("timeout", timeout, values::positive_duration)?,
            failures: field("failures", failures, values::positive_count)?,
        };
        Ok((check.ok_or_else(missing)?.plain_check(parse)?, limits))
    }

    fn plain_check(self, parse: fn(&[u8]) -> Parsed<Check>) -> Result<Check, ValueError> {
        if let Some(words) = self.template()?.split_after_exec(self.scope) {
            return self.command(words?).map(Check::Exec);
        }
        match self.string(parse)? {
            Check::Exec(_) => Err(ValueError::with_advice(
                "a variable cannot make a command; write exec: before ${{...}}",
            )),
            check => Ok(check),
        }
    }

    fn command(self, words: Vec<Word>) -> Result<Argv, ValueError> {
        let is_script = shell_script::find(words.iter().map(|it| (&it.text[..], it.has_variable)));
        for (word, is_script) in words.iter().zip(is_script) {
            if is_script && word.has_variable {
                return Err(ValueError::with_advice(
                    "${{...}} in a shell's -c script would become code; \
                     write \"$NAME\" there, which the shell takes from the environment",
                ));
            }
            self.scope.note_dollar_name(word.has_dollar_name && !is_script);
        }
        if words.first().is_none_or(|program| program.text.is_empty()) {
            return Err("names no program".into());
        }
        Ok(words.into_iter().map(|it| OsString::from_vec(it.text)).collect())
    }

    pub fn variables(self) -> Result<Vec<(String, OsString)>, ValueError> {
        let Value::Table(entries) = self.value else {
            return Err("not a table".into());
        };
        let variable = |(name, value): &'a (String, Value)| {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err("a name is empty or holds `=`".into());
            }
            let text = match value {
                Value::Text(_) => self.with(value).text()?,
                Value::Number(written, _) => written.clone().into(),
                Value::Boolean(value) => value.to_string().into(),
                _ => return Err(format!("{name} is not a string, a number or a boolean").into()),
            };
            self.scope.charge(name.len())?;
            Ok((name.clone(), OsString::from_vec(text)))
        };
        entries.iter().map(variable).collect()
    }
}

/// One value of a table, if it is given.
pub fn field<T>(
    name: &str,
    input: Option<Input<'_>>,
    parse: fn(&[u8]) -> Parsed<T>,
) -> Result<Option<T>, ValueError> {
    let parsed = input.map(|it| it.scalar(parse)).transpose();
    parsed.map_err(|error| ValueError::with_advice(format!("{name}: {}", error.why)))
}
