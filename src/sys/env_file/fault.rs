//! What can be wrong with an env file. No message repeats a value, which may be a secret.

use std::fmt;

pub enum Fault {
    NotUtf8,
    Nul,
    NoAssignment,
    UnclosedQuote,
    TextAfterQuote,
    UnclosedBrace,
    NestedTooDeep,
    /// The name in a `${NAME:?message}`.
    Missing(String),
    /// The most bytes that one variable may have.
    VariableTooLong(usize),
    TooMuchInAll,
}

pub struct LineFault {
    pub line: usize,
    pub fault: Fault,
}

impl Fault {
    /// `before` is all of the file that comes before the fault.
    pub fn after(self, before: &str) -> LineFault {
        LineFault { line: before.matches('\n').count() + 1, fault: self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotUtf8 => out.write_str("not UTF-8 text; save the file as UTF-8"),
            Self::Nul => out.write_str("it holds a NUL character; save the file as UTF-8 text"),
            Self::NoAssignment => {
                out.write_str("not NAME=value; put a value of several lines in quotes")
            }
            Self::UnclosedQuote => out.write_str("the value's quote is not closed"),
            Self::TextAfterQuote => out.write_str(
                "only a comment may follow the closing quote; put \\ before a quote in the value",
            ),
            Self::UnclosedBrace => {
                out.write_str("a ${ is not closed; single quotes keep a value as it is")
            }
            Self::NestedTooDeep => out.write_str("${...} is nested more than 32 deep"),
            Self::Missing(name) => write!(out, "the required variable {name} has no value"),
            Self::VariableTooLong(longest) => write!(
                out,
                "the variable is longer than the {} KiB that a program can be given",
                longest.div_ceil(1024)
            ),
            Self::TooMuchInAll => out.write_str("the env files expand to more than 16 MiB"),
        }
    }
}
