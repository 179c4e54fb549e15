//! Plans that stand alone: each is put back through `check`, as a user would paste it.

use std::fs;

use serde_json::Value;

use crate::common::{self, Checked, Scratch, fixture};
use crate::words;

const KERAS_DECODERS: [&str; 20] = [
    "bloom_560m",
    "falcon_1b",
    "gemma_2b",
    "gemma_7b",
    "gemma2_2b",
    "gemma3_1b",
    "gemma_tiny",
    "gpt2_base",
    "gpt_oss_20b",
    "llama2_7b",
    "llama3_8b",
    "mistral_7b",
    "mixtral_8x7b",
    "opt_125m",
    "pali_gemma_3b",
    "phi3_mini",
    "qwen1_5_moe_2_7b",
    "qwen2_5_0_5b",
    "qwen3_0_6b",
    "qwen3_moe_30b",
];

const TORCH_DECODERS: [&str; 20] = [
    "bloom_560m",
    "deepseek_v3",
    "falcon_7b",
    "gemma_2b",
    "gemma2_9b",
    "gemma3_1b",
    "gpt2",
    "gpt_oss_20b",
    "granite_3_1_8b",
    "jamba_v0_1",
    "llama_3_2_1b",
    "mamba_130m",
    "mistral_7b_v0_3",
    "mixtral_8x7b",
    "olmo2_7b",
    "opt_1_3b",
    "phi3_mini_4k",
    "pythia_1_4b",
    "qwen2_5_7b",
    "qwen3_30b_a3b",
];

struct Suggested {
    status: i32,
    source: String,
    reasons: String,
}

fn suggest(files: &[(&str, &str)], options: &[&str]) -> Suggested {
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    let run = Scratch::new(files).run(&[&["suggest", "--format", "json"], &names[..], options].concat());
    assert!(run.status < 2, "{options:?} was refused: {}", run.stderr);
    let json: Value = serde_json::from_str(&run.stdout).unwrap();
    Suggested {
        status: run.status,
        source: json["source"].as_str().unwrap().to_owned(),
        reasons: json["reasons"].to_string(),
    }
}

/// Checks the plan, which must be clean and hold at most 1.15 times an even split over 8 devices.
fn assert_sound(source: &str, model: &[&str], more: &[&str]) -> Checked {
    let report = common::check(&[("plan", source)], &[model, more, &["--devices", "8"]].concat());
    assert!(
        report.codes("error").is_empty() && report.codes("warning").is_empty(),
        "{model:?}\n{source}{:#}",
        report.json["findings"]
    );
    let weights = |report: &Checked| report.json["memory"]["weights"].as_f64().unwrap();
    let times = weights(&report) * 8.0 / weights(&common::check(&[], &[model, more].concat()));
    assert!(times <= 1.15, "{model:?} holds {times} times an even split:\n{source}");
    report
}

#[test]
fn every_keras_decoder_gets_a_clean_and_even_layout() {
    for name in KERAS_DECODERS {
        let config = fixture(&format!("truth/keras/models/{name}.config.json"));
        for rank in ["0", "64"] {
            let model = ["--model", &config, "--lora-rank", rank];
            let plan = suggest(&[], &[&model[..], &["--mesh", "batch=1,model=8"]].concat());
            assert!(plan.source.lines().count() < 36, "{}", plan.source);
            for version in ["keras==3.13.2", "keras==3.16.0"] {
                assert_sound(&plan.source, &model, &["--pin", version]);
            }
        }
    }
}

#[test]
fn every_torch_decoder_gets_a_clean_and_even_plan() {
    for name in TORCH_DECODERS {
        let config = fixture(&format!("truth/torch/models/{name}.config.json"));
        let model = ["--model", &config];
        let plan = suggest(&[], &[&model[..], &["--devices", "8"]].concat());
        assert_sound(&plan.source, &model, &[]);
    }
}

#[test]
fn a_layout_made_without_adapters_suits_them_later() {
    for name in ["gemma_2b_en", "llama3_8b_en", "qwen2.5_0.5b_en", "gpt2_base_en"] {
        let plan = suggest(&[], &["--model", name, "--mesh", "batch=1,model=8"]);
        assert_sound(&plan.source, &["--model", name, "--lora-rank", "8"], &["--pin", "keras==3.13.2"]);
    }
}

