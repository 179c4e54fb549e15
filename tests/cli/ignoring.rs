//! Comments and options that silence findings.

use super::{MODEL, OPTIONS, PLAN, check, folder};
use crate::common::{self, Checked};

const DEAD: &str = r#"layout_map[".*absent/kernel"] = (None, "model")"#;

/// The plan with these lines before it is set.
fn plan_with(lines: &str) -> String {
    PLAN.replace("keras.distribution.set_d", &format!("{lines}\nkeras.distribution.set_d"))
}

fn checked(plan: &str, more: &[&str]) -> Checked {
    folder(plan).check(&[&["plan.py"], &OPTIONS[..], more].concat())
}

fn codes<'a>(report: &'a Checked, list: &str) -> Vec<&'a str> {
    report.list(list).iter().filter_map(|finding| finding["code"].as_str()).collect()
}

#[test]
fn a_comment_silences_the_finding_of_its_line() {
    let long = "layout_map[\".*absent/kernel\"] = (\n    None, \"model\"\n)";
    for lines in [
        format!("{DEAD}  # shardlens: ignore[dead-rule]"),
        format!("{DEAD}#shardlens:ignore [Dead_Rule] kept for the next model"),
        format!("{DEAD}  # noqa: E501  # shardlens: ignore[dead-rule]  # type: ignore"),
        format!("# shardlens: ignore[dead-rule]\n# Kept for the next model.\n\n{DEAD}"),
        format!("{long}  # shardlens: ignore[dead-rule]"),
        format!("# shardlens: ignore[dead-rule]\n{long}"),
        format!("{DEAD}\n# shardlens: ignore-file[dead-rule]"),
    ] {
        for plan in [plan_with(&lines), plan_with(&lines).replace('\n', "\r\n")] {
            let report = checked(&plan, &[]);
            assert_eq!((codes(&report, "findings"), codes(&report, "ignored")), (vec![], vec!["dead-rule"]), "{lines}");
            assert_eq!(report.json["verdict"], "No errors found. 1 finding was ignored.");
        }
    }
}

#[test]
fn a_comment_elsewhere_or_in_a_string_silences_nothing() {
    let in_string = checked(&plan_with(&format!("{DEAD}; note = '# shardlens: ignore[dead-rule]'")), &[]);
    assert_eq!(codes(&in_string, "findings"), ["dead-rule"]);
    let elsewhere = checked(&plan_with(&format!("x = 1  # shardlens: ignore[dead-rule]\n{DEAD}")), &[]);
    assert_eq!(codes(&elsewhere, "findings"), ["unused-ignore", "dead-rule"]);
    assert_eq!(elsewhere.finding("unused-ignore")["related"][0]["location"]["line"], 7);
    let rules = "rules = {\n  '.*a/x': (None,),  # shardlens: ignore[dead-rule]\n  '.*b/x': (None,),\n}\n\
                 for key, spec in rules.items():\n    layout_map[key] = spec";
    let one_of_two = checked(&plan_with(rules), &[]);
    assert_eq!((codes(&one_of_two, "findings").len(), codes(&one_of_two, "ignored").len()), (1, 1));
}

#[test]
fn an_ignore_that_silences_nothing_is_reported() {
    for (comment, said, column) in [
        ("ignore[dead-rule, indivisible]", "`indivisible`, which is not reported here", 81),
        ("ignore[dead-rule, indivisble]", "no finding has the code `indivisble`", 81),
        ("ignore", "names no code", 50),
        ("ignore[dead-rule", "names no code", 50),
    ] {
        let report = checked(&plan_with(&format!("{DEAD}  # shardlens: {comment}")), &[]);
        let finding = report.finding("unused-ignore");
        assert!(report.message("unused-ignore").contains(said), "{finding}");
        assert_eq!((&finding["severity"], &finding["location"]["column"]), (&"warning".into(), &column.into()));
    }
    let option = checked(PLAN, &["--ignore", "dead-rule"]);
    assert_eq!(option.codes("note"), ["unused-ignore"]);
    let both = checked(&plan_with("x = 1  # shardlens: ignore[dead-rule, unused-ignore]"), &[]);
    assert_eq!((codes(&both, "findings"), codes(&both, "ignored")), (vec![], vec!["unused-ignore"]));
}

