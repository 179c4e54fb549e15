//! `check` over the marked code blocks of Markdown and reStructuredText pages.

mod common;

use common::{Checked, Scratch};
use serde_json::json;

const MODEL: &str = "dense/kernel (3, 64)\ndense/bias (64,)\n";
const OPTIONS: &str = "--model model.txt --mesh batch=1,model=8";
const GOOD: &str = r#"{"dense/kernel": [null, "model"]}"#;
const BAD: &str = r#"{"dense/kernel": ["model", null]}"#;

fn marked(more: &str, rules: &str) -> String {
    format!("<!-- shardlens: {OPTIONS} {more} -->\n```json\n{rules}\n```\n\n")
}

fn folder(name: &str, page: &str) -> Scratch {
    Scratch::new(&[(name, page), ("model.txt", MODEL)])
}

fn check(name: &str, page: &str) -> Checked {
    folder(name, page).check(&[name])
}

fn line(report: &Checked, code: &str) -> u64 {
    report.finding(code)["location"]["line"].as_u64().unwrap()
}

#[test]
fn each_marked_block_is_checked_alone_and_others_are_not() {
    let page = format!("# Guide\n\n{}```json\n{BAD}\n```\n\n{}", marked("", GOOD), marked("", BAD));
    let report = check("guide.md", &page);
    assert_eq!((report.status, report.list("findings").len(), line(&report, "indivisible")), (1, 1, 14));
    assert!(
        folder("guide.md", &page).run(&["check", "guide.md"]).stdout.contains("Checked 2 marked blocks in 1 file.")
    );
}

#[test]
fn a_block_that_is_meant_to_fail_must_fail_that_way() {
    assert_eq!(check("a.md", &marked("--expect indivisible", BAD)).json["findings"], json!([]));

    let report = check("a.md", &marked("--expect indivisible", GOOD));
    assert_eq!(report.message("unmet-expectation"), "this block is meant to give `indivisible`, but gives no finding");
    assert_eq!((report.status, line(&report, "unmet-expectation")), (1, 1));

    let report = check("a.md", &marked("--expect rank-mismatch", BAD));
    assert_eq!(report.codes("error"), ["indivisible", "unmet-expectation"]);
}

#[test]
fn findings_point_into_the_page_however_the_block_is_set() {
    let plain = marked("", BAD);
    let prefixed = |prefix: &str| plain.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
    let rst = |opening: &str| format!(".. shardlens: {OPTIONS}\n\n{opening}\n\n   {BAD}\n\nMore prose.\n");
    let base = check("a.md", &plain).finding("indivisible")["location"]["column"].as_u64().unwrap();
    let cases = [
        ("a.md", plain.replace('\n', "\r\n"), 3, 0),
        ("a.md", plain.replace('\n', "\r"), 3, 0),
        ("a.md", format!("\u{feff}{plain}"), 3, 0),
        ("a.md", plain.replace("```", "~~~~"), 3, 0),
        ("a.md", format!("!!! note\n\n{}", prefixed("    ")), 5, 4),
        ("a.md", prefixed("> "), 3, 2),
        ("a.md", format!("````{{tab-item}} Keras\n{plain}````\n"), 4, 0),
        ("a.rst", rst(".. code-block:: json\n   :caption: Rules"), 6, 3),
        ("a.rst", rst("The rules::"), 5, 3),
    ];
    for (name, page, line, indent) in cases {
        let report = check(name, &page);
        let location = &report.finding("indivisible")["location"];
        assert_eq!((&location["line"], &location["column"]), (&json!(line), &json!(base + indent)), "{page}");
    }
}

#[test]
fn a_marker_that_is_only_shown_does_not_count() {
    let markdown = format!("````markdown\n{}````\n", marked("", BAD));
    let rst = format!(".. code-block:: rst\n\n   .. shardlens: {OPTIONS}\n\n   ::\n\n      {BAD}\n");
    let run = Scratch::new(&[("a.md", &markdown), ("b.rst", &rst)]).run(&["check", "--blocks", "a.md", "b.rst"]);
    assert_eq!(run.status, 0);
    assert!(run.stdout.contains("Checked 0 marked blocks in 2 files."), "{}", run.stdout);
}

#[test]
fn files_are_found_beside_the_page_and_the_command_line_gives_defaults() {
    let scratch = Scratch::new(&[]);
    std::fs::create_dir(scratch.path("docs")).unwrap();
    scratch.write("docs/model.txt", MODEL);
    scratch.write("docs/a.md", marked("", BAD) + &format!("<!-- shardlens: --model model.txt -->\n```\n{BAD}\n```\n"));
    let report = scratch.check(&["docs/a.md", "--mesh", "batch=1,model=3"]);
    assert_eq!((report.list("findings").len(), line(&report, "indivisible")), (1, 3));
}

#[test]
fn an_element_is_a_marked_block() {
    let element = |attributes: &str| {
        format!(
            "<shard-lens model=\"gemma_2b_en\" mesh='batch=1,model=8'\n  compact {attributes}>\n\
             <pre><code>{{&quot;.*/key/kernel&quot;: [\"model\", null, null]}}</code></pre>\n</shard-lens>\n"
        )
    };
    assert_eq!(line(&check("a.md", &element("")), "indivisible"), 3);
    assert_eq!(check("a.md", &element("data-expect=indivisible")).status, 0);
    let raw: String = element("").lines().map(|line| format!("   {line}\n")).collect();
    assert_eq!(line(&check("a.rst", &format!(".. raw:: html\n\n{raw}")), "indivisible"), 5);
}

#[test]
fn an_element_may_hold_several_files() {
    let element = |body: String| format!("<shard-lens markdown mesh=\"batch=1,model=8\">\n{body}</shard-lens>\n");
    let tags = element(format!("<pre data-name=\"model.txt\">{MODEL}</pre>\n<pre>{BAD}</pre>\n"));
    assert_eq!(line(&check("a.md", &tags), "indivisible"), 5);
    let fences = element(format!("```\n{MODEL}```\n```json\n{BAD}\n```\n"));
    assert_eq!(line(&check("a.md", &fences), "indivisible"), 7);
}

#[test]
fn a_faulty_marker_is_refused_with_its_line() {
    let cases = [
        ("<!-- shardlens: --devices 8 -->\n\nProse.\n".to_owned(), "no code block follows"),
        ("<!-- shardlens: --devices 8\n-->\n```\n```\n".to_owned(), "must end on its own line"),
        (marked("--value 'A=b", GOOD), "never closed"),
        (marked("--device 8", GOOD), "'--device'"),
        (marked("--expect indivisble", GOOD), "did you mean `indivisible`"),
        (marked("absent.json", GOOD), "cannot read absent.json"),
    ];
    for (page, cause) in cases {
        let run = folder("a.md", &format!("Title\n\n{page}")).run(&["check", "a.md"]);
        assert_eq!(run.status, 2, "{page}");
        assert!(run.stderr.starts_with("error: a.md:3: ") && run.stderr.contains(cause), "{}", run.stderr);
    }
}

#[test]
fn nothing_else_passes_unread_beside_a_marked_page() {
    let scratch = folder("a.md", &marked("", GOOD));
    scratch.write("rules.json", BAD);
    for other in ["rules.json", "model.txt", "--fix"] {
        assert_eq!(scratch.run(&["check", "a.md", other]).status, 2, "{other}");
    }
}
