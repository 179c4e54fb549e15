//! What breaks a LoRA run between loading and the first optimizer step, each beside its near misses.

use crate::common::{self, Checked};
use crate::{NONE, mended, model};

const HEAD: &str = "import os, torch\nfrom peft import *\nfrom transformers import *\n";
const LORA: &str = "model = get_peft_model(model, LoraConfig(r=4))";
const FOUR_BITS: &str = "quantization_config=BitsAndBytesConfig(load_in_4bit=True)";
const V4: [&str; 2] = ["--pin", "transformers==4.57.6"];

fn text(load: &str, middle: &str, arguments: &str) -> String {
    format!(
        "{HEAD}model = AutoModelForCausalLM.from_pretrained('m', {load})\n{middle}\n\
         Trainer(model=model, args=TrainingArguments('out', {arguments})).train()\n"
    )
}

/// `beside` is a launch line or accelerate's config.
fn check(script: &str, beside: &str, more: &[&str]) -> Checked {
    let name = if beside.contains("train.py") { "run.sh" } else { "accelerate.yaml" };
    let files = [("train.py", script), (name, beside)];
    common::check(&files[..1 + usize::from(!beside.is_empty())], &[&["--model", &model("tiny_llama")], more].concat())
}

#[track_caller]
fn expect(errors: &[&str], script: &str, beside: &str, more: &[&str]) {
    assert_eq!(check(script, beside, more).codes("error"), errors, "{script}{beside}");
}

fn fixed(script: &str, beside: (&str, &str), more: &[&str]) -> String {
    mended(&[("train.py", script), beside], &[&["--model", &model("tiny_llama")], more].concat())
}

const TWO: &str = "torchrun --nproc_per_node 2 train.py";
const LAUNCH: (&str, &str) = ("run.sh", TWO);

#[test]
fn a_frozen_adapter_is_not_trained() {
    let loaded = "model = PeftModel.from_pretrained(model, 'saved')";
    for middle in [
        loaded,
        "model.load_adapter('saved')",
        "model = get_peft_model(model, LoraConfig(inference_mode=True))",
        &format!("{LORA}\nmodel = prepare_model_for_kbit_training(model)"),
        &format!("{loaded}.merge_and_unload()"),
    ] {
        expect(&["nothing-trains"], &text("", middle, ""), "", &[]);
    }
    for middle in [
        "model = PeftModel.from_pretrained(model, 'saved', is_trainable=True)",
        "model = PeftModel.from_pretrained(model, 'saved', 'default', True)",
        "model = PeftModel.from_pretrained(model, 'saved', **acme.options())",
        &format!("{loaded}\nmodel.set_adapter('default')"),
        &format!("{loaded}\nacme.thaw(model)"),
        &format!("{loaded}\nfor name, p in model.named_parameters():\n    p.requires_grad = 'lora' in name"),
        &format!("{loaded}.merge_and_unload()\n{LORA}"),
        &format!("{loaded}.merge_and_unload()\nmodel.requires_grad_(True)"),
        &format!("model = prepare_model_for_kbit_training(model)\n{LORA}"),
    ] {
        expect(&NONE, &text("", middle, ""), "", &[]);
    }
    expect(&NONE, &text("", loaded, "").replace(".train()", ".evaluate()"), "", &[]);
    assert!(fixed(&text("", loaded, ""), LAUNCH, &[]).contains("'saved', is_trainable=True)"));
}

#[test]
fn a_quantized_model_needs_an_adapter() {
    expect(&["nothing-trains"], &text(FOUR_BITS, "", ""), "", &[]);
    expect(&NONE, &text(FOUR_BITS, LORA, ""), "", &[]);
    expect(&NONE, &text(FOUR_BITS, "model = acme.adapt(model)", ""), "", &[]);
}

#[test]
fn the_scaler_refuses_what_is_trained_in_16_bits() {
    let (half, code) = ("dtype=torch.float16", ["unscalable-gradient"]);
    let head = "model = get_peft_model(model, LoraConfig(modules_to_save=['lm_head']))";
    let narrow = "model = get_peft_model(model, LoraConfig(), autocast_adapter_dtype=False)";
    for middle in ["", head, narrow, "model.add_adapter(LoraConfig())", &format!("{LORA}.half()")] {
        expect(&code, &text(half, middle, "fp16=True"), "", &[]);
        expect(&NONE, &text(half, middle, "bf16=True"), "", &[]);
    }
    expect(&code, &text(half, LORA, "fp16=True"), "", &["--pin", "peft==0.11.1"]);
    expect(&code, &text(half, head, ""), "distributed_type: MULTI_GPU\nnum_processes: 2\nmixed_precision: fp16\n", &[]);
    for cure in [
        "for p in model.parameters():\n    if p.requires_grad:\n        p.data = p.data.float()",
        "for p in acme.trained():\n    p.data = p.data.float()",
        "cast_mixed_precision_params(model, torch.float16)",
        "model.lm_head.to(torch.float32)",
    ] {
        expect(&NONE, &text(half, &format!("{head}\n{cure}"), "fp16=True"), "", &[]);
    }
    expect(&NONE, &text(half, LORA, "fp16=True"), "", &[]);
    expect(&NONE, &text(half, head, "fp16=not torch.cuda.is_bf16_supported()"), "", &[]);
    expect(&NONE, &text(half, head, "fp16=True"), "distributed_type: DEEPSPEED\nnum_processes: 2\n", &[]);
    assert!(fixed(&text(half, head, "fp16=True"), LAUNCH, &[]).contains("bf16=True"));
}

