//! Holds our regular expressions to Python's. The module is private, so it is compiled into this test.
#![allow(dead_code, reason = "only part of the shared modules is used here")]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/limits.rs"]
mod limits;
#[path = "../../src/pattern/mod.rs"]
mod pattern;
#[path = "../../src/words.rs"]
mod words;

use std::env;
use std::process::Command;

use pattern::Pattern;
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    pattern: String,
    escaped: String,
    error: Option<String>,
    /// Each text, with the results of `search` and `fullmatch`.
    #[serde(default)]
    texts: Vec<(String, bool, bool)>,
}

fn disagreement(case: &Case) -> Option<String> {
    let source = &case.pattern;
    assert_eq!(pattern::escape(source), case.escaped);
    let refusal = Pattern::search(source).err().map(|error| error.to_string());
    if refusal != case.error {
        return Some(format!("{source:?}: we say {refusal:?}, Python says {:?}", case.error));
    }
    let (search, full) = (Pattern::search(source).ok()?, Pattern::full(source).ok()?);
    case.texts.iter().find_map(|(text, found, whole)| {
        let ours = (search.is_match(text), full.is_match(text));
        (ours != (Ok(*found), Ok(*whole)))
            .then(|| format!("{source:?} on {text:?}: we say {ours:?}, Python says {:?}", (found, whole)))
    })
}

/// `PATTERN_SEED` and `PATTERN_CASES` make a different or a longer run.
#[test]
fn agrees_with_python() {
    let setting = |name: &str, default: &str| env::var(name).unwrap_or_else(|_| default.to_owned());
    let count = setting("PATTERN_CASES", "1500");
    let output = Command::new(setting("SHARDLENS_PYTHON", "python3"))
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pattern/oracle.py"), &setting("PATTERN_SEED", "1"), &count])
        .output()
        .expect("Python 3.11 or later is on the path, or named by SHARDLENS_PYTHON");
    let lines = String::from_utf8_lossy(&output.stdout);
    let cases: Vec<Case> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len().to_string(), count, "{}", String::from_utf8_lossy(&output.stderr));
    let disagreements: Vec<String> = cases.iter().filter_map(disagreement).collect();
    assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
}

/// The error that ends a run of `source` over 1,000 paths.
fn refusal(source: &str, stem: &str) -> String {
    let run = || {
        let pattern = Pattern::search(source)?;
        (0..1000).try_for_each(|layer| pattern.is_match(&format!("{stem}/{layer}")).map(drop))
    };
    let error = run().expect_err("a limit is reached");
    assert!(error.is_limit(), "{error}");
    error.to_string()
}

#[test]
fn limits_are_named() {
    assert!(refusal(&"a".repeat(100_001), "a").contains("regex size limit"));
    assert!(refusal("(?:(?:a?){1000}){1000}", "a").contains("regex size limit"));
    assert!(refusal(&"(".repeat(100_000), "a").contains("nesting limit"));
    assert!(refusal(r"^(a|aa)+\1$", &"a".repeat(60)).contains("backtracking limit"));
}

#[test]
fn slow_matches_add_up() {
    let (source, stem) = (r"^(a|aa)+\1$", "a".repeat(22));
    assert_eq!(Pattern::search(source).unwrap().is_match(&format!("{stem}/0")), Ok(false));
    assert!(refusal(source, &stem).contains("backtracking limit"));
    assert_eq!(Pattern::search(source).unwrap().is_match(&format!("{stem}/0")), Ok(false), "the cache keeps no debt");
}

#[test]
fn nested_repeats_need_no_backtracking() {
    assert_eq!(Pattern::full("(a+)+[bc]").unwrap().is_match(&"a".repeat(200)), Ok(false));
    let deep = format!("{}a{}", "(b|c".repeat(100), ")*".repeat(100));
    assert_eq!(Pattern::full(&deep).unwrap().is_match("cb"), Ok(true));
}
