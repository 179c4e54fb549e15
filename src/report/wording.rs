//! The sentences about findings that every format shares.

use super::Report;
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::maps::IndexMap;
use crate::placement::fold;
use crate::words;

impl Report {
    /// The outcome in one sentence, which never claims more than was checked.
    pub(crate) fn verdict(&self) -> String {
        let tally = |severity: Severity| {
            let count = self.findings.iter().filter(|finding| finding.severity == severity).count();
            (count > 0).then(|| words::count(count as u64, severity.name()))
        };
        let found =
            words::list([Severity::Error, Severity::Warning, Severity::Note].into_iter().flat_map(tally), "and");
        let mut errors = self.findings.iter().filter(|finding| finding.is_error()).peekable();
        let outcome = match errors.peek() {
            None if found.is_empty() => "No errors found.".to_owned(),
            None => format!("No errors found; {found}."),
            Some(_) => {
                let undecided = errors.all(|finding| finding.code == Code::NEEDS_INPUT);
                if undecided { format!("No verdict without more input: {found}.") } else { format!("Found {found}.") }
            }
        };
        match self.unchecked.len() as u64 {
            0 => outcome,
            1 => format!("{outcome} 1 thing was not checked."),
            count => format!("{outcome} {} things were not checked.", words::number(count)),
        }
    }

    /// A fix's title, its grade and its effect on memory.
    pub(crate) fn describe_fix(&self, fix: &Fix) -> String {
        let grade = match fix.safety {
            Safety::Safe => "safe fix",
            Safety::Unsafe => "unsafe fix",
            Safety::Optional => "optional change",
        };
        let effect = match (fix.weights, self.cost.as_ref().map(|cost| cost.weights)) {
            (None, _) => String::new(),
            (Some(after), Some(before)) if before != after => {
                format!("; weights per device: {}, from {}", words::bytes(after), words::bytes(before))
            }
            (Some(after), _) => format!("; weights per device: {}", words::bytes(after)),
        };
        format!("{} ({grade}{effect})", fix.title)
    }
}

/// The variables that a finding is about, repeated blocks folded and long lists cut short.
/// `None` when its message names them all.
pub(super) fn affected(finding: &Finding) -> Option<String> {
    const SHOWN: usize = 4;
    let mut folds = IndexMap::<String, (&str, u64)>::default();
    for path in &finding.variables {
        folds.entry(fold::template(path)).or_insert((path, 0)).1 += 1;
    }
    let name = |(template, (path, count)): (&String, &(&str, u64))| match count {
        1 => words::code(path),
        _ => format!("{} ({})", words::code(template), words::number(*count)),
    };
    let hidden: u64 = folds.values().skip(SHOWN).map(|(_, count)| count).sum();
    let rest = (hidden > 0).then(|| format!("{} more", words::number(hidden)));
    let is_named = |(template, (path, count)): (&String, &(&str, u64))| {
        finding.message.contains(&words::code(if *count == 1 { path } else { template.as_str() }))
    };
    (!folds.iter().all(is_named)).then(|| words::list(folds.iter().take(SHOWN).map(name).chain(rest), "and"))
}
