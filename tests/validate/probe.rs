//! The scripts that `probe` writes. `tests/frameworks` runs them.

use crate::common::Scratch;
use crate::{TP_PLAN, layout_map, run};

#[test]
fn a_pytorch_plan_gets_the_torchrun_form_with_each_ranks_shard() {
    let plan = ("plan.py", "tp_plan = {'model.layers.*.self_attn.q_proj': 'colwise'}\n");
    assert!(run("probe", plan, "torch/tiny_llama", "--devices 3").stdout.contains("[[59, 64], [59, 64], [58, 64]]"));
    let run = run("probe", TP_PLAN, "torch/tiny_llama", "--devices 2");
    assert!(run.status == 0 && run.stdout.contains("torchrun") && run.stdout.contains(r#""shards": [[88, 64]]"#));
}

#[test]
fn a_rejected_plan_gets_a_script_that_expects_the_refusal() {
    let run = run("probe", ("plan.py", &layout_map(1, 8, ".*")), "keras/gemma_tiny", "--devices 8 --lora-rank 4");
    assert!(run.stdout.contains("jax.distributed") && run.stdout.contains(r#""refused": "rank-mismatch""#));
    assert!(run.status == 1 && run.stderr.contains("rank-mismatch"));
}

#[test]
fn an_axis_name_stays_a_string() {
    let model = crate::common::fixture("truth/keras/models/gemma_tiny.config.json");
    let run = Scratch::new(&[]).run(&["probe", "--model", &model, "--mesh", "a\"\\\n\u{1b}b=2"]);
    assert!(run.stdout.contains(r#""mesh": {"a\"\\\n\u001bb": 2}"#), "{run:?}");
}
