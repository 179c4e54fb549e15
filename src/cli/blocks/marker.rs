//! The comment that marks a block, and comments that were meant to.

use std::ops::Range;

use super::block::Flaw;
use super::scan::Syntax;
use crate::input::Piece;
use crate::words;

const NAME: &str = "shardlens";

/// How comments open that mark nothing in some kind of page, or in any. Of two that start alike, the longer is first.
const OPENINGS: [&str; 13] =
    ["<!---", "<!--", "<!-", "<!–", "<!—", "<--", "{/*", "{/_", "/*", "//", "[//]: # (", "..", "%"];

/// What `standalone.html` has in the place of a plan.
const STATE_SLOT: &str = "<!--shardlens:state-->";

/// Whether a word is our name, or that with a slip in it.
pub(super) fn resembles_name(word: &str) -> bool {
    word.len() < 2 * NAME.len()
        && strsim::damerau_levenshtein(&word.to_lowercase().replace(['-', '_', ' '], ""), NAME) <= 2
}

pub(super) struct Marker {
    pub place: Range<usize>,
    pub arguments: Result<Vec<String>, Flaw>,
    /// Whether it is a marker only if a block follows. The name alone may as well head a script tag.
    pub is_tentative: bool,
}

/// The marker that a comment is, or is meant to be. `inside` is its text without the signs around it.
pub(super) fn read(comment: Piece, inside: &str, syntax: Syntax) -> Option<Marker> {
    let inside = inside.trim();
    let (word, rest) = split_name(inside).filter(|_| comment.text != STATE_SLOT)?;
    let place = comment.start..comment.lines().next()?.end();
    let flaw = |message: String| Err(Flaw::new(place.clone(), message));
    let options = rest.strip_prefix(':').filter(|rest| !rest.starts_with(':')).map(str::trim_start);
    let has_flag =
        rest.split([' ', ':', '\n']).any(|word| word.strip_prefix("--").is_some_and(|flag| !flag.is_empty()));
    let arguments = match options.or((rest.is_empty() || rest.starts_with("--")).then_some(rest)) {
        Some(_) if word != NAME || !inside.starts_with(NAME) => flaw(format!(
            "{} is misspelt, so this comment marks nothing: write {}",
            words::code(word),
            syntax.example()
        )),
        Some(options) if options.starts_with(['–', '—']) || options.contains(" –") || options.contains(" —") => {
            flaw("this marker has a long dash where an option needs `--`".to_owned())
        }
        Some(options) => shlex::split(&options.replace('\r', ""))
            .map_or_else(|| flaw("this marker has a quote that is never closed".to_owned()), Ok),
        None if has_flag || rest.starts_with("::") => flaw(nearly(syntax)),
        None => return None,
    };
    let is_tentative = !has_flag && (word != NAME || !rest.starts_with(':'));
    Some(Marker { place, arguments, is_tentative })
}

/// The marker that a line is meant to be, though it is no comment that this kind of page has, or is never closed.
pub(super) fn misshapen(line: Piece, syntax: Syntax) -> Option<Marker> {
    let inside = OPENINGS.iter().find_map(|opening| line.text.strip_prefix(opening))?;
    let marker = read(line, inside.trim_end_matches(['-', '>', '*', '/', '}', ')', '_']), syntax)?;
    Some(Marker { arguments: Err(Flaw::new(marker.place.clone(), nearly(syntax))), ..marker })
}

fn nearly(syntax: Syntax) -> String {
    format!("this is nearly a marker, but marks nothing: write it as {}", syntax.example())
}

/// The first word or two, if they are like our name, and what follows them.
fn split_name(text: &str) -> Option<(&str, &str)> {
    // `.. _shardlens:` is a label.
    if !text.starts_with(|c: char| c.is_alphabetic() || c == '-') {
        return None;
    }
    let text = text.trim_start_matches(['-', ' ']);
    let ends = text.match_indices(|c: char| !words::is_in_name(c)).map(|(at, _)| at).chain([text.len()]);
    let (word, rest) = ends.take(2).map(|end| text.split_at(end)).find(|(word, _)| resembles_name(word))?;
    Some((word, rest.trim_start()))
}
