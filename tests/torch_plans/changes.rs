//! What a script changes after it has made a config or a model.

use serde_json::json;

use crate::common::{self, Checked};
use crate::{NONE, leaves_unchecked, model, script, value};

pub fn on_llama(text: &str, options: &[&str]) -> Checked {
    let text = format!("model = AutoModelForCausalLM.from_pretrained(name)\n{text}\n");
    script(&text, &[&["--model", &model("tiny_llama")], options].concat())
}

pub fn trained(report: &Checked) -> Vec<&str> {
    let trained = report.list("variables").iter().filter(|variable| variable["trainable"] == true);
    trained.filter_map(|variable| variable["path"].as_str()).collect()
}

#[test]
fn items_that_are_set_in_a_loaded_config_count() {
    let json = r#"{"train_micro_batch_size_per_gpu": 4, "zero_optimization": {"stage": 2}}"#;
    let run = |name: &str, changes: &str, given: &str| {
        let text = format!(
            "with open('configs/ds.json') as file:\n    config = json.load(file)\n{changes}
arguments = TrainingArguments('out', deepspeed={given}, per_device_train_batch_size=2)
config['zero_optimization']['stage'] = 7\nAutoModelForCausalLM.from_pretrained('gpt2')\n"
        );
        common::check(&[("train.py", &text), (name, json)], &["--devices", "2"])
    };
    let changes = "config['zero_optimization']['stage'] = 3\nconfig.update(train_micro_batch_size_per_gpu='auto')";
    let rewritten = format!("{changes}\njson.dump(config, open('new.json', 'w'))");
    for report in [run("ds.json", changes, "config"), run("ds.json", &rewritten, "'new.json'")] {
        assert_eq!(report.codes("error"), NONE);
        assert_eq!(report.variable("transformer.wpe.weight")["shard_shape"], json!([393_216]));
        assert!(!report.json["assumptions"].to_string().contains("DeepSpeed config"));
    }
    assert_eq!(run("ds.json", changes, "'ds.json'").codes("error"), ["batch-mismatch"]);
    let perhaps = run("ds.json", "if small():\n    config['train_micro_batch_size_per_gpu'] = 2", "config");
    assert!(perhaps.status == 0 && leaves_unchecked(&perhaps, "`small()`"));
    assert_eq!(value(&run("other.json", changes, "config"), "DeepSpeed config"), "the one in other.json, for ds.json");
}

#[test]
fn fields_that_are_assigned_to_a_lora_config_count() {
    let run = |changes: &str| {
        on_llama(
            &format!(
                "lora = LoraConfig(r=2, target_modules=['none'])\n{changes}\nget_peft_model(model, lora)\nlora.r = 1"
            ),
            &[],
        )
    };
    let report =
        run("lora.r = 64\nlora.note = 1\nlora.target_modules = {'q_proj'}\nlora.target_modules.add('up_proj')");
    assert_eq!(
        (report.status, value(&report, "lora_rank"), value(&report, "lora_targets")),
        (0, "64", "q_proj,up_proj")
    );
    // Only the constructor refuses these together, and the regex wins.
    let late = run("lora.target_modules = '.*q_proj'\nlora.layers_to_transform = [0]");
    assert_eq!((late.status, trained(&late).len()), (0, 4));
    let perhaps = run("lora.target_modules = ['q_proj']\nif wide():\n    lora.modules_to_save = ['lm_head']");
    assert!(perhaps.status == 0 && leaves_unchecked(&perhaps, "changes to the `LoraConfig`"));
    assert_eq!(run("").codes("error"), ["no-lora-target"]);
    assert_eq!(run("if wide():\n    lora.r = 64").codes("error"), ["needs-input"]);
}

#[test]
fn a_model_config_can_be_updated() {
    let run = |change: &str| {
        script(&format!("config = AutoConfig.from_pretrained('gpt2')\n{change}\nAutoModel.from_config(config)"), &[])
    };
    for change in ["config.update({'vocab_size': 99})", "setattr(config, 'vocab_size', 99)"] {
        assert_eq!(run(change).variable("wte.weight")["shape"][0], 99);
    }
    for change in ["config.update(overrides())", "if small():\n    config.vocab_size = 99"] {
        let report = run(change);
        assert_eq!(report.variable("wte.weight")["shape"][0], 50257);
        assert!(leaves_unchecked(&report, "model's config") || leaves_unchecked(&report, "vocab_size"));
    }
}

