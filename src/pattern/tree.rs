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
    fn children(&self) -> impl Iterator<Item = &Self> {
        let (first, last): (&[Self], _) = match self {
            Self::Char(_) | Self::Set(_) | Self::Anchor(_) | Self::Reference { .. } => (&[], None),
            Self::Sequence(items) | Self::Choice(items) => (items, None),
            Self::Capture(body) | Self::Atomic(body) | Self::Look { body, .. } | Self::Repeat { body, .. } => {
                (&[], Some(&**body))
            }
            Self::Condition { yes, no, .. } => (std::slice::from_ref(&**yes), Some(&**no)),
        };
        first.iter().chain(last)
    }

    /// Whether this node or one below it passes the test.
    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    pub fn reads_groups(&self) -> bool {
        self.any(&|node| matches!(node, Self::Reference { .. } | Self::Condition { .. }))
    }

    /// Without an opening `.*`, which a search finds anywhere, and would try again from every offset.
    pub fn without_lead_in(mut self) -> Self {
        if let Self::Sequence(items) = &mut self
            && matches!(items.first(), Some(Self::Repeat { least: 0, body, .. }) if matches!(**body, Self::Set(_)))
        {
            items.remove(0);
        }
        self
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
    pub fn unrolled(&self, test: &dyn Fn(&Self) -> bool) -> u64 {
        let below = self.children().map(|child| child.unrolled(test)).fold(0, u64::saturating_add);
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
