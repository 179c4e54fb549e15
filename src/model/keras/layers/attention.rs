//! Attention layers. Those with heads are each a set of EinsumDense layers.

use super::Spec;
use super::dense::with_features;
use crate::error::Result;
use crate::model::keras::assembly::{Assembly, Shape, join};
use crate::model::{Job, LayerKind, Part, Role};

type Dimension = (u64, Role);

struct Sizes {
    query_heads: u64,
    kv_heads: u64,
    key_size: u64,
    value_size: u64,
    output: Vec<u64>,
}

pub(super) fn multi_head(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (heads, key_size) = (spec.size("num_heads")?, spec.size("key_dim")?);
    let rank = spec.get("output_shape")?.and_then(|shape| shape.as_array()).map_or(1, Vec::len);
    let output = spec.sizes("output_shape", rank)?.filter(|sizes| !sizes.is_empty()).unwrap_or(vec![spec.features()?]);
    let value_size = spec.optional_size("value_dim")?.unwrap_or(key_size);
    attend(assembly, spec, &Sizes { query_heads: heads, kv_heads: heads, key_size, value_size, output })
}

pub(super) fn grouped(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (query_heads, kv_heads) = (spec.size("num_query_heads")?, spec.size("num_key_value_heads")?);
    let (size, output) = (spec.size("head_dim")?, vec![spec.features()?]);
    attend(assembly, spec, &Sizes { query_heads, kv_heads, key_size: size, value_size: size, output })
}

/// `Attention` and `AdditiveAttention`, which learn at most how to scale their scores.
pub(super) fn unprojected(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let additive = spec.class == "AdditiveAttention";
    assembly.plain_layer(&spec.path(), spec.class, LayerKind::Other);
    if spec.flag("use_scale", additive)? {
        assembly.variable(
            "scale",
            if additive { vec![spec.features()?] } else { Vec::new() },
            Vec::new(),
            Part::Other,
        )?;
    }
    if !additive && spec.text("score_mode")? == Some("concat") {
        assembly.variable("concat_score_weight", Vec::new(), Vec::new(), Part::Other)?;
    }
    let [query, value, ..] = spec.inputs else { return Ok(None) };
    Ok(value.last().copied().flatten().map(|width| with_features(query, &[width])))
}

fn attend(assembly: &mut Assembly, spec: &Spec, sizes: &Sizes) -> Result<Option<Shape>> {
    let query = spec.input()?;
    let value = spec.inputs.get(1).unwrap_or(query);
    let key = spec.inputs.get(2).unwrap_or(value);
    let (heads, kv_heads) = ((sizes.query_heads, Role::QueryHeads), (sizes.kv_heads, Role::KvHeads));
    let (key_size, value_size) = ((sizes.key_size, Role::HeadSize), (sizes.value_size, Role::HeadSize));
    assembly.plain_layer(&spec.path(), spec.class, LayerKind::Container);
    assembly.seeds.extend(spec.drops("dropout").then(|| spec.path()));
    let projections = [
        ("query", Job::Query, query, [heads, key_size]),
        ("key", Job::Key, key, [kv_heads, key_size]),
        ("gate", Job::Other, query, [heads, value_size]),
        ("value", Job::Value, value, [kv_heads, value_size]),
    ];
    for (name, job, input, outputs) in projections {
        if name != "gate" || spec.flag("use_gate", false)? {
            let width = (spec.known(input, input.len().saturating_sub(1))?, Role::Hidden);
            project(assembly, spec, (name, job), input, &[width], &outputs)?;
        }
    }
    let outputs: Vec<_> = sizes.output.iter().map(|size| (*size, Role::Hidden)).collect();
    project(assembly, spec, ("attention_output", Job::AttentionOutput), query, &[heads, value_size], &outputs)?;
    Ok(Some(with_features(query, &sizes.output)))
}

/// Adds an EinsumDense that turns the dimensions `inputs` into `outputs`, for each token of `tokens`.
fn project(
    assembly: &mut Assembly,
    spec: &Spec,
    (name, job): (&str, Job),
    tokens: &Shape,
    inputs: &[Dimension],
    outputs: &[Dimension],
) -> Result<()> {
    let mut letters = 'a'..='z';
    let mut labels = |count: usize| letters.by_ref().take(count).collect::<String>();
    let (free, bound, made) = (labels(tokens.len().saturating_sub(1)), labels(inputs.len()), labels(outputs.len()));
    let path = join(&spec.path(), name);
    assembly.einsum_layer(&path, &format!("{free}{bound},{bound}{made}->{free}{made}"), job);
    let (shape, roles) = inputs.iter().chain(outputs).copied().unzip();
    assembly.variable("kernel", shape, roles, Part::Weight)?;
    let (features, roles): (Vec<u64>, _) = outputs.iter().copied().unzip();
    assembly.output(&path, with_features(tokens, &features));
    if spec.flag("use_bias", true)? {
        assembly.variable("bias", features, roles, Part::Bias)?;
    }
    Ok(())
}
