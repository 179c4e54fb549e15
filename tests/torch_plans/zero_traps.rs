use crate::common::{self, Checked};
use crate::{NONE, mended, model, script};

const CONFIG: &str = "zero = {'train_batch_size': 'auto', 'zero_optimization': {'stage': 3}}\n";
const ARGUMENTS: &str = "arguments = TrainingArguments('out', deepspeed=zero)\n";
const LOAD: &str = "model = AutoModelForCausalLM.from_pretrained('meta-llama/Llama-3.1-8B')\n";
const TRAIN: &str = "tokenizer = AutoTokenizer.from_pretrained('meta-llama/Llama-3.1-8B')
model = get_peft_model(model, LoraConfig(r=64))
trainer = Trainer(model=model, args=arguments)
trainer.train()
";

#[test]
fn the_model_must_be_loaded_after_the_arguments() {
    let (early, late) = ([CONFIG, LOAD, ARGUMENTS].concat(), [CONFIG, ARGUMENTS, LOAD].concat());
    assert_eq!(script(&early, &[]).codes("warning"), ["load-before-zero"]);
    assert_eq!(mended(&[("train.py", &early)], &[]), late);
    for quiet in [
        late,
        early.replace("'stage': 3", "'stage': 2"),
        [CONFIG, "keep = HfDeepSpeedConfig(zero)\n", LOAD, ARGUMENTS].concat(),
    ] {
        assert!(!script(&quiet, &[]).has("load-before-zero"), "{quiet}");
    }
}

#[test]
fn a_line_is_not_moved_above_what_it_uses() {
    let text = [LOAD, CONFIG, ARGUMENTS].concat();
    assert_eq!(script(&text, &[]).finding("load-before-zero")["fixes"].as_array().map(Vec::len), Some(0));
}

#[test]
fn a_device_map_is_refused_under_stage_3() {
    let text = [CONFIG, ARGUMENTS, &LOAD.replace("')", "', device_map={'': 0})")].concat();
    assert_eq!(script(&text, &[]).codes("error"), ["device-map-conflict"]);
    assert_eq!(mended(&[("train.py", &text)], &[]), [CONFIG, ARGUMENTS, LOAD].concat());
    assert_eq!(script(&text.replace("'stage': 3", "'stage': 2"), &[]).codes("error"), NONE);
    let spread_first = [CONFIG, &LOAD.replace("')", "', device_map='auto')"), ARGUMENTS].concat();
    assert_eq!(script(&spread_first, &[]).codes("error"), ["device-map-conflict"]);
}

fn saving(lines: &str) -> String {
    [CONFIG, ARGUMENTS, LOAD, TRAIN, lines].concat()
}

#[test]
fn a_save_must_gather() {
    let lost = [
        "model.save_pretrained('adapter')",
        "trainer.model.save_pretrained('adapter')",
        "if torch.distributed.get_rank() == 0:\n    model.save_pretrained('adapter')",
        "torch.save(model.state_dict(), 'adapter.pt')",
        "model.merge_and_unload().save_pretrained('merged')",
        "if trainer.is_world_process_zero():\n    trainer.save_model('adapter')",
        "model.save_pretrained('adapter', state_dict=trainer.accelerator.get_state_dict(trainer.deepspeed))",
    ];
    for lines in lost {
        assert_eq!(script(&saving(lines), &[]).codes("error"), ["ungathered-save"], "{lines}");
    }
    let whole = [
        "trainer.save_model('adapter')",
        "tokenizer.save_pretrained('adapter')",
        "model.config.save_pretrained('adapter')",
        "trainer.push_to_hub()",
        "with deepspeed.zero.GatheredParameters(list(model.parameters())):\n    model.save_pretrained('adapter')",
    ];
    for lines in whole {
        assert!(!script(&saving(lines), &[]).has("ungathered-save"), "{lines}");
    }
}

#[test]
fn a_save_that_is_whole_by_luck_or_may_not_run_is_a_warning() {
    let small = script(&saving("model.save_pretrained('adapter')"), &["--lora-rank", "8"]);
    let unsure = script(&saving("if wanted():\n    model.save_pretrained('adapter')"), &[]);
    for report in [small, unsure] {
        assert_eq!((report.status, report.codes("warning")), (0, vec!["ungathered-save"]));
    }
}

