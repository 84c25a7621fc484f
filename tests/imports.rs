//! The modules of `src/` import each other only as docs/architecture.md says.
//!
//! The check reads the text, and follows paths that begin with `crate`, `lameduck` or `super`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The only files outside `compat/` that may name it.
const USERS_OF_COMPAT: [&str; 3] = ["main.rs", "config/load.rs", "runtime/mod.rs"];

/// For each module, the modules that it imports or may import.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// A path in a source file.
struct Import {
    /// The file, from `src/` down.
    file: String,
    /// The file's module, such as `["config", "graph"]`.
    from: Vec<String>,
    /// The path that it names, from the crate's root down.
    to: Vec<String>,
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// The words and punctuation of a file, without its comments and its inline test module.
fn tokens(text: &str) -> Vec<String> {
    let code = text.split("mod tests {").next().unwrap();
    let mut tokens = Vec::new();
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let mut spaced = String::new();
        for letter in line.chars() {
            if letter.is_alphanumeric() || letter == '_' || letter == ':' {
                spaced.push(letter);
            } else {
                spaced.extend([' ', letter, ' ']);
            }
        }
        tokens.extend(spaced.replace("::", " :: ").split_whitespace().map(String::from));
    }
    tokens
}

/// Takes a path such as `super::a::{b, c::d}` off `tokens`, and returns each path that it names.
fn take_paths(tokens: &mut &[String], mut path: Vec<String>) -> Vec<Vec<String>> {
    while let Some(token) = tokens.split_off_first() {
        match token.as_str() {
            "{" => return take_list(tokens, &path),
            "crate" | "lameduck" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            name => path.push(name.into()),
        }
        if tokens.first().is_none_or(|next| next != "::") {
            break;
        }
        tokens.split_off_first();
    }
    vec![path]
}

/// Takes the rest of `{b, c::d as e}` off `tokens`.
fn take_list(tokens: &mut &[String], prefix: &[String]) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    loop {
        match tokens[0].as_str() {
            "," => *tokens = &tokens[1..],
            "as" => *tokens = &tokens[2..],
            "}" => break,
            _ => paths.extend(take_paths(tokens, prefix.to_vec())),
        }
    }
    *tokens = &tokens[1..];
    paths
}

/// Every import in `src/`, but for those of tests.
fn imports() -> Vec<Import> {
    let src = Path::new(ROOT).join("src");
    let mut imports = Vec::new();
    for path in rust_files(&src) {
        let file = path.strip_prefix(&src).unwrap().to_str().unwrap();
        let module = file.trim_end_matches(".rs").trim_end_matches("/mod");
        let from: Vec<String> = module.split('/').map(String::from).collect();
        if from.iter().any(|name| name == "tests") {
            continue;
        }

        let tokens = tokens(&fs::read_to_string(&path).unwrap());
        let mut rest = tokens.as_slice();
        while let [first, second, ..] = rest {
            if !matches!(first.as_str(), "crate" | "lameduck" | "super") || second != "::" {
                rest = &rest[1..];
                continue;
            }
            for to in take_paths(&mut rest, from.clone()) {
                imports.push(Import { file: file.into(), from: from.clone(), to });
            }
        }
    }
    imports
}

/// The table whose last column is "May import".
fn allowed_imports() -> Graph {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.ends_with("| May import |"));
    let rows: Vec<&str> = table.skip(2).take_while(|line| line.starts_with('|')).collect();
    assert!(!rows.is_empty(), "docs/architecture.md has no table of imports");

    let mut allowed = Graph::new();
    for row in rows.into_iter().rev() {
        let cells: Vec<&str> = row.trim_matches('|').split('|').collect();
        let last_cell = cells[cells.len() - 1];
        let mut targets = quoted_names(last_cell);
        if last_cell.contains("all below") {
            targets.extend(allowed.keys().cloned());
        }
        targets.insert("types".into());
        for name in quoted_names(cells[0]) {
            allowed.insert(name, targets.clone());
        }
    }
    allowed
}

/// The modules that a cell names in backticks.
fn quoted_names(cell: &str) -> BTreeSet<String> {
    let quoted = cell.split('`').skip(1).step_by(2);
    quoted.map(|name| name.trim_end_matches('/').trim_end_matches(".rs").into()).collect()
}

/// Extends `trail` until it is back at its first module. Returns false if there is no such way.
fn close_cycle<'a>(graph: &'a Graph, trail: &mut Vec<&'a str>) -> bool {
    for next in &graph[trail[trail.len() - 1]] {
        if next == trail[0] {
            trail.push(next);
            return true;
        }
        if graph.contains_key(next) && !trail.contains(&next.as_str()) {
            trail.push(next);
            if close_cycle(graph, trail) {
                return true;
            }
            trail.pop();
        }
    }
    false
}

#[test]
fn each_folder_imports_only_what_the_architecture_allows() {
    let allowed = allowed_imports();
    let mut faults = BTreeSet::new();
    for Import { file, from, to } in imports() {
        let Some(targets) = allowed.get(&from[0]) else {
            faults.insert(format!("{file} has no row in the table"));
            continue;
        };
        let Some(target) = to.first() else {
            continue;
        };
        // `compat` has a test of its own.
        let is_other_folder = *target != from[0] && target != "compat";
        if is_other_folder && allowed.contains_key(target) && !targets.contains(target) {
            faults.insert(format!("{file} imports {target}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn only_three_files_name_compat() {
    let mut users = BTreeSet::new();
    for Import { file, from, to } in imports() {
        if from[0] != "compat" && to.first().is_some_and(|target| target == "compat") {
            users.insert(file);
        }
    }
    assert_eq!(users, BTreeSet::from(USERS_OF_COMPAT.map(String::from)));
}

/// A subfolder counts as one module. A name that the folder's `mod.rs` exports belongs to no sibling.
#[test]
fn siblings_in_cli_and_config_form_no_cycle() {
    let mut graph = Graph::new();
    for Import { from, to, .. } in imports() {
        let ([folder, module, ..], [to_folder, sibling, ..]) = (&from[..], &to[..]) else {
            continue;
        };
        if matches!(folder.as_str(), "cli" | "config") && to_folder == folder && sibling != module {
            let siblings = graph.entry(format!("{folder}::{module}")).or_default();
            siblings.insert(format!("{folder}::{sibling}"));
        }
    }

    let mut cycles = Vec::new();
    for module in graph.keys() {
        let mut trail = vec![module.as_str()];
        if close_cycle(&graph, &mut trail) {
            cycles.push(trail.join(" -> "));
        }
    }
    assert!(cycles.is_empty(), "{cycles:#?}");
}
