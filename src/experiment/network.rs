//! What is run: parameters with their cuts, and the modules that use them.

use serde::{Deserialize, Serialize};

use super::functions::Activation;
use super::indices::{Indices, Part};
use super::precision::Precision;
use super::seeded::Seeded;
use crate::cost::communication::cut::{Cut, Digit, extent, position};
use crate::place::torch::tp::style::Style;

/// Who decides which collectives are issued.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Method {
    /// The styles of a `tp_plan`, rightly or not.
    Styles,
    /// XLA, which makes any legal layout right.
    Compiler,
    /// A library that gathers and sums by itself, such as FSDP or ZeRO.
    Library,
}

impl Method {
    /// What a run of this kind can show.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Styles => {
                "Each device communicates only as the plan's styles say, so a wrong plan gives wrong numbers."
            }
            Self::Compiler => {
                "XLA computes the right result for any valid layout, so this run shows whether the layout is valid \
                 and how much data it moves."
            }
            Self::Library => {
                "The library adds the communication that a correct result needs, so this run shows whether the split \
                 is valid and how much data it moves."
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Dimension {
    pub size: usize,
    /// How it is cut while in use.
    pub cut: Cut,
    /// The digits over which each such piece is cut again between uses.
    pub storage: Vec<Digit>,
}

impl Dimension {
    pub fn whole(size: usize) -> Self {
        Self { size, cut: Cut::WHOLE, storage: Vec::new() }
    }

    pub fn in_use(&self, device: usize) -> (usize, Indices) {
        let ranges = self.cut.ranges(self.size as u64, device as u64);
        (self.size, ranges.map(|range| range.start as usize..range.end as usize).collect())
    }

    fn stored(&self, device: usize) -> (usize, Indices) {
        let (size, used) = self.in_use(device);
        let chunk = used.count().div_ceil(extent(&self.storage) as usize);
        let start = chunk * position(&self.storage, device as u64) as usize;
        (size, used.at(start..start + chunk))
    }
}

/// A variable as a matrix of outputs by inputs. A bias or a scale has no dimensions of inputs, and so one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parameter {
    pub path: String,
    pub rows: Vec<Dimension>,
    pub columns: Vec<Dimension>,
    pub values: Seeded,
    pub trainable: bool,
    /// Whether a style has made it a `DTensor`.
    pub is_distributed: bool,
}

impl Parameter {
    pub fn dimensions(&self) -> impl Iterator<Item = &Dimension> {
        self.rows.iter().chain(&self.columns)
    }

    pub fn stored(&self, device: usize) -> Part {
        let side = |dimensions: &[Dimension]| Indices::flattened(dimensions.iter().map(|d| d.stored(device)));
        Part { rows: side(&self.rows), columns: side(&self.columns) }
    }

    pub fn shape(&self) -> [usize; 2] {
        [&self.rows, &self.columns].map(|side| side.iter().map(|dimension| dimension.size).product())
    }
}

/// Indices into [`Network::parameters`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Weights {
    pub kernel: usize,
    pub bias: Option<usize>,
    /// Whether the kernel's rows meet the input, as those of a tied head do.
    pub is_reversed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Adapter {
    pub first: Weights,
    pub second: Weights,
    pub scale: f32,
}

/// A module's path, and the style that hooks its forward.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Hook {
    pub path: String,
    pub style: Option<Style>,
}

