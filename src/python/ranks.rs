//! Values that differ between the processes of one run.
//!
//! Such a value is unknown, and carries what it is on the first rank and on another. Operators work on both, so that
//! a condition can be told to pick some ranks however it is spelled.

use super::machine::{Machine, Outcome};
use super::{DoubtKind, Value};
use crate::source::Span;

impl Machine<'_> {
    /// The result of `operation` on each rank, if an operand differs between ranks and the others are known.
    pub fn on_each_rank(
        &mut self,
        operands: &[&Value],
        span: Span,
        operation: &mut dyn FnMut(&mut Self, &[Value]) -> Outcome,
    ) -> Outcome<Option<Value>> {
        let is_ranked = |value: &&Value| value.on_ranks().is_some();
        if !operands.iter().any(is_ranked) || operands.iter().any(|value| value.is_opaque() && !is_ranked(value)) {
            return Ok(None);
        }
        let mut on = |rank| operation(self, &operands.iter().map(|value| value.on_rank(rank)).collect::<Vec<_>>());
        let each = [on(0)?, on(1)?];
        Ok(Some(self.blame(operands.iter().copied(), span).with_ranks(each)))
    }

    /// `unknown`, the result of `and` or `or` on `operands`, with what it is on each rank. `decisive` is true for `or`.
    pub fn logical_on_ranks(&self, unknown: Value, operands: &[Value], decisive: bool) -> Value {
        if operands.iter().all(|operand| operand.on_ranks().is_none()) {
            return unknown;
        }
        let on = |rank| {
            let each: Vec<_> = operands.iter().map(|operand| operand.on_rank(rank)).collect();
            let first = each.iter().find(|value| value.truth() != Some(!decisive)).or(each.last());
            let settles = |value: &&Value| matches!(value.kind, super::Kind::Bool(flag) if flag == decisive);
            first.filter(|value| value.truth().is_some()).or(each.iter().find(settles)).unwrap_or(&unknown).clone()
        };
        unknown.clone().with_ranks([on(0), on(1)])
    }

    /// `unknown`, which is `a` where `condition` holds and else `b`, with what it is on each rank.
    pub fn either_on_ranks(&mut self, unknown: Value, [condition, a, b]: [&Value; 3]) -> Outcome {
        if [condition, a, b].iter().all(|value| value.on_ranks().is_none()) {
            return Ok(unknown);
        }
        let mut on = |rank| -> Outcome {
            let (a, b) = (a.on_rank(rank), b.on_rank(rank));
            Ok(match condition.on_rank(rank).truth() {
                Some(true) => a,
                Some(false) => b,
                None if self.equal(&a, &b)? == Some(true) => a,
                None => unknown.clone(),
            })
        };
        let each = [on(0)?, on(1)?];
        Ok(unknown.with_ranks(each))
    }
}

/// Why the side of an undecided `condition` that is taken when it is `wanted` may not run.
pub(super) fn doubts_of(condition: &Value, wanted: bool) -> &'static [DoubtKind] {
    match [0, 1].map(|rank| condition.on_rank(rank).truth().map(|truth| truth == wanted)) {
        [Some(true), Some(false)] | [Some(false), Some(true)] => &[DoubtKind::Ranks],
        // `rank == 0 and save` is the same as one `if` within the other.
        [None, Some(false)] | [Some(false), None] => &[DoubtKind::Ranks, DoubtKind::Condition],
        _ => &[DoubtKind::Condition],
    }
}
