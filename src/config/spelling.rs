//! Finds the word that a misspelt one stands for.

/// No known word comes near this, and a comparison costs the product of the two lengths.
const MAX_LENGTH: usize = 64;

/// Letter case, `_` and `-` make no difference, and one letter in three may be wrong.
pub fn closest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > MAX_LENGTH {
        return None;
    }
    let typed = letters(typed);
    let distance = |word: &&str| strsim::osa_distance(&typed, &letters(word));
    let nearest = known.min_by_key(distance)?;
    if distance(&nearest) <= (typed.len() / 3).clamp(1, 3) { Some(nearest) } else { None }
}

fn letters(word: &str) -> String {
    word.to_ascii_lowercase().replace(['_', '-'], "")
}
