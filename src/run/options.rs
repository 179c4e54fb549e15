//! Choices that override what the inputs say.

use std::sync::Arc;

use crate::basis::Want;
use crate::error::{Error, Result};
use crate::finding::Code;
use crate::model::{DType, Model, Quantization};
use crate::placement::Mesh;
use crate::versions::{Library, Version};
use crate::{limits, words};

/// Choices that override what the inputs say. Each has the name of the assumption it replaces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// A preset name or Hub id. A model in a file is an [`Input`](crate::Input) instead.
    pub(crate) model: Option<String>,
    /// What `model` stands for when it is already built, adapters and all. The planner checks its drafts with it.
    pub(crate) built_model: Option<Arc<Model>>,
    /// Which of a script's plans is placed, counted back from the main one. Fixes for the others are tried with it.
    pub(crate) plan: usize,
    pub(crate) inquiry: super::sites::Inquiry,
    pub(crate) devices: Option<u64>,
    pub(crate) mesh: Option<Mesh>,
    pub(crate) accelerator: Option<String>,
    /// Zero turns LoRA off.
    pub(crate) lora_rank: Option<u64>,
    pub(crate) lora_targets: Option<Vec<String>>,
    pub(crate) pins: Vec<(Library, Version)>,
    pub(crate) dtype: Option<DType>,
    /// `Some(None)` turns quantization off.
    pub(crate) quantization: Option<Option<Quantization>>,
    pub(crate) batch_size: Option<u64>,
    pub(crate) sequence_length: Option<u64>,
    pub(crate) accumulation: Option<u64>,
    pub(crate) checkpointing: Option<bool>,
    pub(crate) optimizer: Option<String>,
    /// Environment variables and command-line arguments that the script reads.
    pub(crate) values: Vec<(String, String)>,
    /// The findings to silence, wherever they are.
    pub(crate) ignore: Vec<Code>,
    /// Those of `ignore` that other checks share, and which may therefore go unused here without a word.
    pub(crate) ignore_shared: Vec<Code>,
    /// Whether no finding is silenced, not even by a comment. The planner may not offer a plan whose faults are hidden.
    pub(crate) ignores_nothing: bool,
    /// The ids that a front end asked the Hub for in vain, each with the reason.
    pub(crate) refusals: Vec<(String, String)>,
}

impl Options {
    /// Sets one option from text, as the command line's flag of the same name would.
    ///
    /// The names are `model`, `devices`, `mesh`, `accelerator`, `lora_rank`, `lora_targets`,
    /// `dtype`, `quantization`, `batch_size`, `sequence_length`, `accumulation`, `checkpointing`,
    /// `optimizer`, `pin` (as `keras==3.13.2`), `value` (as `NAME=text`), `ignore` (codes of findings,
    /// with commas between them), a library's name with its version, and `$NAME` or `--name` for what the script reads.
    ///
    /// # Errors
    ///
    /// When the name is none of these, or the value does not suit it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let value = value.trim();
        let refuse = |wanted: &str| Error::new(format!("{name} must be {wanted}, not {}", words::code(value)));
        let whole = |least: u32| {
            let number = value.parse::<u32>().ok().filter(|n| *n >= least);
            number.map(u64::from).ok_or_else(|| refuse(&format!("a whole number from {least} to {}", u32::MAX)))
        };
        match name.replace('-', "_").as_str() {
            "model" => self.model = Some(value.to_owned()),
            "devices" => {
                limits::DEVICES.check(value.parse().unwrap_or(0), format_args!("{value} devices"))?;
                self.devices = Some(whole(1)?);
            }
            "mesh" => self.mesh = Some(value.parse()?),
            "accelerator" => self.accelerator = Some(value.to_owned()),
            "lora_rank" => self.lora_rank = Some(whole(0)?),
            "lora_targets" => {
                let names = value.split(',').map(str::trim).filter(|name| !name.is_empty());
                self.lora_targets = Some(names.map(str::to_owned).collect());
            }
            "dtype" => {
                let dtype = DType::parse(value).filter(|dtype| dtype.is_float());
                self.dtype = Some(dtype.ok_or_else(|| refuse("float32, bfloat16 or float16"))?);
            }
            "quantization" if value.eq_ignore_ascii_case("none") => self.quantization = Some(None),
            "quantization" => {
                self.quantization = Some(Some(Quantization::parse(value).ok_or_else(|| refuse("int8, int4 or none"))?));
            }
            "batch_size" => self.batch_size = Some(whole(1)?),
            "sequence_length" => self.sequence_length = Some(whole(1)?),
            "accumulation" => self.accumulation = Some(whole(1)?),
            "checkpointing" => {
                self.checkpointing = Some(match value.to_lowercase().as_str() {
                    "true" | "on" | "yes" => true,
                    "false" | "off" | "no" => false,
                    _ => return Err(refuse("on or off")),
                });
            }
            "optimizer" => self.optimizer = Some(value.to_lowercase()),
            "value" => {
                let (name, text) = value.split_once('=').ok_or_else(|| refuse("NAME=VALUE"))?;
                self.values.push((name.trim().to_owned(), text.to_owned()));
            }
            "ignore" => {
                for code in value.split([',', ' ']).filter(|name| !name.is_empty()).map(Code::parse) {
                    self.ignore.extend(Some(code?).filter(|code| !self.ignore.contains(code)));
                }
            }
            "pin" => {
                let (library, version) = value.split_once("==").ok_or_else(|| refuse("LIBRARY==VERSION"))?;
                self.pin(Library::parse(library)?, version.parse()?);
            }
            _ if name.starts_with(['$', '-']) => self.values.push((name.to_owned(), value.to_owned())),
            other => match Library::parse(other) {
                Ok(library) => self.pin(library, value.parse()?),
                Err(_) => return Err(Error::new(format!("there is no option {}", words::code(name)))),
            },
        }
        Ok(())
    }

    /// Asks for the model that the options name. It is asked for before any analysis, which an unknown name fails.
    #[cfg_attr(not(command_line), expect(dead_code))]
    pub(crate) fn want(&self) -> Option<Want> {
        self.model.as_ref().map(|id| Want::Model { id: crate::hub::bare(id).to_owned(), span: None })
    }

    pub(crate) fn pin(&mut self, library: Library, version: Version) {
        self.pins.retain(|(pinned, _)| *pinned != library);
        self.pins.push((library, version));
    }
}
