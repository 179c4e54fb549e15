//! Follows a page as its reader would, and holds the output that it shows to the real output.
//! `docs/contributing/testing.md` says how to write such a page.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::common::{Scratch, binary};
use crate::{manual, root};

/// A line of its own that stands for any lines of output.
const ELISION: &str = "…";
const REFRESH: &str = "SHARDLENS_REFRESH";

#[test]
fn the_commands_print_what_the_pages_show() {
    let (mut followed, mut stale) = (0, String::new());
    for page in manual() {
        let text = fs::read_to_string(&page).unwrap().replace("\r\n", "\n");
        if !text.lines().any(|line| line.starts_with("```") && title(line).is_some()) {
            continue;
        }
        followed += 1;
        let fresh = follow(&text);
        if fresh != text && std::env::var_os(REFRESH).is_some() {
            fs::write(&page, fresh).unwrap();
        } else {
            let name = page.display().to_string();
            stale += &TextDiff::from_lines(&text, &fresh).unified_diff().header(&name, "real output").to_string();
        }
    }
    assert!(followed >= 3, "the README and the walk-throughs have titled blocks");
    assert!(stale.is_empty(), "{stale}\nTo accept this: {REFRESH}=1 cargo test --test manual");
}

/// The page as it should read, after its files are written and its commands are run in order.
fn follow(page: &str) -> String {
    let scratch = Scratch::new(&[]);
    let (mut fresh, mut copied) = (String::new(), 0);
    for (event, range) in Parser::new(page).into_offset_iter() {
        match event {
            Event::Html(comment) => {
                let words: Vec<_> = comment.split_whitespace().collect();
                if let ["<!--", "copy", from, "to", to, "-->"] = words[..] {
                    copy(&root().join(from), to, &scratch);
                }
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                let block = &page[range.clone()];
                let lines = block.find('\n').unwrap() + 1..block.rfind('\n').unwrap() + 1;
                if let Some(title) = title(&info) {
                    write(title, &block[lines], &scratch);
                } else if &*info == "console" {
                    fresh += &page[copied..range.start + lines.start];
                    copied = range.start + lines.end;
                    fresh += &replay(&block[lines], &scratch);
                }
            }
            _ => {}
        }
    }
    fresh + &page[copied..]
}

fn title(info: &str) -> Option<&str> {
    info.split_once(" title=\"")?.1.split('"').next()
}

fn copy(folder: &Path, to: &str, scratch: &Scratch) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        scratch.write(&format!("{to}/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
    }
}

/// Writes a file, or with a title such as `tune.ipynb, cell 2` one cell of a notebook.
fn write(title: &str, text: &str, scratch: &Scratch) {
    let Some((name, cell)) = title.split_once(", cell ") else { return scratch.write(title, text) };
    let mut notebook: Value = match fs::read(scratch.path(name)) {
        Ok(bytes) => serde_json::from_slice(&bytes).unwrap(),
        Err(_) => json!({"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}),
    };
    let (cells, number) = (notebook["cells"].as_array_mut().unwrap(), cell.parse::<usize>().unwrap());
    let source: Vec<_> = text.split_inclusive('\n').collect();
    cells.resize(cells.len().max(number), Value::Null);
    cells[number - 1] =
        json!({"cell_type": "code", "execution_count": null, "metadata": {}, "outputs": [], "source": source});
    scratch.write(name, format!("{notebook:#}\n"));
}

/// A `console` block with the real output of each command.
fn replay(block: &str, scratch: &Scratch) -> String {
    let lines: Vec<_> = block.lines().collect();
    let mut fresh = String::new();
    for step in lines.chunk_by(|_, next| !next.starts_with("$ ")) {
        let output = run(step[0], scratch);
        let real: Vec<_> = output.lines().map(str::trim_end).collect();
        fresh.extend([step[0]].into_iter().chain(elide(&real, &step[1..])).flat_map(|line| [line, "\n"]));
    }
    fresh
}

/// Standard output and standard error in the order in which a terminal would show them.
fn run(line: &str, scratch: &Scratch) -> String {
    let arguments = line.strip_prefix("$ shardlens ").and_then(shlex::split);
    let arguments = arguments.unwrap_or_else(|| panic!("only shardlens is run; put this in an `sh` block: {line}"));
    let (mut reader, writer) = io::pipe().unwrap();
    let mut child = binary()
        .args(arguments)
        .current_dir(scratch.path(""))
        .env("COLUMNS", "100")
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    let mut output = String::new();
    reader.read_to_string(&mut output).unwrap();
    // An elision must not hide a refused command, and a refresh must not accept one.
    assert!(matches!(child.wait().unwrap().code(), Some(0 | 1)), "{line}\n{output}");
    output
}

/// `shown` if it describes `real`. Otherwise `real`, with the elisions of `shown` in about the same places.
fn elide<'a>(real: &[&'a str], shown: &[&'a str]) -> Vec<&'a str> {
    let pattern = |line: &&str| if *line == ELISION { "(?:[^\n]*\n)*".into() } else { regex::escape(line) + "\n" };
    let whole = Regex::new(&format!("^{}$", shown.iter().map(pattern).collect::<String>())).unwrap();
    if whole.is_match(&real.iter().flat_map(|line| [line, "\n"]).collect::<String>()) {
        return shown.to_vec();
    }
    let mut fresh = Vec::new();
    for change in similar::capture_diff_slices(similar::Algorithm::Myers, shown, real) {
        let (old, new) = (&shown[change.old_range()], &real[change.new_range()]);
        let Some(before) = old.iter().position(|line| *line == ELISION) else {
            fresh.extend(new);
            continue;
        };
        let after = old.iter().rev().take_while(|line| **line != ELISION).count();
        let (head, rest) = new.split_at(before.min(new.len()));
        fresh.extend([head, &[ELISION], &rest[rest.len().saturating_sub(after)..]].concat());
    }
    fresh
}

#[test]
fn an_elision_hides_only_the_lines_that_it_stands_for() {
    let real = ["a", "b", "c", "d"];
    assert_eq!(elide(&real, &["a", "…", "d"]), ["a", "…", "d"]);
    assert_eq!(elide(&real, &["old", "…", "older"]), ["a", "…", "d"]);
    assert_eq!(elide(&real, &["…", "c"]), ["…", "c", "d"]);
    assert_eq!(elide(&real, &["a", "d"]), real);
}
