//! Library versions, and the one table of what changed between them.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::words;

/// A release number. Pre-release and local suffixes are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Version(pub u32, pub u32, pub u32);

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bare = text.trim().trim_start_matches('v');
        let numeric = bare.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        let mut parts = numeric.split('.').map_while(|part| part.parse().ok());
        let major = parts
            .next()
            .ok_or_else(|| Error::new(format!("{} is not a version number, such as 3.13.2", words::code(text))))?;
        Ok(Self(major, parts.next().unwrap_or(0), parts.next().unwrap_or(0)))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

macro_rules! libraries {
    ($($id:ident $name:literal $newest:expr;)*) => {
        /// A library whose version can change a verdict.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Library { $($id),* }

        impl Library {
            pub const ALL: &[Self] = &[$(Self::$id),*];

            /// Its name on PyPI.
            pub fn name(self) -> &'static str {
                match self { $(Self::$id => $name),* }
            }

            /// The newest release that we have run, which is the default.
            pub fn newest(self) -> Version {
                match self { $(Self::$id => $newest),* }
            }
        }
    };
}

libraries! {
    Keras "keras" Version(3, 16, 0);
    KerasHub "keras-hub" Version(0, 32, 0);
    Jax "jax" Version(0, 10, 2);
    Flax "flax" Version(0, 12, 8);
    Torch "torch" Version(2, 16, 0);
    Transformers "transformers" Version(5, 27, 1);
    Peft "peft" Version(0, 22, 0);
    Trl "trl" Version(1, 20, 0);
    Accelerate "accelerate" Version(1, 16, 0);
    DeepSpeed "deepspeed" Version(0, 20, 3);
    OptimumNeuron "optimum-neuron" Version(0, 4, 5);
    Axolotl "axolotl" Version(0, 21, 0);
    LlamaFactory "llamafactory" Version(0, 9, 5);
    Swift "ms-swift" Version(4, 6, 0);
    Vllm "vllm" Version(0, 36, 0);
}

impl Library {
    /// Reads a name as pip does. KerasNLP is KerasHub's old name, and shares its numbering.
    pub fn parse(name: &str) -> Result<Self> {
        let normal = name.trim().to_lowercase().replace('_', "-").replace("keras-nlp", "keras-hub");
        Self::ALL.iter().copied().find(|library| library.name() == normal).ok_or_else(|| {
            let known = words::list(Self::ALL.iter().map(|library| library.name()), "and");
            Error::new(format!("shardlens does not use the version of {}; you can pin {known}", words::code(name)))
        })
    }
}

/// A behaviour that a library has from one release on.
#[derive(Debug, PartialEq)]
pub(crate) struct Change {
    pub library: Library,
    pub since: Version,
    pub what: &'static str,
}

/// Declares [`Change`]s and their list `CHANGES`, one row each.
macro_rules! changes {
    ($($id:ident: $library:ident $major:literal $minor:literal $patch:literal $what:literal;)*) => {
        $(pub(crate) static $id: Change =
            Change { library: Library::$library, since: Version($major, $minor, $patch), what: $what };)*
        /// Every change, for the manual.
        pub(crate) static CHANGES: &[&Change] = &[$(&$id),*];
    };
}

