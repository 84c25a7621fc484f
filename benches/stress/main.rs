//! Floods, crowds and busy hosts, at full size. It fails if anything is lost or left behind.
//!
//!     TEST_BINARY=dist/lameduck-linux-x86_64 cargo bench --bench stress [-- SECTION...]
//!
//! The drains need nodejs, and a hard limit of more than 10,100 open files.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../figures/mod.rs"]
mod figures;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
#[allow(dead_code, reason = "another benchmark uses the rest")]
#[path = "../traffic/mod.rs"]
mod traffic;

mod bystanders;
mod crowds;
mod drains;
mod floods;

fn main() {
    let tables: [(&str, fn()); 4] = [
        ("floods", floods::table),
        ("crowds", crowds::table),
        ("bystanders", bystanders::table),
        ("drains", drains::table),
    ];
    let sections = figures::Sections::among(&tables.map(|(name, _)| name));
    for (name, table) in tables {
        if sections.has(name) {
            table();
        }
    }
}
