//! What `--write` leaves of a trainer's recipe.

use crate::common::Scratch;
use crate::{json, words};

const LLAMA_FACTORY: &str = "model_name_or_path: Qwen/Qwen3-8B  # the base
stage: sft
do_train: true
finetuning_type: lora
template: qwen3
per_device_train_batch_size: 1
bf16: true
";

const AXOLOTL: &str = "base_model: Qwen/Qwen3-8B
adapter: lora
lora_r: 8
lora_alpha: 16
lora_target_linear: true
sequence_len: 2048
micro_batch_size: 1
gradient_accumulation_steps: 1
gradient_checkpointing: true
fsdp_version: 2
fsdp_config:
  offload_params: true
  transformer_layer_cls_to_wrap: Qwen3DecoderLayer
learning_rate: 0.0002
";

const TRL: &str = "model_name_or_path: Qwen/Qwen3-8B
dataset_name: trl-lib/Capybara
dtype: bfloat16
use_peft: true
per_device_train_batch_size: 1
";

const SWIFT: &str = "CUDA_VISIBLE_DEVICES=0 \\
swift sft \\
    --model Qwen/Qwen3-8B \\
    --tuner_type lora \\
    --torch_dtype bfloat16 \\
    --max_length 2048 \\
    --gradient_accumulation_steps 16
";

#[test]
fn each_trainer_takes_each_of_its_plans() {
    let cases = [
        ("recipe.yaml", LLAMA_FACTORY, "ddp zero2 zero3 fsdp"),
        ("recipe.yaml", AXOLOTL, "ddp zero3 fsdp tp"),
        ("recipe.yaml", TRL, "ddp zero3 fsdp"),
        ("train.sh", SWIFT, "ddp zero2 zero3 fsdp"),
    ];
    let mut diffs = String::new();
    for (name, text, plans) in cases {
        for plan in words(plans) {
            let scratch = Scratch::new(&[(name, text)]);
            let command = format!("suggest {name} --accelerator 4xH100 --plan {plan}");
            diffs += &format!("# {plan}\n{}", scratch.run(&words(&format!("{command} --diff"))).stdout);
            json(&scratch, &format!("{command} --write"));
            let report = scratch.check(&[name, "--accelerator", "4xH100"]);
            assert_eq!(report.json["status"], "passed", "{}{:#}", scratch.read(name), report.json["findings"]);
        }
    }
    insta::assert_snapshot!(diffs);
}

#[test]
fn a_recipe_gets_its_savings_in_its_own_keys() {
    let (_, after) = crate::write("recipe.yaml", LLAMA_FACTORY, "--accelerator 1xT4", "");
    assert!(
        after.starts_with("model_name_or_path: Qwen/Qwen3-8B  # the base\n") && after.contains("quantization_bit: 4"),
        "{after}"
    );
}

#[test]
fn a_new_config_never_replaces_a_file() {
    let scratch = Scratch::new(&[("recipe.yaml", LLAMA_FACTORY), ("ds_zero3.json", "mine")]);
    let run = scratch.run(&words("suggest --write recipe.yaml --devices 4 --plan zero3"));
    assert_eq!(
        (run.status, scratch.read("ds_zero3.json"), scratch.read("recipe.yaml")),
        (2, "mine".into(), LLAMA_FACTORY.into())
    );
}

#[test]
fn a_plan_under_which_saved_modules_would_not_train_is_not_offered() {
    let plain = AXOLOTL.split_once("fsdp_version").unwrap().0;
    let suggest = |recipe: &str| {
        Scratch::new(&[("run.yml", recipe)]).run(&words("suggest run.yml --devices 2 --accelerator h100 --plan tp"))
    };
    assert_eq!(suggest(plain).status, 0);
    let refused = suggest(&format!("{plain}lora_modules_to_save: [lm_head]\n"));
    assert!(refused.status == 2 && refused.stderr.contains("gets no gradient"), "{refused:?}");
}

#[test]
fn a_plan_that_needs_only_a_seed_is_offered_with_its_warning() {
    let model = crate::common::fixture("truth/torch/models/tiny_qwen3.config.json");
    let options = words("--devices 3 --target tp-plan --lora-rank 4 --lora-targets q_proj,o_proj");
    let run = Scratch::new(&[]).run(&[&["suggest", "--model", &model], &options[..]].concat());
    assert!(run.status == 0 && run.stderr.contains("LoRA factors equal"), "{run:?}");
}
