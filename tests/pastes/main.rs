//! Texts that hold several things at once, and what is said of the parts that are not used.

#[path = "../common/mod.rs"]
mod common;
mod formats;
#[path = "../listings/forms.rs"]
mod forms;
mod shell;
mod together;
mod unused;

use common::{Checked, fixture};

const MESH: [&str; 2] = ["--mesh", "batch=1,model=2"];
const RULE: &str = "layout_map[\".*dense/kernel\"] = (\"model\", None)\n";
const LISTING: &str = "block/dense/kernel (8, 4)\nblock/dense/bias (4,)\n";

fn paste(text: &str, options: &[&str]) -> Checked {
    common::check(&[("paste", text)], options)
}

fn recorded(path: &str) -> String {
    std::fs::read_to_string(fixture(&format!("truth/{path}"))).unwrap()
}

/// What is said of the text that was not used.
fn notes(report: &Checked) -> Vec<&str> {
    let all = report.list("unchecked").iter().filter_map(|item| item["what"].as_str());
    all.filter(|what| what.contains(" of `")).collect()
}
