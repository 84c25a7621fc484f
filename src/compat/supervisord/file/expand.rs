//! Python's `%(name)s` formatting.

/// Far more than the kernel takes as one argument.
const MAX_VALUE: usize = 2 << 20;
const BAD_FORMAT: &str = "a % must be followed by % or by a form such as (name)s; write %% for a %";

pub enum Named<'a> {
    Text(&'a str),
    Number(i64),
}

/// A bare `%s`, as in `date +%s`, stays as it is. Python would put all the names and values there.
pub fn expand<'a>(
    mut text: &str,
    find: impl Fn(&str) -> Option<Named<'a>>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('%') {
        expanded += before;
        text = if let Some(rest) =
            after.strip_prefix('%').or(after.starts_with('s').then_some(after))
        {
            expanded.push('%');
            rest
        } else {
            let (name, rest) =
                after.strip_prefix('(').and_then(|it| it.split_once(')')).ok_or(BAD_FORMAT)?;
            let value = find(name).ok_or_else(|| match name.strip_prefix("ENV_") {
                Some(variable) => format!("the variable {variable} is not set"),
                None => format!("%({name}) names nothing here"),
            })?;
            let end = rest.find(|it: char| it.is_ascii_alphabetic()).ok_or(BAD_FORMAT)?;
            expanded += &format(value, &rest[..end], rest.as_bytes()[end]).ok_or(BAD_FORMAT)?;
            &rest[end + 1..]
        };
        if expanded.len() > MAX_VALUE {
            return Err("it expands to more than 2 MiB".into());
        }
    }
    Ok(expanded + text)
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
            let sign = ["+", " "].into_iter().find(|it| flags.contains(it)).unwrap_or("");
            let sign = if number < 0 { "-" } else { sign };
            let is_padded = flags.contains('0') && !flags.contains('-');
            let digits = precision
                .unwrap_or(0)
                .max(width.saturating_sub(sign.len()) * usize::from(is_padded));
            format!("{sign}{:0digits$}", number.unsigned_abs())
        }
        _ => return None,
    };
    Some(if flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") })
}
