//! `check` over the marked code blocks of Markdown, MDX, HTML and reStructuredText pages.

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
    let element = format!("<shard-lens><pre>{BAD}</pre></shard-lens>");
    let html = format!(
        "<!-- shardlens -->\n<script>const a = '{element}';</script>\n<!--\n{element}\n-->\n<!--shardlens:state-->\n\
         <pre>&lt;!-- shardlens: --&gt;</pre>"
    );
    let prose = format!("Write `{element}`.\n<!-- shardlens is a checker -->\n```\n```\n<!--\n{element}\n-->\n");
    let label = ".. _shardlens:\n\n::\n\n   text\n";
    let pages = [("a.md", &*markdown), ("b.rst", &rst), ("c.html", &html), ("d.mdx", &prose), ("e.rst", label)];
    let (scratch, names) = (Scratch::new(&pages), pages.map(|(name, _)| name));
    let run = scratch.run(&[&["check", "--blocks"], &names[..]].concat());
    assert!(run.status == 2 && run.stderr.contains("no marked block was found in 5 files"), "{run:?}");
    let run = scratch.run(&[&["check", "--blocks", "--allow-no-blocks"], &names[..]].concat());
    assert!(run.status == 0 && run.stdout.contains("Checked 0 marked blocks in 5 files."), "{run:?}");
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
        (marked("", GOOD).replace("-->", "->") + &marked("", GOOD), "nearly a marker"),
        (marked("--continue", GOOD), "no marked block stands before it"),
        (marked("--ignore indivisble", GOOD), "did you mean `indivisible`"),
        ("<shard-lens mash=\"model=8\">x</shard-lens>".to_owned(), "did you mean `mesh`"),
        ("<shard-lens expect=dead-rule>x</shard-lens>".to_owned(), "did you mean `data-expect`"),
        ("<shard-lens data-expcet=dead-rule>x</shard-lens>".to_owned(), "did you mean `data-expect`"),
        ("<shard-lens continues=mesh>x</shard-lens>".to_owned(), "no element with the id `mesh`"),
        ("<shard-lens mesh={mesh}>x</shard-lens>".to_owned(), "cannot tell the value of `mesh`"),
        ("<shard-lens>{`${plan}`}</shard-lens>".to_owned(), "cannot tell what `${…}`"),
        ("<shard-lens>x</shard-lns>".to_owned(), "never closed"),
        ("<shard-lens model=\"x>x</shard-lens>".to_owned(), "never closed"),
        (marked("--value 'A=b", GOOD), "never closed"),
        (marked("--device 8", GOOD), "did you mean '--devices'"),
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

#[test]
fn a_marker_that_is_nearly_right_is_named_even_where_no_block_is_needed() {
    let fenced = |marker: &str| format!("{marker}\n```json\n{GOOD}\n```\n");
    let literal = |marker: &str| format!("{marker}\n\n::\n\n   {GOOD}\n");
    let cases = [
        ("a.md", fenced("<!-- shardlen: --devices 8 -->"), "`shardlen` is misspelt"),
        ("a.md", fenced("<!-- ShardLens: --devices 8 -->"), "`ShardLens` is misspelt"),
        ("a.md", fenced("<!-- shard-lens -->"), "`shard-lens` is misspelt"),
        ("a.md", fenced("<!-- sharldens --devices 8 -->"), "`sharldens` is misspelt"),
        ("a.md", fenced("<!-- shardlens check --devices 8 -->"), "nearly a marker"),
        ("a.md", fenced("<!- shardlens: --devices 8 -->"), "nearly a marker"),
        ("a.md", fenced("<!-- shardlens: —devices 8 -->"), "long dash"),
        ("a.md", fenced(".. shardlens: --devices 8"), "`<!-- shardlens: OPTIONS -->`"),
        ("a.mdx", fenced("/* shardlens: --devices 8 */"), "`{/* shardlens: OPTIONS */}`"),
        ("a.rst", literal(".. shardlens:: --devices 8"), "`.. shardlens: OPTIONS`"),
        ("a.rst", literal("..shardlens: --devices 8"), "`.. shardlens: OPTIONS`"),
        ("a.html", "<p><shardlens>x</shardlens>".to_owned(), "`<shardlens>` is misspelt"),
    ];
    for (name, page, cause) in cases {
        let run = folder(name, &page).run(&["check", "--blocks", "--allow-no-blocks", name]);
        assert!(run.status == 2 && run.stderr.contains(&format!("{name}:1: ")), "{page}: {run:?}");
        assert!(run.stderr.contains(cause), "{}", run.stderr);
    }
}

/// What the finding's location covers in the page, if that is on one line.
fn quoted(page: &str, report: &Checked, code: &str) -> String {
    let location = &report.finding(code)["location"];
    let [line, column, end] = [&location["line"], &location["column"], &location["end"]["column"]]
        .map(|it| it.as_u64().unwrap() as usize - 1);
    page.lines().nth(line).unwrap().chars().take(end).skip(column).collect()
}

