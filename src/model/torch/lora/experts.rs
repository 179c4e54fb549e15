//! Converts the targets of Transformers 4's separate experts to the fused parameters of 5, as PEFT does.

use super::matching::{self, Matcher, Verdict, ends_in};
use super::tree::{Tree, own_name};
use super::{Entry, LoraConfig, Refusal, Selector, Stop};
use crate::maps::IndexSet;
use crate::model::torch::storage::is_linear;

/// The parameter in which two of the old modules are fused.
const FUSED: &str = "gate_up_proj";

/// `renames` pairs each old module's name with the parameter that now holds its weight.
pub(super) fn convert(config: &mut LoraConfig, tree: &Tree, renames: &[(&str, &str)]) -> Result<(), Stop> {
    let names = match &config.targets {
        None => Vec::new(),
        Some(Selector::Names(names)) => names.clone(),
        Some(Selector::AllLinear) => {
            let linear = matching::all_linear(tree).map(last_segment);
            let names: IndexSet<_> = linear.chain(renames.iter().map(|(old, _)| *old)).collect();
            names.into_iter().map(Entry::new).collect()
        }
        Some(Selector::Regex(regex)) => match names_behind_regex(config, tree, renames)? {
            names if names.is_empty() => return Ok(()),
            names => names.into_iter().map(|text| Entry { text, span: regex.span }).collect(),
        },
    };
    let mut kept = Vec::new();
    let mut halves = Vec::new();
    let mut steps = 0;
    for name in names {
        let Some((old, new)) = renames.iter().find(|(old, _)| ends_in(&name.text, old)) else {
            kept.push(name);
            continue;
        };
        steps += tree.model.layers.len() as u64;
        crate::limits::STEPS.check(steps, "matching the `LoraConfig`")?;
        let parameter = Entry { text: name.text.replace(old, new), span: name.span };
        if finds_only_linear_modules(config, &name, tree)? {
            kept.push(name.clone());
            if !is_bare_parameter(&parameter.text, tree) {
                continue;
            }
        }
        config.parameters.push(parameter);
        if *new == FUSED {
            halves.push((*old, name.span));
        }
    }
    if let Some((present, span)) = halves.first() {
        let mut wanted = renames.iter().filter(|(_, new)| *new == FUSED);
        if let Some((missing, _)) = wanted.find(|(old, _)| !halves.iter().any(|(half, _)| half == old)) {
            let (present, missing) = ((*present).to_owned(), (*missing).to_owned());
            return Err(Refusal::HalfOfFused { present, missing, fused: FUSED, span: *span }.into());
        }
        let key = Entry::new(format!(r".*\.{FUSED}"));
        config.rank_pattern.push((key.clone(), config.rank.saturating_mul(2)));
        config.alpha_pattern.push((key, config.alpha * 2.0));
    }
    config.targets = Some(Selector::Names(kept));
    Ok(())
}

fn last_segment(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// PEFT keeps only the last segment of whatever a regex matches: modules, parameters, and experts by their old names.
fn names_behind_regex(config: &LoraConfig, tree: &Tree, renames: &[(&str, &str)]) -> Result<IndexSet<String>, Stop> {
    let mut paths: Vec<String> = tree.modules().map(|(_, layer)| layer.path.clone()).collect();
    for variable in &tree.model.variables {
        let key = tree.key(variable);
        let module = key.trim_end_matches(|c| c != '.');
        let old_names = renames.iter().filter(|(_, new)| *new == own_name(variable));
        paths.extend(old_names.map(|(old, _)| [module, old].concat()));
        paths.push(key);
    }
    let matcher = Matcher::new(config, tree)?;
    let mut names = IndexSet::default();
    for path in &paths {
        if matcher.verdict(path)? == Verdict::Targeted {
            names.insert(last_segment(path).to_owned());
        }
    }
    Ok(names)
}

/// Whether the name finds modules, and all of them linear, as in a model whose first blocks are dense.
fn finds_only_linear_modules(config: &LoraConfig, name: &Entry, tree: &Tree) -> Result<bool, Stop> {
    let alone = LoraConfig {
        targets: Some(Selector::Names(vec![name.clone()])),
        excluded: config.excluded.clone(),
        saved: config.saved.clone(),
        layers: config.layers.clone(),
        layers_pattern: config.layers_pattern.clone(),
        ..LoraConfig::default()
    };
    let matcher = Matcher::new(&alone, tree)?;
    let mut found = false;
    for (_, layer) in tree.modules().filter(|(_, layer)| ends_in(&layer.path, &name.text)) {
        if matcher.verdict(&layer.path)? == Verdict::Targeted {
            if !is_linear(layer) {
                return Ok(false);
            }
            found = true;
        }
    }
    Ok(found)
}

fn is_bare_parameter(name: &str, tree: &Tree) -> bool {
    let others = tree.modules().filter(|(_, layer)| !is_linear(layer));
    others.flat_map(|(index, _)| tree.own(index)).any(|variable| ends_in(&tree.key(variable), name))
}
