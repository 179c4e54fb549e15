//! What the names in a path conventionally mean.

use crate::model::{Job, Part};

/// Segments that a wrapper adds to a path in PyTorch.
const WRAPPERS: [&str; 6] = [
    "base_layer",
    "original_module",
    "token_adapter",
    "_orig_mod",
    "_fsdp_wrapped_module",
    "_checkpoint_wrapped_module",
];

/// Segments from which on a path is an adapter's.
const ADAPTERS: &str = "lora_A lora_B lora_embedding_A lora_embedding_B lora_magnitude_vector lora_dropout \
    modules_to_save trainable_tokens_delta";

const WEIGHTS: &str = "weight kernel embeddings embedding input_embedding scale gamma w";

/// Each job with the names of the layers that do it. Where a name has two jobs, the first is that within attention.
const JOBS: &[(Job, &str)] = &[
    (Job::TokenEmbedding, "token_embedding embed_tokens wte word_embeddings embed_in shared tok_embeddings embedder"),
    (Job::Query, "q_proj q query query_dense query_proj query_projector wq q_lin q_b_proj"),
    (Job::Key, "k_proj k key key_dense key_proj key_projector wk k_lin"),
    (Job::Value, "v_proj v value value_dense value_proj value_projector wv v_lin"),
    (Job::FusedQkv, "qkv_proj qkv query_key_value c_attn Wqkv W_pack"),
    (
        Job::AttentionOutput,
        "o_proj attention_output o out_lin out_proj out dense output_dense c_proj wo output_projector",
    ),
    (Job::Gate, "gate_proj w1 wi_0 ffw_gating feedforward_gate_dense gate_projector"),
    (Job::Up, "up_proj w3 wi wi_1 fc1 c_fc lin1 dense_h_to_4h ffw_gating_2 feedforward_intermediate_dense"),
    (Job::Up, "mlp_intermediate_dense input_projector"),
    (Job::FusedGateUp, "gate_up_proj"),
    (Job::Down, "down_proj w2 wo fc2 c_proj lin2 dense_4h_to_h ffw_linear feedforward_output_dense mlp_output_dense"),
    (Job::Down, "output_projector"),
    (Job::Router, "router router_dense sparse_feedforward_gate_dense"),
    (Job::Head, "lm_head embed_out"),
];

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// A path's last segment, and all before it.
pub(super) fn split_last(path: &str) -> (&str, &str) {
    path.rsplit_once(if path.contains('/') { '/' } else { '.' }).unwrap_or(("", path))
}

/// Whether a word has several segments, and is no number, date or link.
pub(super) fn is_path(word: &str) -> bool {
    let (layer, name) = split_last(word);
    !layer.is_empty()
        && !word.starts_with("//")
        && word.len() <= super::LONGEST_PATH
        && name.contains(char::is_alphabetic)
}

/// Whether a path ends as those of parameters do.
pub(super) fn is_parameter(path: &str) -> bool {
    part(split_last(path).1) != Part::Other
}

/// Whether a parameter of this path cannot have just one dimension.
pub(super) fn must_be_matrix(path: &str) -> bool {
    let (layer, name) = split_last(path);
    part(name) == Part::Weight && (job(layer) != Job::Other || (name == "kernel" && !layer.contains("norm")))
}

/// What a variable of this name is to its layer.
pub(super) fn part(name: &str) -> Part {
    match name {
        "lora_kernel_a" | "lora_embeddings_a" | "lora_a" | "lora_A" | "lora_embedding_A" => Part::LoraA,
        "lora_kernel_b" | "lora_embeddings_b" | "lora_b" | "lora_B" | "lora_embedding_B" => Part::LoraB,
        "bias" | "beta" => Part::Bias,
        "kernel_scale" | "kernel_zero" | "embeddings_scale" | "embeddings_zero" | "g_idx" => Part::Quantization,
        _ if is_among(WEIGHTS, name) => Part::Weight,
        _ => Part::Other,
    }
}

/// A PyTorch path without its wrappers, and apart from that the segments that are an adapter's.
pub(super) fn unwrapped(path: &str) -> (String, Vec<&str>) {
    let is_peft_root =
        |before: &str| before.split('.').all(|name| name.is_empty() || name == "module" || WRAPPERS.contains(&name));
    let path = match path.split_once("base_model.model") {
        Some((before, after)) if is_peft_root(before) => after,
        _ => path,
    };
    let mut segments: Vec<_> = path.split('.').filter(|name| !name.is_empty() && !WRAPPERS.contains(name)).collect();
    let adapter = segments.iter().position(|name| is_among(ADAPTERS, name)).unwrap_or(segments.len());
    let inner = segments.split_off(adapter);
    (segments.join("."), inner)
}

/// The job of the layer at this path.
pub(super) fn job(path: &str) -> Job {
    let (above, name) = split_last(path);
    let parent = split_last(above).1;
    let lower = above.to_lowercase();
    let in_attention = lower.contains("attention") || lower.contains("attn");
    match (parent, name) {
        ("intermediate", "dense") => return Job::Up,
        ("output", "dense") if !in_attention => return Job::Down,
        ("mlp" | "block_sparse_moe", "gate") => return Job::Router,
        ("backbone", "embeddings") => return Job::TokenEmbedding,
        ("predictions" | "lm_head", "decoder") => return Job::Head,
        _ => {}
    }
    let fits = |job: Job| in_attention || job != Job::AttentionOutput || matches!(name, "o_proj" | "attention_output");
    JOBS.iter().find(|(job, names)| fits(*job) && is_among(names, name)).map_or(Job::Other, |(job, _)| *job)
}