/// A linear layer, a table or a norm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Module {
    pub hook: Hook,
    pub weights: Weights,
    /// What PEFT's `modules_to_save` trains in their place.
    pub copy: Option<Weights>,
    pub adapter: Option<Adapter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Projections {
    Separate([Module; 3]),
    /// One weight, in which the rows lie head by head, or else all queries first.
    Fused {
        module: Module,
        by_head: bool,
    },
    /// DeepSeek's: keys and values are expanded from a narrow vector, and `rotary` columns of all keys are shared.
    Latent {
        query: Vec<Module>,
        compress: Module,
        norm: Option<Module>,
        expand: Module,
        rank: usize,
        rotary: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Attention {
    pub hook: Hook,
    pub projections: Projections,
    /// Of the queries and of the keys.
    pub norms: [Option<Module>; 2],
    pub sinks: Option<usize>,
    pub output: Module,
    /// Query heads, and key and value heads.
    pub heads: [usize; 2],
    /// Of a head's key, and of its value.
    pub sizes: [usize; 2],
    /// Whether the model's code reshapes by the config's head count, whatever it is given.
    pub counts_heads: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Gating {
    None,
    Gate(Box<Module>),
    /// The first half of the up projection is the gate.
    Halves,
    /// Its even columns are.
    Alternating,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mlp {
    pub hook: Hook,
    pub gating: Gating,
    pub up: Module,
    pub down: Module,
    pub activation: Activation,
}

/// The first dimension of each of the MLP's parameters counts experts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Experts {
    pub router: Module,
    pub mlp: Mlp,
    pub count: usize,
    pub active: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Branch {
    Attention(Box<Attention>),
    Mlp(Box<Mlp>),
    Experts(Box<Experts>),
}

/// A branch between its norms, added to the stream that it read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Residual {
    pub before: Option<Module>,
    pub branch: Branch,
    pub after: Vec<Module>,
}

/// A block, or a whole small model, with the plan that it is to be run under.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Network {
    /// The block's path, or the model's name.
    pub name: String,
    pub method: Method,
    pub precision: Precision,
    /// The optimizer steps to take. With none, there is one forward and backward pass.
    pub(super) steps: usize,
    /// The mesh's axes of more than one device, by name.
    pub(super) mesh: Vec<(String, Digit)>,
    /// Devices along these see different sequences.
    pub(super) batch: Vec<Digit>,
    pub(super) sequences: usize,
    pub(super) length: usize,
    pub(super) hidden: usize,
    /// How many blocks the residuals make up.
    pub(super) blocks: usize,
    /// Whether anything before it trains, and so depends on the gradient of its input.
    pub(super) passes_gradient: bool,
    /// The module at which loading the plan raises, with the error.
    pub(super) refusal: Option<(String, String)>,
    pub(super) parameters: Vec<Parameter>,
    pub(super) table: Option<Module>,
    pub(super) residuals: Vec<Residual>,
    pub(super) norm: Option<Module>,
    pub(super) head: Option<Module>,
}

impl Network {
    pub(super) fn devices(&self) -> usize {
        self.mesh.iter().map(|(_, digit)| digit.size as usize).product()
    }

    /// The digits along which devices share the work on the same sequences.
    pub(super) fn sharing(&self) -> Vec<Digit> {
        self.mesh.iter().map(|(_, digit)| *digit).filter(|digit| !digit.overlaps_any(&self.batch)).collect()
    }

    pub fn tokens(&self) -> usize {
        self.sequences * self.length
    }

    /// The tokens that a device sees.
    pub(super) fn rows(&self, device: usize) -> std::ops::Range<usize> {
        let count = self.tokens() / extent(&self.batch) as usize;
        let start = count * position(&self.batch, device as u64) as usize;
        start..start + count
    }

    pub fn tolerance(&self) -> f32 {
        self.precision.tolerance(self.blocks, extent(&self.sharing()))
    }

    /// The same on one device, with no plan.
    pub(super) fn unsharded(&self) -> Self {
        let mut whole =
            Self { method: Method::Library, mesh: Vec::new(), batch: Vec::new(), refusal: None, ..self.clone() };
        for parameter in &mut whole.parameters {
            parameter.rows.iter_mut().chain(&mut parameter.columns).for_each(|d| *d = Dimension::whole(d.size));
        }
        whole
    }

    /// An upper bound on the bytes that a run takes. Large weights are made a tile at a time, and count for nothing.
    #[cfg(all(command_line, feature = "native"))]
    pub fn memory(&self) -> u64 {
        /// A value, its gradient, and what lies between two products.
        const COPIES: u64 = 4;
        let devices = extent(&self.sharing());
        let width = |side: &[Dimension]| {
            let size: u64 = side.iter().map(|dimension| dimension.size as u64).product();
            let pieces: u64 = side.iter().map(|dimension| dimension.cut.pieces()).product();
            size + size.div_ceil(pieces) * devices
        };
        let widths = self.parameters.iter().map(|parameter| width(&parameter.rows) + width(&parameter.columns));
        widths.fold(0, u64::saturating_add).saturating_mul(self.tokens() as u64).saturating_mul(COPIES * 4)
    }
}
