//! Cutting `command` and `environment` into words, as Python's `shlex` does in its two modes.
//!
//! A shell's rules differ: here `#` in a command is plain text, and `"\$"` keeps its backslash.

use crate::config::values::Parsed;

const UNCLOSED: &str = "a quote is not closed; note that ; or # after a space begins a comment";

pub fn command(text: &str) -> Parsed<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if quote.is_none() && is_space(letter) {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, letter) {
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if letter == open => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = letters.next().ok_or("it ends in a backslash")?;
                word.extend((quote.is_some() && !matches!(escaped, '"' | '\\')).then_some('\\'));
                word.push(escaped);
            }
            _ => word.push(letter),
        }
    }
    words.extend(word);
    match (quote, words.first()) {
        (Some(_), _) => Err(UNCLOSED),
        (None, Some(program)) if !program.is_empty() => Ok(words),
        (None, _) => Err("it names no program"),
    }
}

/// Any one token separates two variables.
pub fn environment(text: &str) -> Parsed<Vec<(String, String)>> {
    let variable = |tokens: &[String]| match tokens {
        [name, equals, value, ..] if equals == "=" && !name.contains('=') => {
            Ok((name.clone(), value.trim_matches(['\'', '"']).into()))
        }
        _ => Err(r#"not NAME="value",NAME="value"; put each value in quotes"#),
    };
    tokens(text)?.chunks(4).map(variable).collect()
}

fn tokens(text: &str) -> Parsed<Vec<String>> {
    let is_of_word = |it: char| it.is_ascii_alphanumeric() || "_/.+-():".contains(it);
    let (mut tokens, mut word, mut letters) = (Vec::new(), String::new(), text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            // The comment takes its newline with it, so the word goes on in the next line.
            '#' => _ = letters.find(|&it| it == '\n'),
            '\'' | '"' if word.is_empty() => {
                let (quoted, rest) = letters.as_str().split_once(letter).ok_or(UNCLOSED)?;
                tokens.push(format!("{letter}{quoted}{letter}"));
                letters = rest.chars();
            }
            _ if is_of_word(letter) || matches!(letter, '\'' | '"') => word.push(letter),
            _ => {
                tokens.extend(Some(std::mem::take(&mut word)).filter(|it| !it.is_empty()));
                tokens.extend((!is_space(letter)).then(|| letter.into()));
            }
        }
    }
    tokens.extend(Some(word).filter(|it| !it.is_empty()));
    Ok(tokens)
}

fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t' | '\r' | '\n')
}
