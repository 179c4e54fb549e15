//! The last stage: the findings that the user silences are set aside.

use super::Report;
use crate::Options;
use crate::checks::unused_ignore;
use crate::input::{Documents, ignores};

pub(super) fn apply(report: &mut Report, documents: &Documents, options: &Options) {
    let comments = ignores::find(&report.sources, &documents.logs);
    if options.ignores_nothing || (comments.is_empty() && options.ignore.is_empty()) {
        return;
    }
    let is_complete = report.is_complete();
    report.ignored = unused_ignore::silence(&mut report.findings, &comments, options, is_complete);
    report.sort_findings();
}

/// Several checks may share a file or a list of codes. An ignore is then unused only if all of them find it so, and
/// the first alone says it.
#[cfg(command_line)]
pub(crate) fn reconcile(reports: &mut [&mut Report]) {
    use crate::finding::Finding;
    use crate::maps::HashSet;

    // The code that an option names is in the message.
    let identity = |report: &Report, finding: &Finding| match finding.span {
        Some(span) => (span.source(&report.sources).map(|source| source.name.clone()), span.start.to_string()),
        None => (None, finding.message.clone()),
    };
    let unused = |report: &Report| -> HashSet<_> {
        let all = report.findings.iter().filter(|finding| finding.code == unused_ignore::CODE);
        all.map(|finding| identity(report, finding)).collect()
    };
    let each: Vec<_> = reports.iter().map(|report| unused(report)).collect();
    let is_needed = |ignore: &(Option<String>, String)| {
        reports.iter().zip(&each).any(|(report, unused)| match &ignore.0 {
            Some(name) => report.sources.iter().any(|source| source.name == *name) && !unused.contains(ignore),
            None => report.ignored.iter().any(|found| unused_ignore::of_option(found.code).message == ignore.1),
        })
    };
    let mut to_say: HashSet<_> = each.iter().flatten().filter(|ignore| !is_needed(ignore)).cloned().collect();
    for report in reports {
        let mut findings = std::mem::take(&mut report.findings);
        findings.retain(|finding| finding.code != unused_ignore::CODE || to_say.remove(&identity(report, finding)));
        report.findings = findings;
    }
}
