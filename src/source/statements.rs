//! Cuts any text into lines and the lines that continue them, so that a fault in one hides no other, and finds its
//! comments.

use std::ops::Range;

use memchr::{memchr, memmem};

pub(crate) struct Statement<'a> {
    /// With its indentation and its last line break.
    pub text: &'a str,
    /// Whether strings and code may have changed places in it, as they do after a triple quote that is never closed.
    pub in_doubt: bool,
}

pub(crate) fn split(text: &str) -> Vec<Statement<'_>> {
    let (joined, doubt) = joins(text.as_bytes(), |_| ());
    let (mut statements, mut joined, mut start) = (Vec::new(), joined.iter().peekable(), 0);
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]) {
        while joined.next_if(|run| run.end < end).is_some() {}
        if start < end && (end == text.len() || joined.peek().is_none_or(|run| end <= run.start)) {
            statements.push(Statement { text: &text[start..end], in_doubt: doubt.is_some_and(|from| from < end) });
            start = end;
        }
    }
    statements
}

/// Each from a `#` outside any string, to the end of its line.
pub(crate) fn comments(text: &str) -> Vec<&str> {
    let mut comments = Vec::new();
    joins(text.as_bytes(), |comment| {
        // A sentence may quote a comment in backticks.
        comments.extend(Some(&text[comment.clone()]).filter(|_| !text[..comment.start].ends_with('`')));
    });
    comments
}

/// The rising runs in which a line break ends nothing, and where doubt starts. A bracket that stays open joins nothing.
fn joins(bytes: &[u8], mut on_comment: impl FnMut(Range<usize>)) -> (Vec<Range<usize>>, Option<usize>) {
    let (mut joined, mut open) = (Vec::<Range<usize>>::new(), Vec::new());
    let (mut first_triple, mut doubt, mut at) = (None, None, 0);
    let mut join = |run: Range<usize>| {
        while joined.pop_if(|inner| inner.start >= run.start).is_some() {}
        joined.push(run);
    };
    while let Some(rest @ [byte, after @ ..]) = bytes.get(at..) {
        let length = match (byte, after) {
            (b'#', _) => {
                let length = memchr(b'\n', rest).unwrap_or(rest.len());
                on_comment(at..at + length);
                length
            }
            (b'"' | b'\'', [second, third, ..]) if second == byte && third == byte => {
                let (first, end) = (*first_triple.get_or_insert(at), past_triple(rest));
                doubt = doubt.or(end.is_none().then_some(first));
                end.inspect(|end| join(at..at + end)).unwrap_or(3)
            }
            (b'"' | b'\'', _) => past_quote(rest).inspect(|end| join(at..at + end)).unwrap_or(1),
            (b'\\', [b'\n', ..] | [b'\r', b'\n', ..]) => {
                join(at..at + 2 + usize::from(after[0] == b'\r'));
                1
            }
            (b'\\', [b'"' | b'\'', ..]) => 2,
            (b'(' | b'[' | b'{', _) => {
                open.push(at);
                1
            }
            (b')' | b']' | b'}', _) => {
                let pairs = |start: &mut usize| matches!(&[bytes[*start], *byte], b"()" | b"[]" | b"{}");
                open.pop_if(pairs).into_iter().for_each(|start| join(start..at + 1));
                1
            }
            _ => 1,
        };
        at += length;
    }
    (joined, doubt)
}

/// The length of the string that `rest` opens with, if it is closed on its line.
pub(crate) fn past_quote(rest: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match rest.get(at..)? {
            [] | [b'\n', ..] => return None,
            [byte, ..] if *byte == rest[0] => return Some(at + 1),
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
}

fn past_triple(rest: &[u8]) -> Option<usize> {
    let mut from = 3;
    loop {
        let at = from + memmem::find(&rest[from..], &rest[..3])?;
        if rest[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0 {
            return Some(at + 3);
        }
        from = at + 1;
    }
}
