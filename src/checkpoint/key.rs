//! The names of tensors: in memory, inside wrappers, and as `save_pretrained` writes them.

/// What PEFT puts before every path.
const PEFT_PREFIX: &str = "base_model.model.";

/// The attributes under which `torch.compile`, FSDP, activation checkpointing and Lightning keep a module.
const WRAPPERS: [&str; 4] = ["_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_forward_module"];

/// The rows that `trainable_token_indices` trains, and the copy of their first values that older releases keep.
const TOKEN_ROWS: [&str; 2] = ["trainable_tokens_delta", "trainable_tokens_original"];

/// Modules whose weight has a row for each token.
const EMBEDDINGS: [&str; 6] = ["embed_tokens", "wte", "embed_in", "word_embeddings", "shared", "tok_embeddings"];
const HEADS: [&str; 2] = ["lm_head", "embed_out"];

/// Modules whose weight has a row for each label.
pub(crate) const CLASSIFIERS: [&str; 6] = ["score", "classifier", "classification_head", "qa_outputs", "fc", "head"];

/// What keeps a loader from knowing a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stray {
    /// Text that does not belong in it, with its final dot: `_orig_mod.`.
    Wrapper(String),
    /// The adapter's name, which it has only in memory.
    AdapterName(String),
    /// An adapter's tensor that does not start with `base_model.model.`.
    NoPeftPrefix,
}

/// Which tensor of a LoRA layer a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Factor {
    A,
    B,
    /// DoRA's magnitude, or the bias of B.
    Vector,
}

impl Factor {
    fn of(part: &str) -> Option<Self> {
        match part {
            "lora_A" | "lora_embedding_A" => Some(Self::A),
            "lora_B" | "lora_embedding_B" => Some(Self::B),
            "lora_magnitude_vector" => Some(Self::Vector),
            _ => None,
        }
    }

