//! Tells the files whose names follow rules that we do not know. They are neither judged nor repaired.

use std::fmt;

use super::key::{Key, Stray};
use crate::words::code;

/// How the tensors of PEFT's other methods start. LyCORIS uses the same for LoHa and LoKr.
const OTHER_METHODS: &str = "adamss_ adaption_ beft_ boft_ c3a_ deft_ delora_ fourierft_ frod_ glora_ gralora_ hada_ \
    hira_ hra_ ia3_ lily_ ln_tuning_ lokr_ miss_ oft_ osf_ paca_ peanut_ poly_ prompt_embeddings psoft_ pvera_ \
    randlora_ road_ shadow_ shira_ supertuning_ tinylora_ trainable_tokens_ unilora_ vblora_ vera_ waveft_";

/// The components of a diffusion pipeline, by which Diffusers and ComfyUI start each name.
const COMPONENTS: [&str; 6] = ["unet", "text_encoder", "transformer", "diffusion_model", "controlnet", "vae"];

/// What follows `transformer.` in the models of Transformers alone.
const LANGUAGE_BLOCKS: [&str; 4] = ["h", "layer", "wte", "word_embeddings"];

/// Modules that only Diffusers' models have.
const DIFFUSION_MODULES: [&str; 7] =
    ["down_blocks", "mid_block", "up_blocks", "transformer_blocks", "single_transformer_blocks", "attn1", "attn2"];

/// Why a file is not understood, with a name that shows it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Foreign {
    OtherMethod(String),
    /// LoRA as kohya's scripts, torchtune, MLX, loralib or AdaLoRA name it.
    OtherLora(String),
    Diffusers(String),
    /// A pickle in which no name is a parameter's.
    NoParameters(String),
    /// A pickle of an object of this class, such as a whole model.
    Object(String),
    /// A pickle of one tensor.
    Bare,
    Distributed,
}

impl Foreign {
    /// `has_module` says whether the model has a module of this path, which settles that a name is the model's.
    pub fn of<'a>(names: impl Iterator<Item = &'a str>, has_module: impl Fn(&str) -> bool) -> Option<Self> {
        let mut diffusers = None;
        for name in names {
            let key = Key::new(name);
            let ending = || key.path.rsplit('.').take(3);
            let is_method = |part: &str| OTHER_METHODS.split(' ').any(|start| part.starts_with(start));
            let is_lora = |part: &str| part == "lora" || part.starts_with("lora_") || part.ends_with("_lora");
            match &key.lora {
                Some(_) if key.path.ends_with(".lora_A") || key.path.ends_with(".lora_B") => {
                    return Some(Self::OtherLora(name.to_owned()));
                }
                Some((module, _)) if diffusers.is_none() && key.strays.contains(&Stray::NoPeftPrefix) => {
                    diffusers = (is_diffusion(module) && !has_module(module)).then_some(name);
                }
                Some(_) => {}
                None if key.is_token_rows() => {}
                None if key.path.rsplit_once('.').is_some_and(|(module, _)| has_module(module)) && is_plain(name) => {}
                None if ending().any(is_method) => return Some(Self::OtherMethod(name.to_owned())),
                None if ending().any(is_lora) => return Some(Self::OtherLora(name.to_owned())),
                None => {}
            }
        }
        diffusers.map(|name| Self::Diffusers(name.to_owned()))
    }

    /// What can be done with such a file.
    pub fn next_step(&self) -> &'static str {
        match self {
            Self::OtherMethod(_) | Self::OtherLora(_) => {
                "load it with the library that saved it; shardlens knows only LoRA as PEFT names it"
            }
            Self::Diffusers(_) => {
                "load it with Diffusers' `load_lora_weights`; if it is for a model of Transformers, give that model"
            }
            Self::NoParameters(_) | Self::Object(_) | Self::Bare => {
                "load it with torch, and save the model's `state_dict()`, in which each tensor has its name"
            }
            Self::Distributed => {
                "convert its folder to one file with `python -m torch.distributed.checkpoint.format_utils \
                 dcp_to_torch FOLDER FILE`, and give that"
            }
        }
    }
}

/// What follows the file's name in a sentence.
impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherMethod(name) => write!(f, "holds an adapter that is not LoRA, as {} shows", code(name)),
            Self::OtherLora(name) => write!(f, "has names that PEFT's LoRA does not use, such as {}", code(name)),
            Self::Diffusers(name) => write!(f, "has names like those of Diffusers, such as {}", code(name)),
            Self::NoParameters(name) => write!(f, "holds tensors under names of its own, such as {}", code(name)),
            Self::Object(class) => write!(f, "holds a pickled {} instead of a state dict", code(class)),
            Self::Bare => f.write_str("holds one tensor with no name, as a `.distcp` file may"),
            Self::Distributed => f.write_str("is part of a PyTorch distributed checkpoint"),
        }
    }
}

fn is_plain(name: &str) -> bool {
    name.ends_with(".weight") || name.ends_with(".bias")
}

fn is_diffusion(module: &str) -> bool {
    let mut parts = module.split('.');
    let (root, next) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let component = root.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    (COMPONENTS.contains(&component) && !LANGUAGE_BLOCKS.contains(&next))
        || module.split('.').any(|part| DIFFUSION_MODULES.contains(&part))
}
