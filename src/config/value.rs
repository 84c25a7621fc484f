//! A key's value as a file gave it, and the ways to read one.

use super::check::{Check, CheckLimits, CheckWithLimits};
use super::error::ValueError;
use super::interpolate::{Scope, Template, Word};
use super::shell_script::ScriptFinder;
use super::spelling;
use super::types::Argv;
use super::values::{self, Parsed};
use crate::types::FilePath;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

pub enum Value {
    Boolean(bool),
    /// As written, and as a number if it is a whole one that fits.
    Number(String, Option<i64>),
    Text(Template),
    List(Vec<Value>),
    Table(Vec<Field>),
    /// A kind of value that no key takes, such as a date.
    Other,
}

/// One entry of a table.
pub struct Field {
    pub name: String,
    pub value: Value,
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
        parse: impl Fn(Self) -> Result<T, ValueError>,
    ) -> Result<Vec<T>, ValueError> {
        match self.value {
            Value::List(items) => items.iter().map(|item| parse(self.with(item))).collect(),
            _ => Ok(vec![parse(self)?]),
        }
    }

    /// The values of a table's `keys`, which are all that it may have.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> Result<[Option<Self>; N], ValueError> {
        let Value::Table(entries) = self.value else {
            return Err("not a table".into());
        };
        let mut fields = [None; N];
        for Field { name, value } in entries {
            let Some(index) = keys.iter().position(|key| key.eq_ignore_ascii_case(name)) else {
                let advice = match spelling::closest(name, keys.into_iter()) {
                    Some(meant) => format!("did you mean {meant}?"),
                    None => format!("the keys are {}", keys.join(", ")),
                };
                return Err(ValueError::with_advice(format!("unknown key {name}; {advice}")));
            };
            fields[index] = Some(self.with(value));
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
        let words = match self.value {
            Value::Text(template) => template.split(self.scope)?,
            Value::List(items) => items
                .iter()
                .map(|item| self.with(item).template()?.fill(self.scope))
                .collect::<Result<_, _>>()?,
            Value::Table(_) => return self.split_variable(),
            _ => return Err("not a string or an array of strings".into()),
        };
        self.command(words)
    }

    /// `{ split = "${{NAME}}" }`. The variable is the whole command, so nothing is spliced into code.
    fn split_variable(self) -> Result<Argv, ValueError> {
        let [variable] = self.fields(["split"])?;
        match variable.map(|input| input.value) {
            Some(Value::Text(template)) if template.is_one_variable() => {
                let command = template.fill(self.scope)?;
                Ok(values::argv(&command.text)?)
            }
            _ => Err(ValueError::with_advice(
                r#"split takes one variable and nothing else, as in { split = "${{NAME}}" }"#,
            )),
        }
    }

    /// A string, or a table with that string and the check's own limits.
    pub fn check(self, parse: fn(&[u8]) -> Parsed<Check>) -> Result<CheckWithLimits, ValueError> {
        if !matches!(self.value, Value::Table(_)) {
            let check = self.plain_check(parse)?;
            return Ok(CheckWithLimits { check, limits: CheckLimits::default() });
        }

        let [check, interval, timeout, failures] =
            self.fields(["check", "interval", "timeout", "failures"])?;
        let limits = CheckLimits {
            interval: field("interval", interval, values::positive_duration)?,
            timeout: field("timeout", timeout, values::positive_duration)?,
            failures: field("failures", failures, values::positive_count)?,
        };
        let Some(check) = check else {
            let why = r#"the table needs a key such as check = "tcp:8080""#;
            return Err(ValueError::with_advice(why));
        };
        Ok(CheckWithLimits { check: check.plain_check(parse)?, limits })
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
        let mut scripts = ScriptFinder::default();
        for word in &words {
            let is_script = scripts.is_script(word);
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
        Ok(words.into_iter().map(|word| OsString::from_vec(word.text)).collect())
    }

    pub fn variables(self) -> Result<Vec<(String, OsString)>, ValueError> {
        let Value::Table(entries) = self.value else {
            return Err("not a table".into());
        };
        let mut variables = Vec::new();
        for Field { name, value } in entries {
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
            variables.push((name.clone(), OsString::from_vec(text)));
        }
        Ok(variables)
    }
}

/// One value of a table, if it is given.
pub fn field<T>(
    name: &str,
    input: Option<Input<'_>>,
    parse: fn(&[u8]) -> Parsed<T>,
) -> Result<Option<T>, ValueError> {
    let Some(input) = input else {
        return Ok(None);
    };
    match input.scalar(parse) {
        Ok(value) => Ok(Some(value)),
        Err(error) => Err(ValueError::with_advice(format!("{name}: {}", error.why))),
    }
}