changes! {
    LORA_FULL_PATHS: Keras 3 2 0 "LoRA variables carry their layer's whole path";
    KEYWORD_MODEL_PARALLEL: Keras 3 4 0 "`ModelParallel` takes only keywords, and its mesh from the layout map";
    SLOTS_INHERIT_LAYOUT: Keras 3 10 0 "the optimizer's state takes its variable's layout, instead of being looked up in the map";
    FULL_MATCH: Keras 3 14 0 "layout keys must match the whole path (`re.fullmatch`), not a part (`re.search`)";
    FLOAT32_LORA: Keras 3 15 0 "LoRA variables are float32, whatever the layer's dtype";
    SEQUENTIAL_KEEPS_PREFIX: Keras 3 16 0 "a Sequential model loaded from JSON keeps its name in its paths";
    OWN_DATA_SHARDS: Keras 3 11 0 "with `auto_shard_dataset=False`, each host feeds its own data, of any kind";
    HOSTS_PER_REPLICA: Keras 3 15 0 "`ModelParallel` refuses a number of hosts that its replicas do not share evenly";
    TORCH_DISTRIBUTES: Keras 3 16 0 "the PyTorch backend applies a distribution";
    MASKS_MOVED: Keras 3 16 0 "`keras.src.backend` no longer has `get_keras_mask`";
    STRICT_STOCK_GEMMA: KerasHub 0 14 0 "Gemma's built-in layout rules end in `.kernel`, not `.*kernel`";
    STOCK_LLAMA: KerasHub 0 16 1 "Gemma is no longer the only backbone with `get_layout_map`";
    VISION_LORA: KerasHub 0 19 0 "`enable_lora` adapts PaliGemma's image encoder too";
    TARGET_NAMES: KerasHub 0 20 0 "`Backbone.enable_lora` takes `target_names`";
    TARGET_LAYER_NAMES: KerasHub 0 22 0 "`target_names` is called `target_layer_names`";
    HUB_IMPORTS_MASKS: KerasHub 0 26 0 "it imports `get_keras_mask` from `keras.src.backend`";
    GENERATE_SPLITS_BATCH: KerasHub 0 29 1 "`generate` splits its prompts over the batch axis";
    HUB_FEEDS_GRAIN: KerasHub 0 32 0 "a task turns arrays into a Grain dataset where Grain is installed";
    INT4: Keras 3 11 0 "`quantize` takes `int4`";
    GROUPED_INT4: Keras 3 14 0 "int4 kernels are flattened to a matrix, and scaled in groups of 128 rows";
    INT4_ZERO_POINT: Keras 3 16 0 "an int4 kernel's `kernel_zero` is called `zero_point`";
    SPEC_IS_NO_TUPLE: Jax 0 6 1 "a `PartitionSpec` is no longer a tuple, so a layout map refuses it";
    EXPLICIT_MESHES: Jax 0 9 0 "`jax.make_mesh` makes `Explicit` axes unless it is given `axis_types`";
    TILING_MESSAGE: Jax 0 10 0 "an indivisible dimension raises `IndivisibleError`";
    EAGER_SHARDING: Flax 0 12 0 "NNX shards an annotated variable as it is made, and needs a mesh for that";
    TRAINER_TAKES_PEFT_POLICY: Transformers 4 39 0 "under FSDP1 the trainer wraps a PEFT model by PEFT's own policy";
    JAMBA_KEEPS_BIAS: Transformers 4 46 0 "Jamba's fast path no longer hides `dt_proj.bias` from ZeRO-3";
    TRANSFORMERS_5: Transformers 5 0 0 "`tp_plan` takes a dict and new styles, splits the vocabulary and uneven widths; experts are fused";
    NON_REENTRANT: Transformers 5 0 0 "checkpointing is not reentrant by default, and makes the embeddings' output require a gradient";
    ONE_DEVICE_NOT_DISPATCHED: Transformers 5 0 0 "a model that `device_map` puts on one device can be moved to another";
    TP_STYLES_RENAMED: Transformers 5 1 0 "the `local_*` styles give way to `packed_*`, `embedding_*` and `colwise_gather_output`";
    LORA_UNDER_TP: Transformers 5 4 0 "PEFT can put LoRA on tensor-parallel layers";
    TRAINER_USES_FSDP2: Transformers 5 10 0 "`TrainingArguments(fsdp=...)` means FSDP2, not FSDP1";
    DISTRIBUTED_CONFIG: Transformers 5 13 0 "`DistributedConfig` takes `tp_size` and `tp_plan`";
    TP_KEYWORDS_GONE: Transformers 5 15 0 "`from_pretrained` no longer has the arguments `tp_plan` and `tp_size`";
    TP_KEYWORDS_BACK: Transformers 5 17 0 "`from_pretrained` takes `tp_plan` and `tp_size` again, and `tp_size` alone";
    EXPERT_SIZE: Transformers 5 19 0 "`DistributedConfig` takes `ep_size` and `ep_plan`";
    TP_PLAN_MERGES: Transformers 5 19 0 "a `tp_plan` dict is merged over the model's own, and a key that matches nothing is an error";
    FSDP2: Accelerate 1 6 0 "it applies FSDP2";
    GATHERS_ADAPTER: Accelerate 1 15 0 "under FSDP2, a full checkpoint of an adapter is gathered from all ranks";
    WHOLE_SIZES: DeepSpeed 0 15 0 "a size with a fraction is refused, and no longer rounded down";
    LEAF_MODULE_CONFIG: DeepSpeed 0 18 0 "leaf modules can be named in the config, and Mixtral's and Qwen's expert blocks are leaves by default";
    FIRST_KEYS_REMOVED: DeepSpeed 0 19 7 "the sections of the first features to be removed are refused";
    ALL_KEYS_REMOVED: DeepSpeed 0 19 8 "the sections of all removed features are refused";
    ZERO_INIT_GUARD: Peft 0 12 0 "`get_peft_model` works inside `zero.Init`";
    FLOAT32_ADAPTERS: Peft 0 12 0 "LoRA factors are float32 on a 16-bit base";
    EXCLUDED_MODULES: Peft 0 14 0 "`LoraConfig` takes `exclude_modules` and `lora_bias`";
    TASK_CHECKED: Peft 0 14 0 "an unknown `task_type` is refused";
    TRAINABLE_TOKENS: Peft 0 15 0 "`LoraConfig` takes `trainable_token_indices`";
    MAMBA_TARGETS_REFUSED: Peft 0 16 0 "Mamba's `out_proj` and `conv1d` are refused as targets";
    TARGET_PARAMETERS: Peft 0 17 0 "`LoraConfig` takes `target_parameters`";
    TIED_ADAPTERS: Peft 0 18 0 "`LoraConfig` takes `ensure_weight_tying`";
    EXPERT_TARGETS_CONVERTED: Peft 0 19 0 "the names of Transformers 4's experts are converted to the fused parameters of 5";
    SAVED_BY_SEGMENT: Peft 0 22 0 "`modules_to_save` matches whole segments of a path, not any ending";
    KBIT_LEAVES_OPTIONS: Peft 0 22 0 "`prepare_model_for_kbit_training` leaves the kind of checkpointing to Transformers";
    GRPO_GROUPS: Trl 0 15 0 "GRPO's batch over all devices must hold whole groups of `num_generations`";
    GRPO_ACCUMULATES: Trl 0 17 0 "GRPO's groups may span the accumulation steps";
    GRPO_GENERATION_BATCH: Trl 0 20 0 "GRPO's `generation_batch_size` must be a multiple of the batch over all devices";
    TRL_BFLOAT16: Trl 0 19 0 "the trainers' configs set `bf16` unless `fp16` is set";
    TRL_CHECKPOINTS: Trl 0 22 0 "the trainers' configs turn gradient checkpointing on";
    RLOO_GROUPS: Trl 0 22 0 "RLOO has GRPO's groups, and both check their evaluation batch again";
    TRL_NARROWS_ADAPTERS: Trl 0 26 0 "the SFT, GRPO and reward trainers make the adapter of a quantized model bfloat16";
    TRL_NON_REENTRANT: Trl 0 27 0 "the trainers' checkpointing is not reentrant by default";
    TRL_NARROWS_MORE: Trl 0 29 0 "the DPO and RLOO trainers make the adapter of a quantized model bfloat16 too";
    TRL_CHUNKS_SFT: Trl 1 7 0 "`SFTTrainer` computes its loss in chunks, and never holds all the logits";
    TRL_NARROWS_FOR_BF16: Trl 1 20 0 "the adapter of a quantized model is made bfloat16 only with `bf16`";
    TRL_CHUNKS_ALL: Trl 1 20 0 "the DPO, KTO, GRPO and RLOO trainers are known to work in chunks too";
    NEURON_KEEPS_VOCABULARY: OptimumNeuron 0 3 0 "splitting the embedding leaves `config.vocab_size` as it is";
}
