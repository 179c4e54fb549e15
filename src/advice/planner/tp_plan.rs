//! Drafts a `tp_plan` for Transformers from the layers' jobs.

use std::fmt::Write;

use super::carry::{Carried, Side};
use super::subject::Subject;
use crate::maps::{HashMap, HashSet, IndexMap};
use crate::model::{Job, Layer, LayerKind, Model, Part, Role, Variable, torch};
use crate::place::torch::tp::starred;
use crate::words::{self, python_string};

/// Styles for the layers that feed a computation, and for the one that follows it.
type Pair = (&'static str, &'static str);

/// Each device computes on its own part.
const SPLIT: Pair = ("colwise", "rowwise");
/// Only the weights are split, which suits any model and any number of devices.
const GATHERED: Pair = ("colwise_gather_output", "rowwise_split_input");
const WHOLE: &str = "replicate";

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
            Self::Vocabulary => "Split the vocabulary.",
            Self::SplitAttention => "Split attention by heads, which costs one all-reduce per block.",
            Self::GatheredAttention => "This attention sees all heads on each device, so only its weights are split.",
            Self::SplitMlp => "Split the MLP by its width, which costs one all-reduce per block.",
            Self::GatheredMlp => "This MLP sees its whole width on each device, so only its weights are split.",
            Self::Experts => "Split each expert by its width.",
            Self::Other => "Split the other large layers, and gather their outputs.",
        }
    }
}

/// Keys with their section and style.
#[derive(Clone, PartialEq)]
pub(super) struct Styles(IndexMap<String, (Section, &'static str)>);

/// Why attention cannot be shared out by heads, if it cannot.
pub(super) fn obstacle(model: &Model, devices: u64) -> Option<String> {
    let Some(queries) = model.architecture.query_heads else {
        return Some("the number of attention heads is not known".to_owned());
    };
    let heads = [(Role::QueryHeads, queries), (Role::KvHeads, model.architecture.kv_heads.unwrap_or(queries))];
    let (role, count) = heads.into_iter().find(|(_, count)| !count.is_multiple_of(devices))?;
    Some(format!("{} cannot be split {devices} ways", role.describe(count)))
}

/// With attention split by heads if that may work, and then without.
pub(super) fn drafts(subject: &Subject) -> Vec<Styles> {
    let model = &*subject.model;
    let stock = torch::default_tp_plan(model, &subject.basis).into_iter().collect();
    let by_heads = obstacle(model, subject.devices).is_none();
    let draft = |by_heads| Drafter { model, stock: &stock, by_heads, carried: subject.carried.as_ref() }.styles();
    let mut drafts = vec![draft(by_heads), draft(false)];
    drafts.dedup();
    drafts
}

struct Drafter<'a> {
    model: &'a Model,
    stock: &'a HashMap<String, String>,
    by_heads: bool,
    carried: Option<&'a Carried>,
}

impl Drafter<'_> {
    /// Whether a carried plan splits all of these by their heads or their width.
    fn pairs(&self, jobs: &[Job]) -> bool {
        self.carried
            .is_none_or(|carried| jobs.iter().all(|job| carried.side(*job, false).is_none_or(|it| it == Side::Own)))
    }

    /// The attentions that can run on some of their heads, which only the model's own plan shows, and the MLPs
    /// whose gate and up share a weight. Each is named by the key of the module that holds it.
    fn homes(&self) -> [HashSet<String>; 2] {
        let layers = &self.model.layers;
        let is_plain = self.model.family.is_none() && !layers.iter().any(|layer| layer.job == Job::FusedQkv);
        let by_heads = self.by_heads && self.pairs(&[Job::Query, Job::Key, Job::Value, Job::AttentionOutput]);
        let splits = |layer: &&Layer| {
            let is_split = || self.stock.get(&*starred(&layer.path)).is_some_and(|style| style == SPLIT.1);
            by_heads && layer.job == Job::AttentionOutput && (is_plain || is_split())
        };
        let is_fused = |layer: &&Layer| layer.job == Job::FusedGateUp && layer.kind == LayerKind::Linear;
        [layers.iter().filter(splits).map(block).collect(), layers.iter().filter(is_fused).map(block).collect()]
    }

    fn styles(&self) -> Styles {
        let (model, [by_heads, fused]) = (self.model, self.homes());
        let splits_mlp = self.pairs(&[Job::Gate, Job::Up, Job::Down]);
        let (whole, repeats) = (model.variables.iter().map(Variable::bytes).sum::<u64>(), model.architecture.blocks);
        let (mut entries, mut seen, mut numbered) = (IndexMap::default(), HashSet::default(), HashSet::default());
        // A key cannot tell the members of a `Sequential` apart, so it would reach the activations among them too.
        numbered.extend(
            model
                .layers
                .iter()
                .filter(|it| it.kind == LayerKind::Linear && starred(&it.path).ends_with('*'))
                .map(block),
        );
        for (layer, variables) in model.layers.iter().zip(model.variables_by_layer()) {
            let key = starred(&layer.path);
            if key.ends_with('*') || !seen.insert(key.clone()) {
                continue;
            }
            let variables = variables.iter().map(|index| &model.variables[*index]);
            let weights: Vec<_> = variables.filter(|variable| variable.part == Part::Weight).collect();
            let copies = repeats.filter(|_| key.contains('*')).unwrap_or(1);
            let is_large = weights.iter().any(|weight| weight.bytes().saturating_mul(copies) > whole / 1000);
            let attention = match by_heads.contains(&block(layer)) {
                true => (Section::SplitAttention, SPLIT),
                false => (Section::GatheredAttention, GATHERED),
            };
            let mlp = match splits_mlp && !fused.contains(&block(layer)) && !numbered.contains(&block(layer)) {
                true => (Section::SplitMlp, SPLIT),
                false => (Section::GatheredMlp, GATHERED),
            };
            let is_stock = self.stock.contains_key(&*key);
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
                (LayerKind::Norm, _) if is_stock && attention.1 == GATHERED => (attention.0, WHOLE),
                // A Mamba mixer reads its layers' weights directly, past any style's hooks.
                (LayerKind::Linear, Job::Other)
                    if is_large && !is_stock && !is_in_mixer(layer) && self.carried.is_none() =>
                {
                    (Section::Other, GATHERED.0)
                }
                _ => continue,
            };
            let job =
                if layer.job == Job::Head && model.architecture.tied_head { Job::TokenEmbedding } else { layer.job };
            let style = match self.carried.and_then(|carried| carried.side(job, false)) {
                Some(Side::Hidden) if layer.job == Job::TokenEmbedding => "embedding_colwise",
                Some(Side::Hidden) if style == GATHERED.1 => GATHERED.0,
                Some(Side::Hidden) => GATHERED.1,
                Some(Side::Whole | Side::Other(_)) => WHOLE,
                Some(Side::Own) | None => style,
            };
            entries.insert(key.to_string(), (section, style));
        }
        entries.sort_by_cached_key(|_, (section, _)| *section);
        Styles(entries)
    }
}

