//! `embed` and `serve`. The Python package's tests run them with the playground built.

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
                assert!(run.stderr.contains("scripts/build"), "{}", run.stderr);
            }
            assert!(!scratch.path("site").exists());
        }
    }
}