#[test]
fn some_releases_of_trl_narrow_the_adapter_of_a_quantized_model() {
    let script = format!(
        "{HEAD}from trl import SFTConfig, SFTTrainer\nmodel = AutoModelForCausalLM.from_pretrained('m', {FOUR_BITS})\n\
         SFTTrainer(model, SFTConfig('out', fp16=True), peft_config=LoraConfig()).train()\n"
    );
    for (pin, errors) in [("trl==0.25.1", &[][..]), ("trl==0.26.0", &["unscalable-gradient"]), ("trl==1.20.0", &[])] {
        expect(errors, &script, "", &["--pin", pin]);
    }
}

#[test]
fn reentrant_checkpointing_meets_ddp() {
    let (on, code) = ("gradient_checkpointing=True", ["reentrant-checkpointing"]);
    let reentrant = format!("{on}, gradient_checkpointing_kwargs={{'use_reentrant': True}}");
    let thawed = format!("{LORA}\nmodel.enable_input_require_grads()");
    expect(&code, &text("", LORA, &reentrant), TWO, &[]);
    expect(&code, &text("", &thawed, on), TWO, &V4);
    expect(&code, &text(FOUR_BITS, &format!("model = prepare_model_for_kbit_training(model)\n{LORA}"), ""), TWO, &V4);
    expect(&NONE, &text("", LORA, &reentrant), "", &[]);
    expect(&NONE, &text("", LORA, on), TWO, &[]);
    expect(&NONE, &text("", "", &reentrant), TWO, &[]);
    expect(&NONE, &text("", "model.add_adapter(LoraConfig())", &reentrant), TWO, &[]);
    expect(&NONE, &text("", LORA, &format!("{reentrant}, ddp_find_unused_parameters=False")), TWO, &[]);
    expect(&NONE, &text("", LORA, &format!("{reentrant}, **acme.more()")), TWO, &[]);
    expect(&NONE, &text("", LORA, &format!("{reentrant}, fsdp=True")), TWO, &[]);
    assert!(fixed(&text("", LORA, &reentrant), LAUNCH, &[]).contains("'use_reentrant': False"));
    assert!(fixed(&text("", &thawed, on), LAUNCH, &V4).contains("_kwargs={\"use_reentrant\": False}"));
}

#[test]
fn reentrant_checkpointing_meets_frozen_embeddings() {
    let (on, enable) = ("gradient_checkpointing=True", "model.gradient_checkpointing_enable()");
    expect(&["reentrant-checkpointing"], &text("", LORA, on), "", &V4);
    expect(&["reentrant-checkpointing"], &text("", &format!("{LORA}\n{enable}"), ""), "", &V4);
    expect(&NONE, &text("", LORA, on), "", &[]);
    expect(&NONE, &text("", &format!("{enable}\n{LORA}"), on), "", &V4);
    expect(&NONE, &text("", &format!("{LORA}\nmodel.enable_input_require_grads()"), on), "", &V4);
    expect(&NONE, &text("", &LORA.replace("r=4", "modules_to_save=['embed_tokens']"), on), "", &V4);
    expect(&NONE, &text(FOUR_BITS, &format!("model = prepare_model_for_kbit_training(model)\n{LORA}"), on), "", &V4);
}

#[test]
fn every_rank_loads_onto_one_gpu() {
    let on = |device: &str| text(&format!("{FOUR_BITS}, device_map={device}"), LORA, "");
    for device in ["{'': 0}", "0", "'cuda:0'"] {
        expect(&["device-map-conflict"], &on(device), TWO, &V4);
        assert_eq!(check(&on(device), TWO, &[]).codes("warning"), ["device-map-conflict"]);
    }
    for (device, launch) in [
        ("{'': 0}", ""),
        ("{'': 0}", "torchrun --nnodes 2 --nproc_per_node 1 train.py"),
        ("{'': int(os.environ.get('LOCAL_RANK', 0))}", TWO),
        ("{'': torch.cuda.current_device()}", TWO),
    ] {
        assert!(!check(&on(device), launch, &V4).has("device-map-conflict"), "{device} {launch}");
    }
    let hidden =
        on("0").replace("model = Auto", "os.environ['CUDA_VISIBLE_DEVICES'] = os.environ['LOCAL_RANK']\nmodel = Auto");
    expect(&NONE, &hidden, TWO, &V4);
    assert!(fixed(&on("{'': 0}"), LAUNCH, &V4).contains("{'': int(os.environ[\"LOCAL_RANK\"])}"));
}