    pub fn rank_dimension(self) -> Option<usize> {
        match self {
            Self::A => Some(0),
            Self::B => Some(1),
            Self::Vector => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Key {
    /// The name as `save_pretrained` would write it.
    pub saved: String,
    /// What had to be changed to get there.
    pub strays: Vec<Stray>,
    /// The same for every spelling of one tensor: without PEFT's prefix, `base_layer` or `original_module`.
    pub path: String,
    /// For a LoRA tensor, the module that it adapts and which tensor it is.
    pub lora: Option<(String, Factor)>,
    /// The attribute under which a larger module kept the PEFT model: `policy`. Empty for none.
    pub owner: String,
}

impl Key {
    pub fn new(name: &str) -> Self {
        let mut strays = Vec::new();
        let (owner, parts) = unwrap(name, &mut strays);
        let parts = without_adapter_name(parts, &mut strays);
        let lora = parts.iter().enumerate().find_map(|(index, part)| {
            let factor = Factor::of(part)?;
            Some((parts[..index].join("."), if parts.last() == Some(&"bias") { Factor::Vector } else { factor }))
        });
        // The adapters of fused experts nest, and only `base_layer` tells them apart.
        let is_wrapper = |part: &str| matches!(part, "base_layer" | "original_module" | "token_adapter");
        let in_path = |part: &&str| lora.is_some() || !is_wrapper(part);
        let rest = parts.join(".");
        let key = Self {
            saved: if owner.is_some() { format!("{PEFT_PREFIX}{rest}") } else { rest },
            path: parts.iter().copied().filter(in_path).collect::<Vec<_>>().join("."),
            strays,
            lora,
            owner: owner.unwrap_or_default(),
        };
        if key.lora.is_some() || key.adapter().is_some() || key.is_token_rows() { key.in_adapter() } else { key }
    }

    /// The same tensor as an adapter's file must name it.
    pub fn in_adapter(mut self) -> Self {
        if !self.is_peft() {
            self.saved.insert_str(0, PEFT_PREFIX);
            self.strays.push(Stray::NoPeftPrefix);
        }
        self
    }

    /// The name of the adapter that it belongs to, if it was saved with that.
    pub fn adapter(&self) -> Option<&str> {
        self.strays.iter().find_map(|stray| if let Stray::AdapterName(name) = stray { Some(&**name) } else { None })
    }

    /// Whether it belongs to a model that PEFT has wrapped.
    pub fn is_peft(&self) -> bool {
        self.saved.starts_with(PEFT_PREFIX)
    }

    /// Whether it is the frozen original of a module or of rows that the adapter trains a copy of.
    pub fn is_replaced_original(&self) -> bool {
        self.saved.contains(".original_module.") || self.saved.ends_with(TOKEN_ROWS[1])
    }

    /// Whether it belongs to `trainable_token_indices`.
    pub fn is_token_rows(&self) -> bool {
        self.saved.rsplit_once(".token_adapter.").is_some_and(|(_, name)| TOKEN_ROWS.contains(&name))
    }

    fn module_name(&self) -> &str {
        match &self.lora {
            Some((module, _)) => module.rsplit('.').next(),
            None => self.path.rsplit('.').nth(1),
        }
        .unwrap_or_default()
    }

    pub fn is_embedding(&self) -> bool {
        EMBEDDINGS.contains(&self.module_name())
    }

    pub fn is_head(&self) -> bool {
        HEADS.contains(&self.module_name())
    }

    pub fn is_classifier(&self) -> bool {
        self.path.split('.').any(|part| CLASSIFIERS.contains(&part))
    }

    /// Whether it is the vector into which FSDP1 joins the weights of a unit.
    pub fn is_flat_parameter(&self) -> bool {
        self.path.ends_with("flat_param")
    }
}

/// The parts of a name after PEFT's prefix and without wrappers, and the owner if it had that prefix.
fn unwrap<'a>(name: &'a str, strays: &mut Vec<Stray>) -> (Option<String>, Vec<&'a str>) {
    let (wrappers, parts): (Vec<_>, Vec<_>) = name.split('.').partition(|part| WRAPPERS.contains(part));
    strays.extend(wrappers.into_iter().map(|wrapper| Stray::Wrapper(format!("{wrapper}."))));
    let prefix = parts.windows(2).rposition(|pair| pair == ["base_model", "model"]);
    if let Some(start @ 1..) = prefix {
        strays.push(Stray::Wrapper(parts[..start].join(".") + "."));
    }
    let mut inner = &parts[prefix.map_or(0, |start| start + 2)..];
    // DistributedDataParallel and DeepSpeed; deeper down, `module` may be a layer's real name.
    while let ["module", rest @ ..] = inner {
        strays.push(Stray::Wrapper("module.".to_owned()));
        inner = rest;
    }
    let is_attribute = |part: &&str| !matches!(*part, "module" | "base_model");
    let owner = prefix.map(|start| parts[..start].iter().copied().filter(is_attribute).collect::<Vec<_>>().join("."));
    (owner, inner.to_vec())
}

fn without_adapter_name<'a>(mut parts: Vec<&'a str>, strays: &mut Vec<Stray>) -> Vec<&'a str> {
    let is_keyed = |part: &&str| *part == "modules_to_save" || TOKEN_ROWS.contains(part) || Factor::of(part).is_some();
    let Some(at) = parts.iter().position(is_keyed) else { return parts };
    let Some(name) = parts.get(at + 1).filter(|name| !matches!(**name, "weight" | "bias")) else { return parts };
    strays.push(Stray::AdapterName((*name).to_owned()));
    match parts[at] {
        "modules_to_save" => drop(parts.drain(at..at + 2)),
        "lora_magnitude_vector" => parts.truncate(at + 1),
        _ => drop(parts.remove(at + 1)),
    }
    parts
}

/// Whether the name alone shows that it is a model's parameter.
pub(crate) fn is_parameter(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or_default();
    matches!(last, "weight" | "bias")
        || name.rsplit('.').take(2).any(|part| Factor::of(part).is_some() || TOKEN_ROWS.contains(&part))
}
