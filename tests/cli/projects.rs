//! `shardlens.toml`, `[tool.shardlens]` and `--strict`.

use serde_json::Value;

use super::{MODEL, PLAN, broken_plan, check, folder};
use crate::common::{self, Scratch};

const DEAD: &str = "layout_map['.*absent/kernel'] = (None, 'model')";

const PROJECT: &str = r#"
model = "models/small.txt"
devices = 8

[runs.sound]
files = ["plans/sound.py"]

[runs.broken]
files = "plans/b*.py"
pin = { keras = "3.13.2" }
"#;

fn project(name: &str, text: &str) -> Scratch {
    let files = [("models/small.txt", MODEL), ("plans/sound.py", PLAN), ("plans/broken.py", &broken_plan())];
    Scratch::new(&[&files[..], &[(name, text)]].concat())
}

fn with_dead_rule(comment: &str) -> String {
    PLAN.replace("keras.distribution.set_d", &format!("{DEAD}{comment}\nkeras.distribution.set_d"))
}

fn statuses(json: &Value) -> Vec<(&str, &str)> {
    let runs = json["runs"].as_array().unwrap().iter();
    runs.map(|run| (run["name"].as_str().unwrap(), run["status"].as_str().unwrap_or("refused"))).collect()
}

#[test]
fn a_bare_check_checks_every_run_however_the_file_was_saved() {
    let in_pyproject =
        format!("[project]\nname = 'x'\n[tool.shardlens]{}", PROJECT.replace("[runs", "[tool.shardlens.runs"));
    let from_windows = format!("\u{feff}{}", PROJECT.replace('\n', "\r\n"));
    for (name, text) in
        [("shardlens.toml", PROJECT), ("pyproject.toml", &in_pyproject), ("shardlens.toml", &from_windows)]
    {
        let scratch = project(name, text);
        let report = scratch.check(&[]);
        assert_eq!((report.status, statuses(&report.json)), (1, vec![("sound", "passed"), ("broken", "failed")]));
        assert_eq!(report.json["status"], "failed");
        assert!(scratch.run(&["check"]).stdout.ends_with("Checked 2 runs: 1 passed and 1 failed (`broken`).\n"));
    }
}

#[test]
fn the_project_is_found_from_a_folder_below_and_from_a_file_elsewhere() {
    let scratch = project("shardlens.toml", PROJECT);
    scratch.write("plans/pyproject.toml", "[project]\nname = 'not ours, and not even TOML");
    let from = |folder: &std::path::Path, arguments: &[&str]| {
        let output = common::binary().arg("check").args(arguments).current_dir(folder).output().unwrap();
        String::from_utf8(output.stdout).unwrap() + &String::from_utf8(output.stderr).unwrap()
    };
    let text = from(&scratch.path("plans"), &["--format=concise"]);
    assert!(text.starts_with("../plans/broken.py:5:") && text.contains("(in the run `broken`)"), "{text}");
    let (elsewhere, sound) = (Scratch::new(&[]), scratch.path("plans/sound.py"));
    assert!(from(&elsewhere.path(""), &[sound.to_str().unwrap()]).starts_with("No errors found."));
    assert!(from(&elsewhere.path(""), &[sound.to_str().unwrap(), "--isolated"]).contains("needs-input"));
    let config = scratch.path("shardlens.toml");
    assert!(from(&elsewhere.path(""), &["--config", config.to_str().unwrap()]).contains("Checked 2 runs"));
}

#[test]
fn the_command_line_outranks_a_run_which_outranks_the_defaults() {
    let text = "model = 'gemma_2b_en'\nlora_rank = 2\nbatch-size = 2\nsequence-length = 64\ncheckpointing = true\n\
                [runs.one]\nlora-rank = 4\nbatch-size = 4\nlora-targets = ['query', 'key']";
    let report = Scratch::new(&[("shardlens.toml", text)]).check(&["--run", "one", "--batch-size", "8"]);
    let value = |name| report.assumption(name)["value"].as_str().unwrap();
    assert_eq!(["lora_rank", "batch_size", "sequence_length", "checkpointing"].map(value), ["4", "8", "64", "true"]);
    report.variable("decoder_block_0/attention/key/lora_kernel_a");
}

#[test]
fn other_commands_take_a_run_and_fixes_reach_every_run() {
    let scratch = project("shardlens.toml", PROJECT);
    let unsure = scratch.run(&["suggest"]);
    assert!(unsure.status == 2 && unsure.stderr.contains("choose `sound` or `broken` with `--run`"), "{unsure:?}");
    assert_eq!(scratch.run(&["suggest", "--run", "sound"]).status, 0);
    assert!(scratch.run(&["check", "--run", "sond"]).stderr.contains("no run `sond`; it has `sound` and `broken`"));
    assert_eq!(scratch.run(&["check", "--fix"]).status, 0);
    assert_eq!(scratch.read("plans/broken.py"), PLAN);
}

