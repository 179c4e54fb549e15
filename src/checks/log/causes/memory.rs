//! A device that ran out of memory, as CUDA and XLA say it.

use super::{Cause, Scene, naming, of_one};
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::head;
use crate::finding::{Code, Finding};
use crate::words;

table! {
    _ = of_one("out of memory. Tried to allocate ", allocation),
    _ = of_one("Attempting to allocate ", allocation),
    _ = of_one("Attempting to reserve ", allocation),
    _ = of_one("Out of memory while trying to allocate ", allocation),
    _ = of_one("Ran out of memory in memory space {}. Used {} of ", program),
    _ = of_one("CUDA out of memory", unsized_failure),
    _ = of_one("CUDA error: out of memory", unsized_failure),
    _ = of_one("RESOURCE_EXHAUSTED: {}", |hit, scene| unsized_failure(hit, scene).filter(|_| is_about_memory(hit.hole(0)))),
}

/// The size that `text` starts with, in bytes, and half the weight of its last digit.
fn size(text: &str) -> Option<(f64, f64)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let digits = &text[..text.len() - unit.len()];
    let power = ["bB", "K", "M", "G", "T"].iter().position(|letters| unit.starts_with(|c| letters.contains(c)))?;
    let scale = 1024f64.powi(power as i32);
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    Some((digits.parse::<f64>().ok()? * scale, scale * 0.5 / 10f64.powi(decimals as i32)))
}

fn amount(text: &str) -> Option<String> {
    size(text).map(|(bytes, _)| words::bytes(bytes.round() as u64))
}

fn is_about_memory(text: &str) -> bool {
    ["memory", "OOM", "allocat"].iter().any(|word| text.contains(word))
}

fn allocation(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (bytes, tolerance) = size(hit.after)?;
    let after = |words: &str| amount(head(hit.after).split_once(words)?.1);
    let free = after("ofwhich").or_else(|| after("Thereare")).or_else(|| after("alreadyallocated;"));
    let capacity = after("totalcapacityof").or_else(|| after("totalcapactyof"));
    let state = match (free, capacity) {
        (Some(free), Some(capacity)) => format!(", with {free} of its {capacity} free"),
        (Some(free), None) => format!(", with {free} free"),
        _ => String::new(),
    };
    let finding = advise(format!("a device ran out of memory when asked for {}{state}", amount(hit.after)?), scene);
    // Activations have round sizes too, so only a variable that is being made is named.
    let is_loading = scene.mentions(&["from_preset", "from_pretrained", "add_weight"]);
    let whole = scene.variables(|variable, _| is_loading && (variable.bytes() as f64 - bytes).abs() <= tolerance);
    if whole.is_empty() {
        return Some(finding);
    }
    Some(naming(Finding { message: finding.message + ", the size of a whole variable", ..finding }, &whole))
}

fn program(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (space, used, capacity) = (words::code(hit.hole(0)), amount(hit.hole(1))?, amount(hit.after)?);
    Some(advise(format!("the compiled step needs {used} on each device, and its {space} memory has {capacity}"), scene))
}

fn unsized_failure(_: &Hit, scene: &Scene) -> Option<Finding> {
    Some(advise("a device ran out of memory".to_owned(), scene))
}

fn advise(message: String, scene: &Scene) -> Finding {
    let weights = match scene.placement {
        Some(placement) => format!(
            "with this plan the weights alone take {} on the fullest device; `shardlens suggest` looks for one that fits",
            words::bytes(placement.weights(0))
        ),
        None => "give the script or the model together with the log to see what fills the device".to_owned(),
    };
    Finding::error(Code::OUT_OF_MEMORY, message)
        .help(weights)
        .help("if it failed in a training step, lower the batch size or sequence length, or recompute activations")
}
