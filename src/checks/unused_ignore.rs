//! # unused-ignore
//!
//! A comment or an option says to ignore a finding that does not occur.
//!
//! An ignore that outlives its finding will one day hide a real mistake, and one with a misspelt code never did what
//! it was meant to do. Here the rule was corrected, and the comment stayed:
//!
//! ```text
//! layout_map[".*ffw_linear/kernel"] = ("model", None)  # shardlens: ignore[dead-rule]
//! ```
//!
//! Remove the comment. If the finding is reported at another line, move the comment there. A finding that points at
//! no line is silenced by `# shardlens: ignore-file[CODE]` or by `--ignore CODE`.
//!
//! An unused comment is a warning. An unused `--ignore` is a note, which `--strict` lets pass, since one list of codes
//! often serves many runs. Neither is reported while the verdict is incomplete, because the finding may yet occur.

use crate::finding::{Code, Finding, Fix, Safety};
use crate::input::ignores::Ignore;
use crate::run::Options;
use crate::words;

pub(crate) const CODE: Code = Code("unused-ignore");

/// Takes the findings that the comments or the option silence out of `findings`, and gives them. Adds one for each
/// ignore that silences nothing, as far as that can be told: `is_complete` says whether every check ran.
pub(crate) fn silence(
    findings: &mut Vec<Finding>,
    comments: &[Ignore],
    options: &Options,
    is_complete: bool,
) -> Vec<Finding> {
    let comments: Vec<_> = comments.iter().map(|ignore| (ignore, Code::named(&ignore.code))).collect();
    let take = |findings: &mut Vec<Finding>| {
        let is_silenced = |finding: &mut Finding| {
            let mut same = comments.iter().filter(|(_, code)| *code == Some(finding.code));
            options.ignore.contains(&finding.code) || same.any(|(ignore, _)| covers(ignore, finding))
        };
        findings.extract_if(.., is_silenced).collect::<Vec<_>>()
    };
    let mut ignored = take(findings);
    let mut unused = Vec::new();
    for (ignore, code) in &comments {
        let is_used = |code| ignored.iter().any(|finding| finding.code == code && covers(ignore, finding));
        match *code {
            None => unused.push(unknown(ignore)),
            Some(code) if code == CODE || !is_complete || is_used(code) => {}
            Some(code) => unused.push(of_comment(ignore, code, findings)),
        }
    }
    let is_idle = |code: &&Code| is_complete && **code != CODE && ignored.iter().all(|found| found.code != **code);
    let own = options.ignore.iter().filter(|code| !options.ignore_shared.contains(code));
    unused.extend(own.filter(is_idle).map(|code| of_option(*code)));
    ignored.extend(take(&mut unused));
    findings.extend(unused);
    ignored
}

fn covers(ignore: &Ignore, finding: &Finding) -> bool {
    match (ignore.lines, finding.span) {
        (None, span) => span.is_none_or(|span| span.file == ignore.span.file),
        (Some(_), None) => false,
        (Some(lines), Some(span)) => {
            span.file == lines.file && span.start < lines.end && (lines.start < span.end || lines.start == span.start)
        }
    }
}

fn unknown(ignore: &Ignore) -> Finding {
    let (message, help) = match ignore.code.as_str() {
        "" => (
            "this comment names no code, so it silences nothing".to_owned(),
            "put the finding's code in square brackets, as in `# shardlens: ignore[dead-rule]`".to_owned(),
        ),
        code => (
            format!("no finding has the code {}, so this comment does not silence it", words::code(code)),
            format!("did you mean {}?", Code::nearest(code)),
        ),
    };
    Finding::warning(CODE, message).at(ignore.span).help(help)
}

fn of_comment(ignore: &Ignore, code: Code, shown: &[Finding]) -> Finding {
    let place = if ignore.lines.is_some() { "here" } else { "in this file" };
    let finding = Finding::warning(CODE, format!("this comment ignores `{code}`, which is not reported {place}"));
    let finding = finding.at(ignore.span);
    match shown.iter().find(|other| other.code == code).map(|other| other.span) {
        Some(Some(span)) => finding.see(span, "it is reported here"),
        Some(None) => finding.help(format!("it points at no line, so write `# shardlens: ignore-file[{code}]`")),
        // A check with other options may need the comment, so `--fix` leaves it alone.
        None => finding.propose(Fix::replace("remove the unused ignore", Safety::Optional, ignore.removal, "")),
    }
}

pub(crate) fn of_option(code: Code) -> Finding {
    Finding::note(CODE, format!("`{code}` is among the codes to ignore, but it is not reported"))
}
