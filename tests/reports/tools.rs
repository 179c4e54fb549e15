//! The formats that other tools read: `concise`, `github` and `sarif`.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::common::{Scratch, fixture};
use crate::{MODEL, PLAN, notebook, render};

fn departures(sarif: &str) -> String {
    let scratch = Scratch::new(&[("report.sarif", sarif)]);
    let python = std::env::var("SHARDLENS_PYTHON").expect("run this through `scripts/test rust`, which has the schema");
    let arguments = [fixture("reports/sarif_schema.py").into(), scratch.path("report.sarif")];
    let output = Command::new(python).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The one run of a file that the schema accepts.
fn valid(sarif: &str) -> Value {
    assert_eq!(departures(sarif), "");
    serde_json::from_str::<Value>(sarif).unwrap()["runs"][0].take()
}

#[test]
fn concise() {
    let of = |plan: &str| render(plan, MODEL, &["--format", "concise"]);
    assert_snapshot!(of(PLAN) + &of(&notebook()));
}

#[test]
fn github() {
    let of = |plan: &str| render(plan, MODEL, &["--format", "github"]);
    assert_snapshot!(of(PLAN) + &of(&notebook()));
}

#[test]
fn a_name_or_a_key_cannot_start_a_line_or_a_command_of_its_own() {
    let (name, plan) = ("a,b:c%0A\n::stop-commands::x.py", PLAN.replace("bais", r"\n::error::forged 100%"));
    let scratch = Scratch::new(&[(name, &plan), ("model.txt", MODEL)]);
    for format in ["concise", "github"] {
        let text = scratch.run(&["check", name, "--model=model.txt", "--devices=8", "--format", format]).stdout;
        assert_eq!(text.lines().count(), 3, "{text}");
        assert_eq!(text.contains(r"file=a%2Cb%3Ac%250A\n%3A%3Astop-commands%3A%3Ax.py,"), format == "github", "{text}");
        assert_eq!(text.contains("forged 100%25"), format == "github", "{text}");
    }
}

#[test]
fn sarif_is_valid_and_its_fixes_can_be_applied() {
    let plan = PLAN.replace("layout_map[\"emb", "é = 1; layout_map[\"emb");
    let scratch = Scratch::new(&[("my plans/é.py", &plan), ("model.txt", MODEL)]);
    let check =
        |format| scratch.run(&["check", "./my plans/é.py", "--model=model.txt", "--devices=8", "--format", format]);
    let sarif = check("sarif");
    assert_eq!(sarif.status, 1);
    assert_ne!(departures(&sarif.stdout.replace("\"level\": \"error\"", "\"level\": \"fatal\"")), "");
    let run = valid(&sarif.stdout);
    let result = &run["results"][0];
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], "indivisible");
    let place = json!({
        "artifactLocation": {"uri": "my%20plans/%C3%A9.py"},
        "region": {"startLine": 6, "startColumn": 8, "endLine": 6, "endColumn": 60},
    });
    assert_eq!((&result["ruleId"], &result["locations"][0]["physicalLocation"]), (&"indivisible".into(), &place));

    let edit = &result["fixes"][0]["artifactChanges"][0]["replacements"][0];
    let at = |field: &str| edit["deletedRegion"][field].as_u64().unwrap() as usize - 1;
    let line: Vec<char> = plan.lines().nth(at("startLine")).unwrap().chars().collect();
    let old: String = line[at("startColumn")..at("endColumn")].iter().collect();
    scratch.write("my plans/é.py", plan.replace(&old, edit["insertedContent"]["text"].as_str().unwrap()));
    assert_eq!(check("concise").status, 0);
}

#[test]
fn sarif_is_valid_for_a_notebook_for_no_finding_and_for_what_was_not_checked() {
    let in_notebook = valid(&render(&notebook(), MODEL, &["--format", "sarif"]));
    let result = &in_notebook["results"][0];
    assert!(
        result["message"]["text"].as_str().unwrap().starts_with("cell 3, line 2: ") && result["fixes"] == json!([])
    );
    let clean = valid(&Scratch::new(&[]).run(&["check", "--model=gemma_2b_en", "--format=sarif"]).stdout);
    assert_eq!(clean["results"], json!([]));

    let script = "import keras_hub, tricks\nmodel = keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\ntricks.shard(model)\n";
    let project = "[runs.open]\nfiles = ['open.py']\n[runs.gone]\nfiles = ['gone.py']\n";
    let scratch = Scratch::new(&[("open.py", script), ("shardlens.toml", project)]);
    let invocation = valid(&scratch.run(&["check", "--format=sarif"]).stdout)["invocations"][0].take();
    let levels = invocation["toolExecutionNotifications"].as_array().unwrap().iter().map(|it| &it["level"]);
    assert_eq!(
        (levels.collect::<Vec<_>>(), &invocation["executionSuccessful"]),
        (vec![&json!("warning"), &json!("error")], &json!(false))
    );
    let concise = scratch.run(&["check", "open.py", "--format=concise"]).stdout;
    assert!(concise.starts_with("open.py:3:1: warning[not-checked]: "), "{concise}");
}

#[test]
fn no_format_for_tools_shows_a_secret() {
    let token = format!("hf_{}", "Ab1".repeat(12));
    let plan = PLAN.replace("(\"model\", None)", &format!("(\"model\", None); login(\"{token}\")  # swordfish"));
    for format in ["concise", "github", "sarif"] {
        let text = render(&plan, MODEL, &["--format", format]);
        assert!(text.contains("indivisible") && !text.contains(&token) && !text.contains("swordfish"), "{text}");
    }
}
