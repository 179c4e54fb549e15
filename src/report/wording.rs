//! The sentences about findings that every format shares.

use super::Locator;
use super::Report;
use crate::Status;
use crate::basis::Aspects;
use crate::finding::{Finding, Fix, Safety, Severity};
use crate::help::Help;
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
        let also = if found.is_empty() { String::new() } else { format!(" Found {found}.") };
        let open = self.open_gaps().count();
        let outcome = match self.status() {
            Status::Passed if found.is_empty() => "No errors found.".to_owned(),
            Status::Passed => format!("No errors found; {found}."),
            Status::Failed => format!("Found {found}."),
            Status::Incomplete if self.has_errors() => format!("No verdict without more input: {found}."),
            Status::Incomplete if open == 0 => format!("No verdict without more input.{also}"),
            Status::Incomplete => format!("The verdict is incomplete: {}.{also}", self.why_incomplete(open)),
        };
        let was = |count: usize, noun: &str, what: &str| match count {
            0 => String::new(),
            1 => format!(" 1 {noun} was {what}."),
            _ => format!(" {} were {what}.", words::count(count as u64, noun)),
        };
        let errors = self.ignored.iter().filter(|finding| finding.is_error()).count();
        let is_said = open > 0 && !self.has_errors();
        let unchecked = was(if is_said { 0 } else { self.unchecked.len() }, "thing", "not checked");
        let others = was(self.ignored.len() - errors, if errors > 0 { "other finding" } else { "finding" }, "ignored");
        [outcome, was(errors, "error", "ignored"), others, unchecked].concat()
    }

    /// The first line that was not understood, and all that is left open.
    fn why_incomplete(&self, gaps: usize) -> String {
        let locator = Locator::new(&self.sources);
        let subject = match (self.open_gaps().find_map(|gap| locator.place(gap.span)), gaps as u64) {
            (Some(place), 1) => place.to_string(),
            (Some(place), _) => format!("{place} and {}", words::count(gaps as u64 - 1, "more thing")),
            (None, gaps) => words::count(gaps, "thing"),
        };
        format!("shardlens could not check {subject}, so it cannot tell {}", self.open_questions())
    }

    /// To complete "shardlens cannot tell …".
    pub(crate) fn open_questions(&self) -> String {
        words::list(self.open_gaps().fold(Aspects::NONE, |all, gap| all.and(gap.affects)).questions(), "and")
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
                format!("; weights per device go from {} to {}", words::bytes(before), words::bytes(after))
            }
            (Some(after), Some(_)) => format!("; weights per device stay at {}", words::bytes(after)),
            (Some(after), None) => format!("; weights per device would be {}", words::bytes(after)),
        };
        format!("{} ({grade}{effect})", fix.title)
    }
}

/// A finding's advice, less what the title of one of its fixes says as well.
pub(super) fn help(finding: &Finding) -> impl Iterator<Item = String> {
    finding.help.iter().map(Help::with_flags).filter(|help| finding.fixes.iter().all(|fix| fix.title != *help))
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
