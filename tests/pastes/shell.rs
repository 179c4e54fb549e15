//! Launch scripts mean what they mean to the shell, Slurm and Docker.

use crate::common;

const SCRIPT: &str = "from transformers import AutoModelForCausalLM\n\
    model = AutoModelForCausalLM.from_pretrained('Qwen/Qwen2.5-7B', tp_plan='auto')\n";

fn devices(launch: &str, options: &[&str]) -> String {
    let report = common::check(&[("train.py", SCRIPT), ("job", launch)], options);
    let is_launched = |row: &&serde_json::Value| row["name"] == "devices" && row["location"]["file"] == "job";
    let launched = report.list("assumptions").iter().find(is_launched);
    launched.and_then(|row| row["value"].as_str()).unwrap_or("not given").to_owned()
}

#[test]
fn variables_have_the_values_that_the_shell_would_give_them() {
    for (lines, count) in [
        ("N=${N:-2}", "2"),
        ("N=\"${1:-${GPUS:-2}}\"", "2"),
        (": ${N:=2}", "2"),
        ("N=4\nN=${N:-2}", "4"),
        ("N=2 # or N=4 for the big node\n# N=4", "2"),
        ("A=2\nN=$((A * $A + 3))", "7"),
        ("#SBATCH -N 2\nN=$SLURM_JOB_NUM_NODES", "2"),
        ("#SBATCH --gres=gpu:a100:4 # all\nN=${SLURM_GPUS_ON_NODE:-1}", "4"),
        ("#SBATCH --nodes 2 --ntasks-per-node=2\nN=$SLURM_NTASKS", "4"),
        ("##SBATCH --nodes=2\nN=$SLURM_NNODES", "not given"),
        ("date\n#SBATCH --nodes=2\nN=$SLURM_NNODES", "not given"),
        ("if big; then N=4; fi\nN=${N:-2}", "not given"),
    ] {
        assert_eq!(
            devices(&format!("#!/bin/bash\n{lines}\ntorchrun --nproc_per_node $N train.py\n"), &[]),
            count,
            "{lines}"
        );
    }
    assert_eq!(devices("torchrun --nproc_per_node ${N:-2} train.py\n", &["--value", "N=4"]), "4");
}

#[test]
fn a_comment_is_no_part_of_a_command() {
    for launch in [
        "torchrun --nproc_per_node 2 \\\n  # --nnodes 2 \\\n",
        "torchrun --nproc_per_node 2 `# --nnodes 2` \\\n  train.py\n",
        "torchrun --nproc_per_node 2 train.py # \\\n--nnodes 2\n",
    ] {
        assert_eq!(devices(&format!("#!/bin/sh\n{launch}"), &[]), "2", "{launch}");
    }
}

#[test]
fn a_dockerfile_launches_too() {
    assert_eq!(devices("FROM python\nCMD [\"torchrun\", \"--nproc_per_node\", \"2\", \"train.py\"]\n", &[]), "2");
    assert_eq!(devices("FROM python\nENV N=4\nCMD torchrun --nproc_per_node $N train.py\n", &[]), "4");
}
