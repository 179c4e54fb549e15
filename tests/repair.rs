//! `shardlens repair`

mod common;
#[path = "checkpoints/files.rs"]
mod files;

use std::fs;

use common::{Run, Scratch, fixture};
use files::{EMBEDDING, HEAD, Tensors, adapter_config, encode, healthy, load, lora, recorded, renamed, zeros};
use serde_json::{Value, json};

/// Repairs `rank0`, `rank1`, … into `out`, giving them in the order that a shell would.
fn repair_with(ranks: &[Tensors], changes: Value) -> (Scratch, Run) {
    let scratch = Scratch::new(&[("adapter.json", &adapter_config(changes))]);
    let mut names: Vec<String> = (0..ranks.len()).map(|rank| format!("rank{rank}")).collect();
    names.iter().zip(ranks).for_each(|(name, tensors)| scratch.write(name, encode(tensors)));
    names.sort();
    let model = recorded("healthy/config.json");
    let arguments = ["repair", "adapter.json", "--model", &model, "--output", "out"].into_iter();
    let run = scratch.run(&arguments.chain(names.iter().map(String::as_str)).collect::<Vec<_>>());
    (scratch, run)
}

#[track_caller]
fn repaired(ranks: &[Tensors]) -> (Tensors, String) {
    let (scratch, run) = repair_with(ranks, json!({}));
    assert_eq!(run.status, 0, "{}", run.stderr);
    (load(scratch.path("out")), run.stdout)
}

#[track_caller]
fn assert_refused(ranks: &[Tensors], changes: Value, phrase: &str) {
    let (scratch, run) = repair_with(ranks, changes);
    assert_eq!(run.status, 1, "{run:?}");
    assert!(run.stderr.contains(phrase) && run.stderr.contains("help: "), "{}", run.stderr);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), ranks.len() + 1, "nothing is written");
}

fn full() -> Tensors {
    load(recorded("tp2_shards/full/adapter_model.safetensors"))
}

/// The adapter as `ranks` ranks hold it, each tensor cut on the dimension that `cut` gives.
fn sharded(ranks: usize, cut: fn(&str) -> Option<usize>) -> Vec<Tensors> {
    let part = |rank| {
        let tensors = full().into_iter();
        tensors.map(move |(name, whole)| {
            let part = cut(&name).map_or(whole.clone(), |dimension| whole.shard(dimension, rank, ranks));
            (name, part)
        })
    };
    (0..ranks).map(|rank| part(rank).collect()).collect()
}

fn tensor_parallel(name: &str) -> Option<usize> {
    let by_rows = name.contains("o_proj") || name.contains("down_proj");
    (by_rows == name.contains("lora_A")).then_some(usize::from(by_rows))
}

#[test]
fn joins_the_recorded_ranks_bit_for_bit() {
    let scratch = Scratch::new(&[]);
    let ranks = [recorded("tp2_shards/rank1.safetensors"), recorded("tp2_shards/rank0.safetensors")];
    let run = scratch.run(&["repair", &ranks[0], &ranks[1], "--output", "out"]);
    assert!(run.stderr.contains("tp2_shards/config.json"), "{run:?}");
    assert_eq!(load(scratch.path("out")), full());
    assert_eq!(run.stdout.lines().filter(|line| line.starts_with("join ")).count(), 14);
    assert!(run.stdout.contains("the copies of 14 replicated tensors agree"));
}

#[test]
fn joins_many_uneven_and_empty_shards() {
    assert_eq!(repaired(&sharded(12, tensor_parallel)).0, full());
    assert_eq!(repaired(&sharded(3, |_| Some(0))).0, full());
}

#[test]
fn drops_a_frozen_half_head_and_leaves_the_input_alone() {
    let (scratch, input) = (Scratch::new(&[]), recorded("half_lm_head/adapter_model.safetensors"));
    let before = fs::read(&input).unwrap();
    let run = scratch.run(&["repair", &input, "--output", "out", "--format", "json"]);
    let changes = serde_json::from_str::<Value>(&run.stdout).unwrap()["changes"].take();
    assert_eq!(
        (&changes[0]["action"], &changes[0]["tensor"], &changes[1]),
        (&json!("drop"), &json!(HEAD), &Value::Null)
    );
    let mut expected = load(&input);
    expected.remove(HEAD);
    assert_eq!(load(scratch.path("out")), expected);
    assert_eq!(fs::read(&input).unwrap(), before);
}

