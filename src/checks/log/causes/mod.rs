//! The messages that we know, and what each one means.

mod fsdp;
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
use crate::placement::{Dialect, Placed, Placement, fold};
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
        fsdp::CAUSES,
        memory::CAUSES,
    ];
    tables.into_iter().flatten()
}

/// What is known beside the message.
pub(super) struct Scene<'a> {
    /// The log from its first traceback on, frames and prefixes included, without white space and with `/` in paths.
    pub text: &'a str,
    pub has_frames: bool,
    pub placement: Option<&'a Placement>,
}

pub(super) struct Cause {
    /// The telling part of the framework's words, with `{}` for what varies.
    pub message: &'static str,
    proof: Proof,
    meaning: Meaning,
}

/// What ties a message that any program could raise to sharding.
///
/// Clues name a library's file or call in full, since a bare word may stand in the user's own paths and code.
enum Proof {
    Needless,
    /// One of these in the traceback. A message pasted with no traceback gets the benefit of the doubt.
    Near(&'static [&'static str]),
    /// The same, for a message too common to be believed alone.
    OnlyNear(&'static [&'static str]),
    Judged(fn(&Scene) -> Belief),
}

/// Whether a message has the cause that we know for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Belief {
    No,
    Unsure,
    Sure,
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
    Cause { message, proof: Proof::Needless, meaning: Meaning::Fixed(code, means, help) }
}

const fn of_one(message: &'static str, explain: fn(&Hit, &Scene) -> Option<Finding>) -> Cause {
    Cause { message, proof: Proof::Needless, meaning: Meaning::OfOne(explain) }
}

const fn of_all(message: &'static str, explain: fn(&[Hit], &Scene) -> Vec<Finding>) -> Cause {
    Cause { message, proof: Proof::Needless, meaning: Meaning::OfAll(explain) }
}

impl Cause {
    const fn near(self, clues: &'static [&'static str]) -> Self {
        Self { proof: Proof::Near(clues), ..self }
    }

    const fn only_near(self, clues: &'static [&'static str]) -> Self {
        Self { proof: Proof::OnlyNear(clues), ..self }
    }

    const fn judged(self, judge: fn(&Scene) -> Belief) -> Self {
        Self { proof: Proof::Judged(judge), ..self }
    }

    pub fn belief(&self, scene: &Scene) -> Belief {
        match self.proof {
            Proof::Needless => Belief::Sure,
            Proof::Near(clues) | Proof::OnlyNear(clues) if scene.mentions(clues) => Belief::Sure,
            Proof::Near(_) if !scene.has_frames => Belief::Unsure,
            Proof::Judged(judge) => judge(scene),
            _ => Belief::No,
        }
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
        if self.belief(scene) != Belief::Unsure {
            return findings;
        }
        let doubt = "other faults raise the same message; give the script and the whole traceback to be sure";
        let hedge =
            |finding: Finding| Finding { message: format!("if sharding is the cause, {}", finding.message), ..finding };
        findings.into_iter().map(|finding| hedge(finding).help(doubt)).collect()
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

    /// The kind of plan that was given beside the log.
    fn dialect(&self) -> Option<Dialect> {
        self.placement.map(|placement| placement.dialect).filter(|dialect| *dialect != Dialect::Replicated)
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
