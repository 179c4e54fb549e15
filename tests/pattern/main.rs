//! Holds our regular expressions to Python's. The module is private, so it is compiled into this test.
#![allow(dead_code, unused_imports, reason = "only part of the shared modules is used here")]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/limits.rs"]
mod limits;
#[path = "../../src/maps.rs"]
mod maps;
#[path = "../../src/pattern/mod.rs"]
mod pattern;
#[path = "../../src/words.rs"]
mod words;

use std::env;
use std::process::Command;

use pattern::{Pattern, PatternList};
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
    let list = PatternList::new([search.clone(), full.clone()].into_iter().enumerate());
    let compare = |way: &str, ours: &dyn Fn(&str) -> [bool; 2]| {
        let (text, found, whole) = case.texts.iter().find(|(text, found, whole)| ours(text) != [*found, *whole])?;
        Some(format!("{source:?} on {text:?}, {way}: we say {:?}, Python says {:?}", ours(text), [found, whole]))
    };
    let alone = |text: &str| [&search, &full].map(|pattern| pattern.is_match(text).unwrap());
    let listed = |text: &str| [0, 1].map(|index| list.matches(text).unwrap().contains(&index));
    compare("backtracking", &alone).or_else(|| compare("in a list", &listed)).or_else(|| {
        [&search, &full].into_iter().for_each(Pattern::stop_backtracking);
        compare("compiled", &alone)
    })
}

fn oracle(arguments: &[&str]) -> String {
    let output = Command::new(env::var("SHARDLENS_PYTHON").unwrap_or_else(|_| "python3".to_owned()))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pattern/oracle.py"))
        .args(arguments)
        .output()
        .expect("Python 3.11 or later is on the path, or named by SHARDLENS_PYTHON");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn categories_are_pythons_for_every_character() {
    let categories: Vec<(String, String, String)> = serde_json::from_str(&oracle(&["categories"])).unwrap();
    assert_eq!(categories.len(), 3);
    for (source, held, others) in categories {
        let pattern = Pattern::full(&source).unwrap();
        let holds = |c: &char| pattern.is_match(&c.to_string()).unwrap();
        let wrong: Vec<_> = held.chars().filter(|c| !holds(c)).chain(others.chars().filter(holds)).collect();
        assert!(
            wrong.is_empty(),
            "{source} is wrong about {:X?}",
            wrong.into_iter().map(u32::from).collect::<Vec<_>>()
        );
    }
}

/// `PATTERN_SEED` and `PATTERN_CASES` make a different or a longer run.
#[test]
fn agrees_with_python() {
    let setting = |name: &str, default: &str| env::var(name).unwrap_or_else(|_| default.to_owned());
    let count = setting("PATTERN_CASES", "3000");
    let lines = oracle(&[&setting("PATTERN_SEED", "1"), &count]);
    let cases: Vec<Case> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len().to_string(), count);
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
