//! Lets a benchmark's arguments choose among its sections.

pub struct Sections(Vec<String>);

impl Sections {
    /// Flags are cargo's, and numbers are the benchmark's own.
    pub fn among(known: &[&str]) -> Self {
        let is_name = |word: &String| word.starts_with(char::is_alphabetic);
        let chosen: Vec<String> = std::env::args().skip(1).filter(is_name).collect();
        if let Some(name) = chosen.iter().find(|name| !known.contains(&name.as_str())) {
            eprintln!("no section {name:?}; there are: {}", known.join(" "));
            std::process::exit(2);
        }
        Self(chosen)
    }

    /// Naming none chooses all.
    pub fn has(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| chosen == name)
    }
}
