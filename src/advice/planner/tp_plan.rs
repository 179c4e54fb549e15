//! Drafts a `tp_plan` for Transformers from the layers' jobs.

use std::fmt::Write;

use super::subject::Subject;
use super::{Checked, Draft, best_of};
use crate::basis::Basis;
use crate::error::Result;
use crate::maps::{HashMap, IndexMap};
use crate::model::{Job, Layer, LayerKind, Model, Part, Role, Variable, torch};
use crate::words::{self, python_string};

/// Styles for the layers that feed a computation, and for the one that follows it.
type Pair = (&'static str, &'static str);

/// Each device computes on its own part.
const SPLIT: Pair = ("colwise", "rowwise");
/// Only the weights are split, which suits any model and any number of devices.
const GATHERED: Pair = ("colwise_gather_output", "rowwise_split_input");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Section {
    Vocabulary,
    SplitAttention,
    GatheredAttention,
    SplitMlp,
    GatheredMlp,
    Experts,
    Other,
}

impl Section {
    fn comment(self) -> &'static str {
        match self {
            Self::Vocabulary => "The vocabulary.",
            Self::SplitAttention => "Attention by heads: one all-reduce a block.",
            Self::GatheredAttention => "Attention needs whole heads, so its weights are split and its inputs gathered.",
            Self::SplitMlp => "The MLP by its width: one all-reduce a block.",
            Self::GatheredMlp => "Gate and up share a weight, so its output is gathered.",
            Self::Experts => "Each expert by its width.",
            Self::Other => "Other large layers, with whole outputs.",
        }
    }
}

/// Keys with their section and style.
type Entries = IndexMap<String, (Section, String)>;

pub(super) fn best(subject: &Subject) -> Result<Checked> {
    let model = &*subject.model;
    let stock = torch::default_tp_plan(model, &Basis::new(&[], &subject.options.pins)).into_iter().collect();
    let divides = |heads: Option<u64>| heads.is_none_or(|heads| heads.is_multiple_of(subject.devices));
    let heads_divide = divides(model.architecture.query_heads) && divides(model.architecture.kv_heads);
    let mut tried = Vec::new();
    for by_heads in [true, false] {
        if by_heads && !(heads_divide && splits_heads(model, &stock)) {
            continue;
        }
        match subject.check(draft(subject, entries(model, &stock, by_heads))) {
            Ok(plan) if plan.score.is_sound() => return Ok(plan),
            other => tried.push(other),
        }
    }
    best_of(tried)
}

/// Whether the model's attention can run on some of its heads, which only its own plan shows.
fn splits_heads(model: &Model, stock: &HashMap<String, String>) -> bool {
    let mut outputs = model.layers.iter().filter(|layer| layer.job == Job::AttentionOutput);
    model.family.is_none() && !model.layers.iter().any(|layer| layer.job == Job::FusedQkv)
        || outputs.any(|layer| stock.get(&key(&layer.path)).is_some_and(|style| style == SPLIT.1))
}

/// The path with `*` for each number.
fn key(path: &str) -> String {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    words::join(path.split('.').map(|part| if is_number(part) { "*" } else { part }), ".")
}

