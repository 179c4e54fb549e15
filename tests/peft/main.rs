//! PEFT's LoRA, held to what PEFT did. `record.py` remakes the recording.

#[path = "../common/mod.rs"]
mod common;
mod scripts;

use std::path::PathBuf;

use common::{Checked, fixture, json_lines};
use serde_json::Value;

fn elements(variable: &Value) -> u64 {
    variable["shape"].as_array().unwrap().iter().map(|size| size.as_u64().unwrap()).product()
}

/// Trainable and all parameters, as `print_trainable_parameters()` counts them.
fn totals(report: &Checked) -> [u64; 2] {
    let variables = || report.list("variables").iter();
    [variables().filter(|variable| variable["trainable"] == true).map(elements).sum(), variables().map(elements).sum()]
}

/// The variables that PEFT added, moved or left trainable, as the recording writes them.
fn changed(report: &Checked) -> Vec<String> {
    let describe = |(index, variable): (usize, &Value)| {
        let path = variable["path"].as_str()?.strip_prefix("base_model.model.")?;
        let is_trainable = variable["trainable"] == true;
        let is_moved =
            [".base_layer.", ".original_module.", ".modules_to_save."].iter().any(|part| path.contains(part));
        let shape = variable["shape"].to_string().replace(['[', ']'], "");
        let flag = if is_trainable { " trainable" } else { "" };
        (is_trainable || is_moved)
            .then(|| format!("{index} {path} {shape} {}{flag}", variable["dtype"].as_str().unwrap()))
    };
    report.list("variables").iter().enumerate().filter_map(describe).collect()
}

/// An error up to where it shows a set, whose order varies, or a module's whole text.
fn opening(error: &str) -> &str {
    error.trim_start_matches("re.").split(['{', '(']).next().unwrap()
}

fn difference(case: &Value) -> Option<String> {
    let model = fixture(&format!("truth/torch/{}", case["model"].as_str().unwrap()));
    let report = common::check(&[("adapter_config.json", &case["adapter"].to_string())], &["--model", &model]);
    let error = report.list("findings").iter().find(|finding| finding["severity"] == "error");
    let raised = error.map(|finding| finding["raises"].as_str().unwrap_or("an error of our own"));
    match (raised, case["raises"].as_str()) {
        (Some(got), Some(wanted)) if opening(wanted).starts_with(opening(got)) => return None,
        (None, None) => {}
        (got, wanted) => return Some(format!("raised {got:?}, wanted {wanted:?}")),
    }
    let (got, wanted) = (changed(&report), serde_json::from_value::<Vec<String>>(case["changed"].clone()).unwrap());
    if let Some(at) = (0..got.len().max(wanted.len())).find(|at| got.get(*at) != wanted.get(*at)) {
        return Some(format!("got {:?}, wanted {:?}", got.get(at), wanted.get(at)));
    }
    let totals = Value::from(totals(&report).to_vec());
    (totals != case["totals"]).then(|| format!("totals {totals}, wanted {}", case["totals"]))
}

/// `PEFT_RECORDING` may name a recording of random configs instead.
#[test]
fn names_shapes_order_totals_and_refusals_are_pefts() {
    let path = std::env::var_os("PEFT_RECORDING").map_or_else(|| fixture("peft/recorded.jsonl").into(), PathBuf::from);
    let cases = json_lines(path);
    let describe = |case: &Value| Some(format!("{} {}: {}", case["model"], case["adapter"], difference(case)?));
    let wrong: Vec<_> = cases.iter().filter_map(describe).collect();
    assert!(cases.len() > 100);
    assert!(wrong.is_empty(), "{} of {} differ:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
}
