//! Writes a layout as a script with few rules.
//!
//! Every key is anchored at both ends, so it reaches the same variables under `re.search` and `re.fullmatch`, and a
//! kernel's rule never reaches the adapters or scales beside it.

use std::fmt::Write;

use super::roles::{Grid, Spec, Why};
use crate::maps::{HashMap, IndexMap, IndexSet};
use crate::model::Model;
use crate::pattern::escape;
use crate::words::{self, python_string};

/// `specs` has one entry for each variable. Old Keras `needs_mesh` beside the map.
pub(super) fn write<'a>(
    model: &'a Model,
    grid: &Grid,
    specs: impl Iterator<Item = &'a Spec>,
    needs_mesh: bool,
) -> String {
    let axes = grid.mesh.axes();
    let mut source = format!(
        "# A layout for {}. Run it before the model is built.\n\
         import keras\n\n\
         mesh = keras.distribution.DeviceMesh({}, {}, keras.distribution.list_devices())\n\
         layout_map = keras.distribution.LayoutMap(mesh)\n",
        words::count(grid.mesh.devices(), "device"),
        words::tuple(axes.iter().map(|axis| axis.size)),
        words::tuple(axes.iter().map(|axis| python_string(&axis.name, '"'))),
    );
    let mut last = None;
    for (key, spec) in rules(model.variables.iter().map(|variable| variable.path.as_str()).zip(specs).collect()) {
        if last.replace(spec.why) != Some(spec.why) {
            let _ = writeln!(source, "# {}", comment(spec.why));
        }
        let _ = writeln!(source, "layout_map[{}] = {}", python_string(&key, '"'), spec.layout(&grid.mesh).describe(0));
    }
    let rest =
        if last.is_some() { "The rest stays whole on every device." } else { "Every device holds the whole model." };
    let _ = writeln!(
        source,
        "# {rest}\n\n\
         distribution = keras.distribution.ModelParallel({}layout_map=layout_map, batch_dim_name={})\n\
         keras.distribution.set_distribution(distribution)",
        if needs_mesh { "device_mesh=mesh, " } else { "" },
        python_string(&grid.batch_axis().name, '"')
    );
    source
}

fn comment(why: Why) -> &'static str {
    match why {
        Why::Vocabulary => "The vocabulary, which also splits the logits.",
        Why::UnevenVocabulary => "The vocabulary does not divide, so the hidden size is split.",
        Why::Heads => "Attention by heads, so that each device attends alone.",
        Why::UnevenHeads => "These heads do not divide, so the hidden size is split.",
        Why::Mlp => "The MLP by its width: one all-reduce a block.",
        Why::Experts => "Whole experts on each device.",
        Why::Size => "Other large variables, along a dimension that divides.",
        Why::Stored => "Stored in pieces, and gathered for use.",
        Why::Adapter => "LoRA factors, cut to suit their kernels.",
    }
}

/// The proper endings of a path that have two parts or more, the shortest first.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').skip(1).map(|(slash, _)| &path[slash + 1..])
}

/// Keys with their specs. Each variable is named by its shortest ending that only variables placed like it have.
fn rules<'a>(variables: Vec<(&'a str, &'a Spec)>) -> Vec<(String, &'a Spec)> {
    // `None` where the variables with this ending, or this whole path, differ.
    let mut shared = HashMap::<(&str, bool), Option<&Spec>>::default();
    let names = |path: &'a str| endings(path).map(|ending| (ending, false)).chain([(path, true)]);
    for (path, spec) in &variables {
        for name in names(path) {
            let known = shared.entry(name).or_insert(Some(*spec));
            *known = known.filter(|known| known == spec);
        }
    }

    // Keys that differ only before their last slash are written as one.
    let mut merged = IndexMap::<_, IndexSet<&str>>::default();
    for (path, spec) in variables.iter().filter(|(_, spec)| !spec.is_whole()) {
        let Some((text, is_whole_path)) = names(path).find(|name| shared[name].is_some()) else { continue };
        let (layer, name) = text.split_at(text.rfind('/').unwrap_or(text.len()));
        merged.entry((is_whole_path, name, *spec)).or_default().insert(layer);
    }
    merged.sort_by_cached_key(|(_, _, spec), _| spec.why);

    let rule = |((is_whole_path, name, spec), layers): ((bool, &str, &'a Spec), IndexSet<&str>)| {
        let choices = words::join(layers.iter().map(|layer| escape(layer)), "|");
        let layers = if layers.len() > 1 { format!("({choices})") } else { choices };
        (format!("{}{layers}{}$", if is_whole_path { "^" } else { ".*/" }, escape(name)), spec)
    };
    merged.into_iter().map(rule).collect()
}
