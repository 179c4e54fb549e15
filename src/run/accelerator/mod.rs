//! Accelerators as data, and the ways that people write their names.

use crate::error::{Error, Result};
use crate::run::Options;
use crate::{limits, words};

const MIB: u64 = 1 << 20;

/// No device is this large, so a bare number above it is a card that we do not know.
const LARGEST_BARE_GIB: f64 = 512.0;

/// A row of `chips.txt`.
struct Chip {
    names: &'static str,
    label: &'static str,
    kind: &'static str,
    nominal_gib: u64,
    usable_mib: u64,
}

impl Chip {
    fn all() -> impl Iterator<Item = Self> {
        include_str!("chips.txt").lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
            let mut cells = line.split(" | ");
            let (names, label, kind) = (cells.next()?, cells.next()?, cells.next()?);
            Some(Self { names, label, kind, nominal_gib: count(cells.next()?)?, usable_mib: count(cells.next()?)? })
        })
    }

    /// A GPU's size may follow its name, as in `a100-80gb`.
    fn find(name: &str) -> Option<Self> {
        let joined = name.replace('-', "");
        Self::all().find(|chip| {
            let is_its_size = |rest: &str| count(without_unit(rest).unwrap_or(rest)) == Some(chip.nominal_gib);
            let mut rests = chip.names.split(' ').filter_map(|known| joined.strip_prefix(known));
            rests.any(|rest| rest.is_empty() || (chip.kind == "gpu" && is_its_size(rest)))
        })
    }
}

/// Hosted machines, and what they hold.
static MACHINES: &[(&str, &str)] = &[
    ("kaggle-tpu", "v5e-8"),
    ("kaggle-gpu", "2xt4"),
    ("kaggle-t4", "2xt4"),
    ("kaggle-t4x2", "2xt4"),
    ("kaggle-2xt4", "2xt4"),
    ("kaggle-p100", "1xp100"),
    ("colab", "1xt4"),
    ("colab-gpu", "1xt4"),
    ("colab-t4", "1xt4"),
    ("colab-l4", "1xl4"),
    ("colab-a100", "1xa100"),
    ("colab-a100-80gb", "1xa100-80gb"),
    ("colab-h100", "1xh100"),
    ("colab-g4", "1xpro6000"),
    ("colab-tpu", "v5e-1"),
    ("colab-v5e", "v5e-1"),
    ("colab-v6e", "v6e-1"),
    ("trn1.2xlarge", "2xtrn1"),
    ("trn1.32xlarge", "32xtrn1"),
    ("trn1n.32xlarge", "32xtrn1"),
    ("trn2.48xlarge", "64xtrn2"),
];

/// One spelling of each common choice.
pub(crate) static NAMES: &[&str] = &[
    "kaggle-tpu",
    "kaggle-gpu",
    "colab-t4",
    "colab-l4",
    "colab-a100",
    "colab-g4",
    "colab-tpu",
    "v2-8",
    "v3-8",
    "v4-8",
    "v5e-4",
    "v5e-8",
    "v5p-8",
    "v6e-4",
    "v6e-8",
    "tpu7x-8",
    "RTX3090",
    "RTX4090",
    "RTX5090",
    "P100",
    "V100",
    "T4",
    "L4",
    "A10G",
    "L40S",
    "A6000",
    "A100-40GB",
    "A100-80GB",
    "H100",
    "H200",
    "GH200",
    "B200",
    "MI300X",
    "8xA100-80GB",
    "8xH100",
    "Trainium",
    "trn1.2xlarge",
    "trn1.32xlarge",
    "Trainium2",
    "trn2.48xlarge",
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

    /// `h100`, `4090` or `24gib`. What is given by its size is taken for a GPU.
    fn single(name: &str) -> Option<Self> {
        if let Some(chip) = Chip::find(name).filter(|_| !name.starts_with('-')) {
            let (nominal, usable) = (chip.nominal_gib << 30, chip.usable_mib * MIB);
            let is_gpu = chip.kind == "gpu";
            return Some(Self { label: chip.label.to_owned(), devices: None, nominal, usable, is_gpu });
        }
        let (size, most) = without_unit(name).map_or((name, LARGEST_BARE_GIB), |size| (size, 1e6));
        let gib = size.trim_end_matches('-').parse::<f64>().ok().filter(|gib| (1e-6..=most).contains(gib))?;
        let bytes = (gib * f64::from(1 << 30)) as u64;
        Some(Self { label: format!("{gib} GiB"), devices: None, nominal: bytes, usable: bytes, is_gpu: true })
    }

    /// `v4-32`.
    fn slice(name: &str) -> Option<Self> {
        let (generation, units) = name.rsplit_once('-')?;
        let units_per_device = match Chip::find(generation)?.kind {
            "tpu" => 1,
            "fused" => 2,
            _ => return None,
        };
        let units = count(units).filter(|units| units.is_multiple_of(units_per_device))?;
        Some(Self { devices: Some(units / units_per_device), ..Self::single(generation)? })
    }

    /// `8xh100`, `8-h100`, `t4-x2` or `a100:4`.
    fn counted(name: &str) -> Option<Self> {
        let read = |number: &str, device: &str| {
            // In `3090x2` it is the card that comes first.
            Chip::find(number).is_none().then_some(())?;
            Some(Self { devices: Some(count(number.trim_matches('-'))?), ..Self::single(device.trim_matches('-'))? })
        };
        let before = ['x', '-']
            .into_iter()
            .filter_map(|mark| name.split_once(mark))
            .find_map(|(number, device)| read(number, device));
        before.or_else(|| name.rsplit_once(['x', ':']).and_then(|(device, number)| read(number, device)))
    }
}

fn without_unit(size: &str) -> Option<&str> {
    size.strip_suffix("gb").or_else(|| size.strip_suffix('g'))
}

fn count(text: &str) -> Option<u64> {
    text.parse().ok().filter(|count| *count > 0)
}

/// Lower case, words joined by `-`, without makers' names: `NVIDIA A100 80 GB` becomes `a100-80gb`.
fn normalise(text: &str) -> String {
    const NOISE: &str = "nvidia tesla geforce amd instinct google aws vm sxm sxm2 sxm4 sxm5 pcie oam vf hbm2e hbm3 hbm3e \
        blackwell server workstation edition generation";
    let lower = text.to_lowercase().replace(['×', '*'], "x").replace("rtx", " ");
    let parts = lower.split(|c: char| c.is_whitespace() || matches!(c, '-' | '_'));
    let mut name =
        words::join(parts.filter(|part| !part.is_empty() && !NOISE.split(' ').any(|noise| noise == *part)), "-");
    for (long, short) in [("-gib", "gb"), ("gib", "gb"), ("-gb", "gb"), ("tpu-v", "v"), ("tpuv", "v"), ("gpu-t", "t")] {
        name = name.replace(long, short);
    }
    // A host's name adds nothing to a slice's: `kaggle-v3-8`.
    let slice =
        ["kaggle-", "colab-"].iter().find_map(|host| name.strip_prefix(host)).filter(|rest| rest.starts_with('v'));
    let name = slice.unwrap_or(&name);
    if text.trim_start().starts_with('-') { format!("-{name}") } else { name.to_owned() }
}
