//! Which model a verdict is about, what the script does with it, and the calls that leave that open.

use crate::changes::{on_llama, trained};
use crate::common::Checked;
use crate::{NONE, leaves_unchecked, script, value};

const LOAD: &str = "net = AutoModelForCausalLM.from_pretrained('meta-llama/Llama-3.1-8B')\n";
const TRAIN: &str = "trainer = Trainer(model, TrainingArguments('out'))\ntrainer.train()\n";

fn status(report: &Checked) -> &str {
    report.json["status"].as_str().unwrap()
}

#[test]
fn the_model_that_reaches_a_trainer_or_an_optimizer_counts() {
    let users = [
        "Trainer(model=net).train()",
        "torch.optim.AdamW(net.parameters())",
        "torch.optim.AdamW([{'params': [p for p in net.to('cuda').parameters() if p.requires_grad]}])",
        "class Mine(Trainer):\n    pass\nMine(net).train()",
        "class Mine(Trainer):\n    def __init__(self, weight, **more):\n        super().__init__(**more)\nMine(1, model=net)",
    ];
    for user in users {
        let report = script(&format!("judge = AutoModel.from_pretrained('gpt2')\n{LOAD}{user}\n"), &[]);
        assert_eq!(value(&report, "model"), "meta-llama/Llama-3.1-8B", "{user}");
    }
}

#[test]
fn a_trainer_loads_its_model_by_name() {
    let run = |settings: &str, more: &str| {
        let trainer =
            format!("SFTTrainer('Qwen/Qwen2.5-7B', SFTConfig('out', {settings}), peft_config=LoraConfig(), {more})");
        script(&format!("{trainer}.train()\nAutoModelForCausalLM.from_pretrained('gpt2')\n"), &[])
    };
    let report =
        run("model_init_kwargs={'dtype': 'float16'}", "quantization_config=BitsAndBytesConfig(load_in_8bit=True)");
    assert_eq!(
        ["model", "dtype", "quantization"].map(|name| value(&report, name)),
        ["Qwen/Qwen2.5-7B", "float16", "int8"]
    );
    assert_eq!((value(&run("", ""), "dtype"), status(&report)), ("float32", "passed"));
    assert_eq!(status(&run("model_init_kwargs=acme.settings()", "")), "incomplete");
}

#[test]
fn trls_helpers_stand_for_the_flags() {
    let text = "from trl import SFTTrainer, get_peft_config, get_quantization_config
SFTTrainer('Qwen/Qwen2.5-7B', quantization_config=get_quantization_config(flags), peft_config=get_peft_config(flags))";
    let run = |flags: &str| {
        let line = format!("torchrun --nproc_per_node 2 train.py --learning_rate 1e-4 {flags}");
        crate::common::check(&[("train.py", text), ("run.sh", &line)], &[])
    };
    let (plain, small) = (run(""), run("--use_peft --lora_r 4 --load_in_4bit"));
    assert_eq!((value(&small, "lora_rank"), value(&small, "quantization")), ("4", "int4"));
    assert!(!leaves_unchecked(&plain, "get_"), "{}", plain.json["unchecked"]);
    assert!(leaves_unchecked(&script(text, &[]), "get_quantization_config"));
}

#[test]
fn what_follows_training_is_not_what_is_trained() {
    let wrap = "model = get_peft_model(model, LoraConfig())\n";
    let after = "model = model.merge_and_unload().half()\nmodel.requires_grad_(False)\nprint(model.config.hidden_size)";
    let report = on_llama(&format!("{wrap}{TRAIN}{after}"), &[]);
    assert_eq!((trained(&report).len(), value(&report, "dtype"), status(&report)), (8, "float32", "passed"));
    let merged = format!("model = PeftModel.from_pretrained(model, 'first').merge_and_unload()\n{wrap}{TRAIN}");
    let again = on_llama(&merged, &[]);
    assert_eq!((trained(&again).len(), status(&again)), (8, "passed"));
}

#[test]
fn a_config_that_is_never_applied_adds_no_adapter() {
    let report = on_llama(&format!("lora = LoraConfig()\n{TRAIN}"), &[]);
    assert_eq!(trained(&report).len(), 21);
    assert!(report.message("no-lora-target").contains("never applied"));
    assert_eq!(trained(&on_llama("lora = LoraConfig()", &[])).len(), 8);
}

