//! The other models that a trainer puts on the devices: a reference, a teacher, a judge.

use super::Objects;
use crate::basis::{Aspects, Basis};
use crate::error::Result;
use crate::model::{Model, Variable};
use crate::read::harmless::lists;
use crate::read::torch::loading::Inputs;
use crate::read::torch::script::Script;
use crate::read::torch::{adapter, trl};
use crate::run::Companion;
use crate::run::torch::arguments;
use crate::words;

const KEYWORDS: [&str; 5] = ["ref_model", "teacher_model", "reward_model", "value_model", "ref_policy"];

impl Objects {
    /// The companions of the `main` network, and the networks that are counted among them.
    pub(super) fn companions(
        &mut self,
        (main, model): (usize, Option<&Model>),
        script: &Script,
        inputs: &Inputs,
        basis: &Basis,
    ) -> Result<(Vec<Companion>, Vec<usize>)> {
        let (mut companions, mut counted) = (Vec::new(), Vec::new());
        let Some((trainer, stem)) = trl::find(script, "Trainer") else { return Ok((companions, counted)) };
        let has_reference = lists("DPO KTO BCO", stem);
        let given = |name| match name {
            "ref_model" if has_reference => trainer.argument(1, name).filter(|value| !value.is_none()),
            _ => trainer.keyword(name).filter(|value| !value.is_none()),
        };
        for (name, value) in KEYWORDS.into_iter().filter_map(|name| Some((name, given(name)?))) {
            let index = value.as_external().and_then(|value| self.member(value)).map(|member| member.handle.network);
            if index.is_some_and(|index| index == main || counted.contains(&index)) {
                continue;
            }
            let network = index.and_then(|index| self.networks.get_mut(index));
            let built =
                network.map(|network| network.after(network.steps.len(), inputs, &mut 0)).transpose()?.flatten();
            match built.filter(|built| !built.in_doubt().meets(Aspects::WEIGHTS)) {
                Some(built) => {
                    companions.push(Companion::Sized(built.model.variables.iter().map(Variable::bytes).sum()))
                }
                None => basis.doubt(
                    Aspects::MEMORY,
                    format!("the memory of the trainer's {}", words::code(name)),
                    value.span,
                ),
            }
            counted.extend(index);
        }
        // With an adapter, the reference is the model itself with the adapter turned off.
        let precomputes =
            script.trainer_value("precompute_ref_log_probs").is_some_and(|on| arguments::flag(on) != Some(false));
        let is_trained_whole = model.is_some_and(|model| !adapter::is_on(model) && model.trainable_parameters() > 0);
        if has_reference && given("ref_model").is_none() && is_trained_whole && !precomputes {
            companions.push(Companion::Copy);
        }
        Ok((companions, counted))
    }
}
