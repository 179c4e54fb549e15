//! # dead-rule
//!
//! A rule reaches no variable.
//!
//! Nothing raises: whatever the rule was meant for stays whole on every device. From Keras 3.14 a
//! key must match the whole path, so rules that worked for years go dead in silence:
//!
//! ```python
//! layout_map["self_attention/query/kernel"] = (None, "model", None)
//! ```
//!
//! This holds on every version:
//!
//! ```python
//! layout_map[".*self_attention/query/kernel"] = (None, "model", None)
//! ```
//!
//! A rule is also dead when it is added after the model is built, or, among JAX rules, when an
//! earlier rule takes everything that it matches.

use crate::finding::{Code, Finding};
use crate::maps::{HashSet, IndexMap};
use crate::pattern::Pattern;
use crate::placement::{Dialect, Matching, Placement, Rule, fold};
use crate::setup::Setup;
use crate::{place, words};

/// Past this many, the nearest miss is not looked for: it costs a pass over the model for each.
const EXPLAINED: usize = 30;

/// Reports these rules, which match nothing.
pub(crate) fn check(placement: &Placement, dead: &[usize], setup: &mut Setup) {
    let (stock, own): (Vec<usize>, Vec<usize>) = dead.iter().partition(|index| placement.rules[**index].stock);
    // A stock map serves a whole family, so a few of its rules may be idle; most of them means the wrong family.
    let in_stock = placement.rules.iter().filter(|rule| rule.stock).count();
    if let Some(first) = stock.first().map(|index| &placement.rules[*index]).filter(|_| stock.len() * 3 > in_stock * 2)
    {
        let message = format!(
            "{} of the {in_stock} stock rules match nothing in this model, such as {}",
            stock.len(),
            words::code(&first.key)
        );
        setup.report(
            Finding::warning(Code::DEAD_RULE, message)
                .at(first.span)
                .help("this stock layout belongs to another family; `shardlens suggest` writes one for this model"),
        );
    }
    // The rules of one loop share a line, and one finding.
    let mut lines = IndexMap::<_, Vec<usize>>::default();
    own.into_iter().for_each(|index| lines.entry(placement.rules[index].span).or_default().push(index));
    for (count, rules) in lines.values().enumerate() {
        setup.report(finding(placement, rules, count < EXPLAINED));
    }
}

/// Takes back the findings on rules that are idle in one model but reach another. `rules` are those of all.
pub(crate) fn spare_shared(rules: &[Rule], setup: &mut Setup) {
    let alive: HashSet<_> = rules.iter().filter(|rule| rule.matches > 0).map(|rule| (rule.span, &rule.key)).collect();
    let dead: HashSet<_> =
        rules.iter().filter(|rule| !alive.contains(&(rule.span, &rule.key))).map(|rule| rule.span).collect();
    setup.findings.retain(|finding| finding.code != Code::DEAD_RULE || dead.contains(&finding.span));
}

fn finding(placement: &Placement, rules: &[usize], explain: bool) -> Finding {
    let rule = &placement.rules[rules[0]];
    let more =
        if rules.len() > 1 { format!(", nor do {} more from this line", rules.len() - 1) } else { String::new() };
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
            format!("it matches {}, but a key equal to the path wins", words::code(path))
        }
        Matching::Full if found(Pattern::search(&rule.key)) && placement.dialect == Dialect::LayoutMap => {
            format!("it matches a part of {}, but from Keras 3.14 a key must match the whole path", words::code(path))
        }
        _ => format!("the nearest path is {}", words::code(path)),
    })
}

/// A rule that joins the map when every variable already has its layout.
pub(crate) fn too_late(placement: &Placement, index: usize) -> Finding {
    let rule = &placement.rules[index];
    let message = format!("{} is added after the model is built, so it reaches no variable", words::code(&rule.key));
    Finding::warning(Code::DEAD_RULE, message)
        .at(rule.span)
        .of_rule(index)
        .help("a variable gets its layout once, when it is created; move this line up")
}

/// A JAX rule that matches `variable`, and others perhaps, only after an earlier rule has taken them.
pub(crate) fn shadowed(placement: &Placement, index: usize, variable: usize) -> Option<Finding> {
    let (rule, earlier) = (&placement.rules[index], &placement.rules[placement.placed[variable].rule?]);
    let path = words::code(fold::template(&placement.model.variables[variable].path));
    let message = format!(
        "{} is shadowed: {} comes first and takes all that it matches, such as {path}",
        words::code(&rule.key),
        words::code(&earlier.key)
    );
    let finding = Finding::warning(Code::DEAD_RULE, message)
        .at(rule.span)
        .of_rule(index)
        .see(earlier.span, "this rule comes first");
    Some(finding.help("the first match wins, so put the narrower rule first"))
}
