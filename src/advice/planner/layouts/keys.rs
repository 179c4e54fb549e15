//! Writes a layout as few rules.
//!
//! Every key is anchored at both ends, so it reaches the same variables under `re.search` and `re.fullmatch`, and a
//! kernel's rule never reaches the adapters or scales beside it.

use super::Layout;
use super::roles::{Spec, Why};
use crate::maps::{HashMap, IndexMap, IndexSet};
use crate::model::Model;
use crate::pattern::escape;
use crate::words;

/// The rules, each as `rule` writes it from its key and its tuple of axes, with comments between them.
pub(super) fn lines(model: &Model, layout: &Layout, rule: impl Fn(&str, &str) -> String) -> Vec<String> {
    let specs = layout.kinds.iter().map(|kind| &layout.specs[*kind]);
    let (mut lines, mut last) = (Vec::new(), None);
    for (key, spec) in rules(model.variables.iter().map(|variable| variable.path.as_str()).zip(specs).collect()) {
        if last.replace(spec.why) != Some(spec.why) {
            lines.push(format!("# {}", comment(spec.why)));
        }
        lines.push(rule(&key, &spec.layout(&layout.grid.mesh).describe(0)));
    }
    lines
}

fn comment(why: Why) -> &'static str {
    match why {
        Why::Vocabulary => "Split the vocabulary, which also splits the logits.",
        Why::UnevenVocabulary => "The vocabulary cannot be split evenly, so split the hidden size.",
        Why::Heads => "Split attention by heads, so that each device computes its own heads.",
        Why::UnevenHeads => "These heads cannot be split evenly, so split the hidden size.",
        Why::Mlp => "Split the MLP by its width, which costs one all-reduce per block.",
        Why::Experts => "Give each device whole experts.",
        Why::Size => "Split the other large variables along a dimension that divides evenly.",
        Why::Hidden => "Split along the hidden size, as your own plan does.",
        Why::Stored => "Store these in pieces, and gather them when they are used.",
        Why::Adapter => "Split the LoRA factors to match their kernels.",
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
