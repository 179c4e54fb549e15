//! The words that a report states as its result. A piece made of them needs no trial.

use std::cell::OnceCell;

use super::is_in_name;
use super::names;
use super::verdict::{is_setting, wording};
use crate::Report;
use crate::maps::HashSet;

#[derive(Default)]
pub(super) struct Facts<'a> {
    report: Option<&'a Report>,
    /// The names in rules, axes and assumptions.
    stated: HashSet<&'a str>,
    /// What messages are about: whatever stands alone in backticks, the axes of a spec and the steps of a path.
    subjects: HashSet<String>,
    /// The names and sizes of the variables, which are many and seldom asked for.
    model: OnceCell<(HashSet<&'a str>, HashSet<u64>)>,
}

impl<'a> Facts<'a> {
    pub fn new(report: &'a Report) -> Self {
        let assumed = report.assumptions.iter().filter(|assumed| !is_setting(assumed));
        let mut stated: HashSet<_> =
            assumed.flat_map(|assumed| names(&assumed.name).chain(names(&assumed.value))).collect();
        if let Some(placement) = &report.placement {
            stated.extend(placement.rules.iter().flat_map(|rule| names(&rule.key).chain(names(&rule.value))));
            stated.extend(placement.mesh.axes().iter().flat_map(|axis| names(&axis.name)));
        }
        let mut subjects = HashSet::default();
        for sentence in wording(report) {
            let specs = in_backticks(&sentence).filter(|code| code.starts_with('(') && !code.contains([':', '=']));
            let axes = specs.flat_map(|spec| spec.split(['"', '\'']).skip(1).step_by(2));
            let alone = in_backticks(&sentence).map(|code| code.trim_matches(['"', '\'']));
            let is_path = |code: &&str| code.chars().all(|c| is_in_name(c) || c == '/');
            let steps = in_backticks(&sentence).filter(is_path).flat_map(|path| path.split('/'));
            subjects.extend(alone.chain(axes).chain(steps).map(str::to_owned));
        }
        Self { report: Some(report), stated, subjects, model: OnceCell::new() }
    }

    pub fn state(&self, piece: &str) -> bool {
        let is_known = |name: &str| {
            self.stated.contains(name) || {
                let (paths, sizes) = self.model.get_or_init(|| self.variables());
                paths.contains(name) || name.parse().is_ok_and(|size| sizes.contains(&size))
            }
        };
        // Punctuation alone is a separator if it is short, and else as good a password as any.
        let letters: usize = names(piece).map(str::len).sum();
        self.subjects.contains(piece) || (piece.len() <= 3 + 3 * letters && names(piece).all(is_known))
    }

    fn variables(&self) -> (HashSet<&'a str>, HashSet<u64>) {
        let placement = self.report.and_then(|report| report.placement.as_ref());
        let variables = || placement.into_iter().flat_map(|placement| &placement.model.variables);
        let blamed = self.report.into_iter().flat_map(|report| &report.findings).flat_map(|found| &found.variables);
        let paths = variables().map(|variable| &*variable.path).chain(blamed.map(String::as_str));
        (paths.flat_map(names).collect(), variables().flat_map(|variable| variable.shape.iter().copied()).collect())
    }
}

pub(super) fn in_backticks(sentence: &str) -> impl Iterator<Item = &str> {
    sentence.split('`').skip(1).step_by(2)
}
