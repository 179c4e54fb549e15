//! A parsed pattern, with every flag already applied to the nodes it governs.

use super::set::Set;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Char(char),
    Set(Set),
    Anchor(Anchor),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Capture(Box<Node>),
    Atomic(Box<Node>),
    Look { behind: bool, negated: bool, body: Box<Node> },
    Repeat { least: u64, most: Option<u64>, lazy: bool, body: Box<Node> },
    Reference { group: usize, ignore_case: bool, width: Width },
    Condition { group: usize, yes: Box<Node>, no: Box<Node> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Anchor {
    Start,
    End,
    /// `$`: the end, or just before a final newline.
    LastLineEnd,
    LineStart,
    LineEnd,
    Boundary {
        negated: bool,
        ascii: bool,
    },
}

/// The fewest and the most characters that a node can consume.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Width {
    pub least: u64,
    pub most: u64,
}

impl Width {
    fn then(self, next: Self) -> Self {
        Self { least: self.least.saturating_add(next.least), most: self.most.saturating_add(next.most) }
    }

    fn or(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }
}

impl Node {
    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Char(_) | Self::Set(_) | Self::Anchor(_) | Self::Reference { .. } => Vec::new(),
            Self::Sequence(items) | Self::Choice(items) => items.iter().collect(),
            Self::Capture(body) | Self::Atomic(body) | Self::Look { body, .. } | Self::Repeat { body, .. } => {
                vec![body]
            }
            Self::Condition { yes, no, .. } => vec![yes, no],
        }
    }

    /// Whether this node or one below it passes the test.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.any(test))
    }

    pub fn width(&self) -> Width {
        match self {
            Self::Char(_) | Self::Set(_) => Width { least: 1, most: 1 },
            Self::Anchor(_) | Self::Look { .. } => Width::default(),
            Self::Sequence(items) => items.iter().map(Self::width).fold(Width::default(), Width::then),
            Self::Choice(items) => items.iter().map(Self::width).reduce(Width::or).unwrap_or_default(),
            Self::Capture(body) | Self::Atomic(body) => body.width(),
            Self::Repeat { least, most, body, .. } => {
                let once = body.width();
                Width {
                    least: once.least.saturating_mul(*least),
                    most: once.most.saturating_mul(most.unwrap_or(u64::MAX)),
                }
            }
            Self::Reference { width, .. } => *width,
            Self::Condition { yes, no, .. } => yes.width().or(no.width()),
        }
    }

    /// How many nodes pass the test once counted repeats are written out.
    pub fn unrolled(&self, test: &impl Fn(&Self) -> bool) -> u64 {
        let below = self.children().into_iter().map(|child| child.unrolled(test)).fold(0, u64::saturating_add);
        let copies = match self {
            Self::Repeat { least, most, .. } => most.unwrap_or(*least).max(1),
            _ => 1,
        };
        below.saturating_add(test(self).into()).saturating_mul(copies)
    }

    /// Runs of plain characters that every match holds.
    pub fn required_literals(&self) -> Vec<String> {
        let mut runs = vec![String::new()];
        self.extend_runs(&mut runs);
        runs.retain(|run| !run.is_empty());
        runs
    }

    fn extend_runs(&self, runs: &mut Vec<String>) {
        match (self, runs.last_mut()) {
            (Self::Char(c), Some(run)) => run.push(*c),
            (Self::Sequence(items), _) => items.iter().for_each(|item| item.extend_runs(runs)),
            (Self::Capture(body) | Self::Atomic(body), _) => body.extend_runs(runs),
            _ => runs.push(String::new()),
        }
    }
}
