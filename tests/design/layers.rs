//! Reads the source, and holds it to the layers of `docs/contributing/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// A module may import only those before it.
const LAYERS: [(&str, &[&str]); 11] = [
    (
        "base",
        &[
            "maps", "numbers", "parts", "words", "hub", "error", "limits", "source", "versions", "help", "finding",
            "basis", "pattern",
        ],
    ),
    ("syntax", &["python", "log", "checkpoint"]),
    ("model", &["model", "placement"]),
    ("run", &["run"]),
    ("read", &["input", "read"]),
    ("place", &["place"]),
    ("cost", &["cost"]),
    ("experiment", &["experiment"]),
    ("checks", &["checks"]),
    ("analyse", &["pipeline", "advice", "report"]),
    ("front ends", &["native", "web", "cli"]),
];

/// The names that `lib.rs` gives to the outside, each with its home.
const EXPORTS: [(&str, &str); 7] = [
    ("Error", "error"),
    ("Options", "run"),
    ("Input", "source"),
    ("Report", "pipeline"),
    ("Status", "pipeline"),
    ("check", "advice"),
    ("finish", "advice"),
];

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| files(&entry.unwrap().path())).collect();
    }
    Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then(|| path.to_owned()))
}

/// Each file below a top-level module: that module, its path, and its code without comments.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let relative = path.strip_prefix(&root).unwrap();
        let module = relative.iter().next().unwrap().to_string_lossy().trim_end_matches(".rs").to_owned();
        let text = fs::read_to_string(&path).unwrap();
        let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (module, relative.display().to_string(), code.join("\n"))
    };
    files(&root).into_iter().map(read).filter(|(module, ..)| module != "lib" && module != "main").collect()
}

/// The first name of each path that starts at the crate's root, in `use` lists too.
fn imports(code: &str) -> BTreeSet<&str> {
    let first_name = |path| str::split(str::trim_start(path), |c: char| !c.is_alphanumeric() && c != '_').next();
    let mut names = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        let Some(list) = rest.strip_prefix('{') else {
            names.extend(first_name(rest));
            continue;
        };
        names.extend(first_name(list));
        let mut depth = 0;
        for (at, c) in list.char_indices() {
            match c {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => names.extend(first_name(&list[at + 1..])),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

#[test]
fn imports_are_found_in_paths_and_in_lists() {
    let code = "use crate::{a, b::{x, y},\n c::z,\n};\nfn f() { crate::d::g() }";
    assert_eq!(Vec::from_iter(imports(code)), ["a", "b", "c", "d"]);
}

#[test]
fn imports_point_only_downwards() {
    let order: Vec<&str> = LAYERS.iter().flat_map(|(_, modules)| modules.iter().copied()).collect();
    let rank = |name: &str| {
        let home = EXPORTS.iter().find(|(export, _)| *export == name).map_or(name, |(_, home)| home);
        order.iter().position(|module| *module == home).unwrap_or_else(|| panic!("`{name}` is in no layer"))
    };
    let mut upward = Vec::new();
    for (module, path, code) in sources() {
        let above = imports(&code).into_iter().filter(|name| rank(name) > rank(&module));
        upward.extend(above.map(|name| format!("{path} imports {name}")));
    }
    assert!(upward.is_empty(), "{}", upward.join("\n"));
}

#[test]
fn each_stage_sees_only_what_it_should() {
    let outside = |allowed: &'static [&str]| move |module: &str| !allowed.contains(&module);
    let within = |barred: &'static [&str]| move |module: &str| barred.contains(&module);
    type IsBarred<'a> = &'a dyn Fn(&str) -> bool;
    let rules: [(&str, IsBarred); 4] = [
        (r"\bTrace\b", &outside(&["python", "read"])),
        (r"\bFinding::(new|error|warning|note)\(", &outside(&["checks", "finding"])),
        (r"\b(Source|Finding|Findings)\b", &within(&["place", "cost"])),
        (r"\bDialect\b", &within(&["cost"])),
    ];
    let (sources, mut breaches) = (sources(), Vec::new());
    for (pattern, is_barred) in rules {
        let pattern = Regex::new(&format!("(?-u){pattern}")).unwrap();
        assert!(sources.iter().any(|(.., code)| pattern.is_match(code)), "nothing is called {pattern} any more");
        let found = sources.iter().filter(|(module, _, code)| is_barred(module) && pattern.is_match(code));
        breaches.extend(found.map(|(_, path, _)| format!("{path} has {pattern}")));
    }
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}

#[test]
fn the_manual_names_each_module_in_its_layer() {
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/contributing/architecture.md")).unwrap();
    for (layer, modules) in LAYERS {
        let rows: String = manual.lines().filter(|line| line.starts_with(&format!("| {layer} |"))).collect();
        for module in modules {
            assert!(rows.contains(&format!("`{module}`")), "`{module}` is not listed under {layer}");
        }
    }
}
