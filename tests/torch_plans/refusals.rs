//! Set-ups that DeepSpeed, accelerate or the trainer refuse, each beside one that it takes.

use crate::common::{self, Checked};
use crate::{NONE, leaves_unchecked, mended, script, value};

const LOAD: &str = "model = AutoModelForCausalLM.from_pretrained('gpt2')\n";
const ZERO: &str = r#""train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 2}"#;

fn trainer(arguments: &str) -> String {
    format!("arguments = TrainingArguments('out', {arguments})\n{LOAD}")
}

fn accelerate(kind: &str, rest: &str) -> String {
    format!("distributed_type: {kind}\nnum_processes: 2\n{rest}\n")
}

#[track_caller]
fn assert_pairs(pairs: &[(&str, &str)], run: impl Fn(&str) -> Checked) {
    for (refused, taken) in pairs {
        let (bad, good) = (run(refused), run(taken));
        assert!(bad.status == 1 && !bad.has("needs-input"), "{refused}: {}", bad.json["findings"]);
        assert_eq!(good.codes("error"), NONE, "{taken}");
    }
}

#[test]
fn only_fields_of_the_file_clash_with_a_deepspeed_config() {
    let run = |top: &str, nested: &str, line: &str| {
        let yaml =
            accelerate("DEEPSPEED", &format!("{top}\ndeepspeed_config:\n  deepspeed_config_file: ds.json\n  {nested}"));
        let (json, line) = (format!("{{{ZERO}}}"), format!("#!/bin/bash\n{line} train.py\n"));
        common::check(&[("a.yaml", &yaml), ("ds.json", &json), ("run.sh", &line)], &["--model", "gpt2"]).status
    };
    let flagged = "accelerate launch --config_file a.yaml --mixed_precision bf16";
    assert_eq!((run("", "", flagged), run("mixed_precision: fp16", "", flagged)), (0, 0));
    assert_eq!(run("mixed_precision: bf16", "", "accelerate launch"), 1);
    assert_eq!(run("", "offload_param_nvme_path: /disk", flagged), 1);
    assert_eq!(run("mixed_precision: bf16", "zero_stage: 2", "torchrun --nproc_per_node 2"), 0);
}

