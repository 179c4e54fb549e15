//! One module for each dialect, each lowering its plan to a `Placement`.

pub(crate) mod torch;

use crate::placement::Placement;

/// Why a rule does or does not reach a variable, in a sentence.
pub(crate) fn reason(_placement: &Placement, _variable: usize, _rule: usize) -> String {
    String::new()
}

/// For a variable that no rule reaches, the rule that comes nearest.
pub(crate) fn nearest_rule(_placement: &Placement, _variable: usize) -> Option<usize> {
    None
}
