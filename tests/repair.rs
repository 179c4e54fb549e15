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
    for name in ["zip.bin", "legacy.bin", "legacy-4.bin", "nested.pt", "repaired-1.safetensors"] {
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
    assert_refused(&[added_tokens], json!({}), "one of 2 shards");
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
fn will_not_join_without_a_model() {
    let scratch = Scratch::new(&[("out", "kept")]);
    sharded(2, tensor_parallel).iter().zip(["a", "b"]).for_each(|(tensors, name)| scratch.write(name, encode(tensors)));
    let run = scratch.run(&["repair", "a", "b", "--output", "out", "--force"]);
    assert!(run.status == 1 && run.stderr.contains("give `--model`"), "{run:?}");
    assert_eq!(scratch.read("out"), "kept");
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

/// Repairs files of these names and contents into `out/`, with the recorded model and these further arguments.
fn repair_files(files: &[(&str, &Tensors)], more: &[&str]) -> (Scratch, Run) {
    let (scratch, model) = (Scratch::new(&[]), recorded("healthy/config.json"));
    for (name, tensors) in files {
        fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
        scratch.write(name, encode(tensors));
    }
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    let run = scratch.run(&[&["repair", "--model", &model, "--output", "out/"], &names[..], more].concat());
    (scratch, run)
}

const OUT: &str = "out/adapter_model.safetensors";

#[test]
fn shards_go_by_their_rank_and_are_refused_without_one() {
    let ranks = sharded(2, tensor_parallel);
    let (scratch, _) = repair_files(&[("gpu-04/rank1.pt", &ranks[1]), ("gpu-17/rank0.pt", &ranks[0])], &[]);
    assert_eq!(load(scratch.path(OUT)), full());

    let unranked = [("gpu-17/a.pt", &ranks[0]), ("gpu-04/a.pt", &ranks[1])];
    let (scratch, run) = repair_files(&unranked, &[]);
    assert!(run.status == 1 && run.stderr.contains("is not certain") && !scratch.path("out").exists(), "{run:?}");
    assert_eq!(load(repair_files(&unranked, &["--in-order"]).0.path(OUT)), full());
}

#[test]
fn tensors_beside_lora_get_the_prefix_and_lose_the_adapters_name() {
    let rows = "base_model.model.model.embed_tokens.token_adapter.trainable_tokens_delta";
    let mut sound = healthy();
    sound.extend([(HEAD.to_owned(), zeros(&[128, 32])), (rows.to_owned(), zeros(&[2, 32]))]);
    let unprefixed = |name: &str| name.replace("base_model.model.", "");
    let in_memory =
        |name: &str| name.replace("lm_head", "lm_head.modules_to_save.default").replace("delta", "delta.default");
    for tensors in [renamed(sound.clone(), unprefixed), renamed(sound.clone(), |name| unprefixed(&in_memory(name)))] {
        let (scratch, run) = repair_files(&[("adapter", &tensors)], &[]);
        assert_eq!(run.status, 0, "{run:?}");
        assert_eq!(load(scratch.path(OUT)), sound);
    }
}

#[test]
fn a_classifier_beside_the_adapter_is_placed_or_refused_and_the_optimizer_is_listed() {
    let model = fs::read_to_string(recorded("healthy/config.json")).unwrap();
    let scratch = Scratch::new(&[("classifier.json", &model.replace("ForCausalLM", "ForSequenceClassification"))]);
    let file = fixture("checkpoints/files/classifier.pt");
    let run = scratch.run(&["repair", &file, "--output", "out"]);
    assert!(run.status == 1 && run.stderr.contains("`classifier_state_dict.weight`"), "{run:?}");
    let run = scratch.run(&["repair", &file, "--model", "classifier.json", "--output", "out"]);
    assert!(run.stdout.contains("drop optimizer: 1 tensor of training state"), "{run:?}");
    assert_eq!(load(scratch.path("out"))["base_model.model.score.weight"].shape, [2, 32]);
}

#[test]
fn of_two_adapters_one_must_be_chosen() {
    let owner = |name: &str| if name.contains("mlp") { "french" } else { "default" };
    let by_name = renamed(healthy(), |name| name.replace(".weight", &format!(".{}.weight", owner(name))));
    let by_prefix = renamed(healthy(), |name| format!("{}.{name}", owner(name)));
    for both in [by_name, by_prefix] {
        let (_, run) = repair_files(&[("both", &both)], &[]);
        assert!(run.status == 1 && run.stderr.contains("2 adapters, `default` and `french`"), "{run:?}");
        let (scratch, run) = repair_files(&[("both", &both)], &["--adapter", "french"]);
        assert_eq!(load(scratch.path(OUT)), healthy().into_iter().filter(|(name, _)| name.contains("mlp")).collect());
        assert_eq!(run.stdout.lines().filter(|line| line.starts_with("drop ")).count(), 16);
    }
    assert_eq!(repair_files(&[("one", &healthy())], &["--adapter", "french"]).1.status, 1);
}

#[test]
fn what_is_not_understood_is_named_and_left_alone() {
    let scratch = Scratch::new(&[]);
    let mut cases = vec![
        (fixture("checkpoints/files/ia3.bin"), "an adapter that is not LoRA"),
        (fixture("checkpoints/files/rank0.distcp"), "distributed checkpoint"),
    ];
    for (name, phrase) in [
        ("unet.down_blocks.0.attentions.0.proj_in.lora_A.weight", "Diffusers"),
        ("transformer.transformer_blocks.0.attn.to_q.lora_A.weight", "Diffusers"),
        ("text_encoder_2.text_model.encoder.layers.0.self_attn.q_proj.lora_A.weight", "Diffusers"),
        ("lora_unet_down_blocks_0_proj_in.lora_down.weight", "PEFT's LoRA does not use"),
        ("layers.0.attn.q_proj.lora_a.weight", "PEFT's LoRA does not use"),
        ("model.layers.0.self_attn.q_proj.lora_A", "PEFT's LoRA does not use"),
        ("base_model.model.model.layers.0.self_attn.q_proj.hada_w1_a", "an adapter that is not LoRA"),
    ] {
        scratch.write(name, encode(&[(name.to_owned(), zeros(&[4, 32]))].into()));
        cases.push((name.to_owned(), phrase));
    }
    for (file, phrase) in cases {
        let checked = scratch.check(&[&file]);
        assert!(checked.list("findings").is_empty(), "{}", checked.json);
        assert!(checked.json["unchecked"].to_string().contains(phrase), "{}", checked.json);
        let run = scratch.run(&["repair", &file, "--output", "out"]);
        assert!(run.status == 1 && run.stderr.contains(phrase) && !scratch.path("out").exists(), "{run:?}");
    }
    scratch.write("gpt2", encode(&[("transformer.h.0.attn.c_attn.lora_A.weight".to_owned(), zeros(&[4, 32]))].into()));
    assert!(scratch.check(&["gpt2"]).has("stray-prefix"));
}

#[test]
fn the_output_folder_gets_its_config_and_keeps_another() {
    let (scratch, input) = (Scratch::new(&[]), recorded("healthy/adapter_model.safetensors"));
    let config = fs::read_to_string(recorded("healthy/adapter_config.json")).unwrap();
    for output in ["out/", "out/second.safetensors"] {
        assert_eq!(scratch.run(&["repair", &input, "--output", output]).status, 0);
        assert_eq!(scratch.read("out/adapter_config.json"), config);
    }
    scratch.write("out/adapter_config.json", "{}");
    assert_eq!(scratch.run(&["repair", &input, "--output", "out/third"]).status, 2);
    assert!(scratch.read("out/adapter_config.json") == "{}" && !scratch.path("out/third").exists());
    assert_eq!(scratch.run(&["repair", &input, "--output", "out/third", "--force"]).status, 0);
    assert_eq!(scratch.read("out/adapter_config.json"), config);

    scratch.write("out/adapter_config.json", format!("\u{feff}{config}"));
    assert_eq!(scratch.run(&["repair", "out/third", "--output", "out/fourth"]).status, 0);
    assert_eq!(scratch.run(&["repair", "out/third", "--output", "new/"]).status, 0);
    assert_eq!(scratch.read("new/adapter_config.json"), config);

    let (scratch, run) = repair_files(&[("alone", &healthy())], &[]);
    assert!(run.stdout.contains("no `adapter_config.json` was written"), "{run:?}");
    assert!(!scratch.path("out/adapter_config.json").exists());
}
