//! The manual describes today's product.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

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

#[test]
fn links_between_files_lead_somewhere() {
    for page in manual() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = text.split("```").step_by(2).flat_map(|part| part.split('`').step_by(2)).collect::<String>();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.parent().unwrap().join(target).exists(), "{} links to {target}", page.display());
        }
    }
}
