//! What ties a rule to its variables, and a variable to its rule.

use serde::{Deserialize, Serialize};

use crate::maps::IndexSet;
use crate::placement::{Placement, fold};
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
    match (&report.placement, subject) {
        (Some(placement), Subject::Variable(index)) if *index < placement.placed.len() => variable(placement, *index),
        (Some(placement), Subject::Rules(rules)) => Link { rule: None, reason: reach(placement, rules) },
        _ => Link::default(),
    }
}

pub(super) fn variable(placement: &Placement, index: usize) -> Link {
    let rule = placement.placed[index].rule.or_else(|| place::nearest_rule(placement, index));
    let reason = match rule {
        Some(rule) => place::reason(placement, index, rule),
        None if placement.rules.is_empty() => String::new(),
        None => format!("No rule reaches {}", words::code(&placement.model.variables[index].path)),
    };
    Link { rule, reason }
}

fn reach(placement: &Placement, rules: &[usize]) -> String {
    let reached = placement.iter().filter(|(_, placed)| placed.rule.is_some_and(|rule| rules.contains(&rule)));
    let paths: Vec<&str> = reached.map(|(variable, _)| variable.path.as_str()).collect();
    let subject = if rules.len() == 1 { "This rule places" } else { "These rules place" };
    if paths.is_empty() {
        return format!("{subject} no variable");
    }
    let kinds: IndexSet<String> = paths.iter().map(|path| fold::template(path)).collect();
    let others = kinds.len().saturating_sub(MOST_NAMED);
    let named = kinds.iter().take(MOST_NAMED).map(words::code).chain((others > 0).then(|| format!("{others} more")));
    format!("{subject} {}: {}", fold::count_in_blocks(&paths), words::list(named, "and"))
}
