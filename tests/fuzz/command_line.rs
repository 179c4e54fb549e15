//! What only the command line reads: a project's file, and pages with marked blocks. Each input costs a process.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::common::{Scratch, binary};
use crate::{mutate, setting};

const RULES: &str = r#"{".*dense/kernel": ["model", null], "é": [null]}"#;

/// Each file's name and content, with `RULES` for a plan.
const SEEDS: [(&str, &str); 5] = [
    (
        "shardlens.toml",
        "strict = true\nignore = ['dead-rule']\nmodel = 'model.txt'\n[runs.a]\nfiles = ['*.json']\n\
         mesh = { batch = 1, model = 3 }\npin = ['keras==3.13.2']\n[runs.\"b c\"]\ndevices = 8\nvalue = { A = 1 }\n",
    ),
    (
        "page.md",
        "<!-- shardlens: --model model.txt --mesh model=3 --expect indivisible -->\n```json\nRULES\n```\n\n\
         > <!-- shardlens: --continue --ignore dead-rule -->\n> ```python\n> x = 1  # shardlens: ignore[dead-rule]\n> ```\n",
    ),
    (
        "page.mdx",
        "{/* shardlens: --model model.txt --mesh model=4 */}\n```json\nRULES\n```\n\
         <shard-lens model=\"model.txt\" devices={8}>{`x = 1`}</shard-lens>\n",
    ),
    (
        "page.rst",
        ".. shardlens: --model model.txt --mesh model=3\n\n.. code-block:: json\n   :caption: é\n\n   RULES\n",
    ),
    (
        "page.html",
        "<shard-lens id=a model=\"model.txt\" mesh='model=3' show=picture><pre>RULES</pre></shard-lens>\n\
         <!-- shardlens: --continue -->\n<pre><code>x = <b>1</b> &lt; &#x32;</code></pre>\n",
    ),
];

#[test]
fn no_project_or_page_crashes_the_command_line() {
    let (each, seed) = (setting("SHARDLENS_FUZZ_INPUTS", 2_000).div_ceil(100), setting("SHARDLENS_SEED", 1));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let seeds = SEEDS.map(|(name, text)| (name, text.replace("RULES", RULES).into_bytes()));
    for (name, sound) in &seeds {
        let scratch = Scratch::new(&[("rules.json", RULES), ("model.txt", "block/dense/kernel (16, 64)\n")]);
        let mut reports = 0;
        for round in 0..=each {
            let mut content = sound.clone();
            if round > 0 {
                mutate::mutate(&mut content, &seeds[random.random_range(0..seeds.len())].1, &mut random);
            }
            scratch.write(name, &content);
            let mut command = binary();
            command.args(["check", "--format", ["text", "sarif", "github"][round as usize % 3]]);
            command.args(Some(name).filter(|name| name.starts_with("page"))).env("COLUMNS", (round % 90).to_string());
            let status = command.current_dir(scratch.path("")).output().unwrap().status;
            assert!(
                matches!(status.code(), Some(0..=2)),
                "{status} for {name}: {:?}",
                String::from_utf8_lossy(&content)
            );
            assert!(round > 0 || status.code() != Some(2), "the seed {name} is refused");
            reports += u64::from(status.code() != Some(2));
        }
        println!("{name}: {each} inputs, {reports} reports");
        assert!(reports > each / 100, "the changes to {name} hardly ever get past reading");
    }
}
