//! Matches as Python's own engine does, by trying each way in turn, and counts its steps.
//!
//! It needs no compiling, and knows lookaround and backreferences. `fancy-regex` would add a tenth to the page, and
//! does not say how many steps a match took.

use super::program::{Inner, Instruction, Program};
use super::set::{Category, fold_case};
use super::tree::Anchor;

/// The steps ran out before the answer was known.
pub(super) struct Exhausted;

/// Where to go back to when a way fails.
enum Frame {
    Try {
        next: usize,
        at: usize,
    },
    /// A run that can give up characters, down to `floor`.
    Shorten {
        next: usize,
        floor: usize,
        at: usize,
    },
    /// The lazy loop at `head`, which can go round once more.
    Repeat {
        head: usize,
        number: usize,
        at: usize,
    },
    Restore {
        register: usize,
        value: usize,
    },
}

const UNSET: usize = usize::MAX;

/// Whether the program matches anywhere in `text`. What that takes is deducted from `steps`.
pub(super) fn search(program: &Program, text: &str, steps: &mut u64) -> Result<bool, Exhausted> {
    let registers = vec![UNSET; 3 * program.groups + 2 * program.loops];
    let mut matcher = Matcher { program, text, steps, registers, frames: Vec::new() };
    let is_anchored = matches!(program.instructions.first(), Some(Instruction::Anchor(Anchor::Start)));
    for start in (0..=if is_anchored { 0 } else { text.len() }).filter(|at| text.is_char_boundary(*at)) {
        if matcher.run(0, start)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Matcher<'a> {
    program: &'a Program,
    text: &'a str,
    steps: &'a mut u64,
    /// For each group: where it last opened, and its start and end. Then for each loop: its rounds, and where the
    /// last optional one began.
    registers: Vec<usize>,
    frames: Vec<Frame>,
}

impl Matcher<'_> {
    /// Where the first way that reaches an `Accept` ends. It recurses only as deep as the pattern nests.
    fn run(&mut self, mut next: usize, mut at: usize) -> Result<Option<usize>, Exhausted> {
        let base = self.frames.len();
        loop {
            self.spend(1)?;
            let instruction = &self.program.instructions[next];
            if let Instruction::Accept = instruction {
                let kept = self.frames.split_off(base).into_iter();
                self.frames.extend(kept.filter(|frame| matches!(frame, Frame::Restore { .. })));
                return Ok(Some(at));
            }
            let Some(place) = self.perform(instruction, next, at)?.or_else(|| self.go_back(base)) else {
                return Ok(None);
            };
            (next, at) = place;
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        let left = self.steps.checked_sub(steps as u64);
        *self.steps = left.unwrap_or(0);
        left.map(drop).ok_or(Exhausted)
    }

    /// The instruction and the offset to go on with, or `None` if this way fails.
    fn perform(
        &mut self,
        instruction: &Instruction,
        index: usize,
        at: usize,
    ) -> Result<Option<(usize, usize)>, Exhausted> {
        let (next, rest) = (index + 1, &self.text[at..]);
        Ok(match *instruction {
            Instruction::Char(c) => rest.starts_with(c).then_some((next, at + c.len_utf8())),
            Instruction::Run { ref set, least, most } => {
                let (mut count, mut floor, mut end) = (0, at, at);
                for c in rest.chars().take(most.try_into().unwrap_or(usize::MAX)).take_while(|c| set.holds(*c)) {
                    (count, end) = (count + 1, end + c.len_utf8());
                    floor = if count <= least { end } else { floor };
                }
                self.spend(end - at)?;
                self.frames.extend((end > floor).then_some(Frame::Shorten { next, floor, at: end }));
                (count >= least).then_some((next, end))
            }
            Instruction::Anchor(anchor) => is_at(anchor, &self.text[..at], rest).then_some((next, at)),
            Instruction::Fork(other) => {
                self.frames.push(Frame::Try { next: other, at });
                Some((next, at))
            }
            Instruction::Jump(target) => Some((target, at)),
            Instruction::Open(group) => {
                self.set(3 * group, at);
                Some((next, at))
            }
            Instruction::Close(group) => {
                self.set(3 * group + 1, self.registers[3 * group]);
                self.set(3 * group + 2, at);
                Some((next, at))
            }
            Instruction::Reference { group, ignore_case } => {
                let Some(earlier) = self.text.get(self.registers[3 * group + 1]..self.registers[3 * group + 2]) else {
                    return Ok(None);
                };
                self.spend(earlier.len())?;
                repeated(earlier, rest, ignore_case).map(|length| (next, at + length))
            }
            Instruction::Condition { group, otherwise } => {
                Some((if self.registers[3 * group + 2] == UNSET { otherwise } else { next }, at))
            }
            Instruction::Enter(number) => {
                self.set(self.counter(number), 0);
                self.set(self.counter(number) + 1, UNSET);
                Some((next, at))
            }
            Instruction::Loop { number, least, most, lazy, exit } => {
                let counter = self.counter(number);
                let rounds = self.registers[counter];
                if (rounds as u64) < least {
                    self.set(counter, rounds + 1);
                    Some((next, at))
                } else if rounds as u64 >= most || self.registers[counter + 1] == at {
                    Some((exit, at))
                } else if lazy {
                    self.frames.push(Frame::Repeat { head: index, number, at });
                    Some((exit, at))
                } else {
                    self.frames.push(Frame::Try { next: exit, at });
                    Some(self.go_round(index, number, at))
                }
            }
            Instruction::Inner { kind: Inner::Atomic, exit } => self.run(next, at)?.map(|end| (exit, end)),
            Instruction::Inner { kind: Inner::Look { back, negated }, exit } => {
                let back = back.try_into().unwrap_or(usize::MAX);
                self.spend(back.min(at))?;
                let earlier = self.text[..at].char_indices().rev().map(|(start, _)| start);
                let start = std::iter::once(at).chain(earlier).nth(back);
                let found = start.map(|start| self.run(next, start)).transpose()?.flatten();
                (found.is_some() != negated).then_some((exit, at))
            }
            Instruction::Accept => None,
        })
    }

    fn counter(&self, number: usize) -> usize {
        3 * self.program.groups + 2 * number
    }

    fn go_round(&mut self, head: usize, number: usize, at: usize) -> (usize, usize) {
        let counter = self.counter(number);
        self.set(counter, self.registers[counter] + 1);
        self.set(counter + 1, at);
        (head + 1, at)
    }

    fn set(&mut self, register: usize, value: usize) {
        let value = std::mem::replace(&mut self.registers[register], value);
        self.frames.push(Frame::Restore { register, value });
    }

    /// Undoes what came after the latest choice above `base`, and gives its next way.
    fn go_back(&mut self, base: usize) -> Option<(usize, usize)> {
        while self.frames.len() > base {
            match self.frames.pop()? {
                Frame::Restore { register, value } => self.registers[register] = value,
                Frame::Try { next, at } => return Some((next, at)),
                Frame::Repeat { head, number, at } => return Some(self.go_round(head, number, at)),
                Frame::Shorten { next, floor, at } => {
                    let at = self.text.floor_char_boundary(at - 1);
                    self.frames.extend((at > floor).then_some(Frame::Shorten { next, floor, at }));
                    return Some((next, at));
                }
            }
        }
        None
    }
}

fn is_at(anchor: Anchor, before: &str, after: &str) -> bool {
    match anchor {
        Anchor::Start => before.is_empty(),
        Anchor::End => after.is_empty(),
        Anchor::LastLineEnd => after.is_empty() || after == "\n",
        Anchor::LineStart => before.is_empty() || before.ends_with('\n'),
        Anchor::LineEnd => after.is_empty() || after.starts_with('\n'),
        // Python finds neither `\b` nor `\B` in an empty text.
        Anchor::Boundary { .. } if before.is_empty() && after.is_empty() => false,
        Anchor::Boundary { negated, ascii } => {
            let is_word = |c: Option<char>| c.is_some_and(|c| Category::Word.holds(c, ascii));
            (is_word(before.chars().next_back()) != is_word(after.chars().next())) != negated
        }
    }
}

/// The length of `earlier` at the start of `text`, if it is there.
fn repeated(earlier: &str, text: &str, ignore_case: bool) -> Option<usize> {
    let mut characters = text.chars();
    let is_same = |a: char, b: char| a == b || (ignore_case && fold_case(a) == fold_case(b));
    let all = earlier.chars().all(|a| characters.next().is_some_and(|b| is_same(a, b)));
    all.then(|| text.len() - characters.as_str().len())
}
