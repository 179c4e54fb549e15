//! What ties a rule to its variables, and a variable to its rule.

use serde::{Deserialize, Serialize};

use super::fate::{Fate, Fates};
use crate::finding::Code;
use crate::maps::IndexSet;
use crate::placement::{Dialect, fold};
use crate::{Report, place, words};

/// How many kinds of variable are named for a rule.
const MOST_NAMED: usize = 3;

/// What the pointer or the caret is on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::web) enum Subject {
    #[default]
    Nothing,
    /// The rules of one line, which a loop or a stock plan makes several.
    Rules(Vec<usize>),
    Variable(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Link {
    /// The rule that reaches the variable, or nearly does.
    pub rule: Option<usize>,
    pub reason: String,
}

pub(super) fn explain(report: &Report, subject: &Subject) -> Link {
    let fates = (*subject != Subject::Nothing).then(|| Fates::new(report)).flatten();
    match (&fates, subject) {
        (Some(fates), Subject::Variable(index)) if *index < fates.placement.placed.len() => variable(fates, *index),
        (Some(fates), Subject::Rules(rules)) => Link { rule: None, reason: reach(fates, rules) },
        _ => Link::default(),
    }
}

pub(super) fn variable(fates: &Fates, index: usize) -> Link {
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

fn reach(fates: &Fates, rules: &[usize]) -> String {
    let placement = fates.placement;
    let own = || rules.iter().filter_map(|rule| placement.rules.get(*rule));
    let mut keys = None;
    let (mut reached, mut failed, mut strays) = (Vec::new(), 0, Vec::new());
    for (index, (variable, placed)) in placement.iter().enumerate() {
        let (path, fate) = (variable.path.as_str(), fates.of(index));
        let mut is_covered = || {
            keys.get_or_insert_with(|| own().map(place::covers).collect::<Vec<_>>()).iter().any(|covers| covers(path))
        };
        // A variable that two rules claim names only the first.
        if placed.rule.is_some_and(|rule| rules.contains(&rule))
            || (fate == Fate::Failed(Code::AMBIGUOUS_RULE) && is_covered())
        {
            reached.push(path);
            failed += u64::from(fate != Fate::Placed);
        } else if fate == Fate::Stray && is_covered() {
            strays.push(path);
        }
    }
    let (subject, verb) = if rules.len() == 1 { ("This rule", "es") } else { ("These rules", "") };
    let too_early = format!("{} created while no distribution is set", fold::count_in_blocks(&strays));
    if reached.is_empty() {
        return match own().any(|rule| rule.matches > 0) {
            _ if !strays.is_empty() => format!("{subject} match{verb} {too_early}, when no rule is applied."),
            true => format!("{subject} match{verb} a tied weight, which is listed under the layer that owns it."),
            false => format!("{subject} match{verb} no variable."),
        };
    }
    let failures = (failed > 0).then(|| format!(", of which {} cannot be placed", words::number(failed)));
    let missed = (!strays.is_empty()).then(|| format!(", but not {too_early}"));
    let kinds: IndexSet<String> = reached.iter().map(|path| fold::template(path)).collect();
    let others = kinds.len().saturating_sub(MOST_NAMED);
    let named = kinds.iter().take(MOST_NAMED).map(words::code).chain((others > 0).then(|| format!("{others} more")));
    let but: String = failures.into_iter().chain(missed).collect();
    format!("{subject} match{verb} {}{but}: {}", fold::count_in_blocks(&reached), words::list(named, "and"))
}
