//! Text, Markdown and HTML, as people read them.

use insta::assert_snapshot;

use crate::common::Scratch;
use crate::{MODEL, PLAN, notebook, render};

#[test]
fn text() {
    assert_snapshot!(render(PLAN, MODEL, &[]));
}

#[test]
fn text_with_tables() {
    assert_snapshot!(render(PLAN, MODEL, &["--verbose"]));
}

#[test]
fn a_clean_report_is_short_opens_with_the_verdict_and_ends_on_what_to_do() {
    let text = Scratch::new(&[]).run(&["check", "--model=gemma_2b_en", "--lora-rank=4", "--accelerator=a100"]).stdout;
    let lines: Vec<_> = text.lines().collect();
    assert!(lines[0] == "No errors found." && lines[1].contains("It fits") && lines.len() < 12, "{text}");
    assert!(text.rsplit("\n\n").next().unwrap().starts_with("Next\n"), "{text}");
}

#[test]
fn sentences_are_wrapped_to_the_terminal_and_lose_no_word() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/static/examples");
    // The lines of a quoted file are the user's own.
    let quoted = regex::Regex::new(r"^ *(\d+ [-+~|]| \||\.\.\.)").unwrap();
    for name in ["gemma_lora.py", "gemma_kv_heads.py", "tensor_parallel.py", "half_lm_head.log", "jamba.py"] {
        let at = |columns: Option<usize>| {
            let mut command = crate::common::binary();
            command.args(["check", name, "--accelerator=t4"]).current_dir(examples).env_remove("COLUMNS");
            let output = command.envs(columns.map(|columns| ("COLUMNS", columns.to_string()))).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let sentences = |text: &str| text.lines().filter(|line| !quoted.is_match(line)).collect::<Vec<_>>().join("\n");
        let whole = sentences(&at(Some(2000)));
        for (columns, most) in [(Some(80), 80), (Some(120), 120), (None, 100)] {
            let text = sentences(&at(columns));
            let is_too_long = |line: &&str| line.chars().count() > most && line.split(' ').all(|word| word.len() < 50);
            assert_eq!(text.lines().find(is_too_long), None, "{name} at {most}");
            assert!(text.split_whitespace().eq(whole.split_whitespace()), "{name} at {most}: {text}");
        }
    }
}

#[test]
fn text_for_a_notebook() {
    assert_snapshot!(render(&notebook(), MODEL, &["--quiet"]));
}

#[test]
fn markdown() {
    assert_snapshot!(render(PLAN, MODEL, &["--format", "markdown"]).replace(env!("CARGO_PKG_VERSION"), "VERSION"));
}

#[test]
fn html() {
    let page = render(PLAN, MODEL, &["--format", "html"]);
    assert!(page.starts_with("<!doctype html>") && page.contains("<svg"));
    assert!(!page.contains("<script") && !page.contains(" src=") && !page.contains("href="));
    let between = |start: &str, end: &str| &page[page.find(start).unwrap()..page.find(end).unwrap()];
    assert_snapshot!([between("<main>", "<div class=\"figures\">"), between("<section>", "<footer>")].concat());
}

#[test]
fn estimates_look_different_from_exact_figures() {
    let text =
        Scratch::new(&[]).run(&["check", "--model=gemma_2b_en", "--lora-rank=4", "--accelerator=t4", "-v"]).stdout;
    let row = |kind: &str| text.lines().find(|line| line.trim_start().starts_with(kind)).unwrap();
    assert!(row("base ").ends_with("exact") && !row("base ").contains('≈'), "{text}");
    assert!(row("activations ").ends_with("estimated") && row("activations ").contains('≈'), "{text}");
    assert!(row("total ").contains('≈') && row("A step needs ").contains("usable"), "{text}");
}

#[test]
fn a_clean_verdict_owns_up_to_what_was_not_checked() {
    let scratch =
        Scratch::new(&[("model.txt", "Sequential(\n  (0): Linear(in_features=4, out_features=8, bias=True)\n)\n")]);
    let (report, text) = (scratch.check(&["model.txt"]), scratch.run(&["check", "model.txt", "--quiet"]).stdout);
    let what = report.list("unchecked")[0]["what"].as_str().unwrap();
    let verdict = text.lines().find(|line| line.starts_with("No errors found")).unwrap();
    assert!(verdict.ends_with("not checked.") && text.contains(what), "{text}");
}

#[test]
fn one_long_line_is_quoted_in_part_with_its_true_column() {
    let padding = format!("note = '{}'; ", "é".repeat(100_000));
    let plan = PLAN.replace("layout_map[\"embedding", &format!("{padding}layout_map[\"embedding"));
    let column =
        |text: &str| -> usize { text.split_once("--> plan.py:6:").unwrap().1.lines().next().unwrap().parse().unwrap() };
    assert_eq!(column(&render(&plan, MODEL, &[])), column(&render(PLAN, MODEL, &[])) + padding.chars().count());
    for format in ["text", "markdown", "html"] {
        assert!(render(&plan, MODEL, &["--format", format]).len() < 30_000, "{format}");
    }
}

#[test]
fn a_long_table_is_cut_short_but_keeps_its_faults() {
    let model: String = (0..1500).map(|index| format!("layer{index}x/gain ({},)\n", index + 1)).collect();
    let text = render(PLAN, &(model + MODEL), &["--verbose"]);
    assert!(text.contains("Not shown: 503 more rows."), "{text}");
    assert!(text.lines().any(|line| line.starts_with("  embedding/embeddings") && line.contains("indivisible")));
}
