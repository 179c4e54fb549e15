//! Accelerators as data, and the ways that people write their names.

use crate::error::{Error, Result};
use crate::options::Options;
use crate::{limits, words};

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// A slice's name counts cores up to v5p, though from v4 on JAX sees two of them as one device.
    Tpu {
        units_per_device: u64,
    },
    Gpu,
    Other,
}

/// One device as the framework counts it.
struct Chip {
    /// In the form that [`normalise`] gives.
    names: &'static [&'static str],
    label: &'static str,
    kind: Kind,
    nominal_gib: u64,
    /// What the runtime lets a program have.
    usable_mib: u64,
}

const fn chip(names: &'static [&'static str], label: &'static str, kind: Kind, gib: u64, usable_mib: u64) -> Chip {
    Chip { names, label, kind, nominal_gib: gib, usable_mib }
}

const TPU: Kind = Kind::Tpu { units_per_device: 1 };
const FUSED_TPU: Kind = Kind::Tpu { units_per_device: 2 };

/// For TPUs the usable figure is the limit in XLA's out-of-memory errors; for GPUs, the total in `nvidia-smi`.
static CHIPS: &[Chip] = &[
    chip(&["v2"], "TPU v2", TPU, 8, 7_660),
    chip(&["v3"], "TPU v3", TPU, 16, 15_852),
    chip(&["v4"], "TPU v4", FUSED_TPU, 32, 31_488),
    chip(&["v5e", "v5litepod", "v5lite"], "TPU v5e", TPU, 16, 16_128),
    chip(&["v5p"], "TPU v5p", FUSED_TPU, 96, 98_038),
    chip(&["v6e", "trillium"], "TPU v6e", TPU, 32, 32_000),
    chip(&["t4"], "T4", Kind::Gpu, 16, 15_360),
    chip(&["l4"], "L4", Kind::Gpu, 24, 23_034),
    chip(&["a100-40gb", "a100-40", "a100"], "A100 40 GB", Kind::Gpu, 40, 40_960),
    chip(&["a100-80gb", "a100-80"], "A100 80 GB", Kind::Gpu, 80, 81_920),
    chip(&["h100", "h100-80gb", "h100-80"], "H100", Kind::Gpu, 80, 81_559),
    chip(&["h200", "h200-141gb"], "H200", Kind::Gpu, 141, 143_771),
    chip(&["trainium", "trn1"], "Trainium core", Kind::Other, 16, 16_384),
];

/// Hosted machines, and what they hold.
static MACHINES: &[(&str, &str)] = &[
    ("kaggle-tpu", "v5e-8"),
    ("kaggle-gpu", "2xt4"),
    ("kaggle-t4", "2xt4"),
    ("kaggle-t4x2", "2xt4"),
    ("kaggle-2xt4", "2xt4"),
    ("colab", "1xt4"),
    ("colab-gpu", "1xt4"),
    ("colab-t4", "1xt4"),
    ("colab-l4", "1xl4"),
    ("colab-a100", "1xa100"),
    ("colab-tpu", "v5e-1"),
    ("trn1.2xlarge", "2xtrn1"),
    ("trn1.32xlarge", "32xtrn1"),
    ("trn1n.32xlarge", "32xtrn1"),
];

/// One spelling of each common choice.
pub(crate) static NAMES: &[&str] = &[
    "kaggle-tpu",
    "kaggle-gpu",
    "colab-t4",
    "colab-l4",
    "colab-a100",
    "colab-tpu",
    "v2-8",
    "v3-8",
    "v4-8",
    "v5e-4",
    "v5e-8",
    "v5p-8",
    "v6e-4",
    "v6e-8",
    "T4",
    "L4",
    "A100-40GB",
    "A100-80GB",
    "H100",
    "H200",
    "8xA100-80GB",
    "8xH100",
    "Trainium",
    "trn1.2xlarge",
    "trn1.32xlarge",
];

/// What `--accelerator` names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Accelerator {
    /// Of one device: `TPU v3`, `H100`.
    pub label: String,
    /// As the framework counts them, where the name says.
    pub devices: Option<u64>,
    /// Bytes on one device, as it is sold.
    pub nominal: u64,
    /// Bytes on one device that a program can have.
    pub usable: u64,
    pub is_gpu: bool,
}

