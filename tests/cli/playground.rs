//! `embed`, `serve` and the report for a notebook. The Python package's tests run them with the playground built.

use std::path::Path;

use crate::common::Scratch;

#[test]
fn the_binary_carries_the_built_playground_or_says_how_to_get_it() {
    let scratch = Scratch::new(&[]);
    let run = scratch.run(&["embed", "site/lens"]);
    match std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("dist/standalone.html")) {
        Ok(page) => {
            assert_eq!(scratch.run(&["embed", "site/lens"]).status, 0);
            scratch.write("site/lens/standalone.html", "mine");
            assert_eq!(scratch.run(&["embed", "site/lens"]).status, 2);
            assert_eq!(scratch.read("site/lens/standalone.html"), "mine");
            scratch.run(&["embed", "site/lens", "--force"]);
            assert_eq!(scratch.read("site/lens/standalone.html"), page);
        }
        Err(_) => {
            for run in [run, scratch.run(&["serve"])] {
                assert_eq!(run.status, 2);
                assert!(run.stderr.contains("scripts/install"), "{}", run.stderr);
            }
            assert!(!scratch.path("site").exists());
        }
    }
}

#[test]
fn the_report_for_a_notebook_stays_small_however_much_there_is_to_say() {
    let name = |index: usize| format!("{}x{index}x/kernel", "<&>".repeat(12));
    let model: String = (0..200).map(|index| format!("{} (4096, 4096)\n", name(index))).collect();
    let rules = (0..30).map(|index| format!(r#""{}": ["absent{index}", null]"#, name(index)));
    let plan = format!("{{{}}}", rules.collect::<Vec<_>>().join(",\n"));
    let scratch = Scratch::new(&[("model.txt", &model), ("plan.json", &plan)]);
    let run = scratch.run(&["check", "plan.json", "--model=model.txt", "--mesh=batch=8,model=8", "--format=notebook"]);
    assert!(run.stdout.contains(" more findings.") && !run.stdout.contains("<&>"), "{}{}", run.stdout, run.stderr);
    assert!(run.stdout.len() < 40_000, "{}", run.stdout.len());
}
