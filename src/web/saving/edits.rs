//! The edits that turn one text into another, small enough to leave alone what the editor does not show.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

pub(super) type Edits = Vec<(Range<usize>, String)>;

/// A run of the old text, and the run of the new that takes its place.
type Difference = (Range<usize>, Range<usize>);

/// Edits of `old` that make it `new`.
pub(super) fn exact(old: &str, new: &str) -> Edits {
    differences(old, new, |_| false).into_iter().map(|(from, to)| (from, new[to].to_owned())).collect()
}

/// Edits of `original` for what was typed into `shown`, which is its text with `\n` for each line ending.
///
/// Lines keep their endings, and a new line ends as the one that it was typed in.
pub(super) fn typed(original: &str, shown: &str, new: &str) -> Edits {
    let shortened: Vec<usize> = original.match_indices("\r\n").enumerate().map(|(seen, (at, _))| at - seen).collect();
    let locate = |offset: usize| offset + shortened.partition_point(|at| *at < offset);
    let within = |range: &Range<usize>| locate(range.start)..locate(range.end);
    let mixes_endings = |range: &Range<usize>| {
        let text = &original[within(range)];
        let (pairs, returns, feeds) =
            (text.matches("\r\n").count(), text.matches('\r').count(), text.matches('\n').count());
        returns > 0 && feeds > 0 && (pairs != returns || pairs != feeds)
    };
    let edit = |(from, to): Difference| {
        let range = within(&from);
        let text = new[to].replace('\n', ending(original, range.start));
        (range, text)
    };
    differences(shown, new, mixes_endings).into_iter().map(edit).collect()
}

/// The ending of the line that holds an offset, or else of the line before.
fn ending(text: &str, offset: usize) -> &'static str {
    let (before, after) = text.split_at(offset);
    let next = after.find(['\r', '\n']).map(|at| offset + at);
    // A `\n` put after a lone `\r` would join it.
    let found = next.filter(|_| !before.ends_with('\r')).or_else(|| before.rfind(['\r', '\n']));
    match found.map(|at| text.split_at(at)) {
        Some((before, after)) if after.starts_with("\r\n") || (before.ends_with('\r') && after.starts_with('\n')) => {
            "\r\n"
        }
        Some((_, after)) if after.starts_with('\r') => "\r",
        _ => "\n",
    }
}

/// Where the texts differ, by lines. Lines that hold bytes which did not decode, and those that are `delicate`,
/// are compared again in parts, so that those bytes and the line endings stay out of the differences.
fn differences(old: &str, new: &str, delicate: impl Fn(&Range<usize>) -> bool) -> Vec<Difference> {
    const KEPT: [char; 2] = ['\n', char::REPLACEMENT_CHARACTER];
    fn lines(text: &str) -> Vec<&str> {
        text.split_inclusive('\n').collect()
    }
    fn parts(text: &str) -> Vec<&str> {
        let pieces = text.split_inclusive(KEPT).map(|piece| piece.split_at(piece.find(KEPT).unwrap_or(piece.len())));
        pieces.flat_map(<[_; 2]>::from).filter(|part| !part.is_empty()).collect()
    }
    let refine = |(from, to): Difference| {
        let (was, is) = (&old[from.clone()], &new[to.clone()]);
        if was.contains(char::REPLACEMENT_CHARACTER) || delicate(&from) {
            compare(&parts(was), from.start, &parts(is), to.start)
        } else {
            vec![(from, to)]
        }
    };
    compare(&lines(old), 0, &lines(new), 0).into_iter().flat_map(refine).collect()
}

/// Where two rows of pieces differ, given the offset at which each starts.
fn compare(old: &[&str], mut from: usize, new: &[&str], mut to: usize) -> Vec<Difference> {
    let pass = |offset: &mut usize, pieces: &[&str]| {
        let start = *offset;
        *offset += pieces.iter().map(|piece| piece.len()).sum::<usize>();
        start..*offset
    };
    let steps = capture_diff_slices(Algorithm::Myers, old, new).into_iter().filter_map(|step| {
        let difference = (pass(&mut from, &old[step.old_range()]), pass(&mut to, &new[step.new_range()]));
        (step.tag() != DiffTag::Equal).then_some(difference)
    });
    steps.collect()
}