#[test]
fn the_trainer_compares_the_config_with_its_arguments() {
    let run = |case: &str| {
        let (setting, arguments) = case.split_once(" | ").unwrap();
        script(&trainer(&format!("deepspeed={{{ZERO}, {setting}}}, {arguments}")), &[])
    };
    let pairs = [
        (
            "'optimizer': {'params': {'betas': [0.9, 0.95]}} | ",
            "'optimizer': {'params': {'betas': [0.9, 0.95]}} | adam_beta2=0.95",
        ),
        (
            "'scheduler': {'params': {'warmup_num_steps': 9}} | ",
            "'scheduler': {'params': {'warmup_num_steps': 9}} | warmup_steps=0.1",
        ),
        (
            "'scheduler': {'params': {'total_num_steps': 9}} | max_steps=8",
            "'scheduler': {'params': {'total_num_steps': 9}} | ",
        ),
        ("'bf16': {'enabled': True} | bf16=False", "'bf16': {'enabled': True} | bf16=False, bf16_full_eval=True"),
        (
            "'train_batch_size': 'auto' | gradient_accumulation_steps=4",
            "'steps_per_print': 1 | gradient_accumulation_steps=4",
        ),
        (
            "'zero_optimization': {'stage': 3} | auto_find_batch_size=True",
            "'steps_per_print': 1 | auto_find_batch_size=True",
        ),
        ("'steps_per_print': 1 | fsdp=True", "'steps_per_print': 1 | fsdp=False"),
        ("'zero_optimization': True | ", "'zero_optimization': {'stage': 0} | "),
    ];
    assert_pairs(&pairs, run);
    let text = trainer(&format!("deepspeed={{\"train_batch_size\": \"auto\", {ZERO}}}, gradient_accumulation_steps=4"));
    assert!(mended(&[("train.py", &text)], &[]).contains(r#""gradient_accumulation_steps": "auto""#));
}

#[test]
fn the_trainer_compares_what_accelerate_writes() {
    let run = |case: &str| {
        let (setting, arguments) = case.split_once(" | ").unwrap();
        let yaml = accelerate("DEEPSPEED", &format!("deepspeed_config:\n  zero_stage: 2\n{setting}"));
        common::check(&[("a.yaml", &yaml), ("train.py", &trainer(arguments))], &[])
    };
    let pairs = [
        ("  gradient_accumulation_steps: 1 | gradient_accumulation_steps=4", " | gradient_accumulation_steps=4"),
        ("  gradient_clipping: 1.0 | max_grad_norm=0.3", "  gradient_clipping: 1.0 | "),
        ("mixed_precision: bf16 | ", "mixed_precision: fp16 | bf16=True"),
        (&*format!(" | deepspeed={{{ZERO}}}"), " | deepspeed=None"),
        ("zero_stage: 3 | ", "debug: false | "),
    ];
    assert_pairs(&pairs, run);
    let own_loop = "#!/bin/bash\naccelerate launch loop.py --gradient_accumulation_steps 4\n";
    let yaml = accelerate("DEEPSPEED", "deepspeed_config:\n  gradient_accumulation_steps: 1");
    assert_eq!(common::check(&[("a.yaml", &yaml), ("run.sh", own_loop)], &["--model", "gpt2"]).codes("error"), NONE);
}

#[test]
fn deepspeed_refuses_more_than_its_zero_section() {
    let run = |settings: &str, options: &[&str]| {
        let config = format!("{{'train_batch_size': 8, 'zero_optimization': {{'stage': 3}}, {settings}}}");
        let optimizer = "torch.optim.AdamW(model.parameters())";
        script(&format!("{LOAD}deepspeed.initialize(model=model, optimizer={optimizer}, config={config})"), options)
    };
    let offload = "'zero_optimization': {'stage': 2, 'offload_optimizer': {'device': 'cpu'}}";
    let pairs = [
        ("'fp16': True", "'zero_optimization': True"),
        ("'bf16': {'enabled': True, 'loss_scale': 0}", "'fp16': {'enabled': True, 'loss_scale': 0}"),
        ("'communication_data_type': 'float16'", "'communication_data_type': 'FP16'"),
        ("'gradient_allreduce_op': 'sum'", "'gradient_allreduce_op': 'mean'"),
        ("'gradient_clipping': 'auto'", "'gradient_clipping': 1.0"),
        ("'train_batch_size': '8'", "'train_batch_size': 8.0"),
        (offload, &*format!("{offload}, 'zero_force_ds_cpu_optimizer': False")),
    ];
    assert_pairs(&pairs, |settings| run(settings, &[]));
    assert_eq!(run("'bf16': {'loss_scale': 0}", &["--pin", "deepspeed==0.14.2"]).codes("error"), NONE);
    let stage_1 = run("'zero_optimization': {'stage': 1}", &[]);
    assert_eq!(run("'zero_optimization': True", &[]).json["memory"], stage_1.json["memory"]);
}

#[test]
fn fsdp_set_ups_that_are_refused() {
    let own = "fsdp=True, fsdp_config={'activation_checkpointing': True}";
    let in_trainer = [
        ("fsdp='hybrid_shard'", "fsdp='hybrid_shard', fsdp_config={'version': 1}"),
        ("fsdp='full_shard autowrap'", "fsdp='full_shard auto_wrap'"),
        (
            "fsdp=True, fsdp_config={'auto_wrap_policy': 'no_wrap'}",
            "fsdp=True, fsdp_config={'auto_wrap_policy': 'NO_WRAP'}",
        ),
        (&*format!("{own}, gradient_checkpointing=True"), own),
        ("fsdp=True, save_only_model=True, load_best_model_at_end=True", "fsdp=True, save_only_model=True"),
    ];
    assert_pairs(&in_trainer, |arguments| script(&trainer(arguments), &[]));
    let in_version_4 = [("fsdp='offload'", "fsdp='hybrid_shard offload'")];
    assert_pairs(&in_version_4, |arguments| script(&trainer(arguments), &["--pin", "transformers==4.57.6"]));
    let in_plugin = [
        ("fsdp_version=2, forward_prefetch=False", "forward_prefetch=False"),
        ("fsdp_version=2, sharding_strategy='FULL_SHARD'", "sharding_strategy='full_shard'"),
        ("reshard_after_forward=True", "fsdp_version=pick(), reshard_after_forward=True"),
    ];
    assert_pairs(&in_plugin, |arguments| script(&format!("{LOAD}FullyShardedDataParallelPlugin({arguments})"), &[]));
    let in_file = [
        ("fsdp_sync_module_states: false", "fsdp_sync_module_states: false\n  fsdp_cpu_ram_efficient_loading: false"),
        ("fsdp_sharding_strategy: FULL", "fsdp_sharding_strategy: 1"),
        ("fsdp_state_dict_type: SHARDED", "fsdp_state_dict_type: SHARDED_STATE_DICT"),
    ];
    assert_pairs(&in_file, |setting| {
        common::check(&[("a.yaml", &accelerate("FSDP", &format!("fsdp_config:\n  {setting}")))], &["--model", "gpt2"])
    });
}

#[test]
fn fsdp_checkpoints_activations_by_itself() {
    let by_path = trainer("fsdp=True, fsdp_config='fsdp.json'");
    let line =
        "#!/bin/bash\ntorchrun train.py --fsdp full_shard --fsdp_config '{\"activation_checkpointing\": true}'\n";
    let yaml = |kind| accelerate(kind, "fsdp_config:\n  activation_checkpointing: true");
    let cases: [(&[(&str, &str)], &str); 6] = [
        (&[("train.py", &trainer("fsdp=True, fsdp_config={'activation_checkpointing': True}"))], "true"),
        (&[("train.py", &by_path), ("fsdp.json", r#"{"fsdp_activation_checkpointing": true}"#)], "true"),
        (&[("run.sh", line)], "true"),
        (&[("a.yaml", &yaml("FSDP"))], "true"),
        (&[("a.yaml", &yaml("MULTI_GPU"))], "false"),
        (&[("train.py", &trainer("fsdp_config={'activation_checkpointing': True}"))], "false"),
    ];
    for (files, wanted) in cases {
        assert_eq!(value(&common::check(files, &["--model", "gpt2"]), "checkpointing"), wanted, "{files:?}");
    }
}

#[test]
fn a_plugin_that_may_not_be_made_is_listed() {
    let plugin = "plugin = None\nif CONDITION:\n    plugin = DeepSpeedPlugin(zero_stage=3)\nAccelerator(deepspeed_plugin=plugin)";
    for text in [
        &plugin.replace("CONDITION", "False"),
        &plugin.replace("CONDITION", "big()"),
        "Accelerator(fsdp_plugin=make())",
    ] {
        assert!(leaves_unchecked(&script(&format!("{LOAD}{text}"), &[]), "plugin"), "{text}");
    }
    assert!(!leaves_unchecked(&script(&format!("{LOAD}{}", plugin.replace("CONDITION", "True")), &[]), "plugin"));
}

#[test]
fn a_null_is_not_taken_for_the_default() {
    let config = r#"{"zero_optimization": {"stage": null}}"#;
    let report = crate::common::check(&[("ds.json", config)], &["--model", &crate::model("tiny_llama")]);
    assert!(report.message("invalid-config").contains("not `None`"));
    let config = r#"{"model_type": "llama", "hidden_size": null}"#;
    assert!(crate::common::refusal(&[("config.json", config)], &[]).contains("`hidden_size` is null"));
}
