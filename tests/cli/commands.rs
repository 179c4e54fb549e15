//! `explain` and `suggest`.

use serde_json::Value;

use crate::common::Scratch;

const LLAMA: [&str; 4] = ["--model", "llama3_8b_en", "--devices", "8"];

#[test]
fn every_listed_code_has_a_page() {
    let scratch = Scratch::new(&[]);
    let index = scratch.run(&["explain"]).stdout;
    assert!(index.lines().count() > 20, "{index}");
    for line in index.lines() {
        let (code, summary) = line.split_once(' ').unwrap();
        let page = scratch.run(&["explain", code]).stdout;
        assert!(page.replace('\n', " ").starts_with(&format!("{code}  {}", summary.trim())), "{page}");
        assert!(!page.contains("\n```"), "{page}");
    }
}

#[test]
fn a_code_may_be_misspelt() {
    let scratch = Scratch::new(&[]);
    assert!(scratch.run(&["explain", "Needs_Input"]).stdout.starts_with("needs-input\n"));
    let run = scratch.run(&["explain", "need-inputs"]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("did you mean `needs-input`"), "{}", run.stderr);
}

#[test]
fn a_suggestion_can_be_saved_and_checked_as_it_is() {
    let scratch = Scratch::new(&[]);
    let run = scratch.run(&[&["suggest"], &LLAMA[..]].concat());
    assert_eq!(run.status, 0, "{}", run.stderr);
    scratch.write("plan.py", &run.stdout);
    assert_eq!(scratch.check(&[&["plan.py"], &LLAMA[..]].concat()).status, 0);

    let json = scratch.run(&[&["suggest", "--format=json"], &LLAMA[..]].concat());
    let json: Value = serde_json::from_str(&json.stdout).unwrap();
    assert_eq!(json["source"], run.stdout);
    assert_eq!(json["reasons"], Value::from_iter(run.stderr.lines()));
}

#[test]
fn the_target_chooses_the_language() {
    for (target, word) in [("tp-plan", "colwise"), ("deepspeed", "zero_optimization")] {
        let model = ["--model", "meta-llama/Llama-2-7b-hf", "--mesh", "batch=1,model=8"];
        let run = Scratch::new(&[]).run(&[&["suggest", "--target", target], &model[..]].concat());
        assert!(run.stdout.contains(word), "{target}: {}{}", run.stdout, run.stderr);
    }
}

#[test]
fn suggest_fails_when_nothing_fits() {
    let run = Scratch::new(&[]).run(&["suggest", "--model", "llama3_8b_en", "--devices", "1", "--accelerator", "t4"]);
    assert_eq!(run.status, 1, "{}", run.stderr);
}
