//! Launch lines and the shell around them.

use crate::common::{self, Checked};
use crate::{NONE, leaves_unchecked, script, value};

fn shell(text: &str) -> Checked {
    common::check(&[("run.sh", &format!("#!/bin/bash\n{text}\n"))], &["--model", "gpt2"])
}

#[test]
fn a_launcher_is_found_behind_wrappers() {
    let lines = [
        "srun torchrun --nproc_per_node 4 train.py",
        "srun --nodes 1 --gres=gpu:8 -J deepspeed torchrun --nproc_per_node 4 train.py",
        "python -u -m torch.distributed.run --nproc_per_node 4 train.py",
        "poetry run accelerate launch --num_processes 4 train.py",
        "uv run --with deepspeed torchrun --nproc_per_node=4 train.py",
        "deepspeed -i a:0,1@b:2,3 -H hosts train.py",
    ];
    for line in lines {
        assert_eq!(value(&shell(line), "devices"), "4", "{line}");
        assert_eq!(
            value(&script(&format!("AutoModel.from_pretrained('gpt2')\n{line}\n"), &[]), "devices"),
            "4",
            "{line}"
        );
    }
    let with_others =
        "srun bash -c \"torchrun --nproc_per_node 4 train.py\"\nuv pip install deepspeed peft\necho deepspeed done";
    assert_eq!(value(&shell(with_others), "devices"), "4");
}

#[test]
fn the_machines_of_a_hostfile_are_not_known() {
    let json = r#"{"train_batch_size": 16, "train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 1,
                   "zero_optimization": {"stage": 2}}"#;
    let run = |flags: &str| {
        let line = format!("#!/bin/bash\ndeepspeed {flags} train.py --deepspeed ds.json\n");
        common::check(&[("run.sh", &line), ("ds.json", json)], &["--model", "gpt2"])
    };
    for flags in ["--hostfile hosts --num_gpus 8", "-H hosts --num_gpus=8", "--include a@b", "--num_gpus 8 $NODES"] {
        let report = run(flags);
        assert!(report.status == 0 && leaves_unchecked(&report, "the number of devices"), "{flags}");
    }
    assert_eq!(run("--hostfile hosts --num_gpus 8 --num_nodes 2").codes("error"), NONE);
    for flags in ["--num_gpus 8", "--hostfile hosts --num_gpus 8 --num_nodes 3"] {
        assert_eq!(run(flags).codes("error"), ["batch-mismatch"], "{flags}");
    }
}

#[test]
fn variables_are_expanded_where_they_are_certain() {
    let texts = [
        "N=4\nARGS=\"--lora_r 2\n  --bf16\"\ntorchrun --nproc_per_node $N train.py $ARGS",
        "export N=4 # GPUs\nARGS=(\n  --bf16 # narrow\n)\nARGS+=(--lora_r 2)\ntorchrun --nproc_per_node=${N} train.py \"${ARGS[@]}\"",
        "RUN='torchrun --nproc_per_node 4'\nif true; then\n  $RUN train.py --lora_r 2 \"$@\"\nfi",
    ];
    for text in texts {
        let report = shell(text);
        assert_eq!((value(&report, "devices"), value(&report, "lora_rank")), ("4", "2"), "{text}");
    }
    for change in ["if big; then N=8; fi", "if big; then\n  N=8\nfi", "for N in 1 2; do :; done", "N=$(nproc --all)"] {
        let report = shell(&format!("N=4\n{change}\ntorchrun --nproc_per_node $N train.py"));
        assert!(leaves_unchecked(&report, "the number of devices"), "{change}");
    }
    assert!(leaves_unchecked(&shell("torchrun --nproc_per_node 2 train.py --bf16 true $MORE"), "$MORE"));
    let pasted = common::check(&[("run.sh", "N=4\ntorchrun --nproc_per_node $N train.py\n")], &["--model", "gpt2"]);
    assert_eq!(value(&pasted, "devices"), "4");
    let doubling = format!("A=xxxxxxxx\n{}torchrun --nproc_per_node 4 train.py", "A=$A$A\n".repeat(80));
    assert_eq!(value(&shell(&doubling), "devices"), "4");
}

#[test]
fn the_flags_of_an_adapter_end_where_the_shell_ends_them() {
    let run = |flags: &str| shell(&format!("torchrun --nproc_per_node 2 train.py {flags}"));
    let lists = [
        r#"'["c_attn", "c_fc"]'"#,
        r#""[\"c_attn\",\"c_fc\"]""#,
        "\"['c_attn','c_fc']\"",
        "[c_attn, c_fc]",
        "c_attn,c_fc; echo done",
        "c_attn c_fc > train.log 2>&1 &",
        "c_attn c_fc 2>errors|tee log",
    ];
    for list in lists {
        let report = run(&format!("--lora_r 4 --lora_target_modules {list}"));
        assert_eq!((value(&report, "lora_targets"), report.has("no-lora-target")), ("c_attn,c_fc", false), "{list}");
    }
    assert_eq!(run("--lora_r 4 --lora_target_modules '.*\\.(c_attn|c_fc)'").codes("error"), NONE);
    assert_eq!(run("--lora_r 4 --lora_target_modules '[\"q_proj\"]'").codes("error"), ["no-lora-target"]);
    let without = run("--lora_r 0");
    assert!(without.status == 0 && without.variable("transformer.wte.weight")["trainable"] == true);
    assert_eq!(run("--use_peft --lora_r 0").status, 1);
}

#[test]
fn accelerate_takes_a_stage_only_for_deepspeed() {
    let chosen = shell("accelerate launch --num_processes 2 --use_deepspeed --zero_stage 3 train.py");
    assert_eq!(chosen.variable("transformer.wpe.weight")["shard_shape"][0], 393_216);
    assert!(!chosen.has("conflicting-setup"));
    let idle = shell("accelerate launch --num_processes 2 --multi_gpu --zero_stage 3 train.py");
    assert_eq!(idle.variable("transformer.wpe.weight")["shard_shape"][0], 1024);
    assert!(idle.message("conflicting-setup").contains("ignores"));
}

#[test]
fn a_shell_file_needs_no_first_line_and_its_words_reach_argparse() {
    let launch = "ARGS=\"--rank 4\n  --epochs 1\"\ntorchrun --nproc_per_node 2 train.py $ARGS --rank 6; echo done\n";
    let train = "import argparse\nfrom peft import LoraConfig\nparser = argparse.ArgumentParser()\n\
                 parser.add_argument('--rank', type=int, default=2)\nparser.add_argument('--epochs', type=int, default=3)\n\
                 args = parser.parse_args()\nLoraConfig(r=args.rank * args.epochs, target_modules=['q_proj'])\n";
    let report =
        crate::common::check(&[("train.py", train), ("run.sh", launch)], &["--model", &crate::model("tiny_llama")]);
    assert_eq!(crate::value(&report, "lora_rank"), "6");
}
