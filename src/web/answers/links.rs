//! What ties a rule to its variables, and a variable to its rule.

use serde::{Deserialize, Serialize};

use crate::finding::Code;
use crate::maps::IndexSet;
use crate::placement::fold;
use crate::report::picture::fate::{Fate, Fates};
pub(in crate::web) use crate::report::picture::link::Link;
use crate::report::picture::link::variable;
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

pub(super) fn explain(report: &Report, subject: &Subject) -> Link {
    let fates = (*subject != Subject::Nothing).then(|| Fates::new(report)).flatten();
    match (&fates, subject) {
        (Some(fates), Subject::Variable(index)) if *index < fates.placement.placed.len() => variable(fates, *index),
        (Some(fates), Subject::Rules(rules)) => Link { rule: None, reason: reach(fates, rules) },
        _ => Link::default(),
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
