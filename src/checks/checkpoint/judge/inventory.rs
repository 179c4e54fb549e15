//! The tensors that a checkpoint of the model holds, under their names in memory or on disk.

use crate::checkpoint::key::{Factor, Key};
use crate::maps::IndexMap;
use crate::model::{Job, LayerKind, Model, Part, Role};

/// Parts of a name on disk, with what Transformers calls them in memory.
const RENAMED: [(&str, &str); 7] = [
    (".block_sparse_moe.", ".mlp."),
    (".w1.", ".gate_proj."),
    (".w2.", ".down_proj."),
    (".w3.", ".up_proj."),
    ("embed_out.", "lm_head."),
    ("LayerNorm.gamma", "LayerNorm.weight"),
    ("LayerNorm.beta", "LayerNorm.bias"),
];

/// A tensor of the model's.
#[derive(Clone, Debug)]
pub(crate) struct Expected {
    pub shape: Vec<u64>,
    pub roles: Vec<Role>,
    /// Whether training changes it, so that an adapter file must hold it.
    pub trained: bool,
    /// The dimension that its layer's input is contracted with.
    input: usize,
    /// Whether it is another name for the token embedding, which files leave out.
    is_tied: bool,
}

/// What a name in a file stands for.
pub(crate) struct Match {
    /// Its place in the inventory. LoRA tensors that the model lacks have none.
    pub index: Option<usize>,
    pub expected: Expected,
}

pub(crate) struct Inventory {
    /// By [`Key::path`].
    tensors: IndexMap<String, Expected>,
    /// The attribute that holds the base model, which files saved without a head leave out: `transformer.`.
    base_prefix: String,
    has_fused_experts: bool,
    pub has_adapters: bool,
    pub tied_head: bool,
}

impl Inventory {
    pub fn new(model: &Model) -> Self {
        let has_adapters = model.variables.iter().any(|variable| variable.part.is_adapter());
        let mut tensors = IndexMap::<String, Expected>::default();
        let mut embedding = None;
        for variable in model.variables.iter().filter(|variable| variable.part != Part::Quantization) {
            let layer = model.layers.get(variable.layer);
            let expected = Expected {
                shape: variable.shape.clone(),
                roles: variable.roles.clone(),
                trained: has_adapters && variable.trainable,
                input: layer.and_then(|layer| layer.contracts.first().copied()).unwrap_or(1),
                is_tied: false,
            };
            if variable.part == Part::Weight && layer.is_some_and(|layer| layer.job == Job::TokenEmbedding) {
                embedding.get_or_insert(Expected { is_tied: true, trained: false, ..expected.clone() });
            }
            let trained = expected.trained;
            tensors.entry(Key::new(&variable.path).path).or_insert(expected).trained |= trained;
        }
        for layer in model.layers.iter().filter(|layer| matches!(layer.job, Job::Head | Job::TokenEmbedding)) {
            let Some(embedding) = &embedding else { break };
            let input = usize::from(layer.kind != LayerKind::Embedding);
            tensors.entry(format!("{}.weight", layer.path)).or_insert(Expected { input, ..embedding.clone() });
        }
        let first = tensors.keys().next().and_then(|path| path.split_inclusive('.').next());
        let base_prefix = first.unwrap_or_default().to_owned();
        let has_fused_experts = tensors.keys().any(|path| path.ends_with(".experts.down_proj"));
        Self { tensors, base_prefix, has_fused_experts, has_adapters, tied_head: model.architecture.tied_head }
    }

    /// `rank` is taken for a LoRA tensor that the model has no adapter for.
    pub fn find(&self, key: &Key, rank: u64) -> Option<Match> {
        self.parameter(&key.path).or_else(|| {
            let (module, factor) = key.lora.as_ref()?;
            let weight = self.parameter(&format!("{module}.weight"))?.expected;
            Some(Match { index: None, expected: weight.adapted(*factor, rank)? })
        })
    }

    /// Whether a LoRA tensor adapts one of the experts that the model fuses. PEFT fuses those as it loads them.
    pub fn fuses(&self, key: &Key) -> bool {
        self.has_fused_experts && key.path.contains(".experts.")
    }

    /// Whether the model has a module of this name with a weight.
    pub fn has(&self, module: &str) -> bool {
        self.parameter(&format!("{module}.weight")).is_some()
    }

    fn parameter(&self, path: &str) -> Option<Match> {
        let exactly = |path: &str| {
            let (index, _, expected) = self.tensors.get_full(path)?;
            Some(Match { index: Some(index), expected: expected.clone() })
        };
        exactly(path).or_else(|| {
            let renamed = RENAMED.iter().fold(path.to_owned(), |path, (disk, memory)| path.replace(disk, memory));
            let prefixed = format!("{}{renamed}", self.base_prefix);
            [renamed, prefixed].iter().find_map(|path| exactly(path).or_else(|| self.expert(path)))
        })
    }

    /// Files keep one matrix for each expert, where the model stacks them and fuses gate with up.
    fn expert(&self, path: &str) -> Option<Match> {
        let (block, rest) = path.split_once(".experts.")?;
        let (number, name) = rest.split_once('.')?;
        let (fused, halves) = match name {
            "gate_proj.weight" | "up_proj.weight" => ("gate_up_proj", 2),
            "down_proj.weight" => ("down_proj", 1),
            _ => return None,
        };
        let (index, _, stack) = self.tensors.get_full(&format!("{block}.experts.{fused}"))?;
        let [experts, rows, columns] = stack.shape[..] else { return None };
        let expected = Expected { shape: vec![rows / halves, columns], roles: Vec::new(), input: 1, ..stack.clone() };
        (number.parse::<u64>().ok()? < experts).then_some(Match { index: Some(index), expected })
    }

    /// What an adapter's file, or else the base model's, must hold: each path with its place in the inventory.
    pub fn required(&self, adapter: bool) -> impl Iterator<Item = (usize, &str)> {
        let is_required = move |path: &str, tensor: &Expected| match adapter {
            true => tensor.trained,
            false => !tensor.is_tied && !path.contains(".lora_"),
        };
        let tensors = self.tensors.iter().enumerate();
        tensors.filter(move |(_, (path, tensor))| is_required(path, tensor)).map(|(index, (path, _))| (index, &**path))
    }
}

impl Expected {
    /// The LoRA tensor that PEFT gives a matrix.
    fn adapted(&self, factor: Factor, rank: u64) -> Option<Self> {
        if self.shape.len() != 2 || self.input > 1 {
            return None;
        }
        let side = |dimension: usize| (self.shape[dimension], *self.roles.get(dimension).unwrap_or(&Role::Other));
        let (input, output, rank) = (side(self.input), side(1 - self.input), (rank, Role::LoraRank));
        let dimensions = match factor {
            Factor::A => vec![rank, input],
            Factor::B => vec![output, rank],
            Factor::Vector => vec![output],
        };
        let (shape, roles) = dimensions.into_iter().unzip();
        Some(Self { shape, roles, trained: true, input: 1, is_tied: false })
    }
}
