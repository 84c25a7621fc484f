//! Cutting an env file into names, values and comments.

use super::fault::{Fault, LineFault};
use super::value::{Quoting, Value};
use super::variables::Variables;

/// Files that were joined have one of these in the middle too.
const BYTE_ORDER_MARK: char = '\u{feff}';

pub fn read(text: &str, variables: &mut Variables) -> Result<(), LineFault> {
    let mut rest = text;
    while !rest.is_empty() {
        let before = &text[..text.len() - rest.len()];
        rest = read_line(rest, variables).map_err(|fault| fault.after(before))?;
    }
    Ok(())
}

/// Reads one line, or more if a quote spans them. Returns what follows.
fn read_line<'a>(text: &'a str, variables: &mut Variables) -> Result<&'a str, Fault> {
    let text = text.trim_start_matches(|letter| is_blank(letter) || letter == BYTE_ORDER_MARK);
    let text = skip_export(text);
    let after_name = text.trim_start_matches(is_of_name);
    let name = &text[..text.len() - after_name.len()];
    // A name alone asks for the inherited variable, which the service has anyway.
    if let Some(rest) = skip_line_end(after_name) {
        return Ok(rest);
    }
    let after_sign = match after_name.trim_start_matches(is_blank).strip_prefix(['=', ':']) {
        Some(after_sign) if !name.is_empty() => after_sign,
        _ => return Err(Fault::NoAssignment),
    };

    let mut value = Value::new(variables);
    let unpadded = after_sign.trim_start_matches(is_blank);
    let rest = if unpadded.starts_with(['\'', '"']) {
        read_quoted(unpadded, &mut value)?
    } else {
        let (line, rest) = split_line(after_sign);
        value.add(without_comment(line).trim(), Quoting::Unquoted)?;
        rest
    };
    variables.assign(name, value.into_bytes())?;
    Ok(rest)
}

/// Quoted parts that touch are joined, since tools that quote for a shell write `'it'\''s'`.
fn read_quoted<'a>(mut text: &'a str, value: &mut Value<'_>) -> Result<&'a str, Fault> {
    loop {
        if let Some(inside) = text.strip_prefix('\'') {
            let end = closing_quote(inside, b'\'')?;
            value.add(&inside[..end], Quoting::Single)?;
            text = &inside[end + 1..];
        } else if let Some(inside) = text.strip_prefix('"') {
            let end = closing_quote(inside, b'"')?;
            value.add(&inside[..end], Quoting::Double)?;
            text = &inside[end + 1..];
        } else if let Some(rest) = text.strip_prefix("\\'") {
            value.add("'", Quoting::Unquoted)?;
            text = rest;
        } else {
            return skip_line_end(text).ok_or(Fault::TextAfterQuote);
        }
    }
}

fn closing_quote(inside: &str, quote: u8) -> Result<usize, Fault> {
    let mut is_escaped = false;
    for (offset, byte) in inside.bytes().enumerate() {
        if byte == quote && !is_escaped {
            return Ok(offset);
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    Err(Fault::UnclosedQuote)
}

/// `export` is itself the name unless another follows.
fn skip_export(text: &str) -> &str {
    let Some(after) = text.strip_prefix("export") else {
        return text;
    };
    let next_word = after.trim_start_matches(is_blank);
    if after.starts_with(is_blank) && next_word.starts_with(is_of_name) { next_word } else { text }
}

/// The following lines, if only blanks and a comment are left of this one.
fn skip_line_end(text: &str) -> Option<&str> {
    let (line, rest) = split_line(text);
    let line = line.trim_start();
    if line.is_empty() || line.starts_with('#') { Some(rest) } else { None }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// In an unquoted value, a `#` begins a comment only after a blank.
fn without_comment(line: &str) -> &str {
    for (offset, _) in line.match_indices('#') {
        if line[..offset].ends_with(is_blank) {
            return &line[..offset];
        }
    }
    line
}

fn is_blank(letter: char) -> bool {
    letter.is_whitespace() && letter != '\n'
}

fn is_of_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_.-[]".contains(letter)
}
