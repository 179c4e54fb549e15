//! The collectives of well-known plans, against figures worked out by hand.

use super::models::{KERAS_MLP, PEFT_MLP, add_layer, add_linear, add_variable, mlp, place};
use crate::cost::communication::{Transfer, step, total};
use crate::model::Role::*;
use crate::model::{Framework, Job, LayerKind, Model, Part};
use crate::placement::{Layout, Partitioned, Placement};

/// For 8 tokens in float32. On 4 devices an all-reduce sends 6 bytes for each element, and a gather 3.
fn transfers(placement: &Placement) -> Vec<String> {
    let mut lines = Vec::new();
    for row in step(placement, 8, 4) {
        let line = |t: &Transfer| format!("{} {} {} {}", row.path, t.collective.name(), t.tensor, t.bytes);
        lines.extend(row.transfers.iter().map(line));
    }
    lines
}

#[test]
fn a_megatron_pair_pays_one_all_reduce_each_way() {
    for (framework, specs) in [(Framework::Keras, KERAS_MLP), (Framework::Torch, PEFT_MLP)] {
        let placement = place(mlp(framework, false), "batch=1,model=4", specs);
        assert_eq!(transfers(&placement), ["mlp/gate all-reduce dx 768", "mlp/down all-reduce y 768"]);
    }
}

#[test]
fn peft_adds_an_all_reduce_of_tokens_by_rank_to_each_layer() {
    let expected = [
        "mlp/gate all-reduce d_lora_hidden 192",
        "mlp/gate all-reduce dx 768",
        "mlp/up all-reduce d_lora_hidden 192",
        "mlp/down all-reduce lora_hidden 192",
        "mlp/down all-reduce y 768",
    ];
    assert_eq!(transfers(&place(mlp(Framework::Torch, true), "batch=1,model=4", PEFT_MLP)), expected);
}

#[test]
fn keras_sums_the_gradient_of_one_factor_and_gathers_that_of_the_other() {
    let lines = transfers(&place(mlp(Framework::Keras, true), "batch=1,model=4", KERAS_MLP));
    assert_eq!(lines[..2], ["mlp/gate all-gather d_lora_b 480", "mlp/gate all-reduce d_lora_a 384"]);
    assert_eq!(lines[6..], ["mlp/down all-reduce d_lora_b 384", "mlp/down all-gather d_lora_a 480"]);
}

#[test]
fn gemmas_axis_order_costs_more_on_llamas_kernels() {
    let cost = |spec| {
        let mut model = Model::new("llama", Framework::Keras);
        for (name, job, heads) in [("q", Job::Query, 8), ("k", Job::Key, 4), ("v", Job::Value, 4)] {
            add_linear(&mut model, &format!("a/{name}"), job, &[(32, Hidden), (heads, Other), (4, HeadSize)], &[0]);
        }
        add_linear(&mut model, "a/o", Job::AttentionOutput, &[(8, QueryHeads), (4, HeadSize), (32, Hidden)], &[0, 1]);
        total(&step(&place(model, "batch=1,model=4", &[("o/kernel", "model - -"), ("kernel", spec)]), 8, 4))
    };
    assert_eq!(cost("- model -"), 2 * 6 * 8 * 32);
    // Queries, keys and values are scattered and their gradients gathered, y is summed, and dx is gathered.
    assert_eq!(cost("model - -"), 2 * 3 * 8 * 64 + 6 * 8 * 32 + 3 * 8 * 32);
}

#[test]
fn zero_3_gathers_frozen_weights_twice_and_scatters_gradients() {
    let mut placement = place(mlp(Framework::Torch, true), "data=4", &[]);
    let (kernels, factors) = (3 * 16 * 40, 3 * 4 * (16 + 40));
    assert_eq!(total(&step(&placement, 8, 4)), 6 * factors);
    placement.partitioned = Partitioned::Gradients;
    assert_eq!(total(&step(&placement, 8, 4)), 6 * factors);
    placement.partitioned = Partitioned::Parameters;
    placement.placed.iter_mut().for_each(|placed| placed.layout = Layout::Flat { pieces: 4 });
    assert_eq!(total(&step(&placement, 8, 4)), 2 * 3 * (kernels + factors) + 3 * factors);
}

#[test]
fn embeddings_heads_experts_and_norms_count() {
    let mut model = Model::new("moe", Framework::Keras);
    (model.architecture.has_logits, model.architecture.tied_head) = (true, true);
    add_linear(&mut model, "tokens", Job::TokenEmbedding, &[(40, Vocabulary), (16, Hidden)], &[0]);
    add_layer(&mut model, "experts", LayerKind::Experts, Job::Other, &[]);
    add_variable(&mut model, "up", Part::Weight, &[(4, Expert), (16, Hidden), (12, Mlp)]);
    add_variable(&mut model, "down", Part::Weight, &[(4, Expert), (12, Mlp), (16, Hidden)]);
    add_layer(&mut model, "norm", LayerKind::Norm, Job::Other, &[0]);
    add_variable(&mut model, "scale", Part::Weight, &[(16, Hidden)]);
    let specs = [("kernel", "model -"), ("up", "model - -"), ("down", "model - -"), ("scale", "model")];
    let expected = [
        "tokens all-reduce y 768",
        "tokens all-reduce dx 768",
        "experts all-reduce y 768",
        "experts all-reduce dx 768",
        "norm all-gather weight 48",
    ];
    assert_eq!(transfers(&place(model, "batch=1,model=4", &specs)), expected);
}
