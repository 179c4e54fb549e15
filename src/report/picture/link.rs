//! What ties a variable to its rule.

use serde::{Deserialize, Serialize};

use super::fate::{Fate, Fates};
use crate::placement::Dialect;
use crate::{place, words};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    /// The rule that reaches the variable, or nearly does.
    pub rule: Option<usize>,
    pub reason: String,
}

pub(crate) fn variable(fates: &Fates, index: usize) -> Link {
    let (placement, fate) = (fates.placement, fates.of(index));
    let (variable, own) = (&placement.model.variables[index], placement.placed[index].rule);
    let alone = |reason: &str| Link { rule: None, reason: reason.to_owned() };
    if placement.dialect == Dialect::JaxRules && variable.elements() <= 1 {
        return alone("A scalar is never split, whatever the rules say.");
    }
    match (fate, own.or_else(|| place::nearest_rule(placement, index))) {
        (Fate::Unknown, _) => alone("shardlens cannot tell where it is placed until the missing value is given."),
        (Fate::Stray, Some(rule)) if place::covers(&placement.rules[rule])(&variable.path) => {
            let key = words::code(&placement.rules[rule].key);
            Link {
                rule: Some(rule),
                reason: format!(
                    "It is created while no distribution is set, so {key} is never applied to it, although it matches."
                ),
            }
        }
        (Fate::Stray, _) => alone("It is created while no distribution is set, so no rule is applied to it."),
        (_, Some(rule)) => Link { rule: Some(rule), reason: place::reason(placement, index, rule) },
        (_, None) if placement.rules.is_empty() => Link::default(),
        (_, None) => alone(&format!("No rule matches {}.", words::code(&variable.path))),
    }
}
