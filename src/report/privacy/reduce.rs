//! Whole files, made fit to be passed on.

use super::facts::Facts;
use super::{BLANK, Verdict, fill, numbered, pieces, place_in, statements, trial, trim, unnumbered};
use crate::Report;
use crate::error::Result;
use crate::report::secrets::redact;
use crate::source::Span;

/// Milliseconds for each of trimming and blanking. Only huge inputs take so long, and what was not tried is blanked.
const PATIENCE: f64 = 10_000.0;

/// The least of `texts` that gives their verdict. Each is a file, a cell or a `NAME=value`, and may come back empty.
///
/// `analyse` checks such texts, leaving out the empty ones, and `clock` counts milliseconds.
pub(crate) fn reduce(
    mut texts: Vec<String>,
    analyse: &dyn Fn(&[String]) -> Result<Report>,
    clock: &dyn Fn() -> f64,
) -> Vec<String> {
    let original = analyse(&texts);
    let (wanted, facts) = (Verdict::of(original.as_ref()), original.as_ref().map(Facts::new).unwrap_or_default());
    let holds = |texts: &[String]| wanted.survives_in(&Verdict::of(analyse(texts).as_ref()));
    let attempt = |texts: &mut [String], index: usize, text: String| {
        let old = std::mem::replace(&mut texts[index], text);
        let is_same = texts[index] == old || holds(texts);
        if !is_same {
            texts[index] = old;
        }
        is_same
    };

    let deadline = clock() + PATIENCE;
    for index in (0..texts.len()).rev() {
        let whole = texts[index].clone();
        trim::trim(&whole, &facts, &mut |shorter| clock() < deadline && attempt(&mut texts, index, shorter()));
    }

    let (deadline, trimmed) = (clock() + PATIENCE, texts.iter().map(String::as_str).collect::<Vec<_>>());
    let sifted = trial::sift(all_pieces(&trimmed), &trimmed, &facts, |spans| {
        (clock() < deadline).then(|| holds(&blanked(&trimmed, spans)))
    });
    let mut hidden = [sifted.spare, sifted.untried].concat();
    hidden.sort();
    let mut texts = blanked(&trimmed, &hidden);

    for index in 0..texts.len() {
        for tidy in [without_comment, without_entry, unnumbered] {
            let tidied = texts[index].split_inclusive('\n').map(tidy).collect();
            attempt(&mut texts, index, tidied);
        }
    }
    texts.iter().map(|text| redact(text)).collect()
}

fn all_pieces(texts: &[&str]) -> Vec<Span> {
    let mut spans = Vec::new();
    for (file, text) in (0..).zip(texts) {
        let all = statements::split(text).into_iter().flat_map(|statement| pieces::of(&statement));
        spans.extend(all.map(|piece| Span::new(file, place_in(text, piece))));
    }
    spans
}

fn blanked(texts: &[&str], spans: &[Span]) -> Vec<String> {
    (0..).zip(texts).map(|(file, text)| fill(text, numbered(spans, file))).collect()
}

/// A blanked comment, or a blanked line of a docstring, tells a reader nothing.
fn without_comment(line: &str) -> String {
    let plain = unnumbered(line);
    let before = plain.trim_end().strip_suffix(BLANK).map(str::trim_end);
    let code = before.filter(|before| before.is_empty() || before.ends_with('#'));
    match code.map(|code| code.trim_end_matches('#').trim_end()) {
        Some("") => String::new(),
        Some(_) => format!("{}\n", line[..line.rfind('#').unwrap_or(0)].trim_end_matches('#').trim_end()),
        None => line.to_owned(),
    }
}

/// Nor does a mapping's entry with a blanked key.
fn without_entry(line: &str) -> String {
    let plain = unnumbered(line);
    let value = plain.trim().strip_prefix(['"', '\'']).and_then(|key| key.strip_prefix(BLANK)?.get(1..));
    let is_whole = line.matches(['(', '[', '{']).count() == line.matches([')', ']', '}']).count();
    let is_entry = value.is_some_and(|value| value.starts_with(':') && value.ends_with(',')) && is_whole;
    if is_entry { String::new() } else { line.to_owned() }
}
