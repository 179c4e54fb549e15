//! No input panics. A seeded mutation fuzzer over every parser and the evaluator, through `shardlens::check`.
//!
//! The usual run is short; `scripts/fuzz` makes a long one. An input that fails is written to
//! `tests/fuzz/failures/`, where every later run tries it first.

#[path = "../common/mod.rs"]
mod common;

mod command_line;
#[path = "../listings/forms.rs"]
mod forms;
mod mutate;
mod seeds;

use std::{env, fs, panic, thread};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use seeds::Seed;
use shardlens::{Input, Options};

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

/// Whether a report came of it, or `None` for a panic.
fn survives(content: &[u8], seed: &Seed) -> Option<bool> {
    let inputs: Vec<_> = [Input::new("input", content)]
        .into_iter()
        .chain(seed.model.clone().map(|model| Input::new("model", model)))
        .collect();
    let mut options = Options::default();
    if content.starts_with(b"{") {
        options.set("mesh", "model=4").unwrap();
    }
    for (name, value) in seed.options {
        options.set(name, value).unwrap();
    }
    panic::catch_unwind(|| shardlens::check(&inputs, &options).map(|report| report.to_json()).is_ok()).ok()
}

fn fuzz() {
    let (kinds, folder) = (seeds::all(), common::fixture("fuzz/failures"));
    let (inputs, seed) = (setting("SHARDLENS_FUZZ_INPUTS", 2_000), setting("SHARDLENS_SEED", 1));
    let shares: u64 = kinds.iter().map(|(_, share, _)| share).sum();
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut failures = Vec::new();
    for (name, share, seeds) in &kinds {
        let each = (inputs * share).div_ceil(shares);
        let stem = name.to_lowercase().replace(' ', "-");
        for path in fs::read_dir(&folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            if path.file_name().unwrap().to_string_lossy().starts_with(&stem)
                && survives(&fs::read(&path).unwrap(), &seeds[0]).is_none()
            {
                failures.push(path.display().to_string());
            }
        }
        let mut reports = 0;
        for round in 0..each {
            let [chosen, other] = [(); 2].map(|()| &seeds[random.random_range(0..seeds.len())]);
            let mut content = chosen.content.clone();
            mutate::mutate(&mut content, &other.content, &mut random);
            match survives(&content, chosen) {
                Some(reported) => reports += u64::from(reported),
                None if failures.len() < 40 => {
                    failures.push(format!("{folder}/{stem}-{seed}-{round}"));
                    fs::create_dir_all(&folder)
                        .and_then(|()| fs::write(&failures[failures.len() - 1], content))
                        .unwrap();
                }
                None => {}
            }
        }
        println!("{name}: {each} inputs, {reports} reports");
        assert!(reports >= each / 100, "the changes to {name} hardly ever get past recognition");
    }
    assert!(failures.is_empty(), "these inputs panic: {failures:#?}");
}

#[test]
fn no_input_panics() {
    // An unoptimised build needs more stack at the nesting limits than a test thread has.
    thread::Builder::new().stack_size(64 << 20).spawn(fuzz).unwrap().join().unwrap();
}