#[test]
fn the_save_is_handed_to_the_trainer() {
    let fixed = mended(
        &[("train.py", &saving("if trainer.is_world_process_zero():\n    model.save_pretrained('adapter')\n"))],
        &[],
    );
    assert!(fixed.ends_with("trainer.train()\ntrainer.save_model('adapter')\n"), "{fixed}");
    assert!(fixed.contains("{'stage3_gather_16bit_weights_on_model_save': True, 'stage': 3}"), "{fixed}");
}

#[test]
fn wrapping_inside_zero_init_needs_a_newer_peft() {
    let block = |indent: &str| {
        format!(
            "!pip install peft==0.11.1\n{CONFIG}with deepspeed.zero.Init(config=zero):\n    {LOAD}{indent}model = get_peft_model(model, LoraConfig())\n"
        )
    };
    assert_eq!(script(&block("    "), &[]).codes("error"), ["zero-init-recursion"]);
    assert_eq!(script(&block(""), &[]).codes("error"), NONE);
    assert_eq!(script(&block("    ").replace("config=zero", "config=zero, enabled=False"), &[]).codes("error"), NONE);
    assert_eq!(mended(&[("train.py", &block("    "))], &[]), block("    ").replace("0.11.1", "0.12.0"));
    assert_eq!(mended(&[("train.py", &block("    "))], &["--pin", "peft==0.4.0"]), block(""));
}

#[test]
fn lightning_wraps_its_hook_in_zero_init() {
    let text = "class Tuner(pl.LightningModule):
    def configure_sharded_model(self):
        self.model = get_peft_model(AutoModelForCausalLM.from_pretrained('gpt2'), LoraConfig())
pl.Trainer(strategy='deepspeed_stage_3').fit(Tuner())
";
    assert_eq!(script(text, &["--pin", "peft==0.4.0"]).codes("error"), ["zero-init-recursion"]);
    assert_eq!(script(&text.replace("stage_3", "stage_2"), &["--pin", "peft==0.4.0"]).codes("error"), NONE);
}

fn with_leaves(name: &str, classes: &str, more: &[&str]) -> Checked {
    let leaves =
        if classes.is_empty() { String::new() } else { format!(r#", "leaf_module": {{"classes": ["{classes}"]}}"#) };
    let json = format!(r#"{{"train_batch_size": "auto", "zero_optimization": {{"stage": 3{leaves}}}}}"#);
    common::check(&[("ds.json", &json)], &[&["--model", &model(name), "--pin", "transformers==4.41.2"], more].concat())
}

#[test]
fn only_the_decoder_layer_as_a_leaf_cures_jamba() {
    assert_eq!(with_leaves("jamba_v0_1", "", &[]).codes("error"), ["zero-fetch-order"]);
    assert_eq!(with_leaves("jamba_v0_1", "JambaSparseMoeBlock", &[]).codes("error"), ["zero-fetch-order"]);
    assert_eq!(with_leaves("jamba_v0_1", "JambaMambaMixer", &[]).codes("error"), ["leaf-module"]);
    assert_eq!(with_leaves("jamba_v0_1", "JambaMambaDecoderLayer", &[]).codes("error"), NONE);
    let slow = format!("{CONFIG}{ARGUMENTS}AutoModelForCausalLM.from_pretrained(name, use_mamba_kernels=False)");
    assert!(
        !script(&slow, &["--model", &model("jamba_v0_1"), "--pin", "transformers==4.41.2"]).has("zero-fetch-order")
    );
}

#[test]
fn experts_must_be_in_a_leaf() {
    assert!(!with_leaves("mixtral_8x7b", "", &[]).has("leaf-module"));
    let old = with_leaves("mixtral_8x7b", "", &["--pin", "deepspeed==0.14.2"]);
    assert!(old.message("leaf-module").starts_with("`MixtralSparseMoeBlock` is not a ZeRO-3 leaf module, so ranks"));
    assert!(!with_leaves("tiny_llama", "", &["--pin", "deepspeed==0.14.2"]).has("leaf-module"));
}
