//! NFKC for Python's identifiers, which is all that Ruff's parser asks of `unicode-normalization`.
//!
//! That crate's tables would add 55 KB to the playground. This folds what a PDF or an input
//! method puts into an ASCII name: ligatures and full-width forms. Other names stay as they are, so
//! two spellings of one accented name count as two names.

const LIGATURES: [(char, &str); 5] = [('ﬀ', "ff"), ('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬃ', "ffi"), ('ﬄ', "ffl")];

pub trait UnicodeNormalization {
    fn nfkc(self) -> impl Iterator<Item = char>;
}

impl UnicodeNormalization for &str {
    fn nfkc(self) -> impl Iterator<Item = char> {
        self.chars().flat_map(|c| {
            let letters = LIGATURES.iter().find(|(ligature, _)| *ligature == c).map_or("", |(_, letters)| letters);
            let narrow = if ('！'..='～').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c };
            letters.chars().chain(letters.is_empty().then_some(narrow))
        })
    }
}
