//! The escapes and the `${...}` forms in a value. `$NAME` and `$$` stay, since passwords hold them.

use super::fault::Fault;
use super::variables::Variables;

const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    Unquoted,
    Single,
    Double,
}

pub struct Value<'a> {
    variables: &'a Variables,
    bytes: Vec<u8>,
}

/// The start of a `${...}`, up to its operand.
struct Reference<'a> {
    name: &'a str,
    operator: Operator,
    /// The operator has a `:` in front.
    takes_empty_for_unset: bool,
    rest: &'a str,
}

#[derive(Clone, Copy)]
enum Operator {
    /// `${NAME}`
    Plain,
    /// `${NAME-default}`
    Default,
    /// `${NAME+replacement}`
    Replacement,
    /// `${NAME?message}`
    Required,
}

impl<'a> Value<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self { variables, bytes: Vec::new() }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// `text` comes without its quotes.
    pub fn add(&mut self, text: &str, quoting: Quoting) -> Result<(), Fault> {
        match quoting {
            Quoting::Single => self.push(text.replace("\\'", "'").as_bytes()),
            Quoting::Unquoted | Quoting::Double => self.expand(text, quoting, 0),
        }
    }

    fn push(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.variables.check_length(self.bytes.len() + bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn expand(&mut self, mut text: &str, quoting: Quoting, depth: usize) -> Result<(), Fault> {
        while let Some(start) = text.find(['$', '\\']) {
            let (plain, special) = text.split_at(start);
            self.push(plain.as_bytes())?;
            let escaped = if quoting == Quoting::Double { escaped_byte(special) } else { None };
            if let Some(byte) = escaped {
                self.push(&[byte])?;
                text = &special[2..];
            } else if let Some(reference) = Reference::at_start_of(special) {
                text = self.substitute(&reference, quoting, depth + 1)?;
            } else {
                let length = if special.starts_with("$$") { 2 } else { 1 };
                self.push(&special.as_bytes()[..length])?;
                text = &special[length..];
            }
        }
        self.push(text.as_bytes())
    }

    /// Returns what follows the closing brace.
    fn substitute<'text>(
        &mut self,
        reference: &Reference<'text>,
        quoting: Quoting,
        depth: usize,
    ) -> Result<&'text str, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::NestedTooDeep);
        }
        let end = closing_brace(reference.rest)?;
        let operand = &reference.rest[..end];
        let value = match self.variables.get(reference.name) {
            Some([]) if reference.takes_empty_for_unset => None,
            value => value,
        };

        match (reference.operator, value) {
            (Operator::Plain | Operator::Default | Operator::Required, Some(value)) => {
                self.push(value)?;
            }
            (Operator::Default, None) | (Operator::Replacement, Some(_)) => {
                self.expand(operand, quoting, depth)?;
            }
            (Operator::Plain | Operator::Replacement, None) => {}
            (Operator::Required, None) => return Err(Fault::Missing(reference.name.into())),
        }
        Ok(&reference.rest[end + 1..])
    }
}

impl<'a> Reference<'a> {
    fn at_start_of(text: &'a str) -> Option<Self> {
        let inside = text.strip_prefix("${")?;
        let after_name = inside
            .trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
        let name = &inside[..inside.len() - after_name.len()];
        if name.chars().next()?.is_ascii_digit() {
            return None;
        }
        if after_name.starts_with('}') {
            let operator = Operator::Plain;
            return Some(Self { name, operator, takes_empty_for_unset: false, rest: after_name });
        }

        let takes_empty_for_unset = after_name.starts_with(':');
        let mut letters = after_name.strip_prefix(':').unwrap_or(after_name).chars();
        let operator = match letters.next()? {
            '-' => Operator::Default,
            '+' => Operator::Replacement,
            '?' => Operator::Required,
            _ => return None,
        };
        Some(Self { name, operator, takes_empty_for_unset, rest: letters.as_str() })
    }
}

/// Braces pair up, so a default can hold JSON or another variable.
fn closing_brace(text: &str) -> Result<usize, Fault> {
    let mut open_braces = 0_usize;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => open_braces += 1,
            b'}' if open_braces == 0 => return Ok(offset),
            b'}' => open_braces -= 1,
            _ => {}
        }
    }
    Err(Fault::UnclosedBrace)
}

/// What the escape at the start of `text` stands for in double quotes.
fn escaped_byte(text: &str) -> Option<u8> {
    match text.strip_prefix('\\')?.bytes().next()? {
        b'a' => Some(0x07),
        b'b' => Some(0x08),
        b'f' => Some(0x0c),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        b'v' => Some(0x0b),
        byte @ (b'\\' | b'"' | b'$') => Some(byte),
        _ => None,
    }
}
