//! Failures that people have met, each with its fix. The files are in `static/examples`.

use super::workspace::{Document, Workspace};

pub(super) struct Example {
    pub title: &'static str,
    pub stack: &'static str,
    /// What it is reported as.
    pub code: &'static str,
    pub story: &'static str,
    pub fix: &'static str,
    files: &'static [(&'static str, &'static str)],
    options: &'static [(&'static str, &'static str)],
    /// What the finding's first fix does, as replacements in the files. Empty where it lies outside them.
    mending: &'static [(&'static str, &'static str)],
}

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../static/examples/", $name)))),*] };
}

/// The page opens on the first.
pub(super) static EXAMPLES: [Example; 12] = [
    Example {
        title: "A rule that also catches LoRA",
        stack: "Keras",
        code: "rank-mismatch",
        story: "`enable_lora` dies with a rank error that names no variable. A rule for three-dimensional kernels \
                also matches a two-dimensional adapter.",
        fix: "End the key in `kernel(_a)?$`, so that it no longer matches `lora_kernel_b`.",
        files: files!["gemma_lora.py"],
        options: &[],
        mending: &[("value).*kernel", "value).*kernel(_a)?$")],
    },
    Example {
        title: "One KV head, eight devices",
        stack: "Keras",
        code: "indivisible",
        story: "A map that suits Gemma 7B fails on Gemma 2B, whose attention has a single key and value head.",
        fix: "Split keys and values along the hidden dimension, with `(None, \"model\", None)`.",
        files: files!["gemma_kv_heads.py"],
        options: &[],
        mending: &[("value)/kernel\"] = (\"model\", None, None)", "value)/kernel\"] = (None, \"model\", None)")],
    },
    Example {
        title: "The model came first",
        stack: "Keras",
        code: "mixed-placement",
        story: "`fit` complains of incompatible devices. Variables made before `set_distribution` stay on device 0.",
        fix: "Load the model after `set_distribution`.",
        files: files!["loaded_too_early.py"],
        options: &[],
        mending: &[
            ("llama = keras_hub.models.Llama3CausalLM.from_preset(\"llama3_8b_en\")\n", ""),
            ("=rules))\n", "=rules))\nllama = keras_hub.models.Llama3CausalLM.from_preset(\"llama3_8b_en\")\n"),
        ],
    },
    Example {
        title: "A variable that no rule matches",
        stack: "JAX",
        code: "unmatched-variable",
        story: "The partition rules were written before the adapters were added, and none of them matches one.",
        fix: "End the list with a rule that replicates everything else, `(\".*\", P())`.",
        files: files!["partition_rules.py"],
        options: &[],
        mending: &[("P()),\n", "P()),\n    (\".*\", P()),\n")],
    },
    Example {
        title: "Heads that do not divide",
        stack: "PyTorch, tensor parallel",
        code: "head-split",
        story: "Qwen2.5 7B loads on eight GPUs and fails in the first forward pass: it has 28 query heads \
                and 4 KV heads.",
        fix: "Gather the heads with `colwise_gather_output`, which suits any number of devices.",
        files: files!["tensor_parallel.py"],
        options: &[("devices", "8")],
        mending: &[(
            "\"auto\"",
            r#"{
        "model.layers.*.self_attn.q_proj": "colwise_gather_output",
        "model.layers.*.self_attn.k_proj": "colwise_gather_output",
        "model.layers.*.self_attn.v_proj": "colwise_gather_output",
        "model.layers.*.self_attn.o_proj": "rowwise_split_input"
    }"#,
        )],
    },
    Example {
        title: "Half an lm_head",
        stack: "PyTorch, checkpoint",
        code: "partial-tensor",
        story: "An adapter trained on two Neuron cores will not load. It holds one core's share of a head that was \
                never trained.",
        fix: "Drop that tensor from the checkpoint. `shardlens repair` does so on your own machine.",
        files: files!["half_lm_head.log"],
        options: &[("model", "meta-llama/Llama-3.2-1B")],
        mending: &[],
    },
    Example {
        title: "Endless recursion in zero.Init",
        stack: "PyTorch, ZeRO-3",
        code: "zero-init-recursion",
        story: "`get_peft_model` inside `zero.Init` ends in a `RecursionError` about `base_model`.",
        fix: "Install `peft==0.12.0` or later.",
        files: files!["zero_init.py"],
        options: &[],
        mending: &[("peft==0.11.1", "peft==0.12.0")],
    },
    Example {
        title: "Jamba's tracing error",
        stack: "PyTorch, ZeRO-3",
        code: "zero-fetch-order",
        story: "Training stops with `tracing error at step`. Jamba's fast path skips a bias that ZeRO-3 expects to fetch next.",
        fix: "Install `transformers==4.46.0` or later.",
        files: files!["jamba.py", "zero3.json"],
        options: &[],
        mending: &[("transformers==4.41.2", "transformers==4.46.0")],
    },
    Example {
        title: "A batch that does not add up",
        stack: "PyTorch, ZeRO-2",
        code: "batch-mismatch",
        story: "The config was written for four GPUs, and DeepSpeed refuses it on eight.",
        fix: "Make `train_batch_size` the product of the other three numbers, `64`.",
        files: files!["zero2.json"],
        options: &[("model", "mistralai/Mistral-7B-v0.1"), ("devices", "8"), ("lora_rank", "16")],
        mending: &[("\"train_batch_size\": 32", "\"train_batch_size\": 64")],
    },
    Example {
        title: "Wrapping a class that is not there",
        stack: "PyTorch, FSDP2",
        code: "fsdp-wrap",
        story: "An accelerate config from a Llama run is reused for Mistral, and still names Llama's layer.",
        fix: "Name the model's own decoder layer, `MistralDecoderLayer`.",
        files: files!["fsdp.yaml"],
        options: &[("model", "mistralai/Mistral-7B-v0.1"), ("lora_rank", "16")],
        mending: &[("LlamaDecoderLayer", "MistralDecoderLayer")],
    },
    Example {
        title: "An odd vocabulary",
        stack: "Flax NNX",
        code: "indivisible",
        story: "The model cannot even be made: its embedding is split by rows, and GPT-2's 50,257 tokens do not \
                divide by 4.",
        fix: "Split the embedding by columns, with `(None, \"model\")`.",
        files: files!["flax_vocabulary.py"],
        options: &[("devices", "8")],
        mending: &[("(\"model\", None)", "(None, \"model\")")],
    },
    Example {
        title: "Eight bits under ZeRO-3",
        stack: "LLaMA-Factory recipe",
        code: "invalid-config",
        story: "A recipe that ran on one GPU gets a DeepSpeed config, and the trainer refuses to load the model.",
        fix: "Write `quantization_bit: 4`, since ZeRO-3 can shard 4-bit weights.",
        files: files!["qwen_lora_sft.yaml", "ds_z3.json"],
        options: &[("devices", "4")],
        mending: &[("quantization_bit: 8", "quantization_bit: 4")],
    },
];

