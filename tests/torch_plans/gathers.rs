//! Calls that every rank must make, and calls that only look like a save of the model.

use crate::common::Checked;
use crate::{NONE, script};

const ZERO: &str = "deepspeed={'train_micro_batch_size_per_gpu': 'auto',
    'zero_optimization': {'stage': 3, 'stage3_gather_16bit_weights_on_model_save': True}}";
const FIRST: &str = "if dist.get_rank() == 0:\n    ";

fn after_training(plan: &str, text: &str, devices: &str) -> Checked {
    let start = format!(
        "arguments = TrainingArguments('out', {plan})\nmodel = AutoModelForCausalLM.from_pretrained('gpt2')
trainer = Trainer(model, arguments)\ntrainer.train()"
    );
    script(&format!("{start}\n{text}\n"), &["--devices", devices])
}

#[test]
fn a_gather_on_one_rank_hangs() {
    let cases = [
        (ZERO, "with deepspeed.zero.GatheredParameters(list(model.parameters())): model.save_pretrained('out')"),
        (ZERO, "state = trainer.accelerator.get_state_dict(model)"),
        ("fsdp=True", "state = trainer.accelerator.get_state_dict(model)"),
        ("fsdp=True", "state = {name: p.full_tensor() for name, p in model.state_dict().items()}"),
        ("fsdp=True", "trainer.save_model('out')"),
    ];
    for (plan, gather) in cases {
        let alone = format!("{FIRST}{gather}");
        assert_eq!(after_training(plan, &alone, "2").codes("error"), ["ungathered-save"], "{gather}");
        for (text, devices) in [(gather, "2"), (&alone, "1"), (&format!("{alone}\nelse:\n    {gather}"), "2")] {
            assert!(!after_training(plan, text, devices).has("ungathered-save"), "{text}");
        }
    }
    for condition in ["rank == 0 or is_sharded()", "local_rank == -1"] {
        let report = after_training("fsdp=True", &format!("if {condition}:\n    trainer.save_model()"), "2");
        assert!(!report.has("ungathered-save"), "{condition}");
    }
    let inside =
        "with GatheredParameters(model.parameters()):\n    if rank == 0:\n        model.save_pretrained('out')";
    assert!(!after_training(ZERO, inside, "2").has("ungathered-save"));
    let small =
        after_training(ZERO, &format!("{FIRST}with GatheredParameters(model.transformer.ln_f.bias): pass"), "2");
    assert!(small.status == 0 && small.has("ungathered-save"));
    let shards = "fsdp=True, fsdp_config={'state_dict_type': 'SHARDED_STATE_DICT'}";
    assert_eq!(after_training(shards, &format!("{FIRST}trainer.save_model('out')"), "2").codes("error"), NONE);
}

#[test]
fn a_save_goes_by_what_is_saved_and_not_by_its_name() {
    let saves = |text: &str| after_training(ZERO, text, "2").has("ungathered-save");
    assert!(saves("tokenizer = model\ntokenizer.save_pretrained('out')"));
    assert!(!saves("model = AutoTokenizer.from_pretrained('gpt2')\nmodel.save_pretrained('out')"));
    let own = format!("class Mine(Trainer):\n    pass\nrunner = Mine(model, arguments)\n{FIRST}runner.save_model()");
    assert_eq!(after_training("fsdp=True", &own, "2").codes("error"), ["ungathered-save"]);
}

#[test]
fn what_hangs_from_a_model_is_not_the_model() {
    let savers = [
        "model.peft_config['default']",
        "trainer.model.peft_config.get('default')",
        "AutoTokenizer.from_pretrained(model.name_or_path)",
    ];
    for saver in savers {
        assert!(
            !after_training(ZERO, &format!("{saver}.save_pretrained('out')"), "2").has("ungathered-save"),
            "{saver}"
        );
    }
    assert!(after_training(ZERO, "trainer.model.cpu().save_pretrained('out')", "2").has("ungathered-save"));
}

#[test]
fn a_guard_is_known_by_its_value_and_not_by_its_spelling() {
    let hangs = [
        "chief = int(os.environ.get('RANK', '0')) == 0\nif chief:\n    SAVE",
        "if not trainer.args.process_index:\n    SAVE",
        "if trainer.args.local_rank in (-1, 0):\n    SAVE",
        "n = dist.get_rank()\nif n == -1 or n % 8 < 1:\n    SAVE",
        "if trainer.is_world_process_zero():\n    SAVE",
        "def first():\n    if not dist.is_initialized():\n        return True\n    return dist.get_rank() == 0\nif first():\n    SAVE",
        "def finish():\n    with timer():\n        if dist.get_rank() > 0:\n            return\n    SAVE\nfinish()",
        "for batch in loader:\n    if trainer.args.should_save:\n        SAVE",
    ];
    let judge = |text: &str| after_training("fsdp=True", &text.replace("SAVE", "trainer.save_model()"), "2");
    for text in hangs {
        assert_eq!(judge(text).codes("error"), ["ungathered-save"], "{text}");
    }
    let everywhere = [
        "if trainer.args.local_rank != -1:\n    SAVE",
        "if dist.get_rank() == 0 or acme.sharded():\n    SAVE",
        "is_main_process = acme.wanted()\nif is_main_process:\n    SAVE",
        "if acme.lora_rank() == 0:\n    SAVE",
    ];
    for text in everywhere {
        assert!(!judge(text).has("ungathered-save"), "{text}");
    }
    let perhaps = judge("if dist.get_rank() == 0 and acme.wanted():\n    SAVE");
    assert!(perhaps.status == 0 && perhaps.has("ungathered-save"));
}