#[test]
fn strips_prefixes() {
    let wrapped = renamed(healthy(), |name| format!("module._orig_mod.{}", name.replace(".weight", ".default.weight")));
    let (tensors, listed) = repaired(&[wrapped]);
    assert_eq!(tensors, healthy());
    assert_eq!(listed.lines().filter(|line| line.starts_with("rename ")).count(), 28);
}

/// `repaired-1.safetensors` is version 1 of the format that `repair` writes.
#[test]
fn reads_views_from_every_kind_of_pickle_and_writes_the_stored_format() {
    let file = |name: &str| fixture(&format!("checkpoints/files/{name}"));
    for name in ["zip.bin", "legacy.bin", "nested.pt", "repaired-1.safetensors"] {
        let scratch = Scratch::new(&[]);
        assert_eq!(scratch.run(&["repair", &file(name), "--output", "out"]).status, 0, "{name}");
        assert_eq!(load(scratch.path("out")), load(file("views.safetensors")), "{name}");
        assert_eq!(fs::read(scratch.path("out")).unwrap(), fs::read(file("repaired-1.safetensors")).unwrap(), "{name}");
    }
}

#[test]
fn refuses_what_is_gone() {
    assert_refused(&[load(recorded("zero3_partly_gathered/adapter_model.safetensors"))], json!({}), "never gathered");
    assert_refused(&sharded(2, tensor_parallel)[..1], json!({}), "only in the other ranks' files");
    assert_refused(&sharded(4, tensor_parallel)[..3], json!({}), "a rank is missing");
    let first = sharded(2, tensor_parallel).remove(0);
    assert_refused(&[first.clone(), first], json!({}), "hold the same shards");
    let half_head = load(recorded("half_lm_head/adapter_model.safetensors"));
    assert_refused(&[half_head], json!({"modules_to_save": ["lm_head"]}), "training changed it");
    let mut added_tokens = healthy();
    added_tokens.extend([(HEAD.to_owned(), zeros(&[130, 32])), (EMBEDDING.to_owned(), zeros(&[65, 32]))]);
    assert_refused(&[added_tokens], json!({}), "one shard of 2");
}

#[test]
fn refuses_copies_that_disagree() {
    let mut ranks = sharded(2, tensor_parallel);
    *ranks[1].get_mut(&lora("self_attn.q_proj", 'A')).unwrap().data.last_mut().unwrap() ^= 1;
    assert_refused(&ranks, json!({}), "q_proj.lora_A.weight` differs between `rank0` and `rank1`");
}

#[test]
fn refuses_replicated_kv_heads() {
    let (mut ranks, key) = (sharded(4, tensor_parallel), lora("self_attn.k_proj", 'B'));
    for (rank, tensors) in ranks.iter_mut().enumerate() {
        tensors.insert(key.clone(), full()[&key].shard(0, rank % 2, 2));
    }
    assert_refused(&ranks, json!({}), "replicated KV heads");
}

#[test]
fn will_not_join_without_a_model_or_write_over_an_input() {
    let scratch = Scratch::new(&[("out", "kept")]);
    sharded(2, tensor_parallel).iter().zip(["a", "b"]).for_each(|(tensors, name)| scratch.write(name, encode(tensors)));
    let run = scratch.run(&["repair", "a", "b", "--output", "out"]);
    assert!(run.status == 1 && run.stderr.contains("give `--model`"), "{run:?}");
    assert_eq!(scratch.read("out"), "kept");
    let run = scratch.run(&["repair", "a", "--output", "./a"]);
    assert!(run.status == 2 && run.stderr.contains("would replace the input"), "{run:?}");
}

#[test]
fn the_output_may_be_in_a_new_folder_and_a_bad_input_is_named_once() {
    let scratch = Scratch::new(&[]);
    scratch.write("whole", encode(&healthy()));
    assert_eq!(scratch.run(&["repair", "whole", "--output", "new/out"]).status, 0);
    assert!(scratch.path("new/out").is_file());
    scratch.write("stub.bin", &encode(&healthy())[..100]);
    for arguments in [&["check", "stub.bin"][..], &["repair", "stub.bin", "--output", "out"]] {
        assert_eq!(scratch.run(arguments).stderr.matches("stub.bin").count(), 1, "{arguments:?}");
    }
}