#[test]
fn parameters_are_frozen_by_hand() {
    const ALL: &str = "for p in model.parameters():\n    p.requires_grad = False\n";
    const NAMED: &str = "for name, p in model.named_parameters():\n    ";
    let only_head = [
        format!("{ALL}for p in model.lm_head.parameters():\n    p.requires_grad = True"),
        "model.requires_grad_(False)\nmodel.lm_head.weight.requires_grad = True".to_owned(),
        "model.to('cuda').base_model.requires_grad_(False)".to_owned(),
        "model.requires_grad_(False)\nmodel.get_output_embeddings().requires_grad_()".to_owned(),
        format!("{NAMED}if 'lm_head' not in name:\n        p.requires_grad_(False)"),
        format!("{NAMED}if name.startswith('lm_') or 'score' in name:\n        continue\n    p.requires_grad = False"),
        format!("{NAMED}p.requires_grad = 'head' in name"),
        "[p.requires_grad_(False) for n, p in model.named_parameters() if not n.startswith('lm_')]".to_owned(),
    ];
    for text in only_head {
        let report = on_llama(&text, &[]);
        assert_eq!(
            (trained(&report), leaves_unchecked(&report, "requires_grad")),
            (vec!["lm_head.weight"], false),
            "{text}"
        );
    }
    let last = on_llama(&format!("{ALL}model.model.layers[-1].mlp.up_proj.requires_grad_(True)"), &[]);
    assert_eq!(trained(&last), ["model.layers.1.mlp.up_proj.weight"]);

    let all = on_llama("", &[]).list("variables").len();
    let of_others = [
        "copy.deepcopy(model).requires_grad_(False)",
        "for p in AutoModel.from_pretrained('gpt2').parameters():\n    p.requires_grad = False",
        "model(batch).logits.requires_grad_(False)",
        "def hook(module, given, output):\n    output.requires_grad_(True)",
    ];
    for text in of_others {
        assert_eq!(trained(&on_llama(text, &[])).len(), all, "{text}");
    }
    let wrap = "model = get_peft_model(model, LoraConfig(target_modules=['q_proj']))\n";
    assert_eq!(trained(&on_llama(&format!("{ALL}{wrap}"), &[])).len(), 4);
    assert_eq!(
        trained(&on_llama(&format!("{wrap}{NAMED}if 'lora_A' in name:\n        p.requires_grad = False"), &[])).len(),
        2
    );
}

#[test]
fn a_freeze_in_doubt_is_no_shortage_of_memory() {
    let run = |text: &str| {
        let load = "model = AutoModelForCausalLM.from_pretrained('meta-llama/Llama-3.1-8B')";
        script(
            &format!("{load}\n{text}\nTrainer(model).train()\n"),
            &["--accelerator", "a100-40gb", "--batch-size", "1"],
        )
    };
    assert!(run("").has("out-of-memory"));
    let loops = [
        "for p in list(model.parameters())[:acme.depth()]:\n    p.requires_grad = False",
        "for p in model.parameters():\n    p.requires_grad = False\n    if is_last(p):\n        break",
        "model.requires_grad_(False)\nfor layer in top(model):\n    for p in layer.parameters():\n        p.requires_grad = True",
        "for name, p in model.named_parameters():\n    if is_low(name):\n        p.requires_grad = False",
        "for layer in model.model.layers[:acme.depth()]:\n    for p in layer.parameters():\n        p.requires_grad = False",
    ];
    for text in loops {
        let report = run(text);
        assert!(report.status == 0 && leaves_unchecked(&report, "requires_grad"), "{text}");
        assert_eq!(report.json["status"], "incomplete", "{text}");
    }
}

#[test]
fn targets_are_relative_to_the_wrapped_module() {
    let run = |wrapped: &str, regex: &str| {
        on_llama(&format!("{wrapped} = get_peft_model({wrapped}, LoraConfig(target_modules=r'{regex}'))"), &[])
    };
    let (relative, whole) = (r"layers\.0\..*q_proj", r"model\.layers\.0\..*q_proj");
    let inner = run("model.model", relative);
    assert_eq!((inner.codes("error"), inner.has("no-lora-target"), trained(&inner).len()), (vec![], false, 3));
    assert_eq!(trained(&run("model", whole)).len(), 2);
    assert_eq!(run("model.model", whole).codes("error"), ["no-lora-target"]);
    assert_eq!(run("model", relative).codes("error"), ["no-lora-target"]);
}
