//! What is passed on holds only the text that the verdict rests on.
//!
//! The secrets of `secrets.json` start with `plum` and look like any other word, so no pattern can catch them.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::common::{Checked, Scratch, binary, fixture};
use crate::{MODEL, PLAN, render};

const FORMATS: [&str; 4] = ["--format=text", "--format=html", "--format=markdown", "--format=json"];

/// Each case as a playground's state, with the code that it gives.
fn cases() -> Vec<(Value, String)> {
    let cases: Vec<Value> = serde_json::from_slice(&fs::read(fixture("reports/secrets.json")).unwrap()).unwrap();
    let file = |(name, lines): (&String, &Value)| {
        let lines: Vec<String> = serde_json::from_value(lines.clone()).unwrap();
        json!({"name": name, "text": lines.join("\n") + "\n"})
    };
    let case = |case: &Value| {
        let files: Vec<_> = case["files"].as_object().unwrap().iter().map(file).collect();
        (json!({"version": 1, "files": files, "options": case["options"]}), text(&case["code"]).to_owned())
    };
    cases.iter().map(case).chain([(notebook(), "indivisible".to_owned())]).collect()
}

fn notebook() -> Value {
    let error = "ValueError: the mesh of 'plumsaved' is not known to door=plumoutput";
    let outputs = json!([
        {"output_type": "stream", "text": ["plumprinted"]},
        {"output_type": "error", "ename": "ValueError", "evalue": &error[12..], "traceback": [error]},
    ]);
    let cells = json!([
        {"cell_type": "markdown", "source": "Log in with plumprose."},
        {"cell_type": "code", "source": "%%bash\nservice login plumbash", "outputs": []},
        {"cell_type": "code", "source": "notes = '''plumopen", "outputs": []},
        {"cell_type": "code", "source": PLAN.replace("None)\n", "None)  # plumcell\n"), "outputs": outputs},
    ]);
    let notebook = json!({"nbformat": 4, "metadata": {"by": "plummeta"}, "cells": cells});
    let files = json!([{"name": "tune.ipynb", "text": notebook.to_string()}, {"name": "model.txt", "text": MODEL}]);
    json!({"version": 1, "files": files, "options": {}})
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// What `check` prints for a state.
fn check(state: &Value, flags: &[&str]) -> String {
    let files = state["files"].as_array().unwrap().iter();
    let files: Vec<_> = files.map(|file| (text(&file["name"]), text(&file["text"]))).collect();
    let options = state["options"].as_object().unwrap().iter();
    let options = options.flat_map(|(name, values)| text(values).split(';').map(move |one| format!("--{name}={one}")));
    let arguments: Vec<_> = files.iter().map(|(name, _)| (*name).to_owned()).chain(options).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let run = Scratch::new(&files).run(&[&["check"], flags, &arguments].concat());
    assert!(run.status < 2, "{}", run.stderr);
    run.stdout + &run.stderr
}

fn report(state: &Value) -> Checked {
    Checked { status: 0, json: serde_json::from_str(&check(state, &["--format=json"])).unwrap() }
}

fn conceal(state: &Value) -> Value {
    let scratch = Scratch::new(&[("state.json", &state.to_string())]);
    let output = binary().arg("conceal").stdin(File::open(scratch.path("state.json")).unwrap()).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn assert_clean(output: &str) {
    assert!(!output.to_lowercase().contains("plum"), "{output}");
}

#[test]
fn no_report_holds_a_secret() {
    for (state, code) in cases() {
        for format in FORMATS {
            let output = check(&state, &[format]);
            assert!(output.contains(&code), "no {code} in {output}");
            assert_clean(&output);
        }
    }
}

#[test]
fn a_widget_holds_no_secret_and_gives_the_same_verdict() {
    for (state, code) in cases() {
        let concealed = conceal(&state);
        assert!(concealed.is_object(), "nothing stands for {state}");
        assert_clean(&concealed.to_string());
        let (before, after) = (report(&state), report(&concealed));
        assert!(after.has(&code));
        for field in ["verdict", "variables", "memory"] {
            assert_eq!(before.json[field], after.json[field], "{concealed:#}");
        }
    }
}

#[test]
fn a_state_that_cannot_do_without_a_known_kind_of_secret_is_withheld() {
    let files =
        json!([{"name": "plan.py", "text": PLAN.replace("bais", &"0f1e".repeat(8))}, {"name": "m", "text": MODEL}]);
    assert_eq!(conceal(&json!({"version": 1, "files": files, "options": {}})), Value::Null);
}

#[test]
fn underlines_and_columns_stay_true_beside_a_blank() {
    let plan = PLAN.replace("layout_map[\"emb", "x = 'é plum'; layout_map[\"emb").replace("None)\n", "None)  # plum\n");
    let expected = r#"
 --> plan.py:6:15
  |
6 | x = 'REDACTED'; layout_map["embedding/embeddings"] = ("model", None)  # REDACTED
  |                 ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
"#;
    let output = render(&plan, MODEL, &[]);
    assert!(output.contains(expected), "{output}");
    assert!(output.contains(r#"6 + x = 'REDACTED'; layout_map["embedding/embeddings"] = (None, "model")  # REDACTED"#));
    let page = render(&plan, MODEL, &["--format=html"]);
    assert!(page.contains("REDACTED&#39;; <mark>layout_map[") && page.contains("None)</mark>  # REDACTED"), "{page}");
}

#[test]
fn a_string_that_decides_the_verdict_is_shown() {
    let plan = PLAN.replace("= (\"model\", None)", "= {'rows': ('model', None), 'plum': ()}['rows']");
    let output = render(&plan, MODEL, &[]);
    assert!(output.contains("{'rows': ('model', None), 'REDACTED': ()}['rows']"), "{output}");
}

#[test]
fn the_patterns_catch_a_token_that_is_needed_even_where_its_line_is_clipped() {
    let token = format!("hf_{}", "Ab".repeat(17));
    for padding in [0, 200, 202, 204, 210] {
        let rule = format!("n = len('{token}');{}layout_map[\"emb", " ".repeat(padding));
        let plan = PLAN.replace("layout_map[\"emb", &rule).replace("\", None)", "\", None)[:n - 35]");
        for format in FORMATS {
            let output = render(&plan, MODEL, &[format]);
            assert!(output.contains("indivisible") && !output.contains("AbAb"), "{output}");
        }
    }
}

#[test]
fn a_diff_stays_a_true_patch() {
    let patch = render(&PLAN.replace("None)\n", "None)  # plum\n"), MODEL, &["--diff", "--unsafe-fixes"]);
    assert!(patch.contains("+layout_map[\"embedding/embeddings\"] = (None, \"model\")  # plum\n"), "{patch}");
}

#[test]
fn what_remains_after_fixing_holds_no_secret() {
    let output = render(&PLAN.replace("None)\n", "None)  # plum\n"), MODEL, &["--fix"]);
    assert!(output.contains("None)  # REDACTED"), "{output}");
}

#[test]
fn json_never_has_an_edit_that_would_write_a_blank() {
    let fix = |folder: &str| {
        let script = format!(
            "model = AutoModel.from_pretrained('gpt2')\nsteps = 3\nTrainingArguments('{folder}', deepspeed='zero.json')\n"
        );
        let zero = r#"{"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 3}}"#;
        crate::common::check(&[("train.py", &script), ("zero.json", zero)], &[]).finding("load-before-zero")["fixes"][0]
            .clone()
    };
    assert!(fix("runs/first")["edits"].to_string().contains("runs/first"));
    let secret = fix(&format!("hf_{}", "aB3d".repeat(9)));
    assert_eq!((&secret["withheld"], &secret["edits"]), (&json!(true), &json!([])));
}
