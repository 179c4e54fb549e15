//! Text that gives nothing to the verdict is pointed out by its lines.

use crate::common::Scratch;
use crate::{LISTING, MESH, RULE, notes, paste, recorded};

#[test]
fn lines_that_were_not_read_are_named() {
    for (text, place) in [
        (format!("My rules, with token hf_abc:\n{RULE}{LISTING}"), "line 1"),
        (format!("{RULE}{LISTING}\nIt is slow.\n\nWhy?\n"), "lines 5 to 7"),
        (
            format!("{LISTING}{RULE}lr: 0.1\n{RULE}data/images (60000, 784)\n").replacen(RULE, "x = 1\n", 1),
            "lines 4 and 6",
        ),
        (format!("{RULE}{{\"name\": \"left-pad\",\n \"private\": true}}\n{LISTING}"), "lines 2 to 3"),
        (format!("# Title\n```python\n{RULE}```\n```toml\n[tool]\n```\n```\n{LISTING}```\n"), "line 6"),
    ] {
        let report = paste(&text, &MESH);
        assert_eq!(report.list("variables").len(), 2, "{text}");
        let note = format!("{place} of `paste`, which could not be read as code, a config, a listing or a log");
        assert_eq!(notes(&report), [note], "{text}");
    }
}

#[test]
fn nothing_is_said_of_a_paste_that_was_read_whole() {
    let code = format!("!pip install keras\n\"\"\"A plan.\n\nIt is small.\n\"\"\"\n# Rules\n{RULE}");
    for text in [format!("{code}\n{LISTING}"), format!("```python\n{code}```\n```\n{LISTING}```\n")] {
        assert_eq!(notes(&paste(&text, &MESH)), [""; 0], "{text}");
    }
}

#[test]
fn a_model_that_loses_to_another_is_named() {
    let spare = ["the model at lines 2 to 3 of `paste`, since another model is given or loaded"];
    let config = recorded("keras/models/gemma_2b_2l.config.json");
    assert_eq!(notes(&paste(&format!("{RULE}{LISTING}{config}"), &MESH)), spare);
    assert_eq!(notes(&paste(&format!("{RULE}{LISTING}"), &[MESH[0], MESH[1], "--model", "gemma_2b_en"])), spare);
}

#[test]
fn rules_in_the_models_own_file_are_named() {
    let report = Scratch::new(&[("paste", &format!("{RULE}{LISTING}"))]).check(&["--model", "paste"]);
    assert_eq!(notes(&report), ["line 1 of `paste`, since only the model is read from that file"]);
}
