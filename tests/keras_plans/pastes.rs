//! One plan, as it arrives from notebooks, blogs, terminals and Windows.

use serde_json::json;

use crate::common::{Scratch, refusal};
use crate::{HEAD, assert_splits_query, on_tiny, tiny_gemma, with_map};

fn plan() -> String {
    format!(
        "{HEAD}for name in [\"query\"]:\n    rules[f\".*{{name}}/kernel\"] = (\n        \"model\",  # heads\n        None,\n    )\n"
    )
}

fn each_line(change: impl Fn(&str) -> String) -> String {
    plan().lines().map(|line| change(line) + "\n").collect()
}

pub fn notebook(cells: &[&str]) -> String {
    let cell = |source: &&str| json!({"cell_type": "code", "metadata": {}, "outputs": [{"output_type": "stream", "text": ["é\n"]}], "source": source.split_inclusive('\n').collect::<Vec<_>>()});
    let title = json!({"cell_type": "markdown", "source": "rules['.*'] = ('wrong',)"});
    serde_json::to_string_pretty(
        &json!({"cells": ([title].into_iter().chain(cells.iter().map(cell)).collect::<Vec<_>>()), "nbformat": 4}),
    )
    .unwrap()
}

#[test]
fn every_form_gives_the_same_placement() {
    let mut open = false;
    let curly: String = plan()
        .chars()
        .map(|c| {
            if c == '"' {
                open = !open;
                if open { '“' } else { '”' }
            } else {
                c
            }
        })
        .collect();
    let forms = [
        plan().replace('\n', "\r\n"),
        plan().replace('\n', "\r"),
        plan().replace("    ", "\t"),
        plan().replace(' ', "\u{a0}"),
        format!("\u{feff}{}", plan()),
        curly,
        each_line(|line| format!("      {line}")),
        each_line(|line| format!("    {line}")).trim_start().to_owned(),
        each_line(|line| format!("{} {line}", if line.starts_with(' ') { "..." } else { ">>>" }))
            + ">>> mesh\n<DeviceMesh shape=(1, 8)>\n",
        each_line(|line| format!("{} {line}", if line.starts_with(' ') { "   ...:" } else { "In [3]:" }))
            + "Out[3]: Mesh('batch': 1)\n",
        format!(
            "# Guide\n\nIt's a mesh (1x8.\n\n```bash\npip install keras\n```\n\n```python\n{}```\n\n```\nEpoch 1/2\n  warnings.warn(\"unusable:\"\n```\n",
            plan()
        ),
        format!(
            "!pip install keras \\\n  jax\n%env A=1\nfiles = !ls\nNow let's build the mesh (see above):\n{}Epoch 1/2\nnormalizer.cc(51) LOG(INFO) map is empty.\n3/3 ━━━ 5s - loss: 0.1\nif you want a layout map, read on\n",
            plan()
        ),
        format!("\"\"\"\n```python\nrules['.*'] = ('wrong',)\n```\n\"\"\"\n{}", plan()),
        notebook(&["%%bash\nls (", "!pip install keras", &plan(), "%%time\nprint(mesh)"]),
    ];
    for form in forms {
        let report = on_tiny(&form, &[]);
        assert_splits_query(&report, &form);
        assert!(report.list("findings").is_empty(), "{form}\n{:#}", report.json["findings"]);
    }
}

#[test]
fn powershell_and_windows_encodings_are_read() {
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(plan().encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, [b"# caf\xe9\n", plan().as_bytes()].concat()] {
        let scratch = Scratch::new(&[]);
        scratch.write("plan.py", bytes);
        assert_splits_query(&scratch.check(&["plan.py", "--model", &tiny_gemma()]), "");
    }
}

#[test]
fn json_may_have_comments_trailing_commas_and_curly_quotes() {
    for rules in
        ["// plan\n{\".*query\\/kernel\": [\"model\", null,], /* heads */}", "{“.*query/kernel”:\u{a0}[“model”]}"]
    {
        assert_splits_query(&on_tiny(rules, &["--mesh", "model=8"]), rules);
    }
    let printed = std::fs::read_to_string(tiny_gemma())
        .unwrap()
        .replace('"', "'")
        .replace("null", "None")
        .replace("true", "True")
        .replace("false", "False");
    assert_splits_query(&crate::check(&[("plan.py", &plan()), ("config.txt", &printed)], &[]), "");
}

#[test]
fn a_half_typed_rule_hides_no_other() {
    let report = with_map("rules['.*scale'] = ('model',\nrules['.*key/kernel'] = ('model',)", &[]);
    assert_eq!(report.codes("error"), ["indivisible", "syntax-error"]);
    assert_eq!(report.finding("syntax-error")["location"]["line"], 5);

    let report = on_tiny("{\".*key/kernel\": [\"model\"],\n \".*scale\": [\"mod", &["--mesh", "model=8"]);
    assert_eq!(report.codes("error"), ["indivisible", "syntax-error"]);
}

#[test]
fn a_bad_cell_that_has_nothing_to_do_with_the_plan_is_a_warning() {
    let report = on_tiny(&notebook(&["plt.plot(losses", &plan()]), &[]);
    assert_splits_query(&report, "");
    assert_eq!(report.codes("warning"), ["syntax-error"]);
}

#[test]
fn findings_point_at_cell_and_line() {
    let report = on_tiny(&notebook(&[HEAD, "# KV\nrules['.*key/kernel'] = ('model',)"]), &[]);
    let location = &report.finding("indivisible")["location"];
    assert_eq!((&location["cell"], &location["line"]), (&json!(3), &json!(2)));
}

#[test]
fn pip_lines_pin_versions() {
    for (line, version) in [
        ("!pip install -q \"keras==3.13.2\"", "3.13.2"),
        ("%pip install 'keras[jax]>=3.0,<3.14'", "3.13.0"),
        ("pip install Keras~=3.5.0", "3.5.0"),
        ("!pip install -U keras>=3", "3.16.0"),
        ("!pip install keras==3.3.3\n!pip install -qU keras", "3.16.0"),
        ("# !pip install keras==3.3.3", "3.16.0"),
    ] {
        assert_eq!(with_map(line, &[]).assumption("keras")["value"], version, "{line}");
    }
}

#[test]
fn a_traceback_below_the_code_is_read_as_a_log() {
    let log = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    x = f(\nValueError: Invalid axis names for Layout. Valid axis names: {'batch', 'model'}, Got {'tp'}";
    assert_eq!(on_tiny(&format!("{}{log}", plan()), &[]).codes("error"), ["unknown-axis"]);
}

#[test]
fn input_of_the_wrong_kind_is_named() {
    let config = std::fs::read_to_string(tiny_gemma()).unwrap();
    for (text, message) in [
        (" \n", "is empty"),
        ("\u{1}\0\u{2}PNG", "binary file"),
        ("Dear diary, nothing happened today.", "not a plan"),
        (r#"{"name": "left-pad", "version": "1.0"}"#, "starts with `'name'`"),
        (&config[..300], "ends before its brackets are closed"),
        (&notebook(&[HEAD])[..200], "damaged or cut off"),
    ] {
        let said = refusal(&[("input", text)], &[]);
        assert!(said.contains(message), "{text}: {said}");
    }
    assert!(refusal(&[("a.json", &config), ("b.json", &config)], &[]).contains("both models"));
    assert_eq!(crate::check(&[("a.py", "print('hello')")], &[]).codes("error"), ["needs-input"]);
}
