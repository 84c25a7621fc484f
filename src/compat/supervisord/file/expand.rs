//! Python's `%(name)s` formatting.

/// Far more than the kernel takes as one argument.
const MAX_VALUE: usize = 2 << 20;
const BAD_FORMAT: &str = "a % must be followed by % or by a form such as (name)s; write %% for a %";

pub enum Named<'a> {
    Text(&'a str),
    Number(i64),
}

/// Fills in the names in `text`. A bare `%s`, as in `date +%s`, stays as it is. Python would put
/// all the names and values there.
pub fn expand<'a>(
    mut text: &str,
    find: impl Fn(&str) -> Option<Named<'a>>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('%') {
        expanded += before;
        if let Some(rest) = after.strip_prefix('%') {
            expanded.push('%');
            text = rest;
        } else if after.starts_with('s') {
            expanded.push('%');
            text = after;
        } else {
            let inside = after.strip_prefix('(').ok_or(BAD_FORMAT)?;
            let (name, rest) = inside.split_once(')').ok_or(BAD_FORMAT)?;
            let value = find(name).ok_or_else(|| why_unknown(name))?;
            let end = rest.find(|letter: char| letter.is_ascii_alphabetic()).ok_or(BAD_FORMAT)?;
            expanded += &format(value, &rest[..end], rest.as_bytes()[end]).ok_or(BAD_FORMAT)?;
            text = &rest[end + 1..];
        }
        if expanded.len() > MAX_VALUE {
            return Err("it expands to more than 2 MiB".into());
        }
    }
    Ok(expanded + text)
}

fn why_unknown(name: &str) -> String {
    match name.strip_prefix("ENV_") {
        Some(variable) => format!("the variable {variable} is not set"),
        None => format!("%({name}) names nothing here"),
    }
}

/// `options` are the flags, the width and the precision.
fn format(value: Named<'_>, options: &str, conversion: u8) -> Option<String> {
    let sizes = options.trim_start_matches(['-', '0', '+', ' ']);
    let flags = &options[..options.len() - sizes.len()];
    let size = |digits: &str| {
        if digits.is_empty() { Some(0) } else { digits.parse::<u16>().ok().map(usize::from) }
    };
    let (width, precision) = match sizes.split_once('.') {
        Some((width, precision)) => (size(width)?, Some(size(precision)?)),
        None => (size(sizes)?, None),
    };

    let text: String = match (value, conversion) {
        (Named::Text(text), b's') => text.chars().take(precision.unwrap_or(usize::MAX)).collect(),
        (Named::Number(number), b's') => {
            return format(Named::Text(&number.to_string()), options, b's');
        }
        (Named::Number(number), b'd' | b'i' | b'u') => {
            let sign = sign(number, flags);
            let mut digits = precision.unwrap_or(0);
            if flags.contains('0') && !flags.contains('-') {
                digits = digits.max(width.saturating_sub(sign.len()));
            }
            format!("{sign}{:0digits$}", number.unsigned_abs())
        }
        _ => return None,
    };
    Some(if flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") })
}

fn sign(number: i64, flags: &str) -> &'static str {
    if number < 0 {
        "-"
    } else if flags.contains('+') {
        "+"
    } else if flags.contains(' ') {
        " "
    } else {
        ""
    }
}