/// The device count that the named accelerator implies. Refuses a name that is unknown.
pub(crate) fn devices(options: &Options) -> Result<Option<u64>> {
    Ok(Accelerator::named(options)?.and_then(|accelerator| accelerator.devices))
}

impl Accelerator {
    pub fn named(options: &Options) -> Result<Option<Self>> {
        options.accelerator.as_deref().map(Self::parse).transpose()
    }

    pub fn parse(text: &str) -> Result<Self> {
        let name = normalise(text);
        let name = MACHINES.iter().find(|(machine, _)| *machine == name).map_or(name.as_str(), |(_, holds)| holds);
        let accelerator = Self::single(name).or_else(|| Self::slice(name)).or_else(|| Self::counted(name));
        let accelerator = accelerator.ok_or_else(|| {
            let nearest = words::list(words::nearest(name, NAMES.iter().copied(), 3), "and");
            Error::new(format!(
                "there is no accelerator {}; the nearest names are {nearest}, and a size such as 24GiB or 4x24GiB also works",
                words::code(text)
            ))
        })?;
        limits::DEVICES.check(accelerator.devices.unwrap_or(1), words::code(text))?;
        Ok(accelerator)
    }

    /// `h100` or `24gib`.
    fn single(name: &str) -> Option<Self> {
        if let Some(chip) = find(name) {
            let (nominal, usable) = (chip.nominal_gib << 30, chip.usable_mib * MIB);
            let is_gpu = chip.kind == Kind::Gpu;
            return Some(Self { label: chip.label.to_owned(), devices: None, nominal, usable, is_gpu });
        }
        let size = ["gib", "gb", "g"].iter().find_map(|unit| name.strip_suffix(unit)).unwrap_or(name);
        let gib = size.trim_end_matches('-').parse::<f64>().ok().filter(|gib| (1e-6..=1e6).contains(gib))?;
        let bytes = (gib * f64::from(1 << 30)) as u64;
        Some(Self { label: format!("{gib} GiB"), devices: None, nominal: bytes, usable: bytes, is_gpu: false })
    }

    /// `v4-32`.
    fn slice(name: &str) -> Option<Self> {
        let (generation, units) = name.rsplit_once('-')?;
        let Kind::Tpu { units_per_device } = find(generation)?.kind else { return None };
        let units = count(units).filter(|units| units.is_multiple_of(units_per_device))?;
        Some(Self { devices: Some(units / units_per_device), ..Self::single(generation)? })
    }

    /// `8xh100`, `t4-x2` or `a100:4`.
    fn counted(name: &str) -> Option<Self> {
        let read = |number: &str, device: &str| {
            Some(Self { devices: Some(count(number.trim_matches('-'))?), ..Self::single(device.trim_matches('-'))? })
        };
        let before = name.split_once('x').and_then(|(number, device)| read(number, device));
        before.or_else(|| name.rsplit_once(['x', ':']).and_then(|(device, number)| read(number, device)))
    }
}

fn find(name: &str) -> Option<&'static Chip> {
    CHIPS.iter().find(|chip| chip.names.contains(&name))
}

fn count(text: &str) -> Option<u64> {
    text.parse().ok().filter(|count| *count > 0)
}

/// Lower case, words joined by `-`, without makers' names: `NVIDIA A100 80 GB` becomes `a100-80gb`.
fn normalise(text: &str) -> String {
    const NOISE: [&str; 9] = ["nvidia", "tesla", "google", "aws", "vm", "sxm", "sxm4", "pcie", "hbm3"];
    let lower = text.to_lowercase().replace(['×', '*'], "x");
    let parts = lower.split(|c: char| c.is_whitespace() || matches!(c, '-' | '_'));
    let mut name = words::join(parts.filter(|part| !part.is_empty() && !NOISE.contains(part)), "-");
    for (long, short) in [("-gib", "gb"), ("gib", "gb"), ("-gb", "gb"), ("tpu-v", "v"), ("tpuv", "v"), ("gpu-t", "t")] {
        name = name.replace(long, short);
    }
    // A host's name adds nothing to a slice's: `kaggle-v3-8`.
    let slice =
        ["kaggle-", "colab-"].iter().find_map(|host| name.strip_prefix(host)).filter(|rest| rest.starts_with('v'));
    let name = slice.unwrap_or(&name);
    if text.trim_start().starts_with('-') { format!("-{name}") } else { name.to_owned() }
}