#[test]
fn mdx_and_html_are_read_as_their_sites_show_them() {
    let (rule, attributes) = (&BAD[1..BAD.len() - 1], r#"model="model.txt" mesh="batch=1,model=8" show="picture""#);
    let spans = r#"<span class="k">&quot;dense/kernel&#34;</span>: [&#x22;model", <b>null</b>]"#;
    let cases = [
        ("a.mdx", format!("import X from 'y';\n\n{{/* shardlens: {OPTIONS} */}}\n\n```json\n{BAD}\n```\n"), rule),
        ("a.mdx", format!("{{\n  /* shardlens: {}\n  */\n}}\n```\n{BAD}\n```\n", OPTIONS.replace(" --", "\n--")), rule),
        ("a.mdx", marked("", BAD), rule),
        ("a.md", format!("% shardlens: {OPTIONS}\n```\n{BAD}\n```\n"), rule),
        (
            "a.mdx",
            format!("<Tab><shard-lens {attributes} style={{{{ a: 1 }}}}>{{`\n  {BAD}\n`}}</shard-lens></Tab>"),
            rule,
        ),
        ("a.mdx", format!("<shard-lens {attributes} devices={{8}}><pre>{{'{BAD}'}}</pre></shard-lens>"), rule),
        ("a.html", format!("<p>See: <SHARD-LENS {attributes}>\n  <pre>{BAD}</pre></shard-lens ></p>"), rule),
        ("a.htm", format!("<p>é</p><!-- shardlens: {OPTIONS} -->\n<div><pre><code>{BAD}</code></pre></div>"), rule),
        ("a.html", format!("<!-- shardlens: {OPTIONS} -->\n<pre>{{{spans}}}</pre>"), &spans[16..]),
    ];
    for (name, page, written) in cases {
        assert_eq!(quoted(&page, &check(name, &page), "indivisible"), written, "{page}");
    }
}

#[test]
fn a_template_literal_loses_its_backslashes_as_in_javascript() {
    let codes = |tag: &str, key: &str| {
        let rules = format!("{{r\"{key}\": [\"model\", None]}}");
        let page = format!("<shard-lens model='model.txt' mesh='batch=1,model=8'>{{{tag}`{rules}`}}</shard-lens>");
        check("a.mdx", &page).has("indivisible")
    };
    assert!(!codes("", r"\w+/kernel") && codes("", r"\\w+/kernel") && codes("String.raw", r"\w+/kernel"));
}

#[test]
fn a_marker_or_an_element_ignores_a_finding_of_its_own_block() {
    let element =
        format!("<shard-lens model=model.txt mesh='batch=1,model=8' ignore='indivisible'>{BAD}</shard-lens>\n");
    let report = check("a.md", &[marked("--ignore indivisible", BAD), element, marked("", BAD)].concat());
    assert_eq!((report.list("findings").len(), line(&report, "indivisible"), report.list("ignored").len()), (1, 9, 2));

    let report = check("a.md", &format!("Title\n{}", marked("--ignore indivisible", GOOD)));
    assert_eq!((report.codes("warning"), line(&report, "unused-ignore")), (vec!["unused-ignore"], 2));

    let scratch = folder("a.md", &(marked("", GOOD) + &marked("", BAD)));
    assert_eq!(scratch.check(&["a.md", "--ignore", "indivisible"]).json["findings"], json!([]));
}

const MESH: &str = "import keras\nmesh = keras.distribution.DeviceMesh((1, 8), ['batch', 'model'])\n\
                    rules = keras.distribution.LayoutMap(mesh)";
const DEAD_RULE: &str = "rules['absent'] = (None,)";
const BAD_RULE: &str = "rules['dense/kernel'] = ('model', None)";

#[test]
fn a_block_goes_on_from_an_earlier_one_and_reports_only_what_is_new() {
    let block = |options: &str, code: &str| format!("<!-- shardlens: {options} -->\n```python\n{code}\n```\n");
    let first = block("--model model.txt --id mesh", MESH);
    let places = |page: &str| {
        let report = check("a.md", page);
        let place = |finding: &serde_json::Value| format!("{} {}", finding["code"], finding["location"]["line"]);
        report.list("findings").iter().map(place).collect::<Vec<_>>().join(", ").replace('"', "")
    };
    let chain = [&*first, &block("--continue", DEAD_RULE), &block("--continue", BAD_RULE)].concat();
    assert_eq!(places(&chain), "indivisible 13, dead-rule 9");
    for silenced in ["--continue --ignore dead-rule", "--continue --expect dead-rule"] {
        assert_eq!(places(&chain.replacen("--continue", silenced, 1)), "indivisible 13");
    }
    let again = [&*first, &block("--continue --expect indivisible", BAD_RULE), &block("--continue=mesh", BAD_RULE)];
    assert_eq!(places(&again.concat()), "indivisible 13");

    let element =
        |attributes: &str, code: &str| format!("<shard-lens {attributes}>\n<pre>{code}</pre>\n</shard-lens>\n");
    let page = [
        element("id=mesh model=model.txt", MESH),
        marked("", GOOD),
        element("continues", &format!("\n    {DEAD_RULE}\n")),
        element("continues=mesh", BAD_RULE),
    ];
    assert_eq!(places(&page.concat()), "indivisible 17, dead-rule 13");
}

#[test]
fn a_page_that_is_cut_or_has_a_stray_character_is_refused_at_worst() {
    let page = "{/* shardlens: --id a */}\n<pre>&#34;&lt;<br></pre>\n.. shardlens::\n<!-- shardlens --continue -->\n::\n\n  x\n\
                <shard-lens a={1} b='&amp;' id={\"\\x41\"}>{String.raw`\\`\\u0041`}{`\\n$`}<script>x</script></shard-lens>";
    let (scratch, mut names) = (Scratch::new(&[]), Vec::new());
    for at in 0..page.len() {
        let (before, after) = page.split_at(at);
        for (kind, text) in [before.to_owned(), format!("{before}é{after}")].iter().enumerate() {
            for ending in ["mdx", "rst", "html"] {
                names.push(format!("{at}-{kind}.{ending}"));
                scratch.write(&names[names.len() - 1], text);
            }
        }
    }
    // Every page is searched before any is refused.
    let arguments: Vec<_> = ["check", "--blocks"].into_iter().chain(names.iter().map(String::as_str)).collect();
    assert_eq!(scratch.run(&arguments).status, 2);
}
