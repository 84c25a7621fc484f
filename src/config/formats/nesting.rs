//! Refuses TOML that nests far deeper or wider than a services file does, before it is parsed.
//!
//! The parser takes about a kilobyte for each table, and `.a` or `{}` makes one from two bytes.

use super::collector::MAX_SERVICES;
use toml_parser::lexer::TokenKind;

/// `service.NAME.env.KEY` has three dots, and as inline tables it has three levels.
const MAX_DEPTH: usize = 3;
/// A service has a header and a few arrays and tables. Disabled services count too.
const MAX_BRACKETS: usize = 20 * MAX_SERVICES;

/// Where a text goes over a limit, and why.
pub struct Excess {
    pub offset: usize,
    pub why: &'static str,
}

pub fn find_excess(text: &str) -> Option<Excess> {
    let mut dots = 0;
    let mut depth: usize = 0;
    let mut brackets = 0;
    let mut is_value = false;
    for token in toml_parser::Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot if !is_value => dots += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                is_value = false;
                depth += 1;
                brackets += 1;
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = depth.saturating_sub(1);
            }
            TokenKind::Equals => {
                dots = 0;
                is_value = true;
            }
            TokenKind::Comma | TokenKind::Newline => {
                dots = 0;
                is_value = false;
            }
            _ => {}
        }

        let offset = token.span().start();
        if dots > MAX_DEPTH || depth > MAX_DEPTH {
            return Some(Excess { offset, why: "nested deeper than a services file is" });
        }
        if brackets > MAX_BRACKETS {
            let why = "far more tables and arrays than a services file has";
            return Some(Excess { offset, why });
        }
    }
    None
}
