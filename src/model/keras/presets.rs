//! From what `from_preset` is given to a backbone.

use super::assembly::Assembly;
use super::backbone;
use crate::error::Result;
use crate::model::family::{Config, Family, KERAS};
use crate::model::{Model, torch};
use crate::setup::Setup;
use crate::words;

/// Endings of a Hub name that tell how a model was tuned or stored, and change no shape.
const HUB_ENDINGS: [&str; 7] = ["-keras", "-hf", "-it", "-pt", "-instruct", "-chat", "-base"];

struct Preset {
    family: Family,
    name: String,
    config: Config,
    /// What KerasHub says it has. A Hub name has none.
    published: Option<u64>,
}

/// Every preset with its published parameter count.
pub(crate) fn presets() -> Vec<(&'static str, u64)> {
    let rows = KERAS.iter().flat_map(|family| family.properties("presets")).flat_map(|table| table.rows());
    let entry = |row: &'static str| {
        let mut cells = row.split_ascii_whitespace();
        Some((cells.next()?, cells.next()?.parse().ok()?))
    };
    rows.filter_map(entry).collect()
}

/// Whether [`preset`] would succeed without a Hugging Face config to convert.
pub(crate) fn knows(handle: &str) -> bool {
    find(handle).is_some()
}

/// The model behind anything `from_preset` takes: a name, a Kaggle handle or path, `hf://`.
pub(crate) fn preset(handle: &str, setup: &mut Setup) -> Result<Model> {
    let mut assembly = Assembly::new(handle);
    let Some(preset) = find(handle) else {
        let id = handle.trim().trim_start_matches("hf://");
        if !torch::knows(id) {
            let name = segments(handle).find(|part| part.parse::<u32>().is_err()).unwrap_or(handle);
            return Err(super::unknown_model("KerasHub preset", name, presets().into_iter().map(|(name, _)| name)));
        }
        // What building it for PyTorch assumes has no bearing here.
        let config = torch::hub_model(id, &mut Setup::new(setup.options, setup.sources))?.config;
        let model_type = config.get("model_type").and_then(|name| name.as_str()).unwrap_or(id);
        backbone::add_converted(&mut assembly, model_type, &config)?;
        return assembly.finish(setup);
    };
    assembly.model.name = preset.name;
    backbone::add(&mut assembly, preset.family, preset.config)?;
    let model = assembly.finish(setup)?;
    if let Some(published) = preset.published.filter(|published| *published != model.parameters()) {
        let (published, built) = (words::number(published), words::number(model.parameters()));
        let name = words::code(&model.name);
        setup.skip(
            format!("whether {name} has the shapes of its original release ({built} parameters): KerasHub publishes {published}"),
            None,
        );
    }
    Ok(model)
}

/// The parts of a handle or path, the last first.
fn segments(handle: &str) -> impl Iterator<Item = &str> {
    handle.trim().rsplit(['/', '\\']).filter(|part| !part.is_empty())
}

/// A handle ends in the model's name, or in that and a version number.
fn find(handle: &str) -> Option<Preset> {
    let name = segments(handle).find(|part| part.parse::<u32>().is_err())?.to_lowercase();
    named(&name.replace('-', "_")).or_else(|| on_hub(&name))
}

fn named(name: &str) -> Option<Preset> {
    KERAS.iter().find_map(|family| {
        let mut config = family.properties("presets").find_map(|table| Some(table.record(table.row(name)?)))?;
        let published = config.shift_remove("parameters")?.as_u64();
        Some(Preset { family, name: config.shift_remove("name")?.as_str()?.to_owned(), config, published })
    })
}

fn on_hub(name: &str) -> Option<Preset> {
    let whole = name.strip_prefix("meta-").unwrap_or(name);
    let shorter = |name: &&str| HUB_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).map(str::len);
    let spellings = std::iter::successors(Some(whole), |name| whole.get(..shorter(name)?));
    let mut changes = spellings.take(HUB_ENDINGS.len()).find_map(|spelling| {
        KERAS
            .iter()
            .filter_map(|family| family.property("hub"))
            .find_map(|table| Some(table.record(table.row(spelling)?)))
    })?;
    changes.shift_remove("name");
    let mut preset = named(changes.shift_remove("preset")?.as_str()?)?;
    preset.config.extend(changes);
    Some(Preset { name: name.to_owned(), published: None, ..preset })
}
