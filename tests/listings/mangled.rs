//! No listing, however mangled, makes the reader panic. `PROPTEST_CASES` asks for a longer run.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use shardlens::{Input, Options};

use super::common::{fixture, json_lines};
use super::formats::FORMS;

const PIECES: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "'",
    "\"",
    "’",
    ",",
    ":",
    "\n",
    "\t",
    " ",
    ".",
    "/",
    "x",
    "×",
    "0",
    "-",
    "...",
    "é",
    "18446744073709551615",
    "lora_A",
    "experts",
    "kernel",
    "base_model.model",
    "modules_to_save.default.",
    "()",
];

fn samples() -> Vec<String> {
    let cases = json_lines(fixture("listings/printed.jsonl"));
    let recorded =
        cases.iter().flat_map(|case| ["printed", "parameters"].map(|field| case[field].as_str().unwrap().to_owned()));
    let forms =
        FORMS.iter().map(|(first, second)| format!("{first}\n{second}").replace("{p}", "attention/query/kernel"));
    forms.chain(recorded).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_mangled_listing_gives_a_report_or_a_message(
        sample in select(samples()),
        edits in prop::collection::vec((any::<Index>(), 0..6usize, select(PIECES)), 1..6),
    ) {
        let mut text: Vec<char> = sample.chars().collect();
        for (place, removed, piece) in edits {
            let start = place.index(text.len());
            text.splice(start..text.len().min(start + removed), piece.chars());
        }
        let mut options = Options::default();
        options.set("lora_targets", "query,q_proj,c_attn,embed_tokens").unwrap();
        options.set("lora_rank", "2").unwrap();
        match shardlens::check(&[Input::new("listing", String::from_iter(text))], &options) {
            Ok(report) => prop_assert!(report.to_json().contains("\"variables\"")),
            Err(error) => prop_assert!(error.to_string().len() > 10),
        }
    }
}
