//! The names that a rule can hold, for the editor to complete.

use serde::{Deserialize, Serialize};

use crate::maps::{IndexMap, IndexSet};
use crate::model::{Framework, LayerKind};
use crate::place::torch::tp;
use crate::placement::fold::Template;
use crate::placement::{Dialect, Placement};
use crate::versions::Library;
use crate::web::text::is_word;
use crate::{Report, words};

const MOST_KEYS: usize = 5000;

/// Each name comes with what to show beside it. None needs an escape in a Python or JSON string.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Names {
    /// For each kind of variable, or of module in a `tp_plan`, the key that reaches it in all blocks.
    pub keys: Vec<(String, String)>,
    /// The names that those are made of.
    pub parts: Vec<(String, String)>,
    pub axes: Vec<(String, String)>,
    pub styles: Vec<(String, String)>,
}

pub(super) fn names(report: &Report) -> Names {
    let Some(placement) = &report.placement else { return Names::default() };
    let mut names = match (placement.dialect, placement.model.framework) {
        (Dialect::Zero(_) | Dialect::Fsdp, _) => Names::default(),
        (Dialect::TpPlan, _) | (Dialect::Replicated, Framework::Torch) => {
            Names { keys: modules(placement), styles: styles(report), ..Names::default() }
        }
        _ => {
            let axes = placement.mesh.axes().iter().map(|axis| (axis.name.clone(), words::count(axis.size, "device")));
            Names { keys: variables(placement), axes: axes.collect(), ..Names::default() }
        }
    };
    for list in [&mut names.keys, &mut names.axes] {
        list.retain(|(name, _)| !name.contains(|c| matches!(c, '"' | '\'' | '\\') || words::is_hidden(c)));
    }
    let parts = names.keys.iter().flat_map(|(key, _)| key.split(|c| !is_word(c))).filter(|part| !part.is_empty());
    names.parts = parts.collect::<IndexSet<_>>().into_iter().map(|part| (part.to_owned(), String::new())).collect();
    names
}

/// Regexes, spelt as the plan's working rules are: a JAX script may match shell patterns, or join paths with dots.
fn variables(placement: &Placement) -> Vec<(String, String)> {
    let working = placement.rules.iter().filter(|rule| placement.dialect == Dialect::JaxRules && rule.matches > 0);
    let any_key = |test: fn(&str) -> bool| working.clone().any(|rule| test(&rule.key));
    let is_shell = any_key(|key| key.starts_with('*') || key.contains("/*") || key.contains("_*"));
    let is_dotted =
        !any_key(|key| key.contains('/')) && any_key(|key| key.replace(".*", "").replace(".+", "").contains('.'));
    let spell = |c: char| match c {
        '*' if !is_shell => ".*".to_owned(),
        '/' if is_dotted => ".".to_owned(),
        '+' | '?' | '(' | ')' | '[' | ']' | '{' | '}' | '|' | '$' => format!("[{c}]"),
        c => c.to_string(),
    };
    let mut kinds = IndexMap::default();
    for variable in &placement.model.variables {
        kinds.entry(Template::of_variable(&variable.path)).or_insert(variable);
    }
    let keys = kinds
        .into_iter()
        .take(MOST_KEYS)
        .map(|(template, variable)| (template.to_string().chars().map(spell).collect(), words::tuple(&variable.shape)));
    keys.collect()
}

fn modules(placement: &Placement) -> Vec<(String, String)> {
    let layers = placement.model.layers.iter().filter(|layer| !layer.path.is_empty());
    let mut modules: IndexMap<_, _> = layers.map(|layer| (tp::starred(&layer.path), layer)).collect();
    // Most rules are for a layer with a weight, and few for what holds such layers.
    modules.sort_by_cached_key(|_, layer| layer.kind == LayerKind::Container);
    modules.into_iter().take(MOST_KEYS).map(|(key, layer)| (key, layer.class.to_string())).collect()
}

fn styles(report: &Report) -> Vec<(String, String)> {
    let library = Library::Transformers;
    let assumed = report.assumptions.iter().find(|assumed| assumed.name == library.name());
    let version = assumed.and_then(|assumed| assumed.value.parse().ok()).unwrap_or(library.newest());
    let known = tp::style::known_to(version).iter().filter(|(_, style)| *style != tp::style::Style::ExpertParallel);
    known.map(|(name, _)| ((*name).to_owned(), String::new())).collect()
}
