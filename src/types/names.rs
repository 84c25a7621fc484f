//! Program names, as they appear in command lines and process titles.

const SHELLS: [&str; 15] = [
    "sh", "ash", "bash", "csh", "dash", "fish", "hush", "ksh", "lksh", "mksh", "posh", "rbash",
    "tcsh", "yash", "zsh",
];

/// Strips the folder, the version and any title decoration: `php-fpm` for `/usr/sbin/php-fpm8.2`,
/// `celeryd` for `[celeryd:`, and `bash` for `-bash`.
pub fn bare_name(word: &str) -> &str {
    let title = word.split(':').next().unwrap_or(word);
    let base = title.rsplit('/').next().unwrap_or(title);
    base.trim_start_matches(['-', '['])
        .trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.' || letter == '-')
}

pub fn is_shell(program: &str) -> bool {
    SHELLS.contains(&bare_name(program))
}
