//! Holds the binary to what the real frameworks did: every recording under `tests/truth/`.

mod common;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use common::cases::{Case, shards};
use common::{Scratch, fixture, json_lines};
use serde_json::{Value, json};

const PLACEMENT_ERRORS: [&str; 6] =
    ["rank-mismatch", "indivisible", "ambiguous-rule", "unknown-axis", "duplicate-axis", "head-split"];

/// The entries of a folder whose names start and end so. There is at least one.
fn entries(folder: impl AsRef<Path>, start: &str, end: &str) -> Vec<PathBuf> {
    let paths = folder.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let named = |path: &PathBuf| {
        path.file_name()
            .unwrap()
            .to_str()
            .is_some_and(|name| name.starts_with(start) && name.ends_with(end) && !name.contains(".notes."))
    };
    let mut found: Vec<_> = paths.filter(named).collect();
    found.sort();
    assert!(!found.is_empty(), "no {start}*{end} in {}", folder.as_ref().display());
    found
}

fn inventories(framework: &str) {
    let scratch = Scratch::new(&[]);
    for folder in entries(fixture(&format!("truth/{framework}")), "models", "").iter().filter(|path| path.is_dir()) {
        for listing in entries(folder, "", ".vars.tsv") {
            let config = listing.to_str().unwrap().replace(".vars.tsv", ".config.json");
            let report = scratch.check(&["--model", &config]);
            let row = |variable: &Value| {
                let sizes: Vec<_> = variable["shape"].as_array().unwrap().iter().map(Value::to_string).collect();
                format!("{}\t{}", variable["path"].as_str().unwrap(), sizes.join(","))
            };
            let recorded = std::fs::read_to_string(&listing).unwrap();
            let mut want: Vec<_> = recorded.lines().skip(1).map(|line| line.rsplit_once('\t').unwrap().0).collect();
            let mut got: Vec<_> = report.list("variables").iter().map(row).collect();
            want.sort_unstable();
            got.sort_unstable();
            assert_eq!(got, want, "{config}");
        }
    }
}

fn verdicts(framework: &str) {
    for suite in entries(fixture(&format!("truth/{framework}")), "cases", ".jsonl") {
        for case in Case::all(&suite) {
            let (report, want, id) = (case.check(), &case.json["expect"], &case.json["id"]);
            let failed = report.list("findings").iter().filter(|finding| {
                finding["severity"] == "error" && PLACEMENT_ERRORS.iter().any(|code| finding["code"] == *code)
            });
            let errors: BTreeMap<_, _> = failed
                .flat_map(|finding| {
                    finding["variables"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|path| (path.as_str().unwrap(), &finding["code"]))
                })
                .collect();
            assert_eq!(json!(errors), want["errors"], "errors of {id}");
            let mut placed = shards(&report);
            placed.retain(|path, _| !errors.contains_key(path.as_str()));
            assert_eq!(json!(placed), want["shards"], "shards of {id}");
            if let Some(persistent) = want["persistent"].as_array() {
                for variable in report.list("variables") {
                    assert_eq!(
                        variable["persistent"] == true,
                        persistent.contains(&variable["path"]),
                        "{id}: {variable}"
                    );
                }
            }
            assert_eq!(report.status, i32::from(!errors.is_empty()), "status of {id}: {:#}", report.json["findings"]);
        }
    }
}

#[test]
fn keras_models() {
    inventories("keras");
}

#[test]
fn torch_models() {
    inventories("torch");
}

#[test]
fn keras_verdicts() {
    verdicts("keras");
}

#[test]
fn torch_verdicts() {
    verdicts("torch");
}

#[test]
fn scenarios() {
    let folder = PathBuf::from(fixture("truth/scenarios"));
    for scenario in json_lines(folder.join("scenarios.jsonl")) {
        let list = |name: &str| scenario[name].as_array().into_iter().flatten().map(|item| item.as_str().unwrap());
        let arguments: Vec<_> = list("args")
            .map(|word| {
                Some(folder.join(word))
                    .filter(|path| path.exists())
                    .map_or(word.to_owned(), |path| path.display().to_string())
            })
            .collect();
        let (report, id) =
            (Scratch::new(&[]).check(&arguments.iter().map(String::as_str).collect::<Vec<_>>()), &scenario["id"]);
        list("has").for_each(|code| assert!(report.has(code), "{id} lacks {code}"));
        list("lacks").for_each(|code| assert!(!report.has(code), "{id} has {code}"));
        if let Some(status) = scenario["exit"].as_i64() {
            assert_eq!(i64::from(report.status), status, "{id}");
        }
        if let Some(gib) = scenario["weights_gib"].as_f64() {
            assert!((report.json["memory"]["weights"].as_f64().unwrap() / 2f64.powi(30) - gib).abs() <= 0.005, "{id}");
        }
    }
}
