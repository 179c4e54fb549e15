//! PEFT's LoRA: what `get_peft_model` adds to a model, or why it refuses.
//!
//! `read` finds the config, `experts` converts the names of fused experts, `select` decides what
//! each module gets, and `wrap` names the parameters as PEFT does.

mod config;
mod experts;
mod matching;
mod read;
mod select;
mod tree;
mod wrap;

pub(crate) use config::{Entry, LoraConfig, Selector};
pub(crate) use matching::{ends_in, tails};

use crate::basis::Origin;
use crate::checks::lora::peft::{refusal, unmatched};
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::model::{Model, family::Family};
use crate::setup::Setup;
use crate::{versions, words};
use tree::Tree;

/// Why no adapter can be added.
enum Stop {
    /// PEFT would raise, or we lack a value.
    Refused(Box<Finding>),
    Limit(Error),
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Self::Refused(Box::new(finding))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Limit(error)
    }
}

/// Does what `get_peft_model` does. What PEFT would refuse is reported, and leaves the model as it was.
///
/// A listing that already shows an adapter keeps it, unless the options ask for another.
pub(crate) fn apply_lora(model: &mut Model, config: &LoraConfig, setup: &mut Setup) -> Result<()> {
    if model.variables.iter().any(|variable| variable.part.is_adapter()) {
        if setup.options.lora_rank.is_none() && setup.options.lora_targets.is_none() {
            setup.skip("the `LoraConfig`, since the listing already shows an adapter", config.span);
            return Ok(());
        }
        model.variables.retain(|variable| !variable.part.is_adapter());
    }
    super::storage::note_scales(model, setup);
    match adapt(model, config.clone(), setup) {
        Ok(()) => Ok(()),
        Err(Stop::Limit(error)) => Err(error),
        Err(Stop::Refused(finding)) => {
            let span = finding.span.or(config.span);
            setup.report(finding.at(span));
            Ok(())
        }
    }
}

fn adapt(model: &mut Model, mut config: LoraConfig, setup: &mut Setup) -> Result<(), Stop> {
    if let Some(finding) = refusal::of_config(&config) {
        if !config.is_changed {
            return Err(finding.into());
        }
        setup.skip("fields that are assigned to the `LoraConfig`, and that it would refuse as arguments", config.span);
        // A regex alone decides what it targets.
        config.layers.take_if(|_| matches!(config.targets, Some(Selector::Regex(_))));
    }
    let family = model.class.as_ref().and_then(|class| class.family());
    let tree = Tree::of(model);
    let as_written = config.clone();
    config.add_task_head();
    if config.span.is_none() {
        // Options alone describe this adapter, so there is no call whose missing targets PEFT could refuse.
        use_default_targets(&mut config, &tree, family, setup)?;
    }
    if let Some(family) = family.filter(|_| model.class.as_ref().is_some_and(|class| class.transformers_5)) {
        let renames: Vec<_> = family.words("lora_renames").filter_map(|word| word.split_once('=')).collect();
        if !renames.is_empty() && setup.has(&versions::EXPERT_TARGETS_CONVERTED) {
            experts::convert(&mut config, &tree, &renames)?;
        }
    }
    let tying = config.tie_adapters(&tree)?;
    use_default_targets(&mut config, &tree, family, setup)?;
    let changes = select::changes(&config, &tree, family, tying, setup)?;
    let adapted = select::adapted_paths(&changes, &tree);
    unmatched::check(&as_written, &config, model, &adapted, setup)?;
    let variables = wrap::parameters(&config, &tree, &changes, setup.has(&versions::FLOAT32_ADAPTERS));
    crate::limits::VARIABLES.check(variables.len() as u64, "the model with its adapter")?;
    let elements = variables.iter().fold(0, |sum: u64, variable| sum.saturating_add(variable.elements()));
    crate::limits::ELEMENTS.check(elements, "the model with its adapter")?;
    let scales: Vec<_> = changes.iter().map(select::Change::scale).collect();
    model.variables = variables;
    for (layer, scale) in model.layers.iter_mut().zip(scales) {
        layer.lora_scale = scale;
    }
    Ok(())
}

/// Fills in PEFT's targets for the model type, where the config names none.
fn use_default_targets(
    config: &mut LoraConfig,
    tree: &Tree,
    family: Option<Family>,
    setup: &mut Setup,
) -> Result<(), Stop> {
    if config.targets.is_some() {
        return Ok(());
    }
    let has_module = |name: &str| tree.model.layers.iter().any(|layer| layer.name() == name);
    let names: Vec<&str> = match family {
        Some(family) => family.words("lora_targets").collect(),
        None if has_module("q_proj") && has_module("v_proj") => {
            setup.skip("whether PEFT has default targets for this model, whose type a listing does not give", None);
            vec!["q_proj", "v_proj"]
        }
        None => Vec::new(),
    };
    if names.is_empty() && config.parameters.is_empty() {
        return Err(refusal::no_default(tree.model, family.is_some() && config.span.is_some()).into());
    }
    if !names.is_empty() {
        setup.assume("lora_targets", words::join(&names, ","), Origin::Assumed);
    }
    config.targets = Some(Selector::Names(names.into_iter().map(Entry::new).collect()));
    Ok(())
}
