//! # version-dependent
//!
//! The same script behaves differently on another version of the library.
//!
//! Up to Keras 3.13 a layout key may match any part of a path (`re.search`); from 3.14 it must match all of it
//! (`re.fullmatch`). Notebooks seldom pin Keras, so a plan that works today can fail, or silently stop sharding, on the
//! next machine. This key matches `lora_kernel_b` only on the older versions:
//!
//! ```python
//! layout_map[".*query.*kernel"] = ("model", None, None)
//! ```
//!
//! This one means the same on both:
//!
//! ```python
//! layout_map[".*query/kernel$"] = ("model", None, None)
//! ```
//!
//! `--pin keras==3.13.2` checks another version in full.

use super::{invalid_call, subject};
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding};
use crate::maps::IndexSet;
use crate::place::Lookups;
use crate::placement::{Matching, Placement, fold};
use crate::run::layouts::Positional;
use crate::source::Span;
use crate::words;

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some((placement, lookups)) = analysis.placement().zip(analysis.placing.lookups.as_ref()) else { return };
    findings.extend(slots(placement).into_iter().chain(matching(placement, lookups)));
}

/// Compares a placement with the one on the other side of Keras 3.14.
fn matching(placement: &Placement, lookups: &Lookups) -> Option<Finding> {
    let (claims, (there, claims_there)) = (&lookups.claims, lookups.elsewhere.as_ref()?);
    let (mut failing, mut passing, mut moved, mut rules) = (Vec::new(), Vec::new(), Vec::new(), IndexSet::default());
    let mut new_code = None;
    for (index, ((variable, placed), other)) in
        placement.iter().zip(there).enumerate().filter(|(index, _)| claims[*index] != claims_there[*index])
    {
        let list = match (placed.fault, other.fault) {
            (None, Some(code)) => {
                new_code.get_or_insert(code);
                &mut failing
            }
            (Some(_), None) => &mut passing,
            (None, None) if placed.shard_shape(variable) != other.shard_shape(variable) => &mut moved,
            _ => continue,
        };
        list.push(variable.path.as_str());
        let (mine, theirs) = (&claims[index], &claims_there[index]);
        let culprits = mine.iter().chain(theirs).filter(|rule| !(mine.contains(rule) && theirs.contains(rule)));
        rules.extend(culprits.map(|rule| (other.fault.is_none() && placed.fault.is_none(), *rule)));
    }
    rules.sort();
    let (_, first) = *rules.first()?;

    let (version, how) = match lookups.matching {
        Matching::Full => (
            "Keras 3.13 and older",
            "in those versions a key may match any part of a path; from Keras 3.14 it must match the whole path",
        ),
        _ => (
            "Keras 3.14 and newer",
            "in those versions a key must match the whole path; before Keras 3.14 a part of it is enough",
        ),
    };
    let weights_there: u64 =
        placement.model.variables.iter().zip(there).map(|(variable, placed)| placed.bytes(variable, 0)).sum();
    let message = match (new_code, passing.is_empty()) {
        (Some(code), _) => format!("on {version} this plan fails with `{code}` for {}", subject(&failing)),
        (None, false) => format!("on {version} this plan does not fail for {}", subject(&passing)),
        (None, true) => format!(
            "on {version} each device holds {} of weights instead of {}, since different rules apply to {}",
            words::bytes(weights_there),
            words::bytes(placement.weights(0)),
            fold::count_in_blocks(&moved)
        ),
    };
    let finding =
        Finding::warning(Code::VERSION_DEPENDENT, message).at(placement.rules[first].span).of_rule(first).help(how);
    let others: IndexSet<_> = rules
        .iter()
        .map(|(_, rule)| placement.rules[*rule].span)
        .filter(|span| *span != placement.rules[first].span)
        .collect();
    let finding = others.into_iter().take(8).fold(finding, |finding, span| {
        finding.see(span, "this key also matches different variables in those versions")
    });
    Some(finding.about([failing, passing, moved].concat()))
}

/// Old Keras leaves optimizer slots whole where the key does not match their own paths.
fn slots(placement: &Placement) -> Option<Finding> {
    let whole = |(index, _): &(usize, _)| placement.slots.get(index).is_some_and(|layout| layout.pieces() == 1);
    let (paths, rules): (Vec<_>, Vec<_>) = placement
        .iter()
        .enumerate()
        .filter(whole)
        .map(|(_, (variable, placed))| (variable.path.as_str(), placed.rule))
        .unzip();
    let span = placement.rules.get((*rules.first()?)?)?.span;
    let message = format!(
        "this Keras version does not split the optimizer's state for {}, though newer versions do",
        subject(&paths)
    );
    Some(Finding::warning(Code::VERSION_DEPENDENT, message).at(span).about(paths).help(
        "the paths of optimizer variables have `_` in place of `/`, so a key with `.kernel` matches them and one \
             with `/kernel` does not",
    ))
}

/// `ModelParallel(mesh, layout_map)` on a Keras that still takes it.
pub(super) fn positional_call(call: &Positional, span: Span, analysis: &Analysis) -> Finding {
    Finding::warning(
        Code::VERSION_DEPENDENT,
        "from Keras 3.4 this call raises `TypeError`, since `ModelParallel` then takes only keyword arguments",
    )
    .at(span)
    .propose(invalid_call::with_keywords(call, span, true, analysis))
}
