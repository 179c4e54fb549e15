//! What a rule matches, on hover and as a hint after it; and what a finding means.

use std::rc::Rc;

use gen_lsp_types::{Hover, InlayHint, Location, MarkupContent, MarkupKind, Position, Range, Uri};

use super::unit::Unit;
use crate::cli::explain;
use crate::finding::Finding;
use crate::maps::{IndexMap, IndexSet};
use crate::placement::Placement;
use crate::placement::fold::Fold;
use crate::report::{escape, markdown};
use crate::words;

/// How many rules of one place are described, and how many rows each gets.
const MOST_RULES: usize = 12;
const MOST_ROWS: usize = 12;

/// The rules that are written in a document, by their place. A loop or a library's call gives several one place.
fn rules<'a>(unit: &'a Unit, uri: &Uri) -> Option<(&'a Placement, IndexMap<Range, Vec<usize>>)> {
    let (placement, mut places) = (unit.report.placement.as_ref()?, IndexMap::<_, Vec<_>>::default());
    for (index, rule) in placement.rules.iter().enumerate() {
        let location = rule.span.filter(|span| span.start < span.end).and_then(|span| unit.locate(span));
        if let Some(location) = location.filter(|location| location.uri == *uri) {
            places.entry(location.range).or_default().push(index);
        }
    }
    Some((placement, places))
}

pub(super) fn hints(units: &[&Rc<Unit>], uri: &Uri, within: Range) -> Vec<InlayHint> {
    // Runs of different models may count differently.
    let mut labels = IndexMap::<Position, IndexSet<String>>::default();
    for (placement, places) in units.iter().filter_map(|unit| rules(unit, uri)) {
        for (range, rules) in places.iter().filter(|(range, _)| (within.start..=within.end).contains(&range.end)) {
            let matches = match rules.iter().map(|rule| placement.rules[*rule].matches).sum() {
                0 => "no match".to_owned(),
                1 => "1 match".to_owned(),
                count => format!("{} matches", words::number(count)),
            };
            let label = if rules.len() == 1 { matches } else { format!("{} rules, {matches}", rules.len()) };
            labels.entry(range.end).or_default().insert(label);
        }
    }
    let hint = |(position, labels): (Position, IndexSet<String>)| InlayHint {
        position,
        label: words::join(labels, " | ").into(),
        kind: None,
        text_edits: None,
        tooltip: None,
        padding_left: Some(true),
        padding_right: None,
        data: None,
    };
    labels.into_iter().map(hint).collect()
}

/// Writes Markdown, or plain text for an editor that shows none.
#[derive(Clone, Copy)]
pub(super) struct Writer {
    pub is_markdown: bool,
}

pub(super) fn at(units: &[&Rc<Unit>], uri: &Uri, position: Position, writer: Writer) -> Option<Hover> {
    let covers = |range: &Range| (range.start..=range.end).contains(&position);
    let (mut parts, mut range) = (IndexSet::default(), None);
    for (placement, places) in units.iter().filter_map(|unit| rules(unit, uri)) {
        let innermost = places.into_iter().filter(|(place, _)| covers(place)).max_by_key(|(place, _)| place.start);
        let Some((place, rules)) = innermost else { continue };
        let folds = placement.folds();
        let mut described: Vec<_> =
            rules.iter().take(MOST_RULES).map(|rule| writer.rule(placement, &folds, *rule)).collect();
        described
            .extend((rules.len() > MOST_RULES).then(|| format!("There are {} more rules.", rules.len() - MOST_RULES)));
        parts.insert(described.join("\n\n"));
        range = range.or(Some(place));
    }
    let mut explained = Vec::new();
    for unit in units {
        for finding in &unit.report.findings {
            let here = unit.spot(finding.span).filter(|Location { uri: own, range }| own == uri && covers(range));
            let Some(location) = here else { continue };
            parts.insert(writer.finding(finding, !explained.contains(&finding.code)));
            explained.push(finding.code);
            range = range.or(Some(location.range));
        }
    }
    let (kind, rule) =
        if writer.is_markdown { (MarkupKind::Markdown, "\n\n---\n\n") } else { (MarkupKind::PlainText, "\n\n") };
    range.map(|range| Hover {
        contents: MarkupContent { kind, value: words::join(parts, rule) }.into(),
        range: Some(range),
    })
}

impl Writer {
    fn prose(self, text: &str) -> String {
        if self.is_markdown { markdown::prose(text) } else { escape::line(text).into_owned() }
    }

    fn block(self, text: &str) -> String {
        let text = escape::lines(text);
        if self.is_markdown { markdown::fenced("text", &text) } else { text.into_owned() }
    }

    fn finding(self, finding: &Finding, with_page: bool) -> String {
        let mut parts = vec![self.prose(&format!("`{}`: {}", finding.code, finding.message))];
        parts.extend(finding.raises.iter().map(|error| self.block(error)));
        parts.extend(
            explain::look_up(finding.code.0).iter().filter(|_| with_page).map(|(_, page)| page.trim().to_owned()),
        );
        parts.join("\n\n")
    }

    fn rule(self, placement: &Placement, folds: &[Fold], index: usize) -> String {
        let (rule, model) = (&placement.rules[index], words::code(&placement.model.name));
        let key = words::code(&rule.key);
        if rule.matches == 0 {
            return self.prose(&format!("{key} matches no variable of {model}."));
        }
        let own = || placement.iter().filter(|(_, placed)| placed.rule == Some(index));
        let mut sentence = format!("{key} matches {} of {model}.", words::count(rule.matches, "variable"));
        let elsewhere = rule.matches.saturating_sub(own().count() as u64);
        if elsewhere > 0 {
            sentence += &format!(" It does not decide the layout of {} of them.", words::number(elsewhere));
        }
        let folds: Vec<_> =
            folds.iter().filter(|fold| placement.placed[fold.variables[0]].rule == Some(index)).collect();
        if folds.is_empty() {
            return self.prose(&sentence);
        }
        if own().all(|(_, placed)| placed.fault.is_none()) {
            let (held, whole) = own().fold((0u64, 0u64), |(held, whole), (variable, placed)| {
                (held.saturating_add(placed.bytes(variable, 0)), whole.saturating_add(variable.bytes()))
            });
            sentence += &format!(" A device holds {} of {}.", words::bytes(held), words::bytes(whole));
        }
        let mut rows = vec![["variable", "count", "shape", "shard", "per device"].map(str::to_owned)];
        for fold in folds.iter().take(MOST_ROWS) {
            let (variable, placed) =
                (&placement.model.variables[fold.variables[0]], &placement.placed[fold.variables[0]]);
            let (count, shard) = (fold.variables.len() as u64, placed.shard_shape(variable));
            let bytes = shard.as_ref().map(|_| words::bytes(placed.bytes(variable, 0).saturating_mul(count)));
            let shard = shard.map_or("refused".to_owned(), words::tuple);
            rows.push([
                fold.path.clone(),
                words::number(count),
                words::tuple(&variable.shape),
                shard,
                bytes.unwrap_or_default(),
            ]);
        }
        let rest: usize = folds.iter().skip(MOST_ROWS).map(|fold| fold.variables.len()).sum();
        let more = if rest > 0 { format!("\nand {rest} more") } else { String::new() };
        format!("{}\n\n{}", self.prose(&sentence), self.block(&(aligned(&rows) + &more)))
    }
}

/// Columns in plain text, since not every editor draws a table of Markdown.
fn aligned<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| words::join(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")), "  ");
    words::join(rows.iter().map(|row| line(row).trim_end().to_owned()), "\n")
}
