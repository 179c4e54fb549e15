//! The one table of the frameworks' errors: the words that a check quotes, and what they mean in a log.
//!
//! A row's text is the error as it is raised, with `{}` for what varies. A log is searched for the part between `«`
//! and `»`, or else for all that follows the exception's class. Checks reach the named rows as `errors::NAME`.

/// Lists a file's rows. One that no check quotes has `_` for its name.
macro_rules! table {
    ($($name:tt = $cause:expr,)*) => {
        $(pub(crate) const $name: Cause = $cause;)*
        pub(super) const CAUSES: &[Cause] = &[$($cause),*];
    };
}

mod fsdp;
mod keras;
mod loading;
mod memory;
mod peft;
mod recipes;
mod serving;
mod settings;
mod sharding;
mod tensor_parallel;
mod training;
mod zero;

use std::fmt::Display;

pub(crate) use self::{
    fsdp::*, keras::*, loading::*, peft::*, serving::*, settings::*, sharding::*, tensor_parallel::*, training::*,
    zero::*,
};

use super::transcript::Hit;
use super::values;
use crate::finding::{Code, Finding};
use crate::maps::IndexSet;
use crate::model::{Model, Variable};
use crate::placement::{Dialect, Placed, Placement, fold};
use crate::{log, words};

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
        settings::CAUSES,
        training::CAUSES,
        serving::CAUSES,
        memory::CAUSES,
        recipes::CAUSES.as_slice(),
    ];
    tables.into_iter().flatten()
}

/// What is known beside the message.
pub(super) struct Scene<'a> {
    /// The log from its first traceback on, frames and prefixes included, without white space and with `/` in paths.
    pub text: &'a str,
    pub has_frames: bool,
    pub placement: Option<&'a Placement>,
    /// The errors that the plan's own checks have found.
    pub faults: &'a [Code],
}

#[derive(Clone, Copy)]
pub(crate) struct Cause {
    text: &'static str,
    proof: Proof,
    meaning: Meaning,
}

/// What ties a message that any program could raise to sharding.
///
/// Clues name a library's file or call in full, since a bare word may stand in the user's own paths and code.
#[derive(Clone, Copy)]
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

#[derive(Clone, Copy)]
enum Meaning {
    /// A code, a message and a help line. In the texts `{0}` stands for the first `{}` of the framework's.
    Fixed(Code, &'static str, &'static str),
    /// Worked out from the first copy of the message that makes sense.
    OfOne(fn(&Hit, &Scene) -> Option<Finding>),
    /// Worked out from all of them together.
    OfAll(fn(&[Hit], &Scene) -> Vec<Finding>),
}

const fn fixed(text: &'static str, code: Code, means: &'static str, help: &'static str) -> Cause {
    Cause { text, proof: Proof::Needless, meaning: Meaning::Fixed(code, means, help) }
}

const fn of_one(text: &'static str, explain: fn(&Hit, &Scene) -> Option<Finding>) -> Cause {
    Cause { text, proof: Proof::Needless, meaning: Meaning::OfOne(explain) }
}

const fn of_all(text: &'static str, explain: fn(&[Hit], &Scene) -> Vec<Finding>) -> Cause {
    Cause { text, proof: Proof::Needless, meaning: Meaning::OfAll(explain) }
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

    /// The error as a finding quotes it. An ellipsis stands for each value that is left out.
    pub fn with(self, values: &[&dyn Display]) -> String {
        let plain = self.text.replace(['«', '»'], "");
        let mut parts = plain.split("{}");
        let start = parts.next().unwrap_or_default().to_owned();
        let values = values.iter().map(ToString::to_string).chain(std::iter::repeat_with(|| "…".to_owned()));
        parts.zip(values).fold(start, |quote, (part, value)| quote + &value + part)
    }

    /// The words by which a log is known to show it.
    pub(super) fn message(&self) -> &'static str {
        match self.text.split(['«', '»']).nth(1) {
            Some(telling) => telling,
            None if log::names_exception(self.text) => self.text.split_once(": ").map_or(self.text, |(_, rest)| rest),
            None => self.text,
        }
    }

    /// Whether its words are so common that they do not make a text a log.
    pub(super) fn is_common(&self) -> bool {
        matches!(self.proof, Proof::OnlyNear(_))
    }

    pub(super) fn belief(&self, scene: &Scene) -> Belief {
        match self.proof {
            Proof::Needless => Belief::Sure,
            Proof::Near(clues) | Proof::OnlyNear(clues) if scene.mentions(clues) => Belief::Sure,
            Proof::Near(_) if !scene.has_frames => Belief::Unsure,
            Proof::Judged(judge) => judge(scene),
            _ => Belief::No,
        }
    }

    pub(super) fn explain(&self, hits: &[Hit], scene: &Scene) -> Vec<Finding> {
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
        let doubt = "other mistakes raise the same error; give the script and the whole traceback to be sure";
        let hedge =
            |finding: Finding| Finding { message: format!("if sharding is the cause, {}", finding.message), ..finding };
        findings.into_iter().map(|finding| hedge(finding).help(doubt)).collect()
    }
}

impl From<Cause> for String {
    fn from(cause: Cause) -> Self {
        cause.with(&[])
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