#[test]
fn a_run_that_cannot_be_read_fails_and_the_others_are_checked() {
    let scratch = project("shardlens.toml", &format!("{PROJECT}[runs.gone]\nfiles = ['*.ipynb']"));
    let run = scratch.run(&["check", "--format=json"]);
    let json = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(
        (run.status, statuses(&json)),
        (2, vec![("sound", "passed"), ("broken", "failed"), ("gone", "refused")])
    );
    assert!(run.stderr.contains("the run `gone` could not be checked: the pattern `*.ipynb` matches no file"));
}

#[test]
fn the_manuals_example_is_read() {
    let page = include_str!("../../docs/teams.md");
    let example = page.split_once("\"shardlens.toml\"\n").unwrap().1.split_once("```").unwrap().0;
    let notebook =
        serde_json::json!({"cells": [{"cell_type": "code", "source": include_str!("../packaging/gemma.py")}]});
    let report = Scratch::new(&[("shardlens.toml", example), ("notebooks/gemma.ipynb", &notebook.to_string())]);
    let report = report.check(&["--run", "gemma"]);
    assert_eq!(report.assumption("keras")["value"], "3.13.2");
    assert_eq!(report.assumption("accelerator")["value"], "v5e-8");
}

#[test]
fn a_mistake_in_the_file_is_named() {
    for (text, said) in [
        ("acelerator = 't4'", "shardlens.toml: there is no key `acelerator` here; did you mean `accelerator`"),
        ("[run.a]\nfiles = ['plan.py']", "did you mean `runs`"),
        ("[[runs]]\nname = 'a'", "as in `[runs.train]`"),
        ("[runs.a]\ndevices = 8", "the run `a`: it has neither `files` nor a `model`"),
        ("[runs.a]\ndevices = 'many'", "the run `a`: "),
        ("strict = 'true'", "`strict` must be true or false"),
        ("pin = { keras = 3.10 }", "text in quotes"),
        ("ignore = ['dead-rul']", "did you mean `dead-rule`"),
        ("devices = 8\naccelerator = t4", "line 2 is not valid TOML"),
    ] {
        let scratch = folder(PLAN);
        scratch.write("shardlens.toml", text);
        let run = check(&scratch, &[]);
        assert!(run.status == 2 && run.stderr.contains(said), "{text}: {}", run.stderr);
    }
}

#[test]
fn an_ignore_is_unused_only_if_no_run_needs_it() {
    let runs = "devices = 8\nignore = ['indivisible']\n[runs.a]\nfiles = ['plan.py']\nmodel = 'model.txt'\n\
                [runs.b]\nfiles = ['plan.py']\nmodel = 'other.txt'";
    let scratch = folder(&with_dead_rule("  # shardlens: ignore[dead-rule, head-split]"));
    scratch.write("shardlens.toml", runs);
    scratch.write("other.txt", format!("{MODEL}block_0/absent/kernel (16, 64)\n"));
    let text = scratch.run(&["check", "--format=concise"]).stdout;
    let said = |code: &str| text.lines().filter(|line| line.contains("unused-ignore") && line.contains(code)).count();
    assert_eq!(["dead-rule", "head-split", "indivisible"].map(said), [0, 1, 1], "{text}");
    assert!(!scratch.run(&["check", "--run=a"]).stdout.contains("indivisible"));
}

#[test]
fn strict_fails_on_a_warning_and_on_an_incomplete_verdict_but_not_on_a_note() {
    let unknown = format!("{PLAN}import tricks\ntricks.change(layout_map)\n");
    for (plan, more, status) in [
        (PLAN, &[][..], 0),
        (PLAN, &["--ignore=dead-rule"], 0),
        (&with_dead_rule(""), &[], 1),
        (&with_dead_rule(""), &["--ignore=dead-rule"], 0),
        (&with_dead_rule("  # shardlens: ignore[dead-rule]"), &[], 0),
        (&unknown, &["--ignore=needs-input"], 1),
    ] {
        let scratch = folder(plan);
        assert_eq!(check(&scratch, more).status, 0, "{plan}");
        assert_eq!(check(&scratch, &[more, &["--strict"]].concat()).status, status, "{plan}");
        scratch.write("shardlens.toml", "strict = true");
        assert_eq!(check(&scratch, more).status, status, "{plan}");
    }
}