impl Example {
    pub fn broken(&self) -> Workspace {
        self.with(&[])
    }

    pub fn mended(&self) -> Option<Workspace> {
        (!self.mending.is_empty()).then(|| self.with(self.mending))
    }

    fn with(&self, replacements: &[(&str, &str)]) -> Workspace {
        let file = |(name, text): &(&str, &str)| {
            let text = text.replace('\r', "");
            let text = replacements.iter().fold(text, |text, (old, new)| text.replace(old, new));
            Document { is_example: true, ..Document::new(*name, &text) }
        };
        let mut workspace = Workspace { files: self.files.iter().map(file).collect(), ..Workspace::default() };
        self.options.iter().for_each(|(name, value)| workspace.set_option(name, value));
        workspace
    }
}

/// What stands for an example in the browser's history.
pub(super) fn label(index: usize, mended: bool) -> String {
    format!("{}:{index}", if mended { "mended" } else { "example" })
}

pub(super) fn labelled(label: &str) -> Option<(usize, bool)> {
    let (kind, index) = label.split_once(':')?;
    Some((index.parse().ok()?, kind == "mended"))
}

/// Takes an example out of a workspace. The options go too, unless the user has files there that they may be for.
pub(super) fn dismiss(workspace: &mut Workspace) {
    let Some(first) = workspace.files.iter().find(|file| file.is_example) else { return };
    let own = EXAMPLES.iter().find(|example| example.files[0].0 == first.name).map_or(&[][..], |found| found.options);
    workspace.files.retain(|file| !file.is_example);
    let stands_alone = workspace.files.iter().all(Document::is_blank);
    workspace.options.retain(|(name, value)| !stands_alone && !own.contains(&(name, value)));
    workspace.earlier.clear();
}

/// Makes an example the user's own, now that they put `text` in one of its files.
///
/// If little of its first file is left, they have pasted over it, and the rest of it goes.
pub(super) fn adopt(workspace: &mut Workspace, file: usize, text: &str) {
    let Some(document) = workspace.files.get(file).filter(|document| document.is_example).cloned() else { return };
    let lines = || document.text().into_iter().flat_map(|old| old.lines()).filter(|line| !line.trim().is_empty());
    if file == 0 && 2 * lines().filter(|line| text.contains(line)).count() < lines().count() {
        dismiss(workspace);
        workspace.files.insert(0, document);
    }
    workspace.files.iter_mut().for_each(|document| document.is_example = false);
}
