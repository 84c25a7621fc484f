//! Cutting `command` and `environment` into words, as Python's `shlex` does in its two modes.
//!
//! A shell's rules differ: here `#` in a command is plain text, and `"\$"` keeps its backslash.

use crate::config::values::Parsed;
use std::collections::HashMap;

const UNCLOSED: &str = "a quote is not closed; note that ; or # after a space begins a comment";

pub fn command(text: &str) -> Parsed<Vec<String>> {
    let mut words = Vec::new();
    // `None` between two words. A pair of quotes makes an empty word.
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if quote.is_none() && is_space(letter) {
            if let Some(finished) = word.take() {
                words.push(finished);
            }
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, letter) {
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if letter == open => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = letters.next().ok_or("it ends in a backslash")?;
                if quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.push(letter),
        }
    }
    if let Some(last) = word {
        words.push(last);
    }

    match (quote, words.first()) {
        (Some(_), _) => Err(UNCLOSED),
        (None, Some(program)) if !program.is_empty() => Ok(words),
        (None, _) => Err("it names no program"),
    }
}

/// Each variable takes four tokens: a name, `=`, a value, and any one token as a separator.
pub fn environment(text: &str) -> Parsed<HashMap<String, String>> {
    let variable = |tokens: &[String]| match tokens {
        [name, equals, value, ..] if equals == "=" && !name.contains('=') => {
            Ok((name.clone(), value.trim_matches(['\'', '"']).into()))
        }
        _ => Err(r#"not NAME="value",NAME="value"; put each value in quotes"#),
    };
    tokens(text)?.chunks(4).map(variable).collect()
}

fn tokens(text: &str) -> Parsed<Vec<String>> {
    let is_of_word = |letter: char| letter.is_ascii_alphanumeric() || "_/.+-():".contains(letter);
    let mut tokens = Vec::new();
    let mut word = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            // The comment takes its newline with it, so the word goes on in the next line.
            '#' => {
                let (_comment, rest) = letters.as_str().split_once('\n').unwrap_or_default();
                letters = rest.chars();
            }
            '\'' | '"' if word.is_empty() => {
                let (quoted, rest) = letters.as_str().split_once(letter).ok_or(UNCLOSED)?;
                tokens.push(format!("{letter}{quoted}{letter}"));
                letters = rest.chars();
            }
            _ if is_of_word(letter) || matches!(letter, '\'' | '"') => word.push(letter),
            _ => {
                if !word.is_empty() {
                    tokens.push(std::mem::take(&mut word));
                }
                if !is_space(letter) {
                    tokens.push(letter.into());
                }
            }
        }
    }
    if !word.is_empty() {
        tokens.push(word);
    }
    Ok(tokens)
}

fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t' | '\r' | '\n')
}
