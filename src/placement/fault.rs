//! Why a variable cannot be placed.

use std::fmt;

use crate::finding::Code;

/// A placement error that the framework raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    UnknownAxis,
    AmbiguousRule,
    DuplicateAxis,
    RankMismatch,
    Indivisible,
    /// A `tp_plan` cuts through an attention head.
    HeadSplit,
}

impl Fault {
    /// The code of the finding that explains it.
    pub fn code(self) -> Code {
        match self {
            Self::UnknownAxis => Code::UNKNOWN_AXIS,
            Self::AmbiguousRule => Code::AMBIGUOUS_RULE,
            Self::DuplicateAxis => Code::DUPLICATE_AXIS,
            Self::RankMismatch => Code::RANK_MISMATCH,
            Self::Indivisible => Code::INDIVISIBLE,
            Self::HeadSplit => Code::HEAD_SPLIT,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.code().fmt(f)
    }
}
