//! Breaks sentences into lines that fit the terminal.

use textwrap::core::Word;
use textwrap::{WordSeparator, WordSplitter};

use crate::report::escape;

/// A narrower column of text is harder to read than a line that the terminal breaks itself.
const NARROWEST: usize = 30;
/// Code up to this length is kept on one line, so that it can be copied.
const LONGEST_CODE: usize = 50;

/// The lines of `text`, with its control codes made visible. A word is never broken.
pub(super) fn lines(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width.max(NARROWEST))
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(WordSeparator::Custom(words));
    textwrap::wrap(&escape::lines(text), options).into_iter().map(String::from).collect()
}

fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (mut words, mut start, mut end) = (Vec::new(), 0, 0);
    let mut is_in_code = false;
    for word in line.split_inclusive(' ') {
        end += word.len();
        is_in_code ^= word.matches('`').count() % 2 == 1;
        let rest = &line[end..line.floor_char_boundary(end + LONGEST_CODE)];
        let is_short = rest.find('`').is_some_and(|close| end - start + close <= LONGEST_CODE);
        if !(is_in_code && is_short) {
            words.push(Word::from(&line[start..end]));
            start = end;
        }
    }
    Box::new(words.into_iter())
}
