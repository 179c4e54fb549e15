//! The quantization and LoRA that a script or the options give a model.

use super::parts::Part;
use super::policy::{self, Policy};
use super::script::HandBuilt;
use super::{Reader, adapters, names};
use crate::basis::{Aspects, Found, Gap};
use crate::error::Result;
use crate::model::keras;
use crate::model::{self, Quantization, Variable};
use crate::pattern::Pattern;
use crate::python::{Call, CallId, Trace};
use crate::read::facts;
use crate::run::layouts::KerasRun;
use crate::run::setting::QUANTIZATION;
use crate::run::{Fact, Setting, Unknown, Voice};

impl Reader<'_> {
    pub(super) fn quantize(&self, built: &mut HandBuilt, policy: &Fact<Policy>, run: &mut KerasRun) -> Result<()> {
        let Some(option) = self.options.quantization.map_or(Some(None), |option| option.map(Some)) else {
            return Ok(());
        };
        let calls: Vec<_> = self.named("quantize").take(1000).collect();
        let mut setting = Setting::new(&QUANTIZATION, option).with(Voice::Default, policy::quantization(policy));
        for (_, call) in &calls {
            // One call that cannot be read leaves all open.
            if !matches!(setting.by(Voice::Script), Fact::Unknown(_)) {
                setting.claim(Voice::Script, mode_of(call, self.trace));
            }
        }
        let Some(&mode) = setting.resolve(self.basis).value() else { return Ok(()) };
        let mut reached = vec![calls.is_empty(); built.model.layers.len()];
        for (id, call) in &calls {
            let is_same_mode = option.is_some() || mode_of(call, self.trace).value() == Some(&mode);
            match quantized_by(call, built, self.trace).filter(|_| is_same_mode) {
                Some(layers) => layers.into_iter().for_each(|layer| reached[layer] = true),
                None => {
                    let what = "this quantization, whose layers could not be worked out";
                    self.basis.doubt(Aspects::PRECISION, what, call.span);
                }
            }
            if let Some(doubt) = self.condition(call).filter(|_| option.is_none()) {
                let what = "the run without quantization: this condition could not be decided, so it was taken to hold";
                self.basis.open(Gap::new(Aspects::PRECISION, what).at(doubt.span).help(QUANTIZATION.ask.clone()));
                run.conditional.push(*id);
            }
        }
        let time = calls.first().map(|(id, _)| *id).or(self.made);
        dated(built, time, |built| keras::quantize(&mut built.model, mode, &reached, self.basis))
    }

    pub(super) fn enable_lora(&self, built: &mut HandBuilt, run: &mut KerasRun) -> Result<()> {
        let calls: Vec<_> = self.named("enable_lora").take(1000).collect();
        let once = calls.is_empty() || self.options.lora_targets.is_some();
        let each: Vec<_> = if once { vec![calls.first().copied()] } else { calls.iter().copied().map(Some).collect() };
        for (index, enable) in each.into_iter().enumerate() {
            if let Some((_, call)) = enable.filter(|_| !once) {
                let earlier = calls[..index].iter().map(|(_, call)| *call);
                run.refusals.extend(adapters::refusal(call, earlier, self.trace, self.basis));
            }
            let Some(lora) = self.lora(enable, built, run) else { continue };
            let time = enable.map(|(id, _)| id).or(self.made);
            let missed = dated(built, time, |built| keras::enable_lora(&mut built.model, &lora, self.basis))?;
            run.missed_targets.extend(missed.map(|missed| (missed, enable.map(|(_, call)| call.span))));
        }
        Ok(())
    }
}

/// The mode of one call of `quantize`. Only the default settings of int8 and int4 are known.
fn mode_of(call: &Call, trace: &Trace) -> Fact<Quantization> {
    let Some(config) = call.argument(1, "config").filter(|config| !config.is_none()) else {
        let mode = call.argument(0, "mode").filter(|_| call.hidden.is_none()).or(call.hidden.as_ref());
        return facts::fact(trace, mode, |mode| policy::mode(mode.as_str()?));
    };
    let made = trace.call_of(config).filter(|made| names::is_keras(made, trace));
    let is_plain = |made: &&Call| made.arguments.is_empty() && made.keywords.is_empty() && made.hidden.is_none();
    match made.filter(is_plain).map(Call::name) {
        Some("Int8QuantizationConfig") => Some(Found { value: Quantization::Int8, span: config.span }).into(),
        Some("Int4QuantizationConfig") => Some(Found { value: Quantization::Int4, span: config.span }).into(),
        _ => Fact::Unknown(Unknown { cause: "a config that shardlens does not model".to_owned(), span: config.span }),
    }
}

/// The layers that one call of `quantize` reaches.
fn quantized_by(call: &Call, built: &HandBuilt, trace: &Trace) -> Option<Vec<usize>> {
    let part = match call.callee.root {
        // An undefined name stands for the model; a loop's variable does not.
        None if call.at.doubts.is_empty() => Part::Whole,
        root => Part::of(root?, call.receiver_path(), built, trace)?,
    };
    let mut layers = part.layers(built);
    if let Some(filters) = call.argument(2, "filters").filter(|filters| !filters.is_none()) {
        let sources = filters.items().unwrap_or_else(|| vec![filters.clone()]);
        let patterns: Vec<_> =
            sources.iter().take(100).map(|source| Pattern::search(source.as_str()?).ok()).collect::<Option<_>>()?;
        let name = |layer: usize| built.model.layers[layer].name();
        layers.retain(|layer| patterns.iter().any(|pattern| pattern.is_match(name(*layer)).unwrap_or(false)));
    }
    Some(layers)
}

/// Makes a change, and dates the variables that it adds.
fn dated<T>(
    built: &mut HandBuilt,
    time: Option<CallId>,
    change: impl FnOnce(&mut HandBuilt) -> Result<T>,
) -> Result<T> {
    // What one layer has of one sort is all made by one call.
    let slot = |variable: &Variable| {
        3 * variable.layer
            + if variable.part.is_adapter() { 1 } else { 2 * usize::from(variable.part == model::Part::Quantization) }
    };
    let mut dates = vec![time; 3 * built.model.layers.len()];
    for (variable, created) in built.model.variables.iter().zip(&built.created) {
        if let Some(date) = dates.get_mut(slot(variable)) {
            *date = *created;
        }
    }
    let outcome = change(built)?;
    built.created = built.model.variables.iter().map(|variable| *dates.get(slot(variable)).unwrap_or(&time)).collect();
    Ok(outcome)
}
