//! A parsed pattern as a list of instructions, for [`backtrack`](super::backtrack).

use super::set::Set;
use super::tree::{Anchor, Node};

/// Each goes on to the next, unless it fails or names another by its index.
#[derive(Debug)]
pub(super) enum Instruction {
    Char(char),
    /// From `least` to `most` characters of a set, as many as possible.
    Run {
        set: Set,
        least: u64,
        most: u64,
    },
    Anchor(Anchor),
    /// Comes back to this instruction if what follows fails.
    Fork(usize),
    Jump(usize),
    Open(usize),
    Close(usize),
    Reference {
        group: usize,
        ignore_case: bool,
    },
    /// Goes to `otherwise` unless the group has matched.
    Condition {
        group: usize,
        otherwise: usize,
    },
    /// Starts the loop of this number afresh.
    Enter(usize),
    /// Chooses between one more round, which follows, and `exit`.
    Loop {
        number: usize,
        least: u64,
        most: u64,
        lazy: bool,
        exit: usize,
    },
    /// Matches what follows, up to its own `Accept`, once and for all.
    Inner {
        kind: Inner,
        exit: usize,
    },
    Accept,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Inner {
    Atomic,
    /// It starts `back` characters earlier, and consumes nothing.
    Look {
        back: u64,
        negated: bool,
    },
}

#[derive(Debug, Default)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    /// How many groups are recorded: none, unless the pattern reads one.
    pub groups: usize,
    pub loops: usize,
    records: bool,
}

impl Program {
    pub fn new(tree: &Node) -> Self {
        let mut program = Self { records: tree.reads_groups(), ..Self::default() };
        program.add(tree);
        program.instructions.push(Instruction::Accept);
        program
    }

    fn add(&mut self, node: &Node) {
        let instruction = match node {
            Node::Char(c) => Instruction::Char(*c),
            Node::Set(set) => Instruction::Run { set: set.clone(), least: 1, most: 1 },
            Node::Anchor(anchor) => Instruction::Anchor(*anchor),
            Node::Reference { group, ignore_case, .. } => {
                Instruction::Reference { group: group - 1, ignore_case: *ignore_case }
            }
            Node::Sequence(items) => return items.iter().for_each(|item| self.add(item)),
            Node::Choice(branches) => return self.choice(branches),
            Node::Capture(body) if !self.records => return self.add(body),
            Node::Capture(body) => {
                let group = self.groups;
                self.groups += 1;
                self.instructions.push(Instruction::Open(group));
                self.add(body);
                Instruction::Close(group)
            }
            Node::Atomic(body) => return self.inner(Inner::Atomic, body),
            Node::Look { behind, negated, body } => {
                let back = if *behind { body.width().least } else { 0 };
                return self.inner(Inner::Look { back, negated: *negated }, body);
            }
            Node::Repeat { least, most, lazy, body } => {
                return self.repeat(body, *least, most.unwrap_or(u64::MAX), *lazy);
            }
            Node::Condition { group, yes, no } => {
                let test = self.reserve();
                self.add(yes);
                let skip = self.reserve();
                self.instructions[test] = Instruction::Condition { group: group - 1, otherwise: skip + 1 };
                self.add(no);
                self.instructions[skip] = Instruction::Jump(self.instructions.len());
                return;
            }
        };
        self.instructions.push(instruction);
    }

    /// Keeps a place for an instruction that must know where a later one is.
    fn reserve(&mut self) -> usize {
        self.instructions.push(Instruction::Accept);
        self.instructions.len() - 1
    }

    fn choice(&mut self, branches: &[Node]) {
        let Some((last, others)) = branches.split_last() else { return };
        let mut ends = Vec::new();
        for branch in others {
            let fork = self.reserve();
            self.add(branch);
            ends.push(self.reserve());
            self.instructions[fork] = Instruction::Fork(self.instructions.len());
        }
        self.add(last);
        for end in ends {
            self.instructions[end] = Instruction::Jump(self.instructions.len());
        }
    }

    fn inner(&mut self, kind: Inner, body: &Node) {
        let start = self.reserve();
        self.add(body);
        self.instructions.push(Instruction::Accept);
        self.instructions[start] = Instruction::Inner { kind, exit: self.instructions.len() };
    }

    fn repeat(&mut self, body: &Node, least: u64, most: u64, lazy: bool) {
        if let (Node::Set(set), false) = (body, lazy) {
            return self.instructions.push(Instruction::Run { set: set.clone(), least, most });
        }
        // For what consumes nothing, once is as good as many times.
        let least = if body.width().most == 0 { least.min(1) } else { least };
        let number = self.loops;
        self.loops += 1;
        self.instructions.push(Instruction::Enter(number));
        let head = self.reserve();
        self.add(body);
        self.instructions.push(Instruction::Jump(head));
        self.instructions[head] = Instruction::Loop { number, least, most, lazy, exit: self.instructions.len() };
    }
}