#[test]
fn a_call_that_may_change_the_model_is_a_gap() {
    let calls = [
        ("model = acme.add_huge_head(model)", "`acme.add_huge_head()`"),
        ("same = model\nacme.patch(same)", "`acme.patch()`"),
        ("acme.patch(parts={'all': [model.lm_head]})", "`acme.patch()`"),
        ("model.make_sparse()", "`make_sparse()`"),
        ("acme.Cluster(8).prepare(model)", "`prepare()`"),
        ("for p in model.parameters():\n    acme.freeze(p)", "`acme.freeze()`"),
        ("acme.tune(Trainer(model))", "the trainer"),
        ("acme.tune(TrainingArguments('out'))", "the plan"),
        ("model.lm_head = torch.nn.Linear(64, 10**9)", "`lm_head`"),
        ("model.to(acme.dtype())", "the dtype"),
        ("if acme.small():\n    model.half()", "the dtype"),
        ("if acme.small():\n    model = get_peft_model(model, LoraConfig())", "whether the adapter is added"),
    ];
    for (text, words) in calls {
        let report = on_llama(&format!("import acme\n{text}\n{TRAIN}"), &[]);
        assert!(
            status(&report) == "incomplete" && leaves_unchecked(&report, words),
            "{text}: {}",
            report.json["unchecked"]
        );
    }
    let added = on_llama("acme.grow(model)\nget_peft_model(model, LoraConfig(target_modules=['new']))", &[]);
    assert_eq!((added.codes("error"), status(&added)), (vec![], "incomplete"));
}

#[test]
fn harmless_calls_leave_the_verdict_whole() {
    let text = "import logging, torch, wandb
from transformers import DataCollatorForSeq2Seq, pipeline
print(model, sum(p.numel() for p in model.parameters()))
logging.getLogger().info('%s', model)
wandb.watch(model)
model.config.use_cache = False
model.to('cuda' if torch.cuda.is_available() else 'cpu').gradient_checkpointing_enable()
collator = DataCollatorForSeq2Seq(tokenizer, model=model)
torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
pipeline('text-generation', model=model)
model.generate(**tokenizer('a').to(model.device))
model.save_pretrained('out')";
    let report = on_llama(&format!("{text}\n{TRAIN}"), &["--accelerator", "H100"]);
    assert_eq!(status(&report), "passed", "{}", report.json["unchecked"]);
}

#[test]
fn a_precision_that_cannot_be_read_is_never_the_default() {
    let settings = [
        ("load_in_4bit=acme.small()", "--quantization"),
        ("quantization_config=BitsAndBytesConfig(load_in_4bit=acme.small())", "--quantization"),
        ("quantization_config=acme.config()", "--quantization"),
        ("dtype=acme.float16", "--dtype"),
    ];
    for (setting, option) in settings {
        let text = format!("AutoModelForCausalLM.from_pretrained('meta-llama/Llama-3.1-8B', {setting})");
        let report = script(&text, &["--accelerator", "T4"]);
        assert_eq!((report.codes("error"), status(&report)), (vec![], "incomplete"), "{setting}");
        let settled = script(&text, &[option, if option == "--dtype" { "float16" } else { "int4" }]);
        assert_eq!(status(&settled), "passed", "{setting}");
    }
}

#[test]
fn a_class_counts_by_its_package() {
    let run =
        |package: &str| script(&format!("from {package} import AutoModel\nAutoModel.from_pretrained('gpt2')"), &[]);
    assert_eq!(run("transformers").codes("error"), NONE);
    assert_eq!(run("tunix").codes("error"), ["needs-input"]);
}

#[test]
fn only_a_script_that_trains_is_costed_as_training() {
    let gradients = |text: &str| script(text, &[]).json["memory"]["gradients"].as_u64().unwrap();
    let planned = LOAD.replace("')", "', tp_plan='auto')");
    let generate = "net.generate(prompt, max_new_tokens=300)";
    for text in [LOAD.to_owned(), format!("{LOAD}{generate}"), format!("{planned}{generate}")] {
        assert_eq!(gradients(&text), 0, "{text}");
    }
    assert_eq!(value(&script(&format!("{LOAD}{generate}"), &[]), "sequence_length"), "300");
    assert!(gradients(&planned) > 0);
    for more in ["LoraConfig()", "TrainingArguments('out')", "fully_shard(net)", "net(batch).loss.backward()"] {
        assert!(gradients(&format!("{LOAD}{more}")) > 0, "{more}");
    }
}

#[test]
fn unsloth_loads_in_four_bits_and_gets_a_verdict() {
    let text = "from unsloth import FastLanguageModel
model, tokenizer = FastLanguageModel.from_pretrained('unsloth/Llama-3.1-8B')
model = FastLanguageModel.get_peft_model(model, r=32)\n";
    let report = script(text, &[]);
    assert_eq!(
        (value(&report, "quantization"), value(&report, "lora_rank"), status(&report)),
        ("int4", "32", "passed")
    );
    assert_eq!(status(&script(text, &["--accelerator", "T4"])), "passed");
}
