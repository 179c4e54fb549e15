//! Markup and control codes in a rule, a variable or a file name stay text.

use serde_json::Value;

use crate::PLAN;
use crate::common::Scratch;

const MARKUP: &str = "<img`src>|`<b>![a](b)```<i>";
const CONTROL: &str = "\u{1b}]0;title\u{7}\u{9b}31m\u{202e}\u{7f}";

/// Both stand in the file's name, in an axis, in a dead rule and in a comment on a quoted line.
fn output(arguments: &[&str]) -> String {
    let name = if cfg!(unix) { format!("{MARKUP}{CONTROL}\n# plan.py") } else { "plan.py".to_owned() };
    let plan = PLAN
        .replace("\"model\"", &format!("\"model{MARKUP}{CONTROL}\""))
        .replace("bais\"", &format!("bais{MARKUP}\\x1b\\n# title\""))
        .replace("None)\n", &format!("None)  # {MARKUP}{CONTROL}\n"));
    let model = "embedding/embeddings (100, 16)\n<b>dense/kernel (16, 64)\n";
    let scratch = Scratch::new(&[(&name, &plan), ("model.txt", model)]);
    let mesh = format!("--mesh=batch=1,model{MARKUP}{CONTROL}=8");
    let run = scratch.run(&[arguments, &[&name, "--model=model.txt", &mesh]].concat());
    assert!(run.status < 2, "{}", run.stderr);
    run.stdout + &run.stderr
}

#[test]
fn no_control_code_reaches_any_output() {
    let formats = ["--format=text", "--format=json", "--format=html", "--format=markdown"];
    let commands = formats.iter().flat_map(|format| [vec!["check", format], vec!["suggest", format]]);
    for arguments in commands.chain([vec!["check", "--diff", "--unsafe-fixes"]]) {
        let text = output(&arguments);
        assert!(text.contains("title"), "{arguments:?} lost the text: {text}");
        assert_eq!(text.chars().find(|c| *c == '\u{202e}' || (c.is_control() && *c != '\n')), None, "{arguments:?}");
    }
}

#[test]
fn a_refusal_shows_them_too() {
    let run = Scratch::new(&[]).run(&["check", &format!("absent{CONTROL}")]);
    assert!(run.stderr.contains(r"absent\u{1b}]0;title\u{7}\u{9b}31m\u{202e}\u{7f}"), "{}", run.stderr);
}

#[test]
fn json_keeps_every_character() {
    let report: Value = serde_json::from_str(&output(&["check", "--format=json"])).unwrap();
    assert_eq!(report["mesh"][1]["name"], format!("model{MARKUP}{CONTROL}"));
}

#[test]
fn html_has_no_tag_of_the_user() {
    for command in ["check", "suggest"] {
        let page = output(&[command, "--format=html"]);
        assert!(page.contains("&lt;img"));
        assert!(["<img", "<b>", "<i>"].iter().all(|tag| !page.contains(tag)), "{page}");
    }
}

#[test]
fn markdown_renders_no_tag_image_or_heading_of_the_user() {
    use pulldown_cmark::{Event, Options, Parser, Tag};
    for command in ["check", "suggest"] {
        let text = output(&[command, "--format=markdown"]);
        assert!(text.contains("<img"));
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            let is_foreign = match &event {
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. } | Tag::Link { .. }) => true,
                Event::Start(Tag::Heading { level, .. }) => *level as u8 == 1,
                _ => false,
            };
            assert!(!is_foreign, "{event:?} in {text}");
        }
    }
}
