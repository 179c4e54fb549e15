//! Finds the pieces that a verdict does not rest on, by blanking them.

use super::facts::Facts;
use super::{place_in, words};
use crate::maps::IndexMap;
use crate::source::Span;

/// How often a piece that is needed is taken apart: a string may hold a command that holds a string.
const MOST_LEVELS: usize = 3;

#[derive(Default)]
pub(super) struct Sifted {
    /// The verdict is the same with all of these blanked.
    pub spare: Vec<Span>,
    /// There was no time to try these, so they are to be hidden as well.
    pub untried: Vec<Span>,
}

/// The `file` of each piece indexes `texts`. `holds` says whether the verdict is the same with some rising spans
/// blanked, or `None` once it has no more time. The last spans that it accepts are the spare ones.
pub(super) fn sift(
    mut pieces: Vec<Span>,
    texts: &[&str],
    facts: &Facts,
    mut holds: impl FnMut(&[Span]) -> Option<bool>,
) -> Sifted {
    let text = |span: &Span| &texts[span.file as usize][span.range()];
    let mut sifted = Sifted::default();
    for _ in 0..MOST_LEVELS {
        // What is shown in one place is no secret in another, so equal pieces are tried together.
        let mut alike = IndexMap::<&str, Vec<Span>>::default();
        pieces.drain(..).for_each(|piece| alike.entry(text(&piece)).or_default().push(piece));
        let groups: Vec<_> = alike.into_iter().filter(|(text, _)| !facts.state(text)).map(|(_, all)| all).collect();
        let mut pending = vec![groups.as_slice()];
        while let Some(run) = pending.pop().filter(|run| !run.is_empty()) {
            let mut spans = [sifted.spare.clone(), run.concat()].concat();
            spans.sort();
            match (holds(&spans), run) {
                (None, _) => sifted.untried.extend(run.concat()),
                (Some(true), _) => sifted.spare = spans,
                (Some(false), [needed]) => pieces.extend(needed.iter().flat_map(|piece| {
                    let parts = words::of(text(piece)).into_iter().filter(|part| is_worth_trying(part, text(piece)));
                    parts.map(|part| Span::new(piece.file, place_in(texts[piece.file as usize], part)))
                })),
                (Some(false), _) => pending.extend([&run[run.len() / 2..], &run[..run.len() / 2]]),
            }
        }
    }
    sifted
}

/// A name or a regex is one thing. A command, a sentence or a config in a string is many.
fn is_worth_trying(part: &str, whole: &str) -> bool {
    part != whole && whole.contains([' ', '\t', '"', '\'', '=', ';', '&'])
}
