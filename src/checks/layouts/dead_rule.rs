//! # dead-rule
//!
//! A rule matches no variable.
//!
//! No error is raised: whatever the rule was meant for stays whole on every device. From Keras 3.14 a key must match
//! the whole path, so rules that worked for years silently stop matching:
//!
//! ```python
//! layout_map["self_attention/query/kernel"] = (None, "model", None)
//! ```
//!
//! This key works on every version:
//!
//! ```python
//! layout_map[".*self_attention/query/kernel"] = (None, "model", None)
//! ```
//!
//! A rule is also dead when it is added after the model is built, or, among JAX rules, when an earlier rule matches all
//! the same variables.

use super::keras;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding};
use crate::maps::{HashSet, IndexMap};
use crate::pattern::Pattern;
use crate::placement::{Dialect, Matching, Placement, fold};
use crate::{place, words};

/// Past this many, the nearest miss is not looked for: it costs a pass over the model for each.
const EXPLAINED: usize = 30;

pub(super) fn in_layout_map(analysis: &Analysis, findings: &mut Findings) {
    let (Some(keras), Some(placement), Some(lookups)) =
        (keras(analysis), analysis.placement(), &analysis.placing.lookups)
    else {
        return;
    };
    // Where not every variable meets the map, "matches nothing" would mislead.
    let last = keras.times.iter().try_fold(0, |last, time| Some(last.max((*time)?)));
    let Some((last, entries)) = last.filter(|_| !keras.times.is_empty()).zip(keras.rules.as_ref()) else { return };
    let reached: HashSet<_> = lookups.others.iter().flat_map(|other| &other.claims).collect();
    let idle = idle(analysis, placement, &lookups.invalid).into_iter();
    let idle = idle.filter(|index| !reached.contains(index) && entries[*index].removed.is_none());
    let (late, dead): (Vec<_>, Vec<_>) = idle.partition(|index| entries[*index].added > last);
    report(placement, &dead, findings);
    findings.extend(late.into_iter().take(20).map(|index| too_late(placement, index)));
}

pub(super) fn in_jax_rules(analysis: &Analysis, findings: &mut Findings) {
    let Some((placement, matches)) = analysis.placement().zip(analysis.placing.matches.as_ref()) else { return };
    let is_fallback = |index: usize| {
        index + 1 == placement.rules.len() && matches!(placement.rules[index].key.as_str(), ".*" | "" | ".+")
    };
    let idle = idle(analysis, placement, &matches.invalid).into_iter().filter(|index| !is_fallback(*index));
    let (hidden, dead): (Vec<_>, Vec<_>) = idle.partition(|index| matches.shadowed[*index].is_some());
    report(placement, &dead, findings);
    findings
        .extend(hidden.into_iter().take(20).filter_map(|index| shadowed(placement, index, matches.shadowed[index]?)));
}

/// The valid rules that reach no variable, neither of this model nor of another.
fn idle(analysis: &Analysis, placement: &Placement, invalid: &[(usize, String)]) -> Vec<usize> {
    let all = analysis.placings.iter().flat_map(|placing| &placing.placement).flat_map(|placement| &placement.rules);
    let alive: HashSet<_> = all.filter(|rule| rule.matches > 0).map(|rule| (rule.span, &rule.key)).collect();
    let invalid: HashSet<_> = invalid.iter().map(|(index, _)| *index).collect();
    let rules = placement.rules.iter().enumerate().filter(|(index, _)| !invalid.contains(index));
    rules.filter(|(_, rule)| !alive.contains(&(rule.span, &rule.key))).map(|(index, _)| index).collect()
}

/// Reports these rules, which match nothing.
fn report(placement: &Placement, dead: &[usize], findings: &mut Findings) {
    let (stock, own): (Vec<usize>, Vec<usize>) = dead.iter().partition(|index| placement.rules[**index].stock);
    // A stock map serves a whole family, so a few of its rules may be idle; most of them means the wrong family.
    let in_stock = placement.rules.iter().filter(|rule| rule.stock).count();
    if let Some(first) = stock.first().map(|index| &placement.rules[*index]).filter(|_| stock.len() * 3 > in_stock * 2)
    {
        let message = format!(
            "{} of the {in_stock} rules from `get_layout_map` match nothing in this model, such as {}",
            stock.len(),
            words::code(&first.key)
        );
        findings.report(
            Finding::warning(Code::DEAD_RULE, message).at(first.span).help(
                "this layout map was made for another model family; `shardlens suggest` writes one for this model",
            ),
        );
    }
    // The rules of one loop share a line, and one finding.
    let mut lines = IndexMap::<_, Vec<usize>>::default();
    own.into_iter().for_each(|index| lines.entry(placement.rules[index].span).or_default().push(index));
    for (count, rules) in lines.values().enumerate() {
        findings.report(finding(placement, rules, count < EXPLAINED));
    }
}

fn finding(placement: &Placement, rules: &[usize], explain: bool) -> Finding {
    let rule = &placement.rules[rules[0]];
    let more = if rules.len() > 1 {
        format!(", and neither do {} more keys from this line", rules.len() - 1)
    } else {
        String::new()
    };
    let finding = Finding::warning(Code::DEAD_RULE, format!("{} matches no variable{more}", words::code(&rule.key)))
        .at(rule.span)
        .of_rule(rules[0]);
    let has_lora = || placement.model.variables.iter().any(|variable| variable.part.is_adapter());
    if rule.key.contains("lora") && !rule.key.contains("!") && !has_lora() {
        return finding.help("it is meant for LoRA variables, and this model has none");
    }
    let Some(path) = explain.then(|| place::nearest_path(placement, rule)).flatten() else { return finding };
    let found =
        |pattern: crate::error::Result<Pattern>| pattern.and_then(|pattern| pattern.is_match(path)).unwrap_or(false);
    finding.help(match rule.matching {
        Matching::Full if found(Pattern::full(&rule.key)) => {
            format!(
                "it matches {}, but another key equals that path exactly, and Keras uses that one",
                words::code(path)
            )
        }
        Matching::Full if found(Pattern::search(&rule.key)) && placement.dialect == Dialect::LayoutMap => {
            format!("it matches a part of {}, but from Keras 3.14 a key must match the whole path", words::code(path))
        }
        _ => format!("the nearest path is {}", words::code(path)),
    })
}

/// A rule that joins the map when every variable already has its layout.
fn too_late(placement: &Placement, index: usize) -> Finding {
    let rule = &placement.rules[index];
    let message = format!("{} is added after the model is built, so it applies to no variable", words::code(&rule.key));
    Finding::warning(Code::DEAD_RULE, message)
        .at(rule.span)
        .of_rule(index)
        .help("a variable gets its layout once, when it is created; move this line up")
}

/// A JAX rule that matches `variable`, and others perhaps, only after an earlier rule has taken them.
fn shadowed(placement: &Placement, index: usize, variable: usize) -> Option<Finding> {
    let (rule, earlier) = (&placement.rules[index], &placement.rules[placement.placed[variable].rule?]);
    let path = words::code(fold::template(&placement.model.variables[variable].path));
    let message = format!(
        "{} is never used, because the earlier rule {} matches all the same variables, such as {path}",
        words::code(&rule.key),
        words::code(&earlier.key)
    );
    let finding = Finding::warning(Code::DEAD_RULE, message)
        .at(rule.span)
        .of_rule(index)
        .see(earlier.span, "this rule comes first");
    Some(finding.help("the first match wins, so put the narrower rule first"))
}
