//! The manual describes today's product.

#[path = "../common/mod.rs"]
mod common;
mod transcripts;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

fn manual() -> Vec<PathBuf> {
    [pages(&root().join("docs")), vec![root().join("README.md")]].concat()
}

/// The pages list `validate` too.
#[cfg(feature = "native")]
#[test]
fn the_reference_pages_are_fresh() {
    let scratch = common::Scratch::new(&[]);
    assert_eq!(scratch.run(&["reference", "."]).status, 0);
    let (made, kept) = (pages(&scratch.path("")), root().join("docs/reference"));
    assert_eq!(made.len(), pages(&kept).len());
    for page in made {
        let name = page.file_name().unwrap();
        let text = |path: &Path| fs::read_to_string(path).unwrap_or_default().replace("\r\n", "\n");
        assert!(text(&page) == text(&kept.join(name)), "{name:?} is stale: cargo run -- reference docs/reference");
    }
}

#[test]
fn the_marked_examples_give_what_they_say() {
    let output = common::binary().args(["check", "--blocks"]).args(manual()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !report.contains("Checked 0 "), "{report}");
}

/// The fragments that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text.to_lowercase(),
            Event::End(TagEnd::Heading(_)) => {
                anchors
                    .push(heading.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn links_lead_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in manual().into_iter().chain([root().join("CHANGELOG.md")]) {
        for event in Parser::new_ext(&fs::read_to_string(&page).unwrap(), Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event else {
                continue;
            };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|found| found == anchor);
            if !(link.contains("://") || target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{} links to {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