fn entries(model: &Model, stock: &HashMap<String, String>, by_heads: bool) -> Entries {
    let has_fused_mlp =
        model.layers.iter().any(|layer| layer.job == Job::FusedGateUp && layer.kind == LayerKind::Linear);
    let attention = if by_heads { (Section::SplitAttention, SPLIT) } else { (Section::GatheredAttention, GATHERED) };
    let mlp = if has_fused_mlp { (Section::GatheredMlp, GATHERED) } else { (Section::SplitMlp, SPLIT) };
    let whole: u64 = model.variables.iter().map(Variable::bytes).sum();
    let repeats = model.architecture.blocks.unwrap_or(1);

    let mut entries = Entries::default();
    for (layer, variables) in model.layers.iter().zip(model.variables_by_layer()) {
        let variables = variables.iter().map(|index| &model.variables[*index]);
        let weights: Vec<_> = variables.filter(|variable| variable.part == Part::Weight).collect();
        let key = key(&layer.path);
        let copies = if key.contains('*') { repeats } else { 1 };
        let is_large = weights.iter().any(|weight| weight.bytes().saturating_mul(copies) > whole / 1000);
        let (section, style) = match (layer.kind, layer.job) {
            (LayerKind::Experts, _) => {
                entries.extend(experts(layer, &weights));
                continue;
            }
            (LayerKind::Embedding, Job::TokenEmbedding) => (Section::Vocabulary, "embedding_rowwise"),
            (_, Job::Head) => (Section::Vocabulary, GATHERED.0),
            (LayerKind::Linear, _) if &*layer.class == "Conv1D" => continue,
            (LayerKind::Linear, Job::Query | Job::Key | Job::Value | Job::FusedQkv) => (attention.0, attention.1.0),
            (LayerKind::Linear, Job::AttentionOutput) => (attention.0, attention.1.1),
            (LayerKind::Linear, Job::Gate | Job::Up | Job::FusedGateUp) => (mlp.0, mlp.1.0),
            (LayerKind::Linear, Job::Down) => (mlp.0, mlp.1.1),
            // A norm over split heads sums its gradient across devices, which would be wrong for whole ones.
            (LayerKind::Norm, _) if !by_heads && stock.contains_key(&key) => (attention.0, "replicate"),
            // A Mamba mixer reads its layers' weights directly, past any style's hooks.
            (LayerKind::Linear, Job::Other) if is_large && !stock.contains_key(&key) && !is_in_mixer(layer) => {
                (Section::Other, GATHERED.0)
            }
            _ => continue,
        };
        entries.insert(key, (section, style.to_owned()));
    }
    entries.sort_by_cached_key(|_, (section, _)| *section);
    entries
}

fn is_in_mixer(layer: &Layer) -> bool {
    layer.path.split('.').any(|part| matches!(part, "mamba" | "mixer"))
}

/// Entries for fused experts, where they are stored as `[experts, out, in]` as the styles expect.
fn experts(layer: &Layer, weights: &[&Variable]) -> Entries {
    let style = |weight: &Variable| match (weight.role(1), weight.role(2)) {
        (Role::FusedGateUp, Role::Hidden) => Some("packed_colwise"),
        (Role::Hidden, Role::Mlp) => Some("rowwise"),
        _ => None,
    };
    let entry = |path: &str, style: &str| (key(path), (Section::Experts, style.to_owned()));
    let of_weights = weights.iter().map(|weight| {
        let name = weight.path.rsplit('.').next()?;
        Some(entry(&format!("{}.{name}", layer.path), style(weight)?))
    });
    of_weights.chain([Some(entry(&layer.path, "moe_tp_experts"))]).collect::<Option<_>>().unwrap_or_default()
}

fn draft(subject: &Subject, entries: Entries) -> Draft {
    let devices = subject.devices;
    let mut source = format!(
        "# A plan for {}. Load the model with\n\
         # from_pretrained(..., distributed_config=DistributedConfig(tp_size={devices}, tp_plan=tp_plan))\n\
         tp_plan = {{\n",
        words::count(devices, "device")
    );
    let mut last = None;
    for (key, (section, style)) in &entries {
        if last.replace(*section) != Some(*section) {
            let _ = writeln!(source, "    # {}", section.comment());
        }
        let _ = writeln!(source, "    {}: {},", python_string(key, '"'), python_string(style, '"'));
    }
    source.push_str("}\n");
    let has = |wanted| entries.values().any(|(section, _)| *section == wanted);
    let reason = if has(Section::SplitAttention) {
        "Each pair of layers is split so that a device works on its own part until one all-reduce.".to_owned()
    } else if has(Section::GatheredAttention) {
        format!("This attention cannot be shared out by heads among {devices} devices, so only its weights are split.")
    } else {
        "Transformers has no style for this model's blocks; `--target deepspeed` splits them.".to_owned()
    };
    Draft { file: "tp_plan.py", source, reason, spread: devices }
}
