//! # ambiguous-rule
//!
//! Two keys of a Keras layout map match the same path.
//!
//! Keras raises an error even when their specs are equal, and their order makes no difference. Here the first key also
//! matches `attention/attention_output/kernel`:
//!
//! ```python
//! layout_map[".*attention.*kernel"] = ("model", None, None)
//! layout_map[".*attention_output/kernel"] = ("model", None, None)
//! ```
//!
//! Narrow one of them:
//!
//! ```python
//! layout_map[".*attention/(query|key|value)/kernel"] = ("model", None, None)
//! layout_map[".*attention_output/kernel"] = ("model", None, None)
//! ```
//!
//! A key that equals the path exactly is always used, however many other keys match too.

use super::faults::Group;
use crate::checks::errors;
use crate::finding::{Code, Finding};
use crate::words;

pub(super) fn finding(group: &Group) -> Finding {
    let rules: Vec<_> = group.claims.iter().take(20).map(|index| &group.placement.rules[*index]).collect();
    let keys = words::list(rules.iter().map(|rule| words::code(&rule.key)), "and");
    let listed = words::join(rules.iter().map(|rule| words::python_string(&rule.key, '\'')), ", ");
    let message = format!("{} keys match {}, and Keras allows only one", group.claims.len(), group.subject);
    let finding = Finding::error(Code::AMBIGUOUS_RULE, message)
        .raises(errors::AMBIGUOUS_PATH.with(&[&group.path, &listed]))
        .help(format!("the keys are {keys}"))
        .help("narrow the keys until only one matches; the order of the rules makes no difference in Keras");
    rules.iter().rev().skip(1).fold(finding, |finding, rule| {
        finding.see(
            rule.span,
            if rule.stock { "a rule from `get_layout_map` matches too" } else { "this key matches too" },
        )
    })
}