#[test]
fn an_ignore_is_not_called_unused_while_its_finding_may_yet_occur() {
    let report = common::check(&[("plan.py", &plan_with(&format!("{DEAD}  # shardlens: ignore[dead-rule]")))], &[]);
    assert_eq!(codes(&report, "findings"), ["needs-input"]);
}

#[test]
fn the_option_silences_errors_too_and_refuses_an_unknown_code() {
    let plan = plan_with(DEAD).replace("(1, 8)", "(1, 3)");
    let arguments = ["plan.py", "--model", "model.txt", "--ignore", "indivisible,dead-rule"];
    let report = folder(&plan).check(&arguments);
    assert_eq!((report.status, codes(&report, "ignored")), (0, vec!["indivisible", "dead-rule"]));
    assert_eq!(report.json["verdict"], "No errors found. 1 error was ignored. 1 other finding was ignored.");
    let refused = check(&folder(PLAN), &["--ignore", "dead-rul"]);
    assert!(refused.status == 2 && refused.stderr.contains("did you mean `dead-rule`"), "{refused:?}");
}

#[test]
fn to_silence_a_request_for_input_does_not_pass_the_check() {
    let report = common::check(&[("plan.py", PLAN)], &["--ignore", "needs-input"]);
    assert_eq!((report.status, &report.json["status"]), (0, &"incomplete".into()));
}

#[test]
fn yaml_shell_and_notebooks_take_the_comment() {
    let recipe = include_str!("../../static/examples/qwen_lora_sft.yaml");
    let config = ("ds_z3.json", include_str!("../../static/examples/ds_z3.json"));
    let commented = recipe.replace("bit: 8", "bit: 8  # shardlens: ignore[invalid-config]");
    for (text, list) in [(recipe, "findings"), (&commented, "ignored")] {
        let report = common::check(&[("run.yaml", text), config], &[]);
        assert_eq!(codes(&report, list), ["invalid-config"]);
    }
    let serve = "vllm serve Qwen/Qwen2.5-7B \\\n  --tensor-parallel-size 8 \\\n  --port 80";
    let failing = common::check(&[("serve.sh", serve)], &[]);
    let comment = format!("# shardlens: ignore[{}]", failing.codes("error")[0]);
    for text in [format!("{serve}  {comment}\n"), format!("#!/bin/bash\n{comment}\n{serve}\n")] {
        assert_eq!(codes(&common::check(&[("serve.sh", &text)], &[]), "findings"), [""; 0], "{text}");
    }
    let cell = |source: &str| serde_json::json!({"cell_type": "code", "source": source});
    let cells = [cell("x = 1"), cell(&plan_with(&format!("{DEAD}  # shardlens: ignore[dead-rule]")))];
    let notebook = serde_json::json!({"cells": cells}).to_string();
    let report = common::Scratch::new(&[("n.ipynb", &notebook), ("model.txt", MODEL)]);
    assert_eq!(codes(&report.check(&[&["n.ipynb"], &OPTIONS[..]].concat()), "ignored"), ["dead-rule"]);
}

#[test]
fn fixes_leave_what_is_ignored_and_the_planner_ignores_nothing() {
    let plan = super::broken_plan().replace("# by columns", "# shardlens: ignore[invalid-layout]");
    let scratch = folder(&plan);
    assert_eq!(check(&scratch, &["--fix", "--unsafe-fixes"]).status, 0);
    assert_eq!(scratch.read("plan.py"), plan);
    let suggest = |more: &[&str]| {
        let run = scratch.run(&[&["suggest", "--model", "gemma_7b_en", "--accelerator", "8GB"], more].concat());
        (run.status, run.stdout, run.stderr)
    };
    assert_eq!(suggest(&["--devices", "1", "--ignore", "out-of-memory,indivisible"]), suggest(&["--devices", "1"]));
}

#[test]
fn the_reason_in_a_comment_and_the_secrets_of_an_ignored_finding_stay_private() {
    let plan = plan_with(&format!("{DEAD}  # shardlens: ignore[dead-rule, indivisible] ask swordfish"));
    for format in ["json", "markdown", "html"] {
        let run = check(&folder(&plan), &["--format", format]);
        assert!(run.stdout.contains("unused-ignore") && !run.stdout.contains("swordfish"), "{}", run.stdout);
    }
}
