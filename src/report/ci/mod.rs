//! The formats that other tools read, each a flat list of findings: `concise`, `github` and `sarif`.

mod sarif;

pub(crate) use sarif::render as sarif;

use super::{Locator, Place, Report, escape, sections, wording};
use crate::finding::{Finding, Severity};
use crate::source::Span;
use crate::words;

/// What stands in place of a code, for a gap that keeps the verdict from being complete.
const NOT_CHECKED: &str = "not-checked";

pub(crate) struct Item<'a> {
    code: &'static str,
    severity: Severity,
    /// With the name of its run, if there are several.
    message: String,
    /// The lines that follow the message where there is room.
    notes: Vec<String>,
    /// A finding that points nowhere is put down to the first file. Empty if there is none.
    file: &'a str,
    place: Option<Place<'a>>,
    related: Vec<(Place<'a>, &'a str)>,
    /// Each title with its edits.
    fixes: Vec<(String, Vec<(Place<'a>, &'a str)>)>,
    is_gap: bool,
}

pub(crate) fn items<'a>(report: &'a Report, run: Option<&str>) -> Vec<Item<'a>> {
    let locator = Locator::new(&report.sources);
    let item = |code, severity, message: &str, span: Option<Span>| {
        let place = locator.place(span);
        let first = report.sources.first().map_or("", |source| &source.name);
        let run = run.map(|run| format!(" (in the run {})", words::code(run))).unwrap_or_default();
        let (message, file) = (format!("{message}{run}"), place.map_or(first, |place| place.file));
        let (notes, related, fixes) = Default::default();
        Item { code, severity, message, notes, file, place, related, fixes, is_gap: false }
    };
    let of_finding = |finding: &'a Finding| {
        let notes = (wording::affected(finding).map(|variables| format!("affects: {variables}")).into_iter())
            .chain(finding.raises.iter().map(|error| format!("raises: {error}")))
            .chain(wording::help(finding).map(|help| format!("help: {help}")))
            .chain(finding.fixes.iter().map(|fix| format!("help: {}", report.describe_fix(fix))));
        let related = finding.related.iter().filter_map(|(span, label)| Some((locator.place(*span)?, label.as_str())));
        let fixes = finding.fixes.iter().filter(|fix| !super::secrets::moves_secret(fix)).filter_map(|fix| {
            let edits = fix.edits.iter().map(|edit| Some((locator.place(edit.span)?, edit.text.as_str())));
            Some((report.describe_fix(fix), edits.collect::<Option<_>>()?))
        });
        let item = item(finding.code.0, finding.severity, &finding.message, finding.span);
        Item { notes: notes.collect(), related: related.collect(), fixes: fixes.collect(), ..item }
    };
    let gaps = report.open_gaps().map(|gap| Item {
        notes: sections::consequences(report, gap),
        is_gap: true,
        ..item(NOT_CHECKED, Severity::Warning, &gap.what, gap.span)
    });
    report.findings.iter().map(of_finding).chain(gaps).collect()
}

impl<'a> Item<'a> {
    /// Its place, unless that is in a notebook: tools count the lines of a file, and ours count within a cell.
    fn place_in_file(&self) -> Option<Place<'a>> {
        self.place.filter(|place| place.cell.is_none())
    }

    /// The message and the notes, after the cell if there is one.
    fn text(&self) -> String {
        let cell = self.place.and_then(|place| Some(format!("cell {}, line {}: ", place.cell?, place.line)));
        let lines = [&self.message].into_iter().chain(&self.notes).map(|line| escape::line(line));
        cell.unwrap_or_default() + &words::join(lines, "\n")
    }
}

/// One line, as compilers write them: `plan.py:7:1: error[indivisible]: …`.
pub(crate) fn concise(item: &Item) -> String {
    let place = match item.place {
        Some(place) => format!("{place}:{}: ", place.column),
        None if item.file.is_empty() => String::new(),
        None => format!("{}: ", item.file),
    };
    escape::line(&format!("{place}{}[{}]: {}", item.severity.name(), item.code, item.message)).into_owned()
}

/// One workflow command, which GitHub Actions shows at the line.
pub(crate) fn github(item: &Item) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(&escape::line(text)).replace(':', "%3A").replace(',', "%2C");
    let mut properties = vec![format!("title=shardlens ({})", item.code)];
    properties.extend((!item.file.is_empty()).then(|| format!("file={}", property(item.file))));
    if let Some(Place { line, column, end, .. }) = item.place_in_file() {
        properties.push(format!("line={line},endLine={}", end.line));
        // GitHub takes columns only within one line.
        properties.extend((end.line == line).then(|| format!("col={column},endColumn={}", end.column)));
    }
    let command = if item.severity == Severity::Note { "notice" } else { item.severity.name() };
    // The log shows none of the properties.
    let place = item.place_in_file().map(|place| escape::line(&format!("{place}: ")).into_owned());
    format!("::{command} {}::{}", properties.join(","), data(&(place.unwrap_or_default() + &item.text())))
}
