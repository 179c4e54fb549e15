//! The messages that we know, and what each one means.

mod keras;
mod loading;
mod memory;
mod peft;
mod sharding;
mod tensor_parallel;
mod zero;

use super::transcript::Hit;
use super::values;
use crate::finding::{Code, Finding};
use crate::maps::IndexSet;
use crate::model::{Model, Variable};
use crate::placement::{Placed, Placement, fold};
use crate::words;

/// Of several messages with one code, the first here that is found gives the finding.
pub(super) fn all() -> impl Iterator<Item = &'static Cause> {
    let tables = [
        sharding::CAUSES,
        keras::CAUSES,
        loading::CAUSES,
        zero::CAUSES,
        peft::CAUSES,
        tensor_parallel::CAUSES,
        memory::CAUSES,
    ];
    tables.into_iter().flatten()
}

/// What is known beside the message.
pub(super) struct Scene<'a> {
    /// The whole log, frames and prefixes included, without white space.
    pub text: &'a str,
    pub has_frames: bool,
    pub placement: Option<&'a Placement>,
}

pub(super) struct Cause {
    /// The telling part of the framework's words, with `{}` for what varies.
    pub message: &'static str,
    /// For a message that any program could raise: words, one of which its traceback must hold.
    clues: &'static [&'static str],
    /// Whether it is too common to be believed without a traceback.
    needs_clue: bool,
    meaning: Meaning,
}

enum Meaning {
    /// A code, a message and a help line. In the texts `{0}` stands for the first `{}` of the framework's.
    Fixed(Code, &'static str, &'static str),
    /// Worked out from the first copy of the message that makes sense.
    OfOne(fn(&Hit, &Scene) -> Option<Finding>),
    /// Worked out from all of them together.
    OfAll(fn(&[Hit], &Scene) -> Vec<Finding>),
}

const fn fixed(message: &'static str, code: Code, means: &'static str, help: &'static str) -> Cause {
    Cause { message, clues: &[], needs_clue: false, meaning: Meaning::Fixed(code, means, help) }
}

const fn of_one(message: &'static str, explain: fn(&Hit, &Scene) -> Option<Finding>) -> Cause {
    Cause { message, clues: &[], needs_clue: false, meaning: Meaning::OfOne(explain) }
}

const fn of_all(message: &'static str, explain: fn(&[Hit], &Scene) -> Vec<Finding>) -> Cause {
    Cause { message, clues: &[], needs_clue: false, meaning: Meaning::OfAll(explain) }
}

impl Cause {
    const fn near(self, clues: &'static [&'static str]) -> Self {
        Self { clues, ..self }
    }

    const fn only_near(self, clues: &'static [&'static str]) -> Self {
        Self { clues, needs_clue: true, ..self }
    }

    /// A message pasted with no traceback gets the benefit of the doubt, and its finding says so.
    pub fn is_plausible(&self, scene: &Scene) -> bool {
        self.clues.is_empty() || !(scene.has_frames || self.needs_clue) || scene.mentions(self.clues)
    }

    pub fn explain(&self, hits: &[Hit], scene: &Scene) -> Vec<Finding> {
        // The shortest copy is the least likely to have another process's line in the middle of it.
        let mut copies: Vec<&Hit> = hits.iter().collect();
        copies.sort_by_key(|hit| (0..4).map(|index| hit.hole(index).len()).sum::<usize>() / 64);
        let mut copies = copies.into_iter().take(64);
        let findings = match self.meaning {
            Meaning::Fixed(code, means, help) => Vec::from_iter(
                copies.next().map(|hit| Finding::error(code, fill(means, hit)).help(fill(help, hit)).at(hit.span)),
            ),
            Meaning::OfOne(explain) => Vec::from_iter(copies.find_map(|hit| Some(explain(hit, scene)?.at(hit.span)))),
            Meaning::OfAll(explain) => explain(hits, scene),
        };
        if self.clues.is_empty() || scene.mentions(self.clues) {
            return findings;
        }
        let doubt = "other faults raise the same message; paste the whole traceback to be sure of this one";
        findings.into_iter().map(|finding| finding.help(doubt)).collect()
    }
}

fn fill(text: &str, hit: &Hit) -> String {
    let mut parts = text.split('{');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |filled, part| match part.split_once('}').map(|(index, rest)| (index.parse(), rest)) {
        Some((Ok(index), rest)) => {
            filled + &values::respace(&hit.hole(index).chars().take(200).collect::<String>()) + rest
        }
        _ => filled + "{" + part,
    })
}

impl<'a> Scene<'a> {
    fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.contains(word))
    }

    fn model(&self) -> Option<&'a Model> {
        self.placement.map(|placement| &*placement.model)
    }

    /// The paths of the variables that pass the test.
    fn variables(&self, test: impl Fn(&Variable, &Placed) -> bool) -> Vec<&'a str> {
        let all = self.placement.into_iter().flat_map(Placement::iter);
        all.filter(|(variable, placed)| test(variable, placed)).map(|(variable, _)| &*variable.path).collect()
    }
}

/// Names the variables that the framework's message leaves out, unless too many could be meant.
fn naming(finding: Finding, paths: &[&str]) -> Finding {
    let kinds: IndexSet<String> = paths.iter().map(|path| fold::template(path)).collect();
    let suspects = match paths {
        [only] => words::code(only),
        _ if (1..=8).contains(&kinds.len()) => {
            format!("{} ({})", words::list(kinds.iter().map(words::code), "or"), fold::count_in_blocks(paths))
        }
        _ => return finding,
    };
    Finding { message: format!("{}; in this model that is {suspects}", finding.message), ..finding }
        .about(paths.iter().copied())
}
