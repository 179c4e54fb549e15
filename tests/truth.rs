//! Holds the binary to what the real frameworks did: every recording under `tests/truth/`.

mod common;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use common::cases::{Case, shards};
use common::{Checked, Scratch, binary, fixture, json_lines};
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

/// Checks whole inputs, each in its own folder, against what their reports must hold.
fn score(suite: &Path) {
    for scenario in json_lines(suite) {
        let list = |name: &str| scenario[name].as_array().into_iter().flatten().map(|item| item.as_str().unwrap());
        let pairs = |name: &str| scenario[name].as_object().into_iter().flatten();
        let (folder, id) = (suite.with_file_name(scenario["folder"].as_str().unwrap_or(".")), &scenario["id"]);
        let output =
            binary().args(["check", "--format", "json"]).args(list("args")).current_dir(folder).output().unwrap();
        let json = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{id}: {}", String::from_utf8_lossy(&output.stderr)));
        let report = Checked { status: output.status.code().unwrap(), json };

        list("has").for_each(|code| assert!(report.has(code), "{id} lacks {code}"));
        list("lacks").for_each(|code| assert!(!report.has(code), "{id} has {code}"));
        let fields = [
            ("exit", &json!(report.status)),
            ("status", &report.json["status"]),
            ("trainable", &report.json["parameters"]["trainable"]),
        ];
        for (name, got) in fields.into_iter().filter(|(name, _)| !scenario[name].is_null()) {
            assert_eq!(got, &scenario[name], "{name} of {id}");
        }
        if let Some(gib) = scenario["weights_gib"].as_f64() {
            assert!((report.json["memory"]["weights"].as_f64().unwrap() / 2f64.powi(30) - gib).abs() <= 0.005, "{id}");
        }
        pairs("assumes").for_each(|(name, value)| assert_eq!(&report.assumption(name)["value"], value, "{id}"));
        pairs("shards").for_each(|(path, shape)| assert_eq!(&report.variable(path)["shard_shape"], shape, "{id}"));
        let said = json!([report.json["findings"], report.json["variables"]]).to_string().to_lowercase();
        list("mentions").for_each(|word| assert!(said.contains(&word.to_lowercase()), "{id} does not say {word}"));
    }
}

#[test]
fn scenarios() {
    score(fixture("truth/scenarios/scenarios.jsonl").as_ref());
}

/// Small inputs modelled on real use. Their expectations are model-labelled.
#[test]
fn field_cases() {
    entries(fixture("truth/field"), "", ".jsonl").iter().for_each(|suite| score(suite));
}