fn fsdp(version: u8, more: &str) -> String {
    format!(
        "distributed_type: FSDP\nnum_processes: 2\nfsdp_config:\n  fsdp_version: {version}\n  \
         fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP\n  {more}\n"
    )
}

#[test]
fn fsdp1_needs_quantized_weights_stored_as_the_others_are() {
    let stored = |dtype: &str| {
        let config = FOUR_BITS.replace("True", &format!("True, bnb_4bit_quant_storage=torch.{dtype}"));
        text(&format!("dtype=torch.bfloat16, {config}"), LORA, "")
    };
    let by_default = text(&format!("dtype=torch.bfloat16, {FOUR_BITS}"), LORA, "");
    for script in [&by_default, &stored("uint8"), &stored("float16"), &by_default.replace("4bit", "8bit")] {
        expect(&["fsdp-wrap"], script, &fsdp(1, ""), &[]);
    }
    expect(&NONE, &stored("bfloat16"), &fsdp(1, ""), &[]);
    expect(&NONE, &by_default, &fsdp(2, ""), &[]);
    assert!(fixed(&by_default, ("a.yaml", &fsdp(1, "")), &[]).contains("bnb_4bit_quant_storage=\"bfloat16\""));
}

fn by_hand(load: &str, wrap: &str) -> String {
    format!(
        "{HEAD}from functools import partial\nfrom torch.distributed.fsdp import FullyShardedDataParallel as FSDP, \
         fully_shard, register_fsdp_forward_method\nfrom torch.distributed.fsdp.wrap import *\n\
         base = model = AutoModelForCausalLM.from_pretrained('m', {load})\n{LORA}\n\
         blocks = partial(transformer_auto_wrap_policy, transformer_layer_cls={{LlamaDecoderLayer}})\n{wrap}\n"
    )
}

#[test]
fn a_unit_of_fsdp1_is_uniform() {
    let (narrow, wide) = ("dtype=torch.bfloat16", "dtype=torch.float32");
    let wrap = "model = FSDP(model, auto_wrap_policy=blocks, use_orig_params=True)";
    assert!(
        check(&by_hand(narrow, wrap), "", &[]).message("fsdp-wrap").contains("one is bfloat16 and the other float32")
    );
    expect(&["fsdp-wrap"], &by_hand(wide, &wrap.replace("True", "False")), "", &[]);
    expect(&NONE, &by_hand(wide, wrap), "", &[]);
    expect(&NONE, &by_hand(narrow, &wrap.replace("(model", "(model.to(torch.bfloat16)")), "", &[]);
    expect(&NONE, &by_hand(narrow, "FSDP(model, auto_wrap_policy=fsdp_auto_wrap_policy(model))"), "", &[]);
    expect(&NONE, &by_hand(narrow, &wrap.replace("blocks", "acme.policy")), "", &[]);
    // The trainer takes PEFT's policy by itself.
    let trained = text(narrow, LORA, "bf16=True");
    expect(&NONE, &trained, &fsdp(1, "fsdp_use_orig_params: false"), &[]);
    expect(&["fsdp-wrap"], &trained, &fsdp(1, ""), &["--pin", "transformers==4.38.2"]);
}

#[test]
fn generate_must_pass_through_the_root() {
    let (shard, generate) = ("for block in base.model.layers:\n    fully_shard(block)", "model.generate(ids)");
    let script = |wrap: &str| by_hand("dtype=torch.float32", &format!("{wrap}\n{generate}"));
    expect(&["fsdp-wrap"], &script(&format!("{shard}\nfully_shard(model)")), "", &[]);
    expect(&["fsdp-wrap"], &script("model = FSDP(model, auto_wrap_policy=blocks, use_orig_params=True)"), "", &[]);
    for rest in [
        "fully_shard(base)",
        "fully_shard(model)\nregister_fsdp_forward_method(model, 'generate')",
        "fully_shard(model)\nmodel(ids)",
    ] {
        expect(&NONE, &script(&format!("{shard}\n{rest}")), "", &[]);
    }
}

#[test]
fn accelerate_once_saved_one_rank_of_an_adapter() {
    let full = fsdp(2, "fsdp_state_dict_type: FULL_STATE_DICT");
    let (script, old) = (text("", LORA, ""), ["--pin", "accelerate==1.14.0"]);
    assert_eq!(check(&script, &full, &old).codes("warning"), ["partial-tensor"]);
    expect(&["partial-tensor"], &script.replace("train()", "train(resume_from_checkpoint=True)"), &full, &old);
    assert!(!check(&script, &full, &["--pin", "accelerate==1.15.0"]).has("partial-tensor"));
    assert!(!check(&script, &full.replace("FULL_", "SHARDED_"), &old).has("partial-tensor"));
    assert!(!check(&text("", "", ""), &full, &old).has("partial-tensor"));
}
