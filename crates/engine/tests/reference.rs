//! docs/commands.md ends with tables made from the command table.

#![allow(clippy::disallowed_methods, reason = "this test reads and rewrites a file")]

const MARKER: &str = "<!-- Generated from the command table. UPDATE_DOCS=1 cargo test --workspace rewrites it. -->\n";

#[test]
fn the_reference_page_lists_every_command() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (prose, _) = page.split_once(MARKER).unwrap();
    let current = format!("{prose}{MARKER}{}", leasehold_engine::reference_page());
    if std::env::var("UPDATE_DOCS").is_ok() {
        std::fs::write(path, &current).unwrap();
    }
    assert!(page == current, "docs/commands.md was out of date; UPDATE_DOCS=1 rewrites it");
}
