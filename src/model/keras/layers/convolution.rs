//! Layers that slide over, pool or resize the spatial dimensions.

use super::Spec;
use super::dense::bias;
use crate::error::Result;
use crate::model::keras::assembly::{Assembly, Shape};
use crate::model::{Job, LayerKind, Part};

/// An input, taken apart whatever its data format.
struct Image {
    batch: Option<u64>,
    space: Shape,
    channels: Option<u64>,
    channels_first: bool,
}

impl Image {
    fn of(spec: &Spec) -> Result<Self> {
        let channels_first = spec.text("data_format")? == Some("channels_first");
        match (spec.input()?.as_slice(), channels_first) {
            ([batch, channels, space @ ..], true) | ([batch, space @ .., channels], false)
                if space.len() == spec.rank() =>
            {
                Ok(Self { batch: *batch, space: space.to_vec(), channels: *channels, channels_first })
            }
            (input, _) => {
                Err(spec.error(format_args!("its input has {} dimensions, not {}", input.len(), spec.rank() + 2)))
            }
        }
    }

    /// For a layer without weights, which can do without knowing its input.
    fn if_known(spec: &Spec) -> Result<Option<Self>> {
        spec.inputs.first().map(|_| Self::of(spec)).transpose()
    }

    fn channels(&self, spec: &Spec) -> Result<u64> {
        self.channels.ok_or_else(|| spec.error("its input has no fixed number of channels"))
    }

    /// Changes each known spatial size, given its position.
    fn resized(mut self, change: impl Fn(usize, u64) -> Option<u64>) -> Self {
        self.space = self.space.iter().enumerate().map(|(at, size)| change(at, (*size)?)).collect();
        self
    }

    /// After a window of these sizes has slid over it.
    fn slid(self, spec: &Spec, window: &[u64], default_strides: &[u64]) -> Result<Self> {
        let strides = spec.sizes("strides", spec.rank())?.unwrap_or(default_strides.to_vec());
        let dilations = spec.sizes("dilation_rate", spec.rank())?.unwrap_or(vec![1; spec.rank()]);
        let padded = spec.text("padding")?.is_some_and(|padding| !padding.eq_ignore_ascii_case("valid"));
        let extra = spec.integers("output_padding")?;
        Ok(self.resized(|at, size| {
            let stride = *strides.get(at)?;
            let reach = (window.get(at)? - 1).checked_mul(*dilations.get(at)?)?;
            match (spec.class.ends_with("Transpose"), padded, &extra) {
                (false, true, _) => Some(size.div_ceil(stride)),
                (false, false, _) => Some(size.checked_sub(reach)?.div_ceil(stride)),
                (true, true, None) => size.checked_mul(stride),
                (true, false, None) => size.checked_mul(stride)?.checked_add(reach.saturating_sub(stride - 1)),
                (true, _, Some(extra)) => {
                    let extra = u64::try_from((*extra.get(at).or(extra.first())?)?).ok()?;
                    let whole = size.checked_sub(1)?.checked_mul(stride)?.checked_add(reach)?.checked_add(1 + extra)?;
                    whole.checked_sub(if padded { reach.div_ceil(2) * 2 } else { 0 })
                }
            }
        }))
    }

    fn shape(self) -> Shape {
        let mut shape = [vec![self.batch], self.space].concat();
        shape.insert(if self.channels_first { 1 } else { shape.len() }, self.channels);
        shape
    }
}

/// Adds a convolution whose variables have these names and, after the window, these last two dimensions.
fn convolve(assembly: &mut Assembly, spec: &Spec, kernels: &[(&str, [u64; 2])], filters: u64) -> Result<Option<Shape>> {
    let rank = spec.rank();
    let window = spec.require("kernel_size", spec.sizes("kernel_size", rank)?)?;
    let contracts = (0..rank).chain([rank + usize::from(spec.class.ends_with("Transpose"))]).collect();
    assembly.layer(&spec.path(), spec.class, LayerKind::Convolution, Job::Other, contracts);
    for (name, channels) in kernels {
        let window = if *name == "pointwise_kernel" { vec![1; rank] } else { window.clone() };
        assembly.variable(name, [window.as_slice(), channels].concat(), Vec::new(), Part::Weight)?;
    }
    bias(assembly, spec, vec![filters])?;
    Ok(Some(Image { channels: Some(filters), ..Image::of(spec)?.slid(spec, &window, &vec![1; rank])? }.shape()))
}

pub(super) fn convolution(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (channels, filters) = (Image::of(spec)?.channels(spec)?, spec.size("filters")?);
    let groups = spec.optional_size("groups")?.unwrap_or(1);
    if channels % groups != 0 {
        return Err(spec.error(format_args!("{groups} groups do not divide its {channels} input channels")));
    }
    convolve(assembly, spec, &[("kernel", [channels / groups, filters])], filters)
}

pub(super) fn transposed(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (channels, filters) = (Image::of(spec)?.channels(spec)?, spec.size("filters")?);
    convolve(assembly, spec, &[("kernel", [filters, channels])], filters)
}

pub(super) fn depthwise(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (channels, depth) = (Image::of(spec)?.channels(spec)?, spec.optional_size("depth_multiplier")?.unwrap_or(1));
    convolve(assembly, spec, &[("kernel", [channels, depth])], channels.saturating_mul(depth))
}

pub(super) fn separable(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (channels, depth) = (Image::of(spec)?.channels(spec)?, spec.optional_size("depth_multiplier")?.unwrap_or(1));
    let filters = spec.size("filters")?;
    let kernels =
        [("depthwise_kernel", [channels, depth]), ("pointwise_kernel", [channels.saturating_mul(depth), filters])];
    convolve(assembly, spec, &kernels, filters)
}

pub(super) fn pooling(_: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let window = spec.sizes("pool_size", spec.rank())?.unwrap_or(vec![2; spec.rank()]);
    Image::if_known(spec)?.map(|image| Ok(image.slid(spec, &window, &window)?.shape())).transpose()
}

pub(super) fn global_pooling(_: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let kept = if spec.flag("keepdims", false)? { spec.rank() } else { 0 };
    Ok(Image::if_known(spec)?.map(|image| Image { space: vec![Some(1); kept], ..image }.shape()))
}

pub(super) fn upsampling(_: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let factors = spec.sizes("size", spec.rank())?.unwrap_or(vec![2; spec.rank()]);
    Ok(Image::if_known(spec)?.map(|image| image.resized(|at, size| size.checked_mul(*factors.get(at)?)).shape()))
}

/// ZeroPadding and Cropping: one amount, one for each dimension, or one for each side.
pub(super) fn padding(_: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let crops = spec.class.starts_with("Cropping");
    let default = u64::from(!crops || spec.rank() != 2).into();
    let amounts = spec.get(if crops { "cropping" } else { "padding" })?.unwrap_or(&default);
    let change = |at: usize, size: u64| {
        let sides = if amounts.is_array() && spec.rank() > 1 { &amounts[at] } else { amounts };
        let both =
            sides.as_u64().map_or_else(|| sides[0].as_u64()?.checked_add(sides[1].as_u64()?), |n| n.checked_mul(2))?;
        if crops { size.checked_sub(both) } else { size.checked_add(both) }
    };
    Ok(Image::if_known(spec)?.map(|image| image.resized(change).shape()))
}

pub(super) fn resizing(_: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let space = vec![Some(spec.size("height")?), Some(spec.size("width")?)];
    Ok(Image::if_known(spec)?.map(|image| Image { space, ..image }.shape()))
}