#[test]
fn roles_are_split_wherever_a_family_keeps_them() {
    for (name, path, spec) in [
        ("llama3_8b_en", "token_embedding/reverse_embeddings", r#"[null,"model"]"#),
        ("gemma_7b_en", "decoder_block_0/attention/query/kernel", r#"["model",null,null]"#),
        ("llama3_8b_en", "transformer_layer_0/self_attention/query/kernel", r#"[null,"model",null]"#),
    ] {
        let report = assert_sound(&suggest(&[], &["--model", name]).source, &["--model", name], &[]);
        assert_eq!(report.variable(path)["spec"].to_string(), spec);
    }
}

#[test]
fn a_listing_is_planned_from_its_shapes() {
    let listing = fs::read_to_string(fixture("truth/keras/models/qwen2_5_0_5b.vars.tsv")).unwrap();
    let odd_names =
        listing.replace("self_attention", "mix+").replace("feedforward_", "f\"#(").replace("token_embedding", "table");
    for text in [listing, odd_names] {
        let scratch = Scratch::new(&[("model.tsv", &text)]);
        let path = scratch.path("model.tsv");
        let model = ["--model", path.to_str().unwrap()];
        assert_sound(&suggest(&[], &model).source, &model, &[]);
    }
}

#[test]
fn the_mesh_keeps_its_names_as_text() {
    let plan = suggest(&[], &["--model", "gemma_7b_en", "--mesh", "da\"ta=2,t\np=4"]);
    assert!(plan.source.contains(r#"DeviceMesh((2, 4), ("da\"ta", "t\np")"#), "{}", plan.source);
    assert_sound(&plan.source, &["--model", "gemma_7b_en"], &[]);
}

#[test]
fn room_to_spare_buys_less_communication() {
    let mesh_on = |accelerator| {
        let options = format!(
            "--model gemma_7b_en --lora-rank 8 --batch-size 8 --sequence-length 128 --accelerator {accelerator}"
        );
        let plan = suggest(&[], &words(&options));
        let report = common::check(&[("plan.py", &plan.source)], &words(&options));
        assert_eq!((plan.status, report.json["memory"]["fit"]["verdict"].as_str()), (0, Some("fits")));
        report.json["communication"]["total"].as_u64().unwrap()
    };
    assert!(mesh_on("8xH100") < mesh_on("v3-8"));
}

#[test]
fn when_nothing_fits_it_names_the_fewest_devices_that_would() {
    let on = |accelerator: &str| {
        suggest(
            &[],
            &words(&format!("--model llama3_8b_en --lora-rank 8 --sequence-length 256 --accelerator {accelerator}")),
        )
    };
    let plan = on("2x8GiB");
    assert_eq!(plan.status, 1);
    assert!(
        plan.reasons.contains("Nothing fits on 2 devices; the smallest power of two that fits is 8 devices"),
        "{}",
        plan.reasons
    );
    assert_eq!((on("4x8GiB").status, on("8x8GiB").status), (1, 0));
}

#[test]
fn a_broken_plan_still_gives_its_model_and_adapters() {
    let script = fs::read_to_string(fixture("truth/scenarios/loose-regex-hits-lora.py")).unwrap();
    let plan = suggest(&[("train.py", &script)], &[]);
    assert!(plan.reasons.contains("fails with `rank-mismatch`"), "{}", plan.reasons);
    assert!(plan.source.contains("lora_kernel_a"), "{}", plan.source);

    let plan = suggest(
        &[("train.py", "import keras\nlayout_map = keras.distribution.LayoutMap(((\n")],
        &["--model", "gemma_2b_en"],
    );
    assert_sound(&plan.source, &["--model", "gemma_2b_en"], &[]);
}

#[test]
fn it_compares_itself_with_a_plan_that_works() {
    let script = fs::read_to_string(fixture("truth/scenarios/gemma9b-clean.py")).unwrap();
    assert!(suggest(&[("train.py", &script)], &[]).reasons.contains("each device holds 4.41 GiB"));
}

#[test]
fn deepspeed_goes_only_as_far_as_it_must() {
    let zero = |options: &str| {
        let options = format!("--model meta-llama/Llama-3.1-8B --target deepspeed --checkpointing on {options}");
        serde_json::from_str::<Value>(&suggest(&[], &words(&options)).source).unwrap()["zero_optimization"].clone()
    };
    assert_eq!(zero("--lora-rank 8 --accelerator 8xH100")["stage"], 2);
    let partitioned = zero("--lora-rank 8 --accelerator 8xT4");
    assert!(partitioned["stage"] == 3 && partitioned["offload_optimizer"].is_null());
    assert_eq!(zero("--accelerator 8xT4")["offload_optimizer"]["device"], "cpu");
}

#[test]
fn the_target_decides_what_a_hub_id_means() {
    let model = "--model meta-llama/Llama-3.1-8B";
    assert!(suggest(&[], &words(model)).source.contains(r#""model.layers.*.self_attn.q_proj": "colwise""#));
    assert!(suggest(&[], &words(&format!("{model} --target keras"))).source.contains("LayoutMap"));
    let run = Scratch::new(&[]).run(&words("suggest --model gemma_2b_en --target tp-plan"));
    assert!(run.status == 2 && run.stderr.contains("needs a Hub id"), "{}", run.stderr);
}

#[test]
fn fits_means_that_the_estimate_is_within_the_memory() {
    for length in ["256", "1024", "2048", "4096", "8192"] {
        let options = format!("--model Qwen/Qwen3-8B --lora-rank 8 --accelerator 1xL4 --sequence-length {length}");
        let report = common::check(&[], &words(&options));
        let (peak, limit) = (&report.json["memory"]["total"], &report.json["memory"]["fit"]["limit"]);
        assert_eq!(suggest(&[], &words(&options)).status == 0, peak.as_u64().unwrap() <= limit.as_u64().unwrap());
    }
}

#[test]
fn a_listing_gets_no_claim_about_heads_and_no_key_for_a_sequentials_members() {
    let listing = fs::read_to_string(fixture("truth/torch/models/tiny_llama.vars.tsv")).unwrap();
    let listing = listing + "model.merger.mlp.0.weight\t512,512\tfloat32\nmodel.merger.mlp.2.weight\t64,512\tfloat32\n";
    let plan = suggest(&[("model.tsv", &listing)], &words("--target tp-plan --devices 2")).source;
    assert!(plan.contains("q_proj") && !plan.contains("by heads") && !plan.contains("merger"), "{plan}");
}