/// The key of the transformer block that a layer lies in, or else of the module above it.
fn block(layer: &Layer) -> String {
    let key = starred(&layer.path);
    let above = key.rsplit_once('.').map_or("", |(above, _)| above);
    above.find('*').map_or(above, |star| &above[..=star]).to_owned()
}

fn is_in_mixer(layer: &Layer) -> bool {
    layer.path.split('.').any(|part| matches!(part, "mamba" | "mixer"))
}

/// Entries for fused experts, where they are stored as `[experts, out, in]` as the styles expect.
fn experts(layer: &Layer, weights: &[&Variable]) -> Vec<(String, (Section, &'static str))> {
    let style = |weight: &Variable| match (weight.role(1), weight.role(2)) {
        (Role::FusedGateUp, Role::Hidden) => Some("packed_colwise"),
        (Role::Hidden, Role::Mlp) => Some("rowwise"),
        _ => None,
    };
    let entry = |path: &str, style| (starred(path).to_string(), (Section::Experts, style));
    let of_weights = weights.iter().map(|weight| {
        let name = weight.path.rsplit('.').next()?;
        Some(entry(&format!("{}.{name}", layer.path), style(weight)?))
    });
    of_weights.chain([Some(entry(&layer.path, "moe_tp_experts"))]).collect::<Option<_>>().unwrap_or_default()
}

impl Styles {
    fn has(&self, wanted: Section) -> bool {
        self.0.values().any(|(section, _)| *section == wanted)
    }

    /// As a Python dict, with comments.
    pub fn literal(&self) -> String {
        let (mut text, mut last) = ("{\n".to_owned(), None);
        for (key, (section, style)) in &self.0 {
            if last.replace(*section) != Some(*section) {
                let _ = writeln!(text, "    # {}", section.comment());
            }
            let _ = writeln!(text, "    {}: \"{style}\",", python_string(key, '"'));
        }
        text + "}"
    }

    pub fn json(&self) -> String {
        let entries = self.0.iter().map(|(key, (_, style))| (key.clone(), serde_json::Value::from(*style)));
        format!("{:#}", serde_json::Value::Object(entries.collect()))
    }

    pub fn fragment(&self, devices: u64) -> String {
        format!(
            "# A plan for {}. Load the model with\n\
             # from_pretrained(..., distributed_config=DistributedConfig(tp_size={devices}, tp_plan=tp_plan))\n\
             tp_plan = {}\n",
            words::count(devices, "device"),
            self.literal()
        )
    }

    pub fn reason(&self, devices: u64) -> String {
        if self.has(Section::SplitAttention) {
            "Each pair of layers is split so that a device works on its own part until one all-reduce.".to_owned()
        } else if self.has(Section::GatheredAttention) {
            format!(
                "The attention heads cannot be divided among {devices} devices, so only the attention weights are \
                 split."
            )
        } else {
            "Transformers has no tensor-parallel style for this model's blocks; `--target deepspeed` splits them."
                .to_owned()
        }
    }
}
